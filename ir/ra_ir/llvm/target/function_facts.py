"""What LLVM knows of one function's registers, where that differs from function to function.

The reader takes these facts from a `FunctionFacts` alone. `infer_facts` fills one in from the text of MIR, by
the rules in `specs`; the plugin asks LLVM instead.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ra_ir.llvm.mir.frame import Frame
from ra_ir.llvm.target.facts import TargetFacts
from ra_ir.machine import Unit


class EarlyExits(NamedTuple):
    """What it takes to cut a block where an edge leaves it early: at an invoke, or at an `asm goto`."""

    offset: int
    """The rest of a block is numbered this much higher than the block."""
    frame_destroy: str
    """The opcode that follows each call."""
    exception_registers: tuple[str, ...]
    landing_pad_mask: str
    """What the unwinder restores, if that may be less than a call preserves."""


@dataclass(frozen=True)
class FunctionFacts:
    callee_saved: Mapping[Unit, int]
    """The units that the prologue saves and the epilogue restores if they are written, and how many bits."""
    reserved: frozenset[Unit]
    """Beyond those that the target always reserves."""
    slot_alignment: int
    """The most bytes to which a spill slot can be aligned. More would change the frame's registers."""
    class_substitutes: Mapping[str, str]
    """Register classes in the target's tables that stand for another class in this function."""
    frame: Frame | None = None
    """What these facts were inferred from, unless LLVM gave them."""
    early_exits: EarlyExits | None = None
    """Only the plugin can put edits on such edges."""
    shrink_wraps: bool = True
    stack_accesses: frozenset[int] | None = None
    """The blocks that load or store through what may be a pointer into the frame, if LLVM has said so."""


def infer_facts(facts: TargetFacts, frame: Frame) -> FunctionFacts:
    """Raise `Unsupported` for a function whose registers cannot be told from its MIR."""
    target = facts.target
    target.require_features(frame.features)
    if frame.callee_saved is None:
        saved = facts.masks[target.saved_in(frame)]
    else:
        saved = facts.bits_by_unit(frame.callee_saved)
    reserved = facts.units([name for name in target.reserved_in(frame) if f"${name}" in facts.registers])
    substitutes = target.class_substitutes.get(frame.convention, {})
    return FunctionFacts(*own_registers(facts, saved, reserved), frame.slot_alignment, substitutes, frame)


def own_registers(
    facts: TargetFacts, saved: Mapping[Unit, int], reserved: frozenset[Unit]
) -> tuple[dict[Unit, int], frozenset[Unit]]:
    """A function's callee-saved and reserved registers, from LLVM's."""
    if return_address := facts.target.return_address:
        # A return reads this register without naming it, so where nothing saves it, it must be left alone.
        reserved |= facts.units([return_address]) - saved.keys()
    always = facts.machine.reserved
    return {unit: bits for unit, bits in saved.items() if unit not in always}, reserved - always
