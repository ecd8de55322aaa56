"""Stack slots, while regions change. Each live range has a slot of its own, and they are packed at the end.

That leaves a region free to spill earlier or to reload later. A slot that is part of a wide location keeps
its neighbours throughout.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count

from ra_ir.allocation import BlockAllocation, Edit
from ra_ir.check.rules import form_taken
from ra_ir.machine import STACK, Location, Unit
from ra_opt.solvers.components import components
from ra_opt.split.assign.demands import Misfit
from ra_opt.split.regions.incumbent import Incumbent


def stack_locations(placed: BlockAllocation) -> Iterator[Location]:
    for locations in placed.operands:
        for location in locations:
            if location[0] >= STACK:
                yield location
    for edit in placed.edits():
        if edit.target[0] >= STACK:
            yield edit.target
        elif edit.source and edit.source[0] >= STACK:
            yield edit.source


def slots_of(placed: BlockAllocation) -> set[Unit]:
    return {slot for location in stack_locations(placed) for slot in location}


def renamed_location(location: Location, names: Mapping[Unit, Unit]) -> Location:
    if not location or location[0] < STACK:
        return location
    result = tuple(names.get(slot, slot) for slot in location)
    if len(result) > 1 and result != tuple(range(result[0], result[0] + len(result))):
        raise Misfit
    return result


def renamed_edits(edits: Iterable[Edit], names: Mapping[Unit, Unit]) -> tuple[Edit, ...]:
    return tuple(
        Edit(
            renamed_location(each.target, names),
            renamed_location(each.source, names),
            each.constant,
            each.bits,
        )
        for each in edits
    )


def renamed(placed: BlockAllocation, names: Mapping[Unit, Unit]) -> BlockAllocation:
    """`placed` with other slots. May raise `Misfit`, if that tears a wide location apart."""
    if not any(stack_locations(placed)):
        return placed
    return BlockAllocation(
        tuple(tuple([renamed_location(at, names) for at in locations]) for locations in placed.operands),
        tuple(edits and renamed_edits(edits, names) for edits in placed.before),
        tuple(edits and renamed_edits(edits, names) for edits in placed.edges),
    )


def separate_slots(incumbent: Incumbent) -> None:
    """Give each web of spills and reloads a slot of its own."""
    blocks = incumbent.blocks
    webs = _Webs(incumbent)
    numbered = [webs.number_block(number) for number in range(len(blocks))]
    names = webs.names()
    for number, placed in enumerate(numbered):
        blocks[number] = renamed(placed, names)
        entering = webs.entering[number]
        incumbent.demands[number] = {
            names[entering[unit]] if unit in entering else unit: content
            for unit, content in incumbent.demands[number].items()
        }


def packed(incumbent: Incumbent) -> list[BlockAllocation]:
    """The blocks, with slots from 0 up, by first fit. Two share a number only if no block has both."""
    present: dict[Unit, list[int]] = defaultdict(list)
    for number, (placed, demand) in enumerate(zip(incumbent.blocks, incumbent.demands)):
        for slot in sorted(slots_of(placed).union(unit for unit in demand if unit >= STACK)):
            present[slot].append(number)
    names: dict[Unit, Unit] = {}
    taken = [0] * len(incumbent.blocks)
    """For each block, a bit for each number that is in use there."""
    runs = _runs(_wide_locations(incumbent.blocks))
    in_runs = {slot for run in runs for slot in run}
    for run in (*runs, *([slot] for slot in present if slot not in in_runs)):
        blocked = 0
        for offset, slot in enumerate(run):
            for number in present[slot]:
                blocked |= taken[number] >> offset
        start = (~blocked & (blocked + 1)).bit_length() - 1
        for name, slot in enumerate(run, start):
            names[slot] = STACK + name
            for number in present[slot]:
                taken[number] |= 1 << name
    return [renamed(placed, names) for placed in incumbent.blocks]


def _wide_locations(blocks: Iterable[BlockAllocation]) -> set[Location]:
    return {location for placed in blocks for location in stack_locations(placed) if len(location) > 1}


def _runs(locations: set[Location]) -> list[list[Unit]]:
    """The slots of `locations`, in the runs that overlapping ones make."""
    runs: list[list[Unit]] = []
    for location in sorted(locations):
        if runs and location[0] <= runs[-1][-1]:
            runs[-1] += range(runs[-1][-1] + 1, location[-1] + 1)
        else:
            runs.append(list(location))
    return runs


class _Webs:
    """Gives a new number to a slot at each write and at each block's start, and notes which must be equal."""

    def __init__(self, incumbent: Incumbent) -> None:
        self.incumbent = incumbent
        self.kept = {slot for location in _wide_locations(incumbent.blocks) for slot in location}
        self.fresh = count(max(self.kept, default=STACK - 1) + 1)
        self.entering = [
            {unit: next(self.fresh) for unit in demand if unit >= STACK and unit not in self.kept}
            for demand in incumbent.demands
        ]
        self.tails: list[int] = []
        self.heads: list[int] = []

    def names(self) -> dict[Unit, Unit]:
        """The slot of each new number."""
        first, stop = max(self.kept, default=STACK - 1) + 1, next(self.fresh)
        tails, heads = ([each - first for each in side] for side in (self.tails, self.heads))
        return dict(enumerate((components(stop - first + 1, tails, heads) + first).tolist(), first))

    def number_block(self, number: int) -> BlockAllocation:
        block, placed = self.incumbent.function.blocks[number], self.incumbent.blocks[number]
        current = dict(self.entering[number])
        operands, before, edges = list(placed.operands), list(placed.before), []
        for index, instruction in enumerate(block.instructions if any(stack_locations(placed)) else ()):
            before[index] = self._number_edits(before[index], current)
            locations = list(operands[index])
            instruction = form_taken(self.incumbent.function, instruction, operands[index]).instruction
            for position, operand in sorted(enumerate(instruction.operands), key=lambda each: each[1].is_def):
                # A tied def stays in the web of its use.
                anew = operand.is_def and operand.tied is None
                locations[position] = self._number(locations[position], current, anew)
            operands[index] = tuple(locations)
        for edge, edits in zip(block.edges, placed.edges):
            leaving = dict(current) if edits else current
            edges.append(self._number_edits(edits, leaving))
            for slot, head in self.entering[edge.target].items():
                if slot in leaving:
                    self.tails.append(leaving[slot])
                    self.heads.append(head)
        return BlockAllocation(tuple(operands), tuple(before), tuple(edges))

    def _number_edits(self, edits: tuple[Edit, ...], current: dict[Unit, Unit]) -> tuple[Edit, ...]:
        return tuple(
            replace(
                edit,
                source=self._number(edit.source, current, anew=False),
                target=self._number(edit.target, current, anew=True),
            )
            for edit in edits
        )

    def _number(self, location: Location, current: dict[Unit, Unit], anew: bool) -> Location:
        if not location or location[0] < STACK or location[0] in self.kept:
            return location
        if anew or location[0] not in current:
            current[location[0]] = next(self.fresh)
        return (current[location[0]],)
