"""What the executor needs of a platform, and what it makes use of where a platform has it."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol, runtime_checkable

from trimtab.model.capacity import NodeWeeks
from trimtab.model.cause import Cause, Reason
from trimtab.model.goal import Hold
from trimtab.model.plan import Move
from trimtab.model.platform import Boot, Progress, RequestedMove, Restart, RunLimits, Samples, WakeProbe
from trimtab.model.power import PowerRecord
from trimtab.model.snapshot import Snapshot, Workload


class Platform(Protocol):
    """A cluster's API. Any call may raise a PlatformError, and every call ends within a bound."""

    @property
    def name(self) -> str:
        """The kind of platform, as moves and journal rows name it."""

    def cluster_id(self) -> str:
        """`PLATFORM/NAME`, whichever host answers. Unique, unless the platform `HasIdentity`."""

    def observe(self, afresh: Collection[str] = ()) -> Snapshot:
        """The cluster now, with loads that are right even just after a move.

        Cheap when repeated: slow-changing details may be remembered, except of the workloads in `afresh`.
        """

    def start(self, move: Move) -> str:
        """Request the move, once, and return a handle that a later process can follow too.

        Refused and Transient mean that nothing began. After Uncertain, ask `progress` without a handle.
        After PutOff, which only a move with an outlook gets, `why_blocked` tells when to ask again.
        A move that the platform has already begun or made by itself gets a handle and no second request.
        """

    def progress(self, move: Move, handle: str | None, requested_at: float) -> Progress:
        """One poll, without waiting."""

    def record_maintenance(self, node: str) -> None:
        """Make every instance see the node in maintenance. Raises NotPermitted if the login may not."""

    def clear_maintenance(self, node: str) -> bool:
        """Undo `record_maintenance`, and say whether there was anything to undo."""


@runtime_checkable
class HasIdentity(Protocol):
    """A platform whose clusters are named by people, so that two may have one id."""

    def cluster_identity(self) -> str:
        """The same on all of a cluster's hosts, and on no other's. Raises Refused if it is not shown."""


@runtime_checkable
class Cordons(Protocol):
    """A platform that can close a node without asking for its drain."""

    def cordon(self, node: str) -> None:
        """As `record_maintenance`, but other instances see a node that is only closed, not one to empty."""


@runtime_checkable
class KeepsLeases(Protocol):
    """A platform that keeps short texts which every instance sees.

    A version is opaque, and changes with every write.
    """

    def read_lease(self, name: str) -> tuple[str, str]:
        """The version and the text, which is empty if there is none."""

    def swap_lease(self, name: str, version: str, text: str) -> bool:
        """Write, unless the version has changed. Raises NotPermitted if the login never may, or Transient."""

    def drop_lease(self, name: str, version: str) -> None:
        """Remove that version, and no later one."""


@runtime_checkable
class ListsLeases(Protocol):
    """A platform on which one request reads all leases."""

    def recent_lease(self, name: str) -> str:
        """The text, perhaps as another request showed it a few seconds ago. No write may rest on it."""


@runtime_checkable
class Replaces(Protocol):
    """A platform that replaces a workload to move it.

    A move ends the workload, and the platform places a successor, perhaps under another id and elsewhere.

    Such moves have an `owner`. A drain begins only if it can be finished.
    """

    @property
    def habits(self) -> RunLimits: ...

    def holds_against(self, moves: Sequence[Move], leaving: Collection[str]) -> list[Hold]:
        """Empty if all would land as planned, as last observed. Spares what is on the nodes `leaving`."""

    def why_blocked(self, move: Move) -> Reason | None:
        """Why the move should wait, such as for a budget. Changes nothing; may refuse as `start` would."""

    def has_measured(self, nodes: Collection[str], since: float) -> bool:
        """Whether the use of these nodes is known from after that moment, as far as it is known at all."""


@runtime_checkable
class CountsReplicas(Protocol):
    """A platform that knows how many replicas an owner wants."""

    def lacks_replicas(self, owner: str) -> bool:
        """Whether fewer are ready than it wants, as last observed."""


@runtime_checkable
class FollowsDrains(Protocol):
    """A platform that shows a drain's result on its node, and knows which evicted workloads are back."""

    def record_result(self, node: str, verdict: Reason, *, ok: bool) -> None:
        """Raises nothing."""

    def why_not_back(self, move: Move, handle: str) -> Cause | None:
        """Of one that was evicted without a target, as last observed."""


@runtime_checkable
class LeavesMarks(Protocol):
    """A platform on which moves put passing marks, which a kill leaves behind."""

    def has_marks(self) -> bool: ...

    def remove_marks(self, *, only_expired: bool) -> list[str]:
        """Returns what it removed, in words."""


@runtime_checkable
class HasInner(Protocol):
    """A platform some of whose workloads are the nodes of another cluster."""

    @property
    def inner(self) -> Platform: ...


@runtime_checkable
class NamesHosts(Protocol):
    """A platform whose nodes can be labelled with their hosts."""

    def name_hosts(self, hosts: Mapping[str, str]) -> None:
        """Show on each of these nodes which host it is on, and on the others none."""


@runtime_checkable
class ShowsBoots(Protocol):
    """A platform that can prove the restart of a node."""

    def boot(self, node: str) -> Boot:
        """Read live, as a sampled uptime lags. May raise Transient while the node is down."""


@runtime_checkable
class RestartsNodes(Protocol):
    """A platform that can ask a node's own system to restart."""

    def require_restart(self, node: str) -> None:
        """Raises NotPermitted if the login may not."""

    def restart(self, node: str) -> None:
        """Checks nothing, and does not tell whether it worked.

        After Uncertain it may have been received, and a repeat would take down a node that is back by then.
        """


@runtime_checkable
class SwitchesNodes(Protocol):
    """A platform that can ask a node's own system to shut down."""

    def shut_down(self, node: str) -> None:
        """With no more promises than a restart."""


@runtime_checkable
class WakesNodes(Protocol):
    """A platform that can switch on the nodes that the config lists. That needs no quorum."""

    def wake_method(self, node: str) -> str | None:
        """None if the node has none. Sends no request."""

    def probe(self, node: str) -> WakeProbe:
        """Changes nothing. Raises if no wake could be sent. Wake-on-LAN needs the node up for this."""

    def has_power(self, node: str) -> bool | None:
        """False once a shutdown is over. None where nothing tells, as with Wake-on-LAN."""

    def wake(self, node: str) -> None:
        """Sent is not woken: it is lost on a node that is still shutting down.

        It does nothing to a node that has power, so repeat it until the node is up, after an error too.
        """


@runtime_checkable
class KeepsPowerRecords(Protocol):
    """A platform that keeps each node's power record where every instance sees it."""

    def power_records(self) -> Mapping[str, PowerRecord]:
        """By node. Needs no quorum."""

    def keep_power_record(self, node: str, record: PowerRecord) -> None:
        """Harmless when repeated. Raises NotPermitted if the login may not."""


@runtime_checkable
class KeepsCeph(Protocol):
    """A platform that may have a Ceph of its own, as `Snapshot.ceph` then shows."""

    def noout(self) -> bool:
        """Read live."""

    def set_noout(self, on: bool) -> None:
        """May be repeated. Raises NotPermitted where the login, or every listed host, may not."""


@runtime_checkable
class HasMaster(Protocol):
    """A platform with an HA master."""

    def master_node(self) -> str | None: ...


@runtime_checkable
class KeepsTasks(Protocol):
    """A platform whose log of tasks tells who has moved a workload, and how a node went down."""

    def requested_moves(self) -> Sequence[RequestedMove]:
        """The latest that are running or have succeeded, as last observed, oldest first."""

    def restarts_since(self, moment: float) -> Mapping[str, Restart]:
        """By node, as last observed. Raises nothing."""


@runtime_checkable
class AveragesCpu(Protocol):
    """A platform whose CPU figures are means over some time."""

    def average_cpu_briefly(self) -> None:
        """From now on over a minute at most, for a caller that keeps a history of its own."""


@runtime_checkable
class HasPast(Protocol):
    """A platform that keeps the past use of its workloads."""

    def past_use(self, workload: Workload) -> Mapping[str, Samples]:
        """By resource, over as many days as the platform keeps in fine enough steps."""


@runtime_checkable
class HasHistory(Protocol):
    """A platform that keeps the recent use of its nodes."""

    def use_ranges(self, resource: str, seconds: float) -> Mapping[str, tuple[float, float]]:
        """The least and the most that each node used in the last seconds. Nodes with gaps are left out."""


@runtime_checkable
class HasNodePast(Protocol):
    """A platform that keeps the last day of its nodes' use."""

    def last_day(self, node: str) -> Mapping[str, Samples]:
        """By resource, oldest first, with a sample for each minute that is known."""


@runtime_checkable
class HasNodeWeeks(Protocol):
    """A platform that keeps months of its nodes' use."""

    def weekly_use(self, nodes: Sequence[str]) -> list[NodeWeeks]:
        """For each of these, whether or not it is up. Weeks in which it never reported are left out."""


def closing_platform(platform: Platform) -> AbstractContextManager[Platform]:
    """Closes it afterwards, if it has connections to close."""
    return platform if isinstance(platform, AbstractContextManager) else nullcontext(platform)
