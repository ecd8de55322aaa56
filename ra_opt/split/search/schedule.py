"""The policy of the `split` search: which strategies there are, and how they share the time.

A strategy is a generator that takes one step at a time. The next step goes to the strategy that has had the
least time for its share, and the shares follow where the gap is. `rounds` has the steps of the main one.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from ra_ir.allocation import Allocation
from ra_ir.check.checker import check
from ra_ir.errors import IllegalAllocation, Infeasible
from ra_ir.function import Function, Lane
from ra_opt.search import Focus, Search
from ra_opt.solvers.budget import OutOfTime
from ra_opt.split.exact import ExactSearch
from ra_opt.split.model.network import Network
from ra_opt.split.model.sharing import define_parameters, true_bits, weaken
from ra_opt.split.model.wide_reads import narrowed_for_reloads, whole_moves
from ra_opt.split.regions import RegionSearch, quick_bound
from ra_opt.split.search.annealing import Annealing
from ra_opt.split.search.cut_pool import CutPool
from ra_opt.split.search.master import SplitMaster
from ra_opt.split.search.rounds import TO_BOUND, TO_SOLUTION, benders_rounds, can_be_proved

QUICK_BOUND_SHARE = 0.1
"""Of the time, for bounding hot regions alone, where the relaxation of the whole would come too late."""
BOUND_SHARE = 0.75
"""The relaxation is built only if its first bound should come within this share of the time."""
CONTRACTED_FROM = 0.75
"""If its first allocation should take more than this share of the time, a contracted one allocates."""
LOCAL_TO = 0.6
"""Some constants are then also made local, until it would take this share without contraction."""
LOCAL_LOSS = 1.0
"""To be rid of a share of the program points, that may lose so many times that share of the cost."""
FAR = 0.1
"""Hot regions are also bounded alone if the relaxation still has such a gap after half of the time."""
REGIONS_SHARE = 0.7
"""For regions, beside 1 for the relaxation, where all of the gap is what register assignment lost."""
REGIONS_FROM = 100
"""A function of fewer instructions is no larger than a region."""
EXACT_EARLY = 5000
"""With fewer variables, the exact model is as likely to give the proof as the relaxation is."""
EXACT_SHARE = 0.5
"""For the exact model, once several rounds of cuts have not closed the gap."""
EXACT_LATE = 6000
"""That is only where it has no more variables than this for each second that is left."""
EXACT_LARGEST = 300_000
"""With more variables it is not tried even as the last resort."""
SLOTS_SHARE = 0.1
"""Of the time, kept for the exact model where operands are fixed in slots."""
FIRST_STEP = 0.25
"""Seconds for the first step of regions or of the exact model."""


@dataclass(eq=False)
class _Strategy:
    steps: Iterator[None]
    share: Callable[[], float]
    """One whose share is 0 runs only when no other is left."""
    spent: float = 0.0


def optimise_split(search: Search, whole: bool = True) -> None:
    """Raise the search's bound and offer it allocations, until they meet or the time is up.

    A region is not `whole`, and is not cut up again.
    """
    budget, function = search.budget, search.prices.function
    if function.fixed_slots:
        # Only the exact model tells slots apart. It has the time that the others leave.
        is_small = (exact := ExactSearch(search)).size <= EXACT_LARGEST
        with suppress(OutOfTime), budget.holding_back(is_small * SLOTS_SHARE * budget.remaining):
            optimise_split(search.in_any_slots(), whole)
        exact.run(is_small * budget.remaining)
        return
    network, masters, strategies = Network(search.prices), list[SplitMaster](), []

    weaker = weaken(function)
    contracted = whole and TO_SOLUTION * len(network.points) > CONTRACTED_FROM * budget.remaining
    if contracted and (local := _local_constants(search, network)):
        network = Network(search.prices, local=local)
    points = len(network.points)

    # 1. The relaxation of the whole, unless not even its bound would come in time.
    if not whole or search.cost is None or TO_BOUND * points < BOUND_SHARE * budget.remaining:
        strategies += _relaxations(search, weaker, network, masters, contracted)
    elif search.focus is not Focus.ALLOCATION:
        quick_bound(search, _optimise_region, QUICK_BOUND_SHARE * budget.remaining)
    relaxations = list(strategies)

    # 2. Regions of the best allocation. They wait for the first cuts, which mostly do their work better.
    if whole and function.size >= REGIONS_FROM:
        regions = _Regions(RegionSearch(search, _optimise_region), masters, bool(relaxations))
        strategies.append(_Strategy(regions.steps(), regions.share, FIRST_STEP * (2 if relaxations else 1)))

    # 3. Hot regions alone, where the LP's bound is far off. Integer programs of that size get solved.
    def alone() -> Iterator[None]:
        quick_bound(search, _optimise_region, 2 * QUICK_BOUND_SHARE * budget.remaining)
        yield

    def is_far_off() -> bool:
        late = budget.remaining < budget.seconds / 2
        best = min([search.cost or math.inf, *(each.best_promise for each in masters)])
        return late and not contracted and search.bound < (1 - FAR) * best < math.inf

    if whole and relaxations and function.size >= REGIONS_FROM:
        strategies.append(_Strategy(alone(), is_far_off, spent=FIRST_STEP))

    # 4. The exact model: early for a tiny function, and otherwise once the relaxation has no more to give.
    def exact_share() -> float:
        if size < EXACT_EARLY or not any(each in strategies for each in relaxations):
            return 1
        return (
            EXACT_SHARE if size < EXACT_LATE * budget.remaining and masters and masters[0].rounds > 3 else 0
        )

    if (size := (exact := ExactSearch(search)).size) <= EXACT_LARGEST:
        strategies.append(_Strategy(_solve(exact), exact_share, spent=FIRST_STEP / 2))

    # 5. Annealing, where ranges are in each other's way. It waits a little, as it takes a second to load.
    if whole and function.has_ranges:
        annealing = Annealing(search, network, masters, bool(relaxations) and not contracted)
        strategies.append(
            _Strategy(annealing.steps(), annealing.share, spent=FIRST_STEP * annealing.most_share)
        )

    while strategies and not search.finished:
        strategy = min(strategies, key=lambda each: (each.spent + 1e-3) / (each.share() + 1e-6))
        before = budget.remaining
        try:
            next(strategy.steps)
        except (StopIteration, OutOfTime):
            strategies.remove(strategy)
        strategy.spent += before - budget.remaining


def _optimise_region(search: Search) -> None:
    optimise_split(search, whole=False)


def _local_constants(search: Search, network: Network) -> set[Lane]:
    """Those that save least for their program points, if that lets the relaxation come in time."""
    through = Counter(each.lane for each in network.points if not each.requirements)
    loss, points = network.constants.loss, len(network.points)
    fitting, allowed = LOCAL_TO * search.budget.remaining / TO_SOLUTION, LOCAL_LOSS * (search.cost or 0)
    local = set()
    for lane in sorted(loss.keys() & through.keys(), key=lambda each: (loss[each] / through[each], each)):
        if points > fitting and loss[lane] < allowed * through[lane] / len(network.points):
            local.add(lane)
            points -= through[lane]
    return local if TO_BOUND * points < BOUND_SHARE * search.budget.remaining else set()


def _relaxations(
    search: Search, weaker: Function, network: Network, masters: list[SplitMaster], contracted: bool
) -> list[_Strategy]:
    """One relaxation, or two where none can both bound the function and allocate it."""
    prices, function = search.prices, search.prices.function

    def rounds(inner: Search, allocating: bool = True) -> Iterator[None]:
        own = network if inner.prices is prices else Network(inner.prices, local=network.local)
        if own.local:
            inner = inner.for_allocations(
                inner.prices, loss=sum(own.constants.loss[each] for each in own.local)
            )
        narrowed = true_bits(function, inner.prices.function)
        cut_pool = CutPool(
            not can_be_proved(own, search.budget), narrowed, allocating, contracted and allocating
        )
        master = SplitMaster(inner, own, cut_pool)
        masters.extend([master] if allocating else [])
        yield from benders_rounds(master)

    def for_bound() -> Iterator[None]:
        if contracted and TO_BOUND * len(network.points) > search.budget.remaining:
            return quick_bound(search, _optimise_region, 2 * QUICK_BOUND_SHARE * search.budget.seconds)
        inner = search if weaker is function else search.for_bounds(replace(prices, function=weaker))
        yield from rounds(inner, allocating=False)

    def widened(allocation: Allocation) -> Allocation | None:
        """None where register assignment, as a last resort, has spilled a copy that was cut short."""
        with suppress(IllegalAllocation):
            check(function, allocation := whole_moves(allocation))
            return allocation
        return None

    def for_allocations() -> Iterator[None]:
        with suppress(Infeasible):
            own = prices
            if weaker is not function:
                own = replace(prices, function=narrowed_for_reloads(define_parameters(function), weaker))
            inner = search.for_allocations(own, widened)
            # Register assignment may move a lane where the contracted model cannot, and so beat its bound.
            inner.borrowed = math.inf if contracted else 0
            yield from rounds(inner)

    def bound_share() -> float:
        """Alone, it waits for the first allocation, as there may be time for only one of the two."""
        if search.focus is Focus.BOTH:
            return bool(masters) and masters[0].best_promise < math.inf
        return search.focus is Focus.BOUND

    if weaker is function and not contracted:
        return [_Strategy(rounds(search), lambda: 1)]
    return [
        _Strategy(for_allocations(), lambda: search.focus is not Focus.BOUND),
        _Strategy(for_bound(), bound_share, spent=4 * FIRST_STEP if contracted else 1e-3),
    ]


class _Regions:
    """Regions win back what register assignment lost, and leave the rest of the gap to the relaxation."""

    def __init__(self, regions: RegionSearch, masters: list[SplitMaster], expect_solution: bool) -> None:
        self.regions, self.search, self.masters = regions, regions.search, masters
        self.expect_solution = expect_solution
        self.failures = 0
        """How many steps in a row have gained nothing."""

    def share(self) -> float:
        search = self.search
        if search.cost is None or search.focus is Focus.BOUND:
            return 0
        promise = self.masters[0].best_promise if self.masters else math.inf
        if promise == math.inf:
            overdue = search.budget.remaining < search.budget.seconds / 2
            return REGIONS_SHARE if overdue or not self.expect_solution else 0
        # Where that relaxation only allocates, its own bound still says what is within reach.
        reach = max(search.bound, min(self.masters[0].search.bound, search.cost - 1))
        lost = max(0, search.cost - max(promise, reach)) / (search.cost - reach)
        lost *= min(1, 0.3 + 100 * (1 - search.bound / search.cost))  # Within 1%, the proof matters more.
        return lost * (REGIONS_SHARE if search.focus is Focus.BOTH else 1) / (1 << self.failures)

    def steps(self) -> Iterator[None]:
        search, budget = self.search, self.search.budget
        while True:
            before, seconds = (
                budget.remaining,
                (FIRST_STEP + 3e-4 * search.prices.function.size) * 2**self.failures,
            )
            if not self.masters and not self.expect_solution:
                seconds = before
            gain = self.regions.run(
                seconds, self.masters[0].losses_by_block(search) if self.masters else None
            )
            budget.charge(0.001)
            self.failures = 0 if gain else min(self.failures + 1, 8)
            yield


def _solve(exact: ExactSearch) -> Iterator[None]:
    """CP-SAT starts afresh in each step, so the steps grow."""
    seconds = FIRST_STEP + 1e-5 * exact.size
    while True:
        exact.run(seconds := 2 * seconds)
        yield
