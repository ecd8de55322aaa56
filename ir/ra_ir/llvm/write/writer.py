"""From a checked allocation to the blocks of a MIR function that has no virtual registers.

A move is as narrow as the demand for its target allows, and a slot is as large as its widest access. So a
reload never reads more than its spill wrote, whatever sizes the allocator asked for.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from ra_ir.allocation import Allocation, Edit
from ra_ir.function import UNDEFINED, Lane
from ra_ir.llvm.mir.syntax import IMPLICIT, MirInstruction, Reg, parse_instruction
from ra_ir.llvm.read.folding import folded, reload_form, spill_form, spill_opcodes_for
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.llvm.read.sequences import in_register
from ra_ir.llvm.read.three_address import ADDRESS_BITS, ThreeAddress
from ra_ir.llvm.write.demand import backwards, fold_taken, in_form
from ra_ir.llvm.write.folded_constants import FoldedConstant, foldable_constant, with_constant
from ra_ir.llvm.write.layout import Layout, lay_out, past_early_exits
from ra_ir.llvm.write.liveness_flags import mark_liveness
from ra_ir.llvm.write.slot_order import slots_in_order
from ra_ir.machine import WHOLE, EditKind, Location, Unit, on_stack

Position = tuple[int, bool, int]
"""A block, whether an edge of it is meant, and the index of that edge or instruction."""

_WORD = 32
_DOUBLEWORD = 64
"""The least that is moved on a target that cannot cut registers. There, each slot is used at one width."""
_RENAMABLE = frozenset({"renamable"})


class Writer:
    def __init__(self, lifted: LiftedFunction, allocation: Allocation) -> None:
        self.lifted, self.control = lifted, lifted.control
        self.facts, self.target = lifted.registers.facts, lifted.registers.facts.target
        self.allocation = past_early_exits(lifted, allocation)
        first = lifted.mir.unused_object_id
        pairs = self.target.frame.paired
        slots = slots_in_order(lifted.function, self.allocation) if pairs else sorted(allocation.slots())
        self.slot_ids = {slot: number for number, slot in enumerate(slots, first)}
        self.slot_bits: dict[int, int] = {}
        self.spilled_classes: set[str] = set()
        self.edits: dict[Position, list[Edit]] = defaultdict(list)
        """The edits that are needed at each position, with the bits that they really move."""
        self.code: dict[Position, list[MirInstruction]] = defaultdict(list)
        """The same, as instructions."""
        self.folded_constants: dict[Position, FoldedConstant] = {}
        self.label_numbers = count()
        self.write_edits()

    def run(self) -> Layout:
        bodies = [self.instructions(block) for block in range(len(self.control.blocks))]
        edges = {(block, at): code for (block, is_edge, at), code in self.code.items() if is_edge and code}
        layout = lay_out(self.lifted, bodies, edges)
        mark_liveness(layout.blocks, self.control, self.lifted.registers)
        return layout

    def slots(self) -> Iterator[tuple[int, int, int]]:
        """The number, size and alignment of each slot that `run` has used."""
        most = self.lifted.registers.own.slot_alignment
        for number, bits in sorted(self.slot_bits.items()):
            yield number, bits // 8, min(1 << (bits // 8 - 1).bit_length(), most)

    def write_edits(self) -> None:
        flags = self.facts.machine.banks[-1].units.start
        needed, found = [], None
        for point, demand in backwards(self.lifted, self.allocation):
            position, edit = point[:3], point.edit
            if edit is None:
                placed = self.allocation.blocks[point.block]
                if found := foldable_constant(self.lifted, placed, point.block, point.at, demand):
                    self.folded_constants[position] = found
            elif found and edit is found.edit:
                found = None
            elif edit.target[0] in demand:
                needed.append((position, edit, demand[edit.target[0]], flags in demand))
        widths: dict[tuple[Unit, str], int] = defaultdict(lambda: _DOUBLEWORD)
        for _, edit, bits, _ in () if self.target.cuts_registers else needed:
            widths[self.slot_of(edit)] = max(widths[self.slot_of(edit)], bits)
        narrow_zeros = self.narrow_zeros()
        for position, edit, bits, has_live_flags in reversed(needed):
            if not self.target.cuts_registers:
                is_in_registers = edit.kind in (EditKind.COPY, EditKind.REMAT)
                bits = max(bits, _DOUBLEWORD) if is_in_registers else widths[self.slot_of(edit)]
            if (position, edit) in narrow_zeros:
                made = [self.narrow_zero(edit.target[0])]
            elif edit.constant is not None:
                made = self.constant(edit.constant, edit.target[0], bits, has_live_flags)
            else:
                move, bits = self.move(edit, bits)
                made = [move]
            self.edits[position].append(Edit(edit.target, edit.source, edit.constant, bits))
            self.code[position] += made

    def narrow_zeros(self) -> set[tuple[Position, Edit]]:
        """Zeros that are read only as words. LLVM drops such a one after a branch that found it zero."""
        constants, integers = self.lifted.constants.items(), self.facts.machine.banks[0]
        zeros = {lane for lane, each in constants if each.remat.opcode == "COPY"}
        if not zeros or len(self.target.zero_registers) < 2:
            return set()
        return {
            (point[:3], edit)
            for point, demand in backwards(self.lifted, self.allocation, as_named=True)
            if (edit := point.edit) and edit.constant in zeros and edit.target[0] in integers.units
            if demand.get(edit.target[0], WHOLE) <= _WORD
        }

    def narrow_zero(self, unit: Unit) -> MirInstruction:
        written = Reg(self.facts.covering(unit, _WORD), True, _RENAMABLE)
        return MirInstruction("COPY", (written, Reg(f"${self.target.zero_registers[1]}")))

    def slot_of(self, edit: Edit) -> tuple[Unit, str]:
        """The slot of a spill or a reload, and its bank."""
        return max(edit.source + edit.target), self.facts.spec_of[edit.register[0]].name

    def instructions(self, block: int) -> list[list[MirInstruction]]:
        """For each instruction of the IR: its debug instructions and edits, and then itself."""
        body = iter(self.control.split(self.control.blocks[block])[0])
        written: list[list[MirInstruction]] = []
        is_at_entry = block == 0
        for at, origin in enumerate(self.lifted.origins[block]):
            if (block, at) == (0, 0):
                continue
            debug = []
            for each in body:
                if origin.operation.instructions and each is origin.operation.instructions[0]:
                    break
                is_at_entry &= each.is_debug
                if each.is_debug:
                    debug += self.debug(each, is_at_entry)
            is_at_entry = False
            written += debug + self.code.get((block, False, at), []), self.operation(block, at)
        return written

    def debug(self, instruction: MirInstruction, is_at_entry: bool) -> list[MirInstruction]:
        """A variable loses its register, as its value may have moved. Arguments keep theirs at the entry."""
        operands = list(instruction.operands)
        for index, each in instruction.registers():
            if each.is_virtual or (each.name in self.facts.registers and not is_at_entry):
                if instruction.opcode == "DBG_PHI":
                    return []
                operands[index] = "$noreg"
        return [replace(instruction, operands=tuple(operands))]

    def operation(self, block: int, at: int) -> list[MirInstruction]:
        origin, wanted, locations, is_untied = in_form(
            self.lifted, block, at, self.allocation.blocks[block].operands[at]
        )
        sources = origin.operation.instructions
        operands = [list(each.operands) for each in sources]
        for access, operand, location in zip(origin.operation.accesses, wanted, locations):
            if access.position is None or on_stack(location):
                continue
            which, index = access.position
            old = operands[which][index]
            assert isinstance(old, Reg)
            flags = old.flags - {"undef"} | _RENAMABLE
            if not access.is_def and set(operand.lanes) == {UNDEFINED}:
                flags |= {"undef"}
            name = self.facts.names[location[0], access.view]
            operands[which][index] = Reg(name, access.is_def, flags, tied_def=old.tied_def)
            if access.is_def and access.view.width == 1:
                # Later passes must know that the bits above the view matter too.
                whole = self.facts.covering(location[0], max(access.reach, access.whole_bits))
                operands[which] += [Reg(whole, False, IMPLICIT)] if access.merges else []
                operands[which] += [Reg(whole, True, IMPLICIT)] if whole != name else []
        written = [replace(source, operands=tuple(each)) for source, each in zip(sources, operands)]
        if fold := fold_taken(origin, locations):
            written[0] = folded(fold, written[0], self.slot(next(filter(on_stack, locations)), fold.bits))
        elif constant := self.folded_constants.get((block, False, at)):
            written[0] = with_constant(self.facts, constant, folded(constant.fold, written[0], 0))
        elif is_untied and (lea := self.lifted.origins[block][at].three_address):
            written[0] = self.untied(lea, written[0])
        return written

    def untied(self, form: ThreeAddress, tied: MirInstruction) -> MirInstruction:
        """Of the implicit operands, only one stays: that which says that the bits above the def matter."""

        def widened(index: int, bits: int) -> Reg:
            old = tied.operands[index]
            assert isinstance(old, Reg)
            return replace(old, name=self.facts.covering(self.facts.registers[old.name].units[0], bits))

        written, whole = widened(0, form.bits), widened(0, ADDRESS_BITS).name
        address = (each if isinstance(each, str) else widened(each, ADDRESS_BITS) for each in form.address)
        implicit = (
            each for each in tied.operands if each == Reg(whole, True, IMPLICIT) and whole != written.name
        )
        return replace(tied, opcode=form.opcode, operands=(written, *address, *implicit))

    def move(self, edit: Edit, bits: int) -> tuple[MirInstruction, int]:
        """A copy, a spill or a reload, and how many bits it moves."""
        unit = edit.register[0]
        if edit.kind is EditKind.COPY:
            bits = max(bits, self.facts.spec_of[unit].whole_from)
            return self.copy(unit, edit.source[0], bits), self.facts.registers[
                self.facts.covering(unit, bits)
            ].view.bits
        opcodes = spill_opcodes_for(self.lifted.registers, unit, bits)
        self.spilled_classes.update([opcodes.cls] if opcodes.cls else [])
        form, slot = (spill_form, edit.target) if edit.kind is EditKind.SPILL else (reload_form, edit.source)
        copy = self.copy(unit, unit, opcodes.bits)
        made = folded(form(self.target, opcodes), copy, self.slot(slot, opcodes.bits), opcodes.implicit)
        return made, opcodes.bits

    def copy(self, target: Unit, source: Unit, bits: int) -> MirInstruction:
        ends = (target, True), (source, False)
        return MirInstruction(
            "COPY", tuple(Reg(self.facts.covering(at, bits), each, _RENAMABLE) for at, each in ends)
        )

    def constant(self, lane: Lane, unit: Unit, bits: int, has_live_flags: bool) -> list[MirInstruction]:
        constant = self.lifted.constants[lane]
        made, name = constant.instruction, self.facts.names[unit, constant.view]
        if constant.earlier:
            return in_register(constant, Reg(name, True, _RENAMABLE), next(self.label_numbers))
        if sparing := dict(self.target.flag_sparing).get(made.opcode):
            flags = self.facts.machine.banks[-1].units.start
            destroying = f"{made.opcode} implicit-def {self.facts.covering(flags, WHOLE)}"
            made = parse_instruction(f"{name} = {sparing if has_live_flags else destroying}")
        operands = [Reg(name, True, _RENAMABLE), *made.operands[1:]]
        # A wider read of an integer constant may count on the bits above it being zero.
        whole = self.facts.covering(unit, WHOLE if unit in self.facts.machine.banks[0].units else bits)
        if self.facts.registers[whole].view.bits > constant.view.bits:
            operands.append(Reg(whole, True, IMPLICIT))
        return [replace(made, operands=tuple(operands))]

    def slot(self, location: Location, bits: int) -> int:
        number = self.slot_ids[location[0]]
        self.slot_bits[number] = max(bits, self.slot_bits.get(number, 0))
        return number
