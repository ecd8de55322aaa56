"""How many copies of a lane, in one pool or on the stack, can be of use at a program point.

A segment with several ends takes a copy for each, and an allocation may have made them all long before, where
it was cheap. A range that repeats a lane reads several at once. Drop from any allocation the copies that
nothing takes or reads, and what is left is within these limits: a loop needs at most a stock for one trip
round it, since it must make up each time for what it hands out.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from graphlib import TopologicalSorter

from ra_ir.masks import Mask
from ra_opt.solvers.components import components
from ra_opt.split.model.network import Network, ProgramPoint, Segment
from ra_opt.split.model.pools import Pools
from ra_opt.split.model.refinement import Refinement

MANY = 64
"""More copies than one lane has any use for at once."""


def repeats(point: ProgramPoint) -> int:
    """The most registers from which one use reads the lane."""
    operands = (each.operand for each in point.requirements if each.operand.stack_price is None)
    return 1 if point.is_def else max((each.lanes.count(point.lane) for each in operands), default=1)


def useful_copies(network: Network, refinement: Refinement) -> dict[ProgramPoint, int]:
    """The limit of each point where it is above 1. The units that an interference cut follows count too."""
    forks = [segment.start for segment in network.segments if segment.start and len(segment.ends) > 1]
    repeated = [each for each in network.points if repeats(each) > 1] if network.function.has_ranges else []
    copies = _taken(_upstream([*forks, *repeated]))
    for cut in refinement.interference_cuts.values():
        for point in _upstream(point for lane in cut.lanes for point in network.points_of[lane]):
            copies[point] = min(MANY, copies.get(point, 1) + cut.anchors.total())
    return copies


def finer_pools(
    counted: Collection[ProgramPoint], pools: Pools, refinement: Refinement
) -> dict[ProgramPoint, set[Mask]]:
    """For `counted` points, the pools further on into which one of their own may be divided.

    A limit holds for registers that no later point tells apart. So a pool has it once for each such part.
    """
    found: dict[ProgramPoint, set[Mask]] = defaultdict(set)
    pending = [
        (point, set(pools.at[end]))
        for point in counted
        for segment in point.outward
        for end in segment.ends
        if pools.at[end] != pools.at[point]
        and any(sum(bool(own & each) for each in pools.at[end]) > 1 for own in pools.at[point])
    ]
    for cut in refinement.interference_cuts.values():
        # A cut follows registers from each pool of an anchor.
        anchors = (pools.network.entry_point(lane, cut.block) for lane in cut.anchors)
        sets = {pool for anchor in anchors for pool in pools.at[anchor]}
        pending += ((point, sets) for lane in cut.lanes for point in pools.network.points_of[lane])
    while pending:
        point, sets = pending.pop()
        if not point.is_def and not sets <= found[point]:
            found[point] |= sets
            pending += ((segment.start, sets) for segment in point.inward if segment.start)
    return found


def _upstream(points: Iterable[ProgramPoint]) -> dict[ProgramPoint, int]:
    """`points` and all that lead to them, numbered."""
    found: dict[ProgramPoint, int] = {}
    pending = list(points)
    while pending:
        if (point := pending.pop()) not in found:
            found[point] = len(found)
            pending += (segment.start for segment in point.inward if segment.start)
    return found


def _taken(numbers: dict[ProgramPoint, int]) -> dict[ProgramPoint, int]:
    arcs = [
        (numbers[segment.start], at) for end, at in numbers.items() for segment in end.inward if segment.start
    ]
    labels = components(len(numbers), [each[0] for each in arcs], [each[1] for each in arcs], "strong")
    count = len(set(labels.tolist()))
    loop_of: dict[ProgramPoint, int] = dict(zip(numbers, labels.tolist()))
    segments: list[list[Segment]] = [[] for _ in range(count)]
    read = [1] * count
    for point, loop in loop_of.items():
        segments[loop] += point.outward
        read[loop] = max(read[loop], repeats(point))
    later = {
        loop: {loop_of.get(end, loop) for segment in segments[loop] for end in segment.ends} - {loop}
        for loop in range(count)
    }
    needed: dict[int, int] = {}
    for loop in TopologicalSorter(later).static_order():
        stock, on_leaving = 0, read[loop]
        for segment in segments[loop]:
            onward = [
                needed[loop_of[end]] if end in loop_of else 1
                for end in segment.ends
                if loop_of.get(end) != loop
            ]
            if len(onward) == len(segment.ends):
                on_leaving = max(on_leaving, sum(onward))
            else:
                stock += sum(onward) if len(onward) + 1 == len(segment.ends) else MANY
        needed[loop] = min(MANY, stock + on_leaving)
    return {point: needed[loop] for point, loop in loop_of.items()}
