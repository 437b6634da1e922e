"""Builds a linear or integer program in blocks and has HiGHS solve it."""

from dataclasses import dataclass
from typing import Literal

import highspy
import numpy as np
from numpy.typing import ArrayLike

from trimtab.planning.search.arrays import Flags, Floats, Ints, ints, starts_of
from trimtab.planning.search.effort import Effort


@dataclass(frozen=True)
class Solution:
    """What the solver returned for a program."""

    outcome: Literal["optimal", "infeasible", "stopped"]
    values: Floats | None  # the best found
    duals: Floats
    reduced_costs: Floats
    bound: float  # no solution costs less


class Program:
    """Minimises. Columns are never negative."""

    def __init__(self) -> None:
        self._columns = [np.zeros((4, 0))]
        self._rows = [np.zeros((2, 0))]
        self._cells = [np.zeros((3, 0))]

    def columns(
        self, cost: ArrayLike, low: ArrayLike = 0, high: ArrayLike = np.inf, whole: bool = False
    ) -> Ints:
        return _append(self._columns, cost, low, high, whole)

    def rows(self, low: ArrayLike, high: ArrayLike) -> Ints:
        return _append(self._rows, low, high)

    def put(self, rows: ArrayLike, columns: ArrayLike, values: ArrayLike) -> None:
        """Values given for one cell add up."""
        _append(self._cells, rows, columns, values)

    def solve(self, effort: Effort, share: float, **options: float | str | bool) -> Solution:
        model = self._model()
        highs = highspy.Highs()  # type: ignore[no-untyped-call]
        for name, value in {"output_flag": False, "time_limit": effort.seconds(share), **options}.items():
            highs.setOptionValue(name, value)
        highs.passModel(model)
        highs.run()
        status, info, found = highs.getModelStatus(), highs.getInfo(), highs.getSolution()
        effort.hurried |= status == highspy.HighsModelStatus.kTimeLimit
        if status == highspy.HighsModelStatus.kInfeasible:
            return Solution("infeasible", None, np.zeros(0), np.zeros(0), np.inf)
        optimal = status == highspy.HighsModelStatus.kOptimal
        feasible = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
        exact_bound = info.objective_function_value if optimal else -np.inf
        return Solution(
            "optimal" if optimal else "stopped",
            np.array(found.col_value) if feasible else None,
            np.array(found.row_dual),
            np.array(found.col_dual),
            info.mip_dual_bound if model.integrality_ else exact_bound,
        )

    def _model(self) -> highspy.HighsLp:
        cost, low, high, whole = np.hstack(self._columns)
        cells = np.hstack(self._cells)
        height = sum(block.shape[1] for block in self._rows)
        keys, cell = np.unique((cells[1] * height + cells[0]).astype(np.intp), return_inverse=True)
        values = np.bincount(cell, cells[2], len(keys))
        columns, rows = np.divmod(keys[values != 0], height)
        model = highspy.HighsLp()
        model.col_cost_, model.col_lower_, model.col_upper_ = cost, low, high
        model.row_lower_, model.row_upper_ = np.hstack(self._rows)
        model.num_col_, model.num_row_ = len(cost), len(model.row_lower_)
        model.a_matrix_.start_ = starts_of(columns, len(cost)).tolist()
        model.a_matrix_.index_ = rows.tolist()
        model.a_matrix_.value_ = values[values != 0]
        if whole.any():
            model.integrality_ = [highspy.HighsVarType(int(flag)) for flag in whole]
        return model


class AssignmentProgram(Program):
    """Puts each unit on one node. Exact balancing, packing and the proofs add their own rows to it."""

    def __init__(self, possible: Flags, cost: ArrayLike = 0, *, sparse: bool = False) -> None:
        """Both are by unit and node. With `sparse`, what is not possible has no column."""
        super().__init__()
        self._count = len(possible)
        self._units, self._nodes = pairs = np.nonzero(possible | (not sparse))
        self._chosen = self.columns(
            np.broadcast_to(cost, possible.shape)[pairs], 0, possible[pairs], whole=True
        )
        self.put(self.rows(np.ones(self._count), 1)[self._units], self._chosen, 1)

    def add_up(self, rows: Ints, amounts: Floats) -> None:
        """Each node's row, unless that is -1, gets the amounts of its units. They may differ by node."""
        used = rows[self._nodes] >= 0
        units, nodes = self._units[used], self._nodes[used]
        self.put(
            rows[nodes], self._chosen[used], amounts[units] if amounts.ndim == 1 else amounts[units, nodes]
        )

    def keep_within(self, sizes: Floats, room: Floats) -> None:
        self.add_up(self.rows(-np.inf, room), sizes)

    def cap_domains(self, units: Ints, heads: ArrayLike, domain: Ints, slots: Ints) -> None:
        """`domain` is by node, and `slots` by domain."""
        self.add_up(self.rows(-np.inf, slots)[domain], self._by_unit(units, heads))

    def share_domain(self, units: Ints, domain: Ints) -> None:
        for other in units[1:]:
            rows = self.rows(np.zeros(domain.max() + 1), 0)
            self.add_up(rows[domain], self._by_unit(ints([other, units[0]]), [1, -1]))

    def placement(self, values: Floats) -> Ints:
        """The node of each unit in a solution."""
        return self._nodes[values[self._chosen] > 0.5]

    def _by_unit(self, units: Ints, amounts: ArrayLike) -> Floats:
        return np.bincount(units, np.broadcast_to(amounts, units.shape), self._count).astype(float)


def _append(blocks: list[Floats], *fields: ArrayLike) -> Ints:
    start = sum(block.shape[1] for block in blocks)
    blocks.append(np.array([field.ravel() for field in np.broadcast_arrays(*fields)], dtype=float))
    return start + np.arange(blocks[-1].shape[1])
