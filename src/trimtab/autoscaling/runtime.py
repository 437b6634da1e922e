"""What every part of the scaling loop works with."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from trimtab.autoscaling.clients import ScalingClients
from trimtab.autoscaling.decision_journal import DecisionJournal
from trimtab.autoscaling.policy.policy import Policy
from trimtab.autoscaling.store import ScalingStore
from trimtab.cluster.cluster import Cluster
from trimtab.cluster.stack import HostsOperator
from trimtab.cluster.state import seat_of, state_directory
from trimtab.config.settings import Settings
from trimtab.daemon.pause import Pause
from trimtab.daemon.reporter import Reporter
from trimtab.execution.platform import HasInner, Platform
from trimtab.execution.stop import Stop
from trimtab.model.clock import Clock
from trimtab.planning.layers.losses import relief_by_node


class ScalingRuntime:
    """`components` is told whether Kubernetes is needed. `settings` is replaced on a reload."""

    def __init__(
        self,
        settings: Settings,
        components: Callable[[bool], ScalingClients],
        connect: Callable[[Settings], Platform],
        clock: Clock,
        reporter: Reporter,
        pause: Pause | None = None,
    ) -> None:
        """`pause` is the daemon's, which holds even where it could not be saved."""
        self.settings, self.components, self.clock, self.reporter = settings, components, clock, reporter
        self._connect = connect
        self.directory, self._name = state_directory(settings), cluster_as_named(settings)
        self.pause = pause or Pause(self.directory)
        self.store, self.records = ScalingStore(self.directory, self._name), DecisionJournal(self.directory)

    @property
    def acts(self) -> bool:
        return self.settings.acts_unattended

    @property
    def cluster(self) -> str:
        return self.store.cluster_id or self._name

    def identify(self) -> None:
        """Asks the cluster for its id, until it has answered once."""
        if self.store.cluster_id is None:
            with self.platform() as platform:
                self.store.cluster_id = platform.cluster_id()

    def prepare(self) -> None:
        seat_of(self.directory)
        self.store.prepare()
        self.records.prepare()

    def needs_kubernetes(self, policy: Policy) -> bool:
        if "k8s" not in policy.dry_run:
            return bool(policy.groups)
        terraform = self.settings.scaling.terraform
        applies = any(one.orchestrator == "terraform" and not one.dry_run for one in policy.nodes)
        return bool(applies and terraform and terraform.pod)

    @contextmanager
    def platform(self) -> Iterator[Platform]:
        """One of its own for each thread, under the settings of the moment. Of two layers, the inner."""
        with self._opened(self.settings.for_inner()) as platform:
            yield platform

    @contextmanager
    def operator(self, settings: Settings, stop: Stop) -> Iterator[tuple[Platform, Cluster]]:
        """For `platform`. It sees the hosts beneath, if the settings name them."""
        with self._opened(settings) as platform:
            if isinstance(platform, HasInner):
                hosts = HostsOperator(platform, settings, self.clock, listener=self.reporter, stop=stop)
                yield platform.inner, hosts.inner
            else:
                yield platform, Cluster(platform, settings, self.clock, listener=self.reporter, stop=stop)

    def relief_of_hosts(self) -> dict[str, float]:
        """By node, from 0 to below 1: how much its removal would help the hosts."""
        if not (self.settings.proxmox and self.settings.kubernetes):
            return {}
        with self._opened(self.settings) as platform:
            hosts = HostsOperator(platform, self.settings, self.clock).observe()
        return relief_by_node(hosts, self.settings.goal())

    @contextmanager
    def _opened(self, settings: Settings) -> Iterator[Platform]:
        with ExitStack() as stack:
            platform = self._connect(settings)
            if isinstance(platform, AbstractContextManager):
                stack.enter_context(platform)
            yield platform


def cluster_as_named(settings: Settings) -> str:
    """Stands in for the id of a cluster that has yet to answer, or that a dry run never asks."""
    if kubernetes := settings.kubernetes:
        return json.dumps([str(kubernetes.kubeconfig or ""), kubernetes.context])
    return "proxmox" if settings.proxmox else ""
