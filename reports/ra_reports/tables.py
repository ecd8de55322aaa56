"""The tables of `allocate`, `compare` and `report`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ra_ir.amounts import excess, from_thousandths
from ra_ir.result import Result, ResultCause, Space
from ra_ir.symbols import abbreviate, demangle
from ra_reports.render import Style, Table, count_of, number, percent, percent_range, render, render_csv
from ra_reports.standings import Comparison, FunctionKey, Standing, checked_cost, function_key
from ra_reports.summary import Overall, gap_parts, headlines, measured, named_parts, overalls

WORST_FUNCTIONS = 5
LONGEST_NAME = 70
"""A demangled name is abbreviated to this length."""
WHAT_COST_IS = "A cost is estimated allocation overhead, not running time."
CSV_KEYS = (
    *("file", "function", "instructions", "allocator", "space", "objective", "status", "reason"),
    *("cost", "lower_bound", "gap", "copies", "spills", "reloads", "remats", "registers", "stack_slots"),
    *("checked", "fallback", "z3", "seconds", "start", "stopped"),
)


def format_results(results: Sequence[Result], style: Style = Style.TERMINAL) -> str:
    """One line for each result, and then the reasons that any of them give."""
    if style == Style.CSV:
        return render_csv(CSV_KEYS, ([getattr(each, key) for key in CSV_KEYS] for each in results))
    comparison = Comparison(results)
    return render([_results(comparison), _reasons(comparison)], style)


def format_comparison(
    results: Sequence[Result], style: Style = Style.TERMINAL, functions: bool = True
) -> str:
    """The summary and then, with `functions`, a line for each function. CSV has a line for each result."""
    if style == Style.CSV:
        return format_results(results, style)
    comparison = Comparison(results)
    tables = [*summary(comparison), *causes(comparison), *further_summary(comparison)]
    tables.append(worst(comparison))
    if functions:
        tables += [_side_by_side(comparison), _causes_of_each(comparison), _reasons(comparison)]
    return render(tables, style, note=f"{WHAT_COST_IS} {measured(comparison)}")


def summary(comparison: Comparison) -> list[Table]:
    """One line for each allocator, all against the same bound."""
    found, names = headlines(comparison), function_names(comparison)
    judged = [each for each in found if each.is_judged] or found
    notes = [note for each in judged if (note := each.concentration(names))]
    if any(each.proved < len(each.standings) for each in found):
        notes.append(
            "In a range, the first gap is to the best allocation found, and the second to the bound."
        )
    return [overall_table(found, notes)] if found else []


def further_summary(comparison: Comparison) -> list[Table]:
    """The `graph` space, where it was searched beside the widest, and what no total covers."""
    extra = overalls(comparison, Space.GRAPH) if overalls(comparison, Space.SPLIT) else []
    return [*([overall_table(extra)] if extra else []), _exceptions(comparison)]


def overall_table(found: Sequence[Overall], notes: Sequence[str] = ()) -> Table:
    rows = []
    for each in found:
        total, count = each.total, len(each.standings)
        at_bound = sum(one.cost == one.bound for one in each.standings)
        counts = f"{count:,}", count_of(each.proved, count), count_of(at_bound, count)
        costs = map(number, (total.cost, total.best, total.bound))
        rows.append([each.label, each.gap, each.median_gap, *counts, *costs])
    title = {
        Space.SPLIT: "Gap to the optimum, over all functions",
        Space.GRAPH: "Gap to the best colouring (the graph space; other allocations may be cheaper)",
    }[found[0].space]
    counted = "functions", "proved", "at the bound"
    headers = "allocator", "gap", "median gap", *counted, "cost", "best found", "bound"
    return Table(title, headers, rows, notes=notes)


def causes(comparison: Comparison) -> list[Table]:
    """For each allocator that loses, the parts of its gap, and their sum."""
    tables = []
    for each in headlines(comparison):
        shares = each.shares()
        if each.is_judged and any(one.is_loss for one in shares):
            rows = [
                [one.cause, f"{one.functions:,}", number(one.amount), percent(one.of_cost)] for one in shares
            ]
            total, above = each.total, sum(one.cost > one.bound for one in each.standings)
            rows.append(["gap", f"{above:,}", number(excess(total.cost, total.bound)), percent(total.gap)])
            tables.append(
                Table(f"Why {each.label} loses", ("cause", "functions", "loss", "of its cost"), rows)
            )
    return tables


def _exceptions(comparison: Comparison) -> Table:
    rows, found = [], headlines(comparison)
    for label, results in comparison.allocators.items():
        standings, count = comparison.widest(label), Counter[str]()
        for key, result in results.items():
            if key not in standings:
                count[str(result.status) if checked_cost(result) is None else "no bound"] += 1
            elif standings[key].space is not found[0].space:
                count["graph bound only"] += 1
            if result.fallback:
                count["fallback"] += 1
        rows += [[label, why, f"{count[why]:,} of {len(results):,}"] for why in sorted(count)]
    return Table(
        "Functions that were not measured, and fallbacks", ("allocator", "why", "functions"), rows, "ll"
    )


def worst_standings(comparison: Comparison, label: str) -> list[Standing]:
    """An allocator's largest known losses and, where it has too few, its widest open gaps."""

    def loss(standing: Standing) -> tuple[float, float]:
        return excess(standing.cost, standing.best), excess(standing.cost, standing.bound)

    above = (each for each in comparison.widest(label).values() if each.cost > each.bound)
    return sorted(above, key=loss, reverse=True)[:WORST_FUNCTIONS]


def largest_cause(standing: Standing) -> ResultCause | None:
    known, found = standing.result.causes, gap_parts(standing)
    return known[0] if known and found and found[0][0] == known[0]["cause"] else None


def place_of(cause: ResultCause) -> str:
    """Its source line, without the folders, or else its block; and its value."""
    line = (cause["source"] or "").rpartition("/")[2]
    return ", ".join(filter(None, (line or cause["block"], cause["value"])))


def worst(comparison: Comparison) -> Table:
    names, rows = function_names(comparison), []
    for label in comparison.allocators:
        for each in worst_standings(comparison, label):
            cause = largest_cause(each)
            why = (cause["cause"], place_of(cause)) if cause else ("-", "-")
            loss = number(excess(each.cost, each.best))
            rows.append([label, names[function_key(each.result)], *why, loss, number(each.cost), _gap(each)])
    headers = "allocator", "function", "largest cause", "where", "loss", "cost", "gap"
    return Table("Worst functions", headers, rows, "llll")


def function_names(comparison: Comparison) -> dict[FunctionKey, str]:
    """Each function's name, with a number or its file if need be. An unreadable file has no name."""
    uses = Counter(symbol for _, symbol in comparison.functions)
    alike: dict[str, list[str]] = defaultdict(list)
    for symbol in sorted(uses):
        alike[symbol if (name := demangle(symbol)) == symbol else abbreviate(name, LONGEST_NAME)].append(
            symbol
        )
    names = {
        symbol: name if len(symbols) == 1 else f"{name} #{place}"
        for name, symbols in alike.items()
        for place, symbol in enumerate(symbols, 1)
    }
    return {
        (file, symbol): names[symbol]
        if symbol and uses[symbol] == 1
        else f"{names[symbol]} ({file})".lstrip()
        for file, symbol in comparison.functions
    }


def cost_cell(result: Result, standing: Standing | None) -> str:
    """A cost with its gap, or why there is none."""
    if checked_cost(result) is None:
        return str(result.status)
    text = f"fallback {number(result.cost)}" if result.fallback else number(result.cost)
    return f"{text} ({_gap(standing)})" if standing else text


def _gap(standing: Standing) -> str:
    """A bare `optimal` says that nothing cheaper exists."""
    if standing.cost == standing.bound:
        text = "optimal"
    elif standing.cost == standing.best:
        text = f"up to {percent(standing.gap).lstrip('<')}"
    else:
        text = percent_range(standing.least_gap, standing.gap)
    return f"{text} in graph" if standing.space is Space.GRAPH else text


def _side_by_side(comparison: Comparison) -> Table:
    widest = {label: comparison.widest(label) for label in comparison.allocators}

    def cell(key: FunctionKey, label: str) -> str:
        if (result := comparison.functions[key].get(label)) is None:
            return "-"
        return cost_cell(result, widest[label].get(key))

    names = function_names(comparison)
    rows = [
        [names[key], str(max(each.instructions for each in results.values()))]
        + [cell(key, label) for label in comparison.allocators]
        for key, results in comparison.functions.items()
    ]
    return Table(
        "Cost (and gap) of each function", ("function", "instructions", *comparison.allocators), rows
    )


def _causes_of_each(comparison: Comparison) -> Table:
    """For a single function, the summary has said it all."""
    names, rows = function_names(comparison), []
    for overall in headlines(comparison) if len(names) > 1 else ():
        for each in overall.standings if overall.is_judged else ():
            if each.cost > each.best:
                parts = (f"{name} {number(from_thousandths(amount))}" for name, amount in named_parts(each))
                gap = number(excess(each.cost, each.bound))
                rows.append([names[function_key(each.result)], each.label, gap, "; ".join(parts)])
    return Table("Causes in each function", ("function", "allocator", "gap", "its parts"), rows, "llrl")


def _each_result(comparison: Comparison) -> Iterator[tuple[str, str, Result]]:
    names = function_names(comparison)
    for key, results in comparison.functions.items():
        for label, result in results.items():
            yield names[key], label, result


def _results(comparison: Comparison) -> Table:
    counted = "copies", "spills", "reloads", "remats", "registers", "stack_slots"
    searched = any(each.stopped for _, _, each in _each_result(comparison))
    rows = [
        [
            *(name, each.allocator, each.space or "-", "fallback" if each.fallback else each.status),
            *(str(each.instructions), number(each.cost), number(each.lower_bound), percent(each.gap)),
            *(number(getattr(each, key)) for key in counted),
            *(each.z3, f"{each.seconds:.2f}"),
            *((each.start or "-", each.stopped or "-") if searched else ()),
        ]
        for name, _, each in _each_result(comparison)
    ]
    headers = "function", "allocator", "space", "status", "size", "cost", "bound", "gap", *counted[:-1]
    last = "slots", "z3", "seconds", *(("start", "stopped") if searched else ())
    return Table("Allocations", (*headers, *last), rows, "llll")


def _reasons(comparison: Comparison) -> Table:
    rows = [[name, label, each.reason] for name, label, each in _each_result(comparison) if each.reason]
    return Table("Reasons", ("function", "allocator", "reason"), rows, "lll")
