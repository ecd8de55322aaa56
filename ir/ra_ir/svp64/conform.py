"""Holding a function that was read from a file to what its SVP64 machine asks of each operation.

Encoding limits, ties and overlap rules belong to an opcode, and the IR carries them on each instruction. So
they are added here: a kernel written by hand may leave them out, and a kernel that moves from one SVP64
machine to the other exchanges that machine's overlap rules for this one's.
"""

from dataclasses import replace

from ra_ir.errors import InputError
from ra_ir.function import Function, Instruction, Operand
from ra_ir.machine import Machine
from ra_ir.svp64 import isa


def conform(function: Function, written_for: str) -> Function:
    """`function`, written for the machine of that name, under its own machine's rules if that is SVP64."""
    if not isa.is_svp64(function.machine):
        return function
    blocks = []
    for block in function.blocks:
        instructions = []
        for instruction in block.instructions:
            try:
                instructions.append(_conform(function.machine, instruction, written_for))
            except InputError as error:
                raise InputError(
                    f"in function {function.name}: {error.cause}", line=instruction.line
                ) from None
        blocks.append(replace(block, instructions=tuple(instructions)))
    return replace(function, blocks=tuple(blocks))


def require_kernel(function: Function) -> None:
    """Raise `InputError` unless the function is one block of SVP64's own operations."""
    if not isa.is_svp64(function.machine):
        raise InputError(f"{function.name} is for {function.machine.name}, which is no SVP64 machine")
    if len(function.blocks) > 1:
        raise InputError(f"{function.name} has branches, and a kernel is one block")
    _, *body, last = function.blocks[0].instructions
    if last.opcode != isa.RETURN:
        raise InputError(f"{function.name} must end with `{isa.RETURN}`", line=last.line)
    for instruction in body:
        if instruction.opcode not in isa.OPERATIONS:
            raise InputError(f"`{instruction.opcode}` is no operation of SVP64", line=instruction.line)
    conform(function, function.machine.name)


def _conform(machine: Machine, instruction: Instruction, written_for: str) -> Instruction:
    opcode, was_strict = instruction.opcode, isa.is_strict(written_for)
    operation = isa.OPERATIONS.get(opcode)
    if operation is None:
        kinds = {each.is_def for each in instruction.operands if each.cls.bank.name == isa.REGISTERS}
        if len(kinds) == 2 and was_strict != isa.is_strict(machine.name):
            raise InputError(
                f"`{opcode}` was written for {written_for} and is no operation of SVP64, "
                f"so its overlap rules on {machine.name} are not known"
            )
        return instruction
    shape = [(index < len(operation.defs), isa.bank_name(role)) for index, role in enumerate(operation.roles)]
    if [(each.is_def, each.cls.bank.name) for each in instruction.operands] != shape:
        form = f"{', '.join(operation.defs)} = {opcode} {', '.join(operation.uses)}".strip()
        raise InputError(f"the operands of `{opcode}` are `{form}`")
    lanes = [each.lanes for each in instruction.operands]
    wanted = isa.instruction(machine, opcode, lanes, instruction.attributes)
    old_rules = set(isa.overlap_rules(opcode, dict(zip(operation.roles, map(len, lanes))), was_strict))
    own_rules = (each for each in instruction.apart if each not in old_rules and each not in wanted.apart)
    operands = zip(operation.roles, instruction.operands, wanted.operands)
    return replace(
        instruction,
        operands=tuple(_narrow(f"{role} of `{opcode}`", given, needed) for role, given, needed in operands),
        clobbers=instruction.clobbers | wanted.clobbers,
        apart=(*wanted.apart, *own_rules),
    )


def _narrow(name: str, given: Operand, needed: Operand) -> Operand:
    """The operand under its author's constraints and the machine's."""
    if needed.tied is not None and given.tied not in (None, needed.tied):
        raise InputError(f"{name} must be tied to RC")
    if needed.stack_price is None and given.stack_price is not None:
        raise InputError(f"{name} cannot be on the stack")
    given_starts, needed_starts = set(given.cls.starts), set(needed.cls.starts)
    if not (given_starts <= needed_starts or given_starts >= needed_starts):
        raise InputError(f"{name} must be in {needed.cls.name}, and {given.cls.name} is not within that")
    return replace(
        given,
        cls=given.cls if given_starts <= needed_starts else needed.cls,
        tied=given.tied if needed.tied is None else needed.tied,
        stack_price=needed.stack_price if given.stack_price is None else given.stack_price,
    )
