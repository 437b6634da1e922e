"""Writes rules into a snapshot, live or saved, and takes them out again."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from trimtab.model.cause import Cause, is_kind
from trimtab.model.kinds.rules import RuleHold, RuleOrigin, RulePin, RuleWarning
from trimtab.model.selectors import POOL
from trimtab.model.snapshot import STORAGES, Mobility, Pin, Rule, Snapshot, Workload
from trimtab.model.user_rule import IGNORE_LIST, UserRule
from trimtab.planning.user_rules.pins import OUTSIDE, RulePins
from trimtab.planning.user_rules.selection import GROUP_KINDS, Selection, index_of, pools_as_saved, select
from trimtab.planning.user_rules.tags import rule_of_tag
from trimtab.planning.user_rules.warnings import contradictions, selector_warnings, tag_warnings

HOLD_KINDS = ("ignore", "drain-only")


def with_config_and_tags(
    snapshot: Snapshot, configured: Iterable[UserRule], relax: Collection[str]
) -> Snapshot:
    """In place of those that it has.

    An ignore rule is relaxed here and not in the plan, as all that may hold a guest later passes over one
    that cannot move.
    """
    tags = sorted({tag.lower() for each in snapshot.workloads for tag in each.tags or ()})
    of_ha = (rule for rule in snapshot.user_rules or () if rule.source == "ha")
    rules = (
        replace(rule, strict=False) if rule.kind == "ignore" and rule.name in relax else rule
        for rule in (*configured, *filter(None, map(rule_of_tag, tags)), *of_ha)
    )
    return with_user_rules(without_user_rules(snapshot), tuple(rules))


def with_user_rules(snapshot: Snapshot, rules: Sequence[UserRule]) -> Snapshot:
    """`snapshot` has none yet. Of a disk, a rule can only say that it stays."""
    for_disks, saved = (
        snapshot.platform == STORAGES,
        sorted({POOL + one for one in pools_as_saved(snapshot).values()}),
    )
    rules = [rule for rule in rules if rule.name not in saved and (rule.kind in HOLD_KINDS or not for_disks)]
    index = index_of(snapshot)
    selections = select(snapshot, rules, index)
    pins, holds = RulePins(snapshot, selections), _holds(selections)
    node_sets = {**snapshot.node_sets, **pins.node_sets}

    def ruled(guest: Workload) -> Workload:
        if added := pins.by_guest.get(guest.id):
            guest = with_pins(guest, (*guest.pins, *(pin for pin, _ in added)), node_sets)
        return _held(guest, holds[guest.id]) if guest.id in holds else guest

    snapshot = replace(
        snapshot,
        workloads=tuple(map(ruled, snapshot.workloads)),
        rules=(
            *snapshot.rules,
            *(group_rule(one) for one in selections if one.rule.kind in GROUP_KINDS and one.guests),
        ),
        node_sets=node_sets,
        user_rules=tuple(rules),
    )
    warnings = [*tag_warnings(snapshot), *contradictions(snapshot)]
    if not for_disks:  # there, only some guests are listed
        warnings += selector_warnings(snapshot, selections, index)
    if saved:
        warnings.append(Cause(RuleWarning.RULES_AS_SAVED, rules=saved))
    return replace(snapshot, warnings=(*snapshot.warnings, *dict.fromkeys(warnings)))


def without_user_rules(snapshot: Snapshot) -> Snapshot:
    """What release 0.1.0 or a person has written into it stays."""
    if snapshot.user_rules is None:
        return snapshot

    def freed(guest: Workload) -> Workload:
        if before := guest.without_rules:
            guest = replace(
                guest,
                movable=before.movable,
                drain_only=before.drain_only,
                reason=before.reason,
                without_rules=None,
            )
        pins = tuple(pin for pin in guest.pins if not is_kind(pin.reason, *RulePin))
        return guest if pins == guest.pins else with_pins(guest, pins, snapshot.node_sets)

    workloads = tuple(map(freed, snapshot.workloads))
    in_use = {pin.nodes for each in workloads for pin in each.pins}
    return replace(
        snapshot,
        workloads=workloads,
        rules=tuple(rule for rule in snapshot.rules if not is_kind(rule.reason, *RuleOrigin)),
        node_sets={
            name: nodes
            for name, nodes in snapshot.node_sets.items()
            if name in in_use or not name.startswith(OUTSIDE)
        },
        warnings=tuple(one for one in snapshot.warnings if not is_kind(one, *RuleWarning)),
        user_rules=None,
    )


def group_rule(selection: Selection) -> Rule:
    rule = selection.rule
    if rule.source == "tag":
        reason = Cause(RuleOrigin.FROM_TAG, tag=rule.name)
    elif rule.source == "pool":
        reason = Cause(RuleOrigin.FROM_POOL, pool=rule.name.removeprefix(POOL))
    else:
        reason = Cause(RuleOrigin.FROM_CONFIG, rule=rule.name)
    return Rule(
        name=rule.name,
        kind="together" if rule.kind == "affinity" else "apart",
        workloads=tuple(each.id for each in selection.guests),
        strict=rule.strict,
        reason=reason,
        topology=rule.topology,
    )


def _forbids_drains(rule: UserRule) -> bool:
    """A soft ignore rule yields to a drain, which makes it a drain-only rule."""
    return rule.kind == "ignore" and rule.strict


def _holds(selections: Iterable[Selection]) -> dict[str, UserRule]:
    """By guest, the strictest."""
    holding = sorted(
        (one for one in selections if one.rule.kind in HOLD_KINDS), key=lambda one: _forbids_drains(one.rule)
    )
    return {guest.id: one.rule for one in holding for guest in one.guests}


def _held(guest: Workload, rule: UserRule) -> Workload:
    if not (guest.movable or _forbids_drains(rule)):
        return guest
    return replace(
        guest,
        movable=not _forbids_drains(rule),
        drain_only=not _forbids_drains(rule),
        reason=_why_held(rule),
        without_rules=Mobility(movable=guest.movable, drain_only=guest.drain_only, reason=guest.reason),
    )


def _why_held(rule: UserRule) -> Cause:
    is_full = _forbids_drains(rule)
    if is_full and rule.resembles:
        return Cause(RuleHold.TAG_IN_DOUBT, tag=rule.name, closest=rule.resembles)
    if rule.source == "tag":
        return Cause(RuleHold.IGNORE_TAG if is_full else RuleHold.DRAIN_ONLY_TAG, tag=rule.name)
    if is_full and rule.name == IGNORE_LIST:
        return Cause(RuleHold.GUEST_IGNORED, setting=IGNORE_LIST)
    return Cause(RuleHold.IGNORE_RULE if is_full else RuleHold.DRAIN_ONLY_RULE, rule=rule.name)


def with_pins(guest: Workload, pins: tuple[Pin, ...], node_sets: Mapping[str, tuple[str, ...]]) -> Workload:
    """Where `allowed_nodes` sums up the hard pins, it goes on doing so."""

    def common(pins: Iterable[Pin]) -> set[str] | None:
        hard = [
            node_sets[pin.nodes] if isinstance(pin.nodes, str) else pin.nodes for pin in pins if pin.strict
        ]
        return set(hard[0]).intersection(*hard[1:]) if hard else None

    allowed = guest.allowed_nodes
    if common(guest.pins) == (None if allowed is None else set(allowed)):
        allowed = None if (left := common(pins)) is None else tuple(sorted(left))
    return replace(guest, pins=pins, allowed_nodes=allowed)
