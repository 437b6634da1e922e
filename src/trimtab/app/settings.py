"""The settings that a command or a service runs with: its config, if it needs one, and its flags."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from trimtab.app.config import USUAL_PLACES, adopt, find_config, load_config, load_without_login, overridden
from trimtab.app.secret_files import start_up_warnings
from trimtab.config.daemon import DaemonSettings
from trimtab.config.kubernetes import KubernetesSettings
from trimtab.config.override import Override
from trimtab.config.rules import ONLY_FOR_GUESTS
from trimtab.config.settings import Settings
from trimtab.model.cause import Cause
from trimtab.model.errors import InputError
from trimtab.model.kinds.kubectl import Chosen
from trimtab.model.wording import listed
from trimtab.text.voice import PLUGIN, PROGRAM

CLUSTER_KEYS = ("kubernetes.kubeconfig", "kubernetes.context")  # their flags need no config file
NO_CONFIG = (
    f"no config file: looked for -c, $TRIMTAB_CONFIG, {listed(map(str, USUAL_PLACES))}; "
    "`trimtab init` writes one"
)
OBSERVING: Mapping[str, Any] = {"observe_only": True}


def config_path(config: Path | None) -> Path:
    if not (path := find_config(config)):
        raise InputError(NO_CONFIG)
    return path


def _kubectl_login() -> Mapping[str, object] | None:
    """The keys of `kubernetes` that reach the cluster which kubectl would, if there is one."""
    from trimtab.platforms.kubernetes.kubeconfig import current_context
    from trimtab.platforms.kubernetes.login import is_in_pod

    if context := current_context():
        return {"context": context}
    return {"in_cluster": True} if is_in_pod() else None


def cluster_settings(
    config: Path | None,
    overrides: Sequence[Override],
    warn: Callable[[Iterable[str]], None],
    storage: bool = False,
    *,
    unconfigured: Settings | None = None,
) -> Settings:
    """Settings that name a cluster: that of the flags, else that of the config, else kubectl's.

    `unconfigured` stands in where no config is for that cluster.
    """
    path, flags = find_config(config), cluster_flags(overrides)
    otherwise = unconfigured or Settings()
    if path and not is_for_kubernetes(overrides):
        file = load_config(path)
        if (loaded := adopt(file)).names_a_cluster:
            warn(file.notes)
            if loaded.kubernetes and not loaded.kubernetes.names_a_cluster:
                raise InputError(
                    f"{path}: kubernetes: needs kubeconfig, context or in_cluster, or else --kubeconfig"
                )
            return with_flags(loaded, overrides, storage)
    loaded = _for_kubernetes(config, flags[0] if flags else PROGRAM.get(), otherwise)
    section = loaded.kubernetes or KubernetesSettings()
    if flags:
        section = section.model_copy(update={"in_cluster": False})
    elif not section.names_a_cluster:
        if not (login := _kubectl_login()):
            raise InputError(_no_cluster(path))
        section = section.model_copy(update=login)
        if unconfigured and not loaded.kubernetes:  # a file that only lacks its `proxmox` is no consent
            loaded = loaded.model_copy(update={"daemon": loaded.daemon.model_copy(update=OBSERVING)})
    flagged = with_flags(loaded.model_copy(update={"kubernetes": section}), overrides, storage)
    warn(start_up_warnings(path, flagged))
    return flagged


def daemon_settings(
    config: Path | None, overrides: Sequence[Override], warn: Callable[[Iterable[str]], None]
) -> Settings:
    """Without a config for the cluster nobody has agreed to unattended moves, so the daemon only observes."""
    observing = Settings(daemon=DaemonSettings(**OBSERVING))
    return cluster_settings(config, overrides, warn, unconfigured=observing)


def is_for_kubernetes(overrides: Sequence[Override]) -> bool:
    """Whatever the config names."""
    return bool(cluster_flags(overrides)) or PROGRAM.get() == PLUGIN


def context_used(settings: KubernetesSettings) -> Cause:
    from trimtab.platforms.kubernetes.login import context_of

    context = context_of(settings)
    return Cause(Chosen.CONTEXT_USED, context=context.name, server=context.address)


def _no_cluster(path: Path | None) -> str:
    from trimtab.platforms.kubernetes.kubeconfig import usual_paths

    absent = f"there is no kubeconfig at {listed(map(str, usual_paths()), 'or')}"
    kubernetes = f"{absent}; set $KUBECONFIG, or give --kubeconfig"
    if PROGRAM.get() == PLUGIN:
        return kubernetes
    proxmox = f"{path}: proxmox: is required to reach Proxmox VE" if path else f"{NO_CONFIG} for Proxmox VE"
    return f"{proxmox}\nfor Kubernetes, {kubernetes}"


def cluster_flags(overrides: Sequence[Override]) -> list[str]:
    given = [override for override in overrides if override.key in CLUSTER_KEYS]
    if blank := [override.flag for override in given if not override.value]:
        raise InputError(f"{blank[0]}: is empty")  # an unset variable must not choose another cluster
    return [override.flag for override in given]


def _for_kubernetes(config: Path | None, flag: str, otherwise: Settings) -> Settings:
    """A config in a usual place counts, for what it protects, unless it is for Proxmox VE."""
    path = find_config(config)
    loaded = load_without_login(path) if path else otherwise
    loaded = loaded.for_inner()
    if loaded.proxmox and config:
        raise InputError(f"{config} names a Proxmox VE cluster, so it cannot go with {flag}")
    is_empty = "daemon" not in loaded.model_fields_set and not loaded.model_dump(exclude_defaults=True)
    loaded = otherwise if loaded.proxmox or is_empty else loaded
    if loaded.rules:
        raise InputError(f"{path}: {ONLY_FOR_GUESTS}")
    return loaded


def journal_settings(config: Path | None) -> Settings:
    path = find_config(config)
    return load_without_login(path) if path else Settings()


def with_flags(loaded: Settings, overrides: Sequence[Override], storage: bool) -> Settings:
    for override in overrides:
        if not loaded.kubernetes and override.key.startswith("kubernetes."):
            raise InputError(f"{override.flag} is for a live Kubernetes cluster only")
    if loaded.kubernetes and not loaded.proxmox and any(one.key == "guests.shut_down" for one in overrides):
        raise InputError("--shut-down is for the guests of Proxmox VE")
    if storage and loaded.kubernetes and not loaded.proxmox:
        raise InputError("--storage is for Proxmox VE only")
    if storage:
        from trimtab.platforms.proxmox.storage.platform import storage_settings

        loaded = storage_settings(loaded)
    return overridden(loaded, overrides)
