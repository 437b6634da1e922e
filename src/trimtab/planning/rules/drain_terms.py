"""What a drain that a person asks for may do beyond any other, given its flags."""

from collections.abc import Collection
from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.goal import DrainRequest
from trimtab.model.kinds.drain import DrainNeeds
from trimtab.model.snapshot import DrainNeed, DrainTerms, Snapshot, Workload

USUAL_TERMS = DrainTerms()


def terms_of(workload: Workload) -> DrainTerms:
    return workload.drain_terms or USUAL_TERMS


def takes_no_room(workload: Workload) -> bool:
    """Whether it leaves without a claim to any on another node."""
    terms = terms_of(workload)
    return workload.movable and (terms.outlook not in ("moves", "unplaced") or bool(terms.placeholder))


def on_drain_terms(snapshot: Snapshot, nodes: Collection[str], request: DrainRequest) -> Snapshot:
    """Also for a node that is offline: its pods can be evicted all the same."""
    return replace(
        snapshot,
        nodes=tuple(
            replace(one, state="maintenance") if one.name in nodes else one for one in snapshot.nodes
        ),
        workloads=tuple(with_terms(one, request) if one.node in nodes else one for one in snapshot.workloads),
    )


def with_terms(workload: Workload, request: DrainRequest) -> Workload:
    """The ban is lifted only once, so that a hold which is put on the result stands."""
    terms = terms_of(workload)
    if not terms.lifts_ban:
        return workload
    if lacking := [need for need in terms.needs or () if not request.allows(need.flag)]:
        return replace(workload, reason=Cause.all(*map(_refusal, lacking)))
    outlook = "ends" if terms.outlook == "finishes" and request.force else terms.outlook
    terms = replace(terms, lifts_ban=None, outlook=outlook)
    return replace(workload, movable=True, drain_only=True, drain_terms=terms)


def _refusal(need: DrainNeed) -> Cause:
    return Cause(
        DrainNeeds.NEEDS_FORCE if need.flag == "force" else DrainNeeds.NEEDS_DELETE_EMPTYDIR_DATA, need.reason
    )
