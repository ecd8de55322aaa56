"""Cuts, presolve, branching and windows, against the enumeration of small integer programs."""

import math
from itertools import product

import numpy as np
import pytest

from ra_opt.solvers.branching import BranchAndCut, solve_program
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.gomory import gomory_cuts
from ra_opt.solvers.lagrangian import Lagrangian
from ra_opt.solvers.presolve import presolve
from ra_opt.solvers.program import Owner, Program
from ra_opt.solvers.simplex import Simplex
from ra_opt.solvers.windows import WindowBound


def budget():
    return Budget(5, deterministic=True)


def covering(seed):
    """Odd cycles of covering rows in two zones, which make the LP fractional, and rows of other kinds."""
    draw, program = np.random.default_rng(seed), Program()
    variables = [program.variable(2, int(draw.integers(1, 9)))]
    for zone in 0, 1:
        program.owner = Owner(zone, zone, zone, zone)
        ring = [program.variable(int(draw.choice([1, 1, 2])), int(draw.integers(4, 12))) for _ in range(3)]
        for pair in zip(ring, ring[1:] + ring[:1]):
            program.at_most([], pair, -1)
        variables += [*ring, program.variable(1, int(draw.integers(0, 5)))]
    for _ in range(3):
        first, second, third = draw.choice(variables, 3, replace=False).tolist()
        program.charge(int(draw.integers(0, 4)), [first, second], [third])
    first, second = draw.choice(variables, 2, replace=False).tolist()
    program.at_most([first], [second])
    program.at_most([second], [first])
    return program.finish().matrix


def solutions_of(matrix):
    box = np.array(list(product(*map(range, matrix.lower, matrix.upper + 1))))
    return box[(matrix.rows @ box.T <= matrix.limits[:, None]).all(axis=0)]


@pytest.fixture(scope="module")
def cases():
    found = [(matrix, solutions_of(matrix)) for matrix in map(covering, range(40))]
    return [(matrix, each, int((each @ matrix.cost).min()) + matrix.offset) for matrix, each in found]


def test_a_cut_keeps_every_integer_solution_and_loses_the_vertex(cases):
    made = 0
    for (matrix, solutions, _), prime in product(cases, (2, 3)):
        vertex = Simplex(matrix, budget()).solve()
        rows, limits = gomory_cuts(matrix, vertex.solution, prime, 10)
        assert (rows @ solutions.T <= limits[:, None]).all()
        assert (rows @ vertex.solution > limits + 0.1).all()
        made += len(limits)
    assert made >= 20


def test_presolve_keeps_the_solutions_and_their_costs(cases):
    merged = 0
    for matrix, solutions, _ in cases:
        reduced = presolve(matrix)
        merged += reduced.change.sum(axis=0).max() > 1
        kept = {
            tuple(reduced.restored(each)): reduced.matrix.objective(each)
            for each in solutions_of(reduced.matrix)
        }
        assert kept == {tuple(each): matrix.objective(each) for each in solutions}
    assert merged >= 10


@pytest.mark.parametrize("steps", ["branch", "add_cuts branch", "dive restart branch", "ask_cp_sat"])
def test_each_order_of_steps_keeps_below_the_optimum_and_ends_there(cases, steps):
    for matrix, solutions, least in cases:
        solver = BranchAndCut(matrix, budget())
        solver.offer(solutions[-1])
        solver.solve_root()
        for step in steps.split():
            if getattr(solver, step)(*[] if step in ("dive", "restart") else [1]):
                solver.solve_root()
            assert solver.bound <= least <= solver.cutoff
        if solver.root is None:  # A restart has left an LP with no solution, which is no proof.
            solver.ask_cp_sat(1)
        assert solver.bound == matrix.objective(solver.best) == least
        assert matrix.is_feasible(solver.best)


def test_a_child_that_the_lp_solver_gives_up_on_is_not_taken_for_infeasible(cases, monkeypatch):
    solve = Simplex.solve
    monkeypatch.setattr(Simplex, "solve", lambda simplex, within=None: None if within else solve(simplex))
    for matrix, solutions, least in cases:
        assert solve_program(matrix, budget(), 0.003, solutions[-1]).bound <= least


def test_windows_raise_the_lagrangian_bound_and_stay_below_the_optimum(cases):
    raised = 0
    for (matrix, solutions, least), noise in product(cases, (0, 0.3)):
        duals = Simplex(matrix, budget()).solve().duals
        duals = duals * (1 + noise * np.random.default_rng(0).standard_normal(len(duals)))
        bound = WindowBound(matrix, duals)
        for window in matrix.zones == 0, matrix.zones == 1, matrix.zones >= 0:
            bound.add(window, matrix.zones < 0, solutions[-1], budget(), 1)
            assert -math.inf < bound.bound <= least
        raised += bound.bound > Lagrangian.of(matrix, duals).bound
    assert raised >= 20
