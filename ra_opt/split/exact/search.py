"""The search over the exact model: solve it, price the solution's parallel copies, cut, and solve again."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from ra_ir.analysis.liveness import Liveness
from ra_ir.errors import Infeasible
from ra_ir.machine import STACK
from ra_opt.search import Search
from ra_opt.solvers.budget import OutOfTime
from ra_opt.solvers.cpsat import STRONG_LP, solve
from ra_opt.solvers.cpsat_model import holds, total
from ra_opt.split.exact.cuts import Cuts, SolvedCopy
from ra_opt.split.exact.demands import Demands
from ra_opt.split.exact.model import ExactModel
from ra_opt.split.exact.solution import allocation_of, without_idle_edits
from ra_opt.split.exact.storage import NamedUnits, least_cost_beyond, tells_slots_apart

BUILDING = 2e-5
"""The seconds that building the model takes for each variable."""
FEW_SLOTS = 4
"""A larger stack is taken to be unbounded, until a solution does not fit in it. If slots are told apart,
so many are named at first, beyond those of fixed operands."""
SOLVING_SHARE = 0.95
"""For CP-SAT. The rest is for turning its last solution into an allocation."""
BY_CORES: dict[str, Any] = STRONG_LP | {
    # The LP spreads each value over all interchangeable registers, and so is large and says little.
    "linearization_level": 0,
    "optimize_with_core": True,
    # Cores are many and small here, so it does not pay to polish each.
    "core_minimization_level": 1,
    "cover_optimization": False,
}
BY_LP: dict[str, Any] = STRONG_LP | {"cut_level": 0}
"""For when cores get nowhere, as they do where a proof must count many registers."""
FIRST_TURN = 10.0
"""The seconds after which one of these two gives way to the other. Each turn is half as long again."""


class ExactSearch:
    """Given time, it proves `search` or raises `Infeasible`. A `run` keeps the last one's model and cuts."""

    def __init__(self, search: Search) -> None:
        self.search, self.budget, self.prices = search, search.budget, search.prices
        limit = self.prices.stack_slots
        self._slots = limit if limit is not None and limit <= FEW_SLOTS else None
        """How many slots have names, or None for homes and shared slots."""
        if self._slots is None and tells_slots_apart(self.prices.function):
            self._slots = min(self.prices.function.fixed_slots + FEW_SLOTS, limit or STACK)
        self._depth, self._turn, self._settings = 1, FIRST_TURN, BY_CORES
        self._cuts: Cuts | None = None
        self._building: Iterator[None] = iter(())
        self._without_surplus = False
        """Whether homes may not stand in for shared slots just now, which gives allocations but no bounds."""
        self._needs_surplus = False
        """Whether it is proved that nothing cheaper does without."""

    @cached_property
    def size(self) -> int:
        """About how many variables the model has. This takes a time that is linear in the function's size."""
        function = self.prices.function
        liveness, points = Liveness(function), 0
        for number, block in enumerate(function.blocks):
            points += sum(len(live) + 1 for _, _, live in liveness.backwards(number))
            points += len(block.edges) * len(liveness.live_out[number])
        banks = {value.bank.units for value in function.values}
        slots = 3 + function.fixed_slots
        return 2 * points * (max((len(set(units) - function.unusable) for units in banks), default=0) + slots)

    def run(self, seconds: float) -> None:
        """Go on for at most `seconds` of the budget."""
        with self.budget.holding_back(max(0, self.budget.remaining - seconds)), suppress(OutOfTime):
            while not self.search.finished:
                self._solve(self._built())

    def _built(self) -> Cuts:
        if self._cuts is None:
            ceiling = self._ceiling
            model = ExactModel(NamedUnits(Demands(self.prices), ceiling, self._slots, self._depth), ceiling)
            self.budget.charge(BUILDING * (self._slots or 0))
            self._cuts, self._building = Cuts(model), model.build()
            self._without_surplus = self._needs_surplus = False
        model = self._cuts.model
        size = model.size
        for _ in self.budget.during(self._building):
            self.budget.charge(BUILDING * (model.size - size))
            size = model.size
        return self._cuts

    @property
    def _ceiling(self) -> int | None:
        return None if self.search.cost is None else self.search.cost - 1

    def _solve(self, cuts: Cuts) -> None:
        """Look for a solution that is cheaper than the search's allocation."""
        model, search = cuts.model, self.search
        model.prepare(self._ceiling, self._without_surplus)

        def meets_bound(values: list[int]) -> bool:
            return total(values, model.objective) <= search.bound

        seconds = min(self._turn, SOLVING_SHARE * self.budget.remaining)
        answer = solve(model.cp, self.budget, seconds, meets_bound, **self._settings)
        answered = answer.infeasible or answer.optimal or (answer.values and meets_bound(answer.values))
        if seconds == self._turn and not answered:
            self._turn, self._settings = 1.5 * self._turn, BY_LP if self._settings is BY_CORES else BY_CORES
        if self._without_surplus:
            if answer.infeasible:
                self._without_surplus, self._needs_surplus = False, True
        else:
            self._take_bound(math.inf if answer.infeasible else answer.bound, model.storage.is_ample)
        if answer.values is not None:
            self._examine(cuts, answer.values)

    def _take_bound(self, bound: float, is_ample: bool) -> None:
        """`bound` holds for the slots that the model has. If they allow nothing cheaper, it gets more."""
        search, limit = self.search, self.prices.stack_slots
        beyond = math.inf if self._slots is None or is_ample else least_cost_beyond(self.prices, self._slots)
        if (least := min(bound, beyond, math.inf if search.cost is None else search.cost)) == math.inf:
            raise Infeasible("its operands and live values fit in no choice of registers and slots")
        search.raise_bound(int(least))
        if bound == math.inf and self._slots is not None and not search.proved:
            self._slots, self._cuts = min(2 * self._slots, limit or 2 * self._slots), None

    def _examine(self, cuts: Cuts, values: Sequence[int]) -> None:
        """Offer the allocation that a solution stands for. Unless that is as cheap, rule the solution out."""
        model = cuts.model
        solved = {site: SolvedCopy(model, copy, values, self.budget) for site, copy in model.copies.items()}
        edits = {site: each.edits for site, each in solved.items() if each.edits is not None}
        surplus = any(holds(values, literal) for literal in model.surpluses)
        if len(edits) == len(solved) and not surplus:
            allocation, limit = allocation_of(model, values, edits), self.prices.stack_slots
            if limit is not None and max(allocation.slots(), default=0) >= STACK + limit:
                self._slots, self._cuts = limit, None
                return
            self.search.offer(without_idle_edits(self.prices, allocation, self.budget))
        if self.search.proved or sum(map(cuts.separate, solved.values())) or not surplus:
            return
        if self._needs_surplus:
            self._depth, self._cuts = 2 * self._depth, None
        self._without_surplus = True
