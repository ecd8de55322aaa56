"""Tells the saves and restores of an allocated file from its edits, and checks what the checker cannot see.

A move is a save or a restore if, on every path, its source holds what the caller left in a register. Each
such register must hold that again at every exit. These moves are no edits, so the checker does not learn what
they overwrite; nor that slots may overlap, or be lost below the stack pointer. So this module marks all such
places as *spoilt*, and no instruction may read one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ra_ir.allocation import Edit
from ra_ir.assembly.dialects.base import Dialect
from ra_ir.assembly.read.dataflow import agreed, solve_forward
from ra_ir.assembly.read.reader import Reading
from ra_ir.assembly.read.steps import Step
from ra_ir.assembly.source.statements import Statement
from ra_ir.machine import STACK, Location, Unit


class Cell(NamedTuple):
    """Bytes of the stack, counted from the stack pointer of the entry."""

    start: int
    size: int


@dataclass(eq=False)
class Move:
    target: Unit | Cell
    source: Unit | Cell | None
    """None for a copy of the stack pointer."""
    bits: int
    place: Statement


class Shift(NamedTuple):
    depth: int


class Run(NamedTuple):
    step: Step
    locations: tuple[Location, ...]
    place: Statement
    exits: bool
    depth: int | None


Event = Move | Shift | Run
Spot = Unit
"""A register's unit or, below `_MEMORY`, a cell's start."""
_MEMORY = -1000


def _spot(end: Unit | Cell) -> Spot:
    return _MEMORY + end.start if isinstance(end, Cell) else end


def follow_saves(
    dialect: Dialect,
    reading: Reading,
    bodies: Mapping[int, list[list[Event]]],
    edges: Mapping[int, list[list[Event]]],
) -> Callable[[Sequence[Event]], tuple[Edit, ...]]:
    """A function that gives the edits among some events."""
    events = [[each for group in bodies[number] for each in group] for number in range(len(bodies))]
    successors: list[list[int]] = [[] for _ in events]
    for number, node in enumerate(reading.nodes):
        for target, on_edge in zip(node.successors, edges[number]):
            successors[number].append(len(events))
            events.append(on_edge)
            successors.append([target])
    moves = [each for group in events for each in group if isinstance(each, Move)]
    cells = {end for each in moves for end in (each.target, each.source) if isinstance(end, Cell)}
    reserved = reading.function.unusable
    narrow = {each.target.start for each in moves if isinstance(each.target, Cell) and each.bits < 64}

    def lost(event: Event) -> Iterator[Spot]:
        """The cells that an event destroys, but for one that it writes."""
        if isinstance(event, Move) and isinstance(target := event.target, Cell):
            overlapping = (each for each in cells if -each.size < each.start - target.start < target.size)
            yield from (_spot(each) for each in overlapping if each.start != target.start)
        elif isinstance(event, Shift) or (isinstance(event, Run) and event.step.is_call):
            floor = (
                -(1 << 40)
                if event.depth is None
                else event.depth - dialect.red_zone * isinstance(event, Shift)
            )
            yield from (_spot(each) for each in cells if each.start < floor)

    def written(event: Run) -> set[Unit]:
        defs = (unit for role, at in zip(event.step.roles, event.locations) if role.is_def for unit in at)
        return {*defs, *event.step.writes}

    unseen: set[Move] = set()

    def carry(block: int, held: dict[Spot, Unit], settle: bool = False) -> dict[Spot, Unit]:
        held = dict(held)
        for event in events[block]:
            for each in lost(event):
                held.pop(each, None)
            if isinstance(event, Move):
                origin = None if event.source is None else held.get(_spot(event.source))
                if settle and (origin is not None or event.source is None):
                    unseen.add(event)
                held.pop(_spot(event.target), None)
                if origin is not None and event.bits >= 64:
                    held[_spot(event.target)] = origin
            elif isinstance(event, Run):
                for unit in sorted(reading.preserved) if settle and event.exits else ():
                    if held.get(unit) != unit:
                        raise event.place.fault(f"it leaves without restoring {dialect.spell(unit)}")
                for unit in written(event):
                    held.pop(unit, None)
        return held

    start = {unit: unit for unit in reading.preserved}
    for block, held in solve_forward(successors, start, carry, agreed).items():
        carry(block, held, settle=True)
    for move in unseen:
        is_restore = move.target in reading.preserved and move.source is not None
        if move.target in reserved and not (is_restore and _is_last(events, move)):
            raise move.place.fault(f"{move.place.quoted()} writes a reserved register")

    def spoil(block: int, before: frozenset[Spot], settle: bool = False) -> frozenset[Spot]:
        spoilt = set(before)
        for event in events[block]:
            if isinstance(event, Move):
                is_spoilt = event.source is None or event in unseen or _spot(event.source) in spoilt
                # The checker takes the bits above a narrow value to be zeros, which a wider load may not get.
                is_spoilt |= (
                    isinstance(event.source, Cell) and event.bits == 64 and event.source.start in narrow
                )
                (spoilt.add if is_spoilt else spoilt.discard)(_spot(event.target))
            elif isinstance(event, Run):
                for role, at in zip(event.step.roles, event.locations) if settle else ():
                    is_read = not role.is_def
                    if is_read and (unit := next(iter(spoilt.intersection(at)), None)) is not None:
                        raise event.place.fault(
                            f"{event.place.quoted()} reads {dialect.spell(unit)}, whose value was lost"
                        )
                spoilt -= written(event)
            spoilt.update(lost(event))
        return frozenset(spoilt)

    for block, spoilt in solve_forward(successors, frozenset[Spot](), spoil, frozenset.union).items():
        spoil(block, spoilt, settle=True)
    slots: dict[int, Unit] = {}

    def location(end: Unit | Cell) -> Location:
        return (slots.setdefault(end.start, STACK + len(slots)) if isinstance(end, Cell) else end,)

    return lambda listed: tuple(
        Edit(location(each.target), location(each.source), bits=each.bits)
        for each in listed
        if isinstance(each, Move) and each.source is not None and each not in unseen
    )


def _is_last(events: list[list[Event]], move: Move) -> bool:
    """Whether the next instruction of the input is an exit."""
    group = next(each for each in events if move in each)
    later = next((each for each in group[group.index(move) :] if isinstance(each, Run)), None)
    return later is not None and later.exits
