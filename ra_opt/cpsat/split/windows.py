"""A program too large for one LP, taken a window of blocks at a time, the hottest first.

Each window sees its own variables, and those that share a row with them. The rows that it leaves out are
priced by their multipliers, so that it neither pays nor gains for what happens beyond its border.
"""

import heapq
import random
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ra_ir.cost import Prices
from ra_opt.cpsat.split.matrix import Flags, Integers, Matrix, Reals
from ra_opt.search import Budget


class Windows:
    def __init__(self, matrix: Matrix, prices: Prices, budget: Budget, chance: random.Random) -> None:
        self.matrix, self.prices, self.budget, self.chance = matrix, prices, budget, chance
        self.pattern = abs(matrix.rows).sign()
        blocks = len(prices.function.blocks)
        self.blocks = np.where(matrix.owners[:, 1:] < 0, blocks, matrix.owners[:, 1:])
        """For each variable, the blocks that it touches. One past the last block stands for none."""
        self.load = np.bincount(self.blocks[:, 1], minlength=blocks + 1).tolist()
        self.neighbours: list[list[tuple[int, int]]] = [[] for _ in range(blocks)]
        for source, block in enumerate(prices.function.blocks):
            for edge in block.edges:
                self.neighbours[source].append((edge.frequency, edge.target))
                self.neighbours[edge.target].append((edge.frequency, source))

    def cover(self, size: float, overlapping: bool) -> Iterator[Flags]:
        """Sets of blocks of about `size` variables, grown along the heaviest edges, until each block has been in one."""
        blocks = self.prices.function.blocks
        noise = [self.chance.uniform(0.5, 2) if overlapping else 1 for _ in blocks]
        seeds = sorted(range(len(blocks)), key=lambda block: blocks[block].frequency * noise[block])
        covered = np.zeros(len(blocks) + 1, dtype=bool)
        while seeds:
            window, load, frontier = np.zeros_like(covered), 0, list[tuple[float, int]]()
            while load < size and (frontier or seeds):
                block = heapq.heappop(frontier)[1] if frontier else seeds.pop()
                if window[block] or (covered[block] and not (overlapping and load)):
                    continue
                window[block] = True
                load += self.load[block]
                for frequency, other in self.neighbours[block]:
                    # Blocks that have had their turn are taken again only for the sake of the border.
                    heapq.heappush(frontier, (-frequency * noise[other] / (16 if covered[other] else 1), other))
            if load:
                covered |= window
                yield window

    def _around(self, window: Flags, fixed: Flags) -> tuple[Flags, Flags]:
        """The open variables in and next to a window, and the rows that name no other open variable."""
        inside = window[self.blocks].any(axis=1) & ~fixed
        free = (inside | (self.pattern.T @ (self.pattern @ inside) > 0)) & ~fixed
        return free, (self.pattern @ ~(free | fixed) == 0) & (self.pattern @ free > 0)

    def _priced(self, rows: Flags, duals: Reals) -> Matrix:
        """The program with the rows outside `rows` taken into the objective."""
        return replace(self.matrix, cost=np.rint(self.matrix.reduced_costs(np.where(rows, 0, duals))).astype(np.int64))

    def construct(self, size: float) -> Integers | None:
        """A first solution: each window is solved and then fixed, and colder ones adapt to it."""
        matrix = self.matrix
        values, fixed = matrix.lower.copy(), matrix.lower == matrix.upper
        done = np.zeros(len(self.load), dtype=bool)
        for window in self.cover(size, overlapping=False):
            free, rows = self._around(window, fixed)
            if not self._solve(self._priced(rows, matrix.duals).part(free, values, rows), free, values):
                return None
            done |= window
            fixed |= done[self.blocks].all(axis=1)
        rest = ~fixed
        return values if not rest.any() or self._solve(matrix.part(rest, values), rest, values) else None

    def improve(self, values: Integers, size: float) -> Iterator[Integers]:
        """Solve each window again with all else fixed. Yield the best solution after each."""
        matrix = self.matrix
        for window in self.cover(size, overlapping=True):
            window[-1] = True
            free, trial = window[self.blocks].all(axis=1) & (matrix.lower < matrix.upper), values.copy()
            if self._solve(matrix.part(free, values), free, trial) and matrix.cost @ trial < matrix.cost @ values:
                values = trial
            yield values

    def _solve(self, part: Matrix, free: Flags, values: Integers) -> bool:
        relaxed = part.relax(self.budget)
        found = part.round(relaxed[0], self.budget, 2.0) if relaxed else None
        if found is not None:
            values[free] = found
        return found is not None

    def ascend(self, duals: Reals, size: float) -> Iterator[Reals]:
        """Choose the multipliers of each window's rows anew, which never lowers the bound. Yield them after each."""
        matrix = self.matrix
        for window in self.cover(size, overlapping=True):
            free, rows = self._around(window, matrix.lower == matrix.upper)
            chosen = self._priced(rows, duals)
            part = Matrix(
                chosen.rows[rows][:, free],
                *(chosen.limits[rows], chosen.lower[free], chosen.upper[free], chosen.cost[free]),
                *(chosen.owners[free], duals[rows]),
            )
            if relaxed := part.relax(self.budget):
                duals = duals.copy()
                duals[rows] = relaxed[1]
            yield duals
