"""What a plan says about the headroom that it leaves missing, gives up, or puts above balance."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from trimtab.model.goal import Goal
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.failover.headroom import Lack, nodes_in, smallest, survey
from trimtab.planning.packing.problem import Failure
from trimtab.planning.problems import imbalance_text
from trimtab.planning.search.effort import Effort


def missing(lacks: Mapping[Failure, Lack], cut_short: str | None) -> Iterator[Unresolved]:
    """One entry for each node, with the first failure that it is part of."""
    named: set[str] = set()
    for failure, lack in smallest(lacks).items():
        cause = f"the {cut_short} ended the search" if cut_short else "no safe move was found that helps"
        reason = (
            f"{if_failed(failure)}, {lack.reason}; {'no move can change that' if lack.lasting else cause}"
        )
        for node in failure:
            if node not in named:
                yield Unresolved(node=node, reason=reason, purpose="failover", proven=lack.lasting)
        named.update(failure)


def given_up(
    before: Snapshot, moved: Collection[str], lacks: Mapping[Failure, Lack], effort: Effort
) -> list[str]:
    """The nodes that had headroom while those that the plan drains were still in service."""
    if not lacks:
        return []
    left = {before.workload_by_id[key].node for key in moved}
    nodes = tuple(
        replace(node, state="online") if node.state == "maintenance" and node.name in left else node
        for node in before.nodes
    )
    return nodes_in(survey(replace(before, nodes=nodes), smallest(lacks), effort).restarts)


def yielded(
    unresolved: list[Unresolved], after: Snapshot, goal: Goal, failures: Collection[Failure]
) -> list[Unresolved]:
    """Gives headroom as the cause of the spread that is left."""
    if not failures:
        return unresolved
    cause = f"the moves found to level it would lose the failover headroom of {listed(nodes_in(failures))}"
    texts = filter(None, (imbalance_text(after, goal, resource) for resource in goal.balance))
    return [
        replace(entry, reason=f"{next(texts)}; {cause}") if entry.purpose == "balance" else entry
        for entry in unresolved
    ]


def if_failed(failure: Failure) -> str:
    return f"if {listed(failure)} {'fails' if len(failure) == 1 else 'fail'}"
