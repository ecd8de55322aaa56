"""The split optimiser against brute force and the checker, with no heuristic to start from."""

import pytest

from ra_heuristic import ALLOCATORS
from ra_ir.cost import Prices, cost
from ra_ir.errors import GaveUp, Infeasible
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget
from ra_opt.split import optimise_split
from ra_opt.split.search import schedule
from support.brute_force import TooLarge, split_optimum
from support.cases import case
from support.generate import random_function
from support.interpret import computes_the_same
from support.properties import Depth


def is_feasible(prices):
    try:
        return bool(ALLOCATORS["irc"].run(prices))
    except GaveUp:
        return False


def solved(prices):
    search = Search(prices, Budget(0.5, deterministic=True))
    optimise_split(search)
    return search


def test_tiny_functions_have_the_optimum_of_brute_force():
    """Brute force is exact where the stack is bounded. A bound may stay short of a scratch register."""
    compared = met = proved = 0
    for seed in range(3000, 3240, 3):
        prices = case(seed, Depth.PROOFS)
        try:
            least, _ = split_optimum(prices) or (None, None)
        except (TooLarge, GaveUp):
            continue
        try:
            search = solved(prices)
        except Infeasible:
            assert least is None, seed
            continue
        if least is None:
            assert search.cost is None, seed
        elif not prices.function.has_ranges:
            assert search.bound <= least <= (least if search.cost is None else search.cost), seed
            compared, met, proved = compared + 1, met + (search.cost == least), proved + search.proved
    assert met >= proved >= 0.75 * compared >= 20


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_functions_compute_the_same_and_keep_to_their_bounds(first):
    allocated = 0
    for seed in range(first, first + 20):
        prices = Prices(random_function(seed, ranges=False, concat=False, bounded_stack=False))
        try:
            heuristic = cost(prices, ALLOCATORS["irc"].run(prices))
        except GaveUp:
            continue
        search = solved(prices)
        assert search.bound <= heuristic, seed
        if search.allocation:
            assert computes_the_same(prices.function, search.allocation), seed
            allocated += 1
    assert allocated >= 10


def test_a_contracted_relaxation_allocates_and_passes_on_no_bound_of_its_own(monkeypatch):
    functions = (random_function(seed, ranges=False, concat=False, blocks=(4, 6)) for seed in range(9))
    known = [(prices, solved(prices)) for prices in map(Prices, functions) if is_feasible(prices)]
    monkeypatch.setattr(schedule, "CONTRACTED_FROM", 0)
    for prices, whole in known:
        search = solved(prices)
        assert search.bound <= whole.cost and computes_the_same(prices.function, search.allocation)
    assert len(known) >= 5


def test_lanes_of_ranges_move_freely_between_instructions():
    better = 0
    for seed in range(80):
        prices = Prices(random_function(seed, ranges=True, bounded_stack=False))
        try:
            start = ALLOCATORS["irc"].run(prices)
        except GaveUp:
            continue
        search = Search(prices, Budget(0.2, deterministic=True))
        heuristic = search.offer(start)
        if prices.function.has_ranges:
            optimise_split(search)
            assert computes_the_same(prices.function, search.allocation), seed
            better += search.cost < heuristic
    assert better >= 10
