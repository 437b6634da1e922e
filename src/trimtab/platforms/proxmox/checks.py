"""What `doctor` asks Proxmox VE. Each check only reads, and yields what it has seen."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import TypeVar

from trimtab.config.settings import ProxmoxSettings, Settings
from trimtab.model.cause import Cause, is_kind
from trimtab.model.clock import DAY, HOUR, Clock
from trimtab.model.diagnosis import CheckStatus, Observation
from trimtab.model.errors import NotPermitted, PlatformError, Transient
from trimtab.model.kinds.ceph import CephOutlook
from trimtab.model.kinds.doctor import Access, Checkup, Rival, Versions, Waking
from trimtab.model.kinds.platforms import Unmatched
from trimtab.model.kinds.proxmox import Privilege
from trimtab.model.power import OFF_ON_PURPOSE
from trimtab.model.selectors import GuestIndex, is_by_pool
from trimtab.model.snapshot import Snapshot
from trimtab.planning.ceph import summary, troubles
from trimtab.platforms.checks import (
    ClockOffset,
    node_clocks,
    own_clock,
    typical,
)
from trimtab.platforms.escape import path_of
from trimtab.platforms.http.transport import Transport
from trimtab.platforms.proxmox.api_values import Row, flag, number, options, version_in
from trimtab.platforms.proxmox.ceph_api import CephApi
from trimtab.platforms.proxmox.certificate_check import check_tls
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.ha import balancer_is_on
from trimtab.platforms.proxmox.pool_records import ON_OUR_POOL, PARENT_POOL, power_records
from trimtab.platforms.proxmox.power_check import check_power
from trimtab.platforms.proxmox.privileges import (
    EVERYWHERE,
    NOOUT_PRIVILEGE,
    POWER_PRIVILEGE,
    REQUIRED,
    Granted,
    grant_commands,
    holds,
)
from trimtab.platforms.proxmox.storage.platform import StoragePlatform
from trimtab.platforms.proxmox.tasks import migration_tasks, tasks_on
from trimtab.platforms.proxmox.translation import NAME
from trimtab.platforms.proxmox.workers.checks import check_privileges, check_templates

T = TypeVar("T")

OLDEST, NESTED_POOLS, NEWEST_MAJOR = (8, 0), (8, 1), 9
UPDATE = ("apt update && apt full-upgrade",)
# Where each family of privileges is used. An ACL there overrides one on /.
USED_ON = {"VM": ("/vms",), "Datastore": ("/storage",), "SDN": ("/sdn",), "Sys": ("/nodes", "/access")}
BALANCER_LOGIN = re.compile(r"proxlb|balanc|\bdrs\b", re.IGNORECASE)
BURST_SECONDS = 120  # migrations that follow closer than this are one decision
HA_SECONDS = 600  # within which HA acts on a request
FEWEST_BURSTS, FEWEST_HOURS = 4, 6


class ProxmoxChecks:
    """The checks of one Proxmox VE cluster."""

    name = NAME

    def __init__(self, settings: Settings, own: ProxmoxSettings, clock: Clock, transport: Transport) -> None:
        self._settings, self._own, self._clock = settings, own, clock
        self._client = ProxmoxClient(own, clock, transport)
        self._transport = transport
        self._granted: Granted = {}
        self._silent: dict[str, str] = {}  # so that a node that hangs costs one timeout

    def login(self) -> Iterator[Observation]:
        login = self._client.login
        try:
            self._granted = self._client.row("/access/permissions", retry=False)
        except NotPermitted as error:
            if login.by_token:
                command = shlex.join(("pveum", "user", "token", "list", self._own.user))
                yield Observation("failed", Cause(Access.TOKEN_REJECTED, str(error)), (command,))
            else:
                yield Observation("failed", Cause(Access.LOGIN_REJECTED, str(error)))
        except PlatformError as error:
            yield Observation("failed", Cause(Access.API_UNREACHABLE, str(error)))
        else:
            yield Observation("ok", Cause(Access.LOGGED_IN, login=login.name))

    def tls(self) -> Iterator[Observation]:
        asleep: list[str] = []
        with suppress(PlatformError):
            if self._granted and self._asleep:  # a rejected login is not tried again
                asleep = self._client.hosts_of(self._asleep)
        return check_tls(self._own, self._clock, asleep)

    def privileges(self, snapshot: Snapshot | None) -> Iterator[Observation]:
        login, needs = self._client.login, self._needs(snapshot)
        lacking: dict[str, list[str]] = defaultdict(list)
        for privilege in needs:
            paths = ("/", *USED_ON.get(privilege.partition(".")[0], ()))
            # A grant on /vms does as well as one on /.
            gaps = [
                path
                for path in paths[privilege != "Sys.Audit" and len(paths) > 1 :]
                if not self._has(privilege, path)
            ]
            for path in ["/"] if gaps and not self._has(privilege, "/") else gaps:
                lacking[path].append(privilege)
        for path, missing in lacking.items():
            is_grave = any(needs[privilege][0] == "failed" for privilege in missing)
            hint = Cause(Access.TOKEN_NEEDS_OWN_GRANT) if login.by_token and not self._granted else None
            why = hint or Cause.all(*(needs[privilege][1] for privilege in missing))
            cause = Cause(Access.GRANTS_MISSING, why, login=login.name, privileges=missing, path=path)
            commands = grant_commands(login.name, path, list(needs), missing)
            yield Observation("failed" if is_grave else "warning", cause, tuple(commands))
        yield from self._pool_privileges()
        yield from self._power_privileges()
        if workers := self._settings.scaling.proxmox:
            yield from check_privileges(self._client, workers.groups)
        if snapshot and (hidden := snapshot.hidden):
            is_unread = isinstance(hidden, Cause) and hidden.find(Privilege.PERMISSIONS_UNREAD)
            cause = Cause(Access.HIDDEN_BY_ACL, Cause(Privilege.GUESTS_UNSEEN, hidden))
            yield Observation("unchecked" if is_unread else "warning", cause, ("pveum acl list",))

    def clocks(self) -> Iterator[Observation]:
        def offset(node: str) -> ClockOffset:
            asked = self._clock.time()
            told = number(self._client.row(path_of("nodes", node, "time"), retry=False).get("time"))
            if told is None:
                raise Transient("it did not tell the time")
            return ClockOffset.between(asked, told, self._clock.time())

        offsets, gaps = self._ask_nodes(offset)
        if offsets:
            reference = typical(offsets)
            yield from own_clock(offsets[reference])
            yield from node_clocks(offsets, reference, offsets[reference])
        yield from gaps

    def versions(self) -> Iterator[Observation]:
        def release(node: str) -> tuple[int, int]:
            if found := version_in(
                self._client.row(path_of("nodes", node, "version"), retry=False).get("version")
            ):
                return found
            raise Transient("it did not say which version it runs")

        releases, gaps = self._ask_nodes(release)
        found = sorted(set(releases.values()))
        for one in found:
            yield judge_release(one, found[-1], [node for node in releases if releases[node] == one])
        yield from gaps

    def balancers(self) -> Iterator[Observation]:
        now, own = self._clock.time(), self._client.login.name
        lists, gaps = self._ask_nodes(lambda node: tasks_on(self._client, node, since=int(now - 7 * DAY)))
        for login, starts in _migrations_by_login([row for rows in lists.values() for row in rows]).items():
            if login != own and (BALANCER_LOGIN.search(login) or is_steady(starts, now)):
                cause = Cause(Rival.STEADY_MIGRATIONS, login=login, count=len(starts))
                yield Observation("warning", cause, ("systemctl disable --now proxlb",))
        yield from gaps
        if not self._has("Sys.Audit", "/"):  # the options and the tasks are then filtered in silence
            raise NotPermitted(f"{own} lacks Sys.Audit on /")
        if balancer_is_on(cluster := self._client.row("/cluster/options")):
            crs = cluster["crs"] if isinstance(cluster["crs"], dict) else options(cluster["crs"])
            written = ",".join(f"{key}={value}" for key, value in (crs | {"ha-auto-rebalance": 0}).items())
            command = shlex.join(("pvesh", "set", "/cluster/options", "--crs", written))
            yield Observation("warning", Cause(Rival.CRS_BALANCES), (command,))

    def config(self) -> Iterator[Observation]:
        """What no snapshot of the hosts would warn of."""
        if workers := self._settings.scaling.proxmox:
            yield from check_templates(self._client, workers.groups)
        if self._settings.storage.ignore or self._settings.storage.balance:
            for warning in StoragePlatform(self._settings, self._clock, self._transport).observe().warnings:
                if is_kind(warning, Unmatched.UNMATCHED_STORAGE):
                    yield Observation("warning", warning, ("pvesm status",))

    def power(self) -> Iterator[Observation]:
        if self._settings.power.hosts:
            yield from check_power(self._settings.power, self._client, self._clock, self._nodes, self._asleep)
        elif self._settings.moves.enabled and self._may_not_switch(self._nodes):
            login = self._client.login.name
            commands = grant_commands(login, "/", [POWER_PRIVILEGE], [POWER_PRIVILEGE])
            yield Observation("ok", Cause(Waking.REBOOTS_NOT_GRANTED, login=login), tuple(commands))

    def ceph(self, snapshot: Snapshot) -> Iterator[Observation]:
        if (ceph := snapshot.ceph) is None:
            return
        status: CheckStatus = "unchecked" if ceph.unread else "warning" if troubles(ceph) else "ok"
        yield Observation(status, summary(ceph), () if status == "ok" else ("ceph health detail",))
        if not self._settings.moves.enabled:
            return
        if NOOUT_PRIVILEGE not in self._granted.get("/", {}):
            login = self._client.login.name
            commands = grant_commands(login, "/", [NOOUT_PRIVILEGE], [NOOUT_PRIVILEGE])
            yield Observation("warning", Cause(CephOutlook.NOOUT_NOT_GRANTED, login=login), tuple(commands))
        if not ceph.unread and not CephApi(self._client).reaches_flags():
            yield Observation("warning", Cause(CephOutlook.NOOUT_OUT_OF_REACH, nodes=ceph.nodes))

    def _has(self, privilege: str, path: str) -> bool:
        return flag(self._granted.get(path, {}).get(privilege))

    def _needs(self, snapshot: Snapshot | None) -> dict[str, tuple[CheckStatus, Cause]]:
        """By privilege: how bad its lack is, and why."""
        settings = self._settings
        needs: dict[str, tuple[CheckStatus, Cause]] = dict.fromkeys(
            REQUIRED, ("failed", Cause(Access.NEEDED_TO_READ))
        )
        to_act: CheckStatus = "failed" if settings.acts_unattended else "warning"
        if settings.moves.enabled:
            needs["VM.Migrate"] = to_act, Cause(Access.NEEDED_TO_MOVE)
        for privilege in EVERYWHERE:
            if privilege != "VM.Migrate":
                needs.setdefault(privilege, ("warning", Cause(Access.NEEDED_FOR_CONSTRAINTS)))
        # A guest's pool is left out in silence, unless the login may audit that pool.
        index = GuestIndex(snapshot.workloads if snapshot else ())
        for rule in settings.user_rules():
            if any(is_by_pool(one) and not index.select(one) for one in rule.guests):
                needs["Pool.Audit"] = "failed", Cause(Access.NEEDED_FOR_SETTING, setting=rule.setting)
        for section, is_on in (("layers", settings.layers.shut_down), ("guests", settings.guests.shut_down)):
            if is_on and settings.moves.enabled:
                why = Cause(Access.NEEDED_FOR_SETTING, setting=f"{section}.shut_down")
                needs["VM.PowerMgmt"] = to_act, why
        if settings.storage.balance and settings.moves.enabled:
            why = Cause(Access.NEEDED_FOR_SETTING, setting="storage.balance")
            needs |= dict.fromkeys(("VM.Config.Disk", "Datastore.AllocateSpace"), (to_act, why))
        return needs

    def _pool_privileges(self) -> Iterator[Observation]:
        path, login = f"/pool/{PARENT_POOL}", self._client.login.name
        held = self._client.row("/access/permissions", {"path": path}).get(path, {})
        missing = [privilege for privilege in ON_OUR_POOL if not flag(held.get(privilege))]
        if missing and self._settings.moves.enabled:
            why = Cause(Access.NEEDED_FOR_RECORDS)
            cause = Cause(Access.GRANTS_MISSING, why, login=login, privileges=missing, path=path)
            yield Observation("warning", cause, tuple(grant_commands(login, path, ON_OUR_POOL, missing)))

    def _power_privileges(self) -> Iterator[Observation]:
        """A grant on the listed nodes alone will do."""
        if self._settings.moves.enabled and (paths := self._may_not_switch(self._settings.power.hosts)):
            login, why = self._client.login.name, Cause(Access.NEEDED_FOR_SETTING, setting="power.hosts")
            cause = Cause(
                Access.GRANTS_MISSING, why, login=login, privileges=[POWER_PRIVILEGE], path=paths[0]
            )
            yield Observation(
                "failed", cause, tuple(grant_commands(login, "/", [POWER_PRIVILEGE], [POWER_PRIVILEGE]))
            )

    def _may_not_switch(self, nodes: Iterable[str]) -> list[str]:
        paths = (f"/nodes/{node}" for node in nodes)
        return [path for path in paths if not holds(self._granted, POWER_PRIVILEGE, path)]

    @cached_property
    def _nodes(self) -> dict[str, bool]:
        """Each with whether it is online."""
        return {str(row.get("node")): row.get("status") != "offline" for row in self._client.rows("/nodes")}

    @cached_property
    def _asleep(self) -> set[str]:
        off = {name for name, online in self._nodes.items() if not online}
        records = power_records(self._client.rows("/pools")) if off else {}
        return {name for name in off if (record := records.get(name)) and record.stage in OFF_ON_PURPOSE}

    def _ask_nodes(self, ask: Callable[[str], T]) -> tuple[dict[str, T], list[Observation]]:
        """The answers, and why the other nodes gave none."""
        answers, failures = {}, dict(self._silent)

        def visit(node: str) -> None:
            try:
                answers[node] = ask(node)
            except PlatformError as error:
                failures[node] = str(error)
                if isinstance(error, Transient):
                    self._silent[node] = str(error)

        self._client.each(
            visit, [name for name, online in self._nodes.items() if online and name not in failures]
        )
        unasked = sorted(self._nodes.keys() - answers.keys() - self._asleep)
        cause = Cause(Checkup.NODES_UNCHECKED, failures[min(failures)] if failures else None, nodes=unasked)
        return dict(sorted(answers.items())), [
            Observation("unchecked", cause)
        ] if unasked or not answers else []


def is_steady(starts: Sequence[float], now: float) -> bool:
    """Whether migrations come at a fixed interval, or around the clock. A person's come in a few bursts."""
    bursts = [start for before, start in pairwise([0.0, *sorted(starts)]) if start - before >= BURST_SECONDS]
    if len(bursts) < FEWEST_BURSTS:
        return False
    gaps = [later - earlier for earlier, later in pairwise(bursts)]
    usual = median(gaps)
    is_regular = sum(abs(gap - usual) <= usual / 10 for gap in gaps) >= max(len(gaps) / 2, FEWEST_BURSTS - 1)
    return is_regular or len({start // HOUR for start in bursts if start > now - DAY}) >= FEWEST_HOURS


def _migrations_by_login(rows: list[Row]) -> dict[str, list[float]]:
    """HA makes as root the migrations that others ask it for, and those count once, as theirs."""
    found, requested = defaultdict(list), {}
    for task in sorted(migration_tasks(rows), key=lambda task: (task.order[0], not task.is_request)):
        login, start = task.upid.split(":")[7], task.order[0]
        if task.is_request:
            requested[task.vmid] = start
        elif login == "root@pam" and start - requested.pop(task.vmid, 0) <= HA_SECONDS:
            continue
        found[login].append(float(start))
    return found


def judge_release(release: tuple[int, int], newest: tuple[int, int], nodes: list[str]) -> Observation:
    version, latest, least = ("{}.{}".format(*one) for one in (release, newest, OLDEST))
    if release < OLDEST:
        cause = Cause(Versions.VERSION_UNSUPPORTED, version=version, nodes=nodes, least=least)
        return Observation("failed", cause, ("pve7to8 --full",))
    if release[0] > NEWEST_MAJOR:
        return Observation("warning", Cause(Versions.VERSION_UNTESTED, version=version, nodes=nodes))
    if release[0] < newest[0]:
        cause = Cause(Versions.MAJOR_VERSIONS_MIXED, nodes=nodes, version=version, newest=latest)
        return Observation("warning", cause, (f"pve{release[0]}to{release[0] + 1} --full",))
    if release < newest:
        return Observation(
            "warning", Cause(Versions.VERSIONS_MIXED, nodes=nodes, version=version, newest=latest), UPDATE
        )
    if release < NESTED_POOLS:
        return Observation("warning", Cause(Versions.NO_NESTED_POOLS, version=version, nodes=nodes), UPDATE)
    return Observation("ok", Cause(Versions.VERSION_SUPPORTED, version=version))
