"""The steps of the main strategy: solve the relaxation, assign registers, add cuts, and go round again.

Each generator yields between its steps, and its caller ends it once the search is finished.
"""

import math
from collections.abc import Generator, Iterator

from ra_opt.search import Focus
from ra_opt.solvers.branching import BranchAndCut
from ra_opt.solvers.budget import Budget, OutOfTime
from ra_opt.solvers.matrix import Matrix, Reals
from ra_opt.solvers.pdhg import Pdhg, round_approximate
from ra_opt.solvers.simplex import lp_seconds
from ra_opt.split.model.network import Network
from ra_opt.split.search.master import SplitMaster

TO_BOUND = 2.5e-4
"""About the seconds that building and a useful first-order bound take, for each program point."""
TO_SOLUTION = 5e-4
"""The same up to an allocation, after rounding and register assignment."""
ROUNDING_STEPS = 1100
"""Rounding, register assignment and a repair of its worst loss take as long as so many first-order steps."""
QUICK_LP = 1.2
"""Where the simplex method should take longer than this, the first-order method goes first."""
LP_SHARE = 0.4
"""Of the time left, the most for one LP. It must leave time for its solution to be rounded and assigned."""
OVERDUE = 4
"""The simplex method gets so many times what it should take. Now and then it would take fifty times."""
SWEEP_SHARE = 0.25
"""Of the time left, the most for improving a solution by windows, before it is assigned."""
POOR = 0.02
"""A rounded solution that is farther than this from the bound is not worth assigning as it is."""
TRIAL_STEPS = 30
"""So many first-order steps show how long one takes on this machine."""
FEWEST_STEPS = 350
"""After fewer, rounding mostly fails, and its time is better spent on regions."""
FIRST_ORDER_STEPS = 750
"""After so many, the bound is mostly within 1% of the LP's, and the solution is fit to be rounded."""
WINDOW = 3000.0
"""How many variables a window has, to begin with."""
CARRIED = 0.25
"""Where a quick LP can give a new solution, the old is repaired only up to this share of it."""
GROSS = 0.15
"""Where assignment loses more than this share, cuts are added however far the solution is from its bound."""
ATTEMPTS = 8
"""How often an optimal solution is assigned at random, where its faults give no new cut."""

Multipliers = tuple[Matrix, Reals]
"""A program, and a dual value for each of its rows."""


def can_be_proved(network: Network, budget: Budget) -> bool:
    """Whether there is time for the simplex method, on the ten variables or so of each program point."""
    return lp_seconds(10 * len(network.points)) < max(QUICK_LP, LP_SHARE * budget.remaining)


def benders_rounds(master: SplitMaster) -> Iterator[None]:
    """It ends only where the relaxation is solved, and no new cut explains why its assignment costs more."""
    budget, approximated = master.budget, False
    while True:
        yield
        seconds = _expected(master, master.matrix)
        # A solution that was carried over may show further faults, for less time than the LP takes.
        patient = master.values is not None and seconds > master.seconds_to_build and _wants_cuts(master)
        if not master.solved and not patient:
            if (seconds > LP_SHARE * budget.remaining and master.matrix.bulk > 3 * WINDOW) or (
                seconds > QUICK_LP and not approximated
            ):
                yield from _by_first_order(master)
                approximated = _is_near(master)
            else:
                yield from _by_simplex(master, master.solver())
        for attempt in range(1, ATTEMPTS + 1 if master.solved else 0):
            master.separate()
            if master.stale or master.excess <= 0:
                break
            master.assign(attempt)
            yield
        if master.stale:
            if budget.remaining < 2 * master.seconds_to_build:
                raise OutOfTime
            master.rebuild(CARRIED if lp_seconds(master.matrix.bulk) < QUICK_LP else 1)
        elif master.solved:
            return


def _expected(master: SplitMaster, matrix: Matrix) -> float:
    """The seconds that the simplex method should take."""
    return master.lp_slowness * lp_seconds(matrix.bulk)


def _is_near(master: SplitMaster) -> bool:
    return master.search.bound > (1 - POOR) * master.ceiling


def _wants_cuts(master: SplitMaster) -> bool:
    """Whether there are new cuts against what assignment loses, and it is time to build them in.

    A proof needs the small ones anyway. Larger ones wait until it loses more than the relaxation leaves open.
    """
    if not master.has_time_to_rebuild:
        return False
    lost = min(master.excess, (master.search.cost or math.inf) - master.promise)
    at_leisure = not master.cut_pool.coarse and master.budget.remaining > 10 * master.seconds_to_build
    is_gross = at_leisure and GROSS * master.promise < master.excess < math.inf
    if is_gross or lost > master.promise - master.search.bound:
        master.separate()
    elif lost > 0 and at_leisure and _is_near(master):
        master.separate(strongest=0)
    return master.stale


def _by_simplex(
    master: SplitMaster, solver: BranchAndCut, multipliers: Multipliers | None = None
) -> Iterator[None]:
    """Until the relaxation is solved, or wants cuts. Each pass gets twice the time of the last.

    Windows need `multipliers` of the whole program, which a solver has only until it restarts.
    """
    unit = seconds = 0.1 + lp_seconds(solver.matrix.bulk) / 2
    window = WINDOW
    budget = master.budget
    with budget.holding_back(held := budget.left_after(1 + OVERDUE * _expected(master, solver.matrix))):
        solved = solver.solve_root()
    if not solved and held > 0 and budget.remaining < held + 0.1:
        master.lp_slowness *= 2 * OVERDUE
        return
    multipliers = yield from _at_the_root(master, solver, solved, multipliers)
    master.take(solver)
    yield
    while not (master.solved or _wants_cuts(master)):
        restarted = solver.restart()
        if not restarted and multipliers and master.values is not None and 2 * window < solver.matrix.size:
            master.adopt(master.improved(master.values, *multipliers, window, seconds))
            yield
            dual = master.bound_windows(*multipliers, window, 2 * seconds)
            window *= 2
            yield
            master.take(solver)
            if master.solved or _wants_cuts(master):
                return
            restarted = solver.restart(dual)
        if restarted:
            multipliers = yield from _at_the_root(master, solver, solver.solve_root(), multipliers)
            continue
        solver.branch(seconds)
        master.take(solver)
        yield
        if not master.solved and (solver.exhausted or seconds > 3 * unit):
            master.take(solver)
            solver.ask_cp_sat(seconds)
        seconds *= 2
        master.take(solver)
        yield


def _at_the_root(
    master: SplitMaster, solver: BranchAndCut, solved: bool, multipliers: Multipliers | None
) -> Generator[None, None, Multipliers | None]:
    """Work on the root, if it is `solved`, and on that of each restart. Return the latest multipliers."""
    while solved:
        master.take(solver)
        yield
        restarted, multipliers = _cut_and_dive(master, solver, multipliers)
        solved = restarted and solver.solve_root()
    return multipliers


def _cut_and_dive(
    master: SplitMaster, solver: BranchAndCut, multipliers: Multipliers | None
) -> tuple[bool, Multipliers | None]:
    """Whether the solver restarted on the way, and the latest multipliers.

    Cuts and dives cost far less once reduced costs have fixed most variables, so a restart comes first.
    """
    for step in None, lambda: solver.add_cuts(0.1 + lp_seconds(solver.matrix.bulk)), solver.dive:
        if step and not master.solved:
            step()
            master.take(solver)
        if solver.root and solver.matrix.size == master.matrix.size:
            multipliers = solver.matrix, solver.root.duals
        if master.solved or (step == solver.dive and _wants_cuts(master)):
            break
        if solver.restart():
            return True, multipliers
    return False, multipliers


def _by_first_order(master: SplitMaster) -> Iterator[None]:
    """Until the relaxation is solved, or wants cuts. The simplex method takes over once it can."""
    search, budget, matrix, window = master.search, master.budget, master.matrix, WINDOW
    pdhg = Pdhg(matrix, list(map(search.prices.block_weight, range(len(search.prices.function.blocks)))))
    rounded = 0.0  # From so many steps on, the solution has changed enough to be rounded again.
    while not master.solved:
        pdhg.advance(budget, 0 if pdhg.steps else TRIAL_STEPS, math.inf)
        # Where only the bound is wanted, a solution is of no use without time for windows as well.
        rounding = ROUNDING_STEPS * pdhg.seconds_per_step * (1 if master.cut_pool.restricted else 3)
        too_late = budget.remaining < rounding + max(0, FEWEST_STEPS - pdhg.steps) * pdhg.seconds_per_step
        if too_late and master.values is None and master.search.only_allocates:
            raise OutOfTime
        # The first solution is worth more than a closer bound, so the time for rounding it is kept.
        spare = budget.remaining - rounding if master.values is None and not too_late else 0
        pdhg.advance(budget, FIRST_ORDER_STEPS - TRIAL_STEPS, max(spare, LP_SHARE * budget.remaining))
        search.raise_bound(pdhg.bound)
        again = pdhg.steps > rounded and search.focus is not Focus.BOUND
        if (master.values is None or again) and not too_late and budget.remaining > rounding / 2:
            values = round_approximate(pdhg, budget)
            if values is not None and matrix.objective(values) > (1 + POOR) * search.bound:
                values = master.improved(values, matrix, pdhg.duals, window, SWEEP_SHARE * budget.remaining)
            master.adopt(values)
            rounded = 2.5 * pdhg.steps
        yield
        if master.values is None:
            continue
        if _wants_cuts(master):
            return
        # The simplex method shows no bound until it ends, so a wide gap first gets as long of these steps.
        is_ripe = _is_near(master) or pdhg.steps * pdhg.seconds_per_step > _expected(master, matrix)
        if is_ripe and _expected(master, matrix) < SWEEP_SHARE * budget.remaining:
            yield from _by_simplex(master, master.solver())
            return
        if search.focus is not Focus.BOUND:
            master.adopt(
                master.improved(master.values, matrix, pdhg.duals, window, SWEEP_SHARE * budget.remaining)
            )
            yield
        if search.focus is not Focus.ALLOCATION:
            dual = master.bound_windows(matrix, pdhg.duals, window, SWEEP_SHARE * budget.remaining)
            yield
            if master.solved or _wants_cuts(master):
                return
            (solver := master.solver()).restart(dual)
            master.take(solver)
            if (
                is_ripe
                and _expected(master, solver.matrix) < LP_SHARE * budget.remaining
                and not master.solved
            ):
                yield from _by_simplex(master, solver, (matrix, pdhg.duals))
                return
        window *= 2
