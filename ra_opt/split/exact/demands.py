"""What the exact model must hold at each program point, and which lanes can be in one unit together."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from ra_ir.analysis.flow import reverse_postorder
from ra_ir.analysis.liveness import defined_lanes
from ra_ir.analysis.loosening import loosened
from ra_ir.cost import Prices
from ra_ir.function import UNDEFINED, Edge, Instruction, Lane
from ra_ir.machine import WHOLE, EditKind
from ra_opt.split.model.constants import ConstantRanges


class Item(NamedTuple):
    """A lane of which at least so many low bits are intact."""

    lane: Lane
    bits: int


class Demands:
    def __init__(self, prices: Prices) -> None:
        self.prices, self.function = prices, prices.function
        blocks = self.function.blocks
        self.instructions = [each for block in blocks for each in block.instructions]
        self.order = reverse_postorder([[edge.target for edge in block.edges] for block in blocks])
        spared = {each.partial_clobber.bits for each in self.instructions if each.partial_clobber}
        self._widths = sorted(spared | {WHOLE})
        self.at: list[list[set[Item]]] = [[set()] for _ in blocks]
        """For each block, the items that may be read later: before each instruction, and after the last."""
        self._find_live_items()
        self._confine_plain_constants()
        self.sharing = self._find_sharing()
        """The pairs of lanes, the lower first, that can be in one unit together."""
        families = DisjointSet(range(len(self.function.value_of)))
        for pair in self.sharing:
            families.merge(*pair)
        self.family: list[Lane] = [min(families.subset(lane)) for lane in families]
        """For each lane, the least of its family. Lanes of different families are never in one unit."""

    def item(self, lane: Lane, bits: int) -> Item:
        """What a read of so many bits needs. Counts that no partial clobber tells apart are one item."""
        bits = min(bits, self.function.value_of[lane].bits)
        return Item(lane, next((width for width in self._widths if width >= bits), WHOLE))

    def read_by(self, instruction: Instruction) -> set[Item]:
        uses = (operand for operand in instruction.operands if not operand.is_def)
        return {self.item(lane, use.cls.bits) for use in uses for lane in use.lanes if lane != UNDEFINED}

    def passed(self, edge: Edge) -> dict[Item, Item]:
        """For each item at the start of an edge's target, the item that supplies it, if one does."""
        arguments = dict(zip(self.function.blocks[edge.target].parameters, edge.arguments))
        sources = ((item, arguments.get(item.lane, item.lane)) for item in sorted(self.at[edge.target][0]))
        return {item: self.item(lane, item.bits) for item, lane in sources if lane != UNDEFINED}

    def may_share(self, one: Item, other: Item) -> bool:
        return (
            one.lane == other.lane or (min(one.lane, other.lane), max(one.lane, other.lane)) in self.sharing
        )

    def _find_live_items(self) -> None:
        changed = True
        while changed:
            changed = False
            for number in reversed(self.order):
                block = self.function.blocks[number]
                points = [{item for edge in block.edges for item in self.passed(edge).values()}]
                for instruction in reversed(block.instructions):
                    defined = defined_lanes(instruction)
                    survivors = {item for item in points[-1] if item.lane not in defined}
                    points.append(survivors | self.read_by(instruction))
                changed |= points[-1] != self.at[number][0]
                self.at[number] = points[::-1]

    def _confine_plain_constants(self) -> None:
        """Hold each plain constant only within its cheapest cut, and there from as late as possible."""
        if not (plain := self._plain_constants()):
            return
        ranges = ConstantRanges(self.prices)
        for number, block in enumerate(self.function.blocks):
            points, unborn = self.at[number], plain - ranges.at_entry[number]
            for index, instruction in enumerate(block.instructions):
                unborn -= {item.lane for item in self.read_by(instruction)}
                if index == len(block.instructions) - 1:
                    unborn -= ranges.at_exit[number]
                points[index] = {item for item in points[index] if item.lane not in unborn}
            points[-1] = {item for item in points[-1] if item.lane not in unborn}

    def _plain_constants(self) -> set[Lane]:
        """Those for which a materialisation can always take the place of a move, at no higher price."""
        function, prices = self.function, self.prices
        banks = {value.bank for value in function.values}
        flags = {unit for bank in banks if not bank.moves for unit in bank.units}
        passed = {lane for block in function.blocks for edge in block.edges for lane in edge.arguments}
        starts: dict[Lane, set[int]] = {}
        for value in function.values:
            lane = value.lanes[0]
            if value.remat and lane not in passed and flags.isdisjoint(value.remat.clobbers):
                kinds = (move.kind for move in value.bank.moves if move.kind is not EditKind.SPILL)
                is_cheapest = all(prices.remat(lane) <= prices.move(kind, value.bank) for kind in kinds)
                if is_cheapest and not value.bank.has_wide_moves:
                    starts[lane] = set(function.starts(value.remat.cls))
        for operand in (operand for each in self.instructions for operand in loosened(each).operands):
            for lane in starts.keys() & operand.lanes:
                in_a_register = len(operand.lanes) == 1 and operand.stack_price is None
                if not (in_a_register and starts[lane].issuperset(function.starts(operand.cls))):
                    del starts[lane]
        return set(starts)

    def _find_sharing(self) -> set[tuple[Lane, Lane]]:
        """Only binding puts two lanes in a unit, and it must do so on every edge: a greatest fixed point."""
        pairs: dict[int, set[tuple[Lane, Lane]]] = {0: set()}
        changed = True
        while changed:
            changed = False
            for number in self.order:
                for edge in self.function.blocks[number].edges:
                    known = pairs.get(edge.target)
                    lanes = sorted({item.lane for item in self.at[edge.target][0]})
                    candidates = combinations(lanes, 2) if known is None else known
                    pairs[edge.target] = self._still_together(edge, candidates, pairs[number])
                    changed |= pairs[edge.target] != known
        return set[tuple[Lane, Lane]]().union(*pairs.values())

    def _still_together(
        self, edge: Edge, candidates: Iterable[tuple[Lane, Lane]], before: set[tuple[Lane, Lane]]
    ) -> set[tuple[Lane, Lane]]:
        arguments = dict(zip(self.function.blocks[edge.target].parameters, edge.arguments))
        kept = set()
        for pair in candidates:
            low, high = sorted(arguments.get(lane, lane) for lane in pair)
            if low in (UNDEFINED, high) or (low, high) in before:
                kept.add(pair)
        return kept
