"""The answer over all functions: what was measured, and each allocator's gap and its causes."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from ra_ir.amounts import from_thousandths, to_thousandths
from ra_ir.cost import Objective
from ra_ir.result import Result, Space
from ra_reports.causes import PAID_FOR
from ra_reports.render import counted, listed, percent, percent_range
from ra_reports.standings import OPTIMISER, Comparison, FunctionKey, Standing, Total, function_key

OFFSET = "minus what the best pays instead"
NOT_ANALYSED = "not analysed"
NOT_PROVED = "not proved (best − bound)"
FEW = 5
"""Up to so many functions, and a quarter of all, are few enough to be named for most of a total."""


@dataclass(frozen=True)
class Share:
    """One part of a gap."""

    cause: str
    functions: int
    amount: float
    of_cost: float
    is_loss: bool
    """Whether it is a cause that the allocator's author can act on."""


@dataclass(frozen=True)
class Overall:
    """One allocator, over all its functions that have a bound in one space."""

    label: str
    space: Space
    standings: Sequence[Standing]

    @property
    def is_judged(self) -> bool:
        """The optimiser is the yardstick, and has no author to advise."""
        return self.standings[0].result.allocator != OPTIMISER

    @property
    def total(self) -> Total:
        return Total.of(self.standings)

    @property
    def gap(self) -> str:
        total = self.total
        return percent_range(total.least_gap, total.gap)

    @property
    def median_gap(self) -> str:
        return percent_range(
            median(each.least_gap for each in self.standings), median(each.gap for each in self.standings)
        )

    @property
    def proved(self) -> int:
        return sum(each.proved for each in self.standings)

    def shares(self) -> list[Share]:
        """The causes, largest first, and then the rest of the gap. They add up to it exactly."""
        amounts: Counter[str] = Counter()
        functions: dict[str, set[int]] = defaultdict(set)
        for number, standing in enumerate(self.standings):
            for cause, amount in gap_parts(standing):
                amounts[cause if amount > 0 else OFFSET] += amount
                functions[cause if amount > 0 else OFFSET].add(number)
        cost, last = to_thousandths(self.total.cost), ("", OFFSET, NOT_ANALYSED, NOT_PROVED)
        order = sorted(amounts, key=lambda each: (last.index(each) if each in last else 0, -amounts[each]))
        return [
            Share(
                each,
                len(functions[each]),
                from_thousandths(amounts[each]),
                amounts[each] / cost,
                each not in last,
            )
            for each in order
        ]

    def concentration(self, names: dict[FunctionKey, str]) -> str | None:
        """A sentence, if a few functions make up most of the gap or else of the cost."""
        gaps = [to_thousandths(each.cost) - to_thousandths(each.bound) for each in self.standings]
        costs = [to_thousandths(each.cost) for each in self.standings]
        for what, amounts in ("gap", gaps), ("cost", costs):
            order = sorted(range(len(amounts)), key=lambda index: -amounts[index])
            for few in range(1, min(FEW, max(len(order) // 4, len(order) > 2)) + 1):
                if any(gaps) and 2 * (part := sum(amounts[index] for index in order[:few])) > sum(amounts):
                    named = listed([names[function_key(self.standings[at].result)] for at in order[:few]])
                    rest = Overall(self.label, self.space, [self.standings[at] for at in order[few:]])
                    return (
                        f"{named} make{'s' * (few == 1)} up {percent(part / sum(amounts))} of the {what} of "
                        f"{self.label}. Over the other {len(order) - few:,} functions, its gap is {rest.gap}."
                    )
        return None


def gap_parts(standing: Standing) -> list[tuple[str, int]]:
    """Thousandths that add up to cost less bound.

    A result's causes count only if they explain this very loss, which they do not where rows of separate
    runs are put together. A graph from a file has none.
    """
    cost, best, bound = map(to_thousandths, (standing.cost, standing.best, standing.bound))
    found = [(each["cause"], to_thousandths(each["loss"])) for each in standing.result.causes or ()]
    if sum(amount for _, amount in found) != cost - best:
        found = [(NOT_ANALYSED, cost - best)]
    return [each for each in (*found, (NOT_PROVED, best - bound)) if each[1]]


def named_parts(standing: Standing) -> list[tuple[str, int]]:
    """`gap_parts`, with no blame in the names of those that are negative."""
    return [
        (cause if amount > 0 else f"the best pays more for {PAID_FOR.get(cause, cause)}", amount)
        for cause, amount in gap_parts(standing)
    ]


def overalls(comparison: Comparison, space: Space) -> list[Overall]:
    found = ((label, comparison.standings[label, space]) for label in comparison.allocators)
    return [Overall(label, space, standings) for label, standings in found if standings]


def headlines(comparison: Comparison) -> list[Overall]:
    """Each allocator in the widest space that has any bound."""
    return overalls(comparison, Space.SPLIT) or overalls(comparison, Space.GRAPH)


def measured(comparison: Comparison) -> str:
    """One sentence on the inputs, target, LLVM, limit and prices."""
    results = [each for rows in comparison.functions.values() for each in rows.values()]
    searches = [each for each in results if each.allocator == OPTIMISER]
    functions = counted(sum(bool(name) for _, name in comparison.functions), "function")
    limits = sorted({each.options["time_limit"] for each in searches if "time_limit" in each.options})
    unit = "units of work" if any(each.options.get("deterministic") for each in searches) else "s"
    facts = [
        functions + _inputs(sorted({file for file, _ in comparison.functions if file})),
        _fact("target", (each.machine for each in results)),
        _fact("LLVM", (each.options.get("llvm") for each in results)),
        _fact("wasmtime", (each.options.get("wasmtime") for each in results)),
        _fact("frequencies", (each.options.get("frequencies") for each in results)),
        _fact("objective", (each.objective for each in results)),
        f"up to {_span(limits)} {unit} for each search" if limits else "",
        _prices([each for each in results if each.objective is Objective.SPEED]),
    ]
    return f"Measured: {'; '.join(filter(None, facts))}."


def _inputs(files: Sequence[str]) -> str:
    if len(files) <= 2:
        return f" in {listed(files)}" if files else ""
    folder = os.path.commonpath(files) if len(set(map(os.path.isabs, files))) == 1 else None
    return f" in {len(files):,} files" + (f" under {folder}" if folder else "")


def _fact(name: str, values: Iterable[str | None]) -> str:
    known = sorted({each for each in values if each})
    return f"{name} {listed(known)}" if known else ""


def _prices(results: Sequence[Result]) -> str:
    prices: dict[str, set[int]] = defaultdict(set)
    for result in results:
        for kind, each in (result.prices or {}).items():
            prices[kind].update(each)
    words = ", ".join(f"{kind} {_span(sorted(each))}" for kind, each in prices.items())
    return words and f"prices: {words}"


def _span(ordered: Sequence[float]) -> str:
    return f"{ordered[0]:g}" if len(ordered) == 1 else f"{ordered[0]:g} to {ordered[-1]:g}"
