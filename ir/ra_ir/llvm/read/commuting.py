"""The pairs of uses that an instruction can exchange, where that changes what it asks of their locations."""

import re
from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from ra_ir.llvm.mir.syntax import spelling
from ra_ir.llvm.read.effects import Access, MirOperation
from ra_ir.llvm.target.facts import TargetFacts

Pair = tuple[int, int]
Item = TypeVar("Item")


def exchanged(items: tuple[Item, ...], pair: Pair) -> tuple[Item, ...]:
    return tuple(items[sum(pair) - at] if at in pair else each for at, each in enumerate(items))


def commuted_operations(facts: TargetFacts, operation: MirOperation) -> Iterator[tuple[Pair, MirOperation]]:
    """Each pair of accesses, and the operation with the opcode and immediates that their exchange takes."""
    if len(operation.instructions) != 1:
        return
    instruction, accesses = operation.instructions[0], operation.accesses
    commutes = facts.commutes.get(instruction.opcode, ())
    is_widening = re.fullmatch(facts.target.widening_multiplies, instruction.opcode)
    if not (commutes or is_widening) or not all(map(_is_plain, accesses)):
        return
    uses = {each.position and each.position[1]: at for at, each in enumerate(accesses) if not each.is_def}
    if is_widening and len(uses) == 2 == sum(not each.is_def for each in accesses) and None in uses:
        first, second = sorted(uses.values())
        yield (first, second), operation
    # Another opcode may set the flags otherwise.
    has_fixed_def = any(each.is_def and each.position is None for each in accesses)
    for commute in commutes:
        if any(spelling(instruction.operands[index]) != text for index, text in commute.conditions):
            continue
        first, second = (uses.get(index, -1) for index in commute.exchanged)
        if min(first, second) < 0 or accesses[first].view != accesses[second].view:
            continue
        if facts.opcodes[commute.opcode][:2] != facts.opcodes[instruction.opcode][:2]:
            continue
        operands = tuple(dict(commute.changes).get(at, each) for at, each in enumerate(instruction.operands))
        commuted = replace(instruction, opcode=commute.opcode, operands=operands)
        if commuted == instruction or not has_fixed_def:
            yield (first, second), operation._replace(instructions=(commuted,))


def _is_plain(access: Access) -> bool:
    return access.view.width == 1 and not (
        access.view.is_high or access.merges or (access.is_undefined and not access.is_def)
    )
