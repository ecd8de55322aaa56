"""What allocated MIR destroys beyond its input's own effects, or lets later passes destroy.

A zeroing `xor` destroys the flags. LLVM takes a register for free after a `killed` or `dead` flag or an
`IMPLICIT_DEF`, and where `liveins` leaves it out. Each of these is a `Clobber`, which is harmless unless
some use then misses its lane. The checker's own data flow decides that.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ra_ir.allocation import Allocation, Edit
from ra_ir.check.checker import check_uses
from ra_ir.errors import IllegalAllocation
from ra_ir.function import Function
from ra_ir.llvm.mir.syntax import MirBlock, MirInstruction, Reg
from ra_ir.llvm.read.control import Control
from ra_ir.llvm.read.registers import Registers
from ra_ir.machine import Unit

EMPTY: Unit = -2
"""A unit that never holds anything."""


@dataclass(frozen=True)
class Clobber(Edit):
    """A move that leaves nothing in its target. It stands among the edits until it is found harmless."""

    cause: str = ""


def clobber(units: Collection[Unit], line: int | None, cause: str) -> list[Edit]:
    return [Clobber(tuple(units), (EMPTY,) * len(units), cause=f"line {line}: {cause}")] if units else []


class Clobbers:
    def __init__(self, registers: Registers, theirs: Control, lists_live_ins: bool) -> None:
        self.registers, self.facts, self.lists_live_ins = registers, registers.facts, lists_live_ins
        named = {name[1:] for name in theirs.register_names if name in self.facts.registers}
        self.named_units = self.facts.units(list(named))
        self.split_units = self.facts.units([each for each in self.facts.target.high_bytes if each in named])
        """The units whose high byte is named, and so may outlive the low one."""

    def units(self, operands: Iterable[Reg]) -> set[Unit]:
        known = self.facts.registers
        return {unit for each in operands if each.name in known for unit in known[each.name].units}

    def read_by(self, instructions: Iterable[MirInstruction]) -> set[Unit]:
        operands = [each for one in instructions for each in one.operands if type(each) is Reg]
        return self.units([each for each in operands if not each.is_def and "undef" not in each.flags])

    def at_start(self, block: MirBlock) -> list[Edit]:
        if block.is_rest or not self.lists_live_ins:
            return []
        unlisted = self.named_units - self.units(block.live_in_registers())
        return clobber(unlisted, block.line, f"the `liveins` of bb.{block.number} leave out a live register")

    def after_edits(self, instruction: MirInstruction, edits: Sequence[Edit]) -> list[Edit]:
        """What is lost after an instruction that is taken for `edits`."""
        read, line = self.read_by([instruction]), instruction.line
        undefined = self.units(each for _, each in instruction.registers() if not each.is_def) - read
        lost = [each.target[0] for each in edits if not undefined.isdisjoint(each.source)]
        if instruction.opcode in dict(self.facts.target.flag_sparing):
            flags = self.facts.machine.banks[-1].units
            found = clobber(flags, line, f"{instruction.opcode} destroys the flags")
        else:
            found = clobber(lost, line, f"the source of {instruction.opcode} is `undef`")
        return found + self.after(instruction, {unit for each in edits for unit in each.target})

    def after(self, instruction: MirInstruction, written: set[Unit]) -> list[Edit]:
        """What is lost after an instruction, which by the IR's account writes `written`."""
        operands = [each for _, each in self.registers.tracked(instruction)]
        kept = self.units([each for each in operands if each.is_def and "dead" not in each.flags])
        found = []
        for each in operands:
            units, view = self.facts.registers[each.name]
            if (flag := "dead" if each.is_def else "killed") in each.flags and not kept.issuperset(units):
                spared = kept | self.split_units if view.bits == 8 or view.is_high else kept
                found += clobber(set(units) - spared, instruction.line, f"{each.name} is marked `{flag}`")
            if each.is_def and not written.issuperset(units):
                # A register that is both read and defined only says what a narrower def is part of.
                lost = set(units) - written - self.read_by([instruction])
                found += clobber(lost, instruction.line, f"{instruction.opcode} destroys {each.name}")
        return found


def without_clobbers(function: Function, allocation: Allocation, checked: bool) -> Allocation:
    """Raise `IllegalAllocation` if a clobber makes a use fail and, if `checked`, for any other fault too."""
    clobbers = [each for each in allocation.edits() if isinstance(each, Clobber)]

    def with_first(count: int) -> Allocation:
        dropped = set(map(id, clobbers[count:]))

        def kept(places: Iterable[Iterable[Edit]]) -> tuple[tuple[Edit, ...], ...]:
            return tuple(tuple(each for each in edits if id(each) not in dropped) for edits in places)

        return Allocation(
            tuple(
                replace(each, before=kept(each.before), edges=kept(each.edges)) for each in allocation.blocks
            )
        )

    plain = with_first(0)
    if not fault_of(function, allocation):  # Then no use fails without the clobbers either.
        return plain
    if not (fault := fault_of(function, plain)):
        count = bisect_left(
            range(len(clobbers)), True, key=lambda at: bool(fault_of(function, with_first(at)))
        )
        raise IllegalAllocation(f"{clobbers[count - 1].cause}; then {fault_of(function, with_first(count))}")
    if checked:
        raise fault
    return plain


def fault_of(function: Function, allocation: Allocation) -> IllegalAllocation | None:
    try:
        check_uses(function, allocation)
    except IllegalAllocation as fault:
        return fault
    return None
