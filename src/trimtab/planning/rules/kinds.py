"""From a rule, as a snapshot has it, to what it means."""

from collections.abc import Mapping

from trimtab.model.snapshot import Rule, Snapshot
from trimtab.planning.rules.affinity import AffinityToOthers, GroupAffinity
from trimtab.planning.rules.anti_affinity import AntiAffinityToOthers, GroupAntiAffinity
from trimtab.planning.rules.constraint import Constraint, NodeOf
from trimtab.planning.rules.even_spread import EvenSpread, PassiveAntiAffinity
from trimtab.planning.rules.topology_spread import TopologySpread

# By a rule's kind, and whether it names `others`.
KINDS: Mapping[tuple[str, bool], type[Constraint]] = {
    ("apart", False): GroupAntiAffinity,
    ("apart", True): AntiAffinityToOthers,
    ("together", False): GroupAffinity,
    ("near", False): AffinityToOthers,
    ("near", True): AffinityToOthers,
    ("spread", False): TopologySpread,
}
PASSIVE_KINDS: Mapping[str, type[EvenSpread]] = {"spread": EvenSpread, "apart": PassiveAntiAffinity}


def kind_of(rule: Rule) -> type[Constraint]:
    if rule.passive and not rule.others:
        return PASSIVE_KINDS[rule.kind]
    return KINDS[rule.kind, bool(rule.others)]


def constraint_of(snapshot: Snapshot, rule: Rule) -> Constraint:
    return kind_of(rule)(snapshot, rule)


def breach(snapshot: Snapshot, rule: Rule, node_of: NodeOf) -> int:
    """How badly a rule is violated; 0 if it holds."""
    return constraint_of(snapshot, rule).breach(node_of)


def binds_to_one_node(rule: Rule) -> bool:
    return kind_of(rule).shares_domain and rule.topology is None


def is_provable(rule: Rule) -> bool:
    """Whether it has one of the two forms that the proofs know."""
    return kind_of(rule).shares_domain or kind_of(rule).caps_domain
