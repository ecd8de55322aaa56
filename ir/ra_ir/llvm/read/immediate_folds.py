"""The folds of x86-64 that change an instruction's immediate, which the table of folds cannot list."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ra_ir.llvm.mir.syntax import MirInstruction, spelling
from ra_ir.llvm.target.facts import Fold, TargetFacts

_INSERT = re.compile(r"V?INSERTPSZ?rr")
_BLEND = re.compile(r"VP?BLEND(PS|PD|D|W)(Y?)rri")
_BLEND_LANES = {"PD": 2, "PS": 4, "D": 4, "W": 8}
"""Of 128 bits."""
_INTEGER_COMPARE = re.compile(r"VPCMPU?[BWDQ]Z\d*rrik?")
_REAL_COMPARE = re.compile(r"VCMP[PS][HSD](Y|Z\d*)?rrik?")
_ANY = re.compile("|".join(each.pattern for each in (_INSERT, _BLEND, _INTEGER_COMPARE, _REAL_COMPARE)))
_SWAPPED_ORDER = {1: 6, 2: 5, 5: 2, 6: 1}
"""Less than becomes greater than, and so on. The other predicates of integers are symmetric."""


def immediate_folds(facts: TargetFacts, instruction: MirInstruction) -> Iterator[Fold]:
    opcode = instruction.opcode
    if not _ANY.fullmatch(opcode):
        return
    last = len(facts.opcodes[opcode].classes) - 1
    if not re.fullmatch(r"-?\d{1,3}", text := spelling(instruction.operands[last])):
        return
    immediate, conditions = int(text) & 0xFF, ((last, text),)
    if _INSERT.fullmatch(opcode):
        # The top two bits choose an element of the source. In memory, the address does.
        address = "{slot}", "1", "$noreg", str(4 * (immediate >> 6)), "$noreg"
        yield Fold(opcode, f"{opcode[:-1]}m", (2,), (0, 1, *address, str(immediate & 0x3F)), 128, conditions)
        return
    if _REAL_COMPARE.fullmatch(opcode) and "Z" not in opcode and immediate & 3 in (1, 2):
        return  # Without AVX-512, LLVM swaps only the operands of a symmetric compare.
    for fold in facts.folds.get(opcode, ()):
        if fold.spilled == (last - 1,) and not fold.conditions:
            swapped: dict[int | str, int | str] = {last - 2: last - 1, last: str(_swapped(opcode, immediate))}
            operands = tuple(swapped.get(each, each) for each in fold.operands)
            yield replace(fold, spilled=(last - 2,), operands=operands, conditions=conditions)


def _swapped(opcode: str, immediate: int) -> int:
    """The immediate that gives the same result once the two sources have changed places."""
    if blend := _BLEND.fullmatch(opcode):
        mask = (1 << min(_BLEND_LANES[blend[1]] * (2 if blend[2] else 1), 8)) - 1
        inverse = ~immediate & mask
        return inverse - 256 if inverse > 127 else inverse
    if _INTEGER_COMPARE.fullmatch(opcode):
        return _SWAPPED_ORDER.get(immediate & 7, immediate & 7)
    return immediate & 0x1F ^ (0xF if immediate & 3 in (1, 2) else 0)
