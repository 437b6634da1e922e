"""Fetches a Reading, with a number of requests that grows with the nodes once the guests are known."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from trimtab.config.settings import PressureSettings
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, Transient
from trimtab.model.kinds.proxmox import ProxmoxWarning
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox import ha
from trimtab.platforms.proxmox.api_values import Row, flag, number
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient
from trimtab.platforms.proxmox.config_reader import ConfigReader
from trimtab.platforms.proxmox.cpu_reader import CpuReader
from trimtab.platforms.proxmox.guest_config import GuestConfig
from trimtab.platforms.proxmox.host_reader import HostReader
from trimtab.platforms.proxmox.mapping_reader import read_mappings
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
    ProxmoxReading,
    Stalls,
    Storage,
    guests_in,
    storages_in,
)
from trimtab.platforms.proxmox.storage_space import measured
from trimtab.platforms.proxmox.tasks import Task, disk_tasks, migration_tasks, target_in
from trimtab.platforms.proxmox.votes import VoteReader, Voting

STATISTICS_LAG = 20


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
    ) -> None:
        self._client = client
        self._clock = clock
        self._hosts = HostReader(client, clock)
        self._configs = ConfigReader(client, clock)
        self._cpu = CpuReader(client, clock, balances_cpu)
        self._pressure = PressureReader(client, clock, pressure.goal()) if pressure else None
        self._votes = VoteReader(client)
        self._targets: dict[str, str] = {}  # of running tasks
        self._sees_all = False  # at the last look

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
        # The host that exports the history asks its peers one by one, which is mostly waiting.
        failures, cpu = self._client.both(
            lambda: self._configs.update(guests, hosts, afresh),
            lambda: self._cpu.read(hosts, guests, tasks, self._hung(online)),
        )
        configs, hung = self._configs.configs, self._hung(online)
        hosts = {name: host for name, host in hosts.items() if name not in hung}  # it may have hung since
        if self._cpu.trouble:
            warnings = [*warnings, Cause(ProxmoxWarning.CPU_HISTORY_UNREAD, self._cpu.trouble)]
        reading = ProxmoxReading(
            nodes=dict(sorted(nodes.items())),
            hosts=hosts,
            silent={**silent, **hung},
            guests=guests,
            memory={vmid: self._hosts.memory_of(guest) for vmid, guest in guests.items()},
            configs=configs,
            unread={vmid: str(error) for vmid, error in failures.items()},
            storages=self._storages(rows, tasks, guests, configs),
            pools={str(row.get("pool")) for row in rows if row.get("type") == "pool"},
            mappings=read_mappings(
                self._client, [one for each in configs.values() for one in each.devices], hosts
            ),
            replicas=self._replicas(),
            ha=self._ha(manager, guests, hosts.values()),
            cpu=cpu,
            moving=moving,
            copying={
                task.vmid for task in disk_tasks(task_rows) if task.ended is None and task.node in online
            },
            stalls=self._pressure.read(hosts, guests, tasks, busy, bool(afresh))
            if self._pressure
            else Stalls(),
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

    def _storages(
        self,
        rows: list[Row],
        tasks: list[Task],
        guests: Mapping[str, Guest],
        configs: Mapping[str, GuestConfig],
    ) -> dict[str, dict[str, Storage]]:
        """The local ones that a guest has just left or reached are measured on the spot."""
        storages, settled = storages_in(rows), self._clock.time() - STATISTICS_LAG
        changed = {
            (node, volume.storage or "")
            for task in tasks
            if (task.ended or 0) >= settled and not task.is_request and task.vmid in configs
            for volume in configs[task.vmid].volumes
            for node in (task.node, guests[task.vmid].node)
        }
        for node, name in sorted(changed):
            if (listed := storages.get(node, {}).get(name)) and listed.active and not listed.shared:
                with suppress(PlatformError):  # the source then looks fuller than it is for a few seconds
                    storages[node][name] = measured(self._client, node, name, listed)
        return storages

    def _quorate_status(self) -> list[Row]:
        """A host that is cut off still answers, with a view that is out of date."""
        for _ in self._client.hosts:
            rows = self._client.rows("/cluster/status")
            if all(flag(row.get("quorate")) for row in rows if row.get("type") == "cluster"):
                return rows
            self._client.prefer_next_host()
        raise Transient("the cluster has no quorum, as far as the configured hosts can see")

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
        balances = ha.balancer_is_on(self._client.row("/cluster/options"))
        return ha.HighAvailability(manager, resources, {row["group"]: row for row in groups}, rules, balances)

    def _replicas(self) -> dict[str, dict[str, bool]]:
        found: dict[str, dict[str, bool]] = defaultdict(dict)
        for job in self._client.rows("/cluster/replication"):
            if not job.get("remove_job"):
                found[str(job.get("guest"))][str(job.get("target"))] = not flag(job.get("disable"))
        return dict(found)
