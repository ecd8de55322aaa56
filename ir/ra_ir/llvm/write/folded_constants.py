"""Constants that are loaded for one use alone, which can read them from memory itself.

The IR makes each constant in a register. Where the instruction that follows is that register's only reader,
and has a form for a stack slot there, the constant's address takes the slot's place and the load is left out.
"""

import re
from typing import NamedTuple

from msgspec.structs import replace

from ra_ir.allocation import BlockAllocation, Edit
from ra_ir.llvm.mir.syntax import MirInstruction, MirOperand, spelling
from ra_ir.llvm.read.demand import Demand
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.llvm.target.facts import Fold, TargetFacts
from ra_ir.llvm.write.demand import in_form
from ra_ir.machine import on_stack


class FoldedConstant(NamedTuple):
    edit: Edit
    fold: Fold
    load: MirInstruction


def foldable_constant(
    lifted: LiftedFunction, placed: BlockAllocation, block: int, at: int, after: Demand
) -> FoldedConstant | None:
    """One of the edits before an instruction, given what is in demand `after` it."""
    edits, facts = placed.before[at], lifted.registers.facts
    if all(each.constant is None for each in edits) or any(map(on_stack, placed.operands[at])):
        return None
    origin, operands, locations, is_untied = in_form(lifted, block, at, placed.operands[at])
    written = {at[0] for each, at in zip(operands, locations) if each.is_def}
    written |= lifted.function.blocks[block].instructions[at].clobbers
    for index, edit in enumerate(() if is_untied else edits):
        unit = edit.target[0]
        if edit.constant is None or (unit in after and unit not in written):
            continue
        readers = frozenset(k for k, each in enumerate(operands) if not each.is_def and unit in locations[k])
        if any(unit in each.source + each.target for each in edits[index + 1 :]):
            continue
        constant, fold = lifted.constants[edit.constant], origin.folds.get(readers)
        if fold and not constant.earlier and _can_fold(facts, fold, constant.instruction):
            return FoldedConstant(edit, fold, constant.instruction)
    return None


def _can_fold(facts: TargetFacts, fold: Fold, load: MirInstruction) -> bool:
    """The load is plain, and as wide and aligned as the fold needs. A linker may rewrite one with flags."""
    target = facts.target
    plain = [each for bank in facts.spills.values() for each in bank if each.load == load.opcode]
    address = fold.operands[_address(facts, fold)]
    if not plain or plain[0].implicit or fold.source == "COPY" or address != target.address:
        return False
    if len(load.operands) != 1 + len(address) or any(
        "target-flags" in spelling(each) for each in load.operands
    ):
        return False
    fold_traps, load_traps = (
        re.match(target.needs_alignment or "$^", each) for each in (fold.opcode, load.opcode)
    )
    return fold.bits <= min(each.bits for each in plain) and (
        fold.bits < 128 or bool(load_traps) or not fold_traps
    )


def _address(facts: TargetFacts, fold: Fold) -> slice:
    first = fold.operands.index("{slot}") - facts.target.address.index("{slot}")
    return slice(first, first + len(facts.target.address))


def with_constant(facts: TargetFacts, constant: FoldedConstant, with_slot: MirInstruction) -> MirInstruction:
    operands: list[MirOperand] = list(with_slot.operands)
    operands[_address(facts, constant.fold)] = constant.load.operands[1:]
    return replace(with_slot, operands=tuple(operands), memory=constant.load.memory)
