"""The HTML report: one file, which loads nothing from elsewhere.

The summary is plain HTML. The table of functions and the view of one function are built by `report.js`, from
data in the page, and it sets users' names only as text.
"""

import json
from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from ra_ir.amounts import excess, to_thousandths
from ra_ir.function import Function
from ra_ir.result import Result
from ra_reports.html.charts import gap_charts, proof_charts
from ra_reports.html.details import pack_details
from ra_reports.render import Table, printable
from ra_reports.standings import Comparison, FunctionKey, checked_cost
from ra_reports.tables import causes, cost_cell, function_names, further_summary, summary, worst


def format_html(results: Sequence[Result], functions: Mapping[FunctionKey, Function]) -> str:
    """The report on `results`. It draws the allocations of each function that is in `functions`."""
    comparison = Comparison(results)
    objectives = ", ".join(sorted({result.objective for result in results}))
    data = {"labels": list(comparison.allocators), "functions": _functions(comparison, functions)}
    proofs = proof_charts(comparison)
    return Template(_resource("page.html")).substitute(
        style=_resource("report.css"),
        script=_resource("report.js"),
        count=f"{len(comparison.functions):,}",
        objectives=objectives or "none",
        summary="".join(
            _table(table)
            for table in [*summary(comparison), *causes(comparison), *further_summary(comparison)]
            if table.rows
        ),
        gaps=gap_charts(comparison),
        proofs=proofs,
        worst=_table(losses) if (losses := worst(comparison)).rows else "",
        # Without a `<`, no name can end the element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _resource(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _functions(comparison: Comparison, functions: Mapping[FunctionKey, Function]) -> list[dict[str, Any]]:
    names = function_names(comparison)
    nearest = {label: comparison.widest(label) for label in comparison.allocators}

    def cell(key: FunctionKey, label: str, result: Result) -> dict[str, Any]:
        standing = nearest[label].get(key)
        return {
            "text": cost_cell(result, standing),
            "cost": _digits(checked_cost(result)),
            "gap": standing and standing.gap,
            "loss": standing and _digits(excess(standing.cost, standing.best)),
            "reason": result.reason,
        }

    return [
        {
            "name": printable(names[key]),
            "file": key[0],
            "size": max(result.instructions for result in results.values()),
            "cells": {label: cell(key, label, result) for label, result in results.items()},
            "details": pack_details(functions[key], results) if key in functions else None,
        }
        for key, results in comparison.functions.items()
    ]


def _digits(amount: float | None) -> str | None:
    """Thousandths, as text for a `BigInt`: JavaScript would read a number as a float."""
    return None if amount is None else str(to_thousandths(amount))


def _table(table: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(cells, table.alignments)
        return "<tr>" + "".join(f'<{tag} class="{side}">{escape(printable(c))}</{tag}>' for c, side in pairs)

    body = "".join(row("td", cells) for cells in table.rows)
    return f"<table><caption>{table.title}</caption><thead>{row('th', table.headers)}<tbody>{body}</table>"
