"""Cuts assembly into statements, each of which knows its place in the text."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from ra_ir.assembly.dialects.base import Dialect
from ra_ir.errors import InputError, Unsupported

ADDED = ("copy", "spill", "reload", "save", "restore", "frame", "jump")
"""The words that follow `ra-opt` in the comment of an instruction that it has added."""

_QUOTED = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^\\\n])'"""
_LABEL = re.compile(r'\s*((?:[\w.$@]|\\\(\)|\\)+|"[^"\n]*")[ \t]*:(?!\w+:\S)')
_PREFIX = re.compile(r"(?i)rep|repn?[ez]|lock|notrack")
_ASSIGNMENT = re.compile(r"(?i)\.(set|equ|equiv|unreq)\s|\S+?\s*=|\S+\s+\.req\s")


class Kind(Enum):
    LABEL = auto()
    INSTRUCTION = auto()
    DIRECTIVE = auto()
    ASSIGNMENT = auto()
    NOTE = auto()
    """A directive to ra-opt, which stands in a comment."""


class Place(NamedTuple):
    line: int
    expanded_at: int | None = None


@dataclass(eq=False)
class Statement:
    kind: Kind
    text: str
    """With spaces in place of any comment within it. A label's lacks the colon."""
    place: Place
    start: int
    end: int
    after: int
    """Where in the text a line can be put in, so that it follows this statement and its comment."""
    is_added: bool = False
    intel: bool = False

    @cached_property
    def word(self) -> str:
        return self.text.split(maxsplit=1)[0].lower() if self.text else ""

    @property
    def rest(self) -> str:
        return self.text[len(self.word) :].strip()

    @property
    def line(self) -> int:
        return self.place.line

    def fault(self, cause: str) -> InputError:
        return InputError(self._with_origin(cause), line=self.line)

    def refusal(self, cause: str) -> Unsupported:
        return Unsupported(f"line {self.line}: {self._with_origin(cause)}")

    def quoted(self) -> str:
        return f"`{' '.join(self.text.split())[:100]}`"

    def _with_origin(self, cause: str) -> str:
        origin = self.place.expanded_at
        return f"{cause} (in the expansion of line {origin})" if origin not in (None, self.line) else cause


def split(text: str, dialect: Dialect, places: Sequence[Place] | None = None) -> list[Statement]:
    """`places` tells where each line of `text` comes from, if not from that line of the user's file."""
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
    comments: list[re.Match[str]] = []

    def place(offset: int) -> Place:
        line = bisect_right(line_starts, offset)
        return places[min(line, len(places)) - 1] if places else Place(line)

    def blank(match: re.Match[str]) -> str:
        if match[0][0] in "\"'":
            return match[0]
        if match[0].startswith("/*") and not match[0][2:].endswith("*/"):
            raise InputError("this comment has no end", line=place(match.start()).line)
        comments.append(match)
        return " " * len(match[0])

    code = re.sub(rf"{_QUOTED}|/\*(?s:.*?)(?:\*/|\Z)|{dialect.comments}", blank, text, flags=re.MULTILINE)
    found: list[Statement] = []
    for piece in re.finditer(rf"(?:{_QUOTED}|[^;\n])+", code):
        start, stop = piece.span()
        while label := _LABEL.match(code, start, stop):
            start = label.end()
            after = start if code[start:stop].strip() else stop
            found.append(Statement(Kind.LABEL, label[1], place(label.start(1)), label.start(1), start, after))
        if body := code[start:stop].strip():
            start = code.index(body, start)
            end = start + len(body)
            if found and found[-1].kind is Kind.INSTRUCTION and _PREFIX.fullmatch(found[-1].text):
                start = found.pop().start  # No edit may come between a prefix and its instruction.
                body = re.sub(r"[;\n]", " ", code[start:end])
            found.append(Statement(kind_of(body), body, place(start), start, end, stop))
    starts = [each.start for each in found]
    for match in comments:
        said = re.fullmatch(r"(?is)[/*#\s]*ra-opt\b\s*(:?)\s*(.*?)[\s*/]*", match[0])
        if said and said[1]:
            found.append(Statement(Kind.NOTE, said[2], place(match.start()), *match.span(), match.end()))
        elif said and said[2].startswith(ADDED) and (at := bisect_right(starts, match.start())):
            found[at - 1].is_added |= found[at - 1].after >= match.start()
    return sorted(found, key=lambda each: each.start)


def kind_of(text: str) -> Kind:
    if _ASSIGNMENT.match(text):
        return Kind.ASSIGNMENT
    return Kind.DIRECTIVE if text.startswith(".") else Kind.INSTRUCTION


class Change(NamedTuple):
    start: int
    end: int
    text: str


def changed(text: str, changes: Iterable[Change]) -> str:
    """Changes at one place keep their order."""

    def pieces() -> Iterator[str]:
        done = 0
        for change in sorted(changes, key=lambda each: each[:2]):
            yield from (text[done : change.start], change.text)
            done = change.end
        yield text[done:]

    return "".join(pieces())


def as_comment(text: str, dialect: Dialect, what: str) -> str:
    """A statement that is no longer assembled, with its names bare, so that none is left in the output."""
    return f"{dialect.comment} ra-opt {what}: " + " ".join(dialect.pattern.sub(r"\2", text).split())
