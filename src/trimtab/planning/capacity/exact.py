"""The most new workloads that a small cluster takes, as one integer program for all failures."""

from collections.abc import Sequence

import numpy as np

from trimtab.planning.capacity.space import Space
from trimtab.planning.packing.packer import MOST_BRANCHES, keep_rules
from trimtab.planning.packing.problem import Failure
from trimtab.planning.search.arrays import Ints
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.linear_program import AssignmentProgram

MOST_PAIRS = 800  # of a unit and a node, in all failures
MOST_SLOTS = 10_000  # on a node: beyond that, the solver's tolerances are as large as a workload


def more_than(space: Space, failures: Sequence[Failure], count: int) -> tuple[Ints | None, int | None]:
    """A placement of more than so many if one is found, and an upper bound if one is proven."""
    room, nodes = space.room, len(space.most)
    lost = sum(len(room.running_on.get(name, ())) for failure in failures for name in failure)
    if max(lost, len(failures)) * (nodes - 1) > MOST_PAIRS or space.most.max() > MOST_SLOTS:
        return None, None
    # Each failure has its own units, and its own copy of every node.
    problems = [space.problem(failure) for failure in failures]
    starts = np.cumsum([0, *(len(problem.need) for problem in problems)])
    copies = np.arange(len(problems) * nodes).reshape(len(problems), nodes)
    possible = np.zeros((starts[-1], copies.size), dtype=bool)
    for problem, start, own in zip(problems, starts, copies, strict=False):
        possible[start : start + len(problem.need), own] = problem.candidates()
    program = AssignmentProgram(possible, sparse=True)
    created = program.columns(-np.ones(nodes), high=space.most, whole=True)
    program.put(program.rows([count + 1], np.inf), created, 1)

    # The new workloads on each node once a failure is over: no fewer than before it, and all of them.
    targets = np.array([problem.targets for problem in problems])
    ceiling = np.where(targets & space.allowed, np.inf, 0)
    after = program.columns(0, high=ceiling, whole=True).reshape(copies.shape)
    stay, all_run = (
        program.rows(np.zeros(targets.sum()), np.inf),
        program.rows(np.zeros(len(problems)), np.inf),
    )
    program.put(stay, after[targets], 1)
    program.put(stay, np.broadcast_to(created, copies.shape)[targets], -1)
    program.put(all_run[:, None], after, 1)
    program.put(all_run[:, None], created, -1)
    needs = np.vstack([problem.need for problem in problems])
    free = np.vstack([problem.room.free for problem in problems])
    for column, unit in enumerate(np.where(space.need > 0, space.need, room.scale)):
        rows = program.rows(-np.inf, free[:, column] / unit)
        program.add_up(rows, needs[:, column] / unit)
        program.put(rows, after.ravel(), space.need[column] / unit)
    for problem, start in zip(problems, starts, strict=False):
        keep_rules(program, problem.groups, start, len(problems))

    found = program.solve(Effort(0, None), 1, mip_max_nodes=MOST_BRANCHES, mip_rel_gap=0.0)
    if found.values is None:
        return None, count if found.outcome == "infeasible" else None
    counts = found.values[created].round().astype(np.intp)
    return counts, int(counts.sum()) if found.outcome == "optimal" else None
