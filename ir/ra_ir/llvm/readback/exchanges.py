"""Which use is which, in an instruction that looks the same when two of them have been exchanged.

All readings of an instruction have the same defs, so one run of the checker's data flow settles them all.
"""

from dataclasses import replace

from ra_ir.allocation import Allocation
from ra_ir.check.checker import State, states
from ra_ir.function import UNDEFINED, Function, Instruction
from ra_ir.machine import Location

Readings = dict[tuple[int, int], tuple[tuple[Location, ...], ...]]
"""By block and instruction, the locations that its operands may have instead."""


def with_exchanged_uses(function: Function, allocation: Allocation, readings: Readings) -> Allocation:
    """Each instruction in the first reading in which its uses find their lanes, if there is one."""
    if not readings:
        return allocation
    operands = [list(each.operands) for each in allocation.blocks]
    for block, at, state in states(function, allocation):
        if others := readings.get((block, at)):
            instruction, own = function.blocks[block].instructions[at], operands[block][at]
            operands[block][at] = next(
                (each for each in (own, *others) if _finds(instruction, each, state)), own
            )
    return Allocation(
        tuple(replace(each, operands=tuple(own)) for each, own in zip(allocation.blocks, operands))
    )


def _finds(instruction: Instruction, locations: tuple[Location, ...], state: State) -> bool:
    return all(
        operand.is_def or lane == UNDEFINED or state.get(unit, {}).get(lane, 0) >= operand.cls.bits
        for operand, location in zip(instruction.operands, locations)
        for lane, unit in zip(operand.lanes, location)
    )
