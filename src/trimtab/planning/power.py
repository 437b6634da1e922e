"""What the gate asks beyond a drain where hosts are put to sleep, and what is wrong with those that are.

A host that sleeps does not come back by itself. So those that stay on must be able to wake it, and to run
HA, even after the failures that the goal allows for.
"""

from collections.abc import Collection, Iterator, Mapping

from trimtab.model.cause import Cause, Remedy
from trimtab.model.kinds.power import MustStayOn, PowerTrouble
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.quorum import Votes, votes_of


def missing_reserves(snapshot: Snapshot, nodes: Collection[str], failover: int) -> Iterator[Cause]:
    if not has_power(snapshot):
        return
    for votes in votes_of(snapshot):
        tally, going = votes.without(nodes), votes.cast_by(nodes)
        left = tally.left - _at_risk(votes, nodes, failover)
        if going and left < tally.needed <= tally.left:  # the gate names an outright loss itself
            bearable = (n for n in range(failover) if tally.left - _at_risk(votes, nodes, n) >= tally.needed)
            yield Cause(
                MustStayOn.NO_SPARE_VOTE,
                nodes=going,
                failover=failover,
                needed=tally.needed,
                total=tally.total,
                left=max(left, 0),
                remedies=[Remedy("failover", max(bearable))],
            )
    known = {node.name: node.power.serves_api for node in snapshot.nodes if node.power}
    if any(serves is not None for serves in known.values()):
        going = tuple(name for name in nodes if known.get(name) or not any(known.values()))
        if going and len(others := _serving(snapshot) - set(nodes)) <= failover:
            yield Cause(MustStayOn.LAST_WAY_IN, nodes=going, left=len(others), needed=failover + 1)


def reserves(snapshot: Snapshot, failover: int) -> Iterator[tuple[Mapping[str, float], float]]:
    """The same as sums: the weights of the nodes, and how much of them may go."""
    if not has_power(snapshot):
        return
    for votes in votes_of(snapshot):
        yield votes.up, max(votes.spare - _at_risk(votes, (), failover), 0)
    serving = _serving(snapshot)
    yield dict.fromkeys(serving, 1), max(len(serving) - failover - 1, 0)


def reopened(snapshot: Snapshot, nodes: Collection[str]) -> Snapshot:
    """A host that is only drained could still serve at once, so its drain excuses no lack of headroom."""
    return snapshot.undrained({one.name for one in snapshot.nodes if one.power and one.name in nodes})


def power_problems(snapshot: Snapshot) -> list[Unresolved]:
    """No plan mends these."""
    found = []
    for node in (node for node in snapshot.nodes if node.power):
        stranded = [
            one.named for one in snapshot.workloads if node.state == "sleeping" and one.node == node.name
        ]
        if trouble := Cause.all(
            node.power.trouble if node.power else None,
            Cause(PowerTrouble.GUESTS_ASLEEP, node=node.name, workloads=stranded) if stranded else None,
        ):
            found.append(Unresolved(node=node.name, reason=trouble, purpose="failover", proven=True))
    return found


def has_power(snapshot: Snapshot) -> bool:
    return any(node.power for node in snapshot.nodes)


def _at_risk(votes: Votes, going: Collection[str], failover: int) -> int:
    """The most votes that so many failures could cost. A QDevice is a machine that can fail too."""
    device = 0 if votes.quorum.device_down else votes.quorum.device_votes
    weights = [device, *(count for name, count in votes.up.items() if name not in going)]
    return sum(sorted(weights, reverse=True)[:failover])


def _serving(snapshot: Snapshot) -> set[str]:
    return {one.name for one in snapshot.nodes if one.power and one.power.serves_api and not one.may_go_down}
