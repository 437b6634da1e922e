"""What every part of the scaling loop works with."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from trimtab.autoscaling.clients import ScalingClients
from trimtab.autoscaling.decision_journal import DecisionJournal
from trimtab.autoscaling.policy.group_loader import Origin
from trimtab.autoscaling.policy.loader import load_policy
from trimtab.autoscaling.policy.policy import Policy
from trimtab.autoscaling.shared_pauses import SharedPauses
from trimtab.autoscaling.store import ScalingStore
from trimtab.cluster.stack import Stack
from trimtab.cluster.state import machine_id, state_directory
from trimtab.cluster.state_key import StateKey
from trimtab.config.settings import Settings
from trimtab.daemon.pause import Pause
from trimtab.daemon.reporter import Reporter
from trimtab.execution.platform import Platform, closing_platform
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.planning.layers.losses import relief_by_node


class ScalingRuntime:
    """The settings, clients, stores and clock that all parts of the scaler share.

    `clients` is told whether Kubernetes is needed. `settings` is replaced on a reload.
    """

    def __init__(
        self,
        settings: Settings,
        clients: Callable[[bool], ScalingClients],
        connect: Callable[[Settings], Platform],
        clock: Clock,
        reporter: Reporter,
        pause: Pause | None = None,
    ) -> None:
        """`pause` is the daemon's, which holds even where it could not be saved."""
        self.settings, self.clients, self.clock, self.reporter = settings, clients, clock, reporter
        self._connect = connect
        self.directory = state_directory(settings)
        self.pause = pause or Pause(self.directory)
        self.shared_pauses = SharedPauses(
            self.directory, clock, lambda: self.connect(self.settings.for_inner())
        )
        self.group_pauses = self.shared_pauses.pauses
        self.store, self.records = ScalingStore(settings), DecisionJournal(self.directory)

    @property
    def acts(self) -> bool:
        return self.settings.acts_unattended

    @property
    def by_requests(self) -> Settings:
        """For groups that follow Pending pods: they go by what the scheduler goes by, and need no metrics."""
        balance = self.settings.balance.model_copy(update={"mode": "assigned", "pressure": None})
        return self.settings.model_copy(update={"balance": balance})

    def why_paused(self, node_group: str) -> Cause | None:
        """With all of trimtab, or by itself."""
        return self.pause.cause or self.group_pauses.of_nodes(node_group)

    def identify(self) -> None:
        """Asks the cluster for its id, until it has answered once."""
        if self.store.cluster_id is None:
            with self.connect(self.settings.for_inner()) as platform:
                self.store.cluster_id = StateKey(platform, self.directory).claim()

    def prepare(self) -> None:
        machine_id(self.directory)
        self.store.prepare()
        self.records.prepare()

    def needs_kubernetes(self, policy: Policy) -> bool:
        if "k8s" not in policy.dry_run:
            return bool(policy.groups)
        terraform = self.settings.scaling.terraform
        applies = any(one.orchestrator == "terraform" and not one.dry_run for one in policy.nodes)
        return bool(applies and terraform and terraform.pod)

    def connect(self, settings: Settings | None = None) -> AbstractContextManager[Platform]:
        """One of its own for each thread, by default under the settings of the moment."""
        return closing_platform(self._connect(settings or self.settings))

    @contextmanager
    def open_stack(self, settings: Settings, stop: Stop | None = None) -> Iterator[Stack]:
        """Its innermost cluster is the one that is scaled."""
        with self.connect(settings) as platform:
            yield Stack.open(
                platform, settings, self.clock, listener=self.reporter, stop=stop, role="scaling"
            )

    def relief_of_hosts(self) -> dict[str, float]:
        """By node, from 0 to below 1: how much its removal would help the hosts."""
        if not (self.settings.proxmox and self.settings.kubernetes):
            return {}
        with self.open_stack(self.settings) as stack:
            hosts = stack.observe()
        return relief_by_node(hosts, self.settings.goal())


def policy_in(content: bytes, source: str, settings: Settings, origin: Origin = "new") -> Policy:
    return load_policy(content, source, prefixes=settings.scaling.optimizer.prefixes, origin=origin)
