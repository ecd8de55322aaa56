"""What a function's frame costs: its prologue and epilogue, and the saves of callee-saved registers.

A block *needs the frame* if it reads or writes a callee-saved register or a stack slot. The frame is built at
the coldest save point whose blocks take in all of those. docs/guarantees.md has the whole rule.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from ra_ir.allocation import Allocation, BlockAllocation
from ra_ir.function import UNDEFINED, EdgeSite, Frame, Function
from ra_ir.machine import STACK, Bank, Unit


class Placement(NamedTuple):
    """One place for the frame: a save point, the function's entry or, with no blocks, nowhere."""

    block: int
    blocks: frozenset[int]
    weight: int
    cost: int
    """Without the saves that the allocation causes, and less what the cheapest placement costs."""


class FramePrices:
    def __init__(
        self,
        function: Function,
        frame: Frame,
        weight: Callable[[int], int],
        price: int,
        save_price: Callable[[Bank], int],
        divisor: int,
    ) -> None:
        """`price` is that of the prologue and epilogue, and `save_price` that of a save with its restore.

        Each block's `weight` is still to be divided by `divisor`.
        """
        machine = function.machine
        self.function, self.callee_saved = function, machine.callee_saved - function.unusable
        self.priced = self.callee_saved - function.always_written
        """The registers that are saved only if the allocation writes them."""
        always = (self.callee_saved - self.priced) | frame.saves
        self.always = Counter(machine.bank_of[unit] for unit in always)
        """For each bank, how many registers every frame saves."""
        banks = dict.fromkeys(machine.bank_of[unit] for unit in sorted(always | self.priced))
        self.save_price = {bank: save_price(bank) for bank in banks}
        self.width = {bank: 2 if bank.name in frame.paired else 1 for bank in banks}
        """How many registers of each bank one instruction saves."""
        price += sum(self.save_price[bank] * -(-self.always[bank] // self.width[bank]) for bank in banks)
        colder = sorted(
            (each for each in frame.save_points if weight(each.block) < weight(0)),
            key=lambda each: weight(each.block),
        )
        places = [(each.block, each.blocks, weight(each.block)) for each in colder]
        places.append((0, frozenset(range(len(function.blocks))), weight(0)))
        if price and not (frame.needed or always):
            places.insert(0, (0, frozenset(), 0))
        self.placements = [
            Placement(block, blocks, runs // divisor, price * (runs - places[0][2]) // divisor)
            for block, blocks, runs in places
        ]
        """The coldest first. The last is the entry."""

    @property
    def is_linear(self) -> bool:
        """Whether each register has one price, whatever else the allocation does."""
        return len(self.placements) == 1 and all(width == 1 for width in self.width.values())

    def placement(self, needing: Collection[int]) -> Placement:
        """Where the frame is built, if these blocks need it."""
        return next(each for each in self.placements if each.blocks.issuperset(needing))

    def placement_of(self, allocation: Allocation) -> Placement:
        blocks = enumerate(allocation.blocks) if len(self.placements) > 1 else ()
        return self.placement(set[int]().union(*(self.needing(*each) for each in blocks)))

    def spare(self, bank: Bank) -> int:
        """How many more registers fit into the saves that every frame has."""
        return -self.always[bank] % self.width[bank]

    def saves(self, bank: Bank, count: int) -> int:
        """How many more instructions it takes to save so many of the bank's `priced` registers."""
        return -((self.spare(bank) - count) // self.width[bank])

    def shares(self, placement: Placement, written: Collection[Unit]) -> Iterator[tuple[Unit, int]]:
        """Each of the `priced` registers that is written, with its share of what its bank's saves cost."""
        for bank, price in self.save_price.items():
            units = sorted(unit for unit in self.priced.intersection(written) if unit in bank.units)
            total = placement.weight * price * self.saves(bank, len(units))
            yield from ((unit, (total + rank) // len(units)) for rank, unit in enumerate(units))

    def cost(self, needing: Collection[int], written: Collection[Unit]) -> int:
        placement = self.placement(needing)
        return placement.cost + sum(share for _, share in self.shares(placement, written))

    def unit_costs(self, weight: int) -> dict[Unit, int]:
        """What each register costs on average, in a frame of this weight."""
        banks = {unit: self.function.machine.bank_of[unit] for unit in self.priced}
        return {unit: weight * self.save_price[bank] // self.width[bank] for unit, bank in banks.items()}

    def underestimate(self) -> tuple[Mapping[Unit, int], int]:
        """A price for each register, and the most by which those add up to more than any frame costs."""
        weight = min(each.weight for each in self.placements if each.blocks)
        banks = {self.function.machine.bank_of[unit] for unit in self.priced}
        excess = sum(weight * self.save_price[bank] * self.spare(bank) // self.width[bank] for bank in banks)
        return self.unit_costs(weight), excess

    def needing(self, number: int, placed: BlockAllocation) -> set[int]:
        """The blocks that need the frame for what one block's allocation does.

        An edge's edits count towards its source or, where they really stand there, towards its target.
        """
        function, block = self.function, self.function.blocks[number]
        named = {unit for edits in placed.before for edit in edits for unit in edit.target + edit.source}
        for instruction, locations in zip(block.instructions, placed.operands):
            for operand, location in zip(instruction.operands, locations):
                lanes = zip(location, operand.lanes)
                named.update(unit for unit, lane in lanes if operand.is_def or lane != UNDEFINED)
        found = {number} if self._is_in_frame(named) else set()
        for index, edits in enumerate(placed.edges):
            if self._is_in_frame({unit for edit in edits for unit in edit.target + edit.source}):
                is_sunk = function.edge_site(number, index) is EdgeSite.TARGET
                found.add(block.edges[index].target if is_sunk else number)
        return found

    def _is_in_frame(self, units: set[Unit]) -> bool:
        return max(units, default=0) >= STACK or not self.callee_saved.isdisjoint(units)
