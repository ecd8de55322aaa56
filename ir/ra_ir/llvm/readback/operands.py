"""The rules of LLVM's verifier for register operands, which hold even where no value is at stake."""

from collections.abc import Iterable, Iterator

from ra_ir.errors import IllegalAllocation
from ra_ir.llvm.mir.document import MirFunction
from ra_ir.llvm.mir.syntax import MirInstruction, Reg
from ra_ir.llvm.read.control import Control
from ra_ir.llvm.read.registers import Registers
from ra_ir.machine import Unit

Part = tuple[Unit, bool]
"""A unit's low byte (False) or the rest of it (True), for one may be live without the other."""


def check_operands(registers: Registers, allocated: MirFunction, theirs: Control) -> None:
    tracks_liveness = allocated.word("tracksRegLiveness") == "true"
    live: set[Part] = set()
    for block in theirs.blocks:
        live = live if block.is_rest else _parts(registers, block.live_in_registers())
        for instruction in (each for each in block.instructions if not each.is_debug):
            faults = [*_form_faults(registers, instruction)]
            if tracks_liveness:
                faults += _liveness_faults(registers, instruction, live)
            if faults:
                raise IllegalAllocation(f"line {instruction.line}: {faults[0]}")


def _form_faults(registers: Registers, instruction: MirInstruction) -> Iterator[str]:
    facts, declared = registers.facts, registers.facts.opcodes[instruction.opcode].classes
    for index, each in instruction.registers():
        if (misplaced := "killed" if each.is_def else "dead") in each.flags:
            yield f"a {'def' if each.is_def else 'use'} of {each.name} cannot be `{misplaced}`"
        if "renamable" in each.flags and each.name in facts.registers and not registers.is_tracked(each):
            yield f"{each.name} is reserved, and cannot be `renamable`"
        if index < len(declared) and declared[index] in facts.classes and registers.is_tracked(each):
            view = facts.registers[each.name].view
            wanted = facts.class_views[declared[index]], facts.classes[declared[index]].bank
            if (view, registers.named(each).cls.bank) != wanted and not view.is_high:
                yield f"{instruction.opcode} needs a register of class {declared[index]}, not {each.name}"


def _liveness_faults(registers: Registers, instruction: MirInstruction, live: set[Part]) -> Iterator[str]:
    """Take `live` past an instruction, as its flags say."""
    operands = [each for _, each in instruction.registers() if registers.is_tracked(each)]
    for each in operands:
        if each.is_read and live.isdisjoint(parts := _parts(registers, [each])):
            around = (_parts(registers, [one]) for one in operands if one.is_read and one.is_implicit)
            if not any(parts < other and other & live for other in around):  # A live tuple covers its lanes.
                yield f"{each.name} is read, but is neither live nor marked `undef`"
    live -= _parts(registers, (each for each in operands if each.flags & {"killed", "dead"}))
    for operand in instruction.operands:
        if isinstance(operand, str) and (mask := registers.mask(operand)):
            live -= {part for part in live if part[0] in mask[0]}
    live |= _parts(registers, (each for each in operands if each.is_def and "dead" not in each.flags))


def _parts(registers: Registers, operands: Iterable[Reg]) -> set[Part]:
    parts: set[Part] = set()
    for units, view in filter(None, (registers.facts.registers.get(each.name) for each in operands)):
        halves = (True,) if view.is_high else (False, True) if view.bits > 8 else (False,)
        parts.update((unit, half) for unit in units for half in halves)
    return parts
