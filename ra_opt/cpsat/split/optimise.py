"""Solve the relaxation, name its solution, and let it learn from the difference, until the two meet."""

import math
import os
import random
import time
from dataclasses import replace

import numpy as np

from ra_ir.cost import Prices
from ra_ir.errors import GaveUp, Infeasible
from ra_opt.cpsat.split.emit import Emitter
from ra_opt.cpsat.split.matrix import Integers, Matrix, Reals
from ra_opt.cpsat.split.simplex import Simplex, lp_seconds
from ra_opt.cpsat.split.model import Relaxation
from ra_opt.cpsat.split.naming import Naming
from ra_opt.cpsat.split.network import Network
from ra_opt.cpsat.split.operands import attach_operands
from ra_opt.cpsat.split.refine import Lessons
from ra_opt.cpsat.split.routing import route
from ra_opt.cpsat.split.sharing import weaken
from ra_opt.cpsat.split.threads import Threads
from ra_opt.cpsat.split.first_order import FirstOrder
from ra_opt.cpsat.split.neighbourhoods import carry_over, round_rough, round_vertex, solve_part, windows
from ra_opt.search import Search

SMALL = 9000
"""Up to so many variables, the simplex method is the quicker way to a first solution."""
WINDOW = 2500.0
"""How many variables are solved anew at a time, to begin with."""
FAR = 0.005
"""At a smaller gap, CP-SAT does better with the whole function than windows do."""
BUILDING = 1.6e-5
"""The seconds that building the relaxation takes for each variable."""
DEBUG = os.environ.get("DBG")


def log(*a):
    if DEBUG:
        print(f"  {time.process_time():.2f}", *a, flush=True)


def optimise_split(search: Search) -> None:
    """Raise the search's bound, and offer it allocations unless the function has ranges."""
    function, budget = search.prices.function, search.budget
    weaker = weaken(function)
    if weaker is function:
        _Optimiser(search).run()
        return
    log("WEAKER")

    def pass_allocation(inner: Search) -> None:
        if inner.allocation:
            search.offer(inner.allocation)

    if not function.has_ranges:
        share = replace(budget, seconds=budget.seconds - budget.remaining / 3)
        _Optimiser(Search(search.prices, share, pass_allocation)).run()
        budget.work = share.work
    _Optimiser(Search(Prices(weaker, search.prices.objective), budget, lambda inner: search.raise_bound(inner.bound))).run()


class _Optimiser:
    def __init__(self, search: Search) -> None:
        self.search, self.budget = search, search.budget
        self.lessons, self.chance = Lessons(), random.Random(search.budget.seed)
        self.network = Network(search.prices)
        self.lessons.foresee(self.network)
        self.values: Integers | None = None
        """The best solution of the relaxation as it stands."""
        self.build()

    def build(self) -> None:
        if self.lessons.pins != self.network.pins:
            self.network = Network(self.search.prices, self.lessons.pins)
        self.model = self.lessons.relaxation(self.network)
        self.matrix = Matrix.of(self.model.program)
        self.budget.charge(BUILDING * self.matrix.size)
        log("model", self.matrix.size, "traces", len(self.lessons.traces), "pins", len(self.lessons.pins), "dead", len(self.lessons.deadlocks))

    @property
    def ceiling(self) -> int | None:
        """What the optimum of the relaxation is known not to exceed."""
        costs = [self.search.cost, None if self.values is None else int(self.matrix.cost @ self.values)]
        return min((each for each in costs if each is not None), default=None)

    @property
    def gap(self) -> float:
        return 1 - self.search.bound / ceiling if (ceiling := self.ceiling) else 0

    def run(self) -> None:
        rough = self.solve_roughly() if self.matrix.size > SMALL else None
        window = WINDOW
        while not self.search.finished:
            if self.ceiling == self.search.bound and self.values is not None:
                if not self.look_for_better_names():
                    return
            elif rough is None or lp_seconds(self.matrix.size) < self.budget.remaining / 3:
                if not self.solve_exactly():
                    return
            else:
                rough.advance(self.budget, 1000, self.budget.remaining / 4)
                self.search.raise_bound(math.ceil(rough.bound))
                log("rough", rough.steps, rough.bound)
                if self.values is None:
                    self.adopt(round_rough(rough, self.budget) if rough.matrix is self.matrix else None)
                elif not self.improve(rough.matrix, rough.duals, window):
                    window *= 1.5

    def solve_roughly(self) -> FirstOrder:
        rough = FirstOrder(self.matrix, self.search.prices)
        rough.advance(self.budget, 1000, self.budget.remaining / 3)
        self.search.raise_bound(math.ceil(rough.bound))
        log("rough", rough.steps, rough.bound)
        self.adopt(round_rough(rough, self.budget))
        return rough

    def solve_exactly(self) -> bool:
        """Raise the bound to the relaxation's optimum, or find a better solution. False if neither is possible."""
        search, matrix = self.search, self.matrix
        relaxed = Simplex(matrix, self.budget).solve()
        if relaxed:
            duals = relaxed.duals
            search.raise_bound(math.ceil(matrix.bound(duals)))
            log("lp", matrix.bound(duals))
            if self.ceiling != search.bound or (self.values is None and not search.proved):
                self.adopt(round_vertex(matrix, relaxed, self.budget))
            window, until = WINDOW, self.budget.remaining / 2
            while self.matrix is matrix and self.gap > FAR and 2 * window < matrix.size and self.budget.remaining > until:
                window *= 1 if self.improve(matrix, duals, window) else 2
        ceiling = self.ceiling
        if search.finished or (ceiling == search.bound and self.values is not None):
            return True
        if self.matrix is not matrix:
            return True
        if ceiling is None:
            answer = matrix.solve(self.budget)
            if answer.infeasible:
                raise Infeasible("its operands and live values do not fit, even with registers pooled")
            search.raise_bound(answer.bound)
        else:
            narrowed = matrix.within(relaxed[1], ceiling - 1) if relaxed else matrix
            answer = narrowed.solve(self.budget, self.budget.remaining - 2 * BUILDING * matrix.size, ceiling - 1)
            search.raise_bound(ceiling if answer.infeasible else min(ceiling, answer.bound))
            log("cp", int((narrowed.lower < narrowed.upper).sum()), answer.infeasible, answer.bound, answer.values and matrix.cost @ answer.values)
        self.adopt(None if answer.values is None else np.array(answer.values))
        return answer.infeasible or answer.optimal

    def improve(self, priced: Matrix, duals: Reals, size: float) -> bool:
        """Solve anew, window by window, where the solution is farthest from the bound that `duals` prove."""
        matrix, values = self.matrix, self.values
        if values is None:
            return False
        _, source, target = np.intersect1d(matrix.keys, priced.keys, return_indices=True)
        seen, losses = priced.lower.copy(), np.zeros(matrix.size)
        seen[target] = values[source]
        losses[source] = np.maximum(priced.losses(duals, seen)[target], 0)
        until = self.budget.remaining * 0.6
        for free in windows(matrix, self.network.function, losses, size, self.chance):
            if self.budget.remaining < until:
                break
            found = solve_part(matrix, free, values, self.budget, size / 5000)
            values = found if found is not None and matrix.cost @ found < matrix.cost @ values else values
        log("improved", size, matrix.cost @ values)
        return self.adopt(values)

    def adopt(self, values: Integers | None) -> bool:
        """Name a better solution. Learn from what that costs, mend the solution, and name it again."""
        log("adopt", values is not None and self.matrix.cost @ values)
        if values is None or (self.values is not None and self.matrix.cost @ values >= self.matrix.cost @ self.values):
            return False
        self.values = values
        while self.values is not None and self.name(self.values):
            if not self.learn():
                break
        return True

    def learn(self) -> bool:
        """Build the relaxation with its new lessons, and carry the solution over, if there is time."""
        if self.search.finished or self.budget.remaining < 2 * BUILDING * self.matrix.size:
            return False
        matrix, values = self.matrix, self.values
        assert values is not None
        self.build()
        self.values = carry_over(matrix, values, self.matrix, self.budget)
        log("carried", self.values is not None and self.matrix.cost @ self.values)
        return True

    def look_for_better_names(self) -> bool:
        """The solution is optimal, but its names cost more. True if trying again taught something."""
        for attempt in range(1, 4):
            if self.values is not None and not self.search.finished and self.name(self.values, attempt):
                while self.learn() and self.values is not None and self.name(self.values):
                    pass
                return True
        return False

    def name(self, values: Integers, attempt: int = 0) -> bool:
        """Offer the allocation that a solution stands for. True if it cost more, and there was a lesson in that."""
        if self.network.function.has_ranges or self.search.proved:
            return False
        self.budget.charge(1e-5 * len(values))
        plan = Threads(self.model, values.tolist(), self.chance if attempt else None)
        attach_operands(plan)
        route(plan)
        try:
            naming = Naming(plan, self.chance, 100 * 3**attempt)
        except GaveUp as e:
            log("gave up", e)
            return False
        emitter, known = Emitter(plan), self.lessons.size
        try:
            c = self.search.offer(emitter.run())
        except GaveUp as e:
            c = e
        log("named", c, "broken", {k: len(m.broken) for k, m in naming.mergers.items() if m.broken}, "crowd", naming.crowded, "cyc", len(emitter.cycles), "pins", len(plan.pins))
        if isinstance(c, int) and c <= self.matrix.cost @ values:
            return False
        self.lessons.learn(plan, naming, emitter)
        return self.lessons.size > known
