"""A cluster in motion: its description and everything that happens to it."""

from collections import Counter

from trimtab.model.clock import Clock
from trimtab.simulation.access import Logins
from trimtab.simulation.ceph import CephCluster
from trimtab.simulation.cluster import Cluster
from trimtab.simulation.disk_moves import DiskMoves
from trimtab.simulation.faults import Faults
from trimtab.simulation.ha import HaManager
from trimtab.simulation.migrations import Migrations
from trimtab.simulation.node_power import NodePower
from trimtab.simulation.statistics import Statistics
from trimtab.simulation.tasks import Tasks
from trimtab.simulation.timeline import Timeline
from trimtab.simulation.volumes import put_files_in_place


class State:
    """A simulated cluster with its timeline, tasks and statistics."""

    def __init__(self, cluster: Cluster, clock: Clock, speed: float) -> None:
        put_files_in_place(cluster)
        self.cluster = cluster
        self.timeline = Timeline(clock, speed)
        self.faults = Faults()
        self.listings: Counter[tuple[str, str]] = Counter()  # guest lists served, by node and kind
        self.logins = Logins(cluster, self.timeline)
        self.statistics = Statistics(cluster, self.timeline)
        self.node_power = NodePower(cluster, self.timeline, self.statistics)
        self.ceph = (
            CephCluster(cluster, cluster.ceph, self.timeline, self.node_power) if cluster.ceph else None
        )
        if ceph := self.ceph:
            self.node_power.listeners.append(lambda *_: ceph.follow_nodes())
        self.tasks = Tasks(self.timeline)
        self.node_power.listeners.append(self.tasks.note_power)
        self.migrations = Migrations(cluster, self.timeline, self.statistics, self.tasks, self.faults)
        self.disk_moves = DiskMoves(cluster, self.timeline, self.statistics, self.tasks, self.faults)
        self.ha = HaManager(cluster, self.migrations)
        self.node_power.listeners.append(self.ha.maintenance.note_power)
