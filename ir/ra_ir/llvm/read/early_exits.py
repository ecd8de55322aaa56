"""Cuts each block that an edge leaves before its end: at an invoke, or at an `asm goto`.

In the IR, edges leave only from the end of a block. So the block ends with that instruction, and the rest of
it becomes a block of its own. The call of an invoke also defines the registers that bring the exception, and
preserves only what the unwinder restores. A landing pad's label is left out, as no edit may come before it.
"""

from msgspec.structs import replace

from ra_ir.errors import Unsupported
from ra_ir.llvm.mir.syntax import CERTAIN, IMPLICIT, MirBlock, MirInstruction, MirOperand, Reg
from ra_ir.llvm.target.facts import TargetFacts
from ra_ir.llvm.target.function_facts import EarlyExits

_LABEL = "EH_LABEL"


def cut_at_exits(blocks: list[MirBlock], facts: TargetFacts, exits: EarlyExits) -> dict[int, int | None]:
    """Cut `blocks` in place. Give the line of each invoke or `asm goto`, by the number of its block."""
    pads, numbers = {each.number for each in blocks if each.is_landing_pad}, {each.number for each in blocks}
    cut, lines = [], {}
    for block, following in zip(blocks, (*blocks[1:], None)):
        cut.append(block)
        code, successors = block.instructions, block.successors or {}
        if block.number in pads and (not code or code.pop(0).opcode != _LABEL):
            raise Unsupported(f"the landing pad bb.{block.number} does not begin with its label")
        if early := pads & successors.keys():
            at, end = _end_at_invoke(block, facts, exits)
        elif gotos := [at for at, each in enumerate(code) if each.opcode == "INLINEASM_BR"]:
            at, end, early = gotos[0], gotos[0] + 1, set(code[gotos[0]].targets())
        if not early:
            continue
        lines[block.number] = code[at].line
        if (number := block.number + exits.offset) in numbers:
            continue  # An allocation of ra-opt's has really been cut here.
        reached = {target for each in code[end:] for target in each.targets()}
        if following and "barrier" not in facts.opcodes[code[-1].opcode].traits:
            reached.add(following.number)
        late = {to: weight for to, weight in successors.items() if to not in early or to in reached - pads}
        total = sum(max(weight, 1) for weight in late.values())
        onward = {to: max(weight, 1) * CERTAIN // total for to, weight in late.items()}
        cut.append(
            MirBlock(number, f"bb.{number}", onward, block.live_ins, code[end:], block.line, is_rest=True)
        )
        leaving = {to: 0 if to in late else weight for to, weight in successors.items() if to in early}
        block.successors = {number: max(CERTAIN - sum(leaving.values()), 0)} | leaving
        block.instructions = code[:end]
    blocks[:] = cut
    return lines


def _end_at_invoke(block: MirBlock, facts: TargetFacts, exits: EarlyExits) -> tuple[int, int]:
    """Bring the end of the call's frame, and the label that ends the invoke, up to the call.

    Give the position of the call, and that after the label.
    """
    code = block.instructions
    label = max((at for at, each in enumerate(code) if each.opcode == _LABEL), default=0)
    calls = [at for at in range(label) if not facts.masks.keys().isdisjoint(code[at].operands)]
    if not (calls := calls or [at for at in range(label) if code[at].opcode == "INLINEASM"]):
        raise Unsupported(f"bb.{block.number} leads to a landing pad, but has no call that could throw")
    call = calls[-1]
    code[call] = _unwinding(code[call], facts, exits)
    ending = [at for at in range(call, label) if code[at].opcode == exits.frame_destroy][:1]
    for to, at in enumerate((*ending, label), call + 1):
        code.insert(to, code.pop(at))
    return call, call + len(ending) + 2


def _unwinding(call: MirInstruction, facts: TargetFacts, exits: EarlyExits) -> MirInstruction:
    units = {unit for name in exits.exception_registers for unit in facts.registers[name].units}

    def changed(operand: MirOperand) -> MirOperand:
        if isinstance(operand, str):
            return _narrowed(operand, facts, exits.landing_pad_mask) if operand in facts.masks else operand
        register = facts.registers.get(operand.name)
        return (
            replace(operand, flags=operand.flags - {"dead"})
            if register and register.units[0] in units
            else operand
        )

    operands = tuple(map(changed, call.operands))
    defined = {each.name for _, each in call.registers() if each.is_def}
    added = (Reg(name, True, IMPLICIT) for name in exits.exception_registers if name not in defined)
    return replace(call, operands=(*operands, *added))


def _narrowed(mask: str, facts: TargetFacts, unwinder: str) -> str:
    """The one of two masks that preserves no more than the other."""
    if not unwinder:
        return mask
    for one, other in (mask, unwinder), (unwinder, mask):
        if all(bits <= facts.masks[other].get(unit, 0) for unit, bits in facts.masks[one].items()):
            return one
    raise Unsupported("it invokes a function that preserves other registers than the unwinder does")
