"""The operations of SVP64 as instructions of the IR: their operands, encoding limits and overlap rules.

An operation runs over as many elements as its first vector has words. Any other register operand is a
vector of that length or, if it has one word, a scalar that every element reads.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

from ra_ir.errors import InputError
from ra_ir.function import Apart, Function, Instruction, Lane, Operand
from ra_ir.machine import Bank, Machine, RegisterClass
from ra_ir.svp64 import elements

PLAIN, STRICT = "svp64", "svp64-strict"
MACHINES = (PLAIN, STRICT)
LONGEST = 64
"""The greatest vector length."""
IMMEDIATES = range(-(1 << 15), 1 << 15)
OFFSETS = IMMEDIATES[:: elements.BYTES]

ARGUMENTS, RETURN, CONSTANT = "arguments", "ret", "li"
REGISTERS, CARRY, MEMORY = "gpr", "carry", "memory"
"""The names of the banks."""


class Role(StrEnum):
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
    defs: tuple[Role, ...]
    uses: tuple[Role, ...] = ()
    step: elements.Step | None = None
    vectors: tuple[Role, ...] = ()
    """The operands that may be vectors. The first sets the length."""
    immediate: range | None = None
    extra2: bool = False
    """Whether scalars stop at r63, and vectors start at even registers."""
    backwards: bool = False
    """Whether it runs from the last element to the first."""
    clobbers_carry: bool = False

    @property
    def roles(self) -> tuple[Role, ...]:
        return self.defs + self.uses


RT, RS, RA, RB, RC, DATA, SLOTS, CA, TOKEN = Role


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
    "maddedu": _through_rc(elements.maddedu),
    "divmod2du": _through_rc(elements.divmod2du, backwards=True),
    "dsld": _through_rc(elements.dsld),
    "dsrd": _through_rc(elements.dsrd, backwards=True),
    "ld": Operation((RT,), (RA, TOKEN), vectors=(RT,), immediate=OFFSETS),
    "std": Operation((TOKEN,), (DATA, RA, TOKEN), vectors=(DATA,), immediate=OFFSETS),
    "load_slots": Operation((RT,), (SLOTS,), vectors=(RT, SLOTS)),
    "store_slots": Operation((SLOTS,), (DATA,), vectors=(DATA, SLOTS)),
}


def is_svp64(machine: Machine) -> bool:
    """Whether this is one of the two shipped machines, or a user's variant that has the same banks."""
    banks = [(bank.name, len(bank.units)) for bank in machine.banks]
    return banks == [(REGISTERS, 128), (CARRY, 1), (MEMORY, 1)]


def bank(machine: Machine, name: str) -> Bank:
    return next(each for each in machine.banks if each.name == name)


def instruction(
    machine: Machine, opcode: str, lanes: list[tuple[Lane, ...]], immediate: int | None = None
) -> Instruction:
    """The instruction with these lanes in its operands, defs first, under the rules of `machine`."""
    operation = OPERATIONS[opcode]
    widths = dict(zip(operation.roles, map(len, lanes)))
    _check(opcode, widths, immediate)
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
        attributes=() if immediate is None else (str(immediate),),
        clobbers=frozenset(bank(machine, CARRY).units if operation.clobbers_carry else ()),
        apart=tuple(_overlap_rules(opcode, widths, strict=machine.name == STRICT)),
    )


@cache
def operand_class(machine: Machine, role: Role, width: int, extra2: bool = False) -> RegisterClass:
    if role in (CA, TOKEN):
        return RegisterClass(role.value, bank(machine, role), 1, tuple(bank(machine, role).units))
    registers = bank(machine, REGISTERS)
    if role is SLOTS:
        return RegisterClass(f"stack*{width}", registers, width, ())
    if extra2 and width == 1:
        return machine.class_named["low"]
    starts = registers.starts(width)
    name = "even" if extra2 else "gpr"
    return RegisterClass(
        name if width == 1 else f"{name}*{width}", registers, width, tuple(starts[:: 1 + extra2])
    )


def _check(opcode: str, widths: Mapping[Role, int], immediate: int | None) -> None:
    operation = OPERATIONS[opcode]
    length = widths[operation.vectors[0]] if operation.vectors else 1
    if not 1 <= length <= LONGEST:
        raise InputError(f"`{opcode}` takes from 1 to {LONGEST} words, not {length}")
    for role, width in widths.items():
        may_repeat = role in (RA, RB) or role not in operation.vectors
        if not ((width == 1 and may_repeat) or (width == length and role in operation.vectors)):
            wanted = length if role in operation.vectors else 1
            raise InputError(f"`{opcode}` needs a width of {wanted} for {role}, not {width}")
    allowed = operation.immediate
    if allowed is None and immediate is not None:
        raise InputError(f"`{opcode}` takes no immediate")
    if allowed is not None and (immediate is None or immediate not in allowed):
        kind = "an immediate" if allowed.step == 1 else f"an offset that is a multiple of {allowed.step},"
        raise InputError(f"`{opcode}` needs {kind} from {allowed[0]} to {allowed[-1]}")


def _overlap_rules(opcode: str, widths: Mapping[Role, int], strict: bool) -> Iterator[Apart]:
    """Which results must keep clear of RA and RB. RT and RC need no rule: RC is where RS is.

    An element reads its inputs and then writes its results. So in either order of elements, a result may be
    exactly on top of a vector input, but not on a scalar, which later elements read again. RS is written by
    every element, so it is on top of neither. With one element, nothing can go wrong.
    """
    roles = OPERATIONS[opcode].roles
    if RT not in roles or (widths[RT] == 1 and (not strict or opcode == "ld")):
        return
    for result in (RT, RS):
        for source in (RA, RB):
            if result in roles and source in roles:
                on_top = not strict and result is RT and widths[source] == widths[RT]
                yield Apart(roles.index(result), roles.index(source), or_same_start=on_top)


@cache
def machine(name: str) -> Machine:
    registers = Bank(REGISTERS, range(128))
    banks = (registers, Bank(CARRY, range(128, 129), ()), Bank(MEMORY, range(129, 130), ()))
    names = (*(f"r{number}" for number in range(128)), "ca", "mem")
    low = RegisterClass("low", registers, 1, tuple(range(64)))
    return Machine(name, names, banks, (low,), frozenset({0, 1, 2, 13}), stack_slots=128)


def immediate_of(instruction: Instruction) -> int | None:
    return int(instruction.attributes[0], 0) if instruction.attributes else None


def by_role(instruction: Instruction) -> dict[Role, Operand]:
    """The operands of an operation. For the carry and memory, that is the one it reads, if it reads one."""
    return dict(zip(OPERATIONS[instruction.opcode].roles, instruction.operands))


def length_of(instruction: Instruction) -> int:
    vectors = OPERATIONS[instruction.opcode].vectors
    return len(by_role(instruction)[vectors[0]].lanes) if vectors else 1
