"""What a function's frame costs: its prologue and epilogue, and the saves of callee-saved registers.

A block *uses the frame* if it reads or writes a callee-saved register or a stack slot. The frame is built at
the coldest save point whose blocks take in all of those. docs/frames.md has the whole rule.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from ra_ir.allocation import Allocation, BlockAllocation
from ra_ir.function import UNDEFINED, EdgeSite, Frame, Function
from ra_ir.machine import STACK, Bank, Unit


class Use(NamedTuple):
    block: int
    is_slot: bool
    """Whether it is of a slot, and not of a callee-saved register."""


class Placement(NamedTuple):
    """One way to build the frame: at a save point, at the function's entry or, with no blocks, nowhere."""

    block: int
    blocks: frozenset[int]
    weight: int
    is_bare: bool
    """Whether it does without the stack adjustment, and so has no slots."""
    cost: int
    """Without the saves that the allocation causes, and less what the cheapest frame costs in all.

    It is below 0 where the first such save stands in for the adjustment.
    """

    def allows(self, use: Use) -> bool:
        return use.block in self.blocks and not (use.is_slot and self.is_bare)


class FramePrices:
    def __init__(
        self,
        function: Function,
        frame: Frame,
        weight: Callable[[int], int],
        save_price: Callable[[Bank], int],
        divisor: int,
    ) -> None:
        """`frame` has the objective's prices, and `save_price` is that of a save with its restore.

        Each block's `weight` is still to be divided by `divisor`.
        """
        machine = function.machine
        self.function, self.callee_saved = function, machine.callee_saved - function.unusable
        self.priced = self.callee_saved - function.always_written
        """The registers that are saved only if the allocation writes them."""
        always = (self.callee_saved - self.priced) | frame.saves
        self.always = Counter(machine.bank_of[unit] for unit in always)
        """For each bank, how many registers every frame saves."""
        first = machine.banks[0]
        self.scratch = Counter(first for unit in self.priced if frame.scratch and unit in first.units)
        """For a bank that saves a scratch register, how many are `priced`. The last one takes its place."""
        self.always.update(self.scratch.keys())
        self.aligning = next((bank for bank in machine.banks if bank.name == frame.aligning), None)
        saved = {machine.bank_of[unit] for unit in always | self.priced} | {self.aligning}
        self.save_price = {bank: save_price(bank) for bank in machine.banks if bank in saved}
        self.width = {bank: 2 if bank.name in frame.paired else 1 for bank in self.save_price}
        """How many registers of each bank one instruction saves."""
        self.placements = list(self._placements(frame, weight, divisor))
        """The coldest first, and of those the bare one. The last allows everything."""

    def _placements(self, frame: Frame, weight: Callable[[int], int], divisor: int) -> Iterator[Placement]:
        stores = {bank: -(-count // self.width[bank]) for bank, count in self.always.items()}
        price = frame.price + sum(self.save_price[bank] * count for bank, count in stores.items())
        # A save that is not needed would serve as an adjustment too.
        adjustment = (
            min(frame.adjustment, self.save_price[self.aligning]) if self.aligning else frame.adjustment
        )
        colder = (each for each in frame.save_points if weight(each.block) < weight(0))
        places = [(each.block, each.blocks) for each in sorted(colder, key=lambda each: weight(each.block))]
        places.append((0, frozenset(range(len(self.function.blocks)))))
        least = weight(places[0][0]) * (price + (0 if self.is_aligned_by(0) else adjustment))
        if price and not (frame.needed or self.always):
            yield Placement(0, frozenset(), 0, False, least := 0)
        for block, blocks in places:
            for is_bare in (True, False) if adjustment else (False,):
                cost = weight(block) * (price + (0 if is_bare else adjustment)) - least
                yield Placement(block, blocks, weight(block) // divisor, is_bare, cost // divisor)

    @property
    def is_linear(self) -> bool:
        """Whether each register has one price, whatever else the allocation does."""
        return len(self.placements) == 1 and all(width == 1 for width in self.width.values())

    def is_aligned_by(self, count: int) -> bool:
        """Whether the stack needs no adjustment, with so many `priced` registers of the aligning bank."""
        return self.aligning is None or (self.always[self.aligning] + count) % 2 == 1

    def is_aligned(self, written: Collection[Unit]) -> bool:
        units = self.aligning.units if self.aligning else ()
        return self.is_aligned_by(sum(unit in units for unit in self.priced.intersection(written)))

    def placement(self, uses: Collection[Use], written: Collection[Unit]) -> Placement:
        """How the frame is built."""
        aligned = (each for each in self.placements if not each.is_bare or self.is_aligned(written))
        return next(each for each in aligned if all(map(each.allows, uses)))

    def spare(self, bank: Bank) -> int:
        """How many more registers fit into the saves that every frame has."""
        return -self.always[bank] % self.width[bank]

    def saves(self, bank: Bank, count: int) -> int:
        """How many more instructions it takes to save so many of the bank's `priced` registers."""
        count -= 0 < self.scratch[bank] <= count
        return -((self.spare(bank) - count) // self.width[bank])

    def shares(self, placement: Placement, written: Collection[Unit]) -> Iterator[tuple[Unit, int]]:
        """Each of the `priced` registers that is written, with its share of what its bank's saves cost.

        That takes in the placement's own cost, if that is below 0.
        """
        for bank, price in self.save_price.items():
            units = sorted(unit for unit in self.priced.intersection(written) if unit in bank.units)
            total = placement.weight * price * self.saves(bank, len(units))
            total = max(0, total + min(0, placement.cost)) if bank == self.aligning else total
            yield from ((unit, (total + rank) // len(units)) for rank, unit in enumerate(units))

    def cost(self, uses: Collection[Use], written: Collection[Unit]) -> int:
        return self.cost_at(self.placement(uses, written), written)

    def cost_at(self, placement: Placement, written: Collection[Unit]) -> int:
        return max(0, placement.cost) + sum(share for _, share in self.shares(placement, written))

    def unit_costs(self, weight: int) -> dict[Unit, int]:
        """What each register costs on average, in a frame of this weight."""
        banks = {unit: self.function.machine.bank_of[unit] for unit in self.priced}
        return {unit: weight * self.save_price[bank] // self.width[bank] for unit, bank in banks.items()}

    def underestimate(self) -> tuple[Mapping[Unit, int], int]:
        """A price for each register, and the most by which those add up to more than any frame costs."""
        weight = min(each.weight for each in self.placements if each.blocks)
        banks = {self.function.machine.bank_of[unit] for unit in self.priced}
        free = {bank: self.spare(bank) + (bank in self.scratch) for bank in banks}
        excess = sum(weight * self.save_price[bank] * free[bank] // self.width[bank] for bank in banks)
        return self.unit_costs(weight), excess - min(0, *(each.cost for each in self.placements))

    def uses(self, allocation: Allocation) -> set[Use]:
        blocks = enumerate(allocation.blocks) if len(self.placements) > 1 else ()
        return set[Use]().union(*(self.uses_in(*each) for each in blocks))

    def uses_in(self, number: int, placed: BlockAllocation) -> set[Use]:
        """An edge's edits count towards its source or, where they really stand there, towards its target."""
        function, block = self.function, self.function.blocks[number]
        named = {unit for edits in placed.before for edit in edits for unit in edit.target + edit.source}
        for instruction, locations in zip(block.instructions, placed.operands):
            for operand, location in zip(instruction.operands, locations):
                lanes = zip(location, operand.lanes)
                named.update(unit for unit, lane in lanes if operand.is_def or lane != UNDEFINED)
        found = self._uses(number, named)
        for index, edits in enumerate(placed.edges):
            if named := {unit for edit in edits for unit in edit.target + edit.source}:
                is_sunk = function.edge_site(number, index) is EdgeSite.TARGET
                found |= self._uses(block.edges[index].target if is_sunk else number, named)
        return found

    def _uses(self, block: int, units: set[Unit]) -> set[Use]:
        return {Use(block, unit >= STACK) for unit in units if unit >= STACK or unit in self.callee_saved}
