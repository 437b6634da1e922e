"""Fetches a Reading, with a number of requests that grows with the nodes once the guests are known."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from trimtab.config.settings import PressureSettings
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import NoQuorum, PlatformError, Transient
from trimtab.model.kinds.proxmox import ProxmoxWarning
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox import ha
from trimtab.platforms.proxmox.api_values import Row, flag, number
from trimtab.platforms.proxmox.cached_lists import CachedLists
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient
from trimtab.platforms.proxmox.config_reader import ConfigReader, Depth
from trimtab.platforms.proxmox.cpu_reader import CpuReader
from trimtab.platforms.proxmox.guest_config import GuestConfig
from trimtab.platforms.proxmox.guest_names import NameReader
from trimtab.platforms.proxmox.host_reader import HostReader
from trimtab.platforms.proxmox.io_uring import allows_io_uring
from trimtab.platforms.proxmox.mapping_reader import read_mappings
from trimtab.platforms.proxmox.own_machine import own_mac_addresses
from trimtab.platforms.proxmox.pressure_reader import PressureReader
from trimtab.platforms.proxmox.privileges import (
    Granted,
    naming_missing_grants,
    require_reading,
    shortfalls,
    why_guests_are_hidden,
)
from trimtab.platforms.proxmox.reading import (
    Guest,
    Host,
    MachineRange,
    ProxmoxReading,
    Stalls,
    Storages,
    guests_in,
)
from trimtab.platforms.proxmox.replication import Replica, replicas_in
from trimtab.platforms.proxmox.storage_reader import StorageReader
from trimtab.platforms.proxmox.target_reader import TargetReader
from trimtab.platforms.proxmox.tasks import Task, disk_tasks, migration_tasks, target_in
from trimtab.platforms.proxmox.votes import VoteReader, Voting

STATISTICS_LAG = 20
JOB_STATES_KEPT_SECONDS = 60


def cluster_name(client: ProxmoxClient) -> str:
    with naming_missing_grants(client):
        rows = client.rows("/cluster/status")
    for kind in ("cluster", "node"):  # a node on its own has no cluster row
        for row in rows:
            if row.get("type") == kind:
                return f"{kind}/{row.get('name')}"
    raise Transient("Proxmox VE lists no nodes")


class ProxmoxReader:
    """Makes the requests of one read of the cluster."""

    def __init__(
        self,
        client: ProxmoxClient,
        clock: Clock,
        balances_cpu: bool,
        pressure: PressureSettings | None = None,
        *,
        moves_disks: bool = False,
    ) -> None:
        self._client = client
        self._clock = clock
        self._hosts = HostReader(client, clock)
        self._configs = ConfigReader(client, clock)
        self._names = NameReader(client)
        self._lists = CachedLists(client, clock)
        self._storages = StorageReader(client, self._lists)
        self._receivers = TargetReader(client, clock, self._lists)
        self._moves_disks = moves_disks
        self._cpu = CpuReader(client, clock, balances_cpu)
        self._pressure = PressureReader(client, clock, pressure.goal()) if pressure else None
        self._votes = VoteReader(client)
        self._own_mac_addresses = own_mac_addresses()
        self._targets: dict[str, str] = {}  # of running tasks
        self._sees_all = False  # at the last look

    def average_cpu_briefly(self) -> None:
        self._cpu = CpuReader(self._client, self._clock, balances_cpu=False)

    def read(self, afresh: Collection[str], requested: Mapping[str, str]) -> ProxmoxReading:
        """`requested` holds the targets of our own latest moves, which the cluster may not show yet."""
        granted = self._client.row("/access/permissions")
        require_reading(self._client.login, granted)
        warnings = list(shortfalls(self._client.login.name, granted))
        voting = self._votes.read(self._quorate_status(), reuse=bool(afresh))
        reading, outdated = self._read(afresh, requested, granted, voting, warnings)
        return self._read((), requested, granted, voting, warnings)[0] if outdated else reading

    def _read(
        self,
        afresh: Collection[str],
        requested: Mapping[str, str],
        granted: Granted,
        voting: Voting,
        warnings: list[Cause],
    ) -> tuple[ProxmoxReading, bool]:
        """Also says whether a guest left its node meanwhile."""
        # Moves are read before places, so that one that ends in between is still seen as under way.
        manager = ha.parse_manager(self._client.row("/cluster/ha/status/manager_status"))
        task_rows = self._client.rows("/cluster/tasks")
        tasks = migration_tasks(task_rows)
        rows = self._client.rows("/cluster/resources")
        nodes = {str(row.get("node")): row for row in rows if row.get("type") == "node"}
        if not nodes:
            raise Transient("Proxmox VE lists no nodes")
        guests = {vmid: guest for vmid, guest in guests_in(rows).items() if guest.node in nodes}
        guests |= self._restarted(guests, tasks)
        # The check before a move takes no node away, so an earlier all-clear will do for it.
        hidden = (
            None
            if afresh and self._sees_all
            else why_guests_are_hidden(self._client, granted, manager, guests)
        )
        self._sees_all = hidden is None
        online = sorted(name for name, row in nodes.items() if row.get("status") != "offline")
        running = [t for t in tasks if t.ended is None and not t.is_request and t.node in online]
        moving = self._moving(guests, running, manager)
        busy = {task.node for task in running}
        for vmid, target in (*moving.items(), *requested.items()):
            busy |= {guests[vmid].node, target or ""} if vmid in guests else set()
        hosts, silent = self._hosts.read(online, guests, busy, reuse=bool(afresh))
        storages, machines = self._storages.storages(rows), self._receivers.machines(hosts)
        shared = {name for there in storages.values() for name, one in there.items() if one.shared}
        depth = Depth(afresh, shared, self._machine_nodes(hosts, machines, storages))
        # The host that exports the history asks its peers one by one, which is mostly waiting.
        failures, cpu = self._client.both(
            lambda: self._configs.update(guests, hosts, depth),
            lambda: self._cpu.read(hosts, guests, tasks, self._hung(online)),
        )
        configs, hung = self._configs.configs, self._hung(online)
        hosts = {name: host for name, host in hosts.items() if name not in hung}  # it may have hung since
        self._storages.measure(
            storages, self._with_new_volumes(tasks, guests, configs, shared) & hosts.keys()
        )
        nameless = [
            key for key, one in guests.items() if not (one.name or key in configs or one.node in hosts)
        ]
        at_hand = {node: there for node, there in storages.items() if node in hosts}
        if self._cpu.trouble:
            warnings = [*warnings, Cause(ProxmoxWarning.CPU_HISTORY_UNREAD, self._cpu.trouble)]
        reading = ProxmoxReading(
            nodes=dict(sorted(nodes.items())),
            hosts=hosts,
            silent={**silent, **hung},
            guests=guests,
            memory={vmid: self._hosts.memory_of(guest) for vmid, guest in guests.items()},
            configs=configs,
            names=self._names.read(nameless),
            unread={vmid: str(error) for vmid, error in failures.items()},
            storages=storages,
            served=self._storages.served(storages, nodes, hosts),
            listings=self._storages.listings(
                ((guests[key], configs[key]) for key in configs), at_hand, afresh
            ),
            machines=machines,
            off_migration_network=self._receivers.off_migration_network(hosts),
            pools={str(row.get("pool")) for row in rows if row.get("type") == "pool"},
            mappings=read_mappings(
                self._client, [one for each in configs.values() for one in each.devices], hosts
            ),
            replicas=self._replicas(guests, hosts, afresh),
            ha=self._ha(manager, guests, hosts.values()),
            cpu=cpu,
            moving=moving,
            copying={
                task.vmid for task in disk_tasks(task_rows) if task.ended is None and task.node in online
            },
            running_tasks=[str(row.get("upid")) for row in task_rows if "endtime" not in row],
            migrations=tasks,
            stalls=self._pressure.read(hosts, guests, tasks, busy, bool(afresh))
            if self._pressure
            else Stalls(),
            own_mac_addresses=self._own_mac_addresses,
            login=self._client.login.name,
            granted=granted,
            hidden=hidden,
            voting=voting.doubting(hung),
            warnings=tuple(warnings),
        )
        return reading, any(isinstance(error, Absent) for error in failures.values())

    def _hung(self, online: Collection[str]) -> dict[str, str]:
        return {name: why for name, why in self._client.hung_nodes.items() if name in online}

    def _restarted(self, guests: Mapping[str, Guest], tasks: list[Task]) -> dict[str, Guest]:
        """The cluster's list shows a container as stopped for some seconds after its migration."""
        settled, found = self._clock.time() - STATISTICS_LAG, {}
        for vmid in {task.vmid for task in tasks if (task.ended or 0) >= settled} & guests.keys():
            if (guest := guests[vmid]).is_vm or guest.running:
                continue
            with suppress(PlatformError):  # it then stays as the list has it
                now = self._client.row(path_of("nodes", guest.node, guest.kind, vmid, "status", "current"))
                memory, cpu, uptime = (number(now.get(key)) for key in ("mem", "cpu", "uptime"))
                found[vmid] = replace(
                    guest, status=str(now.get("status")), memory=memory, cpu=cpu, uptime=uptime
                )
        return found

    def _with_new_volumes(
        self,
        tasks: list[Task],
        guests: Mapping[str, Guest],
        configs: Mapping[str, GuestConfig],
        shared: set[str],
    ) -> set[str]:
        """The nodes that a guest with local volumes has just left or reached."""
        settled = self._clock.time() - STATISTICS_LAG
        return {
            node
            for task in tasks
            if (task.ended or 0) >= settled and not task.is_request and task.vmid in configs
            if any(volume.storage not in shared for volume in configs[task.vmid].volumes)
            for node in (task.node, guests[task.vmid].node)
        }

    def _machine_nodes(
        self, hosts: Mapping[str, Host], machines: Mapping[str, MachineRange], storages: Storages
    ) -> set[str]:
        """Those that run machines which others do not, or on which old ones may keep a disk off a storage."""
        nodes = {
            node
            for node, own in machines.items()
            if any(own.newest > other.newest or own.oldest < other.oldest for other in machines.values())
        }
        listed = (storage for there in storages.values() for storage in there.values())
        if self._moves_disks and any(one.shared and not allows_io_uring(one, False) for one in listed):
            nodes |= {node for node, host in hosts.items() if host.release >= (9, 0)}
        return nodes

    def _quorate_status(self) -> list[Row]:
        """A host that is cut off still answers, with a view that is out of date."""
        for _ in self._client.hosts:
            rows = self._client.rows("/cluster/status")
            if all(flag(row.get("quorate")) for row in rows if row.get("type") == "cluster"):
                return rows
            self._client.prefer_next_host()
        raise NoQuorum("the cluster has no quorum, as far as the configured hosts can see")

    def _moving(
        self, guests: Mapping[str, Guest], running: list[Task], manager: ha.Manager
    ) -> dict[str, str | None]:
        moving: dict[str, str | None] = {vmid: to for vmid in guests if (to := manager.target_of(vmid))}
        self._targets = {
            task.upid: self._targets[task.upid] for task in running if task.upid in self._targets
        }
        for task in running:
            if task.vmid in guests and task.vmid not in moving:
                with suppress(PlatformError):
                    if task.upid not in self._targets and (
                        to := target_in(self._client.rows(f"{task.path}/log"))
                    ):
                        self._targets[task.upid] = to
                moving[task.vmid] = self._targets.get(task.upid)
        return moving

    def _ha(
        self, manager: ha.Manager, guests: Mapping[str, Guest], hosts: Collection[Host]
    ) -> ha.HighAvailability:
        if manager.disarmed == "ignore" or not any(guest.in_ha for guest in guests.values()):
            return ha.HighAvailability(manager)
        resources = {
            vmid: row
            for row in self._client.rows("/cluster/ha/resources")
            if (vmid := ha.vmid_of(row.get("sid"))) in guests and row.get("state") != "ignored"
        }
        groups: list[Row] = []
        rules: list[Row] = []
        # Groups turn into rules some time after the last node's upgrade to 9.
        if any(row.get("group") for row in resources.values()):
            with suppress(Absent):
                groups = self._client.rows("/cluster/ha/groups")
        if any(host.release >= (9, 0) for host in hosts):
            with suppress(Absent):
                rules = ha.in_force(self._client.rows("/cluster/ha/rules"))
        settings, by_name = self._client.row("/cluster/options"), {row["group"]: row for row in groups}
        scheduler = str(ha.scheduling(settings).get("ha", ""))
        return ha.HighAvailability(manager, resources, by_name, rules, ha.balancer_is_on(settings), scheduler)

    def _replicas(
        self, guests: Mapping[str, Guest], hosts: Collection[str], afresh: Collection[str]
    ) -> dict[str, dict[str, Replica]]:
        jobs = self._client.rows("/cluster/replication")
        replicated = [guests[vmid] for job in jobs if (vmid := str(job.get("guest"))) in guests]
        urgent = {guest.node for guest in replicated if guest.vmid in afresh}

        def states_on(node: str) -> list[Row]:
            seconds = 0 if node in urgent else JOB_STATES_KEPT_SECONDS
            return self._lists.rows(path_of("nodes", node, "replication"), seconds=seconds) or []

        states = self._client.each(states_on, {guest.node for guest in replicated if guest.node in hosts})
        return replicas_in(jobs, (state for rows in states for state in rows))
