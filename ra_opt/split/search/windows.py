"""Which variables to solve anew: those of some blocks, or of some webs, where a solution loses most."""

import heapq
import random
from collections.abc import Iterator

import numpy as np

from ra_ir.function import Function
from ra_opt.solvers.matrix import Flags, Matrix, Reals
from ra_opt.split.model.network import Network


def block_windows(
    matrix: Matrix, function: Function, losses: Reals, size: float, chance: random.Random
) -> Iterator[Flags]:
    """The variables of connected sets of blocks, about `size` at a time, from the blocks that lose most."""
    count = len(function.blocks)
    neighbours: list[list[tuple[float, int]]] = [[] for _ in range(count)]
    for source, block in enumerate(function.blocks):
        for edge in block.edges:
            strength = (1 + edge.frequency) * chance.uniform(0.3, 3)
            neighbours[source].append((-strength, edge.target))
            neighbours[edge.target].append((-strength, source))
    load = np.bincount(matrix.zones + 1, minlength=count + 1)[1:]
    loss = np.bincount(matrix.zones + 1, losses, minlength=count + 1)[1:]
    while loss.sum() > max(1, 0.1 * losses.sum()):
        # The last place stands for the variables that belong to no block.
        window, frontier = np.arange(count + 1) == count, [(0.0, int(loss.argmax()))]
        while frontier and load @ window[:-1] < size:
            if not window[block_number := heapq.heappop(frontier)[1]]:
                window[block_number] = True
                for each in neighbours[block_number]:
                    heapq.heappush(frontier, each)
        loss[window[:-1]] = 0
        yield window[matrix.owners[:, 1:]].all(axis=1) & (matrix.lower < matrix.upper)


def web_windows(
    matrix: Matrix, network: Network, losses: Reals, size: float, chance: random.Random
) -> Iterator[Flags]:
    """The variables of whole webs, about `size` at a time, from the webs that lose most for their size."""
    lanes = matrix.owners[:, 0]
    webs = np.array(network.webs)[lanes]
    load, loss = np.bincount(webs), np.bincount(webs, losses * (lanes >= 0))
    order = np.argsort([-each * chance.uniform(0.5, 2) for each in loss / np.maximum(load, 1)])
    order = order[: 1 + np.searchsorted(np.cumsum(loss[order]), 0.9 * loss.sum())]
    batches = np.cumsum(load[order]) // size
    for batch in np.unique(batches):
        yield (np.isin(webs, order[batches == batch]) | (lanes < 0)) & (matrix.lower < matrix.upper)


def costliest_webs(matrix: Matrix, network: Network, losses: Reals) -> Iterator[Flags]:
    """The variables of one web at a time, of those that lose a notable share."""
    webs = np.array(network.webs)[matrix.items]
    loss = np.bincount(webs, losses * (matrix.items >= 0))
    for web in np.argsort(-loss)[: np.count_nonzero(loss > loss.sum() / 300)]:
        yield (webs == web) & (matrix.lower < matrix.upper)
