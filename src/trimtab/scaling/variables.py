"""What a rule is given: its variables, and which of them stand for missing data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trimtab.model.scaling import Answer, Member
from trimtab.scaling.document import number_in
from trimtab.scaling.policy import COUNT_NAMES, Group, Policy
from trimtab.scaling.readings import Reading, reading
from trimtab.scaling.rule import Rule

NODES, NODE_COUNT, TO_DROP, USERDATA = "m_nodes", COUNT_NAMES["nodes"], "m_nodes_todrop", "m_userdata"
CHANGED_AT, CHANGED_AGO = "m_time_when_node_count_changed", "m_time_since_node_count_changed"
PROVIDED = {
    "nodes": (NODES, NODE_COUNT, USERDATA, TO_DROP, CHANGED_AT, CHANGED_AGO),
    "services": (NODES, NODE_COUNT, USERDATA, COUNT_NAMES["services"]),
}


@dataclass(frozen=True, slots=True)
class Situation:
    """A group as this round finds it. What is None could not be read."""

    now: float
    count: int
    members: Sequence[Member] | None  # a service has those of its hosts
    node_count: int | None
    changed_at: int | None = None  # 0 while the members are not as many as the count
    leaving: Collection[str] = ()
    alerts: Collection[str] = ()


@dataclass(slots=True)
class Variables:
    values: dict[str, Any] = field(default_factory=dict)
    recorded: dict[str, Any] = field(default_factory=dict)  # for the journal
    gaps: list[str] = field(default_factory=list)  # missing data that the rule does not look for
    notes: list[str] = field(default_factory=list)


def variables_of(
    policy: Policy, group: Group, rule: Rule, situation: Situation, answers: Mapping[str, Answer]
) -> Variables:
    """Constants hide alerts, which hide queries, which hide trimtab's own."""
    given = Variables({rule.output: group.clamp(situation.count), TO_DROP: []})
    own = _own(group, situation)
    for name in sorted(rule.reads):
        if name in policy.constants:
            given.values[name] = _constant(policy.constants[name], as_text=name in rule.takes_as_text)
        elif name in policy.alert_names:
            given.values[name] = given.recorded[name] = name in situation.alerts
        elif name in policy.queries:
            _take(given, name, reading(policy, name, answers), rule)
        elif name in own:
            unread = Reading(None, "failed", f"{name} is unknown, as the nodes could not be read")
            _take(given, name, unread if own[name] is None else Reading(own[name]), rule)
    return given


def _own(group: Group, situation: Situation) -> dict[str, Any]:
    members, changed_at = situation.members, situation.changed_at
    nodes = None if members is None else [{"ID": one.name, "Addr": one.address} for one in members]
    own = {NODES: nodes, NODE_COUNT: situation.node_count}
    own[COUNT_NAMES[group.kind]] = group.clamp(situation.count)
    if group.kind == "nodes":
        own[CHANGED_AT] = changed_at
        own[CHANGED_AGO] = changed_at and max(int(situation.now) - changed_at, 0)
    return own


def _constant(value: Any, as_text: bool) -> Any:
    """Numbers are often written as text, as in '60'."""
    number = None if as_text else number_in(value)
    return value if number is None else number


def _take(given: Variables, name: str, read: Reading, rule: Rule) -> None:
    """NaN reaches only a rule that looks for it: min(10, NaN) is 10, and NaN < 5 takes the else branch."""
    value, expected = read.value, rule.checks_none
    if read.gap == "infinite":
        expected = rule.checks_infinity
    elif read.gap == "nan":
        value, expected = (value, rule.checks_nan) if name in rule.checks_nan else (None, expected)
    given.values[name], given.recorded[name] = value, read.recorded
    if read.gap and name not in expected:
        given.gaps.append(read.remark)
    elif read.remark and read.gap != "empty":  # an idle service has no series, round after round
        given.notes.append(read.remark)
