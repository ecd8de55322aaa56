"""Where it can pay to keep a constant in a register.

On its own, a constant is best made at a minimum cut between the entry and its uses. Cuts are submodular,
so any allocation that holds the constant beyond that cut costs no less when it holds it only within. The
cut is moved up until it crosses no edge or removable block where an edit needs a jump, which has a price.

Where the model is still too large, some constants are *local*: made in each block that needs them. That rules
allocations out, but each becomes one of the rest at a known greatest loss. Make the constant just before
each use, where the use finds it, and drop its other edits, which cost no less than the minimum cut.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

from ortools.graph.python import max_flow

from ra_ir.analysis.loosening import loosened
from ra_ir.cost import Prices
from ra_ir.function import UNDEFINED, EdgeSite, Lane
from ra_ir.machine import EditKind

_ENDLESS = 1 << 50


class ConstantRanges:
    def __init__(self, prices: Prices, local: Collection[Lane] = ()) -> None:
        self.prices, blocks = prices, prices.function.blocks
        self.at_entry: list[set[Lane]] = [set() for _ in blocks]
        self.at_exit: list[set[Lane]] = [set() for _ in blocks]
        """For each block, the constants worth having there."""
        self.loss: dict[Lane, int] = defaultdict(int)
        """For each constant, the most that an allocation loses if that one is local."""
        # Block b has the nodes 3b (entry), 3b + 1 (its uses) and 3b + 2 (exit).
        self._needed: dict[Lane, set[int]] = defaultdict(set)
        self._critical: list[tuple[int, int]] = []
        """The arcs on which an edit needs a jump."""
        self._flow, self._sink = max_flow.SimpleMaxFlow(), 3 * len(blocks)
        for number in range(len(blocks)):
            self._add_block(number)
        self._drains = [self._flow.add_arc_with_capacity(node, self._sink, 0) for node in range(self._sink)]
        region = cache(self._region)
        for lane, terminals in self._needed.items():
            nodes, cut = region(frozenset(terminals))
            self.loss[lane] -= cut * prices.remat(lane)
            for node in terminals if lane in local else nodes:
                if node % 3 != 1:
                    (self.at_exit if node % 3 else self.at_entry)[node // 3].add(lane)

    def _add_block(self, number: int) -> None:
        prices, function = self.prices, self.prices.function
        block, weight = function.blocks[number], prices.block_weight(number)
        for node in 3 * number, 3 * number + 1:
            self._flow.add_arc_with_capacity(node, node + 1, weight)
            self._critical += [(node, node + 1)] if function.is_removable(number) else []
        for operand in (
            each for instruction in block.instructions for each in loosened(instruction).operands
        ):
            if not operand.is_def:
                self._add_uses(operand.lanes, 3 * number + 1, weight, operand.stack_price is not None)
        for index, edge in enumerate(block.edges):
            ends, own = (3 * number + 2, 3 * edge.target), prices.edge_weight(number, index)
            splits = function.edge_site(number, index) is EdgeSite.NEW_BLOCK
            self._flow.add_arc_with_capacity(*ends, own if splits else _ENDLESS)
            self._critical += [ends] if splits else []
            self._add_uses(edge.arguments, 3 * number + 2, max(weight, own), in_slot=True)
            for lane in self._needed.keys() & edge.arguments if function.is_removable(number) else ():
                self.loss[lane] += prices.jump_cost(number, index)

    def _add_uses(self, lanes: Iterable[Lane], node: int, weight: int, in_slot: bool) -> None:
        """With `in_slot`, the use may find a lane on the stack."""
        prices = self.prices
        for lane in lanes:
            if lane != UNDEFINED and (value := prices.function.value_of[lane]).remat:
                self._needed[lane].add(node)
                spills = in_slot and value.bank.spillable
                spill = prices.least_to_move(EditKind.SPILL, value.bank, 1) if spills else 0
                self.loss[lane] += weight * (prices.remat(lane) + spill)

    def _region(self, terminals: frozenset[int]) -> tuple[frozenset[int], int]:
        """The nodes at which a constant is held, and the weight of the minimum cut."""
        flow, least = self._flow, _ENDLESS
        while True:
            for node in terminals:
                flow.set_arc_capacity(self._drains[node], _ENDLESS)
            flow.solve(0, self._sink)
            held, least = (
                frozenset(flow.get_sink_side_min_cut()) - {self._sink},
                min(least, flow.optimal_flow()),
            )
            for node in terminals:
                flow.set_arc_capacity(self._drains[node], 0)
            above = {tail for tail, head in self._critical if head in held and tail not in held}
            if not above:
                return held, least
            terminals |= above
