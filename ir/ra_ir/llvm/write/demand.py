"""The demand for each register unit and stack slot, all through an allocated function."""

from collections.abc import Iterator
from typing import NamedTuple

from ra_ir.allocation import Allocation, Edit
from ra_ir.check.rules import form_taken
from ra_ir.function import UNDEFINED, Operand
from ra_ir.llvm.read.commuting import exchanged
from ra_ir.llvm.read.demand import Demand, DemandStep, Variable, entry_demands, joined, step_back
from ra_ir.llvm.read.reader import LiftedFunction, Origin
from ra_ir.llvm.target.facts import Fold
from ra_ir.machine import Location, on_stack


class CodePoint(NamedTuple):
    """An instruction, or an edit before one or on an edge."""

    block: int
    is_edge: bool
    at: int
    """The index of the instruction or the edge."""
    edit: Edit | None


class InForm(NamedTuple):
    """An instruction in the form that it takes. Its operands are in the order of the origin's accesses."""

    origin: Origin
    operands: tuple[Operand, ...]
    locations: tuple[Location, ...]
    is_untied: bool


def in_form(lifted: LiftedFunction, block: int, at: int, locations: tuple[Location, ...]) -> InForm:
    origin, instruction = lifted.origins[block][at], lifted.function.blocks[block].instructions[at]
    form = form_taken(lifted.function, instruction, locations)
    if (pair := form.exchanged) is None:
        return InForm(origin, instruction.operands, locations, form.is_untied)
    return InForm(
        origin.commuted[pair],
        exchanged(instruction.operands, pair),
        exchanged(locations, pair),
        form.is_untied,
    )


def fold_taken(origin: Origin, locations: tuple[Location, ...]) -> Fold | None:
    """That of the first form that has one for the operands on the stack."""
    stacked = frozenset(index for index, each in enumerate(locations) if on_stack(each))
    if not stacked or stacked in origin.folds:
        return origin.folds.get(stacked)
    others = (fold_taken(other, exchanged(locations, pair)) for pair, other in origin.commuted.items())
    return next(filter(None, others), None)


def backwards(
    lifted: LiftedFunction, allocation: Allocation, as_named: bool = False
) -> Iterator[tuple[CodePoint, Demand]]:
    """Each point, last first within its block or edge, with the demand after it in a dict that is reused.

    With `as_named`, a use demands all of the register that it names, also the bits that are known to be zero.
    """
    segments: list[list[CodePoint]] = []
    for block, placed in enumerate(allocation.blocks):
        pairs = ((at, edit) for at, edits in enumerate(placed.before) for edit in (*edits, None))
        segments.append([CodePoint(block, False, at, edit) for at, edit in pairs])
    successors = [list(each) for each in lifted.control.successors]
    for block, placed in enumerate(allocation.blocks):
        for at, edits in enumerate(placed.edges):
            if edits:
                successors.append([successors[block][at]])
                successors[block][at] = len(segments)
                segments.append([CodePoint(block, True, at, edit) for edit in edits])
    steps = [[_step(lifted, allocation, point, as_named) for point in segment] for segment in segments]
    entries = entry_demands(steps, successors)
    for segment, its_steps, following in zip(segments, steps, successors):
        demand = joined(entries, following)
        for point, step in zip(reversed(segment), reversed(its_steps)):
            yield point, demand
            step_back(step, demand)


def _step(lifted: LiftedFunction, allocation: Allocation, point: CodePoint, as_named: bool) -> DemandStep:
    if point.edit:
        return DemandStep(point.edit.target, (), list(zip(point.edit.target, point.edit.source)))
    function = lifted.function
    instruction = function.blocks[point.block].instructions[point.at]
    locations = allocation.blocks[point.block].operands[point.at]
    origin = lifted.origins[point.block][point.at]
    fold = fold_taken(origin, locations)
    writes: list[Variable] = list(instruction.clobbers)
    reads: list[tuple[Variable, int]] = []
    for operand, location in zip(instruction.operands, locations):
        if operand.is_def:
            writes += location
        elif fold and on_stack(location):
            reads.append((location[0], fold.bits))
        else:
            pairs = ((unit, lane) for unit, lane in zip(location, operand.lanes) if lane != UNDEFINED)
            reads += [(unit, min(operand.cls.bits, function.value_of[lane].bits)) for unit, lane in pairs]
    for access, location in zip(origin.operation.accesses, locations) if as_named else ():
        reads += [] if access.is_def else [(unit, access.view.bits) for unit in location]
    return DemandStep(writes, reads)
