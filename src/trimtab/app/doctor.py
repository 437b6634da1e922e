"""`trimtab doctor`: runs each check by itself, through transports that let only reads pass."""

import os
import shlex
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import get_args

from trimtab.app.bundle import Recording
from trimtab.app.config import find_config, parse_config_file
from trimtab.app.platforms import connect
from trimtab.app.secret_files import exposure, secret_files
from trimtab.app.settings import cluster_settings, is_for_kubernetes
from trimtab.cluster.cluster import Cluster
from trimtab.cluster.stack import Stack
from trimtab.config.override import Override
from trimtab.model.cause import Cause, is_kind, on_platform
from trimtab.model.diagnosis import Check, CheckResult, Diagnosis, DrainOutlook, Observation
from trimtab.model.errors import InputError, TrimtabError
from trimtab.model.kinds.doctor import Access, Checkup, Clocks, Rival, Setup
from trimtab.model.kinds.planning import Shutdown
from trimtab.model.snapshot import Snapshot
from trimtab.platforms.http.transport import Network, Transport
from trimtab.platforms.http.trust import trusting
from trimtab.platforms.kubernetes.checks import KubernetesChecks
from trimtab.platforms.kubernetes.client import KubernetesClient
from trimtab.platforms.proxmox.certificate_check import check_tls
from trimtab.platforms.proxmox.checks import ProxmoxChecks
from trimtab.platforms.recording.recorder import Recorder
from trimtab.workflows import doctor as common

PlatformChecks = ProxmoxChecks | KubernetesChecks
ON_A_CLUSTER: tuple[Check, ...] = (
    "privileges",
    "clocks",
    "versions",
    "config",
    "cluster",
    "balancers",
    "drain",
)


class _ClockOfTheRead:
    """Its time stands still, so that a replay at that time sees the very same history."""

    def __init__(self, now: float) -> None:
        self._now = now

    def time(self) -> float:
        return self._now

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float, /) -> None:
        time.sleep(seconds)


class Doctor:
    """One run of all checks. Only a config that cannot be parsed is an error."""

    def __init__(self, config: Path | None, overrides: Sequence[Override], *, records: bool) -> None:
        self._path, self._records = find_config(config), records
        self._notes: Sequence[str] = ()
        self._no_secret: InputError | None = None
        if is_for_kubernetes(overrides) or not self._path:
            self.settings = self._as_written = cluster_settings(config, overrides, lambda notes: None)
        else:
            file = parse_config_file(self._path)
            self.settings = self._as_written = file.settings
            self._notes = file.notes
            try:
                self.settings = cluster_settings(config, overrides, lambda notes: None)
                self._as_written = file.settings if file.settings.names_a_cluster else self.settings
            except InputError as error:
                if not file.settings.proxmox or (
                    file.settings.kubernetes and not file.settings.kubernetes.names_a_cluster
                ):
                    raise
                self._no_secret = error
        self._recorders = {name: Recorder(time, keeps=records) for name in ("proxmox", "kubernetes")}
        self.recording = Recording(
            int(time.time()), self._recorders["proxmox"].exchanges, self._recorders["kubernetes"].exchanges
        )
        self._transport: Transport | None = None
        self._client: KubernetesClient | None = None
        self._results: list[CheckResult] = []
        self._drains: list[DrainOutlook] = []

    def diagnose(self) -> Diagnosis:
        self._run("secrets", None, self._secrets)
        has_journal = self._run("state", None, partial(common.check_state, self.settings))
        self._run("config", None, lambda: (Observation("warning", note) for note in self._notes))
        logged_in = {}
        for name, make in (("proxmox", self._proxmox), ("kubernetes", self._kubernetes)):
            if getattr(self.settings, name) and (checks := self._log_in(name, make)):
                logged_in[name] = checks
        # The read comes first, as the first reply to a request is the one that a bundle keeps.
        views = self._read(logged_in, has_journal) if logged_in else {}
        for name, checks in logged_in.items():
            self._examine(checks, *views.get(name, (None, None)))
        return self._diagnosis()

    def _run(
        self,
        check: Check,
        platform: str | None,
        observe: Callable[[], Iterable[Observation]],
        fine: Cause | None = None,
    ) -> bool:
        """Says whether nothing failed. `fine` is said if there is nothing else to say."""
        seen: list[Observation] = []
        try:
            seen.extend(observe())
        except TrimtabError as error:
            seen.append(Observation("unchecked", Cause(Checkup.CHECK_ERROR, str(error))))
        except Exception as error:
            if os.environ.get("TRIMTAB_DEBUG"):
                raise
            # Its text may quote a secret.
            seen.append(Observation("unchecked", Cause(Checkup.CHECK_CRASHED, error=type(error).__name__)))
        for one in seen or ([Observation("ok", fine)] if fine else []):
            reason = on_platform(one.reason, platform or "")
            self._results.append(
                CheckResult(
                    check=check, platform=platform, status=one.status, reason=reason, commands=one.commands
                )
            )
        return all(one.status != "failed" for one in seen)

    def _skip(self, platform: str, checks: Iterable[Check], why: Cause) -> None:
        self._results += (
            CheckResult(check=check, platform=platform, status="unchecked", reason=why) for check in checks
        )

    def _secrets(self) -> Iterator[Observation]:
        named = secret_files(self._path, self._as_written)
        files = list(filter(os.path.exists, named))
        yield from (found := list(filter(None, map(exposure, files))))
        if len(files) < len(named):  # not named, as it may be the secret itself
            yield Observation("unchecked", Cause(Setup.SECRET_FILES_UNSEEN, count=len(named) - len(files)))
        elif not found:
            yield Observation(
                "ok", Cause(Setup.SECRETS_PRIVATE if files else Setup.NO_SECRET_FILE, paths=map(str, files))
            )

    def _proxmox(self) -> ProxmoxChecks:
        if (own := self.settings.proxmox) is None or self._no_secret:
            raise self._no_secret or InputError("proxmox: is required")
        self._transport = self._recorders["proxmox"].around(Network(time, trusting(own, "proxmox")))
        return ProxmoxChecks(self.settings, own, time, self._transport)

    def _kubernetes(self) -> KubernetesChecks:
        if (own := self.settings.kubernetes) is None:
            raise InputError("kubernetes: is required")
        self._client = KubernetesClient(own, time, through=self._recorders["kubernetes"].around)
        self.recording.own_pod = self._client.login.own_pod()
        return KubernetesChecks(self.settings.for_inner(), own, time, self._client)

    def _log_in(self, name: str, make: Callable[[], PlatformChecks]) -> PlatformChecks | None:
        try:
            checks = make()
        except InputError as error:
            failure = self._why_no_login(name, error)
            self._run("login", name, lambda: [failure])
            if name == "proxmox" and (own := self._as_written.proxmox):
                self._run("tls", name, partial(check_tls, own, time))
            else:
                self._skip(name, ["tls"], Cause(Checkup.NEEDS_LOGIN))
        else:
            works = self._run("login", name, checks.login)
            self._run("tls", name, checks.tls)
            if works:
                return checks
        self._skip(name, ON_A_CLUSTER, Cause(Checkup.NEEDS_LOGIN))
        if name == "proxmox" and self.settings.power.hosts:
            self._skip(name, ["power"], Cause(Checkup.NEEDS_LOGIN))
        return None

    def _why_no_login(self, name: str, error: InputError) -> Observation:
        own = self._as_written.proxmox
        file = own and name == "proxmox" and (own.token_secret_file or own.password_file)
        # People put the secret itself where its file belongs, so only a name with an ending is shown.
        if file and file.suffix in (".secret", ".txt", ".token") and not os.path.exists(file):  # noqa: PTH110
            command = f"(umask 077 && cat > {shlex.quote(str(file))})"
            return Observation("failed", Cause(Access.SECRET_FILE_MISSING, path=str(file)), (command,))
        return Observation("failed", Cause(Access.LOGIN_IMPOSSIBLE, str(error)))

    def _read(self, logged_in: Collection[str], has_journal: bool) -> dict[str, tuple[Cluster, Snapshot]]:
        """By platform. One that cannot be read does not keep the other from it."""
        settings = self.settings if "proxmox" in logged_in else self.settings.for_inner()
        update: dict[str, object] = {} if "kubernetes" in logged_in else {"kubernetes": None}
        settings = settings.model_copy(
            update=update | ({} if has_journal else {"state_dir": Path(os.devnull)})
        )
        self.recording.at = int(time.time())
        clock = _ClockOfTheRead(self.recording.at)
        stack = Stack.open(
            connect(settings, clock=clock, proxmox=self._transport, kubernetes=self._client), settings, clock
        )
        views: dict[str, tuple[Cluster, Snapshot]] = {}

        def read(cluster: Cluster, observe: Callable[[], Snapshot]) -> Iterator[Observation]:
            try:
                views[cluster.platform.name] = cluster, (snapshot := observe())
            except TrimtabError as error:
                yield Observation("failed", Cause(Setup.CLUSTER_UNREAD, str(error)))
            except Exception:
                yield Observation("failed", Cause(Setup.CLUSTER_UNREAD))
                raise
            else:
                for one in snapshot.workloads:
                    if is_kind(one.no_shutdown, Shutdown.RUNS_TRIMTAB):
                        self.recording.own_guest = one.id
                yield from common.check_read(snapshot)

        self._run("cluster", stack.outer.platform.name, partial(read, stack.outer, stack.observe))
        if inner := stack.inner:
            joined = next((snapshot.inner for _, snapshot in views.values()), None)
            self._run(
                "cluster", inner.platform.name, partial(read, inner, lambda: joined or inner.observe_alone())
            )
        return views

    def _examine(self, checks: PlatformChecks, cluster: Cluster | None, snapshot: Snapshot | None) -> None:
        name = checks.name
        self._run("privileges", name, partial(checks.privileges, snapshot), Cause(Access.ALL_GRANTED))
        self._run("clocks", name, checks.clocks, Cause(Clocks.CLOCKS_AGREE))
        self._run("versions", name, checks.versions)
        if isinstance(checks, ProxmoxChecks):
            self._run("power", name, checks.power)
        if not (cluster and snapshot):
            self._run("balancers", name, checks.balancers)
            self._skip(name, ("balancers", "config", "drain"), Cause(Checkup.NEEDS_READ))
            return

        def drains() -> Iterator[Observation]:
            self._drains += (outlooks := common.drain_outlooks(cluster, snapshot))
            return common.check_drains(outlooks)

        self._run(
            "balancers",
            name,
            lambda: chain(common.other_instances(cluster), checks.balancers()),
            Cause(Rival.NO_OTHER_BALANCER),
        )
        self._run(
            "config",
            name,
            lambda: chain(common.check_config(snapshot, cluster.settings), checks.config()),
            Cause(Setup.NAMES_ALL_MATCH),
        )
        if isinstance(checks, ProxmoxChecks):
            self._run("ceph", name, partial(checks.ceph, snapshot))
        self._run("drain", name, drains)
        if self._records and isinstance(checks, KubernetesChecks):
            with suppress(TrimtabError):
                checks.probe_webhook()

    def _diagnosis(self) -> Diagnosis:
        order = get_args(Check)
        results = sorted(
            self._results,
            key=lambda one: (one.platform is not None, one.platform != "proxmox", order.index(one.check)),
        )
        failed, warned, unchecked = (
            len({(one.check, one.platform) for one in results if one.status == status})
            for status in ("failed", "warning", "unchecked")
        )
        verdict = Cause.all(
            Cause(Checkup.CHECKS_FAILED if failed else Checkup.NO_CHECK_FAILED, count=failed),
            Cause(Checkup.CHECKS_WARN, count=warned) if warned else None,
            Cause(Checkup.CHECKS_NOT_MADE, count=unchecked) if unchecked else None,
        )
        return Diagnosis(ok=not failed, verdict=verdict, checks=tuple(results), drains=tuple(self._drains))
