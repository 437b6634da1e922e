"""Proxmox VE with Kubernetes in its guests."""

from trimtab.config.settings import Settings
from trimtab.model.clock import Clock
from trimtab.platforms.http.transport import Transport
from trimtab.platforms.kubernetes.client import KubernetesClient
from trimtab.platforms.kubernetes.platform import KubernetesPlatform
from trimtab.platforms.proxmox.platform import ProxmoxPlatform


class LayeredPlatform(ProxmoxPlatform):
    """A Proxmox VE cluster that also knows the Kubernetes cluster in its guests."""

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        transport: Transport | None = None,
        inner: KubernetesClient | None = None,
        *,
        unattended: bool = False,
    ) -> None:
        self.inner = KubernetesPlatform(settings.for_inner(), clock, inner, unattended=unattended)
        super().__init__(settings, clock, transport)

    def __exit__(self, *ending: object) -> None:
        try:
            self.inner.__exit__(*ending)
        finally:
            super().__exit__(*ending)
