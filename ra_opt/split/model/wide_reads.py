"""What a lane pays for being read in full, where the relaxation lets its low bits survive partial clobbers.

`sharing.weaken` narrows such a lane, which alone would let a copy that is cut short serve every use. So each
of its points also says whether some register holds it *intact*. That comes about only by a reload, ends at a
clobber that spares no register in full, and is needed by each use that reads more than a clobber spares.
"""

from collections.abc import Mapping
from dataclasses import replace

from ra_ir.allocation import Allocation, Edit
from ra_ir.function import Function, Lane
from ra_ir.machine import WHOLE
from ra_opt.solvers.program import ONE, ZERO, Variable
from ra_opt.split.model.network import Network, ProgramPoint, Segment
from ra_opt.split.model.relaxation import Relaxation


def add_wide_reads(model: Relaxation, true_bits: Mapping[Lane, int]) -> None:
    network, program = model.network, model.program
    instructions = (each for block in network.function.blocks for each in block.instructions)
    spared = max((each.partial_clobber.bits for each in instructions if each.partial_clobber), default=0)
    intact: dict[ProgramPoint, Variable] = {}
    for lane, bits in true_bits.items():
        for point in network.points_of[lane] if bits > spared and model.may_use_stack(lane) else ():
            model.focus(point)
            intact[point] = program.variable()
            for each in point.requirements:
                if not point.is_def and each.operand.cls.bits > spared:
                    program.at_most([ONE], [intact[point], model.operand_on_stack(each)])
    for start, before in intact.items():
        if (instruction := network.instruction_of(start)) and network.is_read(start.block, start.instant):
            destroyed = network.mask(instruction.destroys(true_bits[start.lane]))
            before = before if network.bank_units[start.bank.name] & ~destroyed else ZERO
        for segment in start.outward:
            if ends := [intact[end] for end in segment.ends if end in intact and not end.is_def]:
                plus, minus = _reloads(model, segment)
                for after in ends:
                    program.at_most([after, *minus], [before, *plus])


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


def safely_narrowed(network: Network, function: Function, weaker: Function) -> Function:
    """`function` with a value as narrow as in `weaker`, if its web has no wide read after a partial clobber.

    An allocation of the result is one of the function of `network`, once it is given `whole_moves`.
    """
    spared, pending = WHOLE, []
    for point in network.points:
        instruction = network.instruction_of(point)
        if instruction and instruction.partial_clobber and not point.is_def:
            spared = min(spared, instruction.partial_clobber.bits)
            pending.append(point)
    reached: set[ProgramPoint] = set()
    while pending:
        ends = {end for segment in pending.pop().outward for end in segment.ends if not end.is_def} - reached
        reached |= ends
        pending += ends
    unsafe = {
        network.webs[point.lane]
        for point in reached
        for each in point.requirements
        if min(each.operand.cls.bits, function.value_of[point.lane].bits) > spared
    }
    values = (
        weak if not real.remat and unsafe.isdisjoint(network.webs[lane] for lane in real.lanes) else real
        for real, weak in zip(function.values, weaker.values)
    )
    return replace(function, values=tuple(values))


def whole_moves(allocation: Allocation) -> Allocation:
    def whole(places: tuple[tuple[Edit, ...], ...]) -> tuple[tuple[Edit, ...], ...]:
        return tuple(tuple(replace(edit, bits=WHOLE) for edit in edits) for edits in places)

    blocks = (replace(each, before=whole(each.before), edges=whole(each.edges)) for each in allocation.blocks)
    return Allocation(tuple(blocks))
