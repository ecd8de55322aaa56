"""The sums and small shifts of x86-64 that can be written as `lea`, which has no tie and sets no flags."""

import re
from typing import NamedTuple

from ra_ir.llvm.mir.syntax import spelling
from ra_ir.llvm.read.effects import MirOperation

PRICE = 0
"""One instruction takes the place of another."""
ADDRESS_BITS = 64

_OPCODE = re.compile(r"(ADD|SUB|SHL|INC|DEC)(8|16|32|64)(rr|ri|r)(?:8|32)?(?:_DB)?")


class ThreeAddress(NamedTuple):
    opcode: str
    address: tuple[int | str, ...]
    """The operands after the def. A number stands for that operand of the source, as a whole register."""
    bits: int
    """Of the def."""


def three_address_form(operation: MirOperation) -> ThreeAddress | None:
    """A narrow sum is the low part of a wider one, whatever the bits above its operands are."""
    match = _OPCODE.fullmatch(operation.instructions[0].opcode) if len(operation.instructions) == 1 else None
    if match is None:
        return None
    name, bits, shape = match[1], int(match[2]), match[3]
    accesses = operation.accesses
    # An access with no position is the flags, which are then read later.
    if len(accesses) != 2 + (shape == "rr") or accesses[0].tied != 1:
        return None
    if any(not each.position or each.merges or each.is_undefined or each.view.is_high for each in accesses):
        return None
    amount = 1
    if shape == "ri":
        if not re.fullmatch(r"-?\d{1,10}", text := spelling(operation.instructions[0].operands[2])):
            return None
        amount = -int(text) if name == "SUB" else int(text)
    address: tuple[int | str, ...]
    if (name, shape) == ("ADD", "rr"):
        address = 1, "1", 2, "0"
    elif (name, shape) == ("SHL", "ri") and 1 <= amount <= 3:
        address = (1, "1", 1, "0") if amount == 1 else ("$noreg", str(1 << amount), 1, "0")
    elif name != "SHL" and shape != "rr" and -(1 << 31) <= amount < 1 << 31:
        address = 1, "1", "$noreg", str(-1 if name == "DEC" else amount)
    else:
        return None
    return ThreeAddress("LEA64r" if bits == 64 else "LEA64_32r", (*address, "$noreg"), max(bits, 32))
