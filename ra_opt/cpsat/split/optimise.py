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
from ra_opt.cpsat.split.matrix import Integers, Matrix, lp_seconds
from ra_opt.cpsat.split.model import Relaxation
from ra_opt.cpsat.split.naming import Naming
from ra_opt.cpsat.split.network import Network
from ra_opt.cpsat.split.operands import attach_operands
from ra_opt.cpsat.split.refine import Lessons
from ra_opt.cpsat.split.sharing import weaken
from ra_opt.cpsat.split.threads import Threads
from ra_opt.cpsat.split.windows import Windows
from ra_opt.search import Search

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

    def run(self) -> None:
        search, network, pins = self.search, Network(self.search.prices), 0
        self.lessons.foresee(network)
        while not search.finished:
            if len(self.lessons.pins) > pins:
                network, pins = Network(search.prices, self.lessons.pins), len(self.lessons.pins)
            model, known = self.lessons.relaxation(network), self.lessons.size
            matrix = Matrix.of(model.program)
            self.budget.charge(1e-5 * matrix.size)
            log("model", matrix.size, "traces", len(self.lessons.traces), "pins", pins, "dead", len(self.lessons.deadlocks))
            if lp_seconds(matrix.size) < self.budget.remaining / 3:
                self.solve_whole(model, matrix)
            else:
                self.solve_in_windows(model, matrix)
            if self.lessons.size == known:
                return

    def solve_whole(self, model: Relaxation, matrix: Matrix) -> None:
        search, known = self.search, self.lessons.size
        best = None
        if relaxed := matrix.relax(self.budget):
            solution, duals = relaxed
            search.raise_bound(math.ceil(matrix.bound(duals)))
            log("lp", matrix.bound(duals))
            if search.proved:
                return
            best = matrix.round(solution, self.budget, self.budget.remaining / 4)
            log("rounded", best is not None and matrix.cost @ best)
            if best is not None:
                self.name(model, best)
            if search.finished or self.lessons.size > known:
                return
        ceilings = [search.cost, None if best is None else int(matrix.cost @ best)]
        ceiling = min((each for each in ceilings if each is not None), default=None)
        if ceiling is None:
            answer = matrix.solve(self.budget)
            if answer.infeasible:
                raise Infeasible("its operands and live values do not fit, even with registers pooled")
            search.raise_bound(answer.bound)
        elif ceiling > search.bound:
            narrowed = matrix.within(duals, ceiling - 1) if relaxed else matrix
            answer = narrowed.solve(self.budget, self.budget.remaining - 1e-4 * matrix.size, ceiling - 1)
            search.raise_bound(ceiling if answer.infeasible else min(ceiling, answer.bound))
            log("cp", int((narrowed.lower < narrowed.upper).sum()), answer.infeasible, answer.bound, answer.values and matrix.cost @ answer.values)
        else:
            answer = None
        if answer and answer.values is not None:
            best = np.array(answer.values)
            self.name(model, best)
        for attempt in range(1, 4):
            if best is not None and not search.finished and self.lessons.size == known:
                self.name(model, best, attempt)

    def solve_in_windows(self, model: Relaxation, matrix: Matrix) -> None:
        search, budget = self.search, self.budget
        windows = Windows(matrix, search.prices, budget, self.chance)
        size = float(os.environ.get("W", 3000))
        values = windows.construct(size)
        log("constructed", values is not None and matrix.cost @ values)
        if values is not None:
            self.name(model, values)
        duals = matrix.duals
        while not search.finished:
            for duals in windows.ascend(duals, size):
                if search.finished:
                    break
            search.raise_bound(math.ceil(matrix.bound(duals)))
            log("ascended", matrix.bound(duals))
            if values is not None:
                for values in windows.improve(values, size):
                    if search.finished:
                        break
                log("improved", matrix.cost @ values)
                self.name(model, values)
            size *= 1.5

    def name(self, model: Relaxation, values: Integers, attempt: int = 0) -> None:
        if model.function.has_ranges or self.search.proved:
            return
        self.budget.charge(1e-5 * len(values))
        plan = Threads(model, values.tolist(), self.chance if attempt else None)
        attach_operands(plan)
        try:
            naming = Naming(plan, self.chance, 100 * 3**attempt)
        except GaveUp as e:
            log("gave up", e)
            return
        emitter = Emitter(plan)
        try:
            c = self.search.offer(emitter.run())
        except GaveUp as e:
            c = e
        log("named", c, "broken", {k: len(m.broken) for k, m in naming.mergers.items() if m.broken}, "crowd", naming.crowded, "cyc", len(emitter.cycles), "pins", len(plan.pins))
        self.lessons.learn(plan, naming, emitter)
