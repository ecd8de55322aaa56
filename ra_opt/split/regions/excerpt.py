"""A region as a function of its own. What happens at its borders is left to subclasses.

Block 0 does nothing but branch to each way into the region. The region's own blocks follow, with the adjacent
chunks of a block joined again, and then the *stubs*, which stand for the rest of the function. The
frequencies are the weights of the whole function.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from ra_ir.analysis.normal_form import normalise
from ra_ir.cost import Prices
from ra_ir.errors import GaveUp, Infeasible, Unsupported
from ra_ir.function import UNDEFINED, Block, Edge, Function, Instruction, Lane, Operand, Value
from ra_ir.machine import Machine, RegisterClass, Unit
from ra_opt.search import Search
from ra_opt.solvers.budget import OutOfTime
from ra_opt.split.regions.chunks import Chunks

Names = dict[Lane, Lane]
"""For lanes of the whole function, the lanes of the excerpt that stand for them at some point."""
JUMP = Instruction("jump")


@dataclass(frozen=True)
class PartPrices(Prices):
    """The prices of a part of a function's cost. Its frequencies are weights, whatever the objective."""

    def _weight(self, frequency: int) -> int:
        return frequency // self.divisor


def solve(search: Search, optimise: Callable[[Search], None], seconds: float) -> None:
    """Run the search of an excerpt for at most `seconds`. It keeps what it has found, however it ends."""
    held = search.budget.holding_back(max(0, search.budget.remaining - seconds))
    with held, suppress(OutOfTime, Infeasible, GaveUp, Unsupported):
        search.run(optimise)


class Excerpt(ABC):
    def __init__(self, chunks: Chunks, region: set[int], weights: Prices) -> None:
        """`weights` has the chunks as its blocks."""
        self.chunks, self.whole, self.region, self.weights = chunks, chunks.function, region, weights
        self.chains: list[range] = []
        """The chunks of each of the region's blocks. Chain k is block k + 1."""
        for head in sorted(region, key=chunks.rank.__getitem__):
            if not (head - 1 in region and chunks.goes_on(head - 1)):
                last = head
                while chunks.goes_on(last) and last + 1 in region:
                    last += 1
                self.chains.append(range(head, last + 1))
        self.number = {chain[0]: number for number, chain in enumerate(self.chains, 1)}
        self.origin: list[Lane] = []
        """For each lane of the excerpt, that of the whole function."""
        self.values: list[Value] = []
        self.constants: Names = {}
        self.stubs: list[Block] = []

    @abstractmethod
    def live_in(self, chunk: int) -> list[Lane]:
        """The lanes at the start of a chunk that the excerpt follows."""

    @abstractmethod
    def add_entry(self, head: int, edges: list[tuple[int, int]]) -> int:
        """Add the stub for the `edges` from outside into the chunk `head`, and return its number."""

    @abstractmethod
    def add_exits(self, chunk: int, indices: list[int], names: Names) -> list[Edge]:
        """Add stubs for the edges of a chunk that leave the region, and return the edges to them."""

    def new_lane(self, lane: Lane) -> Lane:
        value, new = self.whole.value_of[lane], len(self.values)
        self.values.append(
            Value(f"{value.name}.{new}", value.bank, range(new, new + 1), value.bits, value.remat)
        )
        self.origin.append(lane)
        return new

    def name(self, lane: Lane, names: Names) -> Lane:
        if lane != UNDEFINED and self.whole.value_of[lane].remat:
            if lane not in self.constants:
                self.constants[lane] = self.new_lane(lane)
            return self.constants[lane]
        return names.get(lane, UNDEFINED)

    def add_stub(self, instructions: Iterable[Instruction], weight: int, *edges: Edge) -> int:
        number = 1 + len(self.chains) + len(self.stubs)
        self.stubs.append(Block(f"stub{number}", tuple(instructions), edges, (), weight))
        return number

    def on_stack(self, is_def: bool, lane: Lane, bits: int) -> Operand:
        """An operand in any slot, at no cost."""
        bank = self.values[lane].bank
        return Operand(is_def, (lane,), RegisterClass(f"{bank.name} slot", bank, 1, (), bits), stack_price=0)

    def inner_edges(self, chunk: int) -> list[int]:
        """The indices of a chunk's edges that stay in the region. In the excerpt they come first."""
        return [
            index for index, edge in enumerate(self.whole.blocks[chunk].edges) if edge.target in self.region
        ]

    def mentioned_lanes(self) -> set[Lane]:
        """Those of the region's operands, and of the arguments and parameters of its inner edges."""
        lanes: set[Lane] = set()
        for chunk in self.region:
            block = self.whole.blocks[chunk]
            lanes.update(
                lane for each in block.instructions for operand in each.operands for lane in operand.lanes
            )
            for edge in block.edges:
                if edge.target in self.region:
                    lanes.update(edge.arguments, self.whole.blocks[edge.target].parameters)
        return lanes

    def build(self, machine: Machine, registers: Mapping[Unit, int]) -> PartPrices:
        blocks, ways_in = [], []
        leaving: dict[int, Names] = {}
        for chain in self.chains:
            head, sources = chain[0], self.whole.predecessors[chain[0]]
            if self._inherits(head):
                names, parameters = dict(leaving[sources[0][0]]), tuple[Lane, ...]()
            else:
                names = {lane: self.new_lane(lane) for lane in self.live_in(head)}
                parameters = tuple(names.values())
            if outside := [edge for edge in sources if edge[0] not in self.region]:
                ways_in.append(self.add_entry(head, outside))
            elif head == 0:
                ways_in.append(self.number[head])
            blocks.append(self._block(chain, parameters, names))
            leaving[chain[-1]] = names
        blocks += self.stubs
        # It is too expensive a place to make a constant in.
        weight = 1 + 2 * sum(blocks[number - 1].frequency for number in ways_in)
        start = Block("start", (Instruction("args"), JUMP), tuple(map(Edge, ways_in)), (), weight)
        function = Function(
            f"a region of {self.whole.name}",
            machine,
            tuple(self.values),
            (start, *blocks),
            self.whole.reserved,
        )
        return PartPrices(normalise(function), self.weights.objective, registers=registers)

    def _inherits(self, head: int) -> bool:
        sources = self.whole.predecessors[head]
        return len(sources) == 1 and sources[0][0] in self.region

    def _block(self, chain: range, parameters: tuple[Lane, ...], names: Names) -> Block:
        whole, last = self.whole, chain[-1]
        instructions = [
            self._renamed(each, names) for chunk in chain for each in whole.blocks[chunk].instructions
        ]
        if self.chunks.goes_on(last):
            instructions.append(JUMP)
        edges, inner = [], self.inner_edges(last)
        for index in inner:
            edge = whole.blocks[last].edges[index]
            bound = dict(zip(whole.blocks[edge.target].parameters, edge.arguments))
            passed = () if self._inherits(edge.target) else self.live_in(edge.target)
            arguments = tuple(self.name(bound.get(lane, lane), names) for lane in passed)
            weight = self.weights.edge_weight(last, index)
            edges.append(Edge(self.number[edge.target], arguments, weight, edge.clobbers, edge.splittable))
        if outer := sorted(set(range(len(whole.blocks[last].edges))).difference(inner)):
            edges += self.add_exits(last, outer, names)
        name = f"{whole.blocks[last].name}.{last}"
        weight, removable = self.weights.block_weight(last), whole.is_removable(last) and bool(inner)
        return Block(name, tuple(instructions), tuple(edges), parameters, weight, removable=removable)

    def _renamed(self, instruction: Instruction, names: Names) -> Instruction:
        operands = []
        for each in instruction.operands:
            if each.is_def:
                names.update((lane, self.new_lane(lane)) for lane in each.lanes if lane != UNDEFINED)
            lanes = tuple([self.name(lane, names) for lane in each.lanes])
            operands.append(
                Operand(each.is_def, lanes, each.cls, each.early, each.late, each.tied, each.stack_price)
            )
        return replace(instruction, operands=tuple(operands))
