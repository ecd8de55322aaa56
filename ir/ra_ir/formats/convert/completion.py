"""What a compiler's output may leave unsaid, filled in from its input, so that it reads as a function.

None of this makes an allocation legal. The checker still finds out what each location holds.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from ra_ir.formats import draft
from ra_ir.function import Function, Value


def completed(stated: draft.Function, original: Function) -> draft.Function:
    """`stated` is `original` after allocation."""
    return _with_coalesced_names(_with_constants(stated, original), original)


def _with_constants(stated: draft.Function, original: Function) -> draft.Function:
    """Declare the input's constants. Where one stands as its instruction, that becomes a `remat` edit."""
    constants: dict[tuple[str, ...], dict[str, Value]] = {}
    for value in original.values:
        if value.remat:
            constants.setdefault((value.remat.opcode, *value.remat.attributes), {})[value.name] = value
    instructions = (each for block in original.blocks for each in block.instructions)
    ordinary = Counter((each.opcode, *each.attributes) for each in instructions if len(each.operands) == 1)
    written = (each for block in stated.blocks for each in block.instructions if len(each.operands) == 1)
    surplus = Counter((each.opcode, *each.attributes) for each in written) - ordinary

    def constant_made_by(instruction: draft.Instruction) -> Value | None:
        alike = constants.get(spelling := (instruction.opcode, *instruction.attributes))
        if not alike or len(instruction.operands) != 1 or not (result := instruction.operands[0]).is_def:
            return None
        # With no surplus, each is one of the input's instructions, even if it now has a constant's name.
        if not (result.at or result.cls) or not surplus[spelling]:
            return None
        return alike.get(result.whole or "", None if spelling in ordinary else next(iter(alike.values())))

    made = {
        (number, index): constant
        for number, block in enumerate(stated.blocks)
        for index, each in enumerate(block.instructions[:-1])
        if (number, index) != (0, 0) and (constant := constant_made_by(each))
    }
    declared = {each.name: each for each in stated.values}
    assigned = _assigned(stated, skipping=made) | {name for name, each in declared.items() if not each.remat}
    taken, names = _assigned(stated) | declared.keys(), {}
    for spelling, alike in constants.items():
        for name, value in alike.items():
            own = declared[name].remat if name in declared else None
            if name in assigned or (own and (own.opcode, *own.attributes) != spelling):
                while name in taken:
                    name += "'"
            names[value.name] = name
            remat = draft.Remat(spelling[0], list(spelling[1:]))
            declared.setdefault(name, draft.Value(name, value.bank.name, remat=remat))

    blocks = []
    for number, block in enumerate(stated.blocks):
        kept: list[draft.Instruction] = []
        edits: list[draft.Edit] = []
        for index, each in enumerate(block.instructions):
            edits += each.before
            if (number, index) not in made:
                kept.append(replace(each, before=edits))
                edits = []
                continue
            result, name = each.operands[0], names[made[number, index].name]
            edits.append(draft.Edit(result.at or result.cls or "", constant=name, line=each.line))
            if result.whole not in (None, *names.values()):
                kept.append(_copy(result.parts, [name], each.line))
        blocks.append(replace(block, instructions=kept))
    return replace(stated, values=list(declared.values()), blocks=blocks)


def _with_coalesced_names(stated: draft.Function, original: Function) -> draft.Function:
    """A copy that was coalesced may be gone, so the name of its target says nothing about what is read."""
    constants = {each.name for each in stated.values if each.remat}
    copied = {value.name: value for value in original.copied if value.name not in constants}
    known = _assigned(stated) | {each.name for each in stated.values}
    blocks, missing = [], {}
    for block in stated.blocks:
        instructions = []
        for each in block.instructions:
            parts = [part for operand in each.operands if not operand.is_def for part in operand.parts]
            if each is block.instructions[-1]:
                parts += (part for edge in block.edges for argument in edge.arguments for part in argument)
            for name in filter(copied.__contains__, dict.fromkeys(draft.value_names(parts))):
                instructions.append(_copy([name], [None], each.line))
                if name not in known:
                    missing[name] = draft.Value(name, f"{copied[name].bank.name}*{len(copied[name].lanes)}")
            instructions.append(each)
        blocks.append(replace(block, instructions=instructions))
    return replace(stated, values=[*stated.values, *missing.values()], blocks=blocks)


def _assigned(stated: draft.Function, skipping: Iterable[tuple[int, int]] = ()) -> set[str]:
    operands, skipped = [], set(skipping)
    for number, block in enumerate(stated.blocks):
        operands += block.parameters
        for index, instruction in enumerate(block.instructions):
            if (number, index) not in skipped:
                operands += (each for each in instruction.operands if each.is_def)
    return {name for each in operands for name in draft.value_names(each.parts)}


def _copy(target: list[draft.Part], source: list[draft.Part], line: int | None) -> draft.Instruction:
    return draft.Instruction(
        draft.COPY, [draft.Operand(target, is_def=True), draft.Operand(source)], line=line
    )
