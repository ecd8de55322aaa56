"""Operands that are fixed in a stack slot, such as arguments that arrive on the stack.

The allocators take such an operand to accept any slot. That only widens the space, so their bounds hold.
`fix_slots` then renumbers the slots of an allocation, and adds moves where that is not enough.

A *web* is the writes and reads of one slot that reach each other. Webs that one location or one overlap rule
spans form a *group*, which is renumbered as a whole, by one shift.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, count, product

from ra_ir.allocation import Allocation, Edit
from ra_ir.check.checker import check, states
from ra_ir.check.rules import form_taken, separations
from ra_ir.cost import Prices, written_units
from ra_ir.errors import GaveUp, IllegalAllocation
from ra_ir.function import UNDEFINED, Function, Operand
from ra_ir.machine import STACK, Location, Unit, on_stack
from ra_ir.sequencer import Sequencer, Transfer

_Place = tuple[int, int, bool]
"""A block, the index of an instruction or an edge, and whether it is an edge."""
_Holding = tuple[int, Unit]
"""A slot at one numbered point, which lies before or after a step."""


def without_fixed_slots(function: Function) -> Function:
    """`function`, with each operand that is fixed in a slot free to be in any."""
    blocks = []
    for block in function.blocks:
        instructions = (
            replace(each, operands=tuple(replace(operand, slot=None) for operand in each.operands))
            for each in block.instructions
        )
        blocks.append(replace(block, instructions=tuple(instructions)))
    return replace(function, blocks=tuple(blocks))


def fix_slots(prices: Prices, allocation: Allocation) -> Allocation:
    """A checked allocation, from one that is legal but for its fixed slots. May raise `GaveUp`."""
    if not prices.function.fixed_slots:
        return allocation
    renumbered = _Webs(prices, allocation).renumbered()
    fixed = _with_moves(prices, renumbered)
    try:
        check(prices.function, fixed)
    except IllegalAllocation as fault:
        raise GaveUp(f"found no way to the fixed stack slots: {fault}") from None
    return fixed


@dataclass
class _Step:
    """An edit or an instruction, between the points `before` and `before + 1`."""

    before: int
    reads: tuple[Location, ...]
    writes: tuple[Location, ...]
    live_in: set[Unit] = field(default_factory=set)
    live_out: set[Unit] = field(default_factory=set)


class _UnitLiveness:
    """The steps of an allocated function, with the units that are read later."""

    def __init__(self, function: Function, allocation: Allocation) -> None:
        points = count(step=2)
        self.edits: dict[_Place, list[_Step]] = {}
        self.instructions: dict[tuple[int, int], _Step] = {}
        self.successors: list[tuple[_Step, _Step]] = []
        entries = [_Step(next(points), (), ()) for _ in function.blocks]

        def follow(last: _Step, place: _Place, edits: tuple[Edit, ...]) -> _Step:
            self.edits[place] = [_Step(next(points), (each.source,), (each.target,)) for each in edits]
            self.successors += zip([last, *self.edits[place]], self.edits[place])
            return self.edits[place][-1] if edits else last

        for number, (block, placed) in enumerate(zip(function.blocks, allocation.blocks)):
            last = entries[number]
            for index, instruction in enumerate(block.instructions):
                pairs = list(zip(instruction.operands, placed.operands[index]))
                reads, writes = (tuple(at for each, at in pairs if each.is_def == side) for side in (0, 1))
                step = self.instructions[number, index] = _Step(next(points), reads, writes)
                previous, last = follow(last, (number, index, False), placed.before[index]), step
                self.successors.append((previous, step))
            for index, edge in enumerate(block.edges):
                previous = follow(last, (number, index, True), placed.edges[index])
                self.successors.append((previous, entries[edge.target]))
        self.steps = [*entries, *self.instructions.values(), *chain(*self.edits.values())]
        for step in self.steps:
            step.live_in.update(*step.reads)
        while sum(self._pass_back(*pair) for pair in reversed(self.successors)):
            pass

    @staticmethod
    def _pass_back(step: _Step, following: _Step) -> bool:
        new = following.live_in - step.live_out
        step.live_out |= new
        step.live_in |= new.difference(*step.writes)
        return bool(new)


class _Webs:
    def __init__(self, prices: Prices, allocation: Allocation) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # It is slow to import, and seldom needed.

        self.prices, self.function, self.allocation = prices, prices.function, allocation
        self.liveness = _UnitLiveness(self.function, allocation)
        self.groups = DisjointSet()
        self.apart: list[tuple[_Holding, _Holding]] = []
        self.demands: list[tuple[_Holding, int, int]] = []
        """For each fixed operand: its first slot, the shift that would put it right, and its weight."""
        self.claims: dict[int, list[tuple[_Holding, Unit]]] = defaultdict(list)
        """For each point, the slots of its fixed operands, each with the slot that it is to be."""
        for step in self.liveness.steps:
            self.add_step(step)
        for step, following in self.liveness.successors:
            for slot in _slots(following.live_in):
                self.groups.merge((step.before + 1, slot), (following.before, slot))
        for (block, index), step in self.liveness.instructions.items():
            self.add_operands(block, index, step)

    def add_step(self, step: _Step) -> None:
        before, after, written = step.before, step.before + 1, set[Unit]().union(*step.writes)
        for point, units in (before, step.live_in), (after, step.live_out | written):
            for slot in _slots(units):
                self.groups.add((point, slot))
        for slot in _slots(step.live_out - written):
            self.groups.merge((before, slot), (after, slot))
        for point, locations in (before, step.reads), (after, step.writes):
            for location in (each for each in locations if each and on_stack(each)):
                for slot in location:
                    self.groups.merge((point, location[0]), (point, slot))

    def add_operands(self, block: int, index: int, step: _Step) -> None:
        written = self.function.blocks[block].instructions[index]
        locations = self.allocation.blocks[block].operands[index]
        instruction = form_taken(self.function, written, locations).instruction
        holdings = [
            [(step.before + operand.is_def, slot) for slot in _slots(set(location))]
            for operand, location in zip(instruction.operands, locations)
        ]
        for operand, own in zip(instruction.operands, holdings):
            if own and operand.tied is not None:
                self.groups.merge(own[0], holdings[operand.tied][0])
            if operand.slot is not None:
                shift = STACK + operand.slot - own[0][1]
                self.demands.append((own[0], shift, 1 + self.prices.block_weight(block)))
                self.claims[own[0][0]] += ((each, each[1] + shift) for each in own)
        for first, second, _ in separations(instruction):
            for one, other in product(holdings[first], holdings[second]):
                if one[1] == other[1]:
                    self.groups.merge(one, other)
                else:
                    self.apart.append((one, other))

    def shifts(self) -> dict[_Holding, int]:
        """By group. Those with the weightiest demands choose first. None takes a slot that another claims."""
        group_of, at_point = self.groups.__getitem__, defaultdict(list)
        for holding in self.groups:
            at_point[holding[0]].append(holding)
        rivals: dict[_Holding, set[tuple[_Holding, int]]] = defaultdict(set)
        """For each group, the others, each with the difference of shifts that would make them meet."""
        barred: dict[_Holding, set[int]] = defaultdict(set)
        together = chain(self.apart, *(product(each, each) for each in at_point.values()))
        for one, other in together:
            rivals[group_of(one)].add((group_of(other), other[1] - one[1]))
            rivals[group_of(other)].add((group_of(one), one[1] - other[1]))
        for point, claims in self.claims.items():
            for holding, (_, slot) in product(at_point[point], claims):
                if (holding, slot) not in claims:
                    barred[group_of(holding)].add(slot - holding[1])
        wishes: dict[_Holding, Counter[int]] = {group_of(each): Counter() for each in self.groups}
        for holding, shift, weight in self.demands:
            wishes[group_of(holding)][shift] += weight
        shifts: dict[_Holding, int] = {}
        for group in sorted(wishes, key=lambda each: -max(wishes[each].values(), default=0)):
            taken = barred[group] | {shifts[other] + gap for other, gap in rivals[group] if other in shifts}
            least = STACK - min(slot for _, slot in self.groups.subset(group))
            options = chain((shift for shift, _ in wishes[group].most_common()), count(least))
            shifts[group] = next(shift for shift in options if shift >= least and shift not in taken)
        return shifts

    def renumbered(self) -> Allocation:
        shifts, liveness = self.shifts(), self.liveness

        def moved(point: int, location: Location) -> Location:
            return tuple(
                each + shifts[self.groups[point, each]] if each >= STACK else each for each in location
            )

        def edits(place: _Place, old: tuple[Edit, ...]) -> tuple[Edit, ...]:
            return tuple(
                replace(
                    edit, target=moved(step.before + 1, edit.target), source=moved(step.before, edit.source)
                )
                for edit, step in zip(old, liveness.edits[place])
            )

        blocks = []
        for number, (block, placed) in enumerate(zip(self.function.blocks, self.allocation.blocks)):
            operands = []
            for index, instruction in enumerate(block.instructions):
                point, pairs = (
                    liveness.instructions[number, index].before,
                    zip(instruction.operands, placed.operands[index]),
                )
                operands.append(tuple(moved(point + operand.is_def, at) for operand, at in pairs))
            before = (edits((number, index, False), each) for index, each in enumerate(placed.before))
            edges = (edits((number, index, True), each) for index, each in enumerate(placed.edges))
            blocks.append(replace(placed, operands=tuple(operands), before=tuple(before), edges=tuple(edges)))
        return Allocation(tuple(blocks))


def _with_moves(prices: Prices, allocation: Allocation) -> Allocation:
    """Put each fixed operand in its slot, with moves from or to where `allocation` has it."""
    function = prices.function
    liveness = _UnitLiveness(function, allocation)
    sequencer = Sequencer(prices, written_units(function, allocation))
    operands = [list(each.operands) for each in allocation.blocks]
    before = [list(each.before) for each in allocation.blocks]
    edges = [list(each.edges) for each in allocation.blocks]
    for block, index, state in states(function, allocation):
        instruction, step = function.blocks[block].instructions[index], liveness.instructions[block, index]
        old = operands[block][index]
        new = operands[block][index] = tuple(
            _location(instruction.operands, at, old) for at in range(len(old))
        )
        stores, loads = [], []
        for operand, there, here in zip(instruction.operands, old, new):
            for lane, actual, fixed in zip(operand.lanes, there, here) if there != here else ():
                if lane == UNDEFINED:
                    continue
                if not operand.is_def:
                    # A register that still has the lane saves the reload.
                    intact = state[actual][lane]
                    holders = (unit for unit, content in state.items() if content.get(lane, 0) >= intact)
                    stores.append(Transfer(fixed, min(holders), lane))
                elif actual in step.live_out:
                    loads.append(Transfer(actual, fixed, lane))
        weight = prices.block_weight(block)
        before[block][index] += tuple(sequencer.sequence(stores, step.live_in, weight))
        moves = tuple(sequencer.sequence(loads, step.live_out, weight))
        if index + 1 < len(before[block]):
            before[block][index + 1] = moves + before[block][index + 1]
        else:
            edges[block] = [moves + each for each in edges[block]]
    blocks = zip(allocation.blocks, operands, before, edges)
    return replace(
        allocation,
        blocks=tuple(
            replace(old, operands=tuple(at), before=tuple(edits), edges=tuple(leaving))
            for old, at, edits, leaving in blocks
        ),
    )


def _location(operands: tuple[Operand, ...], index: int, old: tuple[Location, ...]) -> Location:
    """Where an operand must be, if it or one that it is tied with is fixed in a slot."""
    for position, each in enumerate(operands):
        if each.slot is not None and (index in (position, each.tied) or operands[index].tied == position):
            return each.cls.bank.location(STACK + each.slot, each.cls.width)
    return old[index]


def _slots(units: set[Unit]) -> Iterator[Unit]:
    return (unit for unit in sorted(units) if unit >= STACK)
