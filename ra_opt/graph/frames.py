"""The `graph` space of a function with a frame, whose cost is no sum of one price for each register.

The graph is first solved with the least average prices. If that leaves a gap, it is solved again for each
placement of the frame, with the nodes kept out of what that placement lacks. The least of those bounds holds.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from ra_ir.allocation import Allocation
from ra_ir.cost import charges, written_units
from ra_ir.errors import GaveUp, Infeasible
from ra_ir.frame_prices import FramePrices, Placement, Use
from ra_ir.function import UNDEFINED, EdgeSite
from ra_ir.graph import Colouring, Graph, Node
from ra_ir.graph.realise import realise
from ra_ir.machine import Unit
from ra_opt.graph.progress import ColouringSearch, FunctionSearch
from ra_opt.search import Search

Optimise = Callable[[ColouringSearch, Colouring | None], None]


def optimise_function(search: Search, graph: Graph, start: Colouring | None, optimise: Optimise) -> None:
    if (frame := search.prices.frame) is None:
        return optimise(FunctionSearch(graph, search), start)
    prices, excess = search.prices.linearised()
    graph = replace(graph, prices=prices, unit_costs=prices.unit_costs)
    linear = FunctionSearch(graph, search.for_allocations(prices, loss=excess))
    optimise(linear, start)
    bounds = []
    for placement in frame.placements:
        bound = linear.bound - excess + max(0, placement.cost)
        if not search.finished and search.cost is not None and bound < search.cost:
            placed = _PlacedSearch(graph, search, frame, placement)
            placed.raise_bound(bound - placed.fixed)
            try:
                placed.require_places()
                is_allowed = linear.colouring and not any(placed.graph.faults(linear.colouring))
                optimise(placed, linear.colouring if is_allowed else None)
                bound = placed.fixed + placed.bound
            except Infeasible:
                bound = search.cost
        bounds.append(bound)
    return search.raise_bound(min(*bounds, search.cost or 0))


class _PlacedSearch(ColouringSearch):
    """It prices each colouring as if the frame had one placement, less the `fixed` cost of that."""

    def __init__(self, graph: Graph, search: Search, frame: FramePrices, placement: Placement) -> None:
        self.search, self.frame, self.placement = search, frame, placement
        self.fixed = self._frame_cost([])
        steps = {}
        for bank in frame.save_price:
            units = sorted(frame.priced.intersection(bank.units))
            totals = [self._frame_cost(units[:count]) for count in range(len(units) + 1)]
            steps[bank.name] = tuple(more - fewer for fewer, more in pairwise(totals))
        nodes = _confined(graph, frame, placement)
        super().__init__(replace(graph, nodes=nodes, count_costs=steps), search.budget)

    def _frame_cost(self, written: Collection[Unit]) -> int:
        frame, placement = self.frame, self.placement
        if placement.is_bare and not frame.is_aligned(written):
            placement = frame.placements[frame.placements.index(placement) + 1]
        return frame.cost_at(placement, written)

    def require_places(self) -> None:
        if any(not (node.starts or node.may_remat) and node.stack_cost is None for node in self.graph.nodes):
            raise Infeasible("a node has no place outside the frame")

    @property
    def finished(self) -> bool:
        is_beaten = self.search.cost is not None and self.fixed + self.bound >= self.search.cost
        return is_beaten or self.search.finished or super().finished

    def evaluate(self, colouring: Colouring) -> int | None:
        with suppress(GaveUp):
            self.search.offer(allocation := realise(self.graph, colouring))
            return self._cost(allocation)
        return None

    def _cost(self, allocation: Allocation) -> int:
        prices = self.search.prices
        edits = sum(each.cost for each in charges(prices, allocation) if each.is_local)
        return edits + self._frame_cost(written_units(prices.function, allocation)) - self.fixed


def _confined(graph: Graph, frame: FramePrices, placement: Placement) -> list[Node]:
    """The nodes, without the slots and callee-saved registers that they would use outside the frame."""
    function, nodes = frame.function, list(graph.nodes)
    present = [{node for each in block for node in each} for block in graph.operands]
    for copy in graph.parallel_copies:
        is_sunk = copy.on_edge and function.edge_site(copy.block, copy.index) is EdgeSite.TARGET
        block = function.blocks[copy.block].edges[copy.index].target if is_sunk else copy.block
        present[block].update(
            each for each in copy.live if nodes[each].width == 1 and not nodes[each].may_remat
        )
    for block, numbers in enumerate(present):
        for number in numbers if not placement.allows(Use(block, is_slot=True)) else ():
            if UNDEFINED not in (node := nodes[number]).lanes:
                barred = frozenset() if block in placement.blocks else frame.callee_saved
                starts = tuple(each for each in node.starts if barred.isdisjoint(node.location(each)))
                nodes[number] = replace(node, starts=starts, stack_cost=None)
    return nodes
