"""From what a command was given to settings, plans and a cluster to look at."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from trimtab.app.config import USUAL_PLACES, find_config, load_config, load_without_login, overridden
from trimtab.cli import output
from trimtab.cli.options import MOVING, REACHING, SHUT_DOWN, SURGE
from trimtab.cli.what_if import WhatIf, what_if
from trimtab.cluster.cluster import Cluster
from trimtab.cluster.stack import operator_for
from trimtab.config.daemon import DaemonSettings
from trimtab.config.files import read_bounded
from trimtab.config.kubernetes import KubernetesSettings
from trimtab.config.override import Override
from trimtab.config.settings import Settings
from trimtab.execution.platform import Platform
from trimtab.execution.report import Proposal
from trimtab.model.documents import MAX_DOCUMENT_BYTES, parse_plan, parse_snapshot
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.layers.plan import Layers
from trimtab.planning.what_if import restarted


@dataclass(frozen=True, slots=True)
class Subject:
    """A saved cluster or, without one, the live cluster that the settings name."""

    settings: Settings
    saved: Snapshot | None = None
    what_if: WhatIf = field(default_factory=WhatIf)
    storage: bool = False

    def observe(self) -> Snapshot:
        """The workloads of a node that is assumed to fail have restarted already."""
        return restarted(self._supposed()) if self.what_if else self._supposed()

    def plan(self, goal: Goal | None = None) -> Proposal:
        if not self.saved and not self.what_if:
            return self.operator().plan(goal)
        from trimtab.planning.planner import make_plan

        snapshot = self._supposed()
        seconds, started = self.settings.search.seconds, time.monotonic()
        time_left = (lambda: started + seconds - time.monotonic()) if seconds else None
        plan_one = partial(make_plan, time_left=time_left)
        return Proposal(
            snapshot=snapshot, plan=Layers(plan_one, plan_one).plan(snapshot, goal or self.settings.goal())
        )

    def _supposed(self) -> Snapshot:
        snapshot = self.saved or self.operator().observe()
        return self.what_if.applied(replace(snapshot, inner=None)) if self.what_if else snapshot

    def operator(self) -> Cluster:
        return operator_for(connect(self.settings, self.storage), self.settings, time)


def cluster(
    config: Path | None,
    snapshot: Path | None,
    overrides: Sequence[Override],
    fail: Sequence[str] | None = None,
    add_node: Sequence[str] | None = None,
    storage: bool = False,
) -> Subject:
    supposed = what_if(fail, add_node)
    if not snapshot:
        return Subject(settings(config, overrides, storage), what_if=supposed, storage=storage)
    if flags := _reaching(overrides):
        raise InputError(f"give either {flags[0]} or --snapshot: a saved cluster is not read again")
    if config:
        raise InputError("give either -c or --snapshot: a saved cluster is planned with flags alone")
    flagged = _with_flags(Settings(), overrides, storage)
    return Subject(flagged, parse_snapshot(*_document(snapshot)), supposed)


def goal(settings: Settings, consolidate: bool, fill: int | None, *, barred: bool) -> Goal:
    """Consolidation is no setting, so that a daemon never empties nodes unasked."""
    asked = settings.goal()
    if fill is not None and (barred or not (consolidate or asked.drain)):
        raise InputError("--fill needs --consolidate or --drain, and cannot go with --storage or --plan")
    if consolidate and barred:
        raise InputError("--consolidate cannot go with --storage or --plan")
    return replace(asked, consolidate=True, fill=fill) if consolidate else replace(asked, ceiling=fill)


def config_path(config: Path | None) -> Path:
    path = find_config(config)
    if not path:
        places = listed(map(str, USUAL_PLACES))
        raise InputError(
            f"no config file: looked for -c, $TRIMTAB_CONFIG, {places}; `trimtab init` writes one. "
            "For Kubernetes, --kubeconfig is enough"
        )
    return path


def settings(
    config: Path | None,
    overrides: Sequence[Override],
    storage: bool = False,
    warn: Callable[[Iterable[str]], None] = output.warn,
) -> Settings:
    """Settings that name a cluster."""
    if flags := _reaching(overrides):
        return _with_flags(_for_kubeconfig(config, flags[0], Settings()), overrides, storage)
    path = config_path(config)
    file = load_config(path)
    warn(file.notes)
    loaded = file.settings
    if loaded.kubernetes and not loaded.kubernetes.names_a_cluster:
        raise InputError(f"{path}: kubernetes: needs kubeconfig, context or in_cluster, or else --kubeconfig")
    if not loaded.names_a_cluster:
        raise InputError(f"{path}: proxmox: is required, or kubernetes, as it says which cluster to reach")
    return _with_flags(loaded, overrides, storage)


def daemon_settings(
    config: Path | None, overrides: Sequence[Override], warn: Callable[[Iterable[str]], None]
) -> Settings:
    """Without a config for the cluster nobody has agreed to unattended moves, so the daemon only observes."""
    if flags := _reaching(overrides):
        observing = Settings(daemon=DaemonSettings(observe_only=True))
        return _with_flags(_for_kubeconfig(config, flags[0], observing), overrides, storage=False)
    return settings(config, overrides, warn=warn)


def _reaching(overrides: Sequence[Override]) -> list[str]:
    keys = {flag.key for flag in REACHING}
    if blank := [override.flag for override in overrides if override.key in keys and not override.value]:
        raise InputError(f"{blank[0]}: is empty")  # an unset variable must not choose another cluster
    return [override.flag for override in overrides if override.key in keys]


def _for_kubeconfig(config: Path | None, flag: str, otherwise: Settings) -> Settings:
    """A config in a usual place counts, for what it protects, unless it is for Proxmox VE."""
    path = find_config(config)
    loaded = load_without_login(path) if path else otherwise
    loaded = loaded.for_inner()
    if loaded.proxmox and config:
        raise InputError(f"{config} names a Proxmox VE cluster, so it cannot go with {flag}")
    is_empty = "daemon" not in loaded.model_fields_set and not loaded.model_dump(exclude_defaults=True)
    loaded = otherwise if loaded.proxmox or is_empty else loaded
    section = (loaded.kubernetes or KubernetesSettings()).model_copy(update={"in_cluster": False})
    return loaded.model_copy(update={"kubernetes": section})


def journal_settings(config: Path | None) -> Settings:
    path = find_config(config)
    return load_without_login(path) if path else Settings()


def saved_plan(path: Path, overrides: Sequence[Override]) -> Plan:
    allowed = {flag.flag for flag in (*REACHING, *MOVING, SURGE)}
    if clashing := [override.flag for override in overrides if override.flag not in allowed]:
        raise InputError(f"--plan makes exactly the saved moves, so it cannot go with {listed(clashing)}")
    return parse_plan(*_document(path))


def connect(settings: Settings, storage: bool = False, *, unattended: bool = False) -> Platform:
    if settings.kubernetes and settings.proxmox and not storage:
        from trimtab.platforms.layers import LayeredPlatform

        return LayeredPlatform(settings, time, unattended=unattended)
    if settings.kubernetes and not settings.proxmox:
        from trimtab.platforms.kubernetes.platform import KubernetesPlatform

        return KubernetesPlatform(settings, time, unattended=unattended)
    from trimtab.platforms.proxmox.platform import ProxmoxPlatform
    from trimtab.platforms.proxmox.storage.platform import StoragePlatform

    return StoragePlatform(settings, time) if storage else ProxmoxPlatform(settings, time)


def _with_flags(loaded: Settings, overrides: Sequence[Override], storage: bool) -> Settings:
    if not loaded.kubernetes and any(override.key == SURGE.key for override in overrides):
        raise InputError("--surge is for a live Kubernetes cluster only")
    if not (loaded.kubernetes and loaded.proxmox) and any(one.key == SHUT_DOWN.key for one in overrides):
        raise InputError("--shut-down is for the guests of Kubernetes nodes, so the config must name both")
    if storage and loaded.kubernetes and not loaded.proxmox:
        raise InputError("--storage is for Proxmox VE only")
    if storage:
        from trimtab.platforms.proxmox.storage.platform import storage_settings

        loaded = storage_settings(loaded)
    return overridden(loaded, overrides)


def _document(path: Path) -> tuple[bytes, str]:
    if str(path) == "-":
        return sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1), "standard input"
    return read_bounded(path, MAX_DOCUMENT_BYTES, str(path)), str(path)
