"""Proves that nodes have restarted, and waits until they are back and have stayed so."""

from collections.abc import Collection, Iterator, Mapping

from trimtab.execution.context import Context
from trimtab.execution.errors import CausedError
from trimtab.execution.platform import ShowsBoots
from trimtab.model.cause import Cause
from trimtab.model.errors import Refused
from trimtab.model.kinds.roll import RollObstacle
from trimtab.model.kinds.run import HostDrainStep
from trimtab.model.platform import Boot
from trimtab.model.snapshot import Snapshot
from trimtab.planning.layers.losses import guests_by_node, nodes_up
from trimtab.planning.rules.mobility import state_of


class NoBootProof(CausedError, Refused):
    """A node shows nothing by which its restart could be proved."""


def current_boot(context: Context, node: str) -> Boot:
    platform = context.platform
    if isinstance(platform, ShowsBoots) and not (boot := platform.boot(node)).is_blank:
        return boot
    raise NoBootProof(Cause(RollObstacle.NO_BOOT_PROOF, node=node))


def not_restarted(context: Context, before: Mapping[str, Boot]) -> list[str]:
    return [node for node, boot in before.items() if not current_boot(context, node).is_after(boot)]


def absent(snapshot: Snapshot) -> set[str]:
    down = {name for quorum in snapshot.quorums or () for name in quorum.down}
    return down | {node.name for node in snapshot.nodes if node.is_off}


def ailments(snapshot: Snapshot, group: Collection[str], excused: Collection[str]) -> Iterator[Cause]:
    """Of the group, and of other nodes that have gone away since the roll began."""
    known, away = snapshot.node_by_name, absent(snapshot)
    for name in (*group, *sorted(away - {*group, *excused})):
        if name not in known:
            yield Cause(RollObstacle.NOT_IN_CLUSTER, node=name)
        elif known[name].is_off:
            yield state_of(known[name])
        elif name in away or (name in snapshot.unmeasured and known[name].estimate is None):
            yield Cause(RollObstacle.NO_LOAD_REPORTED, node=name)


def lacks_qdevice(snapshot: Snapshot) -> bool:
    return any(quorum.device_down and quorum.device_votes for quorum in snapshot.quorums or ())


def absent_inside(snapshot: Snapshot) -> set[str]:
    inner = snapshot.inner
    return inner.node_by_name.keys() - nodes_up(snapshot, inner) if inner else set()


def inner_ailments(snapshot: Snapshot, group: Collection[str], excused: Collection[str]) -> Iterator[Cause]:
    """Of the cluster in the guests. A node that runs on the group was started again, so it has no excuse."""
    if snapshot.inner_unread:
        yield Cause(HostDrainStep.INNER_UNREADABLE, snapshot.inner_unread)
    guests = guests_by_node(snapshot, snapshot.inner) if snapshot.inner else {}
    restarted = {name for name, guest in guests.items() if guest.node in group and guest.running}
    for name in sorted(absent_inside(snapshot) - ({*excused} - restarted)):
        yield Cause(RollObstacle.INNER_NODE_UNREADY, node=name)
