"""What the frame that `write.frame` adds will cost, for the allocators to weigh. It stands at the entry."""

from ra_ir.assembly.dialects.base import Dialect
from ra_ir.assembly.read.routines import Routine
from ra_ir.assembly.read.stack import ALIGNMENT, Stack
from ra_ir.assembly.read.steps import Step
from ra_ir.function import Frame
from ra_ir.machine import Unit

_MOVES = 2
"""The stack pointer goes down in the prologue, and up in the epilogue."""


def saves_by_pushing(dialect: Dialect, routine: Routine) -> bool:
    """A fragment must first step over the red zone."""
    return bool(dialect.return_address_bytes) and not routine.is_fragment


def declare_frame(
    dialect: Dialect, routine: Routine, stack: Stack, steps: list[Step], reserved: frozenset[Unit]
) -> Frame:
    """`reserved` has the registers that are not allocated, but saved if the routine writes them."""
    saves = reserved & frozenset[Unit]().union(*(step.writes for step in steps))
    if not saves_by_pushing(dialect, routine):
        return Frame(_MOVES, _MOVES, saves=saves, paired=dialect.paired)
    call, pointer = next((step for step in steps if step.is_call), None), dialect.stack_pointer
    if not (stack.keeps_alignment or call):
        return Frame(saves=saves, adjustment=_MOVES)
    if stack.keeps_alignment or (call and stack.before[call][pointer] % ALIGNMENT):
        # An aligning frame wants an odd number of saves, and this one an even number. So one more is
        # declared, which costs nothing, since every allocation has it.
        saves |= {pointer}
    return Frame(needed=True, saves=saves, adjustment=_MOVES, aligning="gpr")
