"""Finds, in a block of allocated MIR, the constants that take a sequence of instructions.

An allocator may give each partial result another register, put other code between the steps, and even spill a
partial result. The last step stands for the constant, and pays for all of them.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ra_ir.allocation import Edit
from ra_ir.llvm.mir.syntax import MirInstruction
from ra_ir.llvm.read.effects import Constant
from ra_ir.llvm.read.sequences import source_of, step
from ra_ir.llvm.readback.clobbers import EMPTY, Clobber, clobber
from ra_ir.llvm.readback.matching import Matcher
from ra_ir.machine import Unit


class Reading(NamedTuple):
    as_edits: list[list[Edit] | None]
    """For each instruction, the edits that it amounts to, if it can be taken for any."""
    absorbed: dict[int, list[Edit]]
    """For a last step: the earlier ones that are also constants in their own right, and serve it alone."""


class _Partial(NamedTuple):
    made: Constant
    positions: tuple[int, ...]


def read_edits(matcher: Matcher, body: Sequence[MirInstruction]) -> Reading:
    effects, known = matcher.lifted.effects, matcher.facts.registers
    found = Reading([matcher.edits(each) for each in body], {})
    if not effects.target.sequence_steps:
        return found
    held: dict[Unit, _Partial] = {}
    shared: set[int] = set()
    """The steps whose result something else may read too."""
    for position, instruction in enumerate(body):
        source = source_of(effects, instruction)
        prefix = held.get(known[source.name].units[0]) if source else None
        made = step(effects, prefix and prefix.made, instruction)
        edits = found.as_edits[position] or ()
        moved = {each.target[0]: held.get(each.source[0]) for each in edits if each.source}
        operands = [(each, known[each.name].units[0]) for _, each in effects.registers.tracked(instruction)]
        written = [unit for each, unit in operands if each.is_def]
        for each, unit in operands:
            is_last_read = (made or moved) and ("killed" in each.flags or unit in written)
            if each.is_read and unit in held and not is_last_read:
                shared.add(held[unit].positions[-1])
        for unit in (
            *written,
            *moved,
            *(unit for lost, _ in effects.registers.masks_of(instruction) for unit in lost),
        ):
            held.pop(unit, None)
        held |= {unit: partial for unit, partial in moved.items() if partial}
        if made:
            held[written[0]] = _Partial(made, (*(prefix.positions if prefix else ()), position))
            if prefix:
                _finish(matcher, body, held[written[0]], shared, found)
    return found


def without(edits: Iterable[Edit], absorbed: Iterable[Edit]) -> tuple[Edit, ...]:
    """An absorbed step is no edit of its own, but it still overwrites its register."""
    gone, cause = set(map(id, absorbed)), "a step of a constant destroys a live register"
    return tuple(Clobber(each.target, (EMPTY,), cause=cause) if id(each) in gone else each for each in edits)


def _finish(
    matcher: Matcher, body: Sequence[MirInstruction], whole: _Partial, shared: set[int], found: Reading
) -> None:
    """Let the steps of `whole` be taken for edits, if it is a constant of the input."""
    *earlier, last = whole.positions
    written = {at: body[at].registers()[0][1] for at in whole.positions}
    units = {at: matcher.facts.registers[each.name].units for at, each in written.items()}
    if (lane := matcher.lane_of(whole.made)) is None and "dead" not in written[last].flags:
        return
    own = (found.as_edits[at] or () for at in earlier if at not in shared)
    found.absorbed[last] = [edit for edits in own for edit in edits if edit.constant is not None]
    for at in whole.positions:
        if found.as_edits[at] is None:
            cause = f"{body[at].opcode} destroys {written[at].name}"
            found.as_edits[at] = clobber(units[at], body[at].line, cause)
    if lane is not None:
        found.as_edits[last] = [Edit(units[last], constant=lane)]
