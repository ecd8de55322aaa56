"""The instructions that reach a stack slot: spills, reloads, and instructions with a slot folded in.

All three are `Fold`s. A spill is a copy whose def is on the stack, and a reload one whose use is.
"""

from ra_ir.errors import Unsupported
from ra_ir.llvm.mir.syntax import MirInstruction, MirOperand, Reg, parse_instruction, spelling
from ra_ir.llvm.read.effects import Access, MirOperation
from ra_ir.llvm.read.immediate_folds import immediate_folds
from ra_ir.llvm.read.registers import Registers
from ra_ir.llvm.target.facts import Fold
from ra_ir.llvm.target.specs import SpillOpcodes, Target
from ra_ir.machine import Unit


def spill_opcodes_for(registers: Registers, unit: Unit, bits: int) -> SpillOpcodes:
    """The narrowest store and load of one unit that carry so many bits, or else the widest."""
    facts, frame = registers.facts, registers.own.frame
    features = {None, *(frame.features if frame else ())}
    usable = [each for each in facts.spills[facts.spec_of[unit].name] if each.feature in features]
    usable = [each for each in usable if not each.cls or unit in facts.classes[each.cls].start_set]
    usable = [each for each in usable if registers.can_access_slot(each.store, each.bits)]
    if not (usable := [each for each in usable if each.width == 1]):
        raise Unsupported(f"its subtarget cannot spill {facts.machine.spell((unit,))}")
    bits = min(bits, max(each.bits for each in usable))
    return min((each for each in usable if each.bits >= bits), key=lambda each: each.bits)


def _address(target: Target, opcodes: SpillOpcodes) -> tuple[str, ...]:
    """The instructions for a tuple take no offset after the slot."""
    return target.address if opcodes.width == 1 else target.address[: target.address.index("{slot}") + 1]


def spill_form(target: Target, opcodes: SpillOpcodes) -> Fold:
    address = _address(target, opcodes)
    operands: tuple[int | str, ...] = (*address, 1) if target.stores_name_address_first else (1, *address)
    return Fold("COPY", opcodes.store, (0,), operands, opcodes.bits)


def reload_form(target: Target, opcodes: SpillOpcodes) -> Fold:
    address = _address(target, opcodes)
    return Fold("COPY", opcodes.load, (1,), (0, *address), opcodes.bits)


def folded(fold: Fold, instruction: MirInstruction, slot: int, implicit: str = "") -> MirInstruction:
    """`instruction` in the form `fold`, with the stack object `slot` in place of its spilled operands."""
    name = f"%stack.{slot}"
    operands: list[MirOperand] = [
        instruction.operands[each] if isinstance(each, int) else each.format(slot=name)
        for each in fold.operands
    ]
    operands += instruction.operands[fold.source_count :]  # A call's mask, and the implicit operands.
    operands += parse_instruction(f"{fold.opcode} {implicit}").operands
    is_written = {each.is_def for index, each in instruction.registers() if index in fold.spilled}
    memory = (
        f"(store (s{fold.bits}) into {name})" if each else f"(load (s{fold.bits}) from {name})"
        for each in sorted(is_written, reverse=True)
    )
    trailers = tuple(each for each in instruction.trailers if not each.startswith("debug-instr-number"))
    return MirInstruction(
        fold.opcode, tuple(operands), instruction.flags, trailers, ", ".join(memory), instruction.line
    )


def folds_of(registers: Registers, operation: MirOperation) -> dict[frozenset[int], Fold]:
    """Each set of an operation's accesses that one stack slot may stand for, with the form that results."""
    if not operation.instructions:
        return {}
    instruction, accesses = operation.instructions[0], operation.accesses
    forms = [
        *immediate_folds(registers.facts, instruction),
        *registers.facts.folds.get(instruction.opcode, ()),
    ]
    if instruction.opcode == "COPY":
        forms = _copy_forms(registers, instruction)
    if not forms:
        return {}
    access_at = {
        each.position[1]: at for at, each in enumerate(accesses) if each.position and _can_spill(each)
    }
    found = {}
    for fold in forms:
        if any(spelling(instruction.operands[index]) != text for index, text in fold.conditions):
            continue
        if fold.for_size and not (registers.own.frame and registers.own.frame.is_for_size):
            continue
        if not registers.can_access_slot(fold.opcode, fold.bits):
            continue
        if access_at.keys() >= set(fold.spilled):
            spilled = frozenset(access_at[index] for index in fold.spilled)
            if len({accesses[at].variables for at in spilled if not accesses[at].is_def}) <= 1:
                found[spilled] = fold
    # Where one slot can stand for two uses, there is no call for it to stand for just one.
    return {spilled: fold for spilled, fold in found.items() if not any(spilled < other for other in found)}


def _can_spill(access: Access) -> bool:
    is_plain = access.view.width == 1 and not (access.view.is_high or access.merges or access.is_undefined)
    is_plain &= access.reach <= access.cls.bits  # A narrow store does not clear the bits above it.
    return is_plain and access.position is not None and access.position[0] == 0


def _copy_forms(registers: Registers, copy: MirInstruction) -> list[Fold]:
    """A copy between banks, or to or from a reserved register, can be a store or a load instead."""
    ends = [each for each in copy.explicit() if isinstance(each, Reg)]
    if len(ends) != 2 or not all(each.is_virtual or each.name in registers.facts.registers for each in ends):
        return []
    named = [registers.named(each) for each in ends]
    if named[0].cls.bank == named[1].cls.bank and all(map(registers.is_tracked, ends)):
        return []
    if not all(each.cls.bank.spillable and not each.view.is_high for each in named):
        return []
    target, bits = registers.facts.target, named[0].cls.bits
    written, read = (spill_opcodes_for(registers, each.cls.starts[0], bits) for each in named)
    if not bits == named[1].cls.bits == written.bits == read.bits:
        return []
    return [spill_form(target, read), reload_form(target, written)]
