"""The frame that LLVM will build after allocation: what it costs, and where it may stand."""

from ra_ir.function import Frame, Function
from ra_ir.llvm.mir.document import MirFunction
from ra_ir.llvm.mir.syntax import MirBlock, MirInstruction
from ra_ir.llvm.read.control import Control
from ra_ir.llvm.read.shrink_wrapping import BlockFacts, save_points
from ra_ir.llvm.target.function_facts import FunctionFacts


def frame_of(function: Function, mir: MirFunction, control: Control, own: FunctionFacts) -> Frame:
    facts, rules = control.facts, control.facts.target.frame
    bodies = [control.split(block) for block in control.blocks]
    has_calls = any(_is_call(control, each) for body, _ in bodies for each in body)
    has_locals = bool(mir.entries("stack"))
    pointer = facts.units([rules.frame_pointer]) & function.reserved
    has_stack_arguments = any(_passes_on_stack(each) for body, _ in bodies for each in body)
    # Moving the stack pointer takes one instruction in the prologue, and one in the epilogue.
    exits = [bool(ending) and not onward for (_, ending), onward in zip(bodies, control.successors)]
    moves = 0 if rules.has_red_zone and not has_calls else 1 + any(exits)
    may_be_bare = rules.saves_move_stack and not (has_locals or has_stack_arguments)
    length = bool(pointer) + (0 if may_be_bare else moves)
    saved = function.machine.callee_saved - function.unusable

    def block_facts(number: int, block: MirBlock) -> BlockFacts:
        body, terminators = bodies[number]
        needs_frame = (
            block.is_landing_pad
            or block.is_asm_target
            or any(_is_call(control, each) or each.opcode.startswith("ADJCALLSTACK") for each in body)
            or any(map(_names_stack_object, block.instructions))
            or not saved.isdisjoint(function.always_written_in(number))
        )
        if own.stack_accesses is None:
            may_access = any(each.memory or control.has(each, "load") for each in block.instructions)
        else:
            may_access = block.number in own.stack_accesses
        successors, frequency = control.successors[number], function.blocks[number].frequency
        is_indirect = any(control.has(each, "indirect") for each in terminators)
        return BlockFacts(successors, frequency, needs_frame, may_access, exits[number], not is_indirect)

    blocks = [block_facts(*each) for each in enumerate(control.blocks)] if own.shrink_wraps else None
    needed = has_calls or has_locals or bool(pointer)
    adjustment, aligning = (moves, rules.aligning if has_calls else None) if may_be_bare else (0, None)
    points = save_points(blocks) if blocks else ()
    scratch = sum(max(0, int(each.get("size", 0))) for each in mir.entries("stack")) >= rules.scratch_from
    return Frame(
        length, length, needed, pointer, rules.paired, adjustment, aligning, points, scratch, not any(exits)
    )


def _passes_on_stack(instruction: MirInstruction) -> bool:
    return instruction.opcode.startswith("ADJCALLSTACKDOWN") and instruction.explicit()[0] != "0"


def _is_call(control: Control, instruction: MirInstruction) -> bool:
    return not control.facts.masks.keys().isdisjoint(instruction.operands)


def _names_stack_object(instruction: MirInstruction) -> bool:
    named = (each for each in instruction.operands if isinstance(each, str))
    return not instruction.is_debug and any(each.startswith(("%stack.", "%fixed-stack.")) for each in named)
