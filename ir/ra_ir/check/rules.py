"""The half of the checker that needs no data flow: is each operand and edit one that the machine has?"""

from collections.abc import Iterator
from itertools import chain

from ra_ir.allocation import Allocation, Edit
from ra_ir.errors import IllegalAllocation
from ra_ir.function import EdgeSite, Form, Function, Instruction
from ra_ir.machine import STACK, Bank, EditKind, Location, Machine, on_stack


def check_rules(function: Function, allocation: Allocation) -> None:
    _check_shape(function, allocation)
    if allocation.blocks[0].before[0]:
        raise IllegalAllocation("an edit comes before the function's arguments arrive")
    for number, (block, placed) in enumerate(zip(function.blocks, allocation.blocks)):
        for index, instruction in enumerate(block.instructions):
            for edit in placed.before[index]:
                if fault := _edit_fault(function, edit):
                    raise IllegalAllocation(f"before {function.spell_instruction(number, index)}: {fault}")
            for fault in operand_faults(function, instruction, placed.operands[index]):
                raise IllegalAllocation(f"{function.spell_instruction(number, index)}: {fault}")
        for index, edits in enumerate(placed.edges):
            if edits and function.edge_site(number, index) is EdgeSite.NONE:
                raise IllegalAllocation(f"{function.spell_edge(number, index)} has edits but cannot be split")
            for edit in edits:
                if fault := _edit_fault(function, edit):
                    raise IllegalAllocation(f"on {function.spell_edge(number, index)}: {fault}")


def operand_faults(
    function: Function, instruction: Instruction, locations: tuple[Location, ...]
) -> Iterator[str]:
    """Each way in which `locations` breaks the rules of the instruction as written, unless it fits a form."""
    if not instruction.has_forms:
        yield from _form_faults(function, instruction, locations)
    elif all(any(_form_faults(function, each.instruction, locations)) for each in instruction.forms):
        for fault in _form_faults(function, instruction, locations):
            yield f"{fault}, and no other form of the instruction fits"


def form_taken(function: Function, instruction: Instruction, locations: tuple[Location, ...]) -> Form:
    """The first of the cheapest forms that `locations` fit, or the one as written if they fit none."""
    if not instruction.has_forms:
        return Form(instruction)
    stacked = [index for index, location in enumerate(locations) if on_stack(location)]

    def price(form: Form) -> int:
        return form.price + sum(form.instruction.operands[index].stack_price or 0 for index in stacked)

    forms = sorted(instruction.forms, key=price)
    fitting = (each for each in forms if not any(_form_faults(function, each.instruction, locations)))
    return next(fitting, instruction.forms[0])


def _form_faults(
    function: Function, instruction: Instruction, locations: tuple[Location, ...]
) -> Iterator[str]:
    spell = function.machine.spell
    for index, (operand, location) in enumerate(zip(instruction.operands, locations)):
        if fault := _location_fault(function, operand.cls.bank, location, len(operand.lanes)):
            yield f"operand {index}: {fault}"
            return
        if on_stack(location):
            if operand.stack_price is None:
                yield f"operand {index} is in {spell(location)}, but cannot be on the stack"
            elif operand.slot not in (None, location[0] - STACK):
                yield f"operand {index} is in {spell(location)}, but must be in slot{operand.slot}"
        elif location[0] not in operand.cls.start_set:
            yield f"operand {index} is in {spell(location)}, but must be in {operand.cls.name}"
        if operand.tied is not None and location != locations[operand.tied]:
            yield f"operand {index} is in {spell(location)}, but is tied to operand {operand.tied}"
        if operand.late and not instruction.destroys(operand.cls.bits).isdisjoint(location):
            yield f"operand {index} is read late, but {spell(location)} is clobbered"
    any_shared = len(set(chain(*locations))) < sum(map(len, locations))
    for first, second, or_same_start in separations(instruction) if any_shared else ():
        one, other = locations[first], locations[second]
        if not set(one).isdisjoint(other) and not (or_same_start and one[0] == other[0]):
            yield f"operands {first} ({spell(one)}) and {second} ({spell(other)}) must not overlap"
    if instruction.stack_sets:
        stacked = frozenset(index for index, location in enumerate(locations) if on_stack(location))
        if stacked and stacked not in instruction.stack_sets:
            yield f"it has no form with just operands {sorted(stacked)} on the stack"


def separations(instruction: Instruction) -> Iterator[tuple[int, int, bool]]:
    """The pairs of operands that may not overlap, and whether they may still have the same start."""
    operands = instruction.operands
    for first, written in enumerate(operands):
        for second, other in enumerate(operands) if written.is_def else ():
            if second > first if other.is_def else (written.early or other.late) and written.tied != second:
                yield min(first, second), max(first, second), False
    for apart in instruction.apart:
        yield apart.first, apart.second, apart.or_same_start


def _check_shape(function: Function, allocation: Allocation) -> None:
    if len(allocation.blocks) != len(function.blocks):
        raise IllegalAllocation(f"it has {len(allocation.blocks)} blocks, not {len(function.blocks)}")
    for block, placed in zip(function.blocks, allocation.blocks):
        wanted = [len(instruction.operands) for instruction in block.instructions]
        found = [len(locations) for locations in placed.operands]
        if found != wanted or len(placed.before) != len(wanted) or len(placed.edges) != len(block.edges):
            raise IllegalAllocation(f"block {block.name} has other instructions, operands or edges")


def _location_fault(function: Function, bank: Bank, location: Location, width: int) -> str | None:
    machine = function.machine
    if len(location) != width:
        return f"it has {len(location)} units for {width} lanes"
    in_reach = on_stack(location) or location[0] in bank.starts(width)
    if not in_reach or location != bank.location(location[0], width):
        return f"{machine.spell(location)} is no location of bank {bank.name}"
    if not function.unusable.isdisjoint(location):
        return f"{machine.spell(location)} is reserved"
    if machine.stack_slots is not None and location[-1] >= STACK + machine.stack_slots:
        return f"{machine.spell(location)} is past the stack's {machine.stack_slots} slots"
    return None


def _edit_fault(function: Function, edit: Edit) -> str | None:
    machine = function.machine
    if not edit.target or (edit.constant is None) != bool(edit.source):
        return "an edit needs a target, and either a source or a constant"
    if edit.constant is not None:
        known = 0 <= edit.constant < len(function.value_of)
        remat = function.value_of[edit.constant].remat if known else None
        if remat is None:
            return f"{function.spell_lane(edit.constant) if known else 'the lane'} is no constant"
        if len(edit.target) != 1 or edit.target[0] not in function.starts(remat.cls):
            return f"{function.spell_lane(edit.constant)} cannot be made in {machine.spell(edit.target)}"
        return None
    bank, width = machine.bank_of.get(edit.register[0]), edit.width
    ends = edit.source, edit.target
    if bank is None or bank.move(edit.kind, width) is None:
        return _no_such_move(machine, edit)
    if edit.kind is EditKind.SWAP:
        ends = edit.source[:1], edit.target[:1]
        if ends[0] == ends[1]:
            return _no_such_move(machine, edit)
    for end in ends:
        if fault := _location_fault(function, bank, end, width):
            return fault
    if any(not on_stack(end) and (end[0] - bank.units.start) % width for end in ends):
        return _no_such_move(machine, edit)
    return None


def _no_such_move(machine: Machine, edit: Edit) -> str:
    if edit.kind is EditKind.SWAP:
        one, other = (machine.spell((unit,)) for unit in edit.target)
        return f"the machine has no swap of {one} and {other}; a bank declares one in its `moves`"
    return f"the machine has no move from {machine.spell(edit.source)} to {machine.spell(edit.target)}"
