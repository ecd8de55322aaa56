"""A first allocation, from one pass over the function and no interference graph.

Blocks are visited in reverse postorder, with a record of where each live lane is (`locations`). Each
instruction's operands get registers (`operands`), and lanes that are in their way move to another register or
to the stack. The first edge into a block decides where the block finds its lanes, and the other edges move
them there. A lane of a bank without moves cannot make way, so its unit is chosen beforehand (`pinned`).

The work for an instruction does not depend on how many lanes live past it. A register is taken into use only
when all that are in use are full, so straight-line code on interchangeable registers gets the fewest.
"""

from collections.abc import Sequence

from ra_heuristic.one_pass.locations import Locations, RegisterMasks, SlotPool
from ra_heuristic.one_pass.operands import place_operands
from ra_heuristic.one_pass.pinned import pin
from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.analysis.flow import Flow
from ra_ir.analysis.liveness import Liveness, defined_lanes, used_lanes
from ra_ir.cost import Prices
from ra_ir.errors import GaveUp
from ra_ir.fixed_slots import fix_slots
from ra_ir.function import UNDEFINED, EdgeSite, Instruction, Lane
from ra_ir.graph.homes import flag_units, place_constants
from ra_ir.machine import STACK, WHOLE, Location, Unit
from ra_ir.masks import Mask, mask_of, units_of
from ra_ir.sequencer import Sequencer, Transfer


def first_allocation(prices: Prices) -> Allocation:
    """It has yet to be checked. Raises `GaveUp` if one pass finds none."""
    return fix_slots(prices, _Pass(prices).run())


class _Pass:
    def __init__(self, prices: Prices) -> None:
        self.prices, self.function = prices, prices.function
        self.liveness, self.order = Liveness(self.function), Flow(self.function).order
        self.registers, self.slots = RegisterMasks(prices), SlotPool(prices, self.liveness, self.order)
        self.sequencer = Sequencer(prices, ())
        self.pinned = pin(self.registers, self.liveness, self.order)
        self.entries = {0: Locations(self.slots)}
        self.stacked_constants: dict[Lane, Unit] = {}
        """Those that would destroy a live flag at some use. They are made once, at the start."""

    def run(self) -> Allocation:
        blocks = {number: self.run_block(number) for number in self.order}
        return Allocation(tuple(blocks[number] for number in range(len(blocks))))

    def run_block(self, number: int) -> BlockAllocation:
        block, now = self.function.blocks[number], self.entries[number].copy()
        now.next_use, updates = self.next_uses(number)
        operands, before = [], []
        for index, (instruction, update) in enumerate(zip(block.instructions, updates)):
            edits = self.stack_constants(now) if (number, index) == (0, 1) else []
            lost = 0
            if index + 1 == len(block.instructions):
                edits += self.fill_unsplittable_edges(number, now)
                lost = mask_of(unit for edge in block.edges for unit in edge.clobbers)
            locations, transfers = self.run_instruction(number, index, instruction, now, update, lost)
            edits += self.sequence(transfers, now, number)
            self.finish_instruction(number, instruction, locations, now, update)
            operands.append(locations)
            before.append(tuple(edits))
        edges = tuple(self.run_edge(number, index, now) for index in range(len(block.edges)))
        self.slots.leave_block(number)
        return BlockAllocation(tuple(operands), tuple(before), edges)

    def next_uses(self, number: int) -> tuple[dict[Lane, int], list[dict[Lane, int | None]]]:
        """The next use of each lane at the block's start, and after each instruction that names the lane."""
        instructions = self.function.blocks[number].instructions
        next_use = dict.fromkeys(self.liveness.live_out[number], len(instructions))
        updates: list[dict[Lane, int | None]] = []
        for index in reversed(range(len(instructions))):
            used = [lane for lane in used_lanes(instructions[index]) if lane not in self.liveness.constants]
            updates.append({lane: next_use.pop(lane, None) for lane in defined_lanes(instructions[index])})
            updates[-1].update({lane: next_use.get(lane) for lane in used})
            next_use.update(dict.fromkeys(used, index))
        return next_use, updates[::-1]

    def stack_constants(self, now: Locations) -> list[Edit]:
        function = self.function
        if not any(value.remat and value.remat.clobbers for value in function.values):
            return []
        blocked = {home.constant for home in place_constants(function, self.liveness) if not home.may_remat}
        if blocked and flag_units(function, now.register):
            raise GaveUp("a flag is live where constants would have to be materialised")
        self.stacked_constants = {lane: self.slots.of(lane) for lane in sorted(blocked)}
        return self.sequence(
            [Transfer(slot, None, lane) for lane, slot in self.stacked_constants.items()], now, 0
        )

    def source(self, lane: Lane, now: Locations) -> Unit | None:
        """Where a lane is best read from. None for a constant that is to be materialised."""
        if lane in self.liveness.constants:
            return self.stacked_constants.get(lane)
        return now.register[lane] if lane in now.register else now.slot[lane]

    def sequence(self, transfers: Sequence[Transfer], after: Locations, block: int) -> list[Edit]:
        for target, source, lane, _ in transfers:
            if target != source and not self.function.value_of[lane].bank.copyable:
                raise GaveUp(
                    f"{self.function.spell_lane(lane)} would have to move, but its bank has no moves"
                )
        return self.sequencer.sequence(transfers, after, self.prices.block_weight(block))

    def run_instruction(
        self,
        number: int,
        index: int,
        instruction: Instruction,
        now: Locations,
        update: dict[Lane, int | None],
        lost: Mask,
    ) -> tuple[tuple[Location, ...], list[Transfer]]:
        """Place the operands, and leave in `now` the lanes that live past them, clear of the `lost` units."""
        sources = {lane: self.source(lane, now) for lane in used_lanes(instruction)}
        for lane, next_use in update.items():
            if next_use is None:
                now.forget(lane)
            else:
                now.next_use[lane] = next_use
        pinned = self.pinned.operands.get((number, index), {})
        locations = place_operands(self.registers, now, instruction, sources, pinned)
        if locations is None:
            raise GaveUp(f"found no registers for {self.function.spell_instruction(number, index)}")
        read: dict[Unit, Lane] = {}
        for operand, location in zip(instruction.operands, locations):
            if operand.is_def:
                lost |= self.registers.take(location)
            else:
                self.registers.take(location)
                read.update(pair for pair in zip(location, operand.lanes) if pair[1] != UNDEFINED)
        transfers = [Transfer(unit, sources[lane], lane) for unit, lane in read.items()]
        return locations, transfers + self.make_way(number, instruction, now, read, lost)

    def make_way(
        self, number: int, instruction: Instruction, now: Locations, read: dict[Unit, Lane], lost: Mask
    ) -> list[Transfer]:
        """Move the lanes whose registers are `lost` or destroyed, or from which another lane is `read`."""
        registers, value_of = self.registers, self.function.value_of

        def unsafe(bits: int) -> Mask:
            return lost | registers.mask(instruction.destroys(bits))

        reading = mask_of(unit for unit in read if unit < STACK)
        displaced = {}
        for unit in units_of(now.occupied & (reading | unsafe(WHOLE))):
            lane = now.held[unit]
            if read.get(unit, lane) != lane or unsafe(value_of[lane].bits) >> unit & 1:
                displaced[lane] = unit
                now.leave_register(lane)
        for unit, lane in read.items():
            if lane in now.next_use and unit < STACK and not unsafe(value_of[lane].bits) >> unit & 1:
                if lane in now.register and self.slots.lacks(len(displaced)):
                    now.leave_register(lane)  # There is no room for two copies of it.
                if lane not in now.register:
                    now.enter_register(lane, unit)
        transfers = []
        for lane in sorted(displaced, key=now.next_use.__getitem__):
            if lane not in now.register and lane not in now.slot:
                if self.slots.lacks(1):
                    self.free_slots(number, now)
                target = self.refuge(lane, now, reading | unsafe(value_of[lane].bits))
                transfers.append(Transfer(target, displaced[lane], lane))
        return transfers

    def free_slots(self, number: int, now: Locations) -> None:
        """On a stack that is all but full, take the slots of the lanes that are in registers too, or die."""
        parameters = self.function.blocks[number].parameters
        for lane in sorted(each for each in self.slots.owner.values() if each is not None):
            is_own = self.liveness.defined_in.get(lane) == number and lane not in parameters
            if is_own and (lane in now.register or lane not in now.slot):
                now.slot.pop(lane, None)
                self.slots.give_back(lane)

    def refuge(self, lane: Lane, now: Locations, barred: Mask) -> Unit:
        """Give a lane a free register that is not `barred`, or else its slot."""
        free = self.registers.usable[self.function.value_of[lane].bank.name] & ~now.occupied & ~barred
        if not free:
            return now.enter_slot(lane)
        unit = next(units_of(free & ~self.registers.unpaid or free))
        self.registers.take((unit,))
        now.enter_register(lane, unit)
        return unit

    def finish_instruction(
        self,
        number: int,
        instruction: Instruction,
        locations: tuple[Location, ...],
        now: Locations,
        update: dict[Lane, int | None],
    ) -> None:
        self.slots.release_operands()
        for operand, location in zip(instruction.operands, locations):
            for lane, unit in zip(operand.lanes, location) if operand.is_def else ():
                if update.get(lane) is None:
                    continue
                if unit < STACK:
                    now.enter_register(lane, unit)
                else:
                    now.slot[lane] = self.slots.claim(lane, unit)
        for lane, next_use in update.items():
            if next_use is None:
                self.slots.release_if_finished(lane, number)

    def fill_unsplittable_edges(self, number: int, now: Locations) -> list[Edit]:
        """An edge that takes no edits has its lanes put in their slots before the terminator."""
        wanted: dict[Unit, Lane] = {}
        block = self.function.blocks[number]
        for index, edge in enumerate(block.edges):
            if self.function.edge_site(number, index) is EdgeSite.NONE:
                supplied = self.liveness.on_edge(number, index)
                if not set(supplied.values()).isdisjoint(defined_lanes(block.instructions[-1])):
                    raise GaveUp(
                        f"{self.function.spell_edge(number, index)} cannot spill a def of its terminator"
                    )
                for lane, slot in self.entry(edge.target, supplied, now).slot.items():
                    if (argument := supplied[lane]) == UNDEFINED:
                        continue
                    if wanted.setdefault(slot, argument) != argument or (
                        argument != lane and lane in now.next_use
                    ):
                        raise GaveUp(f"{self.function.spell_edge(number, index)} needs a slot that is in use")
        transfers = [
            Transfer(slot, self.source(lane, now), lane)
            for slot, lane in wanted.items()
            if now.slot.get(lane) != slot
        ]
        for slot, lane in wanted.items():
            if self.slots.owner[slot] == lane:
                now.slot[lane] = slot
        return self.sequence(transfers, now, number)

    def run_edge(self, number: int, index: int, now: Locations) -> tuple[Edit, ...]:
        supplied = self.liveness.on_edge(number, index)
        edge = self.function.blocks[number].edges[index]
        if edge.clobbers and any(now.register.get(lane) in edge.clobbers for lane in supplied.values()):
            raise GaveUp(f"{self.function.spell_edge(number, index)} clobbers a def of its terminator")
        entry = self.entry(edge.target, supplied, now)
        transfers = []
        filled = self.function.edge_site(number, index) is EdgeSite.NONE
        for lane, unit in (*entry.register.items(), *(() if filled else entry.slot.items())):
            if (argument := supplied[lane]) != UNDEFINED:
                source = unit if now.slot.get(argument) == unit else self.source(argument, now)
                transfers.append(Transfer(unit, source, argument))
        return tuple(self.sequence(transfers, entry, number))

    def entry(self, block: int, supplied: dict[Lane, Lane], now: Locations) -> Locations:
        """Where a block finds its lanes. On the first edge into it, that is as near to `now` as can be."""
        if block in self.entries:
            return self.entries[block]
        function, entry = self.function, self.entries.setdefault(block, Locations(self.slots))
        stacked = any(function.edge_site(*edge) is EdgeSite.NONE for edge in function.predecessors[block])
        homeless = []
        for lane in sorted(supplied, key=lambda lane: (supplied[lane] != lane, lane)):
            movable = function.value_of[lane].bank.copyable
            if (stacked and movable) or (supplied[lane] == lane and lane in now.slot):
                entry.enter_slot(lane)
            unit = self.pinned.parameters.get(lane, now.register.get(supplied[lane]))
            if unit is not None and unit not in entry.held and not (stacked and movable):
                entry.enter_register(lane, unit)
            elif lane not in entry.slot:
                homeless.append(lane)
        for lane in homeless:
            self.refuge(lane, entry, 0)
        return entry
