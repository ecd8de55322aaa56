"""Allocate SVP64 multiplication kernels, and print a Markdown row for each as it ends.

`table` sets irc beside the optimum and its bound, with the time of the plain reference model. `gaps` is for
kernels that must spill, and says how far each ends from its bound. `sweep` runs each allocated kernel on
extreme and random factors. It exits with 1 unless all give Python's product, and each has, on the machine's
own stack, either an allocation or a proof that there is none.
"""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, product

import ra_opt
from ra_ir.analysis.liveness import Liveness, defined_lanes
from ra_ir.formats.machines import with_stack_slots
from ra_ir.function import Function
from ra_ir.result import Result, Status
from ra_ir.svp64 import ALGORITHMS, BASE_WORDS, isa
from ra_ir.svp64.assembly import write_assembly
from ra_ir.svp64.elements import BITS, ONES, from_words
from ra_ir.svp64.multiply import multiplication
from ra_ir.svp64.processor import run_assembly

SMALL_OPERATIONS, SMALL_PRESSURE = 250, 100
"""Kernels within both are expected to be proved, and are counted apart."""
LARGE_STACK = 1024
PAIRS = 12

KERNEL_COLUMNS = ["Algorithm", "Words", "Base", "Machine", "Operations", "Pressure"]
TABLE_COLUMNS = [
    *(f"{allocator} {what}" for allocator in ("irc", "optimal") for what in ("copied", "spilled", "cost")),
    *("Space", "Bound", "Gap", "Time (s)", "Reference (s)"),
]
GAP_COLUMNS = ["Copied", "Spilled", "Reloaded", "Slots", "Cost", "Bound", "Gap", "Time (s)"]
SWEEP_COLUMNS = ["Allocator", "Stack slots", "Cost", "Outcome"]


@dataclass(frozen=True)
class Case:
    algorithm: str
    words: int
    base_words: int | None
    machine: str

    @cached_property
    def function(self) -> Function:
        return multiplication(self.algorithm, self.words, self.base_words or self.words, self.machine)

    def cells(self) -> list[object]:
        return [self.algorithm, self.words, self.base_words, self.machine, self.function.size, self.pressure]

    @cached_property
    def pressure(self) -> int:
        """The most words that are live at once, constants aside."""
        value_of = self.function.value_of
        return max(
            sum(value_of[lane].bank.name == isa.REGISTERS for lane in live.union(defined_lanes(instruction)))
            for _, instruction, live in Liveness(self.function).backwards(0)
        )

    @property
    def is_small(self) -> bool:
        return self.function.size <= SMALL_OPERATIONS and self.pressure <= SMALL_PRESSURE


@dataclass(frozen=True)
class Row:
    cells: list[object]
    tally: str
    failed: bool = False


def cases(options: argparse.Namespace) -> Iterator[Case]:
    """Each kernel once: at no more than the base case's words, every algorithm is schoolbook."""
    for words, algorithm, machine in product(options.words, options.algorithms, options.machines):
        bases = [None] if algorithm == "schoolbook" else [each for each in options.base_words if each < words]
        yield from (Case(algorithm, words, base, machine) for base in bases)


def measure(case: Case, options: argparse.Namespace) -> list[Row]:
    allocate = partial(ra_opt.allocate, case.function, z3="off", jobs=1)
    irc, best = allocate("irc"), allocate("optimal", space=options.space, time_limit=options.time_limit)
    reference = None
    if options.reference_limit:
        reference = _time(
            allocate("optimal", space="graph", model="starts", time_limit=options.reference_limit)
        )
    cells: list[object] = [cell for each in (irc, best) for cell in (each.copies, each.spills, each.cost)]
    cells += best.space, best.lower_bound, _gap(best), _time(best), reference
    outcome = "proved" if best.status is Status.OPTIMAL else "not proved"
    return [Row(cells, f"{'small' if case.is_small else 'large'}, {outcome}", failed=not best.checked)]


def measure_gap(case: Case, options: argparse.Namespace) -> list[Row]:
    function = _with_slots(case.function, options.stack_slots)
    best = ra_opt.allocate(function, time_limit=options.time_limit, seed=options.seed, z3="off", jobs=1)
    right = best.allocation is not None and multiplies(write_assembly(function, best.allocation), case.words)
    cells = [best.copies, best.spills, best.reloads, best.stack_slots, best.cost, best.lower_bound]
    return [Row([*cells, _gap(best), _time(best)], "right" if right else "WRONG or none", failed=not right)]


def _with_slots(function: Function, slots: int) -> Function:
    return replace(function, machine=with_stack_slots(function.machine, slots))


def _gap(result: Result) -> str | None:
    return None if result.gap is None else f"{result.gap:.1%}"


def _time(result: Result) -> str:
    notes = {Status.OPTIMAL: "", Status.FEASIBLE: ", open"}
    return f"{result.seconds:.1f}{notes.get(result.status, f', {result.status}')}"


def simulate(case: Case, options: argparse.Namespace) -> list[Row]:
    rows = []
    for allocator in options.allocators:
        allocate = partial(
            ra_opt.allocate, allocator=allocator, time_limit=options.time_limit, z3=options.z3, jobs=1
        )
        function = case.function
        result, outcome = allocate(function), "right"
        # Only a proof excuses the optimiser. A heuristic may just give up.
        excused = result.status is Status.INFEASIBLE or allocator != "optimal"
        if not result.checked and excused and "stack slots" in (result.reason or ""):
            function = _with_slots(function, LARGE_STACK)
            result, outcome = allocate(function), f"right, with --stack-slots, as it was {result.status}"
        if result.allocation is None:
            outcome = f"{result.status}: {result.reason}"
        elif not multiplies(write_assembly(function, result.allocation), case.words, options.pairs):
            outcome = "WRONG"
        cells = [allocator, result.stack_slots, result.cost, outcome]
        rows.append(Row(cells, f"{allocator}: {outcome.partition(':')[0]}", not outcome.startswith("right")))
    return rows


def multiplies(assembly: str, words: int, pairs: int = PAIRS) -> bool:
    return all(run_assembly(assembly, [a, b]) == [a * b] for a, b in list(factors(words))[-pairs:])


def factors(words: int) -> Iterator[tuple[int, int]]:
    """Extremes; numbers whose runs of zeros and ones make long carries and borrows; and random ones."""
    draw, ones = random.Random(words), (1 << BITS * words) - 1
    yield from ((0, ones), (ones, 0), (ones, ones), (ones, 1))

    def runs() -> int:
        return from_words([draw.choice((0, 1, ONES - 1, ONES, ONES)) for _ in range(words)])

    middle = ones >> BITS * (words // 3) >> BITS * (words // 3) << BITS * (words // 3)
    yield from ((middle, middle), (middle, ones ^ middle))
    for _ in range(3):
        yield runs(), runs()
        yield draw.randint(0, ones), draw.randint(0, ones)


def print_row(cells: list[object]) -> None:
    texts = (
        "" if each is None else f"{each:.15g}" if isinstance(each, float) else str(each) for each in cells
    )
    print(f"| {' | '.join(texts)} |", flush=True)


def sizes(text: str) -> list[int]:
    """Such as `1-8,16,32`."""
    spans = (item.partition("-") for item in text.split(","))
    return [size for first, _, last in spans for size in range(int(first), int(last or first) + 1)]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(required=True)
    formatter = argparse.ArgumentDefaultsHelpFormatter
    table, gaps, sweep = (
        modes.add_parser(name, formatter_class=formatter) for name in ("table", "gaps", "sweep")
    )
    defaults = (
        (table, "1-32", "4,8", [isa.PLAIN], 10),
        (gaps, "32,48,64", "4,8", [isa.PLAIN], 60),
        (sweep, "1-64", str(BASE_WORDS), isa.MACHINES, 2),
    )
    for mode, words, bases, machines, seconds in defaults:
        add = mode.add_argument
        add("--algorithms", nargs="+", choices=ALGORITHMS, default=list(ALGORITHMS), help="which to generate")
        add("--words", type=sizes, default=words, help="sizes, such as 1-8,16,32")
        add("--base-words", type=sizes, default=bases, help="sizes of the base case")
        add("--machines", nargs="+", choices=isa.MACHINES, default=machines, help="which to allocate on")
        add("--small", action="store_true", help="only the kernels that are expected to be proved")
        add("--time-limit", type=float, default=seconds, help="seconds for the optimiser")
        add("--jobs", type=int, default=1, help="kernels at once")
    table.add_argument("--reference-limit", type=float, default=10, help="seconds, or 0 to leave it out")
    table.add_argument("--space", choices=("graph", "split"), help="the only one to search")
    table.set_defaults(rows=measure, columns=TABLE_COLUMNS)
    gaps.add_argument("--stack-slots", type=int, default=LARGE_STACK, help="in the place of the machine's")
    gaps.add_argument("--seed", type=int, default=0, help="of the search")
    gaps.set_defaults(rows=measure_gap, columns=GAP_COLUMNS)
    sweep.add_argument("--allocators", nargs="+", default=["irc", "optimal"], help="which to run")
    sweep.add_argument("--pairs", type=int, default=PAIRS, help="of factors; the last of the 12 are random")
    sweep.add_argument("--z3", choices=("off", "same"), default="off", help="what z3 confirms as well")
    sweep.set_defaults(rows=simulate, columns=SWEEP_COLUMNS)
    return parser.parse_args()


def main() -> int:
    options = parse_options()

    def rows_of(case: Case) -> list[Row]:
        wanted = not options.small or case.is_small
        rows: list[Row] = options.rows(case, options) if wanted else []
        return [replace(row, cells=case.cells() + row.cells) for row in rows]

    columns = KERNEL_COLUMNS + options.columns
    print_row(columns)
    print_row(["---"] * len(columns))
    tallies: Counter[str] = Counter()
    failed = False
    with ThreadPoolExecutor(options.jobs) as threads:
        for row in chain.from_iterable(threads.map(rows_of, cases(options))):
            print_row(row.cells)
            tallies[row.tally] += 1
            failed |= row.failed
    print()
    print("\n".join(f"- {tally}: {count}" for tally, count in sorted(tallies.items())))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
