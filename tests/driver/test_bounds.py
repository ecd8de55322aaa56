"""Which bound holds for which row."""

import pytest

from ra_ir.errors import Disagreement
from ra_ir.result import Space, Status
from ra_opt.driver.attempt import Attempt, share_bounds
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget
from support.cases import tight_case

GRAPH, SPLIT = Space.GRAPH, Space.SPLIT


def shared(*attempts):
    share_bounds(attempts)
    return [(each.bound, each.status) for each in attempts]


def test_a_graph_bound_says_nothing_of_a_split_allocation():
    assert shared(Attempt("optimal", GRAPH, cost=9, bound=9), Attempt("llvm-greedy", SPLIT, cost=4)) == [
        (9, "optimal"),
        (None, "feasible"),
    ]


def test_a_split_bound_holds_for_graph_allocations_too():
    rows = shared(
        Attempt("irc", GRAPH, cost=7),
        Attempt("optimal", GRAPH, cost=7, bound=2),
        Attempt("optimal", SPLIT, cost=7, bound=7),
    )
    assert rows == [(7, "optimal")] * 3


def test_a_graph_allocation_refutes_a_split_bound():
    rows = shared(Attempt("irc", GRAPH, cost=6), Attempt("optimal", SPLIT, cost=7, bound=7))
    assert rows == [(None, "feasible"), (None, "error")]


def test_a_split_allocation_leaves_the_graph_space_infeasible():
    rows = shared(Attempt("optimal", GRAPH, failure=Status.INFEASIBLE), Attempt("mine", SPLIT, cost=6))
    assert rows == [(None, "infeasible"), (None, "feasible")]


def test_a_larger_space_may_go_below_a_bound_that_it_was_told_of_but_not_below_its_own():
    outer = Search(tight_case(0), Budget(1))
    outer.raise_bound(5800)
    told, proving = outer.for_bounds(outer.prices), outer.for_bounds(outer.prices)
    told.adopt(object(), 3000)
    assert (told.finished, outer.bound) == (True, 5800)
    proving.raise_bound(6000)
    with pytest.raises(Disagreement, match="below the bound 6"):
        proving.adopt(object(), 3000)
