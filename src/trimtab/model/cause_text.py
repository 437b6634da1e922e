"""The sentence for each cause."""

from collections.abc import Iterable
from typing import assert_never

from trimtab.model.cause import Cause
from trimtab.model.wording import counted, listed


def causes_text(causes: Iterable[Cause]) -> str:
    texts = list(dict.fromkeys(map(cause_text, causes)))
    more = [f"and {counted(len(texts) - 3, 'more cause')}"] if len(texts) > 3 else []
    return "; ".join([*texts[:3], *more])


def cause_text(cause: Cause) -> str:
    remedy = f" (--relax {cause.relax} accepts that)" if cause.relax else ""
    return _finding(cause, listed(cause.nodes), listed(cause.subjects)) + remedy


def _finding(cause: Cause, nodes: str, subjects: str) -> str:
    match cause.kind:
        case "workloads":
            return f"{nodes} still has {subjects}"
        case "hidden":
            return f"{nodes} may hold guests that the login cannot see: {cause.detail}"
        case "terminating":
            return f"{subjects} {'is' if len(cause.subjects) == 1 else 'are'} still terminating on {nodes}"
        case "quorum":
            return _quorum_text(cause, nodes, subjects)
        case "voter":
            return f"{nodes} votes in the cluster's quorum, and its vote would be missed for good"
        case "daemon-set":
            return f"without {nodes} the DaemonSet {subjects} would have no ready pod"
        case "headroom":
            loss = f"if {subjects} then failed, {cause.detail}"
            return f"failover headroom would be lost without {nodes}: {loss}"
        case "data":
            return f"{nodes} holds the only copy of {subjects}"
        case "kept":
            return f"{nodes} is to be kept: {cause.detail}"
        case "unknown":
            return f"what {nodes} holds is not known: {cause.detail}"
        case _:
            assert_never(cause.kind)


def _quorum_text(cause: Cause, nodes: str, absent: str) -> str:
    if not (votes := cause.votes):
        return f"quorum may be lost without {nodes}, as the votes could not be read: {cause.detail}"
    count = f"it needs {votes.needed:,} of {counted(votes.total, 'vote')}, and would have {votes.left:,}"
    text = f"quorum would be lost without {nodes}: {count}"
    return f"{text}, as {absent} cannot be counted on" if absent else text
