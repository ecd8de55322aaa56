"""What the register operands of one MIR function name, and which registers each may be given."""

import re
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ra_ir.errors import InputError, Unsupported
from ra_ir.function import PartialClobber
from ra_ir.llvm.mir.document import MirFunction
from ra_ir.llvm.mir.frame import STACK_ALIGNMENT
from ra_ir.llvm.mir.syntax import MirBlock, MirInstruction, MirOperand, Reg
from ra_ir.llvm.read.demand import Variable
from ra_ir.llvm.target.facts import TargetFacts, View
from ra_ir.llvm.target.function_facts import FunctionFacts
from ra_ir.machine import Bank, RegisterClass, Unit


class Named(NamedTuple):
    variables: tuple[Variable, ...]
    view: View
    cls: RegisterClass
    """Where it can be, going by the register alone."""
    whole_bits: int
    others: tuple[Variable, ...] = ()
    """The lanes of its virtual register that it leaves out."""


class Registers:
    def __init__(
        self, function: MirFunction, blocks: list[MirBlock], facts: TargetFacts, own: FunctionFacts
    ) -> None:
        self.function, self.blocks, self.facts, self.own = function, blocks, facts, own
        self.unusable = own.reserved | facts.machine.reserved
        self._named: dict[tuple[str, str | None], Named] = {}
        self._fixed: dict[tuple[Unit, int], RegisterClass] = {}
        self._masks: dict[str, tuple[frozenset[Unit], PartialClobber | None]] = {}

    def is_tracked(self, operand: MirOperand | None) -> bool:
        """Whether an operand is a register that matters to allocation."""
        if not isinstance(operand, Reg) or operand.name in self.facts.untracked:
            return False
        if operand.is_virtual:
            return True
        if (register := self.facts.registers.get(operand.name)) is None:
            raise Unsupported(f"it uses the register {operand.name}")
        return self.unusable.isdisjoint(register.units)

    def named(self, operand: Reg) -> Named:
        key = operand.name, operand.part
        if key not in self._named:
            self._named[key] = self._virtual(operand) if operand.is_virtual else self._physical(operand)
        return self._named[key]

    def _physical(self, operand: Reg) -> Named:
        units, view = self.facts.registers[operand.name]
        return Named(units, view, self.facts.machine.fixed(units, view.bits), view.bits)

    def _virtual(self, operand: Reg) -> Named:
        if (name := self._class_names.get(operand.name)) is None:
            raise InputError(f"{operand.name} has no register class")
        if (cls := self.facts.classes.get(name)) is None or not cls.bank.copyable:
            raise Unsupported(f"it has a virtual register of class {name}")
        lanes = (operand.name, *(f"{operand.name}[{lane}]" for lane in range(1, cls.width)))
        if operand.part is None:
            return Named(lanes, self.facts.class_views[name], cls, cls.bits)
        first, view = self.facts.parts.get(operand.part, (cls.width, View(1, 0)))
        starts = tuple(cls.bank.location(start, first + 1)[-1] for start in cls.starts)
        starts = tuple(start for start in starts if (start, view) in self.facts.names)
        if first + view.width > cls.width or not starts:
            raise InputError(f"class {name} has no sub-register {operand.part}")
        label = f"{name}.{operand.part}" if (starts, view.width) != (cls.starts, cls.width) else name
        part = RegisterClass(label, cls.bank, view.width, starts, min(view.bits, cls.bits))
        end = first + view.width
        return Named(lanes[first:end], view, part, cls.bits, lanes[:first] + lanes[end:])

    @cached_property
    def _class_names(self) -> dict[str, str]:
        """A class is written at a def, or else in the header's list, which is slow to read as YAML."""
        instructions = (each for block in self.blocks for each in block.instructions)
        virtual = [each for one in instructions for _, each in one.registers() if each.is_virtual]
        inline = {each.name: each.cls for each in virtual if each.cls}
        if all(each.name in inline for each in virtual):
            return inline
        listed = self.function.entries("registers")
        return inline | {f"%{each['id']}": str(each["class"]) for each in listed if "class" in each}

    def merges(self, written: Reg) -> bool:
        """Whether a def keeps the rest of its register, as one of `al` does."""
        if written.part is None or "undef" in written.flags:
            return False
        named = self.named(written)
        return named.view.bits < self.facts.spec_of[named.cls.starts[0]].whole_from

    def accepted(self, instruction: MirInstruction, index: int) -> RegisterClass:
        """The class that an operand really needs, which may be wider than its virtual register's."""
        operand = instruction.operands[index]
        assert isinstance(operand, Reg)
        named, declared = self.named(operand), self.facts.opcodes[instruction.opcode].classes
        name = declared[index] if index < len(declared) else ""
        name = self.own.class_substitutes.get(name, name)
        if instruction.opcode.startswith("INLINEASM") and index:
            constraint = re.search(r":(\w+) \*/", str(instruction.operands[index - 1]))
            name = constraint[1].lower() if constraint else ""
        if self.facts.class_views.get(name) == named.view and self.facts.classes[name].bank == named.cls.bank:
            return self.facts.classes[name]
        if instruction.opcode == "COPY" and named.view.width == 1:
            ends = (each for _, each in instruction.registers() if self.is_tracked(each))
            if not any(self.named(each).view.is_high for each in ends):
                return self.bank_class(named.cls.bank, named.cls.bits)
        return named.cls

    def can_access_slot(self, opcode: str, bits: int) -> bool:
        """Whether a spill slot is aligned enough for an instruction that reads or writes so many bits."""
        pattern = self.facts.target.needs_alignment
        is_aligned = bits < 128 or self.own.slot_alignment >= STACK_ALIGNMENT
        return is_aligned or not (pattern and re.match(pattern, opcode))

    def bank_class(self, bank: Bank, bits: int) -> RegisterClass:
        """The class of all registers of a bank, at one size."""
        singles = [cls for cls in self.facts.machine.classes if cls.bank is bank and cls.width == 1]
        return replace(max(singles, key=lambda cls: (len(cls.starts), cls.bits == bits)), bits=bits)

    def fixed(self, unit: Unit, bits: int) -> RegisterClass:
        if (unit, bits) not in self._fixed:
            self._fixed[unit, bits] = self.facts.machine.fixed((unit,), bits)
        return self._fixed[unit, bits]

    def mask(self, operand: str) -> tuple[frozenset[Unit], PartialClobber | None] | None:
        """What a call destroys, if `operand` is its register mask."""
        if operand not in self.facts.masks and not operand.startswith("CustomRegMask"):
            return None
        if operand not in self._masks:
            kept = self.facts.masks.get(operand) or self.facts.bits_by_unit(re.findall(r"\$\w+", operand))
            views = self.facts.views_of
            usable = self.facts.machine.bank_of.keys() - self.unusable
            cut = {
                unit: bits for unit, bits in kept.items() if unit in usable and bits < views[unit][-1].bits
            }
            partial = PartialClobber(frozenset(cut), min(cut.values())) if cut else None
            self._masks[operand] = frozenset(usable - kept.keys()), partial
        return self._masks[operand]
