"""The tables of the records that `final` stores."""

from collections.abc import Iterator, Sequence
from math import exp, log
from statistics import geometric_mean, mean, median

from scipy import stats

from benchmarks.records import Record
from ra_reports.render import Table, count_of, number

AGREEING, WORSE = 0.1, 0.02
ROUNDING = 0.005
"""Frequencies are rounded to three decimals, so savings that differ by less than this are the same."""
WORST = 5
COUNTED = "instructions", "loads", "stores", "text"


def final_tables(stored: Sequence[Record]) -> Iterator[Table]:
    headers = "functions", "predicted within 10%", "final price, median", "proved", "over 2% worse", "worst"
    yield Table("The final code against greedy's", ("set", *headers), list(map(_agreement, stored)))
    headers = "set", "function", "greedy's final price", "predicted saving", "final saving"
    yield Table("The worst predictions", headers, [row for each in stored for row in _worst(each)], "ll")
    rows = [row for each in stored for row in _programs(each)]
    yield Table(
        "Programs against a stock build", ("set", "program", *COUNTED, "time", "95% interval"), rows, "ll"
    )


def _error(function: Record) -> float:
    return float(abs(function["stock"] - function["ours"] - function["predicted"]))


def _agreement(record: Record) -> list[str]:
    functions = record["functions"]
    agreeing = sum(_error(e) <= AGREEING * abs(e["stock"] - e["ours"]) + ROUNDING for e in functions)
    proved = [each["ours"] / each["stock"] for each in functions if each["is_proved"] and each["stock"]]
    typical = median(each["ours"] / each["stock"] for each in functions if each["stock"] and each["cost"])
    counts = str(len(functions)), count_of(agreeing, len(functions)), _change(typical), str(len(proved))
    return [record["set"], *counts, str(sum(each > 1 + WORSE for each in proved)), _change(max(proved))]


def _worst(record: Record) -> Iterator[list[str]]:
    for each in sorted(record["functions"], key=lambda each: -_error(each) / (each["stock"] or 1))[:WORST]:
        figures = each["stock"], each["predicted"], each["stock"] - each["ours"]
        yield [record["set"], each["name"], *(number(round(figure, 2)) for figure in figures)]


def _programs(record: Record) -> Iterator[list[str]]:
    def row(name: str, programs: Sequence[Record]) -> list[str]:
        changes = [
            _change(geometric_mean(each["ours"][key] / each["stock"][key] for each in programs))
            if key in programs[0]["ours"]
            else "-"
            for key in COUNTED
        ]
        rounds = [mean(map(log, each)) for each in zip(*(each.get("time", ()) for each in programs))]
        if len(rounds) < 2:
            return [record["set"], name, *changes, "-", "-"]
        low, high = stats.t.interval(0.95, len(rounds) - 1, mean(rounds), stats.sem(rounds))
        interval = f"{_change(exp(low))} to {_change(exp(high))}"
        return [record["set"], name, *changes, _change(exp(mean(rounds))), interval]

    yield from (row(each["program"], [each]) for each in record["programs"])
    if len(record["programs"]) > 1:
        yield row("geometric mean", record["programs"])


def _change(ratio: float) -> str:
    return f"{ratio - 1:+.2%}"
