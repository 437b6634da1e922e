"""Load cannot cross between reserved nodes and the others, so each set is balanced among itself."""

from trimtab.model.goal import Goal
from trimtab.model.load import SPREAD_SLACK, compared_loads, spread
from trimtab.model.selectors import select_nodes
from trimtab.model.snapshot import Snapshot


def node_sets_to_balance(snapshot: Snapshot) -> list[set[str]]:
    """The nodes of no exclusive rule, then those of each."""
    nodes = snapshot.node_by_name
    reserved = [
        {name for selector in rule.nodes for name in select_nodes(selector, nodes)}
        for rule in snapshot.user_rules or ()
        if rule.exclusive
    ]
    return [set(nodes).difference(*reserved), *filter(None, reserved)]


def uneven_sets(snapshot: Snapshot, goal: Goal, resource: str) -> list[set[str]]:
    loads = compared_loads(snapshot, goal.mode, resource)
    return [
        nodes
        for nodes in node_sets_to_balance(snapshot)
        if spread({name: loads[name] for name in nodes & loads.keys()}) > goal.tolerance + SPREAD_SLACK
    ]
