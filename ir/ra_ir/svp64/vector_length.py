"""Where `setvl` goes: wherever an instruction needs a vector length that some path does not bring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ra_ir.analysis.flow import Flow

ANY = 1
"""What a prefixed instruction on scalars needs, as it runs once at any vector length but 0."""
UNSET = 0


class Line(NamedTuple):
    text: str
    needs: int = UNSET


@dataclass
class Section:
    """A block of the assembly: one of the function, or one that holds the edits of an edge."""

    frequency: int
    lines: list[Line] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)
    branch: str | None = None
    """With two successors, the mnemonic that takes the first."""


def with_setvl(sections: Sequence[Section]) -> list[list[str]]:
    """The text of each section."""
    lines = _with_hoisted_needs(sections)
    entries, pending = {0: UNSET}, [0]
    while pending:
        number = pending.pop()
        length = entries[number]
        for line in lines[number]:
            length = _after(length, line)
        for target in sections[number].successors:
            known = entries.get(target)
            entries[target] = length if known in (None, length) else min(entries[target], length, ANY)
            if entries[target] != known:
                pending.append(target)
    return [list(_texts(each, entries[number])) for number, each in enumerate(lines)]


def _with_hoisted_needs(sections: Sequence[Section]) -> list[list[Line]]:
    """The lines of each section. Before a loop that needs only one length, an empty one needs it too."""
    flow, lines = Flow([each.successors for each in sections]), [list(each.lines) for each in sections]
    for header, body in flow.loops().items():
        needs = {line.needs for number in body for line in sections[number].lines}
        if len(needs - {UNSET, ANY}) <= 1:
            for source in set(flow.predecessors[header]) - body:
                lines[source].append(Line("", max(needs, default=UNSET)))
    return lines


def _after(length: int, line: Line) -> int:
    return line.needs if line.needs > ANY else max(length, line.needs)


def _texts(lines: list[Line], length: int) -> Iterator[str]:
    for line in lines:
        if _after(length, line) != length:
            length = _after(length, line)
            yield f"setvl 0, 0, {length}, 0, 1, 1"
        if line.text:
            yield line.text
