"""Looks for the cluster's problems after each poll, and hands the announced ones on to the next leader."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

from trimtab.cluster.cluster import Cluster
from trimtab.cluster.stack import Stack
from trimtab.daemon.cycle import Cycle
from trimtab.daemon.problem_tracker import Source
from trimtab.daemon.reporter import Reporter
from trimtab.daemon.summary import withheld
from trimtab.execution.errors import reason_of
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import DAY, Clock
from trimtab.model.goal import Goal
from trimtab.model.kinds.daemon import Withheld
from trimtab.model.kinds.problems import NextStep, Trouble
from trimtab.model.problem import Layer, Problem, in_layer, problem
from trimtab.model.snapshot import Snapshot
from trimtab.planning.layers.plan import inner_goal
from trimtab.workflows.problems.finder import Evidence, find_problems
from trimtab.workflows.problems.reading import ProblemNote, note_text

PROVE_HEADROOM_EVERY = 300  # seconds, or when a node's state changes or a move ends
SHARED: tuple[Source, ...] = ("cluster", "plans")
PLANNED: tuple[Literal["workloads", "inner", "storage"], ...] = ("workloads", "inner", "storage")


@dataclass(slots=True)
class _LayerMemory:
    snapshot: Snapshot | None = None
    undrained: dict[str, Reason] | None = None
    proved_at: float = -math.inf
    proved_for: Hashable = None


class ProblemWatch:
    """Outlives a reload, so each call is given the stack."""

    def __init__(self, reporter: Reporter, clock: Clock) -> None:
        self._reporter, self._clock = reporter, clock
        self._layers: dict[Layer, _LayerMemory] = {}
        self._noted: str | None = None  # the note's text; None until it is read
        self._storage: Snapshot | None = None  # of the last cycle
        self._has_planned = False

    @property
    def is_watching(self) -> bool:
        return bool(self._layers)

    def review(self, stack: Stack, snapshot: Snapshot | None = None) -> None:
        """Without a snapshot it reads one. Whatever goes wrong here, the problems stay as they were."""
        try:
            self._review(stack, snapshot or stack.observe())
            warnings = []
        except Exception as error:  # noqa: BLE001 (it must not keep a drain from running)
            warnings = [Cause(Trouble.PROBLEMS_UNCHECKED, reason_of(error))]
        self._reporter.warn(warnings, about="problems")

    def _review(self, stack: Stack, snapshot: Snapshot) -> None:
        if not self.is_watching:
            self._begin(stack)
        goal = stack.settings.goal()
        found = list(self._find("workloads", stack.outer, snapshot, goal))
        if stack.inner and snapshot.inner:
            inside = inner_goal(goal, snapshot.inner, balance=stack.settings.layers.balance_pods)
            found += self._find("inner", stack.inner, snapshot.inner, inside)
        if stack.storage and self._storage:
            found += self._find("storage", stack.storage, self._storage, stack.storage.settings.goal())
        elif stack.storage:
            found += (one for one in self._reporter.known_problems if one.layer == "storage")
        self._reporter.track("cluster", (one for one in found if one.kind != "approval"))
        stands_by = self._reporter.status.role == "standby"  # which withdraws every plan
        self._has_planned &= not stands_by
        if self._has_planned or stands_by:  # a new leader's plan may yet wait again
            self._reporter.track("plans", self._waiting_plans())
        self._share(stack)

    def note_cycle(self, cycle: Cycle) -> None:
        """A layer that could not be read has a snapshot without nodes."""
        self._has_planned = True
        for layer, part in zip(PLANNED, (cycle, cycle.inner, cycle.storage), strict=True):
            if part and part.snapshot.nodes and self.is_watching:
                left = (
                    *part.plan.undrained,
                    *(one for one in part.report.unresolved if one.purpose == "drain"),
                )
                running = {one.move.workload for one in part.report.running}
                self._layers.setdefault(layer, _LayerMemory()).undrained = {
                    one.workload: one.reason for one in left if one.workload and one.workload not in running
                }
                self._storage = part.snapshot if layer == "storage" else self._storage

    def hand_over(self) -> None:
        """To another daemon, which announces their ends."""
        self._layers, self._storage, self._has_planned = {}, None, False
        for source in SHARED:
            self._reporter.recall(source, ())

    def _begin(self, stack: Stack) -> None:
        context, reporter = stack.outer.context, self._reporter
        if not reporter.status.cluster and context.platform.name != "kubernetes":  # whose id is no name
            reporter.update(cluster=context.platform.cluster_id().rpartition("/")[2])
        noted = ProblemNote(context).read() if stack.settings.acts_unattended else []
        reporter.recall("cluster", (one for one in noted if one.kind != "approval"))
        reporter.recall("plans", (one for one in noted if one.kind == "approval"))
        self._noted = note_text(noted)

    def _find(self, layer: Layer, cluster: Cluster, snapshot: Snapshot, goal: Goal) -> tuple[Problem, ...]:
        memory, now = self._layers.setdefault(layer, _LayerMemory()), self._clock.time()
        moves = cluster.journal.since(now - DAY)
        states = tuple((node.name, node.state) for node in snapshot.nodes)
        circumstances = (
            states,
            goal.failover,
            snapshot.unmeasured,
            max((m.ended_at or 0 for m in moves), default=0),
        )
        is_proved = circumstances == memory.proved_for and 0 <= now - memory.proved_at < PROVE_HEADROOM_EVERY
        is_proved |= memory.proved_for is not None and bool(self._reporter.status.in_flight)
        evidence = Evidence(
            snapshot=snapshot,
            goal=goal,
            layer=layer,
            overloaded_at=cluster.settings.daemon.overload,
            now=now,
            moves=moves,
            move_timeout=cluster.settings.moves.timeout,
            roll=self._reporter.status.roll,
            earlier=self._earlier(is_proved),
            before=memory.snapshot,
            undrained=memory.undrained,
            trusts_headroom=is_proved,
        )
        found, memory.snapshot = find_problems(evidence), snapshot
        if not is_proved:
            memory.proved_at, memory.proved_for = now, circumstances
        return found

    def _earlier(self, trusts_headroom: bool) -> list[Problem]:
        """Memory revives neither lost headroom that is back, nor an overload that was relieved in time."""
        shown = {one.key for one in self._reporter.status.problems}
        told = {one.key for one in self._reporter.announced_problems(SHARED)}
        known = (one for one in self._reporter.known_problems if one.kind != "overload" or one.key in told)
        return [one for one in known if one.key in shown or not (trusts_headroom and one.kind == "failover")]

    def _waiting_plans(self) -> Iterator[Problem]:
        for layer in PLANNED:
            pending = self._reporter.status.pending_plans.get(layer)
            if pending and pending.state == "waiting":
                plan = pending.draft.plan
                waiting = problem(
                    "approval",
                    "",
                    "warning",
                    withheld(Cause(Withheld.AWAITING_APPROVAL), plan),
                    Cause(NextStep.ANSWER_PLAN),
                    nodes=sorted({move.source for move in plan.moves}.union(plan.switch_off or ())),
                    workloads=dict.fromkeys(move.named for move in plan.moves),
                    since=pending.made_at,
                )
                yield in_layer(waiting, layer)

    def _share(self, stack: Stack) -> None:
        text = note_text(self._reporter.announced_problems(SHARED))
        if text != self._noted and stack.settings.acts_unattended:
            ProblemNote(stack.outer.context).write(text)
            self._noted = text
