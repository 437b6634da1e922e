"""Replays a plan and lists its unsafe steps. It shares no logic with the planner."""

from collections import Counter


def faults(snapshot, plan):
    where = {each.id: each.node for each in snapshot.workloads}
    found = []
    for wave in plan.waves:
        arriving = {move.workload: move.target for move in wave}
        if len(arriving) < len(wave):
            found.append("a workload moves twice in one wave")
        for move in wave:
            found += [f"{move}: {fault}" for fault in move_faults(snapshot, where, arriving, move.workload)]
            if move.source != where[move.workload] or not move.reason:
                found.append(f"{move}: wrong source, or no reason")
        found += [f"{rule.name} is split" for rule in split_rules(snapshot, where, where | arriving)]
        held = [rule for rule in snapshot.rules if rule.strict and not is_broken(snapshot, rule, where)]
        where |= arriving
        found += [f"{rule.name} held and is now broken" for rule in held if is_broken(snapshot, rule, where)]
    return found


def move_faults(snapshot, where, arriving, key):
    """All of `arriving` may be under way at once, and holds room on both nodes."""
    workload, target = snapshot.workload_by_id[key], snapshot.node_by_name[arriving[key]]
    origin = snapshot.node_by_name[workload.node]
    if not workload.movable or origin.state == "offline" or where[key] == target.name:
        yield "it may not move"
    if workload.drain_only and origin.state != "maintenance":
        yield "only a drain may move it"
    if target.state != "online" or None in target.overhead.values():
        yield "the target takes no arrivals"
    if not is_allowed(workload, target.name):
        yield "the target is not allowed"
    present = [each for each in snapshot.workloads if target.name in (where[each.id], arriving.get(each.id))]
    for mode, resource in passed_limits(target, present):
        if workload.amounts(mode).get(resource):
            yield f"{mode} {resource} passes its limit"
    for rule in snapshot.rules:
        if rule.strict and key in rule.workloads + rule.others:
            yield from _rule_faults(snapshot, rule, where, arriving, key)


def _rule_faults(snapshot, rule, where, arriving, key):
    if rule.kind == "apart" and not rule.others:
        yield from _crowding(snapshot, rule, where, arriving, key)
    elif rule.kind != "together" and not _scheduler_admits(snapshot, rule, where, arriving, key):
        yield f"{rule.name} does not admit it"


def _scheduler_admits(snapshot, rule, where, arriving, key):
    entered, after = domain(snapshot, rule, arriving[key]), where | arriving
    if rule.kind == "near":
        return key in rule.others or any(
            domain(snapshot, rule, after[each]) == entered for each in rule.others
        )
    if rule.kind == "apart":
        opposite = rule.workloads if key in rule.others else rule.others
        return all(
            domain(snapshot, rule, state[each]) != entered for each in opposite for state in (where, after)
        )
    counts = _spread_counts(snapshot, rule, {each: where[each] for each in rule.workloads if each != key})
    alone = not any(each in arriving for each in rule.workloads if each != key)
    return alone and counts.get(entered, 0) + 1 - _least(rule, counts) <= rule.max_skew


def _spread_counts(snapshot, rule, where):
    counted = rule.nodes or list(snapshot.node_by_name)
    places = [domain(snapshot, rule, where[each]) for each in rule.workloads if where.get(each) in counted]
    return {name: places.count(name) for name in (domain(snapshot, rule, node) for node in counted)}


def _least(rule, counts):
    return min(counts.values()) if len(counts) >= rule.min_domains else 0


def _crowding(snapshot, rule, where, arriving, key):
    entered = domain(snapshot, rule, arriving[key])
    places = [{domain(snapshot, rule, each[m]) for each in (where, where | arriving)} for m in rule.workloads]
    crowded = sum(entered in both for both in places) > rule.max_per_domain
    if crowded and entered != domain(snapshot, rule, where[key]):
        yield f"it meets partners of {rule.name}"


def is_allowed(workload, name):
    sets = [workload.allowed_nodes, *(pin.nodes for pin in workload.pins if pin.strict)]
    return all(nodes is None or name in nodes for nodes in sets)


def passed_limits(node, present):
    for mode, limits in node.limits.items():
        for resource, limit in limits.items():
            overhead = (mode == "used" and node.overhead.get(resource)) or 0
            if overhead + sum(each.amounts(mode).get(resource, 0) for each in present) > limit * (1 + 1e-9):
                yield mode, resource


def split_rules(snapshot, before, after):
    strict = (rule for rule in snapshot.rules if rule.kind == "together" and rule.strict)
    return [rule for rule in strict if len(heads(snapshot, rule, after)) > len(heads(snapshot, rule, before))]


def is_broken(snapshot, rule, where):
    counts = heads(snapshot, rule, where)
    if rule.kind == "spread":
        counts = _spread_counts(snapshot, rule, where)
        return max(counts.values()) - _least(rule, counts) > rule.max_skew
    if rule.others:
        theirs = {domain(snapshot, rule, where[each]) for each in rule.others}
        return bool(counts.keys() - theirs if rule.kind == "near" else counts.keys() & theirs)
    return len(counts) > 1 if rule.kind == "together" else max(counts.values()) > rule.max_per_domain


def heads(snapshot, rule, where):
    return Counter(domain(snapshot, rule, where[member]) for member in rule.workloads)


def domain(snapshot, rule, name):
    return snapshot.node_by_name[name].labels.get(rule.topology, name)
