"""A bound within seconds at any size: those of disjoint regions, and the counting bound of what is left.

They add up because the cost is partitioned. A region gets the part of its weights above some level, and the
counting bound gets all other weight, and the prices of the registers.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ra_ir.analysis.liveness import Liveness
from ra_ir.analysis.normal_form import partly_undefined
from ra_ir.cost import charges
from ra_opt.counting import counting_bound
from ra_opt.search import Focus, Search
from ra_opt.split.regions.chunks import Chunks
from ra_opt.split.regions.excerpt import PartPrices, solve
from ra_opt.split.regions.free_borders import FreeBorders

SIZE = 120
"""Of a region, in instructions."""
CUTOFF = 0.06
"""A region takes in no chunk that is colder than about this share of its first."""
SOLVING = 0.3
"""The most seconds that a region gets."""
PATIENCE = 5
"""After so many regions in a row that were no better than counting, the rest are not tried."""
CUTTING = 1e-4
"""The seconds for each instruction that it takes to cut a region out."""
COUNTING = 2e-5
"""The same for the counting bound."""
PREPARING = 2e-5
"""The same to find the regions."""


def quick_bound(search: Search, optimise: Callable[[Search], None], seconds: float) -> None:
    """Raise the search's bound, in about `seconds`. `optimise` bounds a small function.

    A search that has no bound yet gets the counting bound, however short the time is.
    """
    budget, size = search.budget, search.prices.function.size
    with budget.holding_back(max(0, budget.remaining - seconds)):
        if not search.bound:
            budget.charge(COUNTING * size)
            search.raise_bound(counting_bound(search.prices))
        # Without a stack, the borders cannot be set free.
        if (
            search.prices.stack_slots == 0
            or search.finished
            or budget.remaining < (PREPARING + COUNTING) * size
        ):
            return
        budget.charge((PREPARING + COUNTING) * size)
        partition, failures = _Partition(search, optimise), 0
        with budget.holding_back(COUNTING * size):
            for region in partition.regions():
                failures = 0 if partition.add(region) else failures + 1
                if search.finished or failures == PATIENCE:
                    break
        if partition.taken:
            linear, excess = partition.chunks.prices.linearised()
            rest = replace(partition.rest(), registers=linear.unit_costs)
            search.raise_bound(partition.bound + max(0, counting_bound(rest) - excess))


class _Partition:
    def __init__(self, search: Search, optimise: Callable[[Search], None]) -> None:
        self.search, self.optimise = search, optimise
        self.chunks = chunks = Chunks(search.prices)
        self.liveness, self.sharing = Liveness(chunks.function), partly_undefined(chunks.function)
        self.weights = [chunks.prices.block_weight(chunk) for chunk in range(len(chunks.block_of))]
        # Where loops hold most of the weight, the rest can keep the entry's, which its bound on saves needs.
        entry, sized = (
            self.weights[0],
            [(weight, chunks.size(chunk)) for chunk, weight in enumerate(self.weights)],
        )
        self.level = (
            entry if sum((weight - 2 * min(weight, entry)) * size for weight, size in sized) > 0 else 0
        )
        self.surplus = self._reweighted(lambda _, __, weight: max(0, weight - self.level))
        self.taken: dict[int, int] = {}
        """For each chunk of a region that gave a bound, a number for that region."""
        self.bound = 0

    def regions(self) -> Iterator[set[int]]:
        """Disjoint ones, first where the search's allocation pays most, or else where most is executed."""
        chunks, search = self.chunks, self.search
        heat = [weight * chunks.size(chunk) for chunk, weight in enumerate(self.weights)]
        if search.allocation:
            heat = [0] * len(heat)
            for charge in charges(search.prices, search.allocation):
                heat[chunks.chunk_at(charge.block, charge.instruction)] += charge.cost * charge.is_local
        seen: set[int] = set()
        for seed in sorted(range(len(heat)), key=lambda chunk: -heat[chunk]):
            if seed not in seen and heat[seed] and self.weights[seed] > self.level:
                region = chunks.grow(seed, SIZE, CUTOFF, lambda chunk: chunk not in seen)
                seen.update(region)
                yield region

    def add(self, region: set[int]) -> bool:
        """Take a region, and return True, if solving it gives more than counting does."""
        budget = self.search.budget
        budget.charge(CUTTING * sum(map(self.chunks.size, region)))
        prices = FreeBorders(self.chunks, region, self.surplus, self.liveness, self.sharing).prices
        inner = Search(prices, budget, focus=Focus.BOUND)
        inner.raise_bound(counted := counting_bound(prices))
        solve(inner, self.optimise, SOLVING)
        if inner.bound > counted:
            self.taken |= dict.fromkeys(region, min(region))
            self.bound += inner.bound
        return inner.bound > counted

    def rest(self) -> PartPrices:
        """The weights that no region has taken."""

        def left(source: int, target: int, weight: int) -> int:
            inside = source in self.taken and self.taken[source] == self.taken.get(target)
            return min(weight, self.level) if inside else weight

        return self._reweighted(left)

    def _reweighted(self, part: Callable[[int, int, int], int]) -> PartPrices:
        """The chunks with a `part` of each weight. It is given an edge's two ends, or a chunk twice."""
        prices = self.chunks.prices
        blocks = []
        for chunk, block in enumerate(prices.function.blocks):
            edges = tuple(
                replace(edge, frequency=part(chunk, edge.target, prices.edge_weight(chunk, index)))
                for index, edge in enumerate(block.edges)
            )
            blocks.append(replace(block, edges=edges, frequency=part(chunk, chunk, self.weights[chunk])))
        function = replace(prices.function, blocks=tuple(blocks))
        return PartPrices(function, prices.objective, registers={})
