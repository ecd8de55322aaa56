"""Refuses a load of a whole integer register from a slot to which only its low half was stored.

The IR knows which low bits of a value matter, but not that code may count on zeros above them. A narrow load
brings those zeros back, and a wide one brings whatever the slot held before.
"""

from dataclasses import replace

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.errors import IllegalAllocation
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.llvm.readback.clobbers import EMPTY, fault_of
from ra_ir.llvm.write.demand import fold_taken
from ra_ir.machine import EditKind, Location, on_stack

_WIDE = 64


def check_wide_loads(lifted: LiftedFunction, allocation: Allocation) -> None:
    """Narrow accesses go to a shadow of each slot, which wide stores fill too. No use may miss its lane."""
    if not (slots := allocation.slots()):
        return
    integers, distance = lifted.function.machine.banks[0], max(slots) - min(slots) + 1

    places = (each for block in allocation.blocks for locations in block.operands for each in locations)
    if all(edit.bits >= _WIDE or edit.kind is EditKind.COPY for edit in allocation.edits()) and not any(
        map(on_stack, places)
    ):
        return

    def counterpart(location: Location) -> Location:
        return (location[0] + distance,) if on_stack(location) else location

    def after_store(slot: Location, is_narrow: bool) -> Edit:
        return Edit(slot, (EMPTY,)) if is_narrow else Edit(counterpart(slot), slot)

    def rerouted(edits: tuple[Edit, ...]) -> tuple[Edit, ...]:
        found = []
        for edit in edits:
            is_narrow = edit.bits < _WIDE and edit.register[0] in integers.units
            found.append(
                replace(edit, target=counterpart(edit.target), source=counterpart(edit.source))
                if is_narrow
                else edit
            )
            if on_stack(edit.target):
                found.append(after_store(edit.target, is_narrow))
        return tuple(found)

    blocks = []
    for block, origins, placed in zip(lifted.function.blocks, lifted.origins, allocation.blocks):
        operands, before = list(placed.operands), list(map(rerouted, placed.before))
        for at, locations in enumerate(placed.operands):
            fold = fold_taken(origins[at], locations)
            for operand, location in zip(block.instructions[at].operands, locations):
                if fold and on_stack(location):
                    if is_narrow := fold.bits < _WIDE and operand.cls.bank == integers:
                        operands[at] = tuple(map(counterpart, locations))
                    if operand.is_def:
                        before[at + 1] = (after_store(location, is_narrow), *before[at + 1])
        blocks.append(BlockAllocation(tuple(operands), tuple(before), tuple(map(rerouted, placed.edges))))
    fault = fault_of(lifted.function, Allocation(tuple(blocks)))
    if fault and not fault_of(lifted.function, allocation):
        raise IllegalAllocation(f"a load reads more of a slot than its store wrote; then {fault}")
