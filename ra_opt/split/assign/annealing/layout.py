"""Reads the operands and nets of one bank off an allocation.

What is taken over: where each operand is, which lanes are in registers and which in slots at the borders of
each block, and which uses follow a reload. All routes are found anew.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, combinations
from typing import NamedTuple

from ra_ir.allocation import Allocation
from ra_ir.check.rules import form_taken, separations
from ra_ir.cost import written_units
from ra_ir.errors import GaveUp
from ra_ir.function import UNDEFINED, EdgeSite, Lane
from ra_ir.machine import STACK, Bank, EditKind, Unit
from ra_ir.masks import Mask, mask_of
from ra_opt.split.assign.annealing import state as arrays
from ra_opt.split.assign.demands import Demand, Misfit, before_binding, undo_block, undo_edits
from ra_opt.split.assign.intervals import Reloads
from ra_opt.split.model.network import Network

ENTRY, EXIT = -1, -2
"""In the place of an operand's position, for a lane at a block's border."""


@dataclass(eq=False)
class Placed:
    """An operand, or a lane at a block's border."""

    block: int
    index: int
    position: int
    cell: int
    lanes: tuple[Lane, ...]
    start: Unit
    starts: Mask = 0

    @property
    def is_def(self) -> bool:
        return self.cell % 2 == 1


class Crossing(NamedTuple):
    """A lane at the two ends of an edge, both in registers or both in slots."""

    leaving: Placed
    arriving: Placed
    edge: int


@dataclass
class Net:
    block: int
    lane: Lane
    pins: list[tuple[int, int]] = field(default_factory=list)
    """Each by its operand's number and its offset."""
    in_slots: list[tuple[Placed, int]] = field(default_factory=list)


class Layout:
    def __init__(self, network: Network, bank: Bank, allocation: Allocation) -> None:
        """Raises `GaveUp` for an allocation that keeps two lanes in one unit, or only a part of one."""
        self.network, self.function, self.bank, self.allocation = network, network.function, bank, allocation
        sizes = [2 + 2 * len(self.function.blocks[block].instructions) for block in network.order]
        self.first_cell = dict(zip(network.order, accumulate(sizes, initial=0)))
        self.cells = sum(sizes) + 2
        unpaid = network.prices.unit_costs.keys() - written_units(self.function, allocation)
        self.usable = network.bank_units[bank.name] & ~mask_of(unpaid)
        self.operands: list[Placed] = []
        self.on_stack: list[Placed] = []
        self.rules: list[tuple[Placed, Placed, int]] = []
        self.crossings: list[Crossing] = []
        self._starts: dict[object, Mask] = {}
        try:
            self._add_blocks()
        except Misfit:
            raise GaveUp("a lane is kept in part") from None
        self.operands.sort(key=lambda each: each.cell)
        self.nets = self._find_nets()

    def cell(self, block: int, index: int) -> int:
        """The one in which an instruction reads."""
        return self.first_cell[block] + 2 + 2 * index

    def _add(self, operand: Placed) -> Placed:
        if operand.start < STACK and not operand.starts >> operand.start & 1:
            raise GaveUp("a lane is kept in part")
        (self.operands if operand.start < STACK else self.on_stack).append(operand)
        return operand

    def _own(self, demand: Demand) -> dict[Unit, Lane]:
        value_of = self.function.value_of
        own = {
            unit: each for unit, each in demand.items() if any(value_of[x].bank == self.bank for x in each)
        }
        if any(len(each) > 1 for each in own.values()):
            raise GaveUp("two lanes share a unit")
        return {unit: next(iter(own[unit])) for unit in sorted(own)}

    def _demands(self) -> dict[int, Demand]:
        found: dict[int, Demand] = {block: {} for block in self.network.order}
        pending = list(self.network.order)
        while pending:
            block = pending.pop()
            demand, _ = undo_block(self.function, block, self.allocation.blocks[block], found.__getitem__)
            if demand != found[block]:
                found[block] = demand
                pending[:0] = (each for each, _ in self.function.predecessors[block] if each not in pending)
        return found

    def _add_blocks(self) -> None:
        demands = self._demands() if len(self.network.order) > 1 else {0: {}}
        entries = {
            block: [
                self._add(Placed(block, 0, ENTRY, self.first_cell[block] + 1, (lane,), unit, self.usable))
                for unit, lane in self._own(demands[block]).items()
            ]
            for block in self.network.order
        }
        for block in self.network.order:
            exits = self._add_exits(block, demands, entries)
            last = len(self.function.blocks[block].instructions) - 1
            for index in range(last + 1):
                self._add_instruction(block, index, exits if index == last else [])

    def _add_exits(
        self, number: int, demands: dict[int, Demand], entries: dict[int, list[Placed]]
    ) -> list[Placed]:
        function, block = self.function, self.function.blocks[number]
        last, exits = len(block.instructions) - 1, dict[Unit, Placed]()
        for index, edge in enumerate(block.edges):
            demand = before_binding(function, edge, demands[edge.target])
            undo_edits(function, self.allocation.blocks[number].edges[index], demand)
            holders = defaultdict(list)
            for unit, lane in self._own(demand).items():
                port = Placed(number, last, EXIT, self.cell(number, last), (lane,), unit, self.usable)
                if exits.setdefault(unit, port).lanes != (lane,):
                    raise GaveUp("two lanes share a unit")
                lost = edge.clobbers | block.instructions[last].destroys(function.value_of[lane].bits)
                exits[unit].starts &= ~self.network.mask(lost)
                holders[lane, unit >= STACK].append(exits[unit])
            arguments = dict(zip(function.blocks[edge.target].parameters, edge.arguments))
            for entry in entries[edge.target]:
                if sources := holders[arguments.get(entry.lanes[0], entry.lanes[0]), entry.start >= STACK]:
                    source = next((each for each in sources if each.start == entry.start), sources[0])
                    self.crossings.append(Crossing(source, entry, index))
                    if function.edge_site(number, index) is EdgeSite.NONE and entry.start < STACK:
                        self.rules.append((source, entry, arrays.TIED))
            ports = [each for each in entries[edge.target] if each.start < STACK]
            if function.predecessors[edge.target][0] == (number, index):
                self.rules += ((*pair, arrays.APART) for pair in combinations(ports, 2))
        return [each for each in map(self._add, exits.values()) if each.start < STACK]

    def _add_instruction(self, block: int, index: int, exits: list[Placed]) -> None:
        instruction, placed = self.function.blocks[block].instructions[index], dict[int, Placed]()
        locations = self.allocation.blocks[block].operands[index]
        instruction = form_taken(self.function, instruction, locations).instruction
        for position, (operand, location) in enumerate(zip(instruction.operands, locations)):
            if operand.cls.bank == self.bank:
                lost = instruction.destroys(operand.cls.bits) if operand.late else frozenset()
                if (key := (operand.cls, lost)) not in self._starts:
                    free = self.usable & ~mask_of(lost)
                    self._starts[key] = mask_of(
                        start
                        for start in operand.cls.starts
                        if not mask_of(self.bank.location(start, operand.cls.width)) & ~free
                    )
                cell, starts = self.cell(block, index) + operand.is_def, self._starts[key]
                starts |= 1 << location[0] if location[0] < STACK else 0
                each = self._add(Placed(block, index, position, cell, operand.lanes, location[0], starts))
                if each.start < STACK:
                    placed[position] = each
        for first, second, or_same_start in separations(instruction):
            if first in placed and second in placed:
                kind = arrays.APART_OR_SAME if or_same_start else arrays.APART
                self.rules.append((placed[first], placed[second], kind))
        for position, each in placed.items():
            if (tied := instruction.operands[position].tied) is not None:
                each.starts = placed[tied].starts = each.starts & placed[tied].starts
                self.rules.append((each, placed[tied], arrays.TIED))
            self.rules += ((each, port, arrays.APART) for port in exits if each.is_def)
        read = [*exits, *(each for each in placed.values() if not each.is_def)]
        self.rules += ((*pair, arrays.BOTH_READ) for pair in combinations(read, 2))

    def _find_nets(self) -> list[Net]:
        nets: dict[object, Net] = {}
        key: object
        for number, operand in enumerate(self.operands):
            for offset, lane in enumerate(operand.lanes):
                if lane != UNDEFINED or operand.is_def:
                    key = (operand.block, lane) if lane != UNDEFINED else (number, offset, lane)
                    nets.setdefault(key, Net(operand.block, lane)).pins.append((number, offset))
        for operand in sorted(self.on_stack, key=lambda each: each.cell):
            for offset, lane in enumerate(operand.lanes):
                if lane != UNDEFINED or operand.is_def:
                    key = (operand.block, lane) if lane != UNDEFINED else (operand, offset)
                    nets.setdefault(key, Net(operand.block, lane)).in_slots.append((operand, offset))
        return list(nets.values())

    def reloads(self) -> Reloads:
        """Those of the allocation."""
        found = defaultdict(list)
        content: dict[int, dict[Unit, Lane]] = defaultdict(dict)
        writes = defaultdict(list)
        for operand in (*self.operands, *self.on_stack):
            if operand.is_def:
                writes[operand.cell + 1].append(operand)
        for block in self.network.order:
            held = content[block]
            for index, edits in enumerate(self.allocation.blocks[block].before):
                for operand in writes.get(self.cell(block, index), ()):
                    held.update(zip(self.bank.location(operand.start, len(operand.lanes)), operand.lanes))
                for edit in edits:
                    lanes = [held.get(unit, UNDEFINED) for unit in edit.source] or [UNDEFINED]
                    held.update(zip(edit.target, lanes))
                    for lane in (
                        lanes if edit.kind is EditKind.RELOAD and edit.target[0] in self.bank.units else ()
                    ):
                        found[block, lane].append(index)
        return found
