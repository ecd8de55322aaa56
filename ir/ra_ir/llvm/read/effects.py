"""What each MIR instruction does to registers, in terms of variables that hold one lane each.

A physical register's variable is its unit. A virtual register has one variable for each of its lanes.
Reserved registers, and those outside every bank, are no variables: they stay in the text as they are.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ra_ir.errors import InputError, Unsupported
from ra_ir.function import PartialClobber, Remat
from ra_ir.llvm.mir.syntax import MirInstruction, Reg
from ra_ir.llvm.read.demand import Variable
from ra_ir.llvm.read.registers import Registers
from ra_ir.llvm.target.facts import Opcode, View
from ra_ir.machine import WHOLE, EditKind, RegisterClass, Unit

COPIES = ("COPY", "KILL", "SUBREG_TO_REG")
_REFUSED = {
    **dict.fromkeys(("PHI", "REG_SEQUENCE", "INSERT_SUBREG"), "it is still in SSA form; stop llc later"),
    **dict.fromkeys(("STACKMAP", "PATCHPOINT", "STATEPOINT"), "it has a stack map"),
    "BUNDLE": "it has an instruction bundle",
}
_INVARIANT = re.compile(r"dereferenceable invariant load|load (\S+ )?from (got|constant-pool|jump-table)\b")


@dataclass
class Access:
    """An operand of the IR."""

    is_def: bool
    variables: tuple[Variable, ...]
    cls: RegisterClass
    view: View
    position: tuple[int, int] | None = None
    """For a virtual register: which instruction names it, and in which operand."""
    is_undefined: bool = False
    early: bool = False
    tied: int | None = None
    whole_bits: int = 0
    """The size of each lane of the register that it is part of."""
    merges: bool = False
    """For a def: the rest of that register keeps its value."""
    own_bits: int | None = None
    """For the use that such a def keeps: how many bits the instruction itself reads."""
    reach: int = 0
    """For a def: how many bits are read later, counting those above its view, which it sets to zero."""


class Copy(NamedTuple):
    """A copy within a bank. Targets past the last source become undefined."""

    targets: tuple[Variable, ...]
    sources: tuple[Variable, ...] = ()
    bits: int = WHOLE
    widens: bool = False
    """Whether the target is the low part of a register, whose other bits may be known to be zero."""


class Constant(NamedTuple):
    targets: tuple[Variable, ...]
    """All but the first become undefined."""
    remat: Remat
    instruction: MirInstruction
    view: View
    earlier: tuple[MirInstruction, ...] = ()
    """The instructions that come before it, where it takes a sequence."""


class MirOperation(NamedTuple):
    """One instruction of the IR."""

    instructions: tuple[MirInstruction, ...]
    accesses: list[Access]
    undefines: tuple[Variable, ...] = ()
    clobbers: frozenset[Unit] = frozenset()
    partial_clobber: PartialClobber | None = None


Effect = Copy | Constant | MirOperation


class Effects:
    def __init__(self, registers: Registers, invariant_objects: frozenset[str]) -> None:
        self.registers, self.facts, self.target = registers, registers.facts, registers.facts.target
        self.invariant_objects = invariant_objects
        """The stack objects that nothing writes, such as arguments."""

    def of(self, instruction: MirInstruction) -> Effect:
        written = instruction.operands[0] if instruction.operands else None
        if instruction.opcode == "IMPLICIT_DEF" and self.registers.is_tracked(written):
            return Copy(self._written(instruction))
        copy = self.copy(instruction) if instruction.opcode in COPIES else None
        return copy or self.constant(instruction) or self.operation((instruction,))

    def opcode(self, instruction: MirInstruction) -> Opcode:
        if reason := _REFUSED.get(instruction.opcode):
            raise Unsupported(f"{reason} ({instruction.opcode})")
        if instruction.opcode.startswith("G_"):
            raise Unsupported(f"its instructions are not selected yet ({instruction.opcode})")
        if (opcode := self.facts.opcodes.get(instruction.opcode)) is None:
            cause = f"LLVM 19 has no {self.target.name} instruction {instruction.opcode}"
            raise InputError(cause, line=instruction.line)
        if len(instruction.operands) < len(opcode.classes):
            raise InputError(
                f"{instruction.opcode} needs {len(opcode.classes)} operands", line=instruction.line
            )
        return opcode

    def copy(self, instruction: MirInstruction) -> Copy | None:
        ends = [each for each in instruction.explicit() if isinstance(each, Reg)]
        if (
            instruction.opcode not in COPIES
            or len(ends) != 2
            or not all(map(self.registers.is_tracked, ends))
        ):
            return None
        target, source = (self.registers.named(each) for each in ends)
        if target.cls.bank != source.cls.bank or target.view.is_high or source.view.is_high:
            return None
        if self.registers.merges(ends[0]):
            return None
        if target.view.width != source.view.width or not target.cls.bank.copyable:
            raise Unsupported(f"it copies {ends[1].name} to {ends[0].name}, and no move does that")
        sources = () if "undef" in ends[1].flags else source.variables
        widens = instruction.opcode != "COPY" or ends[0].part is not None or len(instruction.operands) > 2
        return Copy(self._written(instruction), sources, min(target.cls.bits, source.cls.bits), widens)

    def constant(self, instruction: MirInstruction) -> Constant | None:
        """What an instruction makes, if it gives the same result wherever it runs."""
        opcode, registers = self.opcode(instruction), self.registers
        is_repeatable = "remat" in opcode.traits or re.fullmatch(self.target.repeatable, instruction.opcode)
        if not (self._copies_zero(instruction) if instruction.opcode == "COPY" else is_repeatable):
            return None
        written, *rest = instruction.operands or ("",)
        if not (isinstance(written, Reg) and written.is_def and registers.is_tracked(written)):
            return None
        named = registers.named(written)
        if named.view.width > 1 or registers.merges(written) or not named.cls.bank.copyable:
            return None
        clobbers: set[Unit] = set()
        kept = []
        for operand in rest:
            if isinstance(operand, Reg) and registers.is_tracked(operand):
                other = registers.named(operand)
                if (
                    operand.is_implicit
                    and named.variables[0] in other.variables
                    and (operand.is_def or other.view.width > 1)
                ):
                    continue  # It only says which wider register the def is part of.
                if other.cls.bank.moves or "dead" not in operand.flags:
                    return None
                clobbers.update(other.cls.starts)
            elif isinstance(operand, Reg) and not self._is_invariant_register(operand):
                return None
            kept.append(operand)
        if any("symbol" in each for each in instruction.trailers):
            return None
        if "load" in opcode.traits and not self.is_invariant(instruction.memory):
            return None
        made = MirInstruction(
            instruction.opcode, (written, *kept), memory=instruction.memory, line=instruction.line
        )
        return self._describe_constant(made, self._written(instruction), frozenset(clobbers))

    def _describe_constant(
        self, made: MirInstruction, targets: tuple[Variable, ...], clobbers: frozenset[Unit]
    ) -> Constant:
        """Spell a constant so that all instructions that make the same one are equal."""
        written = made.operands[0]
        assert isinstance(written, Reg)
        named = self.registers.named(written)
        cls, view = self.registers.accepted(made, 0), named.view
        if made.opcode == "COPY" or not self.opcode(made).classes[0]:
            cls = self.registers.bank_class(named.cls.bank, named.cls.bits)
        if made.opcode == "COPY" and cls.bank is self.facts.machine.banks[0]:
            made = MirInstruction("COPY", (written, Reg(f"${self.target.zero_registers[0]}")))
            view = self.facts.views_of[cls.starts[0]][-1]
            cls = self.registers.bank_class(cls.bank, view.bits)
        words = [made.opcode, *(each if isinstance(each, str) else each.name for each in made.explicit()[1:])]
        for destroying, sparing in self.target.flag_sparing:
            if " ".join(words) in (destroying, sparing):
                made, words, clobbers = MirInstruction(destroying, (written,)), [destroying], frozenset()
        length = self.target.expansion(made)
        price = self.price(cls, length, bool(made.memory) or made.opcode in self.target.unmarked_loads)
        return Constant(targets, Remat(words[0], cls, tuple(words[1:]), price, clobbers, length), made, view)

    def price(self, cls: RegisterClass, length: int, ends_in_load: bool) -> int | None:
        """Of a constant, or None where that is the machine's."""
        reload = cls.bank.move(EditKind.RELOAD)
        price = length - 1 + (reload.price if reload and ends_in_load else 1)
        return None if price == 1 else price

    def _copies_zero(self, copy: MirInstruction) -> bool:
        source = copy.operands[1]
        return isinstance(source, Reg) and source.name[1:] in self.target.zero_registers

    def _is_invariant_register(self, operand: Reg) -> bool:
        if operand.is_def:
            return "dead" in operand.flags
        return operand.name[1:] in (*self.target.zero_registers, *self.target.invariant_registers)

    def is_invariant(self, memory: str) -> bool:
        if "volatile" in memory:
            return False
        place = re.search(r"from (%fixed-stack\.\d+)", memory)
        return place[1] in self.invariant_objects if place else _INVARIANT.search(memory) is not None

    def _written(self, instruction: MirInstruction) -> tuple[Variable, ...]:
        """The variables of the first operand, and then those that it leaves undefined."""
        written = instruction.operands[0]
        assert isinstance(written, Reg)
        named = self.registers.named(written)
        return (*named.variables, *named.others) if "undef" in written.flags else named.variables

    def operation(self, instructions: Sequence[MirInstruction]) -> MirOperation:
        """One instruction, or all the terminators of a block."""
        accesses: list[Access] = []
        undefines: list[Variable] = []
        clobbers: frozenset[Unit] = frozenset()
        partial = None
        for which, instruction in enumerate(instructions):
            ties, access_at = dict(self.opcode(instruction).ties), {}
            for index, operand in enumerate(instruction.operands):
                if isinstance(operand, str):
                    if mask := self.registers.mask(operand):
                        clobbers, partial = clobbers | mask[0], mask[1]
                elif self.registers.is_tracked(operand):
                    if (
                        operand.is_def
                        and self.registers.named(operand).view.is_high
                        and not operand.is_implicit
                    ):
                        raise Unsupported(f"it writes the high byte of {operand.name}")
                    if operand.is_virtual:
                        access_at[index] = len(accesses)
                        accesses.append(self._virtual(instruction, (which, index), operand))
                        if operand.is_def and "undef" in operand.flags:
                            undefines += self.registers.named(operand).others
                    else:
                        access_at[index] = self._add_physical(operand, accesses)
                    if operand.tied_def is not None:
                        ties[operand.tied_def] = index
            for written, read in ties.items():
                if written in access_at and read in access_at:
                    accesses[access_at[written]].tied = access_at[read]
        _complete(accesses)
        return MirOperation(tuple(instructions), accesses, tuple(undefines), clobbers, partial)

    def arguments(self, live_ins: Sequence[Reg]) -> MirOperation:
        """The instruction that defines what arrives in registers."""
        accesses: list[Access] = []
        for operand in filter(self.registers.is_tracked, live_ins):
            self._add_physical(operand, accesses)
        return MirOperation((), accesses)

    def _virtual(self, instruction: MirInstruction, position: tuple[int, int], operand: Reg) -> Access:
        named = self.registers.named(operand)
        return Access(
            operand.is_def,
            named.variables,
            self.registers.accepted(instruction, position[1]),
            named.view,
            position,
            is_undefined=not operand.is_def and "undef" in operand.flags,
            early=operand.is_def and "early-clobber" in operand.flags,
            whole_bits=named.whole_bits,
            merges=operand.is_def and self.registers.merges(operand),
        )

    def _add_physical(self, operand: Reg, accesses: list[Access]) -> int:
        """Give each unit one fixed use or def, however many views of it the instruction names."""
        named, indices = self.registers.named(operand), []
        is_undefined = not operand.is_def and "undef" in operand.flags
        for unit in named.cls.bank.location(named.cls.starts[0], named.view.width):
            known = [(each.is_def, each.variables) for each in accesses]
            indices.append([*known, (operand.is_def, (unit,))].index((operand.is_def, (unit,))))
            cls = self.registers.fixed(unit, named.view.bits)
            if indices[-1] == len(accesses):
                accesses.append(Access(operand.is_def, (unit,), cls, named.view, is_undefined=True))
            access = accesses[indices[-1]]
            access.cls = max(access.cls, cls, key=lambda each: each.bits)
            access.is_undefined &= is_undefined
            access.early |= operand.is_def and "early-clobber" in operand.flags
        return indices[0]


def _complete(accesses: list[Access]) -> None:
    """Add what the operands of one instruction imply."""
    if len(accesses) == 1 and not accesses[0].merges:
        return
    written = [variable for each in accesses if each.is_def for variable in each.variables]
    if len(set(written)) < len(written):
        raise Unsupported("one of its instructions defines a register twice")
    for access in list(accesses):
        if access.merges:
            if access.tied is None:
                access.tied = len(accesses)
                accesses.append(Access(False, access.variables, access.cls, access.view))
            old = accesses[access.tied]
            old.cls, old.own_bits = replace(old.cls, bits=access.whole_bits), old.cls.bits
        elif access.early and access.position is None and access.tied is None:
            # A fixed register that is read and also clobbered early is, in effect, tied.
            same = (at for at, each in enumerate(accesses) if each.variables == access.variables)
            access.tied = next((at for at in same if not accesses[at].is_def), None)
