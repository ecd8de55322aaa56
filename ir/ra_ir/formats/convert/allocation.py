"""The allocation that a draft states. Whether it is legal is for the checker to say."""

from collections.abc import Collection
from dataclasses import replace

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.check.rules import operand_faults
from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.convert.names import Namespace, checked_bits
from ra_ir.formats.convert.renaming import Position
from ra_ir.formats.convert.value_classes import use_pair
from ra_ir.formats.stored import located
from ra_ir.function import Function, Instruction, Operand
from ra_ir.machine import STACK, WHOLE, Location


def is_allocated(stated: draft.Function) -> bool:
    """Whether it says that it is, or has any location or edit."""
    instructions = (each for block in stated.blocks for each in block.instructions)
    return (
        stated.allocated
        or any(edge.edits for block in stated.blocks for edge in block.edges)
        or any(each.before or any(one.at is not None for one in each.operands) for each in instructions)
    )


def assemble_allocation(
    stated: draft.Function, function: Function, copies: Collection[Position], names: Namespace
) -> Allocation:
    """`function` is what became of `stated`, which lost its `copies` on the way. They turn into edits."""
    if stated.blocks[0].instructions[0].before:
        raise InputError(f"in function {function.name}: no edit can come before the arguments arrive")
    constants = {value.name: value.lanes[0] for value in function.values if value.remat}

    def edit(each: draft.Edit) -> Edit:
        with located(line=each.line):
            target = names.location(each.target)
            bits = WHOLE if each.bits is None else checked_bits(each.bits)
            if each.swap:
                units = target + names.location(each.source or each.target)
                if (
                    each.constant is not None
                    or len(set(units)) != 2
                    or len(units) != 2
                    or max(units) >= STACK
                ):
                    raise InputError("a swap names two different registers of one unit each")
                return Edit.swap(*units, bits=bits)
            if each.source is not None and each.constant is None:
                return Edit(target, names.location(each.source), bits=bits)
            if each.source is not None or each.constant is None:
                raise InputError("an edit has either a source or a constant")
            if each.constant not in constants:
                raise InputError(f"%{each.constant} is no constant, and cannot be rematerialised")
            return Edit(target, constant=constants[each.constant], bits=bits)

    blocks = []
    for number, block in enumerate(stated.blocks):
        kept = iter(function.blocks[number].instructions)
        operands, before = [], []
        edits: list[Edit] = []
        for index, instruction in enumerate(block.instructions):
            edits += map(edit, instruction.before)
            with located(line=instruction.line):
                if (number, index) in copies:
                    edits += _moves(names, instruction)
                    continue
                assembled = next(kept)
                pairs = enumerate(zip(instruction.operands, assembled.operands))
                operands.append(tuple(_location(names, instruction, at, *pair) for at, pair in pairs))
                if instruction.commuted:
                    _require_commuted(
                        function, assembled, use_pair(instruction, instruction.commuted), operands[-1]
                    )
            before.append(tuple(edits))
            edits = []
        on_edges = tuple(tuple(map(edit, edge.edits)) for edge in block.edges)
        blocks.append(BlockAllocation(tuple(operands), tuple(before), on_edges))
    return Allocation(tuple(blocks))


def _require_commuted(
    function: Function, instruction: Instruction, pair: tuple[int, int], locations: tuple[Location, ...]
) -> None:
    """Locations that fit no form at all are left to the checker."""
    if pair not in instruction.commutes:
        raise InputError(f"`{instruction.opcode}` is `commuted` in two operands that no `commutes` names")
    exchanged = list(locations)
    exchanged[pair[0]], exchanged[pair[1]] = locations[pair[1]], locations[pair[0]]
    is_wrong = any(operand_faults(function, replace(instruction, commutes=()), tuple(exchanged)))
    if is_wrong and not any(operand_faults(function, instruction, locations)):
        raise InputError(f"`{instruction.opcode}` is `commuted`, but its locations fit only another form")


def only_location(operand: Operand) -> Location | None:
    """Where an operand is if it has no choice, so that an allocated function need not say."""
    if operand.slot is not None:
        return operand.cls.bank.location(STACK + operand.slot, operand.cls.width)
    if len(operand.cls.starts) == 1 and operand.stack_price is None:
        return operand.cls.bank.location(operand.cls.starts[0], operand.cls.width)
    return None


def _location(
    names: Namespace, instruction: draft.Instruction, index: int, stated: draft.Operand, operand: Operand
) -> Location:
    if stated.at is not None:
        return names.location(stated.at)
    if location := only_location(operand):
        return location
    raise InputError(
        f"the function is allocated, but operand {index} of `{instruction.opcode}` has no location"
    )


def _moves(names: Namespace, copy: draft.Instruction) -> list[Edit]:
    """What a copy with locations does: nothing, one move, or else a move for each unit."""
    ends = [operand.at for operand in copy.operands if operand.at is not None]
    if len(ends) == 1:
        raise InputError("a copy needs a location at both ends, or at neither")
    if not ends:
        return []
    target, source = map(names.location, ends)
    if target == source:
        return []
    whole = Edit(target, source)
    bank = names.machine.bank_of.get(whole.register[0])
    if bank is None or len(target) != len(source):
        return [whole]
    starts = (end[0] - bank.units.start for end in (target, source) if end[0] in bank.units)
    if bank.move(whole.kind, len(target)) and not any(start % len(target) for start in starts):
        return [whole]
    moves = [Edit((to,), (of,)) for to, of in zip(target, source)]
    return moves[::-1] if target[0] in source else moves
