"""Source lines and names of variables, for a function that was compiled with or without debug information.

They come from a compilation of their own, with debug information, whose output is thrown away. So the code
that is judged, and the code that is written, stay what the user's own options make them. Its listing is
paired with the real one line by line, and a line that debug information has changed gets no position.
"""

import os
import re
from collections.abc import Sequence
from difflib import SequenceMatcher

import msgspec

from ra_ir.llvm.plugin.variables import Debug, Wanted, wanted_lanes
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.source_map import Position, Positions, SourceFile, SourceMap

_VIRTUAL = re.compile(r"%\d+")


class _Answer(msgspec.Struct):
    """What the plugin says to the request `source`."""

    body: str
    files: list[SourceFile]
    start: Position
    lines: list[Positions]
    """For each line of `body`, counted from 1."""
    debug: list[Debug]
    names: list[tuple[str, int] | None]
    """For each of `debug` that gives a variable's plain value, its name and how deeply it is inlined."""


def source_map(lifted: LiftedFunction, body: str, answer: str) -> SourceMap:
    """`body` is the listing that `lifted` was read from."""
    said = msgspec.json.decode(answer, type=_Answer)
    ours, theirs = body.split("\n"), said.body.split("\n")
    pairs = _paired(*([_VIRTUAL.sub("%", line) for line in each] for each in (ours, theirs)))
    positions = {own + 1: said.lines[other + 1] for own, other in pairs if other + 1 < len(said.lines)}
    instructions = tuple(
        tuple(positions.get(each.line or 0, ()) for each in block.instructions)
        for block in lifted.function.blocks
    )
    files = tuple(each._replace(name=os.path.normpath(each.name)) for each in said.files)
    registers = {
        old: new
        for own, other in pairs
        for old, new in zip(_VIRTUAL.findall(theirs[other]), _VIRTUAL.findall(ours[own]))
    }
    lines = {other + 1: own + 1 for own, other in pairs}
    named = []
    for each, name in zip(said.debug, said.names):
        register, dot, part = each.registers[0].partition(".") if name else ("", "", "")
        if name and each.after in lines and (register in registers or register.startswith("$")):
            spelt = registers.get(register, register) + dot + part
            named.append((each._replace(after=lines[each.after], registers=[spelt]), name))
    return SourceMap(files, said.start, instructions, _variables(lifted, named))


def _paired(ours: Sequence[str], theirs: Sequence[str]) -> list[tuple[int, int]]:
    if ours == theirs:
        return [(index, index) for index in range(len(ours))]
    runs = SequenceMatcher(None, ours, theirs).get_matching_blocks()
    return [(own + step, other + step) for own, other, length in runs for step in range(length)]


def _variables(lifted: LiftedFunction, named: list[tuple[Debug, tuple[str, int]]]) -> dict[str, str]:
    """Of several variables with one value, the least inlined names it, and then the first."""
    named.sort(key=lambda each: each[1][1])
    found: dict[str, str] = {}
    for (_, (name, _)), (wanted,) in zip(named, wanted_lanes(lifted, [each for each, _ in named])[1]):
        if isinstance(wanted, Wanted) and not (value := lifted.function.value_of[wanted.lane]).remat:
            found.setdefault(value.name, name)
    return found
