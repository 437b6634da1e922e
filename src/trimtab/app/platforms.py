"""Connects the platforms that the settings name. Each is imported only if it is needed."""

import time
from typing import TYPE_CHECKING

from trimtab.config.settings import Settings
from trimtab.execution.platform import Platform
from trimtab.model.clock import Clock

if TYPE_CHECKING:
    from trimtab.platforms.http.transport import Transport
    from trimtab.platforms.kubernetes.client import KubernetesClient


def connect(
    settings: Settings,
    storage: bool = False,
    *,
    unattended: bool = False,
    clock: Clock = time,
    proxmox: "Transport | None" = None,
    kubernetes: "KubernetesClient | None" = None,
) -> Platform:
    """`proxmox` and `kubernetes` take the place of the network, to record replies or to play them back."""
    if settings.kubernetes and settings.proxmox and not storage:
        from trimtab.platforms.layers import LayeredPlatform

        return LayeredPlatform(settings, clock, proxmox, kubernetes, unattended=unattended)
    if settings.kubernetes and not settings.proxmox:
        from trimtab.platforms.kubernetes.platform import KubernetesPlatform

        return KubernetesPlatform(settings, clock, kubernetes, unattended=unattended)
    from trimtab.platforms.proxmox.platform import ProxmoxPlatform
    from trimtab.platforms.proxmox.storage.platform import StoragePlatform

    return (StoragePlatform if storage else ProxmoxPlatform)(settings, clock, proxmox)
