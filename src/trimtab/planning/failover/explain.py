"""What a plan says about the headroom that it leaves missing, gives up, or puts above balance."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import Left
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.failover.headroom import Lack, nodes_in, smallest, survey
from trimtab.planning.packing.problem import Failure
from trimtab.planning.search.effort import Effort
from trimtab.planning.unmet_goals import imbalance


def missing_headroom(
    lacks: Mapping[Failure, Lack], stop: Cause | None, closed: Cause
) -> Iterator[Unresolved]:
    """One entry for each node, with the first failure that it is part of. `closed` will pass."""
    named: set[str] = set()
    for failure, lack in smallest(lacks).items():
        proven = lack.lasting and not closed
        why = Cause(Left.IMPOSSIBLE) if proven else closed or stop or Cause(Failover.NO_MOVE_GIVES_HEADROOM)
        reason = Cause.all(Cause(Failover.IF_FAILED, lack.reason, failing=failure), why)
        for node in failure:
            if node not in named:
                yield Unresolved(node=node, reason=reason, purpose="failover", proven=proven)
        named.update(failure)


def nodes_losing_headroom(
    before: Snapshot, moved: Collection[str], lacks: Mapping[Failure, Lack], effort: Effort
) -> list[str]:
    """The nodes that had headroom while those that the plan drains were still in service."""
    if not lacks:
        return []
    left = {before.workload_by_id[key].node for key in moved}
    return nodes_in(survey(before.undrained(left), smallest(lacks), effort).restarts)


def with_headroom_as_cause(
    unresolved: list[Unresolved], after: Snapshot, goal: Goal, failures: Collection[Failure]
) -> list[Unresolved]:
    """Gives headroom as the cause of the spread that is left."""
    if not failures:
        return unresolved
    cause = Cause(Failover.BALANCE_LOSES_HEADROOM, nodes=nodes_in(failures))
    imbalances = filter(None, (imbalance(after, goal, resource) for resource in goal.balance))
    return [
        replace(entry, reason=Cause.all(next(imbalances), cause), proven=False)
        if entry.purpose == "balance"
        else entry
        for entry in unresolved
    ]
