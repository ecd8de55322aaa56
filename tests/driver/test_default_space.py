"""Which space's result a function with ranges gets, where no space is asked for."""

from dataclasses import replace

import pytest

from driver.faults import UnprovedSplit
from ra_ir.cost import Prices
from ra_opt.driver.function_problem import FunctionProblem
from ra_opt.driver.job import Given, Job
from ra_opt.driver.pipeline import run_locally
from ra_opt.options import Options
from support.snippets import function

# %p must wait on the stack. In the graph space it is then reloaded for both of its uses, at 45.
TWICE = Prices(
    function(
        "(%p:r0); %a = op; %b = op; use %a, %b; %t:vec*2 = ld2 %p; st2 %t, %p; ret",
        "bank gpr = r0..r1; bank vec = v0..v3",
    )
)


def rows(problem, *allocators, space=None, **changes):
    job = Job(None, problem, allocators, Options(space=space, z3="off"), both_optima=True)
    [(_, results)] = run_locally([replace(job, **changes)], processes=1)
    return results


def summary(row):
    return row.space, row.status, row.cost, row.lower_bound


def test_a_proved_split_optimum_is_returned_and_bounds_everyone():
    irc, scan, optimal = rows(FunctionProblem(TWICE), "irc", "linear-scan", "optimal")
    assert summary(optimal) == ("split", "optimal", 25, 25)
    assert irc.lower_bound == scan.lower_bound == 25


def test_a_proved_graph_optimum_is_preferred_to_an_unproved_allocation_and_names_it():
    irc, scan, optimal = rows(UnprovedSplit(TWICE, True), "irc", "linear-scan", "optimal")
    assert summary(optimal) == ("graph", "optimal", 45, 45)
    assert optimal.reason.startswith("--space split has a cheaper allocation, at 25")
    assert (irc.space, irc.lower_bound, scan.space, scan.lower_bound) == ("graph", 45, "split", 0)


@pytest.mark.parametrize(
    ("proves_graph", "changes"),
    [(False, {}), (True, {"space": "split"}), (True, {"greedy": Given("llvm-greedy", "llc is missing")})],
    ids=["neither is proved", "split is asked for", "the input is LLVM's"],
)
def test_otherwise_the_split_result_is_returned(proves_graph, changes):
    [optimal] = rows(UnprovedSplit(TWICE, proves_graph), "optimal", **changes)
    assert summary(optimal) == ("split", "feasible", 25, 0)
