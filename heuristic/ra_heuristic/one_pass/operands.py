"""Locations for the operands of one instruction, chosen one by one to disturb little."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ra_heuristic.one_pass.locations import Locations, RegisterMasks
from ra_ir.function import UNDEFINED, Instruction, Lane, Operand
from ra_ir.machine import STACK, Location, Unit
from ra_ir.masks import Mask, mask_of, units_of


class _Request(NamedTuple):
    """One location is wanted: for a use, for a def, or for the two that are tied."""

    positions: tuple[int, ...]
    use: Operand | None
    written: Operand | None
    starts: Mask
    present: Unit | None
    """The start at which the use's lanes are already, if that is one of `starts`."""


def place_operands(
    registers: RegisterMasks,
    now: Locations,
    instruction: Instruction,
    sources: Mapping[Lane, Unit | None],
    pinned: Mapping[int, Unit],
) -> tuple[Location, ...] | None:
    """`now` has the lanes that live past the instruction. `pinned` has some operands' starts, by position."""
    requests = list(_requests(registers, instruction, sources, pinned))
    requests.sort(key=lambda each: (each.starts.bit_count() > 1, each.present is None, each.use is None))
    for stacked in _stack_forms(instruction, requests):
        for tightly in (False, True):
            placer = _OperandPlacer(registers, now, instruction, tightly)
            in_registers = [each for each in requests if each.positions[0] not in stacked]
            if tightly:
                in_registers.sort(key=lambda each: (each.starts.bit_count(), -len(each.positions)))
            if all(map(placer.place, in_registers)):
                for request in requests:
                    if request.positions[0] in stacked:
                        placer.stack(request)
                return tuple(placer.locations[position] for position in range(len(instruction.operands)))
    return None


def _requests(
    registers: RegisterMasks,
    instruction: Instruction,
    sources: Mapping[Lane, Unit | None],
    pinned: Mapping[int, Unit],
) -> Iterator[_Request]:
    operands = instruction.operands
    tied = {operand.tied for operand in operands}
    for position, operand in enumerate(operands):
        if position in tied:
            continue
        positions: tuple[int, ...] = (position,)
        starts = registers.starts(operand.cls)
        use, written = (None, operand) if operand.is_def else (operand, None)
        if operand.tied is not None:
            positions, use = (position, operand.tied), operands[operand.tied]
            starts &= registers.starts(use.cls)
        if position in pinned:
            starts &= 1 << pinned[position]
        present = sources.get(use.lanes[0]) if use else None
        if present is not None and (present >= STACK or not starts >> present & 1):
            present = None
        yield _Request(positions, use, written, starts, present)


def _stack_forms(instruction: Instruction, requests: list[_Request]) -> Iterator[Collection[int]]:
    """The sets of operands that may be on the stack together, the smallest first."""
    needed = {position for each in requests if not each.starts for position in each.positions}
    if not needed:
        yield ()
    operands = instruction.operands
    stackable = {
        position
        for each in requests
        for position in each.positions
        if all(operands[at].stack_price is not None for at in each.positions)
    }
    for form in sorted(instruction.stack_sets, key=len) or (needed, stackable):
        whole = all(len({at in form for at in each.positions}) == 1 for each in requests)
        if form and whole and needed <= form <= stackable:
            yield form


class _OperandPlacer:
    """Placing `tightly` takes the first start that the other operands leave, whatever then has to move."""

    def __init__(
        self, registers: RegisterMasks, now: Locations, instruction: Instruction, tightly: bool
    ) -> None:
        self.registers, self.now, self.instruction, self.tightly = registers, now, instruction, tightly
        self.locations: dict[int, Location] = {}
        self.lane_in: dict[Unit, Lane] = {}
        self.unit_of: dict[Lane, Unit] = {}
        self.read = self.read_late = self.written = self.written_early = self.filled = 0
        """The units of the operands so far. Those that are `filled` are read for a lane that is defined."""

    def stack(self, request: _Request) -> None:
        width = self.instruction.operands[request.positions[0]].cls.width
        start = self.now.slots.for_operand(width)
        self.locations.update(dict.fromkeys(request.positions, tuple(range(start, start + width))))

    def place(self, request: _Request) -> bool:
        _, use, written, _, _ = request
        start = self.choose(request)
        if start is None:
            return False
        cls = self.instruction.operands[request.positions[0]].cls
        location = cls.bank.location(start, cls.width)
        self.locations.update(dict.fromkeys(request.positions, location))
        units = mask_of(location)
        if use:
            self.read |= units
            self.read_late |= units if use.late else 0
            for unit, lane in zip(location, use.lanes):
                if lane != UNDEFINED:
                    self.lane_in[unit], self.unit_of[lane] = lane, unit
                    self.filled |= 1 << unit
        if written:
            self.written |= units
            self.written_early |= units if written.early else 0
        return True

    def barred(self, request: _Request, start: Unit | None = None) -> Mask:
        """The units that a request may not overlap, whatever they hold, if it is at `start`."""
        positions, use, written, _, _ = request
        barred = 0
        if use:
            barred |= self.written_early
            if use.late:
                barred |= self.written | self.registers.mask(self.instruction.destroys(use.cls.bits))
        if written:
            barred |= self.written | (self.read if written.early else self.read_late)
        for apart in self.instruction.apart:
            if apart.first in positions and apart.second in positions and not apart.or_same_start:
                return -1
            for own, other in ((apart.first, apart.second), (apart.second, apart.first)):
                location = self.locations.get(other, ()) if own in positions else ()
                if location and not (apart.or_same_start and location[0] == start):
                    barred |= mask_of(location)
        return barred

    def in_place(self, request: _Request) -> Unit | None:
        """For a def that may lie exactly on a use, the start of one most of whose lanes die."""
        operands = self.instruction.operands
        for apart in self.instruction.apart if request.use is None else ():
            if apart.or_same_start and request.positions[0] in (apart.first, apart.second):
                other, cls = (
                    apart.first + apart.second - request.positions[0],
                    operands[request.positions[0]].cls,
                )
                start = self.locations.get(other, (STACK,))[0]
                if start < STACK and request.starts >> start & 1:
                    dying = 2 * len(self.now.next_use.keys() & operands[other].lanes) < cls.width
                    if dying and not self.barred(request, start) & mask_of(
                        cls.bank.location(start, cls.width)
                    ):
                        return start
        return None

    def choose(self, request: _Request) -> Unit | None:
        cls, use, now = self.instruction.operands[request.positions[0]].cls, request.use, self.now
        bank = self.registers.banks[cls.bank.name]
        starts = request.starts & bank.runs(~self.barred(request), cls.width)
        if use:
            for start in (None if self.tightly else request.present, self.unit_of.get(use.lanes[0])):
                if start is None:
                    continue
                pairs = zip(cls.bank.location(start, cls.width), use.lanes)
                if starts >> start & 1 and all(
                    lane in (UNDEFINED, self.lane_in.get(unit, lane)) for unit, lane in pairs
                ):
                    return start
            if max(use.lanes) != UNDEFINED:
                starts &= bank.runs(~self.filled, cls.width)
        if not self.tightly and (start := self.in_place(request)) is not None:
            return start
        if self.tightly or not starts:
            return next(units_of(starts), None)
        for units in (~now.occupied & ~self.registers.unpaid, ~now.occupied):
            if free := starts & bank.runs(units, cls.width):
                return next(units_of(free))

        def next_use(start: Unit) -> int:
            location = cls.bank.location(start, cls.width)
            return min(now.next_use[now.held[unit]] for unit in location if unit in now.held)

        return max(units_of(starts), key=next_use)
