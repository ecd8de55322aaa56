"""What LLVM does to the copies of an allocation before it builds the frame: propagation, and then sinking.

Greedy counts on both. It moves arguments into callee-saved registers at the entry, and leaves it to these
passes to take those copies to the blocks that need them, which is what lets the frame be shrink-wrapped.
"""

from collections.abc import Iterable
from dataclasses import replace
from operator import eq

from ra_ir.allocation import Allocation, Edit
from ra_ir.check.rules import form_taken, operand_faults
from ra_ir.function import UNDEFINED, EdgeSite, Function
from ra_ir.machine import WHOLE, EditKind, Location, Unit


def after_copy_passes(function: Function, allocation: Allocation) -> Allocation:
    """An allocation that does the same, with no more edits, none of which runs more often."""
    code = _Code(function, allocation)
    for number in range(len(function.blocks)):
        code.propagate(number)
    code.find_live_units()
    for number in range(len(function.blocks)):
        code.sink(number)
    return Allocation(
        tuple(
            replace(placed, operands=tuple(operands), before=tuple(map(tuple, before)))
            for placed, operands, before in zip(allocation.blocks, code.operands, code.before)
        )
    )


class _Code:
    def __init__(self, function: Function, allocation: Allocation) -> None:
        self.function = function
        self.operands = [list(each.operands) for each in allocation.blocks]
        self.before = [list(map(list, each.before)) for each in allocation.blocks]
        self.edges = [each.edges for each in allocation.blocks]
        self.live_in: list[set[Unit]] = [set() for _ in function.blocks]

    def propagate(self, number: int) -> None:
        """Let a block's uses read a copy's source for as long as that lasts, and drop the copies back."""
        copies: dict[Unit, Edit] = {}

        def forget(units: Iterable[Unit]) -> None:
            lost = set(units) if copies else set()
            for each in [each for each in copies.values() if {each.target[0], each.source[0]} & lost]:
                del copies[each.target[0]]

        for index, instruction in enumerate(self.function.blocks[number].instructions):
            kept = []
            for edit in self.before[number][index]:
                earlier = copies.get(edit.source[0]) if len(edit.source) == 1 else None
                if earlier and earlier.bits >= edit.bits and edit.kind in (EditKind.COPY, EditKind.SPILL):
                    edit = replace(edit, source=earlier.source)
                if edit.source == edit.target:
                    continue
                kept.append(edit)
                forget(self.written_by(edit))
                if _is_plain_copy(edit):
                    copies[edit.target[0]] = edit
            self.before[number][index] = kept
            if copies:
                self.forward(number, index, copies)
                forget(instruction.destroys(WHOLE) | self.defs(number, index))

    def forward(self, number: int, index: int, copies: dict[Unit, Edit]) -> None:
        for position, operand in enumerate(self.function.blocks[number].instructions[index].operands):
            locations = self.operands[number][index]
            copy = copies.get(locations[position][0]) if len(operand.lanes) == 1 else None
            if copy and not operand.is_def and copy.bits >= operand.cls.bits:
                changed = (*locations[:position], copy.source, *locations[position + 1 :])
                self.operands[number][index] = changed if self.fits(number, index, changed) else locations

    def written_by(self, edit: Edit) -> set[Unit]:
        remat = None if edit.constant is None else self.function.value_of[edit.constant].remat
        return {*edit.target, *(remat.clobbers if remat else ())}

    def defs(self, number: int, index: int) -> set[Unit]:
        placed = zip(self.function.blocks[number].instructions[index].operands, self.operands[number][index])
        return {unit for operand, location in placed if operand.is_def for unit in location}

    def uses(self, number: int, index: int) -> set[Unit]:
        placed = zip(self.function.blocks[number].instructions[index].operands, self.operands[number][index])
        lanes = (each for operand, at in placed if not operand.is_def for each in zip(at, operand.lanes))
        return {unit for unit, lane in lanes if lane != UNDEFINED}

    def live_on(self, number: int, index: int) -> set[Unit]:
        live = set(self.live_in[self.function.blocks[number].edges[index].target])
        for edit in reversed(self.edges[number][index]):
            live = live.difference(edit.target).union(edit.source)
        return live

    def find_live_units(self) -> None:
        """A copy whose target is not live is dead, and so makes nothing live."""
        pending = list(range(len(self.function.blocks)))
        while pending:
            if (live := self.sweep(number := pending.pop())) != self.live_in[number]:
                self.live_in[number] = live
                pending += {source for source, _ in self.function.predecessors[number]}.difference(pending)

    def sweep(self, number: int, dropping: bool = False) -> set[Unit]:
        live = set[Unit]().union(*(self.live_on(number, index) for index in range(len(self.edges[number]))))
        for index, edits in reversed(list(enumerate(self.before[number]))):
            live -= self.function.blocks[number].instructions[index].clobbers | self.defs(number, index)
            live |= self.uses(number, index)
            for position, edit in reversed(list(enumerate(edits))):
                if _is_plain_copy(edit) and edit.target[0] not in live:
                    del edits[position : position + dropping]
                elif dropping and live.isdisjoint(edit.source) and self.redirected(number, index, position):
                    del edits[position]
                else:
                    live = live.difference(edit.target).union(edit.source)
        return live

    def redirected(self, number: int, index: int, position: int) -> bool:
        """Let the instruction whose result is only copied write the copy's target itself, if it can."""
        copy, instructions = self.before[number][index][position], self.function.blocks[number].instructions
        ends, between = {*copy.target, *copy.source}, self.before[number][index][:position]
        for earlier in reversed(range(index * _is_plain_copy(copy))):
            if any(not ends.isdisjoint(each.target + each.source) for each in between):
                break
            instruction, locations = instructions[earlier], self.operands[number][earlier]
            if ends & (written := self.defs(number, earlier) | instruction.destroys(WHOLE)):
                placed = zip(instruction.operands, locations)
                changed = tuple(copy.target if op.is_def and at == copy.source else at for op, at in placed)
                if (
                    copy.target[0] in written
                    or changed == locations
                    or not self.fits(number, earlier, changed)
                ):
                    break
                self.operands[number][earlier] = changed
                return True
            if ends & self.uses(number, earlier):
                break
            between = self.before[number][earlier]
        return False

    def fits(self, number: int, index: int, locations: tuple[Location, ...]) -> bool:
        """Whether an instruction can have these operands, in the form that it has now."""
        function, instruction = self.function, self.function.blocks[number].instructions[index]
        forms = (
            form_taken(function, instruction, each) for each in (self.operands[number][index], locations)
        )
        return not any(operand_faults(function, instruction, locations)) and eq(*forms)

    def sink(self, number: int) -> None:
        """Move each copy that only one successor needs to that one, unless it is a join. A call stops all."""
        self.sweep(number, dropping=True)
        block, written, read = self.function.blocks[number], set[Unit](), set[Unit]()
        for index in reversed(range(len(block.instructions) * bool(block.edges))):
            if len(clobbered := block.instructions[index].destroys(WHOLE)) > 2:
                return
            written |= clobbered | self.defs(number, index)
            read |= self.uses(number, index)
            for position, edit in reversed(list(enumerate(edits := self.before[number][index]))):
                is_free = _is_plain_copy(edit) and written.isdisjoint(edit.target + edit.source)
                if is_free and edit.target[0] not in read and self.moved_on(number, edit):
                    del edits[position]
                else:
                    written |= self.written_by(edit)
                    read.update(edit.source)

    def moved_on(self, number: int, copy: Edit) -> bool:
        edges = self.function.blocks[number].edges
        needing = [index for index in range(len(edges)) if copy.target[0] in self.live_on(number, index)]
        if len(needing) != 1 or self.function.edge_site(number, needing[0]) is not EdgeSite.TARGET:
            return False
        edge = edges[needing[0]]
        if self.edges[number][needing[0]] or edge.clobbers:
            return False
        self.before[edge.target][0].insert(0, copy)
        self.live_in[edge.target] = self.live_in[edge.target].difference(copy.target).union(copy.source)
        return True


def _is_plain_copy(edit: Edit) -> bool:
    return edit.kind is EditKind.COPY and len(edit.target) == 1
