"""The parts that serve functions too large for the simplex method, tried on one that it can still solve."""

import numpy as np
import pytest

import ra_opt
from ra_heuristic import ALLOCATORS
from ra_ir.cost import Prices, cost
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.lagrangian import Lagrangian
from ra_opt.solvers.pdhg import Pdhg, round_approximate
from ra_opt.solvers.rounding import carry_over
from ra_opt.solvers.simplex import Simplex
from ra_opt.split import optimise_split
from ra_opt.split.model.network import Network
from ra_opt.split.model.refinement import Refinement
from ra_opt.split.model.relaxation import Relaxation
from ra_opt.split.search import rounds, schedule
from support.snippets import function


def budget():
    return Budget(5, deterministic=True)


@pytest.fixture(scope="module")
def prices(examples):
    return Prices(*ra_opt.load(examples / "filter.mir"))


@pytest.fixture(scope="module")
def matrix(prices):
    return Relaxation(Network(prices), budget(), Refinement()).program.finish().matrix


@pytest.fixture(scope="module")
def pdhg(prices, matrix):
    method = Pdhg(matrix, [block.frequency for block in prices.function.blocks])
    method.advance(budget(), 3000, 5)
    return method


def test_the_first_order_bound_comes_near_the_lp_and_stays_below(matrix, pdhg):
    least = matrix.offset + matrix.cost @ Simplex(matrix, budget()).solve().solution
    assert 0.95 * least <= pdhg.bound < least + 1


def test_any_multipliers_give_a_true_bound(matrix):
    vertex = Simplex(matrix, budget()).solve()
    least, draw = matrix.offset + matrix.cost @ vertex.solution, np.random.default_rng(0)
    assert Lagrangian.of(matrix, vertex.duals).bound == pytest.approx(least, abs=1)
    for noise in 1e-9, 1e-3, 1:
        assert (
            Lagrangian.of(matrix, vertex.duals * (1 + noise * draw.random(len(vertex.duals)))).bound
            < least + 1
        )


def test_a_pdhg_solution_is_rounded_and_survives_a_new_split_point(prices, matrix, pdhg):
    values = round_approximate(pdhg, budget())
    assert matrix.is_feasible(values)
    assert matrix.objective(values) <= 1.2 * pdhg.bound
    network = Network(prices)
    segment = max(network.segments, key=lambda each: len(each.instants))
    split_point = (
        segment.lane,
        segment.block,
        network.instruction_at(segment.block, segment.instants[len(segment.instants) // 2]),
    )
    pinned = Relaxation(Network(prices, [split_point]), budget(), Refinement()).program.finish().matrix
    assert pinned.size > matrix.size
    assert pinned.is_feasible(carry_over(matrix, values, pinned, budget()))


def test_cost_and_bound_come_close_without_the_whole_lp(prices, monkeypatch):
    monkeypatch.setattr(rounds, "WINDOW", 700)
    monkeypatch.setattr(rounds, "lp_seconds", lambda _: np.inf)
    search = Search(prices, Budget(0.5, deterministic=True))
    search.offer(ALLOCATORS["irc"].run(prices))
    optimise_split(search)
    assert 0.85 * search.cost <= search.bound <= search.cost


def test_an_allocation_below_the_bound_of_a_contracted_model_is_no_disagreement(prices, monkeypatch):
    allocation = ALLOCATORS["irc"].run(prices)

    def beaten(master):
        if master.cut_pool.contracted:
            master.search.raise_bound(2 * cost(prices, allocation))
            master.search.offer(allocation)
        yield

    monkeypatch.setattr(schedule, "CONTRACTED_FROM", 0)
    monkeypatch.setattr(schedule, "benders_rounds", beaten)
    optimise_split(search := Search(prices, Budget(0.3, deterministic=True)))
    assert search.bound < search.cost == cost(prices, allocation)


def test_contraction_halves_the_model_and_keeps_the_edits_around_a_rare_call():
    diamonds = "".join(
        f"branch -> a{n} freq 5, b{n} freq 5; a{n} freq 5:; nop; jump -> b{n}; b{n} freq 10:; "
        for n in range(9)
    )
    text = f"""(%a:r0, %b:r1); jump -> loop; loop freq 10:; {diamonds} branch -> rare freq 0.1, latch freq 9.9
        rare freq 0.1:; call clobbers(r0, r1); jump -> latch
        latch freq 10:; branch %a, %b -> loop freq 9, exit freq 1; exit freq 1:; ret"""
    network = Network(Prices(function(text, "bank gpr = r0..r1")))
    whole, contracted = (
        Relaxation(network, budget(), Refinement(contracted=each)).program.finish().matrix
        for each in (False, True)
    )
    assert contracted.size < whole.size / 2
    for each in whole, contracted:
        assert each.objective(Simplex(each, budget()).solve().nearest) == 2 * (5 + 20) * 100
