"""Where the frame is built, and what the callee-saved registers cost there.

Each placement has a variable that chooses it, and its own count of the registers that are paid for, which is
0 unless it is chosen. Outside a placement's blocks, those registers count as occupied, and no slot is used.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

from ra_ir.analysis.liveness import defined_lanes
from ra_ir.frame_prices import FramePrices, Placement, Use
from ra_ir.masks import Mask
from ra_opt.solvers.program import ONE, Program, Variable
from ra_opt.split.model.network import Network


def possible_placements(network: Network, frame: FramePrices) -> list[Placement]:
    """Without those that leave some block too few places for its live lanes."""
    function, liveness = network.function, network.liveness
    banks = [None if value.remat else value.bank.name for value in function.value_of]

    @cache
    def needs_slots(block: int, has_frame: bool) -> bool:
        usable = -1 if has_frame else ~network.mask(frame.callee_saved)
        for _, instruction, live in liveness.backwards(block):
            counts = Counter(banks[lane] for lane in live.difference(defined_lanes(instruction)))
            surviving = usable & ~network.mask(instruction.clobbers)
            if any(
                counts[name] > (units & surviving).bit_count() for name, units in network.bank_units.items()
            ):
                return True
        return False

    def is_possible(placement: Placement) -> bool:
        slotless = (block for block in network.order if not placement.allows(Use(block, is_slot=True)))
        return not any(needs_slots(block, block in placement.blocks) for block in slotless)

    return list(filter(is_possible, frame.placements))


def instants_outside(network: Network, placement: Placement) -> Iterator[range]:
    """When the frame is not there. What a lane brings to the save point was put there before it."""
    for is_inside, run in groupby(network.order, placement.blocks.__contains__):
        if not is_inside:
            first, *_, last = [*(blocks := list(run)), blocks[-1]]
            size = len(network.function.blocks[last].instructions)
            yield range(network.entry[first], network.read(last, size))
    if placement.block:
        yield range(network.entry[placement.block], network.entry[placement.block] + 1)


class FrameModel:
    def __init__(self, network: Network, frame: FramePrices, program: Program, paid: dict[Mask, Variable]):
        """`paid` says how many registers of each set are used. Those variables have no cost of their own."""
        self.network, self.frame, self.program = network, frame, program
        placements = possible_placements(network, frame)
        self.chosen = {each: program.variable(1) if len(placements) > 1 else ONE for each in placements}
        for placement, chosen in self.chosen.items():
            program.cost[chosen] += placement.cost
        self.paid = {ONE: paid} if len(placements) == 1 else self._share_out(paid)
        """By the variable that chooses a placement."""
        for placement, chosen in self.chosen.items():
            self._add_saves(placement, chosen)
        is_choice = any(len(each.blocks) < len(network.order) for each in placements)
        self.scarce: Mask = network.mask(frame.callee_saved) if is_choice else 0
        """The registers that may be out of reach in some blocks."""

    def _share_out(self, paid: dict[Mask, Variable]) -> dict[Variable, dict[Mask, Variable]]:
        program, shares = self.program, {}
        program.at_most(self.chosen.values(), [ONE])
        program.at_most([ONE], self.chosen.values())
        for placement, chosen in self.chosen.items():
            shares[chosen] = {kind: program.variable(kind.bit_count()) for kind in paid if placement.blocks}
            for share in shares[chosen].values():
                program.only_if([share], [], [chosen])
        for kind, total in paid.items():
            parts = [each[kind] for each in shares.values() if each]
            program.at_most([total], parts)
            program.at_most(parts, [total])
        return shares

    def _add_saves(self, placement: Placement, chosen: Variable) -> None:
        program, frame = self.program, self.frame
        for bank, price in frame.save_price.items():
            units = self.network.bank_units[bank.name]
            counts = [count for kind, count in self.paid[chosen].items() if kind & units]
            if placement.is_bare and bank == frame.aligning:
                halves = program.variable(sum(program.upper[each] for each in counts) // 2)
                needed = [halves, halves] + [chosen] * (1 - frame.always[bank] % 2)
                program.at_most(counts, needed)
                program.at_most(needed, counts)
            if frame.width[bank] == 1:
                program.charge(placement.weight * price, counts, [])
            elif counts:
                most = frame.saves(bank, sum(program.upper[each] for each in counts))
                saves = program.variable(most, placement.weight * price)
                stores, registers = 1, frame.width[bank]
                if bank in frame.scratch:
                    # With the average over a full bank, whose last register is free, each count rounds right.
                    stores = frame.saves(bank, frame.scratch[bank])
                    registers = frame.scratch[bank] - frame.spare(bank)
                program.at_most(counts * stores, [saves] * registers + [chosen] * frame.spare(bank) * stores)

    def slotless(self, block: int) -> list[Variable]:
        """Their sum is 1 if a block can use no slot, and otherwise 0."""
        use = Use(block, is_slot=True)
        return [chosen for placement, chosen in self.chosen.items() if not placement.allows(use)]

    def unavailable(self) -> Iterator[tuple[Mask, range, Variable]]:
        """Registers that are paid for, or that are saved anyway, at the instants outside the frame."""
        anyway = sorted(self.frame.callee_saved - self.frame.priced)
        for placement, chosen in self.chosen.items():
            for instants in instants_outside(self.network, placement):
                yield from ((kind, instants, count) for kind, count in self.paid[chosen].items())
                yield from ((1 << unit, instants, chosen) for unit in anyway)

    def placement(self, values: Sequence[int]) -> Placement:
        return next(placement for placement, chosen in self.chosen.items() if values[chosen])
