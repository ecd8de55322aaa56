"""From a colouring of a function's graph to its allocation."""

from dataclasses import dataclass
from functools import cached_property

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.checkpoint import Checkpoint, carry_on
from ra_ir.fixed_slots import fix_slots
from ra_ir.graph import NOWHERE, Affinity, Colouring, Graph, ParallelCopy
from ra_ir.machine import STACK, EditKind, Unit
from ra_ir.sequencer import Sequencer, Transfer


def realise(graph: Graph, colouring: Colouring, checkpoint: Checkpoint = carry_on) -> Allocation:
    """Raises `GaveUp` if some parallel copy needs scratch space that the machine lacks."""
    assert graph.prices is not None
    blocks = graph.prices.function.blocks
    before: list[list[tuple[Edit, ...]]] = [[() for _ in block.instructions] for block in blocks]
    edges: list[list[tuple[Edit, ...]]] = [[() for _ in block.edges] for block in blocks]
    for copy, edits in zip(graph.parallel_copies, sequence_copies(graph, colouring, checkpoint)):
        (edges if copy.on_edge else before)[copy.block][copy.index] += tuple(edits)
    locations = [node.location(start) for node, start in zip(graph.nodes, colouring)]
    placed = []
    for number, instructions in enumerate(graph.operands):
        operands = (tuple(map(locations.__getitem__, each)) for each in instructions)
        placed.append(BlockAllocation(tuple(operands), tuple(before[number]), tuple(edges[number])))
    return fix_slots(graph.prices, Allocation(tuple(placed)))


def sequence_copies(
    graph: Graph, colouring: Colouring, checkpoint: Checkpoint = carry_on
) -> list[list[Edit]]:
    """The edits of each parallel copy."""
    assert graph.prices is not None
    sequencer = Sequencer(graph.prices, graph.units_held(range(len(graph.nodes)), colouring))
    found: list[list[Edit]] = []
    for copy in graph.parallel_copies:
        checkpoint()
        if all(_stays(graph.affinities[number], colouring) for number in copy.affinities):
            found.append([])
        else:
            transfers = copy_transfers(graph, copy, colouring)
            found.append(sequencer.sequence(transfers, _Held(graph, copy, colouring), copy.weight))
    return found


def _stays(affinity: Affinity, colouring: Colouring) -> bool:
    """True only if the affinity needs no move."""
    end = colouring[affinity.target]
    return end == NOWHERE or (
        affinity.source is not None and colouring[affinity.source] == end and not affinity.difference
    )


@dataclass
class _Held:
    """The units that hold something after a parallel copy. Few copies need scratch space, and so ask."""

    graph: Graph
    copy: ParallelCopy
    colouring: Colouring

    def __contains__(self, unit: object) -> bool:
        return unit in self.units

    @cached_property
    def units(self) -> set[Unit]:
        return self.graph.units_held(self.copy.live, self.colouring)


def copy_transfers(graph: Graph, copy: ParallelCopy, colouring: Colouring) -> list[Transfer]:
    transfers = []
    for number in copy.affinities:
        affinity = graph.affinities[number]
        source, target = affinity.source, affinity.target
        start, end = affinity.starts_in(colouring)
        if end == NOWHERE:
            continue
        lanes = graph.nodes[target if source is None else source].lanes
        for step in range(affinity.width):
            to = graph.shifted(target, end, affinity.target_offset + step)
            origin = None if start == NOWHERE else graph.shifted(target, start, affinity.source_offset + step)
            lane = lanes[affinity.source_offset + step]
            if lane in graph.constants and origin != to and _remat_costs_a_copy(graph, lane, origin, to):
                origin = None
            transfers.append(Transfer(to, origin, graph.constants.get(lane, lane), number))
    return transfers


def _remat_costs_a_copy(graph: Graph, lane: int, origin: Unit | None, target: Unit) -> bool:
    """Whether a constant can be made afresh for just what a copy costs. That waits on no other move."""
    prices, constant = graph.prices, graph.constants[lane]
    assert prices is not None
    value = prices.function.value_of[constant]
    if origin is None or origin >= STACK or value.remat is None or value.remat.clobbers:
        return False
    return target in value.remat.cls.starts and prices.remat(constant) == prices.move(
        EditKind.COPY, value.bank
    )
