"""What every part of the scaling loop works with."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from trimtab.config.settings import Settings
from trimtab.control.daemon.pause import Pause
from trimtab.control.daemon.reporting import Reporter
from trimtab.control.layers.hosts import HostsOperator
from trimtab.control.operator import Operator
from trimtab.control.platform import HasInner, Platform
from trimtab.control.scaling.ports import Components
from trimtab.control.scaling.records import Records
from trimtab.control.scaling.store import Store
from trimtab.control.state import seat_of, state_directory
from trimtab.control.stop import Stop
from trimtab.model.clock import Clock
from trimtab.planning.layers.relief import relief_by_node
from trimtab.scaling.policy import Policy


class Site:
    """`components` is told whether Kubernetes is needed. `settings` is replaced on a reload."""

    def __init__(
        self,
        settings: Settings,
        components: Callable[[bool], Components],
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
        self.store, self.records = Store(self.directory, self._name), Records(self.directory)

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
    def operator(self, settings: Settings, stop: Stop) -> Iterator[tuple[Platform, Operator]]:
        """For `platform`. It sees the hosts beneath, if the settings name them."""
        with self._opened(settings) as platform:
            if isinstance(platform, HasInner):
                hosts = HostsOperator(platform, settings, self.clock, listener=self.reporter, stop=stop)
                yield platform.inner, hosts.inner
            else:
                yield platform, Operator(platform, settings, self.clock, listener=self.reporter, stop=stop)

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
