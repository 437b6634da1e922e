"""The settings that a command or a service runs with: its config, if it needs one, and its flags."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from trimtab.app.config import USUAL_PLACES, adopt, find_config, load_config, load_without_login, overridden
from trimtab.app.secret_files import start_up_warnings
from trimtab.config.daemon import DaemonSettings
from trimtab.config.kubernetes import KubernetesSettings
from trimtab.config.override import Override
from trimtab.config.rules import ONLY_FOR_GUESTS
from trimtab.config.settings import Settings
from trimtab.model.errors import InputError
from trimtab.model.wording import listed

CLUSTER_KEYS = ("kubernetes.kubeconfig", "kubernetes.context")  # their flags need no config file


def config_path(config: Path | None) -> Path:
    path = find_config(config)
    if not path:
        places = listed(map(str, USUAL_PLACES))
        raise InputError(
            f"no config file: looked for -c, $TRIMTAB_CONFIG, {places}; `trimtab init` writes one. "
            "For Kubernetes, --kubeconfig is enough"
        )
    return path


def cluster_settings(
    config: Path | None,
    overrides: Sequence[Override],
    warn: Callable[[Iterable[str]], None],
    storage: bool = False,
) -> Settings:
    """Settings that name a cluster."""
    if flags := cluster_flags(overrides):
        flagged = with_flags(_for_kubeconfig(config, flags[0], Settings()), overrides, storage)
        warn(start_up_warnings(find_config(config), flagged))
        return flagged
    path = config_path(config)
    file = load_config(path)
    warn(file.notes)
    loaded = adopt(file)
    if loaded.kubernetes and not loaded.kubernetes.names_a_cluster:
        raise InputError(f"{path}: kubernetes: needs kubeconfig, context or in_cluster, or else --kubeconfig")
    if not loaded.names_a_cluster:
        raise InputError(f"{path}: proxmox: is required, or kubernetes, as it says which cluster to reach")
    return with_flags(loaded, overrides, storage)


def daemon_settings(
    config: Path | None, overrides: Sequence[Override], warn: Callable[[Iterable[str]], None]
) -> Settings:
    """Without a config for the cluster nobody has agreed to unattended moves, so the daemon only observes."""
    if flags := cluster_flags(overrides):
        observing = Settings(daemon=DaemonSettings(observe_only=True))
        flagged = with_flags(_for_kubeconfig(config, flags[0], observing), overrides, storage=False)
        warn(start_up_warnings(find_config(config), flagged))
        return flagged
    return cluster_settings(config, overrides, warn)


def cluster_flags(overrides: Sequence[Override]) -> list[str]:
    given = [override for override in overrides if override.key in CLUSTER_KEYS]
    if blank := [override.flag for override in given if not override.value]:
        raise InputError(f"{blank[0]}: is empty")  # an unset variable must not choose another cluster
    return [override.flag for override in given]


def _for_kubeconfig(config: Path | None, flag: str, otherwise: Settings) -> Settings:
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
    section = (loaded.kubernetes or KubernetesSettings()).model_copy(update={"in_cluster": False})
    return loaded.model_copy(update={"kubernetes": section})


def journal_settings(config: Path | None) -> Settings:
    path = find_config(config)
    return load_without_login(path) if path else Settings()


def with_flags(loaded: Settings, overrides: Sequence[Override], storage: bool) -> Settings:
    if not loaded.kubernetes and any(override.key == "kubernetes.surge" for override in overrides):
        raise InputError("--surge is for a live Kubernetes cluster only")
    if not (loaded.kubernetes and loaded.proxmox) and any(one.key == "layers.shut_down" for one in overrides):
        raise InputError("--shut-down is for the guests of Kubernetes nodes, so the config must name both")
    if storage and loaded.kubernetes and not loaded.proxmox:
        raise InputError("--storage is for Proxmox VE only")
    if storage:
        from trimtab.platforms.proxmox.storage.platform import storage_settings

        loaded = storage_settings(loaded)
    return overridden(loaded, overrides)
