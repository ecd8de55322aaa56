"""Solve the relaxation, name its solution, and let it learn from the difference, until the two meet."""

import os
import random
import time
from collections.abc import Sequence

from ra_ir.errors import GaveUp, Infeasible
from ra_opt.cpsat.solver import STRONG_LP, solve
from ra_opt.cpsat.split.emit import Emitter
from ra_opt.cpsat.split.model import Relaxation
from ra_opt.cpsat.split.naming import Naming
from ra_opt.cpsat.split.network import Network
from ra_opt.cpsat.split.operands import attach_operands
from ra_opt.cpsat.split.refine import Lessons
from ra_opt.cpsat.split.threads import Threads
from ra_opt.search import Search

DEBUG = os.environ.get("DBG")


def optimise_split(search: Search) -> None:
    lessons, chance = Lessons(), random.Random(search.budget.seed)
    stuck = 0
    while not search.finished and stuck < 3:
        model = lessons.relaxation(Network(search.prices, lessons.pins))
        t = time.process_time()
        answer = solve(model.program.to_cp_sat(), search.budget, **STRONG_LP, random_seed=stuck)
        if answer.infeasible:
            raise Infeasible("no")
        search.raise_bound(answer.bound)
        if DEBUG:
            print(" bound", answer.bound, len(model.program.upper), f"{time.process_time() - t:.2f}s")
        if answer.values is None or search.proved or search.prices.function.has_ranges:
            return
        size = lessons.size
        _name(search, model, answer.values, lessons, chance)
        stuck += lessons.size == size


def _name(search: Search, model: Relaxation, values: Sequence[int], lessons: Lessons, chance: random.Random) -> None:
    plan = Threads(model, values)
    attach_operands(plan)
    try:
        naming = Naming(plan, chance, 100)
    except GaveUp:
        return
    emitter = Emitter(plan)
    try:
        c = search.offer(emitter.run())
    except GaveUp:
        c = None
    lessons.learn(plan, naming, emitter)
    if DEBUG:
        print("  named", c, "overl", len(naming.overlaps), "crowd", naming.crowded, "cyc", len(emitter.cycles), "| pins", len(lessons.pins), "traces", len(lessons.traces), "cycles", len(lessons.cycles))
