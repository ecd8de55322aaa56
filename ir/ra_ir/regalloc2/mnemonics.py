"""Mnemonics for the instructions of a log, which regalloc2 itself calls only `op`, `br` and `ret`.

Cranelift can log each instruction as it emits it, but does not say to which one that belongs. It emits the
blocks in order, with the cold ones last. So each block takes the next lines if they fit it, and otherwise
waits for the end. No cost or check depends on a mnemonic.
"""

import re
from collections.abc import Sequence

from ra_ir.regalloc2.log import Block, Function

_LABEL = re.compile(r"\b(?:label|MachLabel\()([0-9]{1,9})")
_RETURN = "epilogue"
_EXITS = (_RETURN, "ud2", "udf", "return_call", "returncall")


def mnemonics(function: Function) -> dict[int, str]:
    """By the number of the instruction. There are none unless every block is found."""
    found: dict[int, str] = {}
    position, waiting = 0, function.blocks
    for _ in "hot", "cold":
        blocks, waiting = waiting, []
        for block in blocks:
            lines = function.emitted[position : position + len(block.instructions)]
            if not _fits(block, lines):
                waiting.append(block)
                continue
            found.update((each.number, _mnemonic(line)) for each, line in zip(block.instructions, lines))
            position += len(lines)
    return {} if waiting or position != len(function.emitted) else found


def _mnemonic(line: str) -> str:
    return "ret" if line == _RETURN else line.partition(" ")[0]


def _fits(block: Block, lines: Sequence[str]) -> bool:
    if len(lines) != len(block.instructions):
        return False
    for instruction, line in zip(block.instructions, lines):
        is_call, is_exit = line.lower().startswith("call"), line.lower().startswith(_EXITS)
        if is_call != bool(instruction.clobbers) or is_exit != (instruction.kind == "ret"):
            return False
    # The targets of a jump table are not printed on x86.
    return lines[-1].startswith("br_table") or set(map(int, _LABEL.findall(lines[-1]))) == set(
        block.successors
    )
