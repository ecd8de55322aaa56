"""Tables as text: for a terminal, Markdown, LaTeX or a spreadsheet. A user's names stay text in each."""

import csv
import io
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum


class Style(StrEnum):
    TERMINAL = "terminal"
    MARKDOWN = "markdown"
    LATEX = "latex"
    CSV = "csv"


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = "l"
    """`l` or `r` for each of the first columns. The rest hold numbers, and go to the right."""
    notes: Sequence[str] = ()
    """Sentences to go under it."""

    @property
    def alignments(self) -> list[str]:
        return ["left" if side == "l" else "right" for side in self.align.ljust(len(self.headers), "r")]


def number(value: float | None) -> str:
    """Amounts are whole thousandths, and a large one formats itself, so this is exact."""
    return "-" if value is None else f"{value:,.3f}".rstrip("0").rstrip(".")


def percent(fraction: float | None) -> str:
    """Only nothing reads as 0%, and only everything as 100%."""
    if fraction is None:
        return "-"
    if 0 < abs(fraction) < 0.001:
        return "<0.1%" if fraction > 0 else ">-0.1%"
    return ">99.9%" if 0.999 < fraction < 1 else f"{fraction:.1%}"


def percent_range(least: float, most: float) -> str:
    low, high = percent(least), percent(most)
    return low if low == high else f"{low} to {high}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def count_of(part: int, whole: int) -> str:
    return f"{part} ({percent(part / whole)})" if whole else "-"


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that it cannot break a line or steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def render(tables: Iterable[Table], style: Style, note: str | None = None) -> str:
    """The tables that have rows, each under its title, and then the note, if there are any."""
    dialect = _DIALECTS[style]
    parts = [_render(table, dialect) for table in tables if table.rows]
    if parts and note:
        parts.append(_note(note, dialect))
    return "\n".join(parts)


def render_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    for row in (headers, *rows):
        writer.writerow(_for_spreadsheet(cell) if isinstance(cell, str) else cell for cell in row)
    return out.getvalue()


def _for_spreadsheet(text: str) -> str:
    """An apostrophe keeps a spreadsheet from reading the cell as a formula, a number or a truth value."""
    text = printable(text)
    return f"'{text}" if re.match(r"\s*([-=+@']|\.?\d|(true|false)$)", text, re.IGNORECASE) else text


def _for_markdown(text: str) -> str:
    """An underscore inside a word means nothing to Markdown. An entity is safe however cells are split."""
    escaped = re.sub(r"[\\`*\[\]<>&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return escaped.replace("|", "&#124;")


_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    # At the start of a row, these would be read as arguments of the line break before it.
    | {each: f"{{{each}}}" for each in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def _for_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


@dataclass(frozen=True)
class _Dialect:
    tabulate_format: str
    escape: Callable[[str], str]
    title: str
    note: str = "{}\n"
    width: int = sys.maxsize
    """At which notes are wrapped."""


_DIALECTS = {
    Style.TERMINAL: _Dialect("simple", str, "{}\n", width=110),
    Style.MARKDOWN: _Dialect("pipe", _for_markdown, "**{}**\n\n"),
    Style.LATEX: _Dialect("latex_raw", _for_latex, "% {}\n", "% {}\n"),
}


def _note(text: str, dialect: _Dialect) -> str:
    lines = textwrap.wrap(printable(text), dialect.width, break_long_words=False, break_on_hyphens=False)
    return "".join(dialect.note.format(dialect.escape(line)) for line in lines)


def _render(table: Table, dialect: _Dialect) -> str:
    from tabulate import tabulate  # Slow to import, and `--help` needs only `Style`.

    title, headers, *rows = (
        [dialect.escape(printable(cell)) for cell in row]
        for row in ([table.title], table.headers, *table.rows)
    )
    body = tabulate(rows, headers, dialect.tabulate_format, disable_numparse=True, colalign=table.alignments)
    notes = "".join(_note(each, dialect) for each in table.notes)
    return f"{dialect.title.format(*title)}{body}\n" + (notes and f"\n{notes}")
