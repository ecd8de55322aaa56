"""Which web to spill when every one that is left is significant."""

from collections import Counter
from collections.abc import Collection
from enum import StrEnum
from math import inf
from sys import float_info

from ra_heuristic.problem import Problem
from ra_heuristic.webs import Web
from ra_ir.flow import Flow


class SpillChoice(StrEnum):
    ANY = "any"
    """The first web that can be spilled."""
    USES = "uses"
    """The fewest defs and uses for each neighbour."""
    LOOPS = "loops"
    """The same, where each def and use counts 10 to the power of its loop depth."""
    FREQUENCY = "frequency"
    """The least cost for each neighbour, by the machine's prices and the blocks' frequencies."""


class SpillRanks:
    """Ranks the webs of one round. Last come the temporaries of earlier spills, and what cannot be spilled."""

    def __init__(
        self, problem: Problem, choice: SpillChoice, spilled: Collection[int], temporaries: Collection[int]
    ) -> None:
        self.problem, self.choice, self.spilled, self.temporaries = problem, choice, spilled, temporaries
        self.depth: Counter[int] = Counter()
        if choice is SpillChoice.LOOPS and problem.graph.prices:
            for body in Flow(problem.graph.prices.function).loops().values():
                self.depth.update(body)
        self.costs: dict[tuple[int, int], float] = {}

    def __call__(self, web: Web, squeeze: int) -> float:
        key = next(iter(web)), len(web)
        if key not in self.costs:
            self.costs[key] = self.cost(web)
        return self.costs[key] / squeeze

    def cost(self, web: Web) -> float:
        problem = self.problem
        homes = [node for node in web if problem.refuge[node] is not None]
        if not homes:
            return inf
        if any(node in self.temporaries for node in homes):
            return float_info.max
        if self.choice is SpillChoice.FREQUENCY:
            return problem.spill_cost(web, self.spilled)
        if self.choice is SpillChoice.ANY:
            return 0
        gaps = [
            affinity.gap
            for home in homes
            for affinity, other, _ in problem.partners(home)
            if other not in web or not problem.is_home[other]
        ]
        depths = (0 if gap is None else self.depth[problem.graph.gaps[gap].block] for gap in gaps)
        # Nests too deep for a float all count alike.
        return max(1.0, sum(10.0 ** min(depth, 100) for depth in depths))
