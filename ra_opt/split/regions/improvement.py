"""Large-neighbourhood search: one region after another is solved anew, and the rest stays as it is."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import count

from ra_ir.allocation import Allocation
from ra_ir.errors import IllegalAllocation
from ra_ir.function import Function
from ra_ir.machine import STACK
from ra_opt.search import Search
from ra_opt.split.assign.demands import Misfit
from ra_opt.split.regions.chunks import Chunks
from ra_opt.split.regions.excerpt import solve
from ra_opt.split.regions.fixed_borders import FixedBorders
from ra_opt.split.regions.incumbent import Incumbent
from ra_opt.split.regions.region_queue import RegionQueue, Task
from ra_opt.split.regions.slots import packed, separate_slots, slots_of
from ra_opt.split.regions.stitching import stitch

CUTTING = 1e-4
"""The seconds for each instruction that it takes to cut a region out and to stitch it in."""
ANALYSING = 8e-6
"""The same to find the demand before an instruction."""
LOADING = 2e-5
"""The seconds for each unit of bulk to take up an allocation."""
OFFERING = 3e-5
"""The same to pack slots and to have the whole checked."""
MOST_LIVE = 200
"""Until its demands are known, an allocation is taken to have no more units in use at once."""
CHOOSING = 2e-6
"""The seconds for each chunk that it takes to choose a region."""
OFFER_SHARE = 0.04
"""Of the time, about so much goes on offers before the last."""


class Outcome(Enum):
    GAIN = auto()
    NO_GAIN = auto()
    OPTIMAL = auto()
    """It was proved that the region has no better allocation, with these borders."""
    NOT_CUT = auto()
    NOT_STITCHED = auto()


class RegionSearch:
    """It improves the best allocation of `search`, whoever found it. `optimise` solves a small function."""

    def __init__(self, search: Search, optimise: Callable[[Search], None]) -> None:
        self.search, self.optimise = search, optimise
        self.outcomes: Counter[Outcome] = Counter()
        self._chance = random.Random(search.budget.seed)
        self._descent: _Descent | None = None

    @cached_property
    def _chunks(self) -> Chunks:
        return Chunks(self.search.prices)

    def run(self, seconds: float, losses: Sequence[float] | None = None) -> int:
        """Search for at most `seconds`, and return by how much the search's cost fell.

        `losses` estimates, for each block, how much of its cost is avoidable. It returns early if the time
        is too short to take up the allocation and to check a new one, or if the whole function, as one
        region, has no better allocation.
        """
        search, budget = self.search, self.search.budget
        before, informed = search.cost or 0, None
        with budget.holding_back(max(0, budget.remaining - seconds)):
            offered = budget.remaining
            while not search.finished and (descent := self._current_descent()) and not descent.ended:
                if descent is not informed:
                    descent.agenda.expect(losses)
                    informed = descent
                with budget.holding_back(descent.offering):
                    if budget.remaining <= 0 or not (task := descent.agenda.next_task(budget.remaining)):
                        break
                    self.outcomes[descent.attempt(task, self.optimise)] += 1
                due = offered - budget.remaining > descent.offering / OFFER_SHARE
                if due and budget.remaining > 3 * descent.offering:
                    descent.offer()
                    offered = budget.remaining
        if self._descent:
            self._descent.offer()
        return before - (search.cost or 0) if before else 0

    def _current_descent(self) -> "_Descent | None":
        """A new one, if someone else has found a better allocation and there is time to take it up."""
        search, allocation = self.search, self.search.allocation
        if allocation is None or search.cost is None:
            return None
        if self._descent is None or search.cost < self._descent.incumbent.cost:
            live = min(MOST_LIVE, len(allocation.units()))
            bulk = _bulk(search.prices.function, allocation, live * len(self._chunks.block_of))
            if search.budget.remaining <= (LOADING + OFFERING) * bulk:
                return None
            search.budget.charge(LOADING * bulk)
            self._descent = _Descent(search, self._chunks, allocation, self._chance)
        return self._descent


def _bulk(function: Function, allocation: Allocation, demands: int) -> float:
    """A measure of the work on a whole allocation, given how many units are in demand over all chunks."""
    return function.size + sum(1 for _ in allocation.edits()) + demands / 6


class _Descent:
    """The regions that are solved from one allocation on."""

    def __init__(self, search: Search, chunks: Chunks, allocation: Allocation, chance: random.Random) -> None:
        self.search, self.chunks = search, chunks
        self.incumbent = Incumbent(chunks.prices, chunks.split(allocation))
        if search.prices.stack_slots is None:
            separate_slots(self.incumbent)
        slots = (slot for placed in self.incumbent.blocks for slot in slots_of(placed))
        self.fresh_slots = count(1 + max(slots, default=STACK))
        self.agenda = RegionQueue(chunks, self.incumbent, chance)
        self.ended = False
        bulk = _bulk(search.prices.function, allocation, sum(map(len, self.incumbent.demands)))
        self.offering = OFFERING * bulk
        """The seconds that an offer takes."""

    def offer(self) -> None:
        search, incumbent = self.search, self.incumbent
        if search.cost is not None and incumbent.cost < search.cost:
            search.budget.charge(self.offering)
            blocks = packed(incumbent) if search.prices.stack_slots is None else incumbent.blocks
            search.offer(self.chunks.join(blocks))

    def attempt(self, task: Task, optimise: Callable[[Search], None]) -> Outcome:
        budget, incumbent = self.search.budget, self.incumbent
        budget.charge(CUTTING * sum(map(self.chunks.size, task.region)) + CHOOSING * len(incumbent.blocks))
        started, visited = budget.remaining, incumbent.visited
        outcome = self._solve(task, optimise)
        self.agenda.record(task, in_time=started - budget.remaining < 0.9 * task.seconds)
        budget.charge(ANALYSING * (incumbent.visited - visited))
        self.ended = outcome is Outcome.OPTIMAL and len(task.region) == len(incumbent.blocks)
        return outcome

    def _solve(self, task: Task, optimise: Callable[[Search], None]) -> Outcome:
        budget = self.search.budget
        try:
            excerpt = FixedBorders(self.chunks, task.region, self.incumbent)
            inner = Search(excerpt.prices, budget)
            before = inner.offer(excerpt.present_allocation())
        except (Misfit, IllegalAllocation):
            return Outcome.NOT_CUT
        solve(inner, optimise, task.seconds)
        if inner.allocation is None or inner.cost == before:
            return Outcome.OPTIMAL if inner.proved else Outcome.NO_GAIN
        try:
            return Outcome.GAIN if stitch(excerpt, inner.allocation, self.fresh_slots) else Outcome.NO_GAIN
        except Misfit:
            return Outcome.NOT_STITCHED
