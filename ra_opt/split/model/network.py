"""The live range of each lane, as a network of program points and segments.

An *instant* is a moment at which registers are counted: a block's entry, and each instruction's read and
write. A lane has a *program point* at each instant where its place matters: its def, a use, a clobber, a
branch or a join. A *segment* runs from one point to the next, within one block or along one edge, so that all
its edits have one weight. It has several ends where a lane is passed to several parameters, or is tied to a
def and lives on. A def that is tied in only some forms of its instruction is an *optional* end of a segment
from each use that it may be tied to. The points that segments connect form a *web*.
Sets of units are bit masks here.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from ra_ir.analysis.flow import Flow
from ra_ir.analysis.liveness import Liveness, defined_lanes, used_lanes
from ra_ir.analysis.loosening import loosened
from ra_ir.cost import Prices
from ra_ir.function import UNDEFINED, EdgeSite, Instruction, Lane, Operand
from ra_ir.machine import Bank, RegisterClass, Unit
from ra_ir.masks import Mask, mask_of
from ra_opt.solvers.components import components
from ra_opt.split.model.alternatives import Alternative, alternatives
from ra_opt.split.model.constants import ConstantRanges

Instant = int


@dataclass(eq=False, slots=True)
class Requirement:
    """One lane of one operand."""

    block: int
    index: int
    position: int
    operand: Operand
    units: Mask
    offset: int = 0
    """Which of the operand's lanes it is."""
    narrower: frozenset[Mask] = frozenset()
    """The registers that it has in some of its instruction's alternatives, where they are fewer."""


@dataclass(eq=False, slots=True)
class ProgramPoint:
    lane: Lane
    instant: Instant
    block: int
    bank: Bank
    usable: Mask
    """The registers in which the lane can be of any use here."""
    is_def: bool = False
    requirements: list[Requirement] = field(default_factory=list)
    inward: list["Segment"] = field(default_factory=list)
    outward: list["Segment"] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Segment:
    lane: Lane
    start: ProgramPoint | None
    """None where a constant has to be made afresh."""
    ends: list[ProgramPoint]
    block: int
    instants: range
    """The instants that lie between the start and the ends."""
    weight: int | None
    """None where there can be no edits: within an instruction, or on an edge that cannot be split."""
    lost: Mask = 0
    """The units that are clobbered on leaving the start."""
    edge: int | None = None
    """Which of the block's edges it is, if its edits would need a block of their own."""
    optional: dict[ProgramPoint, list[int]] = field(default_factory=dict)
    """The ends that are defs tied to the lane in only some alternatives, each with the numbers of those."""


SplitPoint = tuple[Lane, int, int]
"""A lane, and a block and instruction at which it gets points though nothing happens to it."""
_Open = tuple[ProgramPoint | None, Mask]
"""The start of a segment that has no end yet, and what is lost there."""


class Network:
    def __init__(
        self, prices: Prices, split_points: Iterable[SplitPoint] = (), local: Collection[Lane] = ()
    ) -> None:
        """The `local` constants are made in each block that needs them."""
        self.prices, self.function = prices, prices.function
        function = self.function
        self.liveness = Liveness(function)
        self.order = Flow(function).order
        self.entry: dict[int, Instant] = {}
        self.instant_count = 0
        for block in self.order:
            self.entry[block] = self.instant_count
            self.instant_count += 1 + 2 * len(function.blocks[block].instructions)
        self.bank_units = {
            bank.name: mask_of(bank.units) & ~mask_of(function.unusable) for bank in function.machine.banks
        }
        self.points: list[ProgramPoint] = []
        self.points_of: dict[Lane, list[ProgramPoint]] = defaultdict(list)
        self.segments: list[Segment] = []
        self.alternatives: dict[tuple[int, int], list[Alternative]] = {}
        """For each instruction that has several forms, by block and index."""
        self.parameters = {lane for block in function.blocks for lane in block.parameters}
        self._masks: dict[object, Mask] = {}
        self._split_points: dict[tuple[int, int], set[Lane]] = defaultdict(set)
        self.split_points = frozenset(split_points)
        for lane, block, index in self.split_points:
            self._split_points[block, index].add(lane)
        self.local, self.constants = local, ConstantRanges(prices, local)
        self._joins = {
            block: {
                lane: self._point(lane, self.entry[block], block)
                for lane in sorted(self.liveness.live_in[block] | self.constants.at_entry[block])
            }
            for block in self.order
            if len(function.predecessors[block]) > 1
        }
        self._arriving: dict[int, dict[Lane, _Open]] = {0: {}}
        for block in self.order:
            self._add_block(block)

    @cached_property
    def webs(self) -> list[int]:
        """For each lane, the number of its web. A constant feeds many webs, and is in none but its own."""
        segments = (segment for segment in self.segments if segment.lane not in self.liveness.constants)
        pairs = [
            (segment.lane, end.lane)
            for segment in segments
            for end in segment.ends
            if end.lane != UNDEFINED and self.is_close(segment, end)
        ]
        # The last number, at the index -1, is for what belongs to no lane.
        nodes = len(self.function.value_of) + 1
        return list(components(nodes, [each[0] for each in pairs], [each[1] for each in pairs]).tolist())

    def is_close(self, segment: Segment, end: ProgramPoint) -> bool:
        """False for a def that is tied only beside an operand on the stack, too seldom to join two webs."""
        if end not in segment.optional:
            return True
        ways = self.alternatives[end.block, end.requirements[0].index]
        return not all(ways[at].stacked for at in segment.optional[end])

    @cached_property
    def _fixed(self) -> dict[Mask, list[Instant]]:
        found = defaultdict(set)
        for point in self.points:
            for each in point.requirements:
                if each.units.bit_count() == 1 and each.operand.stack_price is None:
                    found[each.units].add(point.instant)
        return {unit: sorted(instants) for unit, instants in found.items()}

    def jump_of(self, segment: Segment) -> int | None:
        """The edge of its block whose jump an edit in the segment would keep alive."""
        edge = 0 if self.function.is_removable(segment.block) and segment.weight is not None else segment.edge
        return edge if edge is not None and self.prices.jump_cost(segment.block, edge) else None

    def taken_at(self, pool: Mask, instants: range) -> list[Instant]:
        """Those of `instants` at which `pool` is the one register of some fixed operand."""
        taken = self._fixed.get(pool)
        return taken[bisect_left(taken, instants.start) : bisect_left(taken, instants.stop)] if taken else []

    def instruction_of(self, point: ProgramPoint) -> Instruction | None:
        """None for a point at a block's entry."""
        index = self.instruction_at(point.block, point.instant)
        return self.function.blocks[point.block].instructions[index] if index >= 0 else None

    def entry_point(self, lane: Lane, block: int) -> ProgramPoint:
        """The point of a lane that is live into a join."""
        return self._joins[block][lane]

    def point_at(self, lane: Lane, instant: Instant) -> ProgramPoint:
        return next(each for each in self.points_of[lane] if each.instant == instant)

    def read(self, block: int, index: int) -> Instant:
        """The instant at which an instruction reads. It writes at the next."""
        return self.entry[block] + 1 + 2 * index

    def moments(self, segment: Segment) -> range:
        """When a segment's edits can be made, each time given as the instant that follows it."""
        first = segment.instants.start + (not self.is_read(segment.block, segment.instants.start))
        return range(first, segment.instants.stop + 1, 2) if segment.edge is None else range(1)

    def block_at(self, instant: Instant) -> int:
        return self.order[bisect_right(self.order, instant, key=self.entry.__getitem__) - 1]

    def is_read(self, block: int, instant: Instant) -> bool:
        return (instant - self.entry[block]) % 2 == 1

    def instruction_at(self, block: int, instant: Instant) -> int:
        return (instant - self.entry[block] - 1) // 2

    def mask(self, units: frozenset[Unit]) -> Mask:
        if units not in self._masks:
            self._masks[units] = mask_of(units)
        return self._masks[units]

    def operand_units(self, instruction: Instruction, operand: Operand, offset: int = 0) -> Mask:
        """The units that one lane of an operand can be in."""
        units = self._class_units(operand.cls, offset)
        if operand.tied is not None:
            units &= self._class_units(instruction.operands[operand.tied].cls, offset)
        return units & ~self.mask(instruction.destroys(operand.cls.bits)) if operand.late else units

    def _class_units(self, cls: RegisterClass, offset: int) -> Mask:
        if (cls, offset) not in self._masks:
            locations = (cls.bank.location(start, cls.width) for start in self.function.starts(cls))
            self._masks[cls, offset] = mask_of(location[offset] for location in locations)
        return self._masks[cls, offset]

    def _point(self, lane: Lane, instant: Instant, block: int, bank: Bank | None = None) -> ProgramPoint:
        bank = bank or self.function.value_of[lane].bank
        self.points.append(ProgramPoint(lane, instant, block, bank, self.bank_units[bank.name]))
        self.points_of[lane].append(self.points[-1])
        return self.points[-1]

    def _segment(self, segment: Segment) -> None:
        self.segments.append(segment)
        if segment.start:
            segment.start.outward.append(segment)
        for end in segment.ends:
            end.inward.append(segment)

    def _close(self, lane: Lane, source: _Open, ends: list[ProgramPoint], block: int, stop: Instant) -> None:
        """Add the segment that runs from `source` through `block`, up to the instant `stop`."""
        start, lost = source
        first = stop if start is None else start.instant + 1 if start.block == block else self.read(block, 0)
        self._segment(
            Segment(lane, start, ends, block, range(first, stop), self.prices.block_weight(block), lost)
        )

    def _add_block(self, number: int) -> None:
        block = self.function.blocks[number]
        if number in self._joins:
            live: dict[Lane, _Open] = {lane: (each, 0) for lane, each in self._joins[number].items()}
        else:
            live = self._arriving.pop(number)
        last_use = {lane: index for index, each in enumerate(block.instructions) for lane in used_lanes(each)}
        live_out = self.liveness.live_out[number] | self.constants.at_exit[number]
        last_use.update(dict.fromkeys(live_out, len(block.instructions)))
        branches = any(
            self.function.edge_site(number, index) is not EdgeSite.SOURCE for index in range(len(block.edges))
        )
        for index, instruction in enumerate(block.instructions):
            stopped = self._split_points.get((number, index), set()) & live.keys()
            if branches and index + 1 == len(block.instructions):
                stopped |= live_out.difference(defined_lanes(instruction))
            self._add_instruction(number, index, instruction, live, stopped, last_use)
        for index in range(len(block.edges)):
            self._add_edge(number, index, live)

    def _lost(self, instruction: Instruction, lane: Lane) -> Mask:
        value = self.function.value_of[lane]
        return self.mask(instruction.destroys(value.bits)) & self.bank_units[value.bank.name]

    def _add_instruction(
        self,
        block: int,
        index: int,
        instruction: Instruction,
        live: dict[Lane, _Open],
        stopped: set[Lane],
        last_use: dict[Lane, int],
    ) -> None:
        instant = self.read(block, index)
        requirements: dict[Lane, list[Requirement]] = {lane: [] for lane in sorted(stopped)}
        defs: list[ProgramPoint] = []
        tied: dict[Lane, list[ProgramPoint]] = defaultdict(list)
        optional: dict[Lane, dict[ProgramPoint, list[int]]] = defaultdict(dict)
        ways: list[Alternative] = []
        if instruction.has_forms:
            ways = self.alternatives[block, index] = alternatives(
                self.prices, instruction, self.operand_units
            )
            instruction = loosened(instruction)
        for position, operand in enumerate(instruction.operands):
            for offset, lane in enumerate(operand.lanes):
                units = self.operand_units(instruction, operand, offset)
                requirement = Requirement(block, index, position, operand, units, offset)
                if ways:
                    requirement.narrower = frozenset(each.units[position] for each in ways) - {0, units}
                if operand.is_def:
                    point = self._point(lane, instant + 1, block, operand.cls.bank)
                    point.is_def, point.requirements = True, [requirement]
                    defs.append(point)
                    if operand.tied is not None:
                        tied[instruction.operands[operand.tied].lanes[offset]].append(point)
                    for number, way in enumerate(ways) if operand.tied is None else ():
                        if (use := way.instruction.operands[position].tied) is not None:
                            optional[instruction.operands[use].lanes[0]].setdefault(point, []).append(number)
                    point.usable = requirement.units
                elif lane != UNDEFINED:
                    requirements.setdefault(lane, []).append(requirement)
        clobbering = instruction.partial_clobber or not all(
            self.function.machine.bank_of[unit].moves == () for unit in instruction.clobbers
        )
        for lane in list(live) if clobbering else ():
            if self._lost(instruction, lane):
                requirements.setdefault(lane, [])
        # A call's result register is lost, listed as a clobber or not. Else it would pass for a survivor.
        overwritten = 0
        for each in defs if clobbering else ():
            if each.usable.bit_count() == 1 and each.requirements[0].operand.stack_price is None:
                overwritten |= each.usable
        for lane, wanted in requirements.items():
            point, lost = self._point(lane, instant, block), self._lost(instruction, lane)
            lost |= overwritten & point.usable if lost else 0
            point.requirements = wanted
            if not wanted:
                point.usable &= ~lost
            for each in defs:
                if each.usable.bit_count() == 1 and any(
                    requirement.units == each.usable for requirement in wanted
                ):
                    lost |= 0 if each.requirements[0].operand.stack_price is not None else each.usable
            self._close(lane, live.pop(lane, (None, 0)), [point], block, instant)
            ends, lives_on = [*tied.get(lane, ()), *optional.get(lane, ())], last_use[lane] > index
            if lives_on and (ends or lane in self._split_points.get((block, index), ())):
                point_after = self._point(lane, instant + 1, block)
                point_after.usable &= ~lost
                ends = [*ends, point_after]
                live[lane] = point_after, 0
            elif lives_on:
                live[lane] = point, lost
            if ends:
                self._segment(Segment(lane, point, ends, block, range(0), None, optional=optional[lane]))
        live.update({each.lane: (each, 0) for each in defs if last_use.get(each.lane, 0) > index})

    def _add_edge(self, block: int, index: int, live: dict[Lane, _Open]) -> None:
        edge, site = self.function.blocks[block].edges[index], self.function.edge_site(block, index)
        suppliers = self.liveness.on_edge(block, index) | {
            lane: lane for lane in self.constants.at_entry[edge.target]
        }

        def leaving(lane: Lane) -> _Open:
            start, lost = live.get(lane, (None, 0))
            return start, lost | self.mask(edge.clobbers) & self.bank_units[
                self.function.value_of[lane].bank.name
            ]

        if site is EdgeSite.TARGET:
            self._arriving[edge.target] = {lane: leaving(lane) for lane in sorted(suppliers)}
            return
        receivers: dict[Lane, list[ProgramPoint]] = defaultdict(list)
        for lane, point in self._joins[edge.target].items():
            if suppliers[lane] != UNDEFINED:
                receivers[suppliers[lane]].append(point)
        for lane, ends in receivers.items():
            if site is EdgeSite.SOURCE:
                stop = self.read(block, len(self.function.blocks[block].instructions))
                self._close(lane, leaving(lane), ends, block, stop)
            else:
                weight = self.prices.edge_weight(block, index) if site is EdgeSite.NEW_BLOCK else None
                start, lost = leaving(lane)
                self._segment(Segment(lane, start, ends, block, range(0), weight, lost, index))
