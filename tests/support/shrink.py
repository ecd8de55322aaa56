"""Make a failing function small enough to read."""

from contextlib import suppress
from dataclasses import replace

from ra_ir.analysis.flow import reverse_postorder
from ra_ir.check.verifier import prepare
from ra_ir.errors import InputError
from ra_ir.function import ONCE, UNDEFINED, Instruction


def shrink(function, fails):
    """A function that still `fails`, and of which no single simplification does."""
    while smaller := next(filter(fails, _well_formed(function)), None):
        function = smaller
    return function


def _well_formed(function):
    for candidate in _simplifications(function):
        with suppress(InputError):
            if (prepared := prepare(_mended(candidate))) != function:
                yield prepared


def _simplifications(function):
    for number, block in reversed(list(enumerate(function.blocks))):
        for simpler in _simpler_blocks(block):
            yield replace(function, blocks=_with(function.blocks, number, simpler))
    for change in {"callee_saved": frozenset()}, {"stack_slots": None}, {"remat_price": 1}, {"jump_price": 1}:
        yield replace(function, machine=replace(function.machine, **change))


def _simpler_blocks(block):
    for index, edge in enumerate(block.edges):
        yield replace(block, edges=_with(block.edges, index))
        for change in {"clobbers": frozenset()}, {"splittable": True}, {"frequency": ONCE}:
            yield replace(block, edges=_with(block.edges, index, replace(edge, **change)))
    for index in range(len(block.instructions) - 1):
        if block.instructions[index].opcode != "args":
            yield replace(block, instructions=_with(block.instructions, index))
    for index, instruction in enumerate(block.instructions):
        for simpler in _simpler_instructions(instruction):
            yield replace(block, instructions=_with(block.instructions, index, simpler))
    yield replace(block, frequency=ONCE)


def _simpler_instructions(instruction):
    operands = instruction.operands
    yield Instruction(instruction.opcode)
    for name in "clobbers", "partial_clobber", "apart", "stack_sets", "commutes", "untied_price":
        yield replace(instruction, **{name: getattr(Instruction, name)})
    for index, operand in enumerate(operands):
        if all(each.tied != index for each in operands):
            rest = (replace(each, tied=each.tied and each.tied - (each.tied > index)) for each in operands)
            yield replace(
                instruction, operands=_with(tuple(rest), index), apart=(), stack_sets=(), commutes=()
            )
        for change in {"early": False}, {"late": False}, {"tied": None}, {"stack_price": None}:
            yield replace(instruction, operands=_with(operands, index, replace(operand, **change)))


def _with(items, index, *instead):
    return (*items[:index], *instead, *items[index + 1 :])


def _mended(function):
    """Without the blocks that cannot be reached, and with each lane that has lost its def undefined."""
    kept = sorted(reverse_postorder([[edge.target for edge in block.edges] for block in function.blocks]))
    blocks = [function.blocks[number] for number in kept]
    defined = {value.lanes[0] for value in function.values if value.remat}
    for block in blocks:
        defined.update(block.parameters)
        defined.update(*(op.lanes for each in block.instructions for op in each.operands if op.is_def))

    def known(lanes):
        return tuple(lane if lane in defined else UNDEFINED for lane in lanes)

    def repair(block):
        instructions = (
            replace(each, operands=tuple(replace(op, lanes=known(op.lanes)) for op in each.operands))
            for each in block.instructions
        )
        edges = (
            replace(each, target=kept.index(each.target), arguments=known(each.arguments))
            for each in block.edges
        )
        return replace(block, instructions=tuple(instructions), edges=tuple(edges))

    return replace(function, blocks=tuple(map(repair, blocks)))
