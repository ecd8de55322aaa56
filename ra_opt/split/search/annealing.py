"""When the registers of ranges are annealed, from which allocation, and for how long.

Two kinds of run take turns. A short, warm one starts from the best allocation, such as the optimum of the
`graph` space. A long, hot one starts from the relaxation's solution, which has the fewest reloads. Runs begin
short, so that there is an answer early, and grow. Each cools by the budget's clock, so that the last one ends
with the limit.
"""

import math
import random
import time
from collections.abc import Iterator
from itertools import count

from ra_ir.allocation import Allocation
from ra_ir.errors import GaveUp
from ra_ir.machine import Bank, EditKind
from ra_opt.search import Focus, Search
from ra_opt.split.assign.intervals import Reloads
from ra_opt.split.model.network import Network
from ra_opt.split.model.wide_reads import whole_moves
from ra_opt.split.search.master import SplitMaster

SHARE = 8.0
"""Beside 1 for the relaxation, where all lanes are in ranges and all of the gap is what assignment lost."""
HOT, WARM = 1.6, (0.15, 0.4, 0.25, 0.6)
"""First temperatures, in copies: one that melts an allocation, and some that keep its large ranges."""
FIRST_RUN, GROWTH, LONGEST_RUN = 1e-4, 3, 3e-3
"""Seconds for each lane of an operand. A longer run gains less than starting again does."""
CONVERTING = 6e-5
"""The same for the way into the annealer, or for the way out and through the checker."""
WORK, WORK_PER_SECOND = 200_000, 1.2e7
"""In the annealer's own count: between two looks at the clock, and about what a second allows."""
MOSTLY_RANGES = 0.5
"""With such a share of lanes in ranges, a function is annealed even if no bank is known to be crowded."""
LOADING = 1.0
"""About the seconds that it takes to import Numba and to load the compiled code."""


class Annealing:
    def __init__(self, search: Search, network: Network, masters: list[SplitMaster], in_time: bool) -> None:
        """`in_time` says whether the relaxation should come to a solution."""
        self.search, self.network, self.masters, self.in_time = search, network, masters, in_time
        self.chance = random.Random(search.budget.seed)
        widths: dict[Bank, list[int]] = {}
        for block in network.function.blocks:
            for operand in (operand for each in block.instructions for operand in each.operands):
                widths.setdefault(operand.cls.bank, []).append(len(operand.lanes))
        self.lanes = {
            bank: sum(each) for bank, each in widths.items() if max(each) > 1 and self._applies(bank)
        }
        in_ranges = sum(width for each in widths.values() for width in each if width > 1)
        share = in_ranges / max(1, sum(map(sum, widths.values())))
        self.mostly_ranges, self.most_share = share >= MOSTLY_RANGES, max(0.5, SHARE * share)
        self.failures = 0
        """How many runs in a row have gained nothing."""
        self._idle_until = search.budget.remaining

    def _applies(self, bank: Bank) -> bool:
        """The annealer counts in copies, and does not follow the flags that making a constant may destroy."""
        values = self.network.function.values
        clobbering = any(each.bank == bank and each.remat and each.remat.clobbers for each in values)
        return bank.copyable and self.search.prices.move(EditKind.COPY, bank) > 0 and not clobbering

    def banks(self) -> list[Bank]:
        """Those in which ranges seem to be what costs too much."""
        if self.masters and (crowded := self.masters[0].crowded) is not None:
            return [bank for bank in self.lanes if bank.name in crowded or self.mostly_ranges]
        overdue = self.search.budget.remaining < self.search.budget.seconds / 2
        return list(self.lanes) if self.mostly_ranges and (overdue or not self.in_time) else []

    def share(self) -> float:
        search = self.search
        if search.cost is None or search.focus is Focus.BOUND or not self.banks():
            return 0
        if search.budget.remaining > self._idle_until:
            return 0
        promise = min(search.cost, self.masters[0].best_promise) if self.masters else search.bound
        lost = (search.cost - max(promise, search.bound)) / (search.cost - search.bound)
        return (
            self.most_share
            * max(lost if self.masters and self.masters[0].assigned else 1, 0.1)
            / (1 << min(self.failures, 4))
        )

    def steps(self) -> Iterator[None]:
        budget = self.search.budget
        if self.search.allocation is None or not self.banks() or budget.remaining < LOADING:
            return
        from ra_opt.split.assign.annealing import entry

        if budget.deterministic:
            entry.build()
        while not entry.load():
            time.sleep(0.01)  # There may be no other strategy left.
            self._idle_until = budget.remaining - LOADING
            yield
        for number in count():
            for bank in self.banks() or self.lanes:
                converting = CONVERTING * (self.network.function.size + self.lanes[bank])
                seconds = self.lanes[bank] * min(LONGEST_RUN, FIRST_RUN * GROWTH ** min(number, 9))
                before, left = self.search.cost, budget.remaining - 5 * converting
                if left < 0:
                    return
                if (assigned := self._assigned()) and self.masters[0].is_packed:
                    # Its operands are where they should be, and only its lanes need routes.
                    self.masters[0].is_packed = False
                    self._run(bank, assigned, WARM[2], self.lanes[bank] * FIRST_RUN, converting)
                    yield
                # A run from the top is worth its time only if that is more than the last one had.
                if number and left < seconds / GROWTH:
                    self._run(bank, self._best(), WARM[1], math.inf, converting)
                    return
                if number or not self._is_assigned_best():
                    self._run(bank, self._best(), WARM[number % len(WARM)], seconds / GROWTH**2, converting)
                    yield
                self._run(bank, self._assigned() or self._best(), HOT, seconds, converting)
                self.failures = self.failures + 1 if self.search.cost == before else 0
                yield

    def _best(self) -> tuple[Allocation, None]:
        assert self.search.allocation is not None
        return self.search.allocation, None

    def _assigned(self) -> tuple[Allocation, Reloads] | None:
        if not self.masters or not (assigned := self.masters[0].assigned):
            return None
        # The relaxation for allocations may be that of a function with narrower values.
        is_own = self.masters[0].network.function is self.network.function
        return assigned if is_own else (whole_moves(assigned[0]), assigned[1])

    def _is_assigned_best(self) -> bool:
        assigned = self._assigned()
        return assigned is not None and assigned[0] is self.search.allocation

    def _run(
        self,
        bank: Bank,
        start: tuple[Allocation, Reloads | None],
        hottest: float,
        seconds: float,
        converting: float,
    ) -> None:
        """For about so many seconds, or for all that are left if those are not many more."""
        from ra_opt.split.assign.annealing import Annealer

        budget = self.search.budget
        if budget.remaining < 2 * converting:
            return
        budget.charge(converting + 0.01)
        try:
            annealer = Annealer(self.network, bank, *start, self.chance.getrandbits(32))
        except GaveUp:
            return
        began, left = budget.remaining, max(0.001, budget.remaining - converting)
        seconds = left if 1.5 * seconds > left else seconds
        work = 1 + int(min(WORK, WORK_PER_SECOND * seconds / 50))
        while (progress := (began - budget.remaining) / seconds) < 1 and not self.search.finished:
            annealer.run(hottest, progress, work)
            budget.charge(work / WORK_PER_SECOND)
        annealer.run(hottest, 1, work)
        budget.charge(converting)
        if found := annealer.allocation():
            self.search.offer(found)
