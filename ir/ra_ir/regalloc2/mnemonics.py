"""Mnemonics for the instructions of a log, which regalloc2 itself calls only `op`, `br` and `ret`.

Cranelift can log each instruction as it emits it, but does not say to which one that belongs. It emits the
blocks in order, with the cold ones last. So each block takes the next lines if they fit it, and otherwise
waits for the end. No cost or check depends on a mnemonic.
"""

import re
from collections.abc import Sequence

from ra_ir.regalloc2.log import Block, Function

_LABEL = re.compile(r"\b(?:label|MachLabel\()([0-9]{1,9})")
_CALLS = ("call", "bl", "blr")
_RETURN = "epilogue"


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
    if len(lines) != len(block.instructions) or _RETURN in lines[:-1]:
        return False
    if any(_mnemonic(line) in _CALLS and not each.clobbers for each, line in zip(block.instructions, lines)):
        return False
    # A jump table's targets are not always printed.
    targets = set(map(int, _LABEL.findall(lines[-1])))
    return targets == set(block.successors) or (not targets and lines[-1].startswith(("br_table", "csel")))
