"""Whether Ceph has recovered, and which nodes it can spare.

No one signal is enough. Placement groups stay clean for seconds after an OSD stops, and for good without a
manager. ok-to-stop speaks of one daemon, and its answers do not add up, so the pools' rules must agree too.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from trimtab.model.cause import Cause
from trimtab.model.ceph import Ceph, CephCheck, CephDaemon
from trimtab.model.kinds.ceph import CephNeed, CephOutlook, CephTrouble
from trimtab.model.snapshot import Snapshot

CEPH = "ceph"  # as --relax names it
WATCH_SECONDS = 45  # a frozen OSD looks well for up to 31
CLEAN = {"active", "clean"}
ROUTINE = {"scrubbing", "deep", "snaptrim", "snaptrim_wait"}
HARMLESS_FLAGS = {"noout", "noscrub", "nodeep-scrub", "notieragent"}
# These say nothing of whether data stays available.
HARMLESS = {
    "AUTH_INSECURE_GLOBAL_ID_RECLAIM",
    "AUTH_INSECURE_GLOBAL_ID_RECLAIM_ALLOWED",
    "BLUEFS_SPILLOVER",
    "BLUESTORE_DISK_SIZE_MISMATCH",
    "BLUESTORE_LEGACY_STATFS",
    "BLUESTORE_NO_PER_PG_OMAP",
    "BLUESTORE_NO_PER_POOL_OMAP",
    "BLUESTORE_SLOW_OP_ALERT",
    "DAEMON_OLD_VERSION",  # as in the middle of an upgrade
    "LARGE_OMAP_OBJECTS",
    "MANY_OBJECTS_PER_PG",
    "MON_CLOCK_SKEW",
    "MON_MSGR2_NOT_ENABLED",
    "OSD_UPGRADE_FINISHED",
    "PG_NOT_DEEP_SCRUBBED",
    "PG_NOT_SCRUBBED",
    "POOL_APP_NOT_ENABLED",
    "POOL_PG_NUM_NOT_POWER_OF_TWO",
    "POOL_TARGET_SIZE_BYTES_OVERCOMMITTED",
    "POOL_TOO_FEW_PGS",
    "POOL_TOO_MANY_PGS",
    "RECENT_CRASH",
    "RECENT_MGR_MODULE_CRASH",
    "TELEMETRY_CHANGED",
    "TOO_FEW_PGS",
    "TOO_MANY_PGS",
}
# These only repeat what the daemons and the placement groups show, if those show anything.
ECHOES = {"MGR_DOWN", "MON_DOWN", "OSD_DOWN", "OSD_HOST_DOWN", "PG_AVAILABILITY", "PG_DEGRADED"}


def summary(ceph: Ceph) -> Cause:
    if found := troubles(ceph):
        health = Cause(CephOutlook.CEPH_UNWELL, Cause.all(*found, most=4))
    else:
        health = Cause(
            CephOutlook.CEPH_WELL,
            osds=sum(not one.out for one in ceph.of("osd")),
            monitors=len(ceph.of("mon")),
            warnings=[one.code for one in ceph.checks if one.flags != ("noout",) or not ceph.noout],
        )
    return Cause.all(health, Cause(CephOutlook.CEPH_NOOUT_IS_SET) if ceph.noout else None)


def troubles(ceph: Ceph) -> list[Cause]:
    """Empty if Ceph has recovered."""
    found = weaknesses(ceph)
    checks = [one for one in ceph.checks if not (_is_harmless(one) or (found and one.code in ECHOES))]
    return found + [
        Cause(
            CephTrouble.CEPH_ERROR if check.is_error else CephTrouble.CEPH_WARNING,
            code=check.code,
            message=check.message,
        )
        for check in sorted(checks, key=lambda check: not check.is_error)
    ]


def weaknesses(ceph: Ceph) -> list[Cause]:
    """Why it may have less to spare than it was built with."""
    found = [Cause(CephTrouble.CEPH_UNREAD, ceph.unread)] if ceph.unread else []
    if not ceph.has_manager:
        found.append(Cause(CephTrouble.CEPH_NO_MANAGER))
    if down := [one for one in ceph.daemons if not (one.up or one.out or one.standby)]:
        nodes = sorted({one.node for one in down if one.node})
        found.append(Cause(CephTrouble.CEPH_DAEMONS_DOWN, daemons=_names(down), nodes=nodes))
    groups = ceph.placement_groups
    if unclean := [state for state, count in groups.items() if count and not _is_clean(state)]:
        count, total = sum(groups[state] for state in unclean), sum(groups.values())
        found.append(Cause(CephTrouble.CEPH_NOT_CLEAN, count=count, total=total, states=unclean))
    return found


def _is_harmless(check: CephCheck) -> bool:
    is_about_flags = bool(check.flags) and HARMLESS_FLAGS.issuperset(check.flags or ())
    return not check.is_error and (check.muted or check.code in HARMLESS or is_about_flags)


def _is_clean(state: str) -> bool:
    return set(state.split("+")) - ROUTINE == CLEAN


@dataclass(frozen=True, slots=True)
class Margin:
    """Something of which Ceph can lose only so much."""

    weights: Mapping[str, int]  # by node
    most: int

    def lost_with(self, nodes: Collection[str]) -> int:
        return sum(self.weights.get(name, 0) for name in nodes)

    def fewest_too_many(self, at_most: int) -> list[str]:
        heaviest = sorted(self.weights, key=lambda name: -self.weights[name])[:at_most]
        sets = (heaviest[:size] for size in range(1, len(heaviest) + 1))
        return next((each for each in sets if self.lost_with(each) > self.most), [])


class Redundancy:
    """Ceph as it stands, among the nodes of its cluster."""

    def __init__(self, snapshot: Snapshot, ceph: Ceph) -> None:
        self._ceph = ceph
        self._offline = {node.name for node in snapshot.nodes if node.is_off}
        # Their daemons may stop at any moment, or have stopped without Ceph's noticing yet.
        self._away = {node.name for node in snapshot.nodes if node.may_go_down or node.failed}.union(
            *((*quorum.down, *(quorum.in_doubt or ())) for quorum in snapshot.quorums or ())
        )

    @property
    def unplaced(self) -> list[CephDaemon]:
        return [one for one in self._ceph.daemons if one.node is None and (one.up or not one.out)]

    def relied_on(self, nodes: Collection[str]) -> tuple[str, ...]:
        """Those of these nodes whose going Ceph may notice."""
        if self.unplaced or not self._ceph.daemons:
            return tuple(nodes)
        serving = {
            one.node for one in self._ceph.daemons if one.up or not (one.out or one.node in self._offline)
        }
        return tuple(name for name in nodes if name in serving)

    def members_on(self, node: str, going: Collection[str]) -> list[str]:
        """The daemons for which a node must stay on: all but a manager that another can replace."""
        others = [one for one in self._ceph.of("mgr") if one.node not in {*going, *self._away}]
        here = (one for one in self._ceph.daemons if one.node == node)
        return _names([one for one in here if one.service != "mgr" or not others])

    def needs(self, nodes: Collection[str], *, is_well: bool) -> list[Cause]:
        """Why no wait would let these nodes go. Unless Ceph is well, what it lacks may be on its way back."""
        if self.unplaced:
            return [Cause(CephNeed.CEPH_UNPLACED, daemons=_names(self.unplaced))]
        return list(self.losses(nodes)) if is_well else []

    def losses(self, nodes: Collection[str]) -> Iterator[Cause]:
        ceph, gone = self._ceph, self._away.union(nodes)

        def is_exceeded(margin: Margin) -> bool:
            return margin.lost_with(nodes) > 0 and margin.lost_with(gone) > margin.most

        def absent(margin: Margin) -> list[str]:
            return sorted(name for name in self._away if name not in nodes and margin.weights.get(name))

        for pool in ceph.pools or ():
            if is_exceeded(margin := Margin(pool.copies, pool.spare)):
                yield Cause(
                    CephNeed.CEPH_MIN_SIZE,
                    pool=pool.name,
                    size=pool.size,
                    min_size=pool.min_size,
                    left=max(pool.size - margin.lost_with(gone), 0),
                    absent=absent(margin),
                )
        if is_exceeded(margin := self._hosts()):
            yield Cause(CephNeed.CEPH_ONE_AT_A_TIME, hosts=sorted(gone & margin.weights.keys()))
        if is_exceeded(margin := self._monitors()):
            total = len(ceph.of("mon"))
            left = total - margin.lost_with(gone)
            yield Cause(
                CephNeed.CEPH_MONITORS, total=total, needed=total // 2 + 1, left=left, absent=absent(margin)
            )
        if is_exceeded(margin := self._metadata_servers()):
            active = [one for one in ceph.of("mds") if not one.standby]
            yield Cause(CephNeed.CEPH_NO_STANDBY, daemons=_names(active), absent=absent(margin))

    def refusals(self, nodes: Collection[str]) -> list[Cause]:
        """What ok-to-stop says against them. The pools' rules stand in for an answer that is missing."""
        daemons = [one for one in self._ceph.daemons if one.node in nodes and one.up]
        if refused := [one for one in daemons if one.ok_to_stop is False]:
            return [Cause(CephNeed.CEPH_NOT_OK_TO_STOP, one.reason, daemon=one.name) for one in refused]
        unasked = [one for one in daemons if one.service == "osd" and one.ok_to_stop is None]
        is_unknown = unasked and self._ceph.pools is None
        return [Cause(CephNeed.CEPH_NOT_ASKED, daemons=_names(unasked))] if is_unknown else []

    def margins(self) -> list[Margin]:
        """What is left of each, for the nodes that can be counted on."""
        pools = (Margin(pool.copies, pool.spare) for pool in self._ceph.pools or ())
        return [
            Margin(
                {name: weight for name, weight in margin.weights.items() if name not in self._away},
                max(margin.most - margin.lost_with(self._away), 0),
            )
            for margin in (*pools, self._hosts(), self._monitors(), self._metadata_servers())
            if margin.weights
        ]

    def managers(self) -> Margin:
        """A restart can do without one for a while, so this holds only for nodes that stay off."""
        nodes = {one.node: 1 for one in self._ceph.of("mgr") if one.node and one.node not in self._away}
        return Margin(nodes, max(len(nodes) - 1, 0))

    def _hosts(self) -> Margin:
        """Without the pools' rules there is only ok-to-stop, which cannot speak of two nodes."""
        osds = self._ceph.of("osd") if self._ceph.pools is None else ()
        return Margin({one.node: 1 for one in osds if one.node and not one.out}, 1)

    def _monitors(self) -> Margin:
        monitors = self._ceph.of("mon")
        return Margin(_by_node(monitors), (len(monitors) - 1) // 2)

    def _metadata_servers(self) -> Margin:
        servers = self._ceph.of("mds")
        standbys = sum(bool(one.standby) for one in servers)
        return Margin(_by_node(servers) if standbys < len(servers) else {}, standbys)


def _by_node(daemons: Collection[CephDaemon]) -> Mapping[str, int]:
    return Counter(one.node for one in daemons if one.node)


def _names(daemons: Collection[CephDaemon]) -> list[str]:
    return [one.name for one in daemons]
