"""An integer program as arrays, from which parts are cut and handed to an LP solver or to CP-SAT."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, hstack, vstack

from ra_opt.solvers.budget import Budget
from ra_opt.solvers.cpsat import LARGEST_SUM, STRONG_LP, Answer, solve
from ra_opt.solvers.cpsat_model import HUGE, TRUE, SatModel

Integers = NDArray[np.int64]
Reals = NDArray[np.float64]
Flags = NDArray[np.bool_]
SHORT = 10
"""A longer row makes no neighbours of its variables."""
ELASTIC = 100
"""More than any row of a rounded solution is broken by."""
HASH = np.array([0x1F3D5B79A1C3E5, 0x2545F4914F6CDD, 0x3C6EF372FE94F9, 0x9E3779B97F4A7])
"""Should two owners collide, a solution that is carried over merely needs more repair."""


@dataclass(frozen=True)
class Matrix:
    """Minimise `cost @ x + offset` where `rows @ x <= limits` and `lower <= x <= upper`."""

    rows: csr_matrix
    limits: Integers
    lower: Integers
    upper: Integers
    cost: Integers
    owners: Integers
    """For each variable, the fields of its `Owner`."""
    offset: int = 0

    @property
    def size(self) -> int:
        return len(self.cost)

    @property
    def bulk(self) -> int:
        """The size of a usual program that takes as long. Some have far longer rows than usual."""
        return max(self.size, int(self.rows.nnz) // 14)

    @cached_property
    def pattern(self) -> csr_matrix:
        """1 wherever a row names a variable."""
        return csr_matrix(abs(self.rows).sign(), dtype=np.float32)

    @cached_property
    def magnitudes(self) -> csr_matrix:
        return csr_matrix(abs(self.rows), dtype=np.float32)

    @cached_property
    def heaviest_column(self) -> float:
        """The largest sum of the magnitudes of one variable's factors, and at least 1."""
        return float(np.bincount(self.rows.indices, abs(self.rows.data)).max(initial=1))

    @property
    def is_countable(self) -> bool:
        """Whether no objective can overflow."""
        return bool(abs(self.cost).astype(float) @ np.maximum(self.upper, 1) < LARGEST_SUM)

    @cached_property
    def short_rows(self) -> csr_matrix:
        """The pattern of the rows whose variables are each other's neighbours."""
        return self.pattern[np.diff(self.pattern.indptr) <= SHORT]

    @property
    def items(self) -> Integers:
        """For each variable, its item, or -1."""
        return self.owners[:, 0]

    @property
    def zones(self) -> Integers:
        """For each variable, its zone, or -1."""
        return self.owners[:, 2]

    @cached_property
    def owner_keys(self) -> Integers:
        return np.asarray((self.owners + 1) @ HASH)

    @cached_property
    def keys(self) -> Integers:
        """A name that each variable keeps when the program grows: its owner, and its rank there."""
        owners = self.owner_keys
        order = np.argsort(owners, kind="stable")
        ranks = np.empty_like(order)
        ranks[order] = np.arange(self.size) - np.searchsorted(owners[order], owners[order])
        return np.asarray(owners + ranks)

    @cached_property
    def most_activity(self) -> Integers:
        """For each row, the most that its left side can be."""
        return np.asarray(self.rows.maximum(0) @ self.upper + self.rows.minimum(0) @ self.lower)

    @cached_property
    def least_activity(self) -> Integers:
        return np.asarray(self.rows @ (self.lower + self.upper) - self.most_activity)

    def between(self, lower: Integers, upper: Integers) -> Self:
        """The program with other bounds. It inherits what is costly to know about the rows."""
        other = replace(self, lower=lower, upper=upper)
        vars(other)["heaviest_column"] = self.heaviest_column
        return other

    def with_rows(self, rows: csr_matrix, limits: Integers) -> Self:
        stacked = csr_matrix(vstack([self.rows, rows]))
        return replace(self, rows=stacked, limits=np.concatenate([self.limits, limits]))

    def without_idle_rows(self) -> Self:
        """The program without the rows that cannot fail."""
        can_fail = self.most_activity > self.limits
        return replace(self, rows=self.rows[can_fail], limits=self.limits[can_fail])

    def part(self, free: Flags, values: Integers, rows: Flags | None = None) -> Self:
        """The program in the `free` variables, with the others at `values`, and only `rows` if given."""
        chosen, limits = (self.rows, self.limits) if rows is None else (self.rows[rows], self.limits[rows])
        fixed = np.where(free, 0, values)
        return type(self)(
            chosen[:, free],
            limits - chosen @ fixed,
            self.lower[free],
            self.upper[free],
            self.cost[free],
            self.owners[free],
            self.objective(fixed),
        ).without_idle_rows()

    def objective(self, values: Integers) -> int:
        return int(self.cost @ values) + self.offset

    def elastic(self, prices: Integers) -> Self:
        """The program with a further variable for each row that has a price, which may break the row."""
        soft = np.flatnonzero(prices)
        zeros = np.zeros(len(soft), dtype=np.int64)
        slack = csr_matrix((zeros - 1, (soft, np.arange(len(soft)))), (len(prices), len(soft)))
        return replace(
            self,
            rows=csr_matrix(hstack([self.rows, slack])),
            lower=np.concatenate([self.lower, zeros]),
            upper=np.concatenate([self.upper, zeros + ELASTIC]),
            cost=np.concatenate([self.cost, prices[soft]]),
            owners=np.concatenate([self.owners, np.full((len(soft), self.owners.shape[1]), -1)]),
        )

    def is_feasible(self, values: Integers) -> bool:
        return bool(np.all(self.rows @ values <= self.limits))

    def reduced_costs(self, duals: Reals) -> Reals:
        return np.asarray(self.cost + self.rows.T @ duals)

    def losses(self, duals: Reals, values: Integers) -> Reals:
        """Each variable's share in the distance from the bound of `duals` to the cost of `values`."""
        reduced = self.reduced_costs(duals)
        slack = duals * (self.limits - self.rows @ values) / np.maximum(np.diff(self.rows.indptr), 1)
        return np.asarray(
            reduced * (values - np.where(reduced < 0, self.upper, self.lower)) + self.pattern.T @ slack
        )

    def solve(
        self, budget: Budget, seconds: float = math.inf, at_most: int | None = None, first: bool = False
    ) -> Answer:
        """The integer optimum by CP-SAT among the solutions that cost `at_most` that, or only the `first`."""
        free = self.lower < self.upper
        part = self.part(free, self.lower)
        model = SatModel()
        variables = np.array(
            [model.integer(each) for each in zip(part.lower.tolist(), part.upper.tolist())], int
        )
        terms = list(zip(variables[part.rows.indices].tolist(), part.rows.data.tolist()))
        for (start, stop), limit in zip(pairwise(part.rows.indptr.tolist()), part.limits.tolist()):
            model.linear(terms[start:stop], (-HUGE, limit))
        model.minimise([*zip(variables.tolist(), part.cost.tolist()), (TRUE, part.offset)], at_most)
        answer = solve(model.cp, budget, seconds, stop_after_first_solution=first, **STRONG_LP)
        if answer.values is None:
            return answer
        values = self.lower.copy()
        values[free] = answer.values[1:]
        return replace(answer, values=values.tolist())
