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


class _Tracked(dict[str, bool]):
    """By name, whether a register matters to allocation. It is asked several times for every operand."""

    def __init__(self, facts: TargetFacts, unusable: frozenset[Unit]) -> None:
        self.facts, self.unusable = facts, unusable

    def __missing__(self, name: str) -> bool:
        if register := self.facts.registers.get(name):
            return self.setdefault(name, self.unusable.isdisjoint(register.units))
        if name[0] != "%" and name not in self.facts.untracked:
            raise Unsupported(f"it uses the register {name}")
        return self.setdefault(name, name[0] == "%")


class Registers:
    def __init__(
        self, function: MirFunction, blocks: list[MirBlock], facts: TargetFacts, own: FunctionFacts
    ) -> None:
        self.function, self.blocks, self.facts, self.own = function, blocks, facts, own
        self.unusable = own.reserved | facts.machine.reserved
        self._is_tracked = _Tracked(facts, self.unusable)
        self._bank_classes: dict[tuple[Bank, int], RegisterClass] = {}
        self._named: dict[tuple[str, str | None], Named] = {}
        self._fixed: dict[tuple[Unit, int], RegisterClass] = {}
        self._masks: dict[str, tuple[frozenset[Unit], PartialClobber | None]] = {}

    def is_tracked(self, operand: MirOperand | None) -> bool:
        """Whether an operand is a register that matters to allocation."""
        return type(operand) is Reg and self._is_tracked[operand.name]

    def tracked(self, instruction: MirInstruction) -> list[tuple[int, Reg]]:
        """Those operands, with their indices."""
        known, operands = self._is_tracked, enumerate(instruction.operands)
        return [(index, each) for index, each in operands if type(each) is Reg and known[each.name]]

    def named(self, operand: Reg) -> Named:
        if (named := self._named.get(key := (operand.name, operand.part))) is None:
            named = self._named[key] = (
                self._virtual(operand) if operand.is_virtual else self._physical(operand)
            )
        return named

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
        virtual = [
            each for one in instructions for each in one.operands if type(each) is Reg and each.name[0] == "%"
        ]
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
        if (bank, bits) not in self._bank_classes:
            singles = [cls for cls in self.facts.machine.classes if cls.bank is bank and cls.width == 1]
            largest = max(singles, key=lambda cls: (len(cls.starts), cls.bits == bits))
            self._bank_classes[bank, bits] = replace(largest, bits=bits)
        return self._bank_classes[bank, bits]

    def fixed(self, unit: Unit, bits: int) -> RegisterClass:
        if (unit, bits) not in self._fixed:
            self._fixed[unit, bits] = self.facts.machine.fixed((unit,), bits)
        return self._fixed[unit, bits]

    def masks_of(self, instruction: MirInstruction) -> list[tuple[frozenset[Unit], PartialClobber | None]]:
        """What a call destroys, by each of its register masks."""
        words = [
            each for each in instruction.operands if type(each) is str and each.startswith(("csr_", "Custom"))
        ]
        return [mask for mask in map(self.mask, words) if mask] if words else []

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
