"""Proves by an exact search that a request is impossible, and shrinks the constraints to a small set.

It looks only at where workloads end up. What it finds possible may still have no safe order of moves.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from trimtab.model.cause import Cause
from trimtab.model.kinds.unresolved import Proven
from trimtab.model.snapshot import Rule, Workload
from trimtab.planning.explain.constraints import (
    MARGIN,
    Constraints,
    Departure,
    NodeConstraint,
    Proof,
    Relief,
    Request,
    needed,
    size_of,
)
from trimtab.planning.explain.counting_proofs import conflict
from trimtab.planning.rules.capacity import Dimension
from trimtab.planning.rules.kinds import kind_of
from trimtab.planning.search.arrays import Floats, Ints, ints
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.program import AssignmentProgram, Program

Premise = Rule | NodeConstraint | Dimension

# Work is counted in choices, workloads times nodes, and never in time, so that the answer repeats.
MOST_CHOICES = 400  # in one search
WORK = 8_000  # in all searches for one plan
LEAST_WORK = 80  # that one search is charged
MOST_BRANCHES = 50
UNDECIDED_CHARGE = WORK // 2


class ConflictSearch:
    """Looks for proofs with the exact solver, within one plan's allowance of work."""

    def __init__(self) -> None:
        self._work = WORK

    def proof(self, ties: Constraints, request: Request) -> Proof | None:
        for workloads in self._circles(ties, request):
            model = _Model(ties, request, workloads)
            if self._is_impossible(model, model.constraints):
                return self._shrunk(model)
        return None

    def _circles(self, ties: Constraints, request: Request) -> Iterator[Sequence[Workload]]:
        """Those that rules join to the request, then all that matter. Fewer only make it easier."""
        ground = ties.ground
        most, near = MOST_CHOICES // len(ground.online), 0
        if self._work > 0 and not isinstance(request, Relief):
            seeds = ties.members(request) if isinstance(request, Rule) else [request.workload]
            members = ties.linked(seeds, lambda _: True, most).members
            if 1 < (near := len(members)) <= most:
                yield members
        workloads = ground.snapshot.workloads
        if self._work > 0 and len(workloads) - len(ground.fixed) <= most:
            rules_of = ground.placement.rules_of
            everyone = [each for each in workloads if rules_of(each.id) or not ground.why_fixed(each)]
            if near < len(everyone) <= most:
                yield everyone

    def _shrunk(self, model: "_Model") -> Proof:
        constraints = needed(model.constraints, lambda rest: self._is_impossible(model, rest))
        if rules_and_pins := [one for one in constraints if not isinstance(one, tuple)]:
            return Proof(
                conflict(constraints), rules_and_pins, lacks_room=len(rules_and_pins) < len(constraints)
            )
        return Proof(Cause(Proven.NO_ARRANGEMENT), lacks_room=True)

    def _is_impossible(self, model: "_Model", constraints: Sequence[Premise]) -> bool:
        if self._work <= 0:
            return False
        outcome = model.program(constraints).solve(Effort(0, None), 1, mip_max_nodes=MOST_BRANCHES).outcome
        self._work -= UNDECIDED_CHARGE if outcome == "stopped" else max(model.choices, LEAST_WORK)
        return outcome == "infeasible"


class _Model:
    def __init__(self, ties: Constraints, request: Request, workloads: Sequence[Workload]) -> None:
        self._ties, self._ground, self._request, self._workloads = ties, ties.ground, request, workloads
        self._row = {each.id: index for index, each in enumerate(workloads)}
        self._reach = np.array([ties.ground.reach(each) for each in workloads])
        if isinstance(request, Departure):
            self._reach[self._row[request.workload.id]] &= request.targets(ties.ground)
        self.choices = self._reach.size
        self.constraints: list[Premise] = [
            *(rule for rule in ties.rules_of(workloads) if rule is not request),
            *(tie for each in workloads for tie in ties.of(each)),
            *ties.ground.dimensions,
        ]

    def program(self, constraints: Sequence[Premise]) -> Program:
        ground, request = self._ground, self._request
        reach = self._reach.copy()
        for tie in (one for one in constraints if isinstance(one, NodeConstraint)):
            reach[self._row[tie.workload.id]] &= tie.nodes
        program = AssignmentProgram(reach)
        for one in constraints:
            if isinstance(one, tuple):
                self._keep_within(program, one, ground.room_for(self._workloads, one))
            elif isinstance(one, Rule):
                self._obey(program, one, self._ties.seats(one))
        if isinstance(request, Rule):
            self._obey(program, request, np.full(reach.shape[1], request.max_per_domain))
        elif isinstance(request, Relief):
            node, dimension = request.node, request.dimension
            surplus = ground.ceiling(dimension)[node] - ground.limit_on(dimension)[node] * MARGIN
            room = np.full(reach.shape[1], np.inf)
            room[node] = ground.room_for(self._workloads, dimension)[node] - surplus
            self._keep_within(program, dimension, room)
        return program

    def _keep_within(self, program: AssignmentProgram, dimension: Dimension, room: Floats) -> None:
        sizes = np.array([size_of(each, dimension) for each in self._workloads])
        scale = sizes.max() or 1
        program.keep_within(sizes / scale, room / scale)

    def _obey(self, program: AssignmentProgram, rule: Rule, seats: Ints) -> None:
        units, domain = ints([self._row[key] for key in rule.workloads]), self._ground.domains(rule.topology)
        if kind_of(rule).caps_domain:
            program.cap_domains(units, 1, domain, seats)
        else:
            program.share_domain(units, domain)
