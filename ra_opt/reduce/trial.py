"""A search that runs only until it is known whether anything is much cheaper than a given allocation."""

from contextlib import suppress
from dataclasses import dataclass

from ra_ir.allocation import Allocation
from ra_ir.cost import Prices
from ra_opt.counting import counting_bound
from ra_opt.driver.searching.clock import start_budget
from ra_opt.driver.workers.worker import Parent
from ra_opt.options import Options
from ra_opt.search import Search
from ra_opt.solvers.budget import OutOfTime

NEAR = 0.2
"""Once the bound is within this share of the loss, an allocation is taken to have the optimum's causes."""


@dataclass(kw_only=True)
class _Trial(Search):
    given: int = 0
    goal: int = 0

    @property
    def finished(self) -> bool:
        cost = self.given if self.cost is None else self.cost
        is_near = cost <= self.goal and cost - self.bound <= NEAR * (self.given - cost)
        return is_near or self.bound > self.goal or super().finished


def try_to_beat(
    parent: Parent, prices: Prices, given: Allocation, loss: int, options: Options
) -> Allocation | None:
    """A checked allocation that costs at least `loss` less than the `given` one. It runs in a worker."""
    from ra_opt.split import optimise_split

    search = _Trial(prices, start_budget(parent, options))
    search.given = search.offer(given)
    search.goal = search.given - loss
    search.raise_bound(counting_bound(prices))
    if not search.finished:
        with suppress(OutOfTime):
            search.run(optimise_split)
    return search.allocation if search.cost is not None and search.cost <= search.goal else None
