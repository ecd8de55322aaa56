"""Constants that take a sequence of instructions, such as `lui` and `addi`, or `auipc` and `ld`.

Each instruction after the first reads nothing but the result of the one before it. So the whole sequence can
run anywhere, in one register. A pc-relative pair is linked by a label, which each copy needs afresh.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from ra_ir.function import Remat
from ra_ir.llvm.mir.syntax import MirBlock, MirInstruction, Reg, spelling
from ra_ir.llvm.read.effects import Constant, Copy, Effect, Effects

_LABEL = "pre-instr-symbol "


def with_sequences(effects: Effects, blocks: Sequence[MirBlock], code: list[list[Effect]]) -> None:
    """Make one constant of each sequence that lies in one block, and whose partial results serve it alone."""
    if not effects.target.sequence_steps:
        return
    bodies = [[each for each in block.instructions if not each.is_debug] for block in blocks]
    mentions = Counter(each.name for body in bodies for one in body for _, each in one.registers())
    for body, its_effects in zip(bodies, code):
        partial: dict[str, tuple[int, Constant]] = {}
        for at, instruction in enumerate(body[: len(its_effects) - 1]):
            source = source_of(effects, instruction)
            earlier, prefix = partial.get(source.name if source else "", (None, None))
            if (made := step(effects, prefix, instruction)) is None:
                continue
            if prefix and earlier is not None:
                its_effects[earlier], its_effects[at] = Copy(prefix.targets), made
            written = instruction.operands[0]
            if isinstance(written, Reg) and written.is_virtual and mentions[written.name] == 2:
                partial[written.name] = at, made


def source_of(effects: Effects, instruction: MirInstruction) -> Reg | None:
    """The register that an instruction would take a partial result from."""
    source = instruction.operands[1] if len(instruction.operands) > 1 else None
    return (
        source
        if isinstance(source, Reg) and source.is_read and effects.registers.is_tracked(source)
        else None
    )


def step(effects: Effects, prefix: Constant | None, instruction: MirInstruction) -> Constant | None:
    """What a step of a sequence makes, where its source register, if it has one, holds `prefix`."""
    if not re.fullmatch(effects.target.sequence_steps, instruction.opcode) or not instruction.operands:
        return None
    written, *rest = instruction.explicit()
    if not (isinstance(written, Reg) and written.is_def and effects.registers.is_tracked(written)):
        return None
    if source_of(effects, instruction) is None:
        return _first(effects, instruction, written)
    if prefix is None or prefix.instruction.memory or any(isinstance(each, Reg) for each in rest[1:]):
        return None
    is_load = "load" in effects.opcode(instruction).traits
    if is_load and not effects.is_invariant(instruction.memory):
        return None
    words, label = list(map(spelling, rest[1:])), _label(prefix.instruction)
    if label and not (words and words[-1].endswith(f" {label}")):
        return None
    if label:
        words.pop()
    elif any("pcrel" in each for each in words):
        return None
    named, remat = effects.registers.named(written), prefix.remat
    remat = replace(
        remat,
        opcode=f"{remat.opcode}+{instruction.opcode}",
        cls=effects.registers.accepted(instruction, 0),
        attributes=(*remat.attributes, *words),
        price=effects.price(remat.cls, remat.length + 1, is_load),
        length=remat.length + 1,
    )
    made = MirInstruction(
        instruction.opcode, instruction.operands, memory=instruction.memory, line=instruction.line
    )
    return Constant(named.variables, remat, made, named.view, (*prefix.earlier, prefix.instruction))


def _first(effects: Effects, instruction: MirInstruction, written: Reg) -> Constant | None:
    """A constant in its own right, or the half of a pc-relative pair that bears the label."""
    if (label := _label(instruction)) is None:
        return effects.constant(instruction)
    words = tuple(map(spelling, instruction.operands[1:]))
    if not any("-hi)" in each for each in words):
        return None
    named = effects.registers.named(written)
    remat = Remat(instruction.opcode, effects.registers.accepted(instruction, 0), words)
    return Constant(
        named.variables, remat, structs.replace(instruction, trailers=(_LABEL + label,)), named.view
    )


def _label(instruction: MirInstruction) -> str | None:
    return next((each.removeprefix(_LABEL) for each in instruction.trailers if each.startswith(_LABEL)), None)


def in_register(constant: Constant, register: Reg, number: int) -> list[MirInstruction]:
    """A sequence that runs in `register`. `number` sets its label apart, unless the plugin names that."""

    def renamed(text: str) -> str:
        return text.replace(label, f"{label[:-1]}_{number}>") if label and label.endswith(">") else text

    label, read = _label(constant.earlier[0]), structs.replace(register, is_def=False)
    copies = []
    for at, each in enumerate((*constant.earlier, constant.instruction)):
        rest = [renamed(one) if isinstance(one, str) else one for one in each.operands[2 if at else 1 :]]
        operands = (register, read, *rest) if at else (register, *rest)
        copies.append(structs.replace(each, operands=operands, trailers=tuple(map(renamed, each.trailers))))
    return copies
