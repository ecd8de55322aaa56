"""An LP too large for the simplex method, solved approximately, in time that is linear in its size.

This is the primal-dual hybrid gradient method (PDHG), with Halpern's anchoring and restarts. What makes it
quick here is the step of each row: a multiplier is a price times a frequency, and frequencies span many
orders of magnitude. So a step starts at the caller's estimate, and then follows the multipliers nearby.
OR-Tools' PDLP lacks that. In 2 s on a program of 42,000 variables, this came within 0.1% of the LP's optimum
and PDLP within 6%; on larger ones PDLP's bound was still below 0.

Whatever multipliers come out, `Lagrangian` makes a true bound of them.
"""

import math
from collections.abc import Sequence
from copy import copy

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, diags, eye

from ra_opt.solvers.budget import Budget
from ra_opt.solvers.lagrangian import Lagrangian
from ra_opt.solvers.matrix import SHORT, Integers, Matrix, Reals
from ra_opt.solvers.rounding import repair
from ra_opt.solvers.simplex import Simplex, lp_variables

SECONDS_PER_TERM = 5e-9
LONGEST_RUN = 300
ROUNDING_SHARE = 0.3
"""Of the time left, for the LP in the variables that are not near an integer."""
NEARLY = 0.03
"""A variable this close to an integer counts as one."""


Floats = NDArray[np.float32]


class _Operator:
    """Products with a matrix in which each long row mostly differs little from the one before.

    The long rows are kept as those differences, and summed up again in double precision. The other rows, and
    the columns, are sorted by length. The processor then predicts where each ends, which saves 40%.
    Vectors must be in `row_order` and `column_order`.
    """

    def __init__(self, rows: csr_matrix) -> None:
        lengths = np.minimum(np.diff(rows.indptr), SHORT + 1)
        self.row_order = np.argsort(lengths, kind="stable")
        self.first_long = int((lengths <= SHORT).sum())
        rows = rows[self.row_order]
        is_short = np.arange(len(lengths)) < self.first_long
        short_columns = csr_matrix((diags(is_short, dtype=np.float32) @ rows).T)
        self.column_order = np.argsort(np.diff(short_columns.indptr), kind="stable")
        self.short_columns = short_columns[self.column_order]
        self.short = self.short_columns.T.tocsr()
        long = rows[self.first_long :][:, self.column_order].astype(np.float64)
        count = long.shape[0]
        self.differences = csr_matrix(long - eye(count, k=-1) @ long if count > 1 else long)
        self.difference_columns = self.differences.T

    def times(self, x: Floats) -> Floats:
        product = np.asarray(self.short @ x)
        product[self.first_long :] = np.cumsum(self.differences @ x)
        return product

    def transposed_times(self, y: Floats) -> Floats:
        product = np.asarray(self.short_columns @ y)
        sums = np.cumsum(y[self.first_long :][::-1], dtype=np.float64)[::-1]
        product += (self.difference_columns @ sums).astype(np.float32)
        return product


def _moved(start: Floats, product: Floats, constant: Floats, step: Floats) -> Floats:
    """`start + step * (product + constant)`, in the place of `product`."""
    product += constant
    product *= step
    product += start
    return product


def _reflect(point: Floats, mirror: Floats) -> None:
    np.subtract(mirror, point, out=point)
    point += mirror


class Pdhg:
    def __init__(self, matrix: Matrix, zone_weights: Sequence[int]) -> None:
        """`zone_weights` say about how large the costs of each zone are."""
        self.matrix = matrix
        self.rows = matrix.rows.astype(np.float32)
        self.operator = _Operator(self.rows)
        self.magnitudes = abs(self.rows)
        self.row_sums = self.magnitudes @ np.ones(matrix.size) + 1e-9
        self.column_sums = self.magnitudes.T @ np.ones(len(matrix.limits)) + 1e-9
        weights = np.log([max(1, each) for each in zone_weights])
        placed = matrix.zones >= 0
        self.scales = np.exp(
            matrix.pattern @ (weights[matrix.zones] * placed) / np.maximum(matrix.pattern @ placed, 1)
        )
        """For each row, about how large its multiplier is."""
        self.balance = 1.0
        """How much farther the multipliers have been moving than the solution."""
        self.point, self.multipliers = (
            matrix.lower.astype(np.float32),
            np.zeros(len(matrix.limits), np.float32),
        )
        self.steps = 0
        self.duals, self.bound = np.zeros(len(matrix.limits)), 0
        """The best multipliers so far, and what they prove."""
        self._work_per_step = self.seconds_per_step = SECONDS_PER_TERM * int(self.operator.short.nnz) + 2e-5
        """What a step took in the last run, or should take."""

    def advance(self, budget: Budget, steps: int, seconds: float) -> None:
        """Take about so many steps, or as many as there is time for."""
        until, goal = budget.left_after(seconds), self.steps + steps
        while self.steps < goal and budget.remaining > until:
            affordable = int((budget.remaining - until) / self.seconds_per_step)
            length = min(30 + self.steps // 5, LONGEST_RUN, max(30, affordable))
            before = budget.remaining
            self._run(length, self.matrix.cost, budget)
            self.steps, self.seconds_per_step = self.steps + length, (before - budget.remaining) / length
            duals = self.multipliers.astype(np.float64)
            if (bound := Lagrangian.of(self.matrix, duals).bound) > self.bound:
                self.duals, self.bound = duals, bound

    def pushed(self, budget: Budget, fractions: int) -> Reals:
        """A solution nearby with about so few `fractions`, if pushing each towards an integer gets there.

        Where solutions tie, the method ends amid them all, and the least push takes it to one.
        """
        other, items = copy(self), self.matrix.owners[:, 0]
        weights = self.magnitudes.T @ self.scales
        halfway = np.random.default_rng(budget.seed).uniform(0.4, 0.6, items.max() + 2)[items]
        for force in np.geomspace(0.002, 0.02, 12):
            if budget.remaining <= 0 or (abs(other.point - np.rint(other.point)) > NEARLY).sum() <= fractions:
                break
            below = np.minimum(np.floor(other.point), self.matrix.upper - 1) + halfway
            other._run(
                40, self.matrix.cost + force * weights * np.clip(2 * (below - other.point), -0.5, 0.5), budget
            )
            other.scales = self.scales
        return other.point.astype(np.float64)

    def _run(self, length: int, objective: Integers | Reals, budget: Budget) -> None:
        matrix = self.matrix
        budget.charge(length * self._work_per_step)
        rows, columns = self.operator.row_order, self.operator.column_order
        steps = 1 / (self.magnitudes.T @ self.scales + 1e-9)
        first_x, cost, lower, upper, primal_step = (
            each[columns].astype(np.float32)
            for each in (self.point, objective, matrix.lower, matrix.upper, steps)
        )
        first_y, limits, dual_step = (
            each[rows].astype(np.float32)
            for each in (self.multipliers, matrix.limits, self.scales / self.row_sums)
        )
        x, y, descent, demand = first_x.copy(), first_y.copy(), -primal_step, -limits
        for step in range(length):
            pull = np.float32(1 / (step + 2))
            point = _moved(x, self.operator.transposed_times(y), cost, descent)
            np.minimum(np.maximum(point, lower, out=point), upper, out=point)
            _reflect(x, point)
            multipliers = _moved(y, self.operator.times(x), demand, dual_step)
            np.maximum(multipliers, 0, out=multipliers)
            _reflect(y, multipliers)
            for moving, anchor in (x, first_x), (y, first_y):
                moving -= anchor
                moving *= 1 - pull
                moving += anchor
        dual_move = ((multipliers - first_y) ** 2 / dual_step).sum() + 1e-9
        primal_move = ((point - first_x) ** 2 / primal_step).sum() + 1e-9
        self.point, self.multipliers = np.empty_like(point), np.empty_like(multipliers)
        self.point[columns], self.multipliers[rows] = point, multipliers
        self.balance = min(max(self.balance * float(dual_move / primal_move) ** 0.25, 0.2), 5)
        nearby = self.magnitudes @ (self.magnitudes.T @ self.multipliers / self.column_sums) / self.row_sums
        self.scales = np.sqrt(
            self.scales * np.maximum(np.maximum(nearby, self.multipliers) * self.balance / 3, 1)
        )


def round_approximate(pdhg: Pdhg, budget: Budget) -> Integers | None:
    """An integer solution near one that is only approximately feasible, by way of a vertex of the LP."""
    # Pushing spoils the solution, so it goes only as far as it must for the LP of the fractions to fit.
    affordable = (
        lp_variables(ROUNDING_SHARE * min(max(0, budget.remaining), pdhg.steps * pdhg.seconds_per_step)) // 3
    )
    matrix, solution = pdhg.matrix, pdhg.pushed(budget, max(4000, affordable))
    values = np.rint(solution).astype(np.int64)
    free = abs(solution - values) > NEARLY
    excess = matrix.rows @ np.where(free, solution, values) - matrix.limits
    free |= matrix.pattern.T @ (excess > 0.2) > 0
    if free.any():
        # Rounding the others may have left no solution. What the LP breaks is repaired with its fractions.
        soft = (excess > -0.1) & (matrix.pattern @ free > 0) & (matrix.pattern @ ~free > 0)
        elastic = matrix.elastic(np.where(soft, 30 * pdhg.scales + 3 * pdhg.duals, 0).astype(np.int64))
        added = np.ones(elastic.size - matrix.size, dtype=np.int64)
        part = elastic.part(np.concatenate([free, added > 0]), np.concatenate([values, added]))
        if not (vertex := Simplex(part, budget).solve()):
            return None
        count = int(free.sum())
        values[free], free[free] = vertex.nearest[:count], vertex.fractions[:count] > 0
    return repair(matrix, values, free, budget, math.inf, (1, 1, 2, 4, 8))
