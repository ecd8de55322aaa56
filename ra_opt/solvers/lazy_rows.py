"""Branch and cut on a program of which most rows are unknown until a solution breaks them.

Whatever rows are known so far, they relax the whole program, so every bound holds. A solution is taken only
if it breaks none. New rows go to the root, and branching starts afresh from the bound that it had reached.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_matrix

from ra_opt.solvers.branching import BranchAndCut
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.lagrangian import Lagrangian
from ra_opt.solvers.matrix import Integers, Matrix, Reals

Rows = tuple[csr_matrix, Integers]
"""Rows, and their limits."""
ROUNDS, DIVES = 20, 2
"""How often the root's LP, and a dive, take in new rows and try again, at most."""


class LazyBranchAndCut(BranchAndCut):
    def __init__(
        self, matrix: Matrix, budget: Budget, cutoff: float, broken_by: Callable[[Reals], Rows | None]
    ) -> None:
        """`broken_by` must find rows against any integer point that breaks some, and may against others."""
        super().__init__(matrix, budget, cutoff)
        self._broken_by, self._pending = broken_by, list[Rows]()
        self._offset, self._step = matrix.offset, int(np.gcd.reduce(matrix.cost)) or 1

    @property
    def bound(self) -> float:
        """It is rounded up to a cost that a solution can have, since these LPs have many small fractions."""
        if math.isinf(bound := super().bound):
            return bound
        return min(self.cutoff, bound + (self._offset - int(bound)) % self._step)

    @property
    def exhausted(self) -> bool:
        return bool(self._pending) or super().exhausted

    def offer(self, values: Integers) -> None:
        is_better = self.matrix.objective(values) < self.cutoff and self.matrix.is_feasible(values)
        if is_better and not self._separate(values.astype(float)):
            super().offer(values)

    def solve_root(self) -> bool:
        for _ in range(ROUNDS):
            self._take_in_rows()
            if not super().solve_root():
                return False
            assert self.root is not None
            is_settled = self.bound >= self.cutoff
            if is_settled or not (self._pending or self._separate(self.root.solution)):
                break
        return True

    def dive(self) -> None:
        for _ in range(DIVES):
            if self._pending and not self.solve_root():
                return
            super().dive()
            if not self._pending:
                return

    def branch(self, seconds: float) -> None:
        until = self.budget.left_after(seconds)
        super().branch(seconds)
        while self._pending and self.solve_root():
            self.add_cuts((self.budget.remaining - until) / 2)
            super().branch(self.budget.remaining - until)
            if self.budget.remaining <= until:
                return

    def restart(self, dual: Lagrangian | None = None) -> bool:
        return not self._pending and super().restart(dual)

    def _separate(self, point: Reals) -> bool:
        for reduction in reversed(self._reductions):
            point = reduction.change @ point + reduction.shift
        if (found := self._broken_by(point)) is not None:
            for reduction in self._reductions:
                found = reduction.of_rows(*found)
            self._pending.append(found)
        return found is not None

    def _take_in_rows(self) -> None:
        if self._pending and self.bound < self.cutoff:
            self._root_bound = max(self._root_bound, self.bound)
        while self._pending:
            rows, limits = self._pending.pop()
            self.simplex.add_rows(rows, limits)
            if self.root:
                self.root = self.root._replace(duals=np.pad(self.root.duals, (0, len(limits))))
