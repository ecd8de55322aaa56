"""The tables of the records that `proofs` stores. No figure in them is a sum of costs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from statistics import geometric_mean, median

from benchmarks.memory import mebibytes
from benchmarks.records import Record
from benchmarks.toolchain import LIBRARIES, WASM
from ra_ir.result import Result, Status, Stopped
from ra_opt.options import GREEDY, OPTIMAL, REGALLOC2
from ra_reports.render import Table, count_of, number, percent, percent_range
from ra_reports.standings import FunctionKey, checked_cost, function_key

SIZES = {
    "up to 200": (0, 200),
    "201 to 500": (201, 500),
    "501 to 1,000": (501, 1000),
    "over 1,000": (1001, inf),
    "all": (0, inf),
}
NEAR = 0.001, 0.01
WORST = 5
RATIO_HEADERS = "median", "geometric mean", "worst"


@dataclass(frozen=True)
class _Run:
    record: Record

    @property
    def label(self) -> list[str]:
        return [self.record["set"], f"{self.limit:g} s{', joining' if self.record['joining'] else ''}"]

    @property
    def limit(self) -> float:
        return float(self.record["time_limit"])

    @cached_property
    def searches(self) -> list[Result]:
        return self._rows_of(OPTIMAL)

    @cached_property
    def baseline(self) -> list[Result]:
        return self._rows_of(REGALLOC2 if self.record["set"] == WASM else GREEDY)

    @cached_property
    def greedy(self) -> dict[FunctionKey, float]:
        rows = self.baseline
        return {function_key(each): cost for each in rows if (cost := checked_cost(each)) is not None}

    @property
    def unproved(self) -> list[Result]:
        """The widest gap first."""
        return sorted((e for e in self.searches if e.status is not Status.OPTIMAL), key=_gap, reverse=True)

    def _rows_of(self, allocator: str) -> list[Result]:
        return [Result.from_json(row) for row in self.record["rows"] if row["allocator"] == allocator]


def proof_tables(records: Sequence[Record]) -> Iterator[Table]:
    runs = [_Run(each) for each in sorted(records, key=lambda each: (each["set"], each["time_limit"]))]
    first = "set", "limit"
    near = (f"within {each * 100:g}%" for each in NEAR)
    headers = *first, "instructions", "functions", "proved", *near, "worst gap"
    yield Table("Distance from the bound", headers, [row for run in runs for row in _distances(run)], "lll")
    headers = *first, "functions", "cheaper", "costlier", *RATIO_HEADERS
    yield Table(
        "Cost against greedy, or for wasm against regalloc2", headers, list(map(_against_greedy, runs)), "ll"
    )
    headers = *first, "allocator", "functions", "checked", "below a bound", "optimum proved", "is optimal"
    headers += "median gap", "gap of the geometric mean", "worst gap"
    rows = [row for run in runs if (row := _baseline_gap(run))]
    yield Table("The compiler's own allocator on the library programs", headers, rows, "lll")
    headers = (
        *first,
        "refused",
        "unproved",
        "ended early",
        "bound of 0",
        "largest overrun, s",
        "peak worker, MiB",
    )
    yield Table("How the searches ended", (*headers, "jobs", "reran"), list(map(_endings, runs)), "ll")
    headers = *first, "function", "instructions", "baseline", "cost", "bound", "gap"
    yield Table("The widest gaps", headers, [row for run in runs for row in _widest(run)], "lll")


def ratios(pairs: Sequence[tuple[float, float]]) -> list[str]:
    """How our costs differ from theirs, as `RATIO_HEADERS` says.

    Where both are 0 there is no ratio. Where one is, it would decide the geometric mean, and is left out.
    """
    each = [ours / theirs if theirs else inf for ours, theirs in pairs if ours or theirs]
    finite = [ratio for ratio in each if 0 < ratio < inf]
    figures = (median(each), geometric_mean(finite), max(each)) if finite else ()
    return [f"{figure - 1:+.1%}" for figure in figures] or ["-"] * len(RATIO_HEADERS)


def _gap(search: Result) -> float:
    """A function without an allocation or a bound is as far from a proof as can be."""
    return 1.0 if search.gap is None else search.gap


def _distances(run: _Run) -> Iterator[list[str]]:
    for size, (least, most) in SIZES.items():
        if gaps := [_gap(each) for each in run.searches if least <= each.instructions <= most]:
            shares = (count_of(sum(gap <= near for gap in gaps), len(gaps)) for near in (0, *NEAR))
            yield [*run.label, size, str(len(gaps)), *shares, percent(max(gaps))]


def _against_greedy(run: _Run) -> list[str]:
    ours = {function_key(each): checked_cost(each) for each in run.searches}
    pairs = [(inf if (cost := ours[key]) is None else cost, theirs) for key, theirs in run.greedy.items()]
    cheaper, costlier = sum(a < b for a, b in pairs), sum(a > b for a, b in pairs)
    return [*run.label, str(len(pairs)), count_of(cheaper, len(pairs)), str(costlier), *ratios(pairs)]


def _baseline_gap(run: _Run) -> list[str]:
    """A range goes from the gap to the best allocation found, to the gap to the bound."""
    searches = {function_key(each): each for each in run.searches}
    pairs = [(each, searches[function_key(each)]) for each in run.baseline if each.file in LIBRARIES]
    known = [
        (cost, search.cost, search.lower_bound or 0)
        for row, search in pairs
        if (cost := checked_cost(row)) is not None and search.cost is not None
    ]
    shares = [[each[end] / each[0] for each in known if each[0]] for end in (1, 2)]
    if not shares[0]:
        return []
    # A share of 0 would decide the geometric mean, so such a function is left out of both its ends.
    positive = list(zip(*(pair for pair in zip(*shares) if pair[1])))
    return [
        *run.label,
        pairs[0][0].allocator,
        str(len(pairs)),
        count_of(sum(row.checked for row, _ in pairs), len(pairs)),
        str(sum(cost < bound for cost, _, bound in known)),
        count_of(sum(best == bound for _, best, bound in known), len(pairs)),
        count_of(sum(cost == bound for cost, _, bound in known), len(pairs)),
        percent_range(*(1 - median(each) for each in shares)),
        percent_range(*(1 - geometric_mean(each) for each in positive)) if positive else "-",
        percent_range(*(1 - min(each) for each in shares)),
    ]


def _endings(run: _Run) -> list[str]:
    searched = [each for each in run.unproved if each.status is not Status.UNSUPPORTED]
    early = sum(each.stopped is not Stopped.TIME for each in searched)
    unbounded = sum(not each.lower_bound for each in searched)
    overrun = max([0, *(each.seconds - run.limit for each in run.searches)])
    shorter = run.record["unproved_of"]
    return [
        *run.label,
        *map(str, (len(run.unproved) - len(searched), len(searched), early, unbounded)),
        *(f"{overrun:.1f}", mebibytes(run.record["peak_worker"]), str(run.record["jobs"])),
        "all" if shorter is None else f"the unproved of {shorter:g} s",
    ]


def _widest(run: _Run) -> Iterator[list[str]]:
    for each in run.unproved[:WORST]:
        costs = map(number, (run.greedy.get(function_key(each)), each.cost, each.lower_bound))
        yield [
            *run.label,
            f"{each.file}: {each.function}",
            str(each.instructions),
            *costs,
            percent(_gap(each)),
        ]
