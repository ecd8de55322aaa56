"""A region whose borders are fixed to what the rest of an allocation provides and demands.

An *entry* stub defines the live lanes, and then reads each wherever the rest provides it. An *exit* stub
reads each wherever the rest demands it. One stub may stand for many edges, which then all get its edits.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.cost import Prices
from ra_ir.function import UNDEFINED, Edge, EdgeSite, Instruction, Lane, Operand
from ra_ir.machine import STACK, Bank, Location, Unit
from ra_opt.split.assign.demands import Demand, Misfit, before_binding, union
from ra_opt.split.regions.chunks import Chunks
from ra_opt.split.regions.excerpt import JUMP, Excerpt, Names
from ra_opt.split.regions.incumbent import Incumbent
from ra_opt.split.regions.slots import slots_of

MANY_EXITS = 4
"""Where more edges than this leave the region from one block, those without edits share their stubs."""
FORBIDDING = 100
"""Where no edit can go, one costs so many times what it does in the region's hottest block."""
PROVIDES = 1
"""The index of the instruction of an entry stub that reads what the rest provides."""


@dataclass(frozen=True)
class Entry:
    stub: int
    head: int
    edges: list[tuple[int, int]]
    """The edges that get the stub's edits. If there are none, the start of `head` does."""
    units: tuple[Unit, ...]
    """Where the rest provides each lane that the stub reads."""


@dataclass(frozen=True)
class Exit:
    stub: int
    chunk: int
    indices: list[int]
    """The edges of `chunk` that it stands for."""
    units: tuple[Unit, ...]


class FixedBorders(Excerpt):
    def __init__(self, chunks: Chunks, region: set[int], incumbent: Incumbent) -> None:
        """May raise `Misfit`."""
        super().__init__(chunks, region, chunks.prices)
        self.incumbent = incumbent
        self.entries: list[Entry] = []
        self.exits: dict[int, Exit] = {}
        """By the number of the stub."""
        self._followed = self._lanes_to_follow()
        self._forbidding = FORBIDDING * (1 + max(map(self.weights.block_weight, region)))
        self._placed_stubs: list[BlockAllocation] = []
        for chunk in sorted(region):
            for edit in incumbent.blocks[chunk].edits():
                self.name(UNDEFINED if edit.constant is None else edit.constant, {})
        self.prices = self.build(self.whole.machine, incumbent.unpaid(region))

    def present_allocation(self) -> Allocation:
        """The incumbent's allocation of the region, as one of the excerpt."""
        ways_in = len(self.prices.function.blocks[0].edges)
        blocks = [BlockAllocation(((), ()), ((), ()), ((),) * ways_in)]
        for number, chain in enumerate(self.chains, 1):
            parts, last = [self.incumbent.blocks[chunk] for chunk in chain], chain[-1]
            jump = ((),) * self.chunks.goes_on(last)
            indices = self.inner_edges(last)
            exits = self.prices.function.blocks[number].edges[len(indices) :]
            indices += [self.exits[edge.target].indices[0] for edge in exits]
            blocks.append(
                BlockAllocation(
                    (*(each for part in parts for each in part.operands), *jump),
                    (*(self._translated(each) for part in parts for each in part.before), *jump),
                    tuple(self._translated(parts[-1].edges[index]) for index in indices),
                )
            )
        return Allocation((*blocks, *self._placed_stubs))

    def live_in(self, chunk: int) -> list[Lane]:
        lanes = {lane for content in self.incumbent.demands[chunk].values() for lane in content}
        return sorted(lane for lane in lanes & self._followed if not self.whole.value_of[lane].remat)

    def add_entry(self, head: int, edges: list[tuple[int, int]]) -> int:
        names: Names = {}
        homes: dict[Lane, Unit] = {}
        provided: dict[Unit, Lane] = {}
        for unit, content in self._of_followed(self.incumbent.demands[head]).items():
            # Lanes that share a unit are one lane here.
            known = (self.name(lane, names) for lane in content)
            if (name := max(known)) == UNDEFINED:
                name = self.new_lane(max(content, key=lambda lane: self.whole.value_of[lane].bits))
                homes[name] = unit
            names = dict.fromkeys(content, name) | names
            provided[unit] = name
        defs = (self._operand(True, lane, unit, self.values[lane].bits) for lane, unit in homes.items())
        uses = (self._operand(False, lane, unit, self.values[lane].bits) for unit, lane in provided.items())
        instructions = [Instruction("arrive", tuple(defs)), Instruction("provide", tuple(uses)), JUMP]
        if len(edges) == len(self.whole.predecessors[head]):
            edges = []
        weight, sites = self._entry_weight(head, edges)
        onwards = Edge(self.number[head], tuple(names[lane] for lane in self.live_in(head)), weight)
        if EdgeSite.NEW_BLOCK in sites:
            # With a terminator that has operands, the stub's edge is critical too.
            instructions.pop()
            weight = self._dearer_than_its_edge(weight)
        stub = self.add_stub(instructions, weight, onwards)
        operands = (_locations(homes.values()), _locations(provided), ())
        before = (*self._providing_edits(homes, provided), ())
        self._placed_stubs.append(
            BlockAllocation(operands[: len(instructions)], before[: len(instructions)], ((),))
        )
        self.entries.append(Entry(stub, head, edges, tuple(provided)))
        return stub

    def add_exits(self, chunk: int, indices: list[int], names: Names) -> list[Edge]:
        groups: dict[object, list[int]] = defaultdict(list)
        for index in indices:
            alone = len(indices) <= MANY_EXITS or self.incumbent.blocks[chunk].edges[index]
            kind = self.whole.edge_site(chunk, index), self.whole.blocks[chunk].edges[index].clobbers
            groups[index if alone else kind].append(index)
        return [edge for group in groups.values() for edge in self._add_exit(chunk, group, names)]

    def _add_exit(self, chunk: int, indices: list[int], names: Names) -> list[Edge]:
        edges = [self.whole.blocks[chunk].edges[index] for index in indices]
        demands = (before_binding(self.whole, edge, self.incumbent.demands[edge.target]) for edge in edges)
        demand = self._of_followed(reduce(union, demands))
        reads = [(unit, lane, bits) for unit, content in demand.items() for lane, bits in content.items()]
        uses = (self._operand(False, self.name(lane, names), unit, bits) for unit, lane, bits in reads)
        site = self.whole.edge_site(chunk, indices[0])
        weight = sum(self.weights.edge_weight(chunk, index) for index in indices)
        weights = {EdgeSite.NONE: self._forbidding, EdgeSite.NEW_BLOCK: self._dearer_than_its_edge(weight)}
        stub = self.add_stub([Instruction("demand", tuple(uses))], weights.get(site, weight))
        units = tuple(unit for unit, _, _ in reads)
        self._placed_stubs.append(BlockAllocation((_locations(units),), ((),), ()))
        self.exits[stub] = Exit(stub, chunk, indices, units)
        # A second edge, which is never taken, keeps the first one critical.
        frequencies = (weight, 0) if site is EdgeSite.NEW_BLOCK else (weight,)
        return [Edge(stub, (), frequency, edges[0].clobbers) for frequency in frequencies]

    def _lanes_to_follow(self) -> set[Lane]:
        """All but those that only wait in a slot. On a bounded stack they count too, as they take up room."""
        incumbent, bounded = self.incumbent, self.weights.stack_slots is not None
        slots = set[Unit]().union(*(slots_of(incumbent.blocks[chunk]) for chunk in self.region))
        lanes = self.mentioned_lanes()
        for chunk in self.region:
            edges = self.whole.blocks[chunk].edges
            leaving = (before_binding(self.whole, edge, incumbent.demands[edge.target]) for edge in edges)
            for demand in incumbent.demands[chunk], *leaving:
                for unit, content in demand.items():
                    if unit < STACK or bounded or unit in slots:
                        lanes.update(content)
        return lanes

    def _of_followed(self, demand: Demand) -> Demand:
        """Registers come first."""
        units = sorted(unit for unit, content in demand.items() if not self._followed.isdisjoint(content))
        return {
            unit: {lane: bits for lane, bits in demand[unit].items() if lane in self._followed}
            for unit in units
        }

    def _entry_weight(self, head: int, edges: list[tuple[int, int]]) -> tuple[int, set[EdgeSite]]:
        """The weight of an edit on all of `edges`, and their sites where that would be the first edit."""
        if not edges:
            return self.weights.block_weight(head), set()
        bare = [edge for edge in edges if not self.incumbent.blocks[edge[0]].edges[edge[1]]]
        sites = {self.whole.edge_site(*edge) for edge in bare}
        if EdgeSite.NONE in sites:
            return self._forbidding, set()
        weight = sum(self.weights.edge_weight(*edge) for edge in edges)
        jumps = sum(self.weights.edge_weight(*edge) for edge in bare if self.weights.jump_cost(*edge))
        return weight, sites if 2 * jumps > weight else set()

    def _dearer_than_its_edge(self, weight: int) -> int:
        return 1 + weight * (2 + self.whole.machine.jump_price)

    def _operand(self, is_def: bool, lane: Lane, unit: Unit, bits: int) -> Operand:
        if lane == UNDEFINED:
            raise Misfit
        if unit >= STACK:
            return self.on_stack(is_def, lane, bits)
        return Operand(is_def, (lane,), self.whole.machine.fixed((unit,), bits))

    def _providing_edits(
        self, homes: dict[Lane, Unit], provided: dict[Unit, Lane]
    ) -> tuple[tuple[Edit, ...], tuple[Edit, ...]]:
        """The edits of an entry stub: those before its defs make constants, and the others duplicate."""
        through_scratch, made, duplicates = [], [], []
        for unit, lane in provided.items():
            if remat := self.values[lane].remat:
                starts = self.whole.starts(remat.cls)
                if unit in starts:
                    made.append(Edit((unit,), constant=lane))
                else:
                    scratch = (min(starts, key=lambda start: start in self.weights.unit_costs),)
                    through_scratch += [Edit(scratch, constant=lane), Edit((unit,), scratch)]
            elif unit != (home := homes[lane]):
                if home >= STACK:
                    home = spare_register(self.weights, self.values[lane].bank, provided)
                    duplicates.append(Edit((home,), (homes[lane],)))
                duplicates.append(Edit((unit,), (home,)))
        return (*through_scratch, *made), tuple(duplicates)

    def _translated(self, edits: tuple[Edit, ...]) -> tuple[Edit, ...]:
        return tuple(
            edit if edit.constant is None else Edit(edit.target, constant=self.constants[edit.constant])
            for edit in edits
        )


def spare_register(prices: Prices, bank: Bank, taken: Iterable[Unit]) -> Unit:
    """One for a move from slot to slot, at no price if possible. May raise `Misfit`."""
    spare = set(bank.units).difference(taken, prices.function.unusable)
    if not spare:
        raise Misfit
    return min(spare, key=lambda unit: (unit in prices.unit_costs, unit))


def _locations(units: Iterable[Unit]) -> tuple[Location, ...]:
    return tuple((unit,) for unit in units)
