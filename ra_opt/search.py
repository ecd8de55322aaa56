"""The state of one anytime search: the best checked allocation, the best bound, and the time that is left."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from ra_ir.allocation import Allocation
from ra_ir.amounts import from_thousandths
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import Disagreement, GaveUp
from ra_ir.fixed_slots import fix_slots, without_fixed_slots
from ra_opt.solvers.budget import Budget, Overflow


class Focus(Enum):
    """What a search should spend its time on. Where it is one of the two, another worker has the other."""

    BOTH = auto()
    BOUND = auto()
    ALLOCATION = auto()


class Bracket(ABC):
    """The best cost and the best bound so far. The optimum lies between them."""

    budget: Budget
    cost: int | None = None
    bound: int = 0

    @property
    def proved(self) -> bool:
        return self.cost == self.bound

    @property
    def finished(self) -> bool:
        return self.proved or self.budget.remaining <= 0

    def raise_bound(self, bound: int) -> None:
        if bound > self.bound:
            self.bound = bound
            self._report()

    @abstractmethod
    def _report(self) -> None:
        """Tell of a new cost or bound, unless they contradict each other."""


@dataclass
class Search(Bracket):
    """Solvers hand in what they find as they find it, so that stopping one at any moment loses nothing.

    Other workers may search the same function. What they have found comes in whenever `finished` is read,
    which may therefore lower `cost`, raise `bound`, and change `allocation` and `focus`.
    """

    prices: Prices
    budget: Budget
    on_progress: Callable[["Search"], None] = lambda _: None
    allocation: Allocation | None = None
    focus: Focus = field(default=Focus.BOTH, kw_only=True)
    listen: Callable[["Search"], None] = field(default=lambda _: None, kw_only=True)
    """Brings the search up to date with the other workers, without waiting for them."""
    outer: "Search | None" = field(default=None, kw_only=True)
    """The search of which this one is a step. It takes that one's focus, and ends with it."""
    only_allocates: bool = field(default=False, kw_only=True)
    """Whether its bounds are of no use to the searches around it."""
    borrowed: float = field(default=0, kw_only=True)
    """A bound up to this is that of a smaller space, so an allocation here may cost less."""

    @property
    def finished(self) -> bool:
        self.listen(self)
        if self.outer:
            ended, self.focus = self.outer.finished, self.outer.focus
            if ended:
                return True
        return super().finished

    def offer(self, allocation: Allocation) -> int:
        """Keep `allocation`, once checked, if it is the cheapest so far. Return its cost."""
        amount = cost(self.prices, allocation)
        if self.cost is None or amount < self.cost:
            check(self.prices.function, allocation)
            self.adopt(allocation, amount)
        return amount

    def adopt(self, allocation: Allocation, amount: int) -> None:
        """As `offer`, for an allocation that has been checked and costed already."""
        if self.cost is None or amount < self.cost:
            self.allocation, self.cost = allocation, amount
            self._report()

    def for_allocations(
        self,
        prices: Prices,
        restore: Callable[[Allocation], Allocation | None] = lambda allocation: allocation,
        loss: int | None = None,
    ) -> "Search":
        """A search of a smaller space. Its allocations hold here, once restored.

        Its bounds hold only less the `loss`, by which its optimum is known to be above this one at most.
        """
        passed = None

        def pass_on(inner: Search) -> None:
            nonlocal passed
            if inner.allocation is not passed and inner.allocation is not None:
                passed = inner.allocation
                if restored := restore(passed):
                    self.offer(restored)
            if loss is not None:
                self.raise_bound(inner.bound - loss)

        in_vain = loss is None or self.only_allocates
        inner = Search(prices, self.budget, pass_on, focus=self.focus, outer=self, only_allocates=in_vain)
        inner.borrowed = math.inf if self.borrowed == math.inf else 0
        return inner

    def for_bounds(self, prices: Prices) -> "Search":
        """A search of a larger space. Its bounds hold here, and its allocations do not."""

        def keep_up(inner: Search) -> None:
            if self.cost is not None and (inner.cost is None or self.cost < inner.cost):
                inner.cost = self.cost
            if (known := self.bound if inner.cost is None else min(self.bound, inner.cost)) > inner.bound:
                inner.bound = inner.borrowed = known

        inner = Search(
            prices, self.budget, lambda inner: self.raise_bound(inner.bound), listen=keep_up, outer=self
        )
        keep_up(inner)
        return inner

    def in_any_slots(self) -> "Search":
        """A search in which operands that are fixed in a slot may be in any. All that it finds holds here."""
        if not self.prices.function.fixed_slots:
            return self

        def fixed(allocation: Allocation) -> Allocation | None:
            with suppress(GaveUp):
                return fix_slots(self.prices, allocation)
            return None

        prices = replace(self.prices, function=without_fixed_slots(self.prices.function))
        inner = self.for_allocations(prices, fixed, loss=0)
        if self.allocation is not None:
            inner.offer(self.allocation)
        return inner

    def run(self, optimise: Callable[["Search"], None]) -> None:
        """Call `optimise`. Where its costs overflow, it runs again on weights that are scaled down."""
        inner, divisor = self, 1

        def pass_on(scaled: Search) -> None:
            if scaled.allocation is not None:
                self.offer(scaled.allocation)
            self.raise_bound(scaled.bound * divisor)

        while True:
            try:
                return optimise(inner)
            except Overflow as overflow:
                divisor *= 2 * overflow.factor
            prices = replace(self.prices, divisor=divisor)
            inner = Search(prices, self.budget, pass_on, focus=self.focus, outer=self)
            if self.allocation is not None:
                inner.offer(self.allocation)

    def _report(self) -> None:
        if self.cost is not None and self.bound <= self.borrowed:
            self.bound = min(self.bound, self.cost)
        if self.cost is not None and self.cost < self.bound:
            name, cost, bound = self.prices.function.name, *map(from_thousandths, (self.cost, self.bound))
            raise Disagreement(f"{name}: a checked allocation costs {cost}, below the bound {bound}")
        self.on_progress(self)
