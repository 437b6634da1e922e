"""Proves by an exact search that a request is impossible, and shrinks the constraints to a small set.

It looks only at where workloads end up. What it finds possible may still have no safe order of moves.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Proven
from trimtab.model.snapshot import Rule, Workload
from trimtab.planning.explain.constraints import (
    MARGIN,
    Constraints,
    Departure,
    NodeConstraint,
    Proof,
    Relief,
    Request,
    minimal_subset,
    size_of,
)
from trimtab.planning.explain.counting_proofs import conflict
from trimtab.planning.rules.capacity import Dimension
from trimtab.planning.rules.kinds import kind_of
from trimtab.planning.search.arrays import Floats, Ints, ints
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.linear_program import AssignmentProgram, Program

Premise = Rule | NodeConstraint | Dimension

# Work is counted in choices, workloads times nodes, and never in time, so that the answer repeats.
MOST_CHOICES = 400  # in one search
WORK = 8_000  # in all searches for one plan
LEAST_WORK = 80  # that one search is charged
MOST_BRANCHES = 50
UNDECIDED_CHARGE = WORK // 2


class ExactProver:
    """Looks for proofs with the exact solver, within one plan's allowance of work."""

    def __init__(self) -> None:
        self._work = WORK

    def proof(self, constraints: Constraints, request: Request) -> Proof | None:
        for workloads in self._circles(constraints, request):
            model = _Model(constraints, request, workloads)
            if self._is_impossible(model, model.premises):
                return self._shrunk(model)
        return None

    def _circles(self, constraints: Constraints, request: Request) -> Iterator[Sequence[Workload]]:
        """Those that rules join to the request, then all that matter. Fewer only make it easier."""
        cluster = constraints.cluster
        most, near = MOST_CHOICES // len(cluster.online), 0
        if self._work > 0 and not isinstance(request, Relief):
            seeds = constraints.members(request) if isinstance(request, Rule) else [request.workload]
            members = constraints.linked(seeds, lambda _: True, most).members
            if 1 < (near := len(members)) <= most:
                yield members
        workloads = cluster.snapshot.workloads
        if self._work > 0 and len(workloads) - len(cluster.fixed) <= most:
            rules_of = cluster.placement.rules_of
            everyone = [each for each in workloads if rules_of(each.id) or not cluster.why_fixed(each)]
            if near < len(everyone) <= most:
                yield everyone

    def _shrunk(self, model: "_Model") -> Proof:
        premises = minimal_subset(model.premises, lambda rest: self._is_impossible(model, rest))
        if rules_and_pins := [one for one in premises if not isinstance(one, tuple)]:
            return Proof(conflict(premises), rules_and_pins, lacks_room=len(rules_and_pins) < len(premises))
        return Proof(Cause(Proven.NO_ARRANGEMENT), lacks_room=True)

    def _is_impossible(self, model: "_Model", premises: Sequence[Premise]) -> bool:
        if self._work <= 0:
            return False
        outcome = model.program(premises).solve(Effort(0, None), 1, mip_max_nodes=MOST_BRANCHES).outcome
        self._work -= UNDECIDED_CHARGE if outcome == "stopped" else max(model.choices, LEAST_WORK)
        return outcome == "infeasible"


class _Model:
    def __init__(self, constraints: Constraints, request: Request, workloads: Sequence[Workload]) -> None:
        self._constraints, self._cluster, self._request, self._workloads = (
            constraints,
            constraints.cluster,
            request,
            workloads,
        )
        self._row = {each.id: index for index, each in enumerate(workloads)}
        self._reach = np.array([constraints.cluster.reach(each) for each in workloads])
        if isinstance(request, Departure):
            self._reach[self._row[request.workload.id]] &= request.targets(constraints.cluster)
        self.choices = self._reach.size
        self.premises: list[Premise] = [
            *(rule for rule in constraints.rules_of(workloads) if rule is not request),
            *(confinement for each in workloads for confinement in constraints.of(each)),
            *constraints.cluster.dimensions,
        ]

    def program(self, premises: Sequence[Premise]) -> Program:
        cluster, request = self._cluster, self._request
        reach = self._reach.copy()
        for confinement in (one for one in premises if isinstance(one, NodeConstraint)):
            reach[self._row[confinement.workload.id]] &= confinement.nodes
        program = AssignmentProgram(reach)
        for one in premises:
            if isinstance(one, tuple):
                self._keep_within(program, one, cluster.room_for(self._workloads, one))
            elif isinstance(one, Rule):
                self._obey(program, one, self._constraints.slots(one))
        if isinstance(request, Rule):
            self._obey(program, request, np.full(reach.shape[1], request.max_per_domain))
        elif isinstance(request, Relief):
            node, dimension = request.node, request.dimension
            surplus = cluster.ceiling(dimension)[node] - cluster.limit_on(dimension)[node] * MARGIN
            room = np.full(reach.shape[1], np.inf)
            room[node] = cluster.room_for(self._workloads, dimension)[node] - surplus
            self._keep_within(program, dimension, room)
        return program

    def _keep_within(self, program: AssignmentProgram, dimension: Dimension, room: Floats) -> None:
        sizes = np.array([size_of(each, dimension) for each in self._workloads])
        scale = sizes.max() or 1
        program.keep_within(sizes / scale, room / scale)

    def _obey(self, program: AssignmentProgram, rule: Rule, slots: Ints) -> None:
        units, domain = ints([self._row[key] for key in rule.workloads]), self._cluster.domains(rule.topology)
        if kind_of(rule).caps_domain:
            program.cap_domains(units, 1, domain, slots)
        else:
            program.share_domain(units, domain)
