"""The part of the page that answers at once: each allocator's gap, its causes, and its worst functions."""

import json
from collections.abc import Sequence
from html import escape

from ra_ir.amounts import excess
from ra_ir.result import Space
from ra_reports.render import Table, counted, number, percent, printable
from ra_reports.standings import Comparison, FunctionKey, Standing, function_key
from ra_reports.summary import Overall, Share, headlines
from ra_reports.tables import (
    function_names,
    further_summary,
    largest_cause,
    overall_table,
    place_of,
    worst,
    worst_standings,
)


class _Markup(str):
    """Text that is HTML already."""


def answers(comparison: Comparison) -> str:
    found, names = headlines(comparison), function_names(comparison)
    if not found:
        return "<p>No function has a bound. For gaps, add <i>optimal</i> to the allocators.</p>"
    return "".join(_answer(comparison, each, names) for each in [e for e in found if e.is_judged] or found)


def _answer(comparison: Comparison, overall: Overall, names: dict[FunctionKey, str]) -> str:
    count, given = len(overall.standings), len(comparison.allocators[overall.label])
    goal = "the optimum" if overall.space is Space.SPLIT else "the best colouring"
    facts = [
        f"The median function's gap is {overall.median_gap}.",
        f"{goal.capitalize()} is proved for {overall.proved:,} of {counted(count, 'function')}.",
        f"Left out: {counted(given - count, 'function')} without a cost or a bound." * (given > count),
        overall.concentration(names) or "",
    ]
    largest = ""
    for each in worst_standings(comparison, overall.label)[:1]:
        if cause := largest_cause(each):
            name, place = _function_link(each, names), _place_link(each)
            largest = f'<p class="largest">Largest loss: {name}, {_text(cause["cause"])} at {place}</p>'
    return (
        f'<article class="answer"><h2>{_text(overall.label)} is <b>{_text(overall.gap)}</b> from {goal}</h2>'
        f"<p>{_text(' '.join(filter(None, facts)))}</p>{_shares(overall)}{largest}</article>"
    )


def _shares(overall: Overall) -> str:
    shares, total = overall.shares(), overall.total
    if not shares:
        return ""
    widest = max((each.of_cost for each in shares if each.is_loss), default=1)

    def row(share: Share) -> list[str]:
        cause, bar = share.cause, ""
        if share.is_loss:
            cause = _link(share.cause, allocator=overall.label, why=share.cause)
            bar = _Markup(f'<span class="bar proved" style="width:{share.of_cost / widest:.1%}"></span>')
        return [cause, bar, f"{share.functions:,}", number(share.amount), percent(share.of_cost)]

    rows = [*map(row, shares), ["gap", "", "", number(excess(total.cost, total.bound)), percent(total.gap)]]
    return _table(Table("", ("cause", "", "functions", "loss", "of its cost"), rows, "ll"), "causes sum")


def totals(comparison: Comparison) -> str:
    found = headlines(comparison)
    tables = [*([overall_table(found)] if found else []), *further_summary(comparison)]
    return "".join(_table(each) for each in tables if each.rows)


def worst_functions(comparison: Comparison) -> str:
    """The table of the terminal, with links."""
    table, names = worst(comparison), function_names(comparison)
    standings = (each for label in comparison.allocators for each in worst_standings(comparison, label))
    rows = [
        [label, _function_link(each, names), cause, _place_link(each), *rest]
        for each, (label, _, cause, _, *rest) in zip(standings, table.rows)
    ]
    return _table(Table(table.title, table.headers, rows, table.align)) if rows else ""


def _function_link(standing: Standing, names: dict[FunctionKey, str]) -> _Markup:
    file, symbol = key = function_key(standing.result)
    return _link(names[key], function=symbol, file=file, left=standing.label)


def _place_link(standing: Standing) -> _Markup:
    if (cause := largest_cause(standing)) is None:
        return _Markup("-")
    file, symbol = function_key(standing.result)
    return _link(place_of(cause), function=symbol, file=file, left=standing.label, cause=cause["cause"])


def _link(text: str, **address: str | None) -> _Markup:
    """The script makes the address, from these keys and from what the reader has chosen meanwhile."""
    keys = escape(json.dumps(address))
    return _Markup(f'<a class="name" title="{_text(text)}" data-to="{keys}">{_text(text)}</a>')


def _text(text: str) -> str:
    return text if isinstance(text, _Markup) else escape(printable(text))


def _table(table: Table, kind: str = "") -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(cells, table.alignments)
        return "<tr>" + "".join(f'<{tag} class="{side}">{_text(cell)}</{tag}>' for cell, side in pairs)

    title = f"<h2>{_text(table.title)}</h2>" if table.title else ""
    head, body = row("th", table.headers), "".join(row("td", cells) for cells in table.rows)
    return f'{title}<div class="wide"><table class="{kind}"><thead>{head}<tbody>{body}</table></div>'
