"""How far each result is from the optimum.

All results for one function pool what they know: in each move space, the highest bound and the cheapest
allocation. Every `graph` allocation is also a `split` one, so it is measured in both spaces. A `split`
allocation is never held against a `graph` bound.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ra_ir.amounts import gap, total
from ra_ir.result import Result, Space, Status

OPTIMISER = "optimal"

FunctionKey = tuple[str | None, str]
"""A function's file and name."""


def function_key(result: Result) -> FunctionKey:
    return result.file, result.function


def checked_cost(result: Result) -> float | None:
    """The cost, unless the allocation failed a check. A later one, such as z3's, makes the row an error."""
    return result.cost if result.checked and result.status is not Status.ERROR else None


@dataclass(frozen=True)
class Standing:
    """A checked allocation beside all that is known of its function in one space."""

    label: str
    result: Result
    space: Space
    cost: float
    best: float
    bound: float
    leader: Result
    """The result that costs `best`."""

    @property
    def proved(self) -> bool:
        return self.best == self.bound

    @property
    def gap(self) -> float:
        return gap(self.cost, self.bound)

    @property
    def least_gap(self) -> float:
        return gap(self.cost, self.best)


@dataclass(frozen=True)
class Total:
    """Sums over standings. Costs are summed before they are divided, so a costly function weighs more."""

    functions: int
    at_best: int
    cost: float
    best: float
    bound: float

    @classmethod
    def of(cls, standings: Sequence[Standing]) -> "Total":
        return cls(
            len(standings),
            sum(each.cost == each.best for each in standings),
            total(each.cost for each in standings),
            total(each.best for each in standings),
            total(each.bound for each in standings),
        )

    @property
    def gap(self) -> float:
        return gap(self.cost, self.bound)

    @property
    def least_gap(self) -> float:
        """The share of the cost that some allocation is known to avoid."""
        return gap(self.cost, self.best)


class Comparison:
    """Results arranged by function and by allocator, both in the order in which they first appear.

    An allocator's *label* is its name, with its objective where the results hold several. Where it has a
    result in each space, that of `graph` is extra, and is labelled so. Of two results with one function and
    label, the later counts.
    """

    def __init__(self, results: Iterable[Result]) -> None:
        results = list(results)
        seen = {(each.allocator, function_key(each), each.space) for each in results}
        in_both = {
            who for who, key, space in seen if space is Space.GRAPH and (who, key, Space.SPLIT) in seen
        }
        several_objectives = len({result.objective for result in results}) > 1
        self.functions: dict[FunctionKey, dict[str, Result]] = {}
        self.allocators: dict[str, dict[FunctionKey, Result]] = {}
        for result in results:
            notes = [str(result.space)] if result.space is Space.GRAPH and result.allocator in in_both else []
            notes += [result.objective] if several_objectives else []
            label = f"{result.allocator} ({', '.join(notes)})" if notes else result.allocator
            self.functions.setdefault(function_key(result), {})[label] = result
            self.allocators.setdefault(label, {})[function_key(result)] = result
        self.standings: dict[tuple[str, Space], list[Standing]] = {
            (label, space): [] for space in Space for label in self.allocators
        }
        for rivals in self.functions.values():
            for standing in _measure(rivals):
                self.standings[standing.label, standing.space].append(standing)

    def widest(self, label: str) -> dict[FunctionKey, Standing]:
        """An allocator's standing on each function, in the widest space that has a bound."""
        both = self.standings[label, Space.GRAPH] + self.standings[label, Space.SPLIT]
        return {function_key(each.result): each for each in both}


def _measure(rivals: dict[str, Result]) -> Iterable[Standing]:
    searched = {(each.space, each.objective) for each in rivals.values() if each.lower_bound is not None}
    for space, objective in searched:
        if space is None:
            continue
        within = {
            label: each
            for label, each in rivals.items()
            if each.objective is objective and each.space in (space, Space.GRAPH)
        }
        bound = max(each.lower_bound or 0.0 for each in within.values() if each.space is space)
        costs = {label: cost for label, each in within.items() if (cost := checked_cost(each)) is not None}
        order = sorted(costs, key=lambda label: (costs[label], within[label].allocator != OPTIMISER))
        for label, cost in costs.items():
            yield Standing(label, within[label], space, cost, costs[order[0]], bound, within[order[0]])
