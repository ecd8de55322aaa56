"""From a solution of the relaxation to *live intervals*: the code over which one unit holds one lane.

Intervals are made backwards from the operands that need them, so that what a solution holds for no reason is
dropped. An *affinity* says that two intervals should get the same unit; where they do not, a move is made.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ra_ir.function import Instruction, Lane
from ra_ir.machine import STACK, Unit
from ra_ir.masks import Mask, units_of
from ra_opt.split.assign.copies import SLOTS, Labelling
from ra_opt.split.assign.timing import Timetable
from ra_opt.split.model.frame import instants_outside
from ra_opt.split.model.network import Instant, ProgramPoint, Segment, SplitPoint
from ra_opt.split.model.relaxation import Relaxation

Place = tuple[int, int, int, int]
"""One lane of an operand, by block, instruction, position and offset."""
Reloads = dict[tuple[int, Lane], list[int]]
"""For a lane in a block, the instructions before which it is reloaded."""


class LiveRange(NamedTuple):
    lane: Lane
    first: Instant
    last: Instant


@dataclass(eq=False, slots=True)
class LiveInterval:
    bank: str | None
    """None for the stack."""
    allowed: Mask
    """Registers, or slots by their number."""
    live_ranges: list[LiveRange]
    operands: list[Place] = field(default_factory=list)
    conflicts: int = 0
    """A bit for each overlap rule. Two intervals with a bit in common need different units."""
    is_middle: bool = False
    """Whether it lies where a move may be made at either of its ends."""
    unit: int | None = None


class IntervalAffinity(NamedTuple):
    first: LiveInterval
    second: LiveInterval
    weight: int
    optional: bool = False
    """Whether the solution has already paid for a move here."""


class Permutation(NamedTuple):
    """Intervals that are alike, so that some affinities, by index, may have any of them on one side."""

    intervals: list[LiveInterval]
    affinities: list[int]
    side: int


class Intervals:
    def __init__(
        self, model: Relaxation, values: Sequence[int], labelling: Labelling, chance: random.Random | None
    ) -> None:
        """With `chance`, choices that the solution leaves open are made at random."""
        self.model, self.network, self.values, self.chance = model, model.network, values, chance
        self.labelling = labelling
        self.taken = {
            site: next(at for at, each in enumerate(variables) if values[each])
            for site, variables in model.taken.items()
        }
        """For each instruction that has several forms, the number of its alternative."""
        self.intervals: list[LiveInterval] = []
        self.affinities: list[IntervalAffinity] = []
        self.ties: list[tuple[LiveInterval, LiveInterval]] = []
        """Intervals between which no move can be made."""
        self.optional_ties: dict[tuple[int, int], int] = {}
        """For an instruction that other forms would tie otherwise, the index of its tie."""
        self.pool_of: dict[LiveInterval, Mask] = {}
        """That of the solution, for each interval in registers."""
        self.operand_intervals: dict[Place, LiveInterval] = {}
        self.starts: dict[tuple[int, int, int], Unit] = {}
        """Of operands, by block, instruction and position, where starts are known that fit the solution."""
        self.fixed: dict[Place, Unit] = {}
        """The unit of each lane of a range, once the ranges are placed."""
        self.crowded: set[str | None] = set()
        """The banks in which ranges then need moves beyond the solution's."""
        self.split_points: set[SplitPoint] = set()
        self.paid: Mask = 0
        for kind, variable in model.capacities.paid.items():
            self.paid |= sum(1 << unit for unit in list(units_of(kind))[: values[variable]])
        frame = model.capacities.frame
        self.outside = list(instants_outside(self.network, frame.placement(values))) if frame else []
        """The instants at which the frame is not there."""
        self._at: dict[ProgramPoint, dict[tuple[Mask, int], LiveInterval]] = defaultdict(dict)
        self._unfed: list[tuple[ProgramPoint, Mask, int, LiveInterval]] = []
        self._taken: dict[Segment, set[tuple[Mask, int]]] = defaultdict(set)
        self._spent: Counter[int] = Counter()
        self._written: dict[Segment, list[tuple[Mask, LiveInterval]]] = {}
        self._unsourced: list[Segment] = []
        self._movers: list[tuple[Segment, Mask, LiveInterval, Mask, LiveInterval]] = []
        self._affinities_of: dict[Segment, list[int]] = defaultdict(list)
        self._add_operands()
        self._time_moves()
        self.permutations = list(self._find_permutations())

    @property
    def callee_saved(self) -> Mask:
        return self.network.mask(self.network.function.machine.callee_saved)

    def reloads(self) -> Reloads:
        """Those of the solution. Register assignment may make more."""
        found = defaultdict(list)
        for segment, across in self.model.across.items():
            for end in () if self.values[across.stays] else segment.ends:
                if (
                    end.lane not in self.network.liveness.constants
                    and self.values[self.model.state[end].resident]
                ):
                    found[end.block, end.lane].append(self.network.instruction_at(end.block, end.instant))
        return found

    def instruction(self, block: int, index: int) -> Instruction:
        """In the form that it takes."""
        if (number := self.taken.get((block, index))) is None:
            return self.network.function.blocks[block].instructions[index]
        return self.network.alternatives[block, index][number].instruction

    def is_on_stack(self, block: int, index: int, position: int) -> bool:
        if (block, index, position) in self.model.on_stack:
            return bool(self.values[self.model.on_stack[block, index, position]])
        return not self.network.function.blocks[block].instructions[index].operands[position].cls.starts

    def allowed_at(self, place: Place) -> Mask:
        """The registers that one lane of an operand can have, or its slot if that is fixed."""
        if (unit := self.fixed.get(place)) is not None:
            return 1 << unit % STACK
        instruction = self.instruction(*place[:2])
        return self.network.operand_units(instruction, instruction.operands[place[2]])

    def _count(self, point: ProgramPoint, pool: Mask) -> int:
        state = self.model.state[point]
        return self.values[state.stacked if pool == SLOTS else state.count[pool]]

    def _new(self, lane: Lane, point: ProgramPoint, pool: Mask, instants: range) -> LiveInterval:
        bank = None if pool == SLOTS else point.bank.name
        live_ranges = [LiveRange(lane, instants[0], instants[-1])] if instants else []
        self.intervals.append(
            LiveInterval(bank, -1 if bank is None else self.network.bank_units[bank], live_ranges)
        )
        if bank:
            self.pool_of[self.intervals[-1]] = pool
        return self.intervals[-1]

    def _holder(self, point: ProgramPoint, pool: Mask, copy: int) -> LiveInterval:
        if (pool, copy) not in self._at[point]:
            interval = self._new(point.lane, point, pool, range(point.instant, point.instant + 1))
            interval.allowed &= point.usable if pool != SLOTS else -1
            self._at[point][pool, copy] = interval
            self._unfed.append((point, pool, copy, interval))
        return self._at[point][pool, copy]

    def _any_holder(self, point: ProgramPoint, units: Mask) -> tuple[Mask, int] | None:
        """A register copy at `point` that may be in `units`: one that is needed anyway, if possible."""
        needed = [key for key in self._at[point] if key[0] & units]
        pools = [pool for pool in self.model.state[point].count if pool & units and self._count(point, pool)]
        if not pools:
            return None
        return (self.chance.choice(needed) if self.chance else needed[0]) if needed else (pools[-1], 0)

    def _add_operands(self) -> None:
        requirements = [
            (each, requirement) for each in reversed(self.network.points) for requirement in each.requirements
        ]
        # Those with no choice go first, so that the others can share their intervals.
        requirements.sort(
            key=lambda pair: sum(self._count(pair[0], pool) for pool in self.model.pools.at[pair[0]]) > 1
        )
        for point, requirement in requirements:
            instruction = self.instruction(requirement.block, requirement.index)
            if any(operand.tied == requirement.position for operand in instruction.operands):
                continue
            place = requirement.block, requirement.index, requirement.position, requirement.offset
            units = self.allowed_at(place) if requirement.narrower else requirement.units
            key = (
                None
                if self.values[self.model.operand_on_stack(requirement)]
                else self._any_holder(point, units)
            )
            self.operand_intervals[place] = self._holder(point, *key or (SLOTS, 0))
            self._feed()
        # A source is taken through its segment only once it is known that no hold will bring the lane along.
        while self._unsourced:
            segment = self._unsourced.pop()
            if segment.start and (source := self._source(segment)):
                self._holder(segment.start, *source)
                self._feed()
        for segment in self._written:
            self._add_source(segment)

    def _feed(self) -> None:
        while self._unfed:
            point, pool, copy, interval = self._unfed.pop()
            for segment in point.inward:
                if point in segment.optional and not self._is_tied(segment, point):
                    continue
                if held := self._claim_hold(segment, point, pool, copy):
                    self._join(segment, self._carry(segment, *held, segment.instants), interval)
                    if point in segment.optional:
                        self.optional_ties[point.block, point.requirements[0].index] = len(self.ties) - 1
                else:
                    self._unsourced.append(segment)  # A further write may need another source.
                    self._written.setdefault(segment, []).append((pool, interval))

    def _is_tied(self, segment: Segment, end: ProgramPoint) -> bool:
        return self.taken[end.block, end.requirements[0].index] in segment.optional[end]

    def _claim_hold(
        self, segment: Segment, end: ProgramPoint, pool: Mask, index: int
    ) -> tuple[Mask, int] | None:
        """A copy at the segment's start that the solution holds all the way into `pool` at `end`."""
        if segment.start is None:
            return None
        if (end, pool) in self.labelling.pools and segment.lane not in self.network.liveness.constants:
            return self.labelling.held.get((segment, end, (pool, index)))
        source = SLOTS
        if pool != SLOTS:
            holds = (
                each for each in self.model.across[segment].holds if each.end is end and each.target == pool
            )
            hold = next((each for each in holds if self._spent[id(each)] < self.values[each.copies]), None)
            if hold is None:
                return None
            self._spent[id(hold)] += 1
            source = hold.source
        free = [
            copy
            for copy in range(self._count(segment.start, source))
            if (source, copy) not in self._taken[segment]
        ]
        return (source, self.chance.choice(free) if self.chance else free[0]) if free else None

    def _carry(self, segment: Segment, pool: Mask, copy: int, instants: range) -> LiveInterval:
        """Take a copy at the segment's start through `instants`. Return the last interval that has it."""
        start = segment.start
        assert start is not None
        self._taken[segment].add((pool, copy))
        interval = self._holder(start, pool, copy)
        if segment.weight is None and segment.edge is None:
            return interval
        if self.network.is_read(start.block, start.instant):
            interval.live_ranges[0] = LiveRange(start.lane, start.instant, start.instant + 1)
            instants = range(
                max(instants.start, start.instant + 2) if start.block == segment.block else instants.start,
                instants.stop,
            )
        if pool != SLOTS:
            interval.allowed &= ~segment.lost
        if not instants:
            return interval
        onward = self._new(segment.lane, start, pool, instants)
        self._join(segment, interval, onward)
        return onward

    def _join(
        self, segment: Segment, first: LiveInterval, second: LiveInterval, optional: bool = False
    ) -> None:
        if segment.weight is None or not segment.ends[0].bank.copyable:
            self.ties.append((first, second))
            return
        edge = self.network.jump_of(segment)
        jump = 0 if edge is None else self.network.prices.jump_cost(segment.block, edge)
        rates = self.model.rates(segment.lane)
        price = rates.write if first.bank else rates.spill + rates.fetch
        self._affinities_of[segment].append(len(self.affinities))
        self.affinities.append(IntervalAffinity(first, second, int(segment.weight * price) + jump, optional))

    def _find_permutations(self) -> Iterator[Permutation]:
        for point, holders in self._at.items():
            for pool in dict.fromkeys(
                pool for pool, copy in holders if copy and (point, pool) not in self.labelling.pools
            ):
                intervals = [interval for key, interval in holders.items() if key[0] == pool]
                # An interval that ends with the instruction's read cannot stand in for one that lives on.
                longest = max(interval.live_ranges[0].last for interval in intervals)
                onward = [interval for interval in intervals if interval.live_ranges[0].last == longest]
                outward = [segment for segment in point.outward if not segment.lost]
                for side, segments, alike in ((0, outward, onward), (1, point.inward, intervals)):
                    for segment in segments if len(alike) > 1 else ():
                        if affinities := [
                            each
                            for each in self._affinities_of[segment]
                            if self.affinities[each][side] in alike
                        ]:
                            yield Permutation(alike, affinities, side)

    def _source(self, segment: Segment) -> tuple[Mask, int] | None:
        """The copy at a segment's start from which its writes and spills are made, if they need one."""
        start = segment.start
        if start is None or any(pool != SLOTS for pool, _ in self._taken[segment]):
            return None
        register = self._any_holder(start, ~segment.lost)
        stays = register is not None and self.values[self.model.across[segment].stays]
        slot = (SLOTS, 0) if self._count(start, SLOTS) else None
        if segment.lane in self.network.liveness.constants:
            rates, remat = self.model.rates(segment.lane), self.network.prices.remat(segment.lane)
            if not slot and self.values[self.model.across[segment].spills]:
                return register or self._any_holder(start, -1)
            if any(pool != SLOTS for pool, _ in self._written[segment]):
                if remat <= (rates.write if stays else rates.fetch):
                    return None
            elif not stays:
                return slot if remat > rates.fetch else None
            return register if stays else slot
        only_spills = all(pool == SLOTS for pool, _ in self._written[segment])
        if register and (stays or only_spills or not segment.instants):
            return register
        return slot or register or self._any_holder(start, -1)

    def _add_source(self, segment: Segment) -> None:
        start, source = segment.start, self._source(segment)
        if start is None or source is None or (source[0] == SLOTS and self._taken[segment]):
            return
        if source not in self._at[start]:
            source = next(key for key in self._at[start] if (key[0] == SLOTS) == (source[0] == SLOTS))
        registers = [(pool, interval) for pool, interval in self._written[segment] if pool != SLOTS]
        slots = [interval for pool, interval in self._written[segment] if pool == SLOTS]
        stays = self.values[self.model.across[segment].stays] and source[0] & ~segment.lost
        if source[0] == SLOTS or not segment.instants or (stays and not registers):
            self._carry(segment, *source, segment.instants)
        elif stays:
            self._movers.append((segment, source[0], self._carry(segment, *source, range(0)), *registers[0]))
        else:
            instants = segment.instants
            if start.block == segment.block and self.network.is_read(start.block, start.instant):
                # The register may be taken once the instruction has read it, so the spill comes before.
                instants = range(start.instant, instants.stop)
            else:
                self._carry(segment, *source, range(0))
            spilled = self._new(segment.lane, start, SLOTS, instants)
            for interval in slots[:1]:
                self._join(segment, spilled, interval)

    def _time_moves(self) -> None:
        """Choose the moment at which each lane that stays in registers, but not in one, moves."""
        capacities = self.model.capacities
        pools = (pool for _, source, _, target, _ in self._movers for pool in (source, target))
        timetable = Timetable(capacities, self.paid | ~capacities.priced, pools)
        self.split_points = timetable.split_points
        for instants in self.outside:
            for unit in units_of(self.callee_saved & (self.paid | ~capacities.priced)):
                timetable.occupy(1 << unit, instants)
        for interval, pool in self.pool_of.items():
            for live_range in interval.live_ranges:
                timetable.occupy(pool, range(live_range.first, live_range.last + 1))
        for segment, source, before, target, after in self._movers:
            first, middle, last = (
                self._new(segment.lane, segment.ends[0], pool, span) if span else None
                for pool, span in timetable.book(segment, source, target)
            )
            if first:
                self._join(segment, before, first)
            if last:
                self._join(segment, last, after)
            if middle:
                middle.is_middle = True
            chain = [first or before, *([middle] if middle else []), last or after]
            for one, other in pairwise(chain):
                self._join(segment, one, other, optional=True)
