"""From a function's draft to its text."""

from collections.abc import Iterator
from itertools import groupby

from ra_ir.formats import draft
from ra_ir.formats.convert.names import SLOT
from ra_ir.formats.syntax.attributes import print_attributes
from ra_ir.formats.syntax.frame import print_frame
from ra_ir.formats.syntax.machine import print_class, print_list
from ra_ir.formats.syntax.parser import DECLARATIONS
from ra_ir.formats.syntax.tokens import quoted, spell_name, spell_value

_KEYWORDS = frozenset((*DECLARATIONS, "_", "def"))
_VALUES_PER_LINE = 10


def print_function(function: draft.Function) -> Iterator[str]:
    entry = function.blocks[0]
    first = entry.instructions[0]
    header = f"function {spell_name(function.name)}({', '.join(map(_operand, first.operands))})"
    if first.opcode != draft.ARGUMENTS or first.attributes:
        header += f" as {_word(first.opcode)}"
    yield "allocated " * function.allocated + header + _tail(first, len(first.operands)) + " {"
    yield from _declarations(function)
    for block in function.blocks:
        if block is not entry or block.name != draft.ENTRY or block.frequency is not None:
            parameters = f"({', '.join(map(_operand, block.parameters))})" if block.parameters else ""
            options = _frequency(block.frequency) + " removable" * block.removable
            yield f"{spell_name(block.name)}{parameters}{options}:"
        yield from _code(block.instructions[block is entry :], block.edges)
    yield "}"


def _declarations(function: draft.Function) -> Iterator[str]:
    if function.input_size is not None:
        yield f"  input-size {function.input_size}"
    if function.reserved:
        yield f"  reserved {print_list(function.reserved)}"
    yield from print_frame(function.frame) if function.frame else ()
    yield from map(print_class, function.classes)
    for remat, run in groupby(function.values, lambda value: value.remat):
        values = [_operand(draft.Operand([each.name], cls=each.cls, bits=each.bits)) for each in run]
        if remat is None:
            for start in range(0, len(values), _VALUES_PER_LINE):
                yield f"  value {', '.join(values[start : start + _VALUES_PER_LINE])}"
        else:
            made = draft.Instruction(remat.opcode, attributes=remat.attributes, clobbers=remat.clobbers)
            words = _instruction(made), *print_attributes(remat, draft.REMAT_ATTRIBUTES, option=True)
            yield from (f"  const {value} = {' '.join(words)}" for value in values)


def _code(instructions: list[draft.Instruction], edges: list[draft.Edge]) -> list[str]:
    code: list[str] = []
    for instruction in instructions:
        code += (f"    {_edit(edit)}" for edit in instruction.before)
        code.append(f"  {_instruction(instruction)}")
    if any(edge.edits for edge in edges):
        for edge in edges:
            code += f"  -> {_edge(edge)}", *(f"    {_edit(edit)}" for edit in edge.edits)
    elif edges:
        code[-1] += f" -> {', '.join(map(_edge, edges))}"
    return code


def _instruction(instruction: draft.Instruction) -> str:
    operands = instruction.operands
    defs = next((index for index, each in enumerate(operands) if not each.is_def), len(operands))
    opcode = quoted(instruction.opcode) if instruction.opaque else _word(instruction.opcode)
    assigned = f"{', '.join(map(_operand, operands[:defs]))} = " if defs else ""
    return assigned + opcode + _tail(instruction, defs)


def _tail(instruction: draft.Instruction, start: int) -> str:
    items = ["def " * each.is_def + _operand(each) for each in instruction.operands[start:]]
    items += map(_word, instruction.attributes)
    text = f" {', '.join(items)}" if items else ""
    text += _clobbers(instruction.clobbers)
    if partial := instruction.partial_clobber:
        text += f" trims({print_list(partial.registers)}) to {partial.bits}"
    for apart in instruction.apart:
        text += f" apart{'-or-same' * apart.or_same_start}({_references(apart.first, apart.second)})"
    text += "".join(f" stack-set({_references(*each)})" for each in instruction.stack_sets)
    text += "".join(f" commutes({_references(*each)})" for each in instruction.commutes)
    text = " ".join((text, *print_attributes(instruction, draft.INSTRUCTION_ATTRIBUTES, option=True)))
    return f"{text} commuted({_references(*instruction.commuted)})" if instruction.commuted else text


def _operand(operand: draft.Operand) -> str:
    text = _parts(operand.parts)
    text += "" if operand.cls is None else f":{spell_name(operand.cls)}"
    text += "" if operand.at is None else f"@{spell_name(operand.at)}"
    flags = print_attributes(operand, draft.OPERAND_ATTRIBUTES)
    if operand.tied is not None:  # A tie is written right after `early` and `late`.
        flags.insert(operand.early + operand.late, f"tied {_references(operand.tied)}")
    if operand.bits is not None:
        flags.append(f"bits {operand.bits}")
    return f"{text}({', '.join(flags)})" if flags else text


def _parts(parts: list[draft.Part]) -> str:
    return _part(parts[0]) if len(parts) == 1 else f"{{{', '.join(map(_part, parts))}}}"


def _part(part: draft.Part) -> str:
    if not isinstance(part, draft.Lanes):
        return "_" if part is None else spell_value(part)
    return f"{spell_value(part.value)}[{part.first}{f'..{part.last}' * (part.last > part.first)}]"


def _references(*references: draft.Reference) -> str:
    return ", ".join(spell_value(each) if isinstance(each, str) else str(each) for each in references)


def _edge(edge: draft.Edge) -> str:
    arguments = f"({', '.join(map(_parts, edge.arguments))})" if edge.arguments else ""
    options = _frequency(edge.frequency) + _clobbers(edge.clobbers) + " unsplittable" * (not edge.splittable)
    return spell_name(edge.target) + arguments + options


def _edit(edit: draft.Edit) -> str:
    if edit.source is None:
        kind, source = "remat", _part(edit.constant)
    else:
        kind = "spill" if SLOT.match(edit.target) else "reload" if SLOT.match(edit.source) else "copy"
        kind, source = "swap" if edit.swap else kind, spell_name(edit.source)
    return f"{kind} {spell_name(edit.target)} <- {source}" + (
        "" if edit.bits is None else f" bits {edit.bits}"
    )


def _clobbers(registers: list[str]) -> str:
    return f" clobbers({print_list(registers)})" if registers else ""


def _frequency(frequency: float | None) -> str:
    return "" if frequency is None else f" freq {frequency:.15g}"


def _word(word: str) -> str:
    """An opcode or an attribute, quoted where it could be taken for something else."""
    return quoted(word) if word.lower() in _KEYWORDS else spell_name(word)
