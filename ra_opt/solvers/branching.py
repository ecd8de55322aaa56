"""Branch and cut on the simplex method, with the bound of every node proved by `Lagrangian`.

The LPs here are nearly integral, so a few rounds of cuts and a few dozen nodes mostly suffice, and each LP
starts from the last basis. The open node with the least bound goes first, so that the bound rises all the
time. Branching is by pseudo-costs, which strong branching measures when a variable is first a candidate.
"""

import heapq
import math
from dataclasses import dataclass, field, replace

import numpy as np

from ra_opt.solvers.budget import Budget
from ra_opt.solvers.gomory import gomory_cuts
from ra_opt.solvers.lagrangian import Lagrangian
from ra_opt.solvers.matrix import Integers, Matrix, Reals
from ra_opt.solvers.presolve import presolve
from ra_opt.solvers.simplex import Simplex, Vertex, first_of_each
from ra_opt.solvers.substitution import Substitution

CUTS = 60
"""How many Chvátal-Gomory cuts one round adds, at most."""
STALLS = 4
"""After so many rounds of cuts in a row that hardly raise the bound, branching takes over."""
SHRINKS_TO = 0.7
"""A restart is worth its new LP if at most this share of the variables is left."""
CANDIDATES = 3
"""How many variables strong branching measures at one node, at most."""
Limits = tuple[tuple[int, int, int], ...]
"""Variables, each with its lower and its upper bound."""


@dataclass(order=True)
class _Subproblem:
    bound: int
    height: int
    """Minus its depth. Of equal bounds the deepest goes first, which leads to a solution."""
    limits: Limits = field(compare=False)
    fractional: Integers = field(compare=False)
    values: Reals = field(compare=False)
    """Those of the `fractional` variables, in the optimum of its LP."""
    stakes: Reals = field(compare=False)
    """For each of them, a guess at how much depends on it."""


class BranchAndCut:
    """The steps are `solve_root` and then, in any order, `add_cuts`, `dive`, `branch` and `restart`."""

    def __init__(self, matrix: Matrix, budget: Budget, cutoff: float = math.inf) -> None:
        self.simplex, self.budget = Simplex(matrix, budget), budget
        self.cutoff = cutoff
        """Only solutions that cost less are sought. The caller may lower it at any time."""
        self.best: Integers | None = None
        self.root: Vertex | None = None
        self._reductions: list[Substitution] = []
        self._root_bound = self._undecided = -math.inf
        """The least bound of a subproblem that the LP solver has left without a verdict."""
        self._floor = -math.inf
        """What CP-SAT has proved."""
        self._open: list[_Subproblem] = []
        self._gains: dict[int, tuple[float, float]] = {}
        """By how much branching on a variable raised the bound, downwards and upwards, for each unit."""

    @property
    def matrix(self) -> Matrix:
        """The program, with the cuts, and as restarts have reduced it."""
        return self.simplex.matrix

    @property
    def bound(self) -> float:
        """An integer that no solution costs less than, unless it is infinite."""
        return min(
            self.cutoff, max(self._floor, min([self._undecided, *(each.bound for each in self._open[:1])]))
        )

    @property
    def exhausted(self) -> bool:
        """Whether no more branching can raise the bound."""
        return not self._open or self.bound >= self.cutoff or self._open[0].bound >= self._undecided

    def solve_root(self) -> bool:
        """False if the LP has no solution, or none is found in time."""
        if vertex := self.simplex.solve():
            root = self._subproblem((), self.matrix, vertex, self._root_bound)
            self.root, self._root_bound, self._undecided, self._open = vertex, root.bound, math.inf, []
            self._keep(root)
        return vertex is not None

    def add_cuts(self, seconds: float) -> None:
        """Cut off one optimum of the root after another. This forgets any branching so far."""
        until, stalls, first = self.budget.left_after(seconds), 0, self._root_bound
        while self.root and not self.exhausted and stalls < STALLS and self.budget.remaining > until:
            before = self._root_bound
            found = (gomory_cuts(self.matrix, self.root.solution, prime, CUTS) for prime in (2, 3, 5))
            self.budget.charge(0.002 + 1e-6 * self.matrix.bulk)
            if (cuts := next((each for each in found if len(each[1])), None)) is None:
                return
            self.simplex.add_rows(*cuts)
            self.root = self.root._replace(duals=np.pad(self.root.duals, (0, len(cuts[1]))))
            if not self.solve_root():
                return
            stalls = 0 if 20 * (self._root_bound - before) > before - first else stalls + 1

    def restart(self, dual: Lagrangian | None = None) -> bool:
        """Begin again, if reduced costs leave a much smaller program. `solve_root` comes next.

        They are the root's, or those of a `dual` of the program as it was given, with any cuts.
        """
        earlier = [] if dual else self._reductions
        if self.cutoff == math.inf or (dual is None and (self.root is None or self.exhausted)):
            return False
        if dual is None and self.root:
            dual = Lagrangian.of(self.matrix, self.root.duals)
        assert dual is not None
        self.budget.charge(3e-6 * dual.matrix.bulk)
        reduced = presolve(dual.within(int(self.cutoff) - 1))
        if reduced is None:
            self._open, self._undecided = [], math.inf
        if reduced is None or not 0 < reduced.matrix.size <= SHRINKS_TO * self.matrix.size:
            return False
        self._root_bound = self._undecided = max(self.bound, dual.bound)
        self.simplex, self.root, self._open, self._gains = Simplex(reduced.matrix, self.budget), None, [], {}
        self._reductions = [*earlier, reduced]
        return True

    def ask_cp_sat(self, seconds: float) -> None:
        """It learns clauses, and also settles what the LP solver has left undecided."""
        if self.cutoff == math.inf:
            answer = self.matrix.solve(self.budget, seconds)
        else:
            at_most = int(self.cutoff) - 1
            matrix = Lagrangian.of(self.matrix, self.root.duals).within(at_most) if self.root else self.matrix
            answer = matrix.solve(self.budget, seconds, at_most)
        self._floor = max(self._floor, self.cutoff if answer.infeasible else min(self.cutoff, answer.bound))
        if answer.values is not None:
            self.offer(np.array(answer.values))

    def dive(self) -> None:
        if self.root and not self.exhausted and (found := self.simplex.dive(self.root)) is not None:
            self.offer(found)

    def branch(self, seconds: float) -> None:
        until = self.budget.left_after(seconds)
        while not self.exhausted and self.budget.remaining > until:
            parent = heapq.heappop(self._open)
            if (children := self._children(parent)) is None:
                self._undecided = min(self._undecided, parent.bound)
            for child in children or ():
                self._keep(child)

    def offer(self, values: Integers) -> None:
        if (cost := self.matrix.objective(values)) < self.cutoff and self.matrix.is_feasible(values):
            for reduction in reversed(self._reductions):
                values = reduction.restored(values)
            self.best, self.cutoff = values, cost

    def _keep(self, subproblem: _Subproblem) -> None:
        if subproblem.bound < self.cutoff:
            if len(subproblem.fractional):
                heapq.heappush(self._open, subproblem)
            else:
                self._undecided = min(self._undecided, subproblem.bound)

    def _children(self, parent: _Subproblem) -> list[_Subproblem] | None:
        """The two children by the best variable. None if the LP solver fails."""
        value = dict(zip(parent.fractional.tolist(), parent.values.tolist()))
        shares = np.minimum(parent.values % 1, -parent.values % 1)
        ranked = parent.fractional[np.argsort(-parent.stakes * shares)]
        unknown = ranked[[each not in self._gains for each in ranked.tolist()]]

        def score(variable: int) -> float:
            down, up = self._gains[variable]
            return float((down * (value[variable] % 1) + 0.1) * (up * (-value[variable] % 1) + 0.1))

        measured = {}
        for variable in first_of_each(unknown, self.matrix.items)[:CANDIDATES].tolist():
            children = measured[variable] = self._branch_on(parent, variable, value[variable])
            if children is None or any(each.bound >= self.cutoff for each in children):
                return children
        best = max((each for each in value if each in self._gains), key=score)
        return measured.get(best) or self._branch_on(parent, best, value[best])

    def _branch_on(self, parent: _Subproblem, variable: int, value: float) -> list[_Subproblem] | None:
        around = self._restricted(parent.limits)
        lower, upper, below = int(around.lower[variable]), int(around.upper[variable]), math.floor(value)
        children = []
        for limit, direction in ((variable, lower, below), -1), ((variable, below + 1, upper), 1):
            limits = (*parent.limits, limit)
            matrix = self._restricted(limits)
            if vertex := self.simplex.solve(matrix):
                children.append(self._subproblem(limits, matrix, vertex, parent.bound))
            elif (bound := self._refute(around, matrix, variable, direction)) >= self.cutoff:
                children.append(replace(parent, bound=int(bound)))
            else:
                return None
        down, up = (min(each.bound, self.cutoff) - parent.bound for each in children)
        self._gains[variable] = down / (value - below), up / (below + 1 - value)
        return children

    def _refute(self, parent: Matrix, child: Matrix, variable: int, direction: int) -> float:
        """A bound for a child whose LP has no solution.

        The solver's word is no proof. But if the parent's LP is paid enough to push the variable towards the
        child's range, and still cannot get it there, its multipliers prove a bound above the cutoff.
        """
        if self.cutoff == math.inf:
            return -math.inf
        vertex = self.simplex.pushed(parent, variable, -direction * 1000 * (self.cutoff - self._root_bound))
        return Lagrangian.of(child, vertex.duals).bound if vertex else -math.inf

    def _restricted(self, limits: Limits) -> Matrix:
        lower, upper = self.matrix.lower.copy(), self.matrix.upper.copy()
        for variable, least, most in limits:
            lower[variable], upper[variable] = least, most
        return self.matrix.between(lower, upper)

    def _subproblem(self, limits: Limits, matrix: Matrix, vertex: Vertex, known: float) -> _Subproblem:
        fractional = np.flatnonzero(vertex.fractions)
        self.offer(vertex.nearest)
        bound = int(max(known, Lagrangian.of(matrix, vertex.duals).bound))
        stakes = self.simplex.stakes(vertex)[fractional]
        return _Subproblem(bound, -len(limits), limits, fractional, vertex.solution[fractional], stakes)


def solve_program(matrix: Matrix, budget: Budget, seconds: float, known: Integers) -> BranchAndCut:
    """All steps in turn, for a small program. The LP and a dive come on top of `seconds`.

    If `known` is a solution, then `best` is no worse.
    """
    solver = BranchAndCut(matrix, budget)
    solver.offer(known)
    until = budget.remaining - seconds
    if solver.solve_root():
        solver.add_cuts(seconds / 3)
        solver.dive()
        if seconds > 0 and solver.restart() and solver.solve_root():
            solver.add_cuts(seconds / 3)
        solver.branch(budget.remaining - until)
    return solver
