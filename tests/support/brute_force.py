"""The optimum of a tiny function in each move space, found without a model or a solver.

Each search gives the least cost and an allocation that has it, or None, or raises `TooLarge`.
"""

from ra_ir.check.checker import check
from ra_ir.cost import cost
from ra_ir.graph.builder import build_graph
from support.brute_graph import GraphSearch
from support.brute_split import SplitSearch, TooLarge

__all__ = ["TooLarge", "graph_optimum", "split_optimum"]


def graph_optimum(prices):
    """Exact, save that a function with ranges and an unbounded stack gets six slots."""
    if prices.function.fixed_slots:
        raise TooLarge  # What a colouring costs then depends on the numbers of its slots.
    return _confirmed(prices, GraphSearch(build_graph(prices)).cheapest())


def split_optimum(prices, slots=2):
    """Exact for a bounded stack. An unbounded one gets so many slots, so the optimum may be lower."""
    slots = max(slots, prices.function.fixed_slots)
    return _confirmed(
        prices, SplitSearch(prices, slots if prices.stack_slots is None else prices.stack_slots).cheapest()
    )


def _confirmed(prices, found):
    if found:
        check(prices.function, found[1])
        assert cost(prices, found[1]) == found[0]
    return found
