"""One set of operand rules that admits all the forms of an instruction.

Every allocation of a function is also one of its loosened function, and costs no more there. So an argument
that knows nothing of forms gives a true bound when it is applied to that one.
"""

from collections.abc import Sequence
from dataclasses import replace

from ra_ir.function import Function, Instruction, Operand
from ra_ir.machine import RegisterClass


def loosen(function: Function) -> Function:
    """`function` itself, if no instruction has several forms."""
    if not any(each.has_forms for block in function.blocks for each in block.instructions):
        return function
    blocks = (replace(each, instructions=tuple(map(loosened, each.instructions))) for each in function.blocks)
    return replace(function, blocks=tuple(blocks))


def loosened(instruction: Instruction) -> Instruction:
    """With the rules that all its forms have in common."""
    if not instruction.has_forms:
        return instruction
    written, *others = forms = [each.instruction for each in instruction.forms]
    return replace(
        written,
        operands=tuple(map(_operand, zip(*(each.operands for each in forms)))),
        apart=tuple(rule for rule in written.apart if all(rule in each.apart for each in others)),
        stack_sets=tuple(dict.fromkeys(stacked for each in forms for stacked in each.stack_sets)),
    )


def _operand(forms: Sequence[Operand]) -> Operand:
    written = forms[0]
    is_tied_alike = all(each.tied == written.tied for each in forms)
    return replace(
        written,
        cls=_union([each.cls for each in forms]),
        # An early def may overlap whichever use it is tied to.
        early=written.early and is_tied_alike,
        tied=written.tied if is_tied_alike else None,
        stack_price=min((each.stack_price for each in forms if each.stack_price is not None), default=None),
    )


def _union(classes: Sequence[RegisterClass]) -> RegisterClass:
    widest = max(classes, key=lambda each: len(each.starts))
    if all(each.start_set <= widest.start_set for each in classes):
        return widest
    starts = dict.fromkeys(start for each in classes for start in each.starts)
    return replace(
        widest, name=" or ".join(dict.fromkeys(each.name for each in classes)), starts=tuple(starts)
    )
