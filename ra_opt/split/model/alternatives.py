"""The alternatives of an instruction that has several forms: a form, and the operands that are on the stack.

The relaxation has a variable for each, and takes exactly one. An alternative is left out where another asks
no more of any operand and costs no more, as a tie is beside a three-address form that is free.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

from ra_ir.check.rules import separations
from ra_ir.cost import Prices
from ra_ir.function import Instruction, Operand
from ra_ir.masks import Mask


class Alternative(NamedTuple):
    instruction: Instruction
    stacked: frozenset[int]
    price: int
    units: tuple[Mask, ...]
    """For each operand, the registers that it can have, or 0 if it is on the stack."""
    ties: frozenset[tuple[int, int]]
    """Each def that is tied, with its use."""
    apart: frozenset[tuple[int, int, bool]]

    def dominates(self, other: "Alternative") -> bool:
        return (
            self.stacked == other.stacked
            and self.price <= other.price
            and self.ties <= other.ties
            and self.apart <= other.apart
            and not any(theirs & ~own for own, theirs in zip(self.units, other.units))
        )


def alternatives(
    prices: Prices, instruction: Instruction, units_of: Callable[[Instruction, Operand], Mask]
) -> list[Alternative]:
    kept: list[Alternative] = []
    for form in instruction.forms:
        operands, apart = form.instruction.operands, frozenset(separations(form.instruction))
        ties = frozenset((at, each.tied) for at, each in enumerate(operands) if each.tied is not None)
        registers = [units_of(form.instruction, each) for each in operands]
        for stacked in _stack_sets(form.instruction) if prices.stack_slots != 0 else [frozenset[int]()]:
            if any((written in stacked) != (read in stacked) for written, read in ties):
                continue
            if not all(units or at in stacked for at, units in enumerate(registers)):
                continue
            price = prices.form(form) + sum(prices.stack_operand(operands[at]) for at in stacked)
            units = tuple(0 if at in stacked else each for at, each in enumerate(registers))
            new = Alternative(form.instruction, stacked, price, units, ties, apart)
            if not any(each.dominates(new) for each in kept):
                kept = [each for each in kept if not new.dominates(each)] + [new]
    return kept


def _stack_sets(instruction: Instruction) -> Iterator[frozenset[int]]:
    able = [at for at, each in enumerate(instruction.operands) if each.stack_price is not None]
    yield frozenset()
    yield from instruction.stack_sets or (
        frozenset(some) for size in range(1, len(able) + 1) for some in combinations(able, size)
    )
