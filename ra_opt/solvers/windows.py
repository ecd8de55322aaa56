"""Integer bounds on a large program, from windows of it: a Lagrangian relaxation with integer subproblems.

A window is a set of variables. The rows that lie within it are kept, and every other row is priced by its
multiplier, as in `Lagrangian`. What is left is a small integer program. By as much as its optimum exceeds
the window's share of the Lagrangian bound, that bound may be raised. Windows that share no variable share no
row either, so their gains add up.

Some variables are in rows everywhere, and are *shared*. Each window gets a copy of such a one, at the price
that the window's own rows put on it, which is Lagrangian decomposition.
"""

from dataclasses import replace

import numpy as np

from ra_opt.solvers.branching import solve_program
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.cpsat import LARGEST_SUM
from ra_opt.solvers.lagrangian import Lagrangian, exact_dot
from ra_opt.solvers.matrix import Flags, Integers, Matrix, Reals

PLACES = 8
"""The binary places of the multipliers. More would only make the windows' costs larger."""


class WindowBound:
    def __init__(self, matrix: Matrix, duals: Reals) -> None:
        self.dual = Lagrangian.of(matrix, duals, PLACES)
        """Its value includes the gains of the windows so far."""
        self.taken = np.zeros(matrix.size, dtype=bool)
        self.kept = np.zeros(len(matrix.limits), dtype=bool)
        """The variables and the rows that no further window may have."""

    @property
    def bound(self) -> int:
        return self.dual.bound

    @property
    def outside(self) -> Lagrangian:
        """What is left for reduced-cost fixing: the gains have used up the terms within the windows."""
        dual = self.dual
        return replace(
            dual, multipliers=dual.multipliers * ~self.kept, reduced_costs=dual.reduced_costs * ~self.taken
        )

    def add(self, window: Flags, shared: Flags, known: Integers, budget: Budget, seconds: float) -> Integers:
        """Raise the bound by what is proved in `seconds` of the part of `window` that is not yet taken.

        Return the solution `known`, changed to the window's best. That may break a row that was only priced.
        """
        matrix, dual = self.dual.matrix, self.dual
        window = window & ~self.taken & ~shared
        inside = (matrix.pattern @ ~(window | shared) == 0) & (matrix.pattern @ window > 0) & ~self.kept
        free = window | (matrix.pattern.T @ inside > 0)
        multipliers, reduced = dual.multipliers * inside, dual.reduced_costs * window
        share = exact_dot(reduced, np.where(reduced < 0, matrix.upper, matrix.lower))
        share -= exact_dot(multipliers, matrix.limits)
        # Its objective is what the window adds to the Lagrangian bound, which is never negative.
        priced = replace(matrix, cost=reduced - matrix.rows.T @ multipliers, offset=-share)
        part = priced.part(free, np.zeros_like(known), inside)
        budget.charge(5e-7 * matrix.bulk)
        if not part.is_countable or abs(share) > LARGEST_SUM:
            return known
        solver = solve_program(part, budget, seconds / 4, known[free])
        if solver.root and solver.bound < solver.cutoff:
            solver.ask_cp_sat(3 * seconds / 4)
        if 0 < solver.bound < np.inf:
            self.dual = replace(dual, value=dual.value + int(solver.bound))
            self.taken, self.kept = self.taken | window, self.kept | inside
        values = known.copy()
        values[free] = known[free] if solver.best is None else solver.best
        return values
