"""Says why each thing that a plan leaves undone stays so."""

from dataclasses import replace
from typing import Literal

from trimtab.model.goal import Goal
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import listed
from trimtab.planning.placement import Placement
from trimtab.planning.problems import problems_of
from trimtab.planning.rules import why_fixed


def leftovers(
    after: Snapshot, goal: Goal, *, never_level: bool, cut_short: Literal["budget", "deadline"] | None
) -> list[Unresolved]:
    """`after` is the scoped snapshot with the plan carried out."""
    placement = Placement(after)
    found = []
    for problem in problems_of(placement, goal):
        cause = f"the {cut_short} ended the search" if cut_short else "no safe move was found that helps"
        if problem.workload:
            cause = _obstacles(placement, after.workload_by_id[problem.workload]) or cause
        elif problem.purpose == "balance" and not cut_short:
            cause = "no further move earns its cost"
        proven = problem.purpose == "balance" and never_level
        found.append(replace(problem, reason=f"{problem.reason}; {cause}", proven=proven))
    return found


def _obstacles(placement: Placement, workload: Workload) -> str | None:
    nodes = placement.snapshot.node_by_name
    if reason := why_fixed(workload, nodes[workload.node]):
        return reason
    refusals = [placement.group_refusal({workload.id: node}) for node in nodes if node != workload.node]
    if not all(refusals):
        return None
    return (
        listed(dict.fromkeys(refusal.reason for refusal in refusals if refusal)) or "there is no other node"
    )
