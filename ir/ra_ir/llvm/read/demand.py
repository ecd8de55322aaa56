"""Demanded bits: how many low bits of each variable some later use may read.

A variable is anything that holds one lane: a virtual register, a unit or a stack slot. It is live where
its demand is not 0. A move passes the demand for its target on to its source, so a dead move reads nothing.
"""

from collections.abc import Sequence

from msgspec import Struct

from ra_ir.analysis.flow import reverse_postorder
from ra_ir.machine import WHOLE

Variable = int | str
Demand = dict[Variable, int]


class DemandStep(Struct, frozen=True, gc=False):
    """Everything is read before anything is written."""

    writes: Sequence[Variable] = ()
    reads: Sequence[tuple[Variable, int]] = ()
    moves: Sequence[tuple[Variable, Variable]] = ()
    """Each is a target, which is also among the writes, and its source."""
    move_bits: int = WHOLE


def step_back(step: DemandStep, demand: Demand) -> None:
    """Turn the demand after `step` into the demand before it."""
    reads = step.reads
    if step.moves:
        passed = [(source, min(demand[to], step.move_bits)) for to, source in step.moves if to in demand]
        reads = [*reads, *passed]
    for variable in step.writes:
        if variable in demand:
            del demand[variable]
    for variable, bits in reads:
        if demand.get(variable, 0) < bits:
            demand[variable] = bits


def joined(demands: Sequence[Demand], blocks: Sequence[int]) -> Demand:
    """The demand before a branch to any of `blocks`."""
    total: Demand = dict(demands[blocks[0]]) if blocks else {}
    for block in blocks[1:]:
        for variable, bits in demands[block].items() - total.items():
            total[variable] = max(bits, total.get(variable, 0))
    return total


def entry_demands(steps: Sequence[Sequence[DemandStep]], successors: Sequence[Sequence[int]]) -> list[Demand]:
    """The demand at the start of each block."""
    demands: list[Demand] = [{} for _ in steps]
    predecessors: list[list[int]] = [[] for _ in steps]
    for block, following in enumerate(successors):
        for each in following:
            predecessors[each].append(block)
    order = reverse_postorder(successors)[::-1]
    stale = set(order)
    while stale:
        for block in order:
            if block in stale:
                stale.remove(block)
                demand = joined(demands, successors[block])
                for step in reversed(steps[block]):
                    step_back(step, demand)
                if demand != demands[block]:
                    demands[block] = demand
                    stale.update(predecessors[block])
        stale.intersection_update(order)
    return demands


def written_demands(
    steps: Sequence[Sequence[DemandStep]], successors: Sequence[Sequence[int]], entries: Sequence[Demand]
) -> list[list[Demand]]:
    """For each step of each block, the demand for what it writes."""
    found = []
    for block, following in zip(steps, successors):
        demand, written = joined(entries, following), []
        for step in reversed(block):
            written.append({variable: demand[variable] for variable in step.writes if variable in demand})
            step_back(step, demand)
        found.append(written[::-1])
    return found
