"""A function whose long blocks are cut into chunks, so that a region is always a set of whole chunks."""

import heapq
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, chain, pairwise

from ra_ir.allocation import Allocation, BlockAllocation
from ra_ir.analysis.flow import reverse_postorder
from ra_ir.cost import Prices
from ra_ir.function import Block, Edge, Frame, Function, SavePoint

LONGEST = 16
"""The most instructions in a chunk."""
BORDER = 4
"""The values that are live at the end of a block make a model as large as so many instructions do."""


class Chunks:
    """The blocks of `function` are the chunks. One that its block goes on from has no terminator."""

    def __init__(self, prices: Prices) -> None:
        whole = prices.function
        self._spans = [_spans(len(block.instructions)) for block in whole.blocks]
        self._first = list(accumulate(map(len, self._spans), initial=0))
        self.block_of = [number for number, spans in enumerate(self._spans) for _ in spans]
        chunks: list[Block] = []
        for block, spans in zip(whole.blocks, self._spans):
            edges = tuple(replace(edge, target=self._first[edge.target]) for edge in block.edges)
            for span in spans:
                onwards = edges if span is spans[-1] else (Edge(len(chunks) + 1, (), block.frequency),)
                parameters = () if span.start else block.parameters
                code = block.instructions[span]
                chunks.append(replace(block, instructions=code, edges=onwards, parameters=parameters))
        self.function = replace(whole, blocks=tuple(chunks), frame=whole.frame and self._frame(whole.frame))
        self.prices = replace(prices, function=self.function)
        self.rank = ranks(self.function)

    def _frame(self, frame: Frame) -> Frame:
        def chunks(point: SavePoint) -> SavePoint:
            inside = (chunk for chunk, block in enumerate(self.block_of) if block in point.blocks)
            return SavePoint(self._first[point.block], frozenset(inside))

        return replace(frame, save_points=tuple(map(chunks, frame.save_points)))

    def goes_on(self, chunk: int) -> bool:
        """Whether the next chunk is of the same block."""
        return chunk + 1 < self._first[self.block_of[chunk] + 1]

    def chunk_at(self, block: int, index: int | None) -> int:
        """The chunk that has an instruction of `block`, or with None its edges."""
        spans = self._spans[block]
        later = len(spans) if index is None else bisect_right(spans, index, key=lambda span: span.start)
        return self._first[block] + later - 1

    def size(self, chunk: int) -> int:
        """A measure of the work that a chunk adds to a region, in instructions."""
        return len(self.function.blocks[chunk].instructions) + (0 if self.goes_on(chunk) else BORDER)

    def split(self, allocation: Allocation) -> list[BlockAllocation]:
        return [
            BlockAllocation(
                placed.operands[span], placed.before[span], placed.edges if span is spans[-1] else ((),)
            )
            for placed, spans in zip(allocation.blocks, self._spans)
            for span in spans
        ]

    def join(self, placed: list[BlockAllocation]) -> Allocation:
        """The reverse of `split`. There may be no edit on the edge between two chunks of a block."""
        blocks = []
        for start, stop in pairwise(self._first):
            parts = placed[start:stop]
            operands = tuple(chain.from_iterable(each.operands for each in parts))
            before = tuple(chain.from_iterable(each.before for each in parts))
            blocks.append(BlockAllocation(operands, before, parts[-1].edges))
        return Allocation(tuple(blocks))

    def grow(self, seed: int, size: float, cutoff: float, appeal: Callable[[int], float]) -> set[int]:
        """Connected chunks around `seed`, up to about `size`, each time with the one that is drawn most.

        An edge draws a chunk by its weight, times its share in that chunk's weight, times the `appeal`
        of the chunk. So a dispatch block does not join each of its cases. Growth ends where the draw is below
        `cutoff`, as a share of the seed's weight.
        """
        function, prices = self.function, self.prices
        region: set[int] = set()
        draw: dict[int, float] = {}
        frontier, least = [(0.0, seed)], cutoff * prices.block_weight(seed)
        while frontier and size > 0:
            _, chunk = heapq.heappop(frontier)
            if chunk in region:
                continue
            region.add(chunk)
            size -= self.size(chunk)
            near = [(edge.target, chunk, index) for index, edge in enumerate(function.blocks[chunk].edges)]
            near += [(source, source, index) for source, index in function.predecessors[chunk]]
            for other, source, index in near:
                if other not in region and (factor := appeal(other)):
                    weight = 1 + prices.edge_weight(source, index)
                    share = min(1, weight / (1 + prices.block_weight(other)))
                    draw[other] = draw.get(other, 0) + weight * share * factor
                    if draw[other] >= least:
                        heapq.heappush(frontier, (-draw[other], other))
        return region


def ranks(function: Function) -> dict[int, int]:
    """Each block's place in reverse postorder."""
    order = reverse_postorder([[edge.target for edge in block.edges] for block in function.blocks])
    return {block: rank for rank, block in enumerate(order)}


def _spans(length: int) -> list[slice]:
    count = -(-length // LONGEST)
    return [slice(*each) for each in pairwise(length * part // count for part in range(count + 1))]
