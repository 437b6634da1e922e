"""What Proxmox HA is doing, and what it would undo or refuse."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from trimtab.model.cause import Cause
from trimtab.model.ha import HaMaintenanceBy, HaManager, HaTerms
from trimtab.model.kinds.proxmox import GuestPin, NoDowntime, NoMigration, RuleSource
from trimtab.model.snapshot import Pin, Rule
from trimtab.model.user_rule import UserRule
from trimtab.platforms.proxmox.api_values import Row, flag, number, options, words

MOVING_STATES = ("migrate", "relocate")
STUCK_STATES = ("error", "fence", "recovery", "freeze")
STARTED_STATES = ("started", "request_start", "request_start_balance", *MOVING_STATES)
LRM_GONE = ("restart", "reboot", "shutdown")  # its last word, until it runs again
COUNTS_ALL_FROM = (9, 2)  # pve-ha-manager 5.1.2, which an updated 9.1 has too
UNLISTED = -1


def vmid_of(sid: object) -> str:
    return str(sid).rpartition(":")[2]


@dataclass(frozen=True, slots=True)
class Manager:
    """Of /cluster/ha/status/manager_status, which is empty where HA has never run."""

    services: Mapping[str, Row] = field(default_factory=dict)
    maintenance: Collection[str] = ()
    disarmed: str | None = None  # freeze or ignore
    requested: Collection[str] = ()  # the maintenance that a command has asked for, and not a shutdown
    closed: Collection[str] = ()  # the nodes that it places nothing on
    absent: Collection[str] = ()  # those whose own HA service it has not seen back
    last_seen: Mapping[str, float | None] = field(default_factory=dict)  # when that service last reported

    def maintenance_by(self, node: str, *, claimed: bool) -> HaMaintenanceBy | None:
        if node in self.requested:
            return "trimtab" if claimed else "manual"
        return "intended" if claimed else None

    def target_of(self, vmid: str) -> str | None:
        service = self.services.get(vmid, {})
        match service.get("cmd"):
            case [command, str(target), *_] if command in MOVING_STATES:
                return target
        return service.get("target") if service.get("state") in MOVING_STATES else None


def parse_manager(reply: Row) -> Manager:
    def part(row: Row, key: str) -> Row:
        return value if isinstance(value := row.get(key), dict) else {}

    status = part(reply, "manager_status")
    requests, modes = part(status, "node_request"), part(reply, "lrm_status")
    states = part(status, "node_status")
    requested = {name for name in requests if flag(part(requests, name).get("maintenance"))}
    maintenance = requested | {name for name, state in states.items() if state == "maintenance"}
    maintenance |= {name for name in modes if part(modes, name).get("mode") == "maintenance"}
    closed = {name for name, state in states.items() if state != "online"}
    absent = (closed - maintenance) | {name for name in modes if part(modes, name).get("mode") in LRM_GONE}
    services = {vmid_of(sid): service for sid, service in part(status, "service_status").items()}
    last_seen = {name: number(part(modes, name).get("timestamp")) for name in modes}
    disarmed = part(status, "disarm").get("mode")
    return Manager(services, maintenance, disarmed, requested, closed, absent, last_seen)


@dataclass(frozen=True, slots=True)
class _Preference:
    priorities: Mapping[str, int]
    strict: bool
    failback: bool
    group: str | None = None
    rule: str | None = None

    def tiers(self, nodes: Collection[str]) -> tuple[tuple[str, ...], ...]:
        ranks = {
            n: self.priorities.get(n, UNLISTED) for n in nodes if n in self.priorities or not self.strict
        }
        levels = sorted(set(ranks.values()), reverse=True)
        return tuple(tuple(name for name in ranks if ranks[name] == level) for level in levels) or ((),)


@dataclass(frozen=True, slots=True)
class HighAvailability:
    """The HA manager's resources, groups and rules."""

    manager: Manager = field(default_factory=Manager)
    resources: Mapping[str, Row] = field(default_factory=dict)  # by VMID, those that HA manages
    groups: Mapping[str, Row] = field(default_factory=dict)
    rules: Collection[Row] = ()  # those in force
    balances: bool = False
    scheduler: str = ""

    def described(self, online: Iterable[str], release: tuple[int, int]) -> HaManager | None:
        """None where it would place nothing, and would ignore a request for maintenance."""
        if not self.resources or self.manager.disarmed:
            return None
        return HaManager(
            nodes=tuple(name for name in online if name not in self.manager.closed),
            scheduler="static"
            if self.scheduler == "static"
            else "dynamic"
            if self.scheduler == "dynamic"
            else "basic",
            counts_all=release >= COUNTS_ALL_FROM,
        )

    def terms(self, vmid: str, node: str, nodes: Collection[str], online: Collection[str]) -> HaTerms | None:
        if vmid not in self.resources or self.manager.disarmed:
            return None
        service, preference = self.manager.services.get(vmid, {}), next(self._preferences(vmid, nodes), None)
        started = self.would_restart(vmid) and service.get("state", "started") in STARTED_STATES
        failback = preference.failback if preference else flag(self.resources[vmid].get("failback", 1))
        tiers = preference.tiers(nodes) if preference else None
        available = set(online).difference(self.manager.maintenance, self.manager.closed)
        best = next((found for tier in tiers or [nodes] if (found := available.intersection(tier))), set())
        wanted = best if node not in best else best & {service.get("maintenance_node")} - {node}
        # Its peers may hold it back for good, so nobody waits for one that has any.
        is_due = started and failback and wanted and node in available and not self._has_peers(vmid)
        return HaTerms(
            started=started,
            priorities=tiers,
            failback=failback,
            due=bool(is_due and not self.manager.target_of(vmid)) or None,
        )

    def _has_peers(self, vmid: str) -> bool:
        return any(vmid in rule.workloads for rule in self.affinities())

    def why_stuck(self, vmid: str) -> Cause | None:
        if vmid not in self.resources:
            return None
        if self.manager.disarmed:
            return Cause(NoMigration.HA_DISARMED)
        state = self.manager.services.get(vmid, {}).get("state")
        return Cause(NoMigration.HA_STATE, state=state) if state in STUCK_STATES else None

    def would_restart(self, vmid: str) -> bool:
        """On another node, if its own failed."""
        if vmid not in self.resources or self.manager.disarmed:
            return False
        is_wanted = self.resources[vmid].get("state", "started") in ("started", "enabled")
        return is_wanted and self.manager.services.get(vmid, {}).get("state") != "error"

    def is_balanced_by_proxmox(self, vmid: str) -> bool:
        return (
            self.balances and vmid in self.resources and flag(self.resources[vmid].get("auto-rebalance", 1))
        )

    def pins(self, vmid: str, node: str, nodes: Collection[str], online: Collection[str]) -> Iterator[Pin]:
        """Its own node is always among them: bringing a guest home is HA's job."""
        for preference in self._preferences(vmid, nodes):
            ranks = {name: preference.priorities.get(name, UNLISTED) for name in nodes}
            if preference.strict:
                ranks = {name: rank for name, rank in ranks.items() if name in preference.priorities}
                reason = Cause(
                    GuestPin.HA_RESTRICTS if ranks else GuestPin.HA_NODES_GONE,
                    group=preference.group,
                    rule=preference.rule,
                    nodes=ranks,
                )
                yield Pin(nodes=tuple(sorted({*ranks, node})), reason=reason)
            usable = {
                n: rank for n, rank in ranks.items() if n in online and n not in self.manager.maintenance
            }
            top = max(usable.values(), default=UNLISTED)
            best = [name for name, rank in usable.items() if rank == top]
            if preference.failback and len(best) < len(usable):
                reason = Cause(GuestPin.HA_FAILBACK, group=preference.group, rule=preference.rule, nodes=best)
                yield Pin(nodes=tuple(sorted({*best, node})), reason=reason)

    def affinities(self) -> Iterator[Rule]:
        for rule in self.rules:
            if rule.get("type") == "resource-affinity":
                yield Rule(
                    name=f"ha:{rule.get('rule')}",
                    kind="apart" if rule.get("affinity") == "negative" else "together",
                    workloads=tuple(vmid for vmid in _members(rule) if vmid in self.resources),
                    reason=Cause(RuleSource.FROM_HA_RULE, rule=str(rule.get("rule"))),
                    relaxable=False,
                )

    def node_rules(self, nodes: Collection[str]) -> Iterator[UserRule]:
        """Groups and node affinity rules, to be listed. `pins` is what they mean for a plan."""
        members: dict[tuple[str, tuple[str, ...], bool], list[str]] = {}
        for vmid in self.resources:
            for one in self._preferences(vmid, nodes):
                members.setdefault(
                    (f"ha:{one.rule or one.group}", tuple(one.priorities), one.strict), []
                ).append(vmid)
        for (name, listed, strict), vmids in members.items():
            yield UserRule(
                name=name, kind="node-affinity", source="ha", guests=tuple(vmids), nodes=listed, strict=strict
            )

    def companions(self, vmid: str) -> set[str]:
        """The guests that HA takes along. Rules that share a member act as one."""
        groups = [set(rule.workloads) for rule in self.affinities() if rule.kind == "together"]
        found = {vmid}
        while joined := [group for group in groups if group & found and group - found]:
            found = found.union(*joined)
        return found - {vmid}

    def _preferences(self, vmid: str, nodes: Collection[str]) -> Iterator[_Preference]:
        if (resource := self.resources.get(vmid)) is None:
            return
        if group := self.groups.get(resource.get("group", "")):
            strict, failback = flag(group.get("restricted")), not flag(group.get("nofailback"))
            yield _Preference(_priorities(group), strict, failback, group=str(group["group"]))
        for rule in self.rules:
            if rule.get("type") == "node-affinity" and vmid in _members(rule):
                priorities = _priorities(rule)
                if rule.get("affinity") == "negative":
                    priorities = {name: 0 for name in nodes if name not in priorities}
                strict, failback = flag(rule.get("strict")), flag(resource.get("failback", 1))
                yield _Preference(priorities, strict, failback, rule=str(rule.get("rule")))


def why_no_shutdown(vmid: str) -> Cause:
    """Any shutdown of a VM under HA is made by HA, which always adds forceStop."""
    return Cause(NoDowntime.HA_FORCES_OFF, vmid=vmid)


def in_force(rules: Iterable[Row]) -> list[Row]:
    return [rule for rule in rules if not flag(rule.get("disable")) and not rule.get("errors")]


def scheduling(cluster_options: Row) -> Row:
    given = cluster_options.get("crs", "")
    return given if isinstance(given, dict) else options(given)


def balancer_is_on(cluster_options: Row) -> bool:
    scheduler = scheduling(cluster_options)
    return flag(scheduler.get("ha-auto-rebalance")) and scheduler.get("ha") in ("static", "dynamic")


def _members(rule: Row) -> list[str]:
    return sorted({vmid_of(sid) for sid in words(rule.get("resources"))})


def _priorities(row: Row) -> dict[str, int]:
    entries = (entry.partition(":") for entry in words(row.get("nodes")))
    return {name: int(priority) if priority.isdecimal() else 0 for name, _, priority in entries}
