"""A quick sample of the long run, which is `python tests/long_run.py`."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings

from ra_heuristic import ALLOCATORS
from ra_ir.analysis.flow import Flow
from ra_ir.cost import Prices
from ra_ir.function import UNDEFINED, EdgeSite
from ra_ir.result import Space
from support.cases import case
from support.generate import functions, random_function
from support.properties import Depth, Examination, examine
from support.shrink import shrink


def tally(seeds, depth):
    total = Counter()
    for seed in seeds:
        print("seed", seed)
        total += examine(case(seed, depth), depth).tally
    return total


def test_heuristics_are_right_and_mostly_succeed():
    assert tally(range(100), Depth.HEURISTICS)["irc", "allocated"] >= 75


def test_the_variants_of_irc_are_right():
    total = Counter()
    for seed in range(100, 160):
        examination = Examination(case(seed, Depth.HEURISTICS))
        examination.run_heuristics(every_variant=True)
        total += examination.tally
    assert min(total[name, "allocated"] for name in ALLOCATORS) >= 40


def test_optimisers_are_right_and_no_bound_is_above_a_cost():
    total = tally(range(15), Depth.OPTIMISERS)
    assert min(total["graph master", "proved"], total["split model", "proved"]) >= 5


def test_the_models_brute_force_and_z3_agree():
    total = tally(range(25), Depth.PROOFS)
    assert min(total["graph master", "proved"], total["graph starts", "proved"]) >= 15
    assert min(total[f"{space} brute force", "allocated"] for space in Space) >= 15
    assert min(total[f"{space} z3", "confirmed"] for space in Space) >= 15


@settings(
    max_examples=50, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(functions())
def test_the_functions_that_hypothesis_draws(function):
    examine(Prices(function), Depth.HEURISTICS)


def test_a_bound_above_a_cost_fails_an_examination():
    examination = examine(case(1, Depth.HEURISTICS), Depth.HEURISTICS)
    with pytest.raises(AssertionError, match="the bound of liar is above the cost of irc"):
        examination.bound("liar", Space.GRAPH, examination.costs["irc", Space.GRAPH] + 1)


def constructs(function):
    flow, machine = Flow(function), function.machine
    edges = [
        (number, index, edge)
        for number, block in enumerate(function.blocks)
        for index, edge in enumerate(block.edges)
    ]
    back = [
        flow.dominates(edge.target, number)
        for number, _, edge in edges
        if flow.rank[edge.target] <= flow.rank[number]
    ]
    sites = {function.edge_site(number, index) for number, index, _ in edges}
    instructions = [each for block in function.blocks for each in block.instructions]
    operands = [operand for each in instructions for operand in each.operands]
    return {
        "loop": any(back),
        "irreducible": not all(back),
        "critical edge": EdgeSite.NEW_BLOCK in sites,
        "unsplittable edge": EdgeSite.NONE in sites,
        "edge clobber": any(edge.clobbers for *_, edge in edges),
        "parameter": any(block.parameters for block in function.blocks),
        "undefined argument": any(UNDEFINED in edge.arguments for *_, edge in edges),
        "range": function.has_ranges,
        "wrapping": function.has_ranges and machine.banks[0].wraps,
        "bounded stack": machine.stack_slots is not None,
        "constant that clobbers": any(value.remat and value.remat.clobbers for value in function.values),
        **{
            name: any(getattr(each, name) for each in instructions)
            for name in ("clobbers", "partial_clobber", "apart", "stack_sets")
        },
        **{
            name: any(getattr(each, name) for each in operands)
            for name in ("early", "late", "tied", "stack_price")
        },
    }


def test_the_generator_makes_every_construct():
    found = [constructs(random_function(seed)) for seed in range(400)]
    assert [name for name in found[0] if sum(each[name] for each in found) < 4] == []


def test_shrinking_keeps_the_fault_and_little_else():
    function = next(
        each for each in map(random_function, range(99)) if constructs(each)["late"] and each.size > 15
    )
    smallest = shrink(function, lambda each: constructs(each)["late"])
    assert [each.late for block in smallest.blocks for op in block.instructions for each in op.operands] == [
        True
    ]


def test_a_live_interval_may_be_cut_up_after_it_was_merged():
    examine(case(262, Depth.OPTIMISERS), Depth.OPTIMISERS)


@pytest.mark.parametrize(
    ("seed", "extreme"),
    [(2257, False), (6120, True)],
    ids=["a segment that spills gains a reload later", "the price that refutes a branch passes 64 bits"],
)
def test_functions_with_ranges_that_once_failed(seed, extreme):
    examine(case(seed, Depth.BOUNDS, extreme, "ranges"), Depth.BOUNDS)


def test_with_ranges_the_optimiser_meets_brute_force():
    total = Counter()
    for seed in range(0, 60, 2):
        total += examine(case(seed, Depth.RELAXATION, shape="ranges"), Depth.RELAXATION).tally
    assert total["split brute force", "met"] >= 4
