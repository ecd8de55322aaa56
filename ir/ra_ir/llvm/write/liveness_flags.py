"""The liveness that LLVM wants written into allocated code: live-ins, and `killed` and `dead` flags.

It is computed from the finished instructions alone. Where a path leaves a live register without a value,
because its lane is undefined there, an `IMPLICIT_DEF` says so.
"""

from msgspec.structs import replace

from ra_ir.llvm.mir.syntax import MirBlock, MirInstruction, Reg
from ra_ir.llvm.read.control import Control
from ra_ir.llvm.read.demand import Demand, DemandStep, Variable, entry_demands, joined, step_back
from ra_ir.llvm.read.registers import Registers
from ra_ir.llvm.target.facts import Register

_LIVENESS = frozenset({"killed", "dead"})
_KILLED, _DEAD = frozenset({"killed"}), frozenset({"dead"})

Operands = list[tuple[int, Reg, Register]]
"""Those of an instruction that matter to allocation, each with its index."""


def mark_liveness(blocks: list[MirBlock], control: Control, registers: Registers) -> None:
    index = {block.number: at for at, block in enumerate(blocks)}
    successors = [[index[number] for number in block.successors or ()] for block in blocks]
    operands = [[_operands(each, registers) for each in block.instructions] for block in blocks]
    steps = [
        [_step(each, own, registers) for each, own in zip(block.instructions, its_operands)]
        for block, its_operands in zip(blocks, operands)
    ]
    entries = entry_demands(steps, successors)
    for block, its_operands, its_steps, following in zip(blocks, operands, steps, successors):
        live, marked = joined(entries, following), []
        for instruction, own, step in zip(block.instructions[::-1], its_operands[::-1], its_steps[::-1]):
            if registers.masks_of(instruction) and not control.has(instruction, "terminator"):
                defined = {unit for _, each, register in own if each.is_def for unit in register.units}
                lost = (live.keys() & step.writes) - defined
                marked += _implicit_defs({unit: live[unit] for unit in lost}, registers)
            marked.append(_marked(instruction, own, step, live))
            step_back(step, live)
        listed = list(zip(block.live_ins, block.live_in_registers()))
        if block is blocks[0]:
            given = registers.facts.units([each.name[1:] for _, each in listed if registers.is_tracked(each)])
            marked += _implicit_defs({unit: live[unit] for unit in live.keys() - given}, registers)
        else:
            block.live_ins = [name for name, each in listed if not registers.is_tracked(each)]
            block.live_ins += _names(live, registers)
        block.instructions = marked[::-1]


def _operands(instruction: MirInstruction, registers: Registers) -> Operands:
    if instruction.is_debug:
        return []
    known = registers.facts.registers
    return [(index, each, known[each.name]) for index, each in registers.tracked(instruction)]


def _names(demand: Demand, registers: Registers) -> list[str]:
    return [registers.facts.covering(int(unit), demand[unit]) for unit in sorted(demand)]


def _implicit_defs(demand: Demand, registers: Registers) -> list[MirInstruction]:
    return [MirInstruction("IMPLICIT_DEF", (Reg(name, True),)) for name in _names(demand, registers)]


def _step(instruction: MirInstruction, operands: Operands, registers: Registers) -> DemandStep:
    writes: list[Variable] = []
    reads: list[tuple[Variable, int]] = []
    for _, operand, (units, view) in operands:
        if operand.is_def:
            writes += units
        elif "undef" not in operand.flags:
            for unit in units:
                reads.append((unit, view.bits))
    for clobbers, _ in registers.masks_of(instruction):
        writes += clobbers
    return DemandStep(writes, reads)


def _marked(instruction: MirInstruction, own: Operands, step: DemandStep, live: Demand) -> MirInstruction:
    operands, killed = list(instruction.operands), set[int]()
    for index, operand, (units, _) in own:
        flags = operand.flags - _LIVENESS
        if operand.is_def:
            if live.keys().isdisjoint(units):
                flags |= _DEAD
        elif "undef" not in flags and not (live.keys() & units).difference(step.writes):
            if killed.isdisjoint(units):  # Later passes expect just one kill.
                flags |= _KILLED
            killed.update(units)
        operands[index] = replace(operand, flags=flags)
    return replace(instruction, operands=tuple(operands))
