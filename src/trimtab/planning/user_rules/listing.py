"""Every rule in force in a cluster, whoever stated it, and whether it holds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from trimtab.model.cause import Cause, Reason, is_kind, on_platform
from trimtab.model.kinds.kubernetes import PodPin
from trimtab.model.kinds.rules import RuleOrigin, RuleState
from trimtab.model.kinds.spread import Preference, Replicas
from trimtab.model.snapshot import Pin, Rule, Snapshot, Workload
from trimtab.model.user_rule import UserRule
from trimtab.planning.removal import REPLICAS
from trimtab.planning.rules.kinds import constraint_of
from trimtab.planning.user_rules.apply import group_rule
from trimtab.planning.user_rules.pins import RulePins
from trimtab.planning.user_rules.selection import GROUP_KINDS, Selection, index_of, select

KIND_NAMES = {"together": "affinity", "near": "affinity", "apart": "anti-affinity", "spread": "spread"}
POD_PINS = (PodPin.NODE_SELECTOR, PodPin.NODE_AFFINITY, PodPin.TAINT_NOT_TOLERATED, Preference.PREFERS_NODES)


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedRule:
    """A rule in force, with what it matches and whether it holds."""

    name: str
    kind: str
    source: str
    strict: bool
    exclusive: bool = False
    topology: str | None = None
    guests: tuple[str, ...]
    nodes: tuple[str, ...] | None = None
    holds: bool | None  # None if it matches no guest
    reason: Reason = ""  # why it does not hold, or else what it asks where the other fields cannot say
    platform: str = ""


def rules_in_force(snapshot: Snapshot) -> list[ListedRule]:
    """Of one layer."""
    selections = select(snapshot, snapshot.user_rules or (), index_of(snapshot))
    misplaced = _misplaced(snapshot, selections)
    stated = (one for one in snapshot.rules if not is_kind(one.reason, *RuleOrigin, Replicas.KEPT_SPREAD))
    found = (
        *(_of_user(snapshot, one, misplaced[one.rule]) for one in selections),
        *(_of_group(snapshot, rule) for rule in stated),
        *_of_services(snapshot),
        *_of_pins(snapshot),
    )
    platform = snapshot.platform
    return [replace(one, reason=on_platform(one.reason, platform), platform=platform) for one in found]


def _misplaced(snapshot: Snapshot, selections: list[Selection]) -> dict[UserRule, list[Workload]]:
    pins, found = RulePins(snapshot, selections), defaultdict(list)
    for guest in snapshot.workloads:
        for pin, rules in pins.by_guest.get(guest.id, ()):
            if guest.node not in (pins.node_sets[pin.nodes] if isinstance(pin.nodes, str) else pin.nodes):
                for rule in rules:
                    found[rule].append(guest)
    for one in (one for one in selections if one.rule.source == "ha"):
        found[one.rule] = [guest for guest in one.guests if guest.node not in one.nodes]
    return found


def _of_user(snapshot: Snapshot, selection: Selection, misplaced: list[Workload]) -> ListedRule:
    rule, members = selection.rule, {each.id: None for each in selection.guests}
    fault: Cause | None = None
    if rule.kind in GROUP_KINDS:
        fault = _violation(snapshot, group_rule(selection))
    elif rule.nodes and not selection.nodes:
        fault = Cause(RuleState.RULE_WITHOUT_NODES, selectors=rule.nodes)
    elif misplaced:
        strangers = [each.named for each in misplaced if each.id not in members]
        fault = Cause.all(
            _outside(each for each in misplaced if each.id in members),
            Cause(RuleState.OTHERS_ON_RESERVED_NODES, workloads=strangers) if strangers else None,
        )
    remark: Reason = ""
    if not members:
        remark = Cause(RuleState.RULE_WITHOUT_GUESTS, selectors=rule.guests)
    elif rule.resembles is not None:
        remark = Cause(RuleState.RULE_IS_A_PRECAUTION, closest=rule.resembles or None)
    return ListedRule(
        name=rule.name,
        kind=rule.kind,
        source=rule.source,
        strict=rule.strict,
        exclusive=rule.exclusive,
        topology=rule.topology,
        guests=tuple(members),
        nodes=selection.nodes if rule.kind == "node-affinity" else None,
        holds=not fault if members else None,
        reason=remark or fault or "",
    )


def _of_services(snapshot: Snapshot) -> Iterator[ListedRule]:
    """Every service has such rules, so they are listed as one for each topology."""
    by_topology = defaultdict(list)
    for rule in snapshot.rules:
        if is_kind(rule.reason, Replicas.KEPT_SPREAD):
            by_topology[rule.topology].append(rule)
    for topology, rules in by_topology.items():
        yield ListedRule(
            name=REPLICAS,
            kind="spread",
            source="inferred",
            strict=False,
            topology=topology,
            guests=tuple(key for rule in rules for key in rule.workloads),
            holds=True,
            reason=Cause(Replicas.ALL_KEPT_SPREAD, count=len(rules)),
        )


def _of_group(snapshot: Snapshot, rule: Rule) -> ListedRule:
    fault = None if rule.passive else _violation(snapshot, rule)
    return ListedRule(
        name=rule.name,
        kind=KIND_NAMES[rule.kind],
        source="inferred" if rule.inferred else _source(snapshot, rule.name),
        strict=rule.strict,
        topology=rule.topology,
        guests=rule.members,
        holds=not fault,
        reason=fault or (rule.reason if rule.inferred or rule.passive else ""),
    )


def _of_pins(snapshot: Snapshot) -> Iterator[ListedRule]:
    """Those of pods, and those that a file gives only in words. What hardware dictates is no rule."""
    pinned: dict[tuple[str, Pin], list[Workload]] = defaultdict(list)
    for each in snapshot.workloads:
        for pin in each.pins:
            if isinstance(pin.reason, str) or is_kind(pin.reason, *POD_PINS):
                pinned[pin.name or each.owner or each.id, pin].append(each)
    for (name, pin), workloads in pinned.items():
        nodes = snapshot.nodes_of(pin)
        fault = _outside(each for each in workloads if each.node not in nodes)
        yield ListedRule(
            name=name,
            kind="node-affinity",
            source=_source(snapshot, name),
            strict=pin.strict,
            guests=tuple(each.id for each in workloads),
            nodes=nodes,
            holds=not fault,
            reason=Cause.all(fault, pin.reason) or "",
        )


def _source(snapshot: Snapshot, name: str) -> str:
    """Of a rule that the platform has, or that a file has under such a name."""
    if snapshot.platform == "kubernetes":
        return snapshot.platform
    by_prefix = {"ha:": "ha", "pool:": "pool", "plb_": "tag"}
    return next((source for prefix, source in by_prefix.items() if name.startswith(prefix)), "snapshot")


def _violation(snapshot: Snapshot, rule: Rule) -> Cause | None:
    constraint = constraint_of(snapshot, rule)
    return constraint.violation(constraint.home) if constraint.breach(constraint.home) else None


def _outside(workloads: Iterable[Workload]) -> Cause | None:
    found = list(workloads)
    nodes = sorted({each.node for each in found})
    return (
        Cause(RuleState.MEMBERS_OUTSIDE, workloads=(each.named for each in found), nodes=nodes)
        if found
        else None
    )
