"""The HTML report: one file, which loads nothing from elsewhere.

The summary is plain HTML, from `overview`. The table of functions and the view of one function are built by
the files in `script/`, from data in the page, and they set users' names only as text.
"""

import json
from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from ra_ir.amounts import to_thousandths
from ra_ir.function import Function
from ra_ir.result import Result
from ra_ir.symbols import demangle
from ra_reports.html import overview
from ra_reports.html.charts import gap_charts, proof_charts
from ra_reports.html.details import pack_details
from ra_reports.html.source_text import SourceText
from ra_reports.render import printable
from ra_reports.standings import OPTIMISER, Comparison, FunctionKey, Standing, checked_cost
from ra_reports.summary import measured, named_parts
from ra_reports.tables import cost_cell, function_names

SCRIPTS = "elements", "address", "table", "listing", "chart", "differences", "function", "start"


def format_html(results: Sequence[Result], functions: Mapping[FunctionKey, Function]) -> str:
    """The report on `results`. It draws the allocations of each function that is in `functions`."""
    comparison = Comparison(results)
    judged = (
        label
        for label, rows in comparison.allocators.items()
        if next(iter(rows.values())).allocator != OPTIMISER
    )
    data = {
        "labels": list(comparison.allocators),
        "judged": next(judged, next(iter(comparison.allocators), None)),
        "functions": _functions(comparison, functions),
    }
    return Template(_resource("page.html")).substitute(
        style=_resource("report.css"),
        script="\n".join(_resource(f"script/{each}.js") for each in SCRIPTS),
        measured=escape(printable(measured(comparison))),
        answers=overview.answers(comparison),
        worst=overview.worst_functions(comparison),
        totals=overview.totals(comparison),
        gaps=gap_charts(comparison),
        proofs=proof_charts(comparison),
        # Without a `<`, no name can end the element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _resource(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _functions(comparison: Comparison, functions: Mapping[FunctionKey, Function]) -> list[dict[str, Any]]:
    names, text = function_names(comparison), SourceText()
    widest = {label: comparison.widest(label) for label in comparison.allocators}
    entries = []
    for key, results in comparison.functions.items():
        standings = {label: widest[label][key] for label in results if key in widest[label]}
        function = functions.get(key)
        source = function.source if function else None
        entries.append(
            {
                "name": printable(names[key]),
                "symbol": key[1],
                "demangled": name if (name := demangle(key[1])) != key[1] else None,
                "file": key[0],
                "source": source and source.spell(source.start),
                "size": max(result.instructions for result in results.values()),
                "cells": {label: _cell(each, standings.get(label)) for label, each in results.items()},
                "details": function and pack_details(function, results, standings, text),
            }
        )
    return entries


def _cell(result: Result, standing: Standing | None) -> dict[str, Any]:
    """Amounts are thousandths, as text for a `BigInt`: JavaScript would read a number as a float."""
    cost = checked_cost(result)
    return {
        "text": cost_cell(result, standing),
        "reason": result.reason,
        "cost": None if cost is None else str(to_thousandths(cost)),
        "gap": standing and standing.gap,
        "loss": standing and str(to_thousandths(standing.cost) - to_thousandths(standing.best)),
        "parts": [[cause, str(amount)] for cause, amount in named_parts(standing)] if standing else [],
    }
