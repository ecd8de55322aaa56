"""What an instruction of allocated MIR can be: an edit, or an instruction of the input in its registers.

One instruction can be both. A load from a slot may be a reload, or a zero extension with the slot folded in.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ra_ir.allocation import Edit
from ra_ir.function import Instruction, Lane
from ra_ir.llvm.mir.document import MirFunction
from ra_ir.llvm.mir.syntax import IMPLICIT, MirInstruction, MirOperand, Reg, spelling
from ra_ir.llvm.read.commuting import exchanged
from ra_ir.llvm.read.control import Control
from ra_ir.llvm.read.effects import Access, Constant
from ra_ir.llvm.read.folding import reload_form, spill_form
from ra_ir.llvm.read.reader import LiftedFunction, Origin
from ra_ir.llvm.read.three_address import ADDRESS_BITS, ThreeAddress
from ra_ir.llvm.readback.broadcasts import folded_opcodes
from ra_ir.llvm.readback.clobbers import clobber
from ra_ir.llvm.readback.scratch import SCRATCH
from ra_ir.llvm.readback.stack import SLOT
from ra_ir.llvm.target.facts import Fold, Register, View
from ra_ir.machine import STACK, Location

_WORD = 64
"""The bits of the narrowest lane of a tuple."""


class Unfolded(NamedTuple):
    fold: Fold
    instruction: MirInstruction
    address: tuple[MirOperand, ...]


class Folding(NamedTuple):
    """An instruction in its register form, where its folded operands are, and the edits that this takes."""

    instruction: MirInstruction
    locations: dict[int, Location]
    edits: tuple[Edit, ...] = ()


class Match(NamedTuple):
    locations: tuple[Location, ...]
    edits: tuple[Edit, ...] = ()
    others: tuple[tuple[Location, ...], ...] = ()
    """What the locations are if uses have been exchanged, which only the flow of data can tell."""


class Matcher:
    def __init__(self, lifted: LiftedFunction, allocated: MirFunction, theirs: Control) -> None:
        self.lifted, self.facts = lifted, lifted.registers.facts
        self.slot_count = allocated.unused_object_id or 1
        self.pool = {
            f"%const.{each['id']}": str(each.get("value")) for each in allocated.entries("constants")
        }
        self.target = target = self.facts.target
        self.slot_at = target.address.index("{slot}")
        spills = [each for bank in self.facts.spills.values() for each in bank]
        self.spills = {each.store: (spill_form(target, each), each) for each in spills}
        self.spills |= {each.load: (reload_form(target, each), each) for each in spills}
        self.wide_folds = [
            replace(fold, opcode=opcode, bits=bits)
            for source, opcode, bits in target.wide_stores
            for fold in self.facts.folds.get(source, ())
        ]
        self.constants = {
            (each.remat.opcode, each.remat.attributes, each.remat.cls.bank.name): lane
            for lane, each in lifted.constants.items()
        }
        banks = {each.load: name for name, bank in self.facts.spills.items() for each in bank}
        self.reloads = {
            (self._slot(tuple(each.explicit()[1:])), banks[each.opcode])
            for block in theirs.blocks
            for each in block.instructions
            if each.opcode in banks and each.explicit()[1:]
        }
        """Each slot with the banks that are loaded from it."""

    def edits(self, instruction: MirInstruction) -> list[Edit] | None:
        """The edits that an instruction amounts to, if it can be taken for any."""
        if instruction.opcode in ("KILL", "IMPLICIT_DEF"):
            return []
        if (lane := self._constant(instruction)) is not None:
            written = self._register(instruction.operands[0])
            return [Edit(written.units, constant=lane)] if written else None
        if self._is_dead_constant(instruction):
            return []
        if instruction.opcode in ("COPY", "SUBREG_TO_REG"):
            return self._copy(instruction)
        if instruction.opcode in self.spills:
            return self._spill_or_reload(instruction)
        folds = self.facts.folds_into.get(instruction.opcode, [])
        for fold in (*folds, *(each for each in self.wide_folds if each.opcode == instruction.opcode)):
            unfolded = self._unfold(fold, instruction) if fold.spilled == (0,) else None
            if unfolded and (slot := self._slot(unfolded.address)):
                cls = self.facts.opcodes[fold.source].classes[0]
                name = self.facts.names[self.facts.classes[cls].starts[0], self.facts.class_views[cls]]
                operands = (Reg(name, True), *unfolded.instruction.operands[1:])
                if stored := self._stored_constant(MirInstruction(fold.source, operands), slot, fold.bits):
                    return stored
        return None

    def _copy(self, instruction: MirInstruction) -> list[Edit] | None:
        ends = [self._register(each) for each in instruction.explicit() if isinstance(each, Reg)]
        if len(ends) != 2 or not ends[0] or not ends[1] or ends[0].view.is_high or ends[1].view.is_high:
            return None
        (target, view), (source, other) = ends[0], ends[1]
        bank_of = self.facts.machine.bank_of
        if view.width != other.width or bank_of[target[0]] is not bank_of[source[0]]:
            return None
        if instruction.opcode == "COPY" and view != other:
            return None
        # SUBREG_TO_REG promises that the bits above its source are zero, so nothing is lost with them.
        moves = [Edit((to,), (unit,), bits=view.bits) for to, unit in zip(target, source) if to != unit]
        return moves[::-1] if target[0] in source else moves

    def _spill_or_reload(self, instruction: MirInstruction) -> list[Edit] | None:
        fold, opcodes = self.spills[instruction.opcode]
        unfolded = self._unfold(fold, instruction)
        if not unfolded or not (slot := self._slot(unfolded.address)):
            return None
        is_spill = fold.spilled == (0,)
        operand = unfolded.instruction.operands[is_spill]
        if is_spill and isinstance(operand, Reg) and operand.name[1:] in self.target.zero_registers:
            return self._stored_zero(slot, opcodes.bits)
        if not (register := self._register(operand)) or register.view.is_high:
            return None
        if register.view.width != opcodes.width or not self.lifted.registers.is_tracked(operand):
            return None
        # Each word of a slot is a unit of its own, as tuples of different shapes may share the slot.
        step = max(opcodes.bits // _WORD, 1)
        words = [slot[0] + word * self.slot_count for word in range(step * opcodes.width)]
        if not is_spill:
            return [
                Edit((to,), (unit,), bits=opcodes.bits) for to, unit in zip(register.units, words[::step])
            ]
        spills = [Edit((to,), (unit,), bits=opcodes.bits) for to, unit in zip(words[::step], register.units)]
        covered = set(words) - set(words[::step])
        return spills + clobber(
            covered, instruction.line, f"{instruction.opcode} overwrites a lane of a tuple"
        )

    def _stored_zero(self, slot: Location, bits: int) -> list[Edit] | None:
        """A zero register stands for the constant zero of any bank: preferably one that reloads the slot."""
        zeros = [lane for lane, each in self.lifted.constants.items() if each.remat.opcode == "COPY"]
        if not zeros:
            return None

        def suitability(lane: Lane) -> tuple[bool, int]:
            cls = self.lifted.constants[lane].remat.cls
            return (slot, cls.bank.name) in self.reloads, -abs(cls.bits - bits)

        return [Edit((SCRATCH,), constant=max(zeros, key=suitability)), Edit(slot, (SCRATCH,), bits=bits)]

    def _stored_constant(self, made: MirInstruction, slot: Location, bits: int) -> list[Edit] | None:
        if (lane := self._constant(made)) is None:
            return None
        return [Edit((SCRATCH,), constant=lane), Edit(slot, (SCRATCH,), bits=bits)]

    def _is_dead_constant(self, instruction: MirInstruction) -> bool:
        """The input may make a constant that nothing reads, which then has no lane."""
        written = instruction.operands[0] if instruction.operands else None
        return (
            type(written) is Reg
            and "dead" in written.flags
            and bool(self.lifted.effects.constant(instruction))
        )

    def _constant(self, instruction: MirInstruction) -> Lane | None:
        constant = self.lifted.effects.constant(instruction)
        return self.lane_of(constant) if constant else None

    def lane_of(self, constant: Constant) -> Lane | None:
        return self.constants.get(
            (constant.remat.opcode, constant.remat.attributes, constant.remat.cls.bank.name)
        )

    def matches(self, block: int, at: int, found: list[MirInstruction]) -> Iterator[Match]:
        """Each way to take `found` for an instruction of the input, in any of its forms."""
        origin, wanted = self.lifted.origins[block][at], self.lifted.function.blocks[block].instructions[at]
        own = list(self._as_written(origin, wanted, found))
        if origin.three_address and found and (locations := self._untied(origin.three_address, found[0])):
            own.append(Match(locations))
        others = [
            each._replace(locations=exchanged(each.locations, pair))
            for pair, other in origin.commuted.items()
            for each in (
                own
                if other.operation.instructions == origin.operation.instructions and own and not own[0].edits
                else self._as_written(
                    other, replace(wanted, operands=exchanged(wanted.operands, pair)), found
                )
            )
        ]
        for match in own or others[:1]:
            yield match._replace(others=tuple(each.locations for each in others if each.edits == match.edits))

    def _untied(self, form: ThreeAddress, found: MirInstruction) -> tuple[Location, ...] | None:
        if found.opcode != form.opcode or len(given := found.explicit()) != 1 + len(form.address):
            return None
        locations: dict[int, Location] = {}
        for shape, operand in zip((0, *form.address), given):
            if isinstance(shape, str):
                if shape != spelling(operand):
                    return None
                continue
            register = self._register(operand)
            if register is None or register.view != View(1, ADDRESS_BITS if shape else form.bits):
                return None
            if locations.setdefault(shape, register.units) != register.units:
                return None
        return tuple(locations[index] for index in sorted(locations))

    def _as_written(
        self, origin: Origin, wanted: Instruction, found: list[MirInstruction]
    ) -> Iterator[Match]:
        sources, accesses = origin.operation.instructions[: len(found)], origin.operation.accesses
        pairs = ((source.opcode, each.opcode) for source, each in zip(sources, found))
        if all(ours == theirs or (ours, theirs) == ("COPY", "KILL") for ours, theirs in pairs):
            if (
                all(map(self._has_same_effect, sources, found))
                and (locations := self._locations(sources, accesses, found, {})) is not None
            ):
                yield Match(locations)
            return
        foldings = *self._folded_slots(origin, found[0]), *self._folded_constants(origin, wanted, found[0])
        for unfolded, known, edits in foldings:
            if locations := self._locations(sources, accesses, [unfolded, *found[1:]], known):
                yield Match(locations, edits)

    def _folded_slots(self, origin: Origin, found: MirInstruction) -> Iterator[Folding]:
        for spilled, fold in origin.folds.items():
            unfolded = self._unfold(fold, found) if fold.opcode == found.opcode else None
            if unfolded and (slot := self._slot(unfolded.address)):
                yield Folding(unfolded.instruction, dict.fromkeys(spilled, slot))

    def _folded_constants(
        self, origin: Origin, wanted: Instruction, found: MirInstruction
    ) -> Iterator[Folding]:
        """The load of a constant may be folded even where a slot could not be, and also as a broadcast."""
        source, accesses = origin.operation.instructions[0], origin.operation.accesses
        uses = {each.position: at for at, each in enumerate(accesses) if not each.is_def}
        for fold in dict.fromkeys((*origin.folds.values(), *self.facts.folds.get(source.opcode, ()))):
            places = [uses[0, index] for index in fold.spilled if (0, index) in uses]
            lanes = {lane for at in places for lane in wanted.operands[at].lanes}
            if len(places) != len(fold.spilled) or len(lanes) != 1:
                continue
            if (constant := self.lifted.constants.get(lane := lanes.pop())) is None:
                continue
            if found.opcode in folded_opcodes(fold.opcode, constant.remat.opcode):
                unfolded = self._unfold(fold, found)
                if unfolded and self._holds(unfolded.address, constant):
                    made = (Edit((SCRATCH,), constant=lane),)
                    yield Folding(unfolded.instruction, dict.fromkeys(places, (SCRATCH,)), made)

    def _has_same_effect(self, source: MirInstruction, given: MirInstruction) -> bool:
        """Whether `given` keeps the implicit operands of `source` or, being a KILL, has nothing to move."""
        if given.opcode == "KILL":
            return len(set(map(spelling, given.explicit()))) == 1
        changed = [
            each
            for each in source.operands
            if type(each) is Reg and "implicit" in each.flags and each not in given.operands
        ]
        kept = {(each.name, each.is_def) for _, each in given.registers()} if changed else ()
        return all(each.is_virtual or (each.name, each.is_def) in kept for each in changed)

    def _holds(self, address: tuple[MirOperand, ...], constant: Constant) -> bool:
        """Whether `address` is where a constant is loaded from, or an entry of the pool with its value."""
        words = tuple(map(spelling, address))
        value = next((self.pool[word] for word in words if word in self.pool), "")
        return constant.remat.attributes == words or any(
            re.search(opcode, constant.remat.opcode) and re.fullmatch(pattern, value)
            for opcode, pattern in self.target.pooled_constants
        )

    def _locations(
        self,
        sources: tuple[MirInstruction, ...],
        accesses: list[Access],
        found: list[MirInstruction],
        known: dict[int, Location],
    ) -> tuple[Location, ...] | None:
        for source, given in zip(sources, found):
            if source.operands == given.operands:
                continue
            old, new = source.explicit(), given.explicit()
            if len(old) != len(new):
                return None
            for one, other in zip(old, new):
                if (
                    one != other
                    and not (isinstance(one, Reg) and one.is_virtual)
                    and spelling(one) != spelling(other)
                ):
                    return None
        locations: dict[int, Location] = dict(known)
        for at, access in enumerate(accesses):
            if access.position and at not in known:
                given, index = found[access.position[0]], access.position[1]
                register = self._register(given.operands[index]) if index < len(given.operands) else None
                if register is None or register.view != access.view:
                    return None
                if access.merges and given.opcode in ("COPY", "KILL") and not self._reads(given, register):
                    return None
                locations[at] = register.units
                if access.merges and access.tied is not None:
                    locations.setdefault(access.tied, register.units)
        return tuple(locations.get(at, access.cls.starts) for at, access in enumerate(accesses))

    def _reads(self, instruction: MirInstruction, register: Register) -> bool:
        """Whether an instruction also reads the register around its def, which a mere copy does not."""
        uses = (
            self._register(each)
            for _, each in instruction.registers()
            if each.flags >= IMPLICIT and not each.is_def
        )
        return any(each and each.units == register.units for each in uses)

    def _unfold(self, fold: Fold, instruction: MirInstruction) -> Unfolded | None:
        given, first = instruction.explicit(), fold.operands.index("{slot}") - self.slot_at
        given, masks = given[: len(fold.operands)], given[len(fold.operands) :]
        is_mask = (isinstance(each, str) and self.lifted.registers.mask(each) for each in masks)
        if len(given) != len(fold.operands) or not all(is_mask):
            return None
        address = range(first, min(first + len(self.target.address), len(given)))
        operands: dict[int, MirOperand] = dict.fromkeys(fold.spilled, "")
        operands |= dict(fold.conditions)
        for at, (shape, operand) in enumerate(zip(fold.operands, given)):
            if isinstance(shape, int):
                operands[shape] = operand
            elif at not in address and shape != operand:
                return None
        source = MirInstruction(fold.source, (*(each for _, each in sorted(operands.items())), *masks))
        found, form = tuple(given[at] for at in address), tuple(fold.operands[at] for at in address)
        if form == self.target.address[: len(form)]:
            return Unfolded(fold, source, found)
        start = (found[0], *self.target.address[1:])  # The fold reaches into the middle of its slot.
        return Unfolded(fold, source, start) if found[1:] == form[1:] else None

    def _slot(self, address: tuple[MirOperand, ...]) -> Location | None:
        words = list(map(spelling, address))
        slot = re.fullmatch(re.escape(SLOT) + r"(\d{1,9})", "".join(words[self.slot_at : self.slot_at + 1]))
        if not slot or any(form not in (word, "{slot}") for word, form in zip(words, self.target.address)):
            return None
        return (STACK + int(slot[1]),)

    def _register(self, operand: MirOperand) -> Register | None:
        return self.facts.registers.get(operand.name) if isinstance(operand, Reg) else None
