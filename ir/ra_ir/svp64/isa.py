"""The operations of SVP64 as instructions of the IR: their operands, encoding limits and overlap rules.

An operation runs over as many elements as its first vector has words. Any other register operand is a
vector of that length or, if it has one word, a scalar that every element reads.
"""

import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from ra_ir.errors import InputError
from ra_ir.function import Apart, Instruction, Lane, Operand
from ra_ir.machine import Bank, Machine, RegisterClass
from ra_ir.svp64 import elements
from ra_ir.svp64.meaning import is_meaning, read_meaning

PLAIN, STRICT = "svp64", "svp64-strict"
MACHINES = (PLAIN, STRICT)
FILE, EXTRA2_SCALARS, UNPREFIXED = 128, 64, 32
"""How many registers there are, and how many a scalar reaches under EXTRA2 and with no prefix."""
LONGEST = 64
"""The greatest vector length."""
IMMEDIATES = range(-(1 << 15), 1 << 15)
OFFSETS = IMMEDIATES[:: elements.BYTES]

ARGUMENTS, RETURN, JUMP, IF_NONZERO, IF_ZERO = "arguments", "ret", "jump", "bnez", "beqz"
TERMINATORS = {RETURN: 0, JUMP: 1, IF_NONZERO: 2, IF_ZERO: 2}
"""How many edges each has. A branch tests one word, and takes its first edge if the test holds."""
REGISTERS, CARRY, MEMORY = "gpr", "carry", "memory"
"""The names of the banks."""


class OperandRole(StrEnum):
    RT = "RT"
    RS = "RS"
    """The second result, which is in the register of RC."""
    RA = "RA"
    RB = "RB"
    RC = "RC"
    DATA = "data"
    """The words that a store writes."""
    SLOTS = "slots"
    CA = "carry"
    MEMORY = "memory"


@dataclass(frozen=True)
class Operation:
    defs: tuple[OperandRole, ...]
    uses: tuple[OperandRole, ...] = ()
    step: elements.Step | None = None
    vectors: tuple[OperandRole, ...] = ()
    """The operands that may be vectors. The first sets the length."""
    immediate: range | None = None
    extra2: bool = False
    """Whether scalars stop at r63, and vectors start at even registers."""
    backwards: bool = False
    """Whether it runs from the last element to the first."""
    clobbers_carry: bool = False

    @property
    def roles(self) -> tuple[OperandRole, ...]:
        return self.defs + self.uses


RT, RS, RA, RB, RC, DATA, SLOTS, CA, TOKEN = OperandRole


def _through_rc(step: elements.Step, backwards: bool = False) -> Operation:
    return Operation((RT, RS), (RA, RB, RC), step, (RT, RA), extra2=True, backwards=backwards)


OPERATIONS = {
    "clear_carry": Operation((CA,)),
    "set_carry": Operation((CA,)),
    "adde": Operation((RT, CA), (RA, RB, CA), elements.adde, (RT, RA, RB)),
    "subfe": Operation((RT, CA), (RA, RB, CA), elements.subfe, (RT, RA, RB)),
    "addze": Operation((RT, CA), (RA, CA), elements.adde, (RT, RA)),
    "addi": Operation((RT,), (RA,), elements.addi, (RT, RA), IMMEDIATES),
    "sradi": Operation((RT,), (RA,), elements.sradi, (RT, RA), range(elements.BITS), clobbers_carry=True),
    "and": Operation((RT,), (RA, RB), elements.bitwise(operator.and_), (RT, RA, RB)),
    "or": Operation((RT,), (RA, RB), elements.bitwise(operator.or_), (RT, RA, RB)),
    "xor": Operation((RT,), (RA, RB), elements.bitwise(operator.xor), (RT, RA, RB)),
    "maddedu": _through_rc(elements.maddedu),
    "divmod2du": _through_rc(elements.divmod2du, backwards=True),
    "dsld": _through_rc(elements.dsld),
    "dsrd": _through_rc(elements.dsrd, backwards=True),
    "ld": Operation((RT,), (RA, TOKEN), vectors=(RT,), immediate=OFFSETS),
    "std": Operation((TOKEN,), (DATA, RA, TOKEN), vectors=(DATA,), immediate=OFFSETS),
    "load_slots": Operation((RT,), (SLOTS,), vectors=(RT, SLOTS)),
    "store_slots": Operation((SLOTS,), (DATA,), vectors=(DATA, SLOTS)),
}
BITWISE = ("and", "or", "xor")
MNEMONICS = (
    "setvl",
    "subfc",
    "addic",
    "addis",
    "ori",
    "oris",
    "rldicl",
    "rldicr",
    "cmpi",
    "b",
    "beq",
    "bne",
    "blr",
)
"""What assembly has besides the operations."""


@cache
def declared(opcode: str, meaning: str) -> Operation:
    """A user's operation. It has the operands that its meaning names, and the encoding of its kin."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", opcode):
        raise InputError(f"`{opcode}` cannot be declared: an opcode is small letters, digits and `_`")
    if opcode in (*OPERATIONS, *TERMINATORS, *MNEMONICS, ARGUMENTS, "copy"):
        raise InputError(f"`{opcode}` cannot be declared, as it has a meaning already")
    named, step = read_meaning(meaning)
    if RC in named:
        return _through_rc(step)
    sources, carry = (RA, RB) if RB in named else (RA,), (CA,) * ("CA" in named)
    immediate = range(IMMEDIATES.start, 1 << 16) if "IMM" in named else None
    return Operation((RT, *carry), (*sources, *carry), step, (RT, *sources), immediate)


def meaning_in(attributes: Sequence[str]) -> str | None:
    """An instruction with a declared opcode has the meaning as its last attribute."""
    return attributes[-1] if attributes and is_meaning(attributes[-1]) else None


def is_operation(instruction: Instruction) -> bool:
    return instruction.opcode in OPERATIONS or meaning_in(instruction.attributes) is not None


def find_operation(opcode: str, attributes: Sequence[str] = ()) -> Operation:
    meaning = meaning_in(attributes)
    return declared(opcode, meaning) if meaning else OPERATIONS[opcode]


def operation_of(instruction: Instruction) -> Operation:
    return find_operation(instruction.opcode, instruction.attributes)


def is_svp64(machine: Machine) -> bool:
    """Whether this is one of the two shipped machines, or a user's variant that has the same banks."""
    banks = [(bank.name, len(bank.units)) for bank in machine.banks]
    return banks == [(REGISTERS, FILE), (CARRY, 1), (MEMORY, 1)]


def is_strict(machine_name: str) -> bool:
    return machine_name.endswith("-strict")


def bank(machine: Machine, name: str) -> Bank:
    return next(each for each in machine.banks if each.name == name)


def instruction(
    machine: Machine, opcode: str, lanes: list[tuple[Lane, ...]], attributes: tuple[str, ...] = ()
) -> Instruction:
    """The instruction with these lanes in its operands, defs first, under the rules of `machine`."""
    operation = find_operation(opcode, attributes)
    widths = dict(zip(operation.roles, map(len, lanes)))
    _check_widths(opcode, operation, widths)
    _check_immediate(opcode, operation.immediate, attributes[:-1] if meaning_in(attributes) else attributes)
    operands = tuple(
        Operand(
            is_def=index < len(operation.defs),
            lanes=each,
            cls=operand_class(machine, role, len(each), operation.extra2),
            tied=operation.roles.index(RC) if role is RS else None,
            stack_price=0 if role is SLOTS else None,
        )
        for index, (role, each) in enumerate(zip(operation.roles, lanes))
    )
    return Instruction(
        opcode,
        operands,
        attributes,
        clobbers=frozenset(bank(machine, CARRY).units if operation.clobbers_carry else ()),
        apart=tuple(overlap_rules(operation, widths, strict=is_strict(machine.name))),
    )


def bank_name(role: OperandRole) -> str:
    return {CA: CARRY, TOKEN: MEMORY}.get(role, REGISTERS)


@cache
def operand_class(machine: Machine, role: OperandRole, width: int, extra2: bool = False) -> RegisterClass:
    file = bank(machine, bank_name(role))
    starts = tuple(file.starts(width))
    if role is SLOTS:
        name, starts = f"slots{width}", ()
    elif not extra2:
        name = file.name if width == 1 else f"{file.name}*{width}"
    elif width == 1:
        name, starts = "low", starts[:EXTRA2_SCALARS]
    else:
        name, starts = f"even{width}", starts[::2]
    return RegisterClass(name, file, width, starts)


def check_length(opcode: str, length: int) -> None:
    if not 1 <= length <= LONGEST:
        raise InputError(f"`{opcode}` takes from 1 to {LONGEST} words, not {length}")


def _check_widths(opcode: str, operation: Operation, widths: Mapping[OperandRole, int]) -> None:
    length = widths[operation.vectors[0]] if operation.vectors else 1
    check_length(opcode, length)
    for role, width in widths.items():
        may_repeat = role in (RA, RB) or role not in operation.vectors
        if not ((width == 1 and may_repeat) or (width == length and role in operation.vectors)):
            wanted = length if role in operation.vectors else 1
            raise InputError(f"`{opcode}` needs a width of {wanted} for {role}, not {width}")


def _check_immediate(opcode: str, allowed: range | None, attributes: tuple[str, ...]) -> None:
    if len(attributes) != (allowed is not None):
        raise InputError(f"`{opcode}` takes {'one' if allowed else 'no'} immediate")
    if allowed:
        read_immediate(opcode, attributes[0], allowed)


def read_immediate(opcode: str, text: str, allowed: range) -> int:
    with suppress(ValueError):
        if (number := int(text, 0)) in allowed:
            return number
    kind = "a number" if allowed.step == 1 else f"a multiple of {allowed.step}"
    raise InputError(f"`{opcode}` takes {kind} from {allowed[0]} to {allowed[-1]}, not {text}")


def overlap_rules(operation: Operation, widths: Mapping[OperandRole, int], strict: bool) -> Iterator[Apart]:
    """Which results must keep clear of RA and RB. RT and RC need no rule: RC is where RS is.

    An element reads its inputs and then writes its results. So in either order of elements, a result may be
    exactly on top of a vector input, but not on a scalar, which later elements read again. RS is written by
    every element, so it is on top of neither. With one element, nothing can go wrong.
    """
    roles = operation.roles
    if RT not in roles or (widths[RT] == 1 and (not strict or TOKEN in roles)):
        return
    for result in (RT, RS):
        for source in (RA, RB):
            if result in roles and source in roles:
                on_top = not strict and result is RT and widths[source] == widths[RT]
                yield Apart(roles.index(result), roles.index(source), or_same_start=on_top)


def immediate_of(instruction: Instruction) -> int | None:
    return int(instruction.attributes[0], 0) if operation_of(instruction).immediate else None


def by_role(instruction: Instruction) -> dict[OperandRole, Operand]:
    """The operands of an operation. For the carry and memory, that is the one it reads, if it reads one."""
    return dict(zip(operation_of(instruction).roles, instruction.operands))


def length_of(instruction: Instruction) -> int:
    vectors = operation_of(instruction).vectors
    return len(by_role(instruction)[vectors[0]].lanes) if vectors else 1
