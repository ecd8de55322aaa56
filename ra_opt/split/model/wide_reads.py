"""What a lane pays for being read in full, where the relaxation lets its low bits survive partial clobbers.

`sharing.weaken` narrows such a lane, which alone would let a copy that is cut short serve every use. So each
of its points also says whether some register holds it *intact*. That comes about only by a reload, ends at a
clobber that spares no register in full, and is needed by each use that reads more than a clobber spares.

That relaxes the function. Further rows restrict it instead, so that a solution stands for an allocation: all
registers of an intact lane are intact, and so is every slot.
"""

from collections.abc import Mapping
from dataclasses import replace

from ra_ir.allocation import Allocation, Edit
from ra_ir.function import UNDEFINED, Function, Lane, Value
from ra_ir.machine import WHOLE
from ra_opt.solvers.program import ONE, ZERO, Variable
from ra_opt.split.model.network import ProgramPoint, Segment
from ra_opt.split.model.relaxation import Relaxation


def add_wide_reads(model: Relaxation, true_bits: Mapping[Lane, int], restrict: bool) -> None:
    network, program = model.network, model.program
    instructions = (each for block in network.function.blocks for each in block.instructions)
    spared = max((each.partial_clobber.bits for each in instructions if each.partial_clobber), default=0)
    intact: dict[ProgramPoint, Variable] = {}
    for lane, bits in true_bits.items():
        for point in (
            network.points_of[lane] if bits > spared and (restrict or model.may_use_stack(lane)) else ()
        ):
            model.focus(point)
            intact[point] = program.variable()
            for each in point.requirements:
                if not point.is_def and each.operand.cls.bits > spared:
                    program.at_most([ONE], [intact[point], model.operand_on_stack(each)])

    def demanded(end: ProgramPoint) -> Variable:
        is_wide = end.lane != UNDEFINED and network.function.value_of[end.lane].bits > spared
        return intact.get(end, ONE if is_wide else ZERO)

    for start, before in intact.items():
        after = before
        if (instruction := network.instruction_of(start)) and network.is_read(start.block, start.instant):
            destroyed = network.mask(instruction.destroys(true_bits[start.lane]))
            after = before if network.bank_units[start.bank.name] & ~destroyed else ZERO
        for segment in start.outward:
            if restrict:
                _restrict(model, segment, before, after, list(map(demanded, segment.ends)))
            elif ends := [intact[end] for end in segment.ends if end in intact and not end.is_def]:
                plus, minus = _reloads(model, segment)
                for end in ends:
                    program.at_most([end, *minus], [after, *plus])


def _restrict(
    model: Relaxation, segment: Segment, before: Variable, after: Variable, ends: list[Variable]
) -> None:
    """The lane is intact `before` and `after` any clobber at the start, and at the `ends`, as those say."""
    program, across = model.program, model.across[segment]
    program.only_if([across.spills], [], [before])
    for end, intact in zip(segment.ends, ends):
        if end.is_def:
            continue
        # Between neighbouring instants, register assignment would take a reload for a register that is kept.
        kept = [across.stays if segment.instants else ONE, *(each.copies for each in across.holds)]
        for each in kept:
            most = program.upper[each]
            program.at_most([each, *[intact] * most], [after] * most, most)


def _reloads(model: Relaxation, segment: Segment) -> tuple[list[Variable], list[Variable]]:
    """The reloads that a segment pays for, with one more that it may make while the lane stays."""
    if segment.weight is None:
        return [], []
    assert segment.start is not None
    program, rates, (plus, minus) = model.program, model.rates(segment.lane), model.reloads[segment]
    model.focus(segment)
    write = int(segment.weight * rates.write)
    again, unseen = program.variable(1, int(segment.weight * rates.fetch) - write), program.variable(1, write)
    model.unseen_writes[segment].append(unseen)
    counts, held = model.writes(segment)
    program.at_most([again, *held], [unseen, *counts])
    program.at_most([again], [model.state[segment.start].stacked, model.across[segment].spills])
    return [*plus, again], minus


def narrowed_for_reloads(function: Function, weaker: Function) -> Function:
    """`function` with values as narrow as in `weaker`, where only a reload can make them intact again."""
    instructions = [each for block in function.blocks for each in block.instructions if each.partial_clobber]

    def can_survive(value: Value) -> bool:
        usable = set(value.bank.units) - function.unusable
        return any(not usable <= each.destroys(value.bits) for each in instructions)

    pairs = zip(function.values, weaker.values)
    values = (
        real if real.bits == weak.bits or real.remat or can_survive(real) else weak for real, weak in pairs
    )
    return replace(function, values=tuple(values))


def whole_moves(allocation: Allocation) -> Allocation:
    def whole(places: tuple[tuple[Edit, ...], ...]) -> tuple[tuple[Edit, ...], ...]:
        return tuple(tuple(replace(edit, bits=WHOLE) for edit in edits) for edits in places)

    blocks = (replace(each, before=whole(each.before), edges=whole(each.edges)) for each in allocation.blocks)
    return Allocation(tuple(blocks))
