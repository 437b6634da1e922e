"""The HA manager: it takes requests, decides in rounds, and has the source node do the move."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from trimtab.simulation.cluster import ROOT, Cluster, Guest
from trimtab.simulation.faults import IgnoredShutdown
from trimtab.simulation.ha_maintenance import Maintenance
from trimtab.simulation.ha_rules import (
    best_nodes,
    companions,
    fails_back,
    is_available,
    is_managed,
    rivals,
    stable_nodes,
)
from trimtab.simulation.messages import Row
from trimtab.simulation.migrations import BY_HA, Migration, Migrations
from trimtab.simulation.obstacles import lock_message
from trimtab.simulation.startup import apply_pending, start_cold
from trimtab.simulation.tasks import Task

ROUND_SECONDS = 10
REQUEST_SECONDS = 1
PICK_UP_SECONDS = 5  # until the source node's own loop sees the manager's decision
FENCE_SECONDS = 120
MAX_WORKERS = 4
MAX_RELOCATE = 1


@dataclass
class Service:
    """What the manager remembers of a guest."""

    requested: str | None = None
    target: str | None = None  # set while its state is `migrate`
    source: str | None = None
    migration: Migration | None = None
    maintenance_node: str | None = None
    awaits_start: bool = False  # a container that HA shut down to move it
    failed_on: list[str] = field(default_factory=list)


class HaManager:
    """The simulated HA manager."""

    def __init__(self, cluster: Cluster, migrations: Migrations) -> None:
        self._cluster = cluster
        self._migrations = migrations
        self._timeline = migrations.timeline
        self._services: dict[int, Service] = {}
        self._lost_at: dict[str, float] = {}
        self.maintenance = Maintenance(cluster, self._timeline)
        self._timeline.after(ROUND_SECONDS, self._round)

    @property
    def has_run(self) -> bool:
        return bool(self._cluster.ha) or any(map(self.maintenance.is_requested, self._cluster.nodes))

    def service(self, vmid: int) -> Service:
        return self._services.setdefault(vmid, Service())

    def guest_state(self, guest: Guest) -> str | None:
        if (resource := self._cluster.ha.get(guest.vmid)) is None:
            return None
        if not is_managed(self._cluster, guest.vmid):
            return "ignored"
        if self.service(guest.vmid).target:
            return "migrate"
        if resource.state == "error":
            return "error"
        if self._cluster.ha_disarmed:
            return "freeze"
        if resource.state == "started" and self._is_fenced(guest.node):
            return "recovery"
        return "started" if self._is_started(guest) else "stopped"

    def node_state(self, name: str) -> str:
        node = self._cluster.nodes[name]
        return "maintenance" if node.maintenance else "online" if node.online else "unknown"

    def blockers(self, guest: Guest, target: str) -> list[Row]:
        """The rules that make HA refuse a request outright."""
        found = [
            {"sid": rival.sid, "cause": "resource-affinity"}
            for rival in rivals(self._cluster, guest.vmid)
            if target in (rival.node, self.service(rival.vmid).target)
        ]
        refuses = self._cluster.nodes[guest.node].release >= (9, 2) and self._cluster.ha_refuses_worse_nodes
        checks_nodes = refuses and is_available(self._cluster, target)
        if checks_nodes and target not in stable_nodes(self._cluster, guest.vmid, set()):
            found.append({"sid": guest.sid, "cause": "node-affinity"})
        return found

    def request(self, guest: Guest, target: str, login: str) -> Task:
        """The task only queues the request, and ends long before the guest moves."""
        tasks = self._migrations.tasks
        task = tasks.begin(guest.node, "hamigrate", guest.vmid, login)
        task.log.append(f"Requesting HA migration for {guest.label} {guest.vmid} to node {target}")
        problems = [
            f"cannot migrate resource '{guest.sid}' to node '{target}': {row['cause']} of '{row['sid']}'"
            for row in self.blockers(guest, target)
        ]
        if self._cluster.ha[guest.vmid].state == "error":
            problems.append(f"service '{guest.sid}' in error state, must be disabled and fixed first")
        task.log += problems
        if not problems:
            self.service(guest.vmid).requested = target
        failure = f"command 'ha-manager migrate {guest.sid} {target}' failed: exit code 255"
        self._timeline.after(REQUEST_SECONDS, partial(tasks.end, task, failure if problems else "OK"))
        return task

    def _round(self) -> None:
        cluster, timeline = self._cluster, self._timeline
        busy = cluster.quorate and self.maintenance.take_round()
        if cluster.ha and cluster.quorate and not cluster.ha_disarmed:
            self._lost_at = {
                name: self._lost_at.get(name, timeline.now)
                for name, node in cluster.nodes.items()
                if not (node.online or node.maintenance)
            }
            managed = [cluster.guests[vmid] for vmid in cluster.ha if is_managed(cluster, vmid)]
            for guest in sorted(managed, key=lambda guest: guest.sid):
                busy |= self._manage(guest)
            busy |= not all(map(self._is_fenced, self._lost_at))
        if busy:
            timeline.after(PICK_UP_SECONDS, self._start_workers)
        since = timeline.now if busy else timeline.quiet_until
        timeline.at(timeline.beat(ROUND_SECONDS, since, 1), self._round)

    def _manage(self, guest: Guest) -> bool:
        """Says whether anything is under way."""
        service = self.service(guest.vmid)
        if self._is_fenced(guest.node):
            return self._recover(guest)
        if service.target:
            if service.migration and service.migration.ended is not None:
                service.target = service.source = service.migration = None
                if service.awaits_start:
                    self._timeline.after(PICK_UP_SECONDS, partial(self._start_container, guest))
            return True
        if service.awaits_start:
            return True
        requested, service.requested = service.requested, None
        if requested and is_available(self._cluster, requested) and not self.blockers(guest, requested):
            self._send_with_companions(guest, requested)
        elif self._is_started(guest) and self._cluster.nodes[guest.node].online:
            self._put_right(guest)
        return service.target is not None

    def _put_right(self, guest: Guest) -> None:
        """Only a guest that HA itself takes off a maintenance node is brought back."""
        if target := self._better_node(guest):
            for member in self._send_with_companions(guest, target):
                if self._cluster.nodes[member.node].maintenance:
                    self.service(member.vmid).maintenance_node = member.node

    def _is_started(self, guest: Guest) -> bool:
        is_meant_to_run = guest.running or self.service(guest.vmid).awaits_start
        return self._cluster.ha[guest.vmid].state == "started" and is_meant_to_run

    def _is_fenced(self, node: str) -> bool:
        if self._cluster.nodes[node].online or node not in self._lost_at:
            return False
        return (self._timeline.now - self._lost_at[node]) * self._timeline.speed >= FENCE_SECONDS

    def _recover(self, guest: Guest) -> bool:
        target = self._better_node(guest) if self._is_started(guest) else None
        if target:
            self._services[guest.vmid] = Service()
            guest.node, guest.lock, guest.running = target, None, True
            self._migrations.statistics.record(guest)
        return target is not None

    def _heading(self, guest: Guest) -> str:
        return self.service(guest.vmid).target or guest.node

    def _better_node(self, guest: Guest) -> str | None:
        cluster, service = self._cluster, self.service(guest.vmid)
        barred = {self._heading(rival) for rival in rivals(cluster, guest.vmid)}
        stable = stable_nodes(cluster, guest.vmid, barred)
        if (
            guest.node in stable
            and not fails_back(cluster, guest.vmid)
            and not companions(cluster, guest.vmid)
        ):
            return None  # not even back from a maintenance
        if service.maintenance_node and is_available(cluster, service.maintenance_node):
            home, service.maintenance_node = service.maintenance_node, None
            if home in stable and home != guest.node:
                return home
        group = [guest, *companions(cluster, guest.vmid)]
        places = Counter(sorted(place for member in group if (place := self._heading(member)) in stable))
        if places:
            place = places.most_common(1)[0][0]
            return None if place == guest.node else place
        return self._emptiest(best_nodes(cluster, guest.vmid, barred))

    def _emptiest(self, nodes: list[str]) -> str | None:
        """By count, or roughly as the other schedulers weigh. Since 9.2 every running guest counts."""
        cluster, scheduler = self._cluster, self._cluster.crs.get("ha", "basic")
        hosted = dict.fromkeys(cluster.nodes, 0.0)
        for guest in cluster.guests.values():
            if (
                self._is_started(guest)
                if is_managed(cluster, guest.vmid)
                else (guest.running and cluster.oldest_release >= (9, 2))
            ):
                place = self._heading(guest)
                hosted[place] += 1 if scheduler == "basic" else guest.memory / cluster.nodes[place].memory
        return min(nodes, key=lambda name: (hosted[name], name), default=None)

    def _send_with_companions(self, guest: Guest, target: str) -> list[Guest]:
        sent = []
        for member in (guest, *companions(self._cluster, guest.vmid)):
            service = self.service(member.vmid)
            if member.node != target and not service.target:
                service.source, service.target = member.node, target
                sent.append(member)
        return sent

    def _start_workers(self) -> None:
        moving = {vmid: s for vmid, s in self._services.items() if s.target and vmid in self._cluster.guests}
        working = Counter(s.source for s in moving.values() if s.migration and s.migration.ended is None)
        for vmid, service in moving.items():
            guest = self._cluster.guests[vmid]
            free = working[guest.node] < MAX_WORKERS and self._cluster.nodes[guest.node].online
            if service.target and not service.migration and free:
                working[guest.node] += 1
                if guest.kind == "lxc" and guest.running and not self._shut_down(guest):
                    service.target = service.source = None
                    continue
                attempt = self._migrations.attempt(guest, service.target, _own_options(guest))
                service.migration = self._migrations.start(attempt, ROOT, by_ha=True)

    def _shut_down(self, guest: Guest) -> bool:
        """HA stops a container itself, before even the first check of the migration."""
        problem = lock_message(guest) if guest.lock else None
        if not problem and self._migrations.faults.for_guest(IgnoredShutdown, guest.vmid):
            problem = "container did not stop"
        guest.running, self.service(guest.vmid).awaits_start = bool(problem), not problem
        if not problem:
            apply_pending(self._cluster, guest)
        self._report("vzshutdown", guest, problem)
        return not problem

    def _start_container(self, guest: Guest) -> None:
        """If it fails, HA tries one other node and then gives up. The migration's task shows none of it."""
        service = self.service(guest.vmid)
        if not service.awaits_start or guest.vmid not in self._cluster.ha:
            return
        problem = start_cold(self._cluster, guest)
        self._report("vzstart", guest, problem)
        service.failed_on = [*service.failed_on, guest.node] if problem else []
        others = best_nodes(self._cluster, guest.vmid, set(service.failed_on))
        if problem and others and len(service.failed_on) <= MAX_RELOCATE:
            service.source, service.target = guest.node, self._emptiest(others)
            return
        service.awaits_start, service.failed_on = False, []
        if problem:
            self._cluster.ha[guest.vmid].state = "error"

    def _report(self, kind: str, guest: Guest, problem: str | None) -> None:
        tasks = self._migrations.tasks
        task = tasks.begin(guest.node, kind, guest.vmid, ROOT)
        task.log.append(BY_HA)
        tasks.end(task, problem or "OK")
        self._migrations.statistics.record(guest)


def _own_options(guest: Guest) -> Row:
    """Whatever the request asked for is dropped."""
    if guest.kind == "lxc":
        return {}
    return {"online": True, "force": True, "with-local-disks": True}
