"""Fast allocators that prove nothing."""

from collections.abc import Callable
from dataclasses import dataclass

from ra_heuristic import irc
from ra_ir.allocation import Allocation
from ra_ir.cost import Prices
from ra_ir.graph_builder import build_graph
from ra_ir.realise import realise
from ra_ir.result import Space


@dataclass(frozen=True)
class Heuristic:
    space: Space
    run: Callable[[Prices], Allocation]
    """Raises `GaveUp` if it finds no allocation. What it returns has yet to be checked."""


def _irc(prices: Prices) -> Allocation:
    graph = build_graph(prices)
    return realise(graph, irc.colour(graph))


ALLOCATORS = {"irc": Heuristic(Space.GRAPH, _irc)}
