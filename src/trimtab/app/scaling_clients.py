"""Makes the clients of scaling policies from the settings. None of them connects until it is used."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from trimtab.app.platforms import connect
from trimtab.autoscaling.clients import GroupNodes, Orchestrator, ScalingClients, Services
from trimtab.autoscaling.proxmox.orchestrator import ProxmoxOrchestrator
from trimtab.autoscaling.proxmox.roster import Roster
from trimtab.cluster.stack import Stack
from trimtab.config.scaling import ScalingSettings, TerraformSettings
from trimtab.config.settings import Settings
from trimtab.config.workers import WorkersSettings
from trimtab.execution.platform import closing_platform
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError
from trimtab.platforms.http.transport import Transport
from trimtab.platforms.kubernetes.client import KubernetesClient
from trimtab.platforms.kubernetes.scaling.nodes import KubernetesNodes
from trimtab.platforms.kubernetes.scaling.pending import KubernetesPending
from trimtab.platforms.kubernetes.scaling.pod_exec import PodShell
from trimtab.platforms.kubernetes.scaling.services import KubernetesServices
from trimtab.platforms.micado_optimizer import MicadoOptimizer
from trimtab.platforms.occopus import Occopus
from trimtab.platforms.prometheus.client import Prometheus, parse_alerts
from trimtab.platforms.prometheus.files import PrometheusFiles
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.rule_requests import RestrictedGetter
from trimtab.platforms.terraform.folders import LocalFolder, PodFolder
from trimtab.platforms.terraform.orchestrator import Terraform


def build_clients(
    settings: Settings, clock: Clock = time, *, kubernetes: bool = True, proxmox: Transport | None = None
) -> ScalingClients:
    """Without `kubernetes` no kubeconfig is read, and there is no Terraform in a pod.

    `proxmox` takes the place of the network.
    """
    scaling, opened = settings.scaling, ExitStack()
    client, prometheus, files, optimizer = None, None, None, None
    services: Services | None = None
    nodes: GroupNodes | None = None
    if kubernetes and settings.kubernetes:
        client = opened.enter_context(closing(KubernetesClient(settings.kubernetes, clock)))
        namespace = scaling.namespace or client.login.namespace()
        services, nodes = (
            KubernetesServices(client, namespace, clock),
            KubernetesNodes(client, settings.for_inner(), clock),
        )
    elif kubernetes and scaling.terraform and scaling.terraform.pod:
        raise InputError("scaling.terraform.pod: needs a kubernetes section, which says where the pod is")
    if scaling.prometheus:
        prometheus = opened.enter_context(closing(Prometheus(scaling.prometheus, clock)))
        files = PrometheusFiles(scaling.prometheus, prometheus)
    if url := scaling.optimizer.url:
        optimizer = opened.enter_context(closing(MicadoOptimizer(url, scaling.optimizer.timeout, clock)))
    orchestrators = _orchestrators(scaling, client, clock, opened)
    if scaling.proxmox:
        if not settings.proxmox:
            raise InputError("scaling.proxmox: needs a proxmox section, which says how to reach the cluster")
        hosts = opened.enter_context(closing(ProxmoxClient(settings.proxmox, clock, proxmox)))
        orchestrators["proxmox"] = _cloning(settings, scaling.proxmox, hosts, clock, proxmox)
    return ScalingClients(
        metrics=prometheus,
        monitoring=files,
        services=services,
        nodes=nodes,
        orchestrators=orchestrators,
        optimizer=optimizer,
        getter=opened.enter_context(closing(RestrictedGetter(scaling.requests, clock))),
        parse_alerts=parse_alerts,
        close=opened.close,
        pending=KubernetesPending(client, scaling.node_label, clock) if client else None,
    )


def _orchestrators(
    scaling: ScalingSettings, client: KubernetesClient | None, clock: Clock, opened: ExitStack
) -> dict[str, Orchestrator]:
    found: dict[str, Orchestrator] = {}
    if scaling.terraform and (terraform := _terraform(scaling.terraform, client, clock)):
        found["terraform"] = terraform
    if scaling.occopus:
        found["occopus"] = opened.enter_context(closing(Occopus(scaling.occopus, clock)))
    return found


def _cloning(
    settings: Settings,
    workers: WorkersSettings,
    client: ProxmoxClient,
    clock: Clock,
    transport: Transport | None,
) -> ProxmoxOrchestrator:
    def owner() -> str:
        with closing_platform(connect(settings.for_inner(), clock=clock, proxmox=transport)) as platform:
            return platform.cluster_id()

    @contextmanager
    def open_stack() -> Iterator[Stack]:
        with closing_platform(connect(settings, unattended=True, clock=clock, proxmox=transport)) as platform:
            yield Stack.open(platform, settings, clock, role="scaling")

    return ProxmoxOrchestrator(Roster(workers, client, clock, owner), open_stack)


def _terraform(
    settings: TerraformSettings, client: KubernetesClient | None, clock: Clock
) -> Terraform | None:
    if not settings.pod:
        return Terraform(settings, LocalFolder(settings))
    if not client:
        return None
    shell = PodShell(client, settings.pod_namespace, settings.pod, settings.container, clock)
    return Terraform(settings, PodFolder(settings, shell))
