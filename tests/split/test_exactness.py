"""Bounds stay true at the limits of frequencies and prices, and when a solver gives no answer."""

from decimal import Decimal
from pathlib import Path

import pytest
from ortools.sat.python import cp_model

import ra_opt
from ra_heuristic import ALLOCATORS
from ra_ir.cost import Objective, Prices
from ra_ir.function import ONCE
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.simplex import Simplex
from ra_opt.split import optimise_split
from support.cases import case
from support.properties import Depth, examine
from support.snippets import function

REGRESSIONS = Path(__file__).parent / "regressions"


def budget():
    return Budget(2, deterministic=True)


@pytest.mark.parametrize("path", sorted(REGRESSIONS.glob("*.ra")), ids=lambda path: path.stem)
def test_the_optimum_in_the_first_line_is_proved(path):
    words = path.read_text().partition("\n")[0].split()
    search = Search(Prices(ra_opt.load(path)[0], Objective(words[-1])), Budget(5, deterministic=True))
    optimise_split(search)
    assert search.cost == search.bound == Decimal(words[2]) * ONCE


def test_a_search_that_finds_nothing_says_why_irc_gave_up():
    result = ra_opt.allocate(ra_opt.load(REGRESSIONS / "no_allocation.ra")[0], time_limit=0)
    assert result.status == "timeout"
    assert "irc gave up" in result.reason
    assert "--stack-slots" in result.reason


def test_huge_costs_are_proved_in_the_graph_space():
    [subject] = ra_opt.load(REGRESSIONS / "huge_costs.ra")
    assert ra_opt.allocate(subject, space="graph").status == "optimal"


@pytest.mark.parametrize("space", ["graph", "split"])
def test_costs_beyond_64_bits_get_a_close_bound(space):
    body = "; call clobbers(all); use %a" * 1000
    subject = function(
        f"(%a:r0); jump -> hot; hot freq 1000000000:{body}; ret",
        "bank gpr = r0..r1 moves(copy 1, spill 9999, reload 9999)",
    )
    result = ra_opt.allocate(subject, space=space, z3="off")
    assert result.status in ("optimal", "feasible")
    assert 2**63 / ONCE < 0.999 * result.cost < result.lower_bound <= result.cost


@pytest.mark.parametrize("seed", range(12))
def test_all_proofs_agree_at_the_limits_of_costs(seed):
    examine(case(seed, Depth.PROOFS, extreme=True), Depth.PROOFS)


def test_a_solver_that_runs_out_of_time_proves_nothing(monkeypatch):
    subject = function(
        """(%a:r0); branch -> call freq 0.1, exit freq 0.9
        call freq 0.1:; call clobbers(all); jump -> exit
        exit freq 1:; ret %a:r0"""
    )
    plain = cp_model.CpSolver.solve

    def in_no_time(solver, *arguments):
        solver.parameters.max_time_in_seconds = 0
        return plain(solver, *arguments)

    monkeypatch.setattr(cp_model.CpSolver, "solve", in_no_time)
    monkeypatch.setattr(Simplex, "solve", lambda _: None)
    search = Search(Prices(subject), Budget(0.1, deterministic=True))
    assert search.offer(ALLOCATORS["irc"].run(search.prices)) == 25 * ONCE
    optimise_split(search)
    assert search.bound <= 2.5 * ONCE
