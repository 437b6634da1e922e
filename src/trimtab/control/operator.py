"""What commands ask of control. Nothing here prints or prompts.

    operator = Operator(platform, settings, clock, listener=show, stop=stop)
    with operator.acting():
        operator.adopt()
        proposal = operator.plan()
        if confirmed(proposal):
            report = operator.apply(proposal.plan)

Any call may raise a TrimtabError before the first move. From then on trouble ends in a Report.
"""

from contextlib import AbstractContextManager

from trimtab.config.settings import Settings
from trimtab.control.events import Listener
from trimtab.control.platform import Platform
from trimtab.control.report import Entry, Proposal, Report, Undrained
from trimtab.control.stop import Stop
from trimtab.model.clock import Clock
from trimtab.model.goal import Goal
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot


def history(settings: Settings, *, limit: int | None = None, workload: str | None = None) -> list[Entry]:
    """The journal's moves, newest first; `workload` is an id or a name. Needs no cluster, changes nothing."""
    raise NotImplementedError


class Operator:
    def __init__(
        self,
        platform: Platform,
        settings: Settings,
        clock: Clock,
        *,
        listener: Listener = lambda event: None,
        stop: Stop | None = None,
    ) -> None:
        raise NotImplementedError

    def observe(self) -> Snapshot:
        """The cluster, with the drains and running moves that only the journal knows. Changes nothing."""
        raise NotImplementedError

    def plan(self, goal: Goal | None = None) -> Proposal:
        """Observe and plan, by default for the settings' goal. Changes nothing."""
        raise NotImplementedError

    def plan_drain(self, node: str) -> Proposal:
        """The plan to confirm before `drain`. Changes nothing."""
        raise NotImplementedError

    def review(self, plan: Plan) -> Proposal:
        """Check a saved plan against the cluster, or raise StalePlan. Changes nothing.

        The result has names and estimates filled in, and lacks the moves that are already made.
        """
        raise NotImplementedError

    def acting(self) -> AbstractContextManager[None]:
        """Be the one process that acts on this cluster, or raise Busy.

        The methods below do this themselves. Hold it around them so that nobody acts in between.
        """
        raise NotImplementedError

    def adopt(self) -> Report:
        """Follow what an earlier run left in flight to its end. Starts nothing. Call it before planning."""
        raise NotImplementedError

    def apply(self, plan: Plan, *, replan: bool = True) -> Report:
        """Carry a plan out. Without `replan`: exactly these moves, ending at the first stale or failed one."""
        raise NotImplementedError

    def drain(self, plan: Plan) -> Report:
        """Record the maintenance, then apply a plan from `plan_drain`. Call it even if that has no moves."""
        raise NotImplementedError

    def undrain(self, node: str) -> Undrained:
        """End the maintenance that `drain` recorded. Moves nothing: confirm the offer, then `apply` it."""
        raise NotImplementedError
