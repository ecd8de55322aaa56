"""Holding a function that was read from a file to what its SVP64 machine asks of each operation.

Encoding limits, ties and overlap rules belong to an opcode, and the IR carries them on each instruction. So
they are added here: a kernel written by hand may leave them out, and a kernel that moves from one SVP64
machine to the other exchanges that machine's overlap rules for this one's.

Version 2 of the format added `and`, `or`, `xor`, `li64` and declared opcodes. In version 1 they are names
like any other, with only the rules and prices that their author states.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from ra_ir.errors import InputError
from ra_ir.function import Function, Instruction, Operand, Value
from ra_ir.machine import Machine
from ra_ir.svp64 import constants, isa

_ADVICE = "begin the file with `ra 2` (in JSON or for FunctionBuilder, set `version` to 2)"


def conform(function: Function, written_for: str, version: int) -> Function:
    """`function`, written for the machine of that name, under its own machine's rules if that is SVP64."""
    machine = function.machine
    if not isa.is_svp64(machine):
        return function
    meanings = _meanings(function) if version > 1 else {}

    def under_rules(instruction: Instruction) -> Instruction:
        if instruction.opcode in meanings and not isa.meaning_in(instruction.attributes):
            attributes = (*instruction.attributes, meanings[instruction.opcode])
            instruction = replace(instruction, attributes=attributes)
        with _naming(function, instruction):
            if not isa.is_operation(instruction) or (version == 1 and _is_new(instruction)):
                return _unknown(machine, instruction, written_for)
            return _conform(machine, instruction, written_for)

    blocks = (
        replace(each, instructions=tuple(map(under_rules, each.instructions))) for each in function.blocks
    )
    values = (_priced(machine, each) if version > 1 else each for each in function.values)
    return replace(function, values=tuple(values), blocks=tuple(blocks))


def version_meant(function: Function) -> int | None:
    """2 if it has that version's opcodes with their rules, 1 if without them, and None if it has none."""
    if not isa.is_svp64(function.machine) or _first_new_opcode(function) is None:
        return None
    with suppress(InputError):
        if conform(function, function.machine.name, 1) == conform(function, function.machine.name, 2):
            return 2
    return 1


def require_kernel(function: Function) -> None:
    """Raise `InputError` unless every instruction of the function has a meaning on SVP64."""
    machine = function.machine
    if not isa.is_svp64(machine):
        raise InputError(f"{function.name} is for {machine.name}, which is no SVP64 machine")
    if version_meant(function) == 1:
        cause = f"`{_first_new_opcode(function)}` lacks SVP64's rules, as the function is of version 1"
        raise InputError(f"in function {function.name}: {cause}: {_ADVICE}")
    for number, block in enumerate(function.blocks):
        *body, last = block.instructions[number == 0 :]
        for instruction in body:
            with _naming(function, instruction):
                if not isa.is_operation(instruction):
                    raise InputError(
                        f"`{instruction.opcode}` is no operation of SVP64: "
                        'declare its meaning with an attribute such as "RT = ~(RA & RB)", under `ra 2`'
                    )
                _conform(machine, instruction, machine.name)
        with _naming(function, last):
            _check_terminator(last, len(block.edges))


def _instructions(function: Function) -> Iterator[Instruction]:
    return (each for block in function.blocks for each in block.instructions)


def _is_new(instruction: Instruction) -> bool:
    return isa.is_operation(instruction) and instruction.opcode not in isa.OPERATIONS.keys() - isa.BITWISE


def _first_new_opcode(function: Function) -> str | None:
    wide = (constants.LONG for each in function.values if each.remat and each.remat.opcode == constants.LONG)
    return next((each.opcode for each in _instructions(function) if _is_new(each)), next(wide, None))


def _meanings(function: Function) -> dict[str, str]:
    """Those of the declared opcodes."""
    meanings: dict[str, str] = {}
    for instruction in _instructions(function):
        opcode, meaning = instruction.opcode, isa.meaning_in(instruction.attributes)
        if meaning and meanings.setdefault(opcode, meaning) != meaning:
            with _naming(function, instruction):
                raise InputError(f"`{opcode}` has two meanings: `{meanings[opcode]}` and `{meaning}`")
    return meanings


@contextmanager
def _naming(function: Function, instruction: Instruction) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"in function {function.name}: {error.cause}", line=instruction.line) from None


def _check_terminator(last: Instruction, edges: int) -> None:
    tested = [(each.is_def, each.cls.bank.name, len(each.lanes), each.stack_price) for each in last.operands]
    wanted = [(False, isa.REGISTERS, 1, None)] * (edges == 2)
    if isa.TERMINATORS.get(last.opcode) != edges or (edges and (last.attributes or tested != wanted)):
        raise InputError(
            "a block ends with `ret`, `jump -> BLOCK`, or `bnez` or `beqz` of one word in a register, "
            "as in `bnez %n -> TAKEN, OTHERWISE`"
        )


def _priced(machine: Machine, value: Value) -> Value:
    if value.remat is None or value.remat.opcode != constants.LONG:
        return value
    return replace(value, remat=constants.priced(machine, value.remat, constants.word_of(value)))


def _unknown(machine: Machine, instruction: Instruction, written_for: str) -> Instruction:
    kinds = {each.is_def for each in instruction.operands if each.cls.bank.name == isa.REGISTERS}
    if len(kinds) == 2 and isa.is_strict(written_for) != isa.is_strict(machine.name):
        raise InputError(
            f"`{instruction.opcode}` was written for {written_for} and is no operation of SVP64, "
            f"so its overlap rules on {machine.name} are not known" + f": {_ADVICE}" * _is_new(instruction)
        )
    return instruction


def _conform(machine: Machine, instruction: Instruction, written_for: str) -> Instruction:
    opcode, operation, was_strict = (
        instruction.opcode,
        isa.operation_of(instruction),
        isa.is_strict(written_for),
    )
    shape = [(index < len(operation.defs), isa.bank_name(role)) for index, role in enumerate(operation.roles)]
    if [(each.is_def, each.cls.bank.name) for each in instruction.operands] != shape:
        form = f"{', '.join(operation.defs)} = {opcode} {', '.join(operation.uses)}".strip()
        raise InputError(f"the operands of `{opcode}` are `{form}`")
    if instruction.has_forms:
        raise InputError(f"`{opcode}` of SVP64 has one form, so it can neither commute nor be untied")
    lanes = [each.lanes for each in instruction.operands]
    wanted = isa.instruction(machine, opcode, lanes, instruction.attributes)
    old_rules = set(isa.overlap_rules(operation, dict(zip(operation.roles, map(len, lanes))), was_strict))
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
