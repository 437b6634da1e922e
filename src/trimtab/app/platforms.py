"""Connects the platforms that the settings name. Each is imported only if it is needed."""

import time

from trimtab.config.settings import Settings
from trimtab.execution.platform import Platform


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
