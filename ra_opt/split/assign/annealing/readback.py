"""From annealed routes back to live intervals, and so to an allocation. Other banks stay as they were."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.errors import GaveUp
from ra_ir.function import UNDEFINED, EdgeSite
from ra_ir.machine import STACK, Location, Unit
from ra_opt.split.assign.annealing.layout import EXIT, Layout, Net, Placed
from ra_opt.split.assign.annealing.state import FETCH, GAP, Array
from ra_opt.split.assign.bundles import Coalescer
from ra_opt.split.assign.emit import Emitter
from ra_opt.split.assign.intervals import IntervalAffinity, LiveInterval, LiveRange, Place
from ra_opt.split.assign.overflow import fit_stack
from ra_opt.split.assign.slots import name_slots


class Readback:
    def __init__(self, layout: Layout, starts: Array, routes: Array) -> None:
        self.layout, self.network, self.bank = layout, layout.network, layout.bank
        self.starts = [self.bank.units.start + each for each in starts.tolist()]
        self.intervals: list[LiveInterval] = []
        self.operands: dict[Place, LiveInterval] = {}
        self.affinities: list[IntervalAffinity] = []
        self.borders: dict[Placed, LiveInterval] = {}
        self.claims: dict[Unit, list[tuple[int, int, Net]]] = defaultdict(list)
        """For each slot of an operand, the cells in which a net has it."""
        for net in layout.nets:
            for operand, offset in net.in_slots:
                if operand.position >= 0:
                    self.claims[operand.start + offset].append((operand.cell, operand.cell + 1, net))
        each_route = zip(*(routes[name].tolist() for name in ("hops", "units", "cells")))
        for net in layout.nets:
            self.add_slots(net, list(self.add_registers(net, each_route)))
        for operand, start in (
            *zip(layout.operands, self.starts),
            *((each, each.start) for each in layout.on_stack),
        ):
            for offset, lane in enumerate(operand.lanes):
                if lane == UNDEFINED and not operand.is_def:
                    unread = LiveInterval(self.bank.name, -1, [], unit=self.bank.add(start, offset))
                    self.operands[operand.block, operand.index, operand.position, offset] = unread
        for leaving, arriving, edge in layout.crossings:
            if leaving.start >= STACK:
                fixed = layout.function.edge_site(leaving.block, edge) is EdgeSite.NONE
                weight = 2**62 if fixed else self.network.prices.edge_weight(leaving.block, edge)
                self.affinities.append(
                    IntervalAffinity(self.borders[leaving], self.borders[arriving], weight)
                )

    def interval(self, net: Net, unit: Unit | None, first: int, stop: int) -> LiveInterval:
        """One for some cells, in a register or else in a slot."""
        entry = self.network.entry[net.block]
        first, last = (cell - self.layout.first_cell[net.block] - 1 + entry for cell in (first, stop - 1))
        # The emitter takes a block's entry apart from its instructions.
        spans = [(first, first), (first + 1, last)] if first == entry < last else [(first, last)]
        ranges = [LiveRange(net.lane, *each) for each in spans if first <= last]
        interval = LiveInterval(None if unit is None else self.bank.name, -1, ranges, unit=unit)
        self.intervals.append(interval)
        return interval

    def add_registers(
        self, net: Net, routes: Iterator[tuple[int, list[int], list[int]]]
    ) -> Iterator[tuple[int, bool]]:
        """Yield the cell of each pin, and whether the lane is reloaded for it."""
        pinned: dict[tuple[Unit, int], LiveInterval] = {}
        for (number, offset), (hops, units, cells) in zip(net.pins, routes):
            operand, unit = self.layout.operands[number], self.bank.add(self.starts[number], offset)
            for cell in range(operand.cell, operand.cell + 1 + (operand.position == EXIT)):
                if (unit, cell) not in pinned:
                    pinned[unit, cell] = self.interval(net, unit, cell, cell + 1)
            self.operands[operand.block, operand.index, operand.position, offset] = pinned[unit, operand.cell]
            if GAP in units[: max(0, hops)]:
                hops = FETCH
            for hop in range(hops + 1):
                if cells[hop] < cells[hop + 1]:
                    self.interval(net, self.bank.units.start + units[hop], cells[hop], cells[hop + 1])
            yield operand.cell, hops == FETCH and net.lane not in self.network.liveness.constants

    def add_slots(self, net: Net, pins: list[tuple[int, bool]]) -> None:
        """The lane is spilled at its last pin before a slot is needed, and stays there while one is."""
        needs = [(cell - 1, cell) for cell, reloaded in pins if reloaded]
        needs += [(each.cell, each.cell + 1 + (each.position == EXIT)) for each, _ in net.in_slots]
        if not needs:
            return
        first, stop = min(needs)[0], max(stop for _, stop in needs)
        if not any(each.is_def for each, _ in net.in_slots):
            first = max((cell + 1 & -2 for cell, _ in pins if cell <= first), default=first)
        main = self.interval(net, None, first, stop)
        made: dict[tuple[int, Unit], LiveInterval] = {}
        for operand, offset in sorted(net.in_slots, key=lambda each: each[0].position < 0):
            key, stop_here = (
                (operand.cell, operand.start + offset),
                operand.cell + 1 + (operand.position == EXIT),
            )
            if operand.position >= 0:
                # An operand keeps its slot, so that its rules still hold.
                allowed, claims = 1 << key[1] - STACK, self.claims[key[1]]
                if main.allowed < 0 and all(own is net or b <= first or stop <= a for a, b, own in claims):
                    main.allowed = allowed
                    claims.append((first, stop, net))
                if key not in made:
                    made[key] = (
                        main if main.allowed == allowed else self.interval(net, None, key[0], stop_here)
                    )
                    made[key].allowed = allowed
                self.operands[operand.block, operand.index, operand.position, offset] = made[key]
            else:
                is_second = any(cell == operand.cell and slot < 0 for cell, slot in made)
                self.borders[operand] = self.interval(net, None, key[0], stop_here) if is_second else main
                made[operand.cell, -1] = main

    def allocation(self) -> Allocation:
        """May raise `GaveUp`."""
        network, old = self.network, self.layout.allocation
        fit_stack(network, self.intervals, self.layout.usable)
        slots = (each for each in self.intervals if each.bank is None)
        name_slots(network, Coalescer(slots, self.affinities, network.instant_count, reserving=True).bundles)
        new = Emitter(network, self.intervals, self.operands).run()
        if new.slots() and (foreign := sorted(self.foreign_slots())):
            old = _with_slots(old, {slot: STACK + number for number, slot in enumerate(foreign)})
            new = _with_slots(new, {slot: slot + len(foreign) for slot in new.slots()})
        if (limit := network.prices.stack_slots) is not None and max(new.slots(), default=0) >= STACK + limit:
            raise GaveUp("the stack is too small")
        return Allocation(tuple(map(self.merged, old.blocks, new.blocks)))

    def foreign(self, edits: Iterable[Edit]) -> tuple[Edit, ...]:
        return tuple(edit for edit in edits if edit.register[0] not in self.bank.units)

    def foreign_slots(self) -> set[Unit]:
        old, blocks = self.layout.allocation, self.layout.function.blocks
        units = {unit for edit in self.foreign(old.edits()) for unit in edit.target + edit.source}
        for block, placed in zip(blocks, old.blocks):
            for instruction, locations in zip(block.instructions, placed.operands):
                units.update(
                    *(at for each, at in zip(instruction.operands, locations) if each.cls.bank != self.bank)
                )
        return {unit for unit in units if unit >= STACK}

    def merged(self, old: BlockAllocation, new: BlockAllocation) -> BlockAllocation:
        return BlockAllocation(
            tuple(
                tuple(own or other for other, own in zip(*each)) for each in zip(old.operands, new.operands)
            ),
            tuple(self.foreign(others) + own for others, own in zip(old.before, new.before)),
            tuple(self.foreign(others) + own for others, own in zip(old.edges, new.edges)),
        )


def _with_slots(allocation: Allocation, names: dict[Unit, Unit]) -> Allocation:
    def renamed(location: Location) -> Location:
        return tuple(names.get(unit, unit) for unit in location)

    def edits(places: tuple[tuple[Edit, ...], ...]) -> tuple[tuple[Edit, ...], ...]:
        return tuple(
            tuple(replace(edit, target=renamed(edit.target), source=renamed(edit.source)) for edit in each)
            for each in places
        )

    blocks = (
        BlockAllocation(
            tuple(tuple(map(renamed, each)) for each in block.operands),
            edits(block.before),
            edits(block.edges),
        )
        for block in allocation.blocks
    )
    return Allocation(tuple(blocks))
