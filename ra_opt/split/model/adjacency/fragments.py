"""The sets of registers that width and alignment set apart, for pools to count.

A wide range cannot use a short run of registers between reserved ones, and a lane of an aligned range can use
only every so many. Once pools tell those apart, a lane that waits anywhere else pays to go there and back.
"""

from math import gcd

from ra_ir.function import Function
from ra_ir.machine import Bank
from ra_ir.masks import Mask, mask_of


def fragments(function: Function, bank: Bank) -> set[Mask]:
    instructions = (each for block in function.blocks for each in block.instructions)
    classes = {operand.cls for each in instructions for operand in each.operands if operand.cls.bank == bank}
    usable, found = mask_of(bank.units) & ~mask_of(function.unusable), set()
    for cls in classes:
        if cls.width > 1 and len(starts := function.starts(cls)) > 1:
            found.add(mask_of(unit for start in starts for unit in bank.location(start, cls.width)))
            stride = gcd(*(start - starts[0] for start in starts))
            found.update(usable & mask_of(bank.units[first::stride]) for first in range(stride))
    return found - {0, usable}
