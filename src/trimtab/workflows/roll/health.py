"""Proves that nodes have restarted, and waits until they are back and have stayed so."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping

from trimtab.execution.context import Context
from trimtab.execution.errors import CausedError, reason_of
from trimtab.execution.platform import ShowsBoots
from trimtab.execution.poll import WORTH_TELLING
from trimtab.model.cause import Cause, Reason, is_kind
from trimtab.model.errors import PlatformError, Refused
from trimtab.model.kinds.kubernetes import KubernetesNodeIs
from trimtab.model.kinds.roll import RollObstacle
from trimtab.model.kinds.run import HostDrainStep, RunNotice
from trimtab.model.platform import Boot
from trimtab.model.snapshot import Node, Snapshot
from trimtab.planning.layers.losses import guests_by_node, nodes_up
from trimtab.planning.rules.mobility import state_of

LONGEST_PAUSE = 10  # each poll reads the whole cluster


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
    return down | {node.name for node in snapshot.nodes if node.state == "offline"}


def ailments(snapshot: Snapshot, group: Collection[str], excused: Collection[str]) -> Iterator[Cause]:
    """Of the group, and of other nodes that have gone away since the roll began."""
    known, away = snapshot.node_by_name, absent(snapshot)
    for name in (*group, *sorted(away - {*group, *excused})):
        if name not in known:
            yield Cause(RollObstacle.NOT_IN_CLUSTER, node=name)
        elif known[name].state == "offline":
            yield state_of(known[name])
        elif name in away or (name in snapshot.unmeasured and known[name].estimate is None):
            yield Cause(RollObstacle.NO_LOAD_REPORTED, node=name)


def is_still_closed(node: Node) -> bool:
    """The next group's guests could not go there, and would be heaped elsewhere or moved twice."""
    return node.state == "maintenance" or is_kind(node.reason, KubernetesNodeIs.NODE_NOT_READY)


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


def await_health(
    context: Context, troubles: Callable[[], Collection[Cause]], *, settle: float, seconds: float
) -> Reason | None:
    """Until there are none for `settle` seconds in a row. Otherwise returns the last."""
    well_since: float | None = None
    for _ in (poll := context.poll(longest=LONGEST_PAUSE)):
        try:
            trouble: Reason = Cause.all(*troubles(), most=4)
        except PlatformError as error:  # the hosts that we ask may be the ones that restart
            trouble = reason_of(error)
        now = context.clock.monotonic()
        well_since = None if trouble else now if well_since is None else well_since
        if well_since is not None and now - well_since >= settle:
            return None
        poll.seconds = seconds if trouble else math.inf  # nodes that are back in time may settle beyond it
        if trouble:
            poll.notice(Cause(RunNotice.WAITING, trouble), about=trouble, after=WORTH_TELLING)
    return trouble or Cause(RollObstacle.WAIT_CUT_SHORT)
