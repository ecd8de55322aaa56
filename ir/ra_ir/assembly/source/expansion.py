"""Runs the preprocessor, and expands macros and repetitions, so that each instruction has a line of its own.

LLVM's assembler does the expanding. It cannot parse a symbolic register, so it is given each statement as the
text of a `.print`, in which it substitutes arguments like anywhere else.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ra_ir import limits
from ra_ir.assembly.source.assembler import Assembler
from ra_ir.assembly.source.statements import Change, Kind, Place, Statement, as_comment, kind_of, split
from ra_ir.errors import InputError
from ra_ir.formats.stored import located, read_file

_OPENERS = (".macro", ".rept", ".rep", ".irp", ".irpc")
_CLOSERS = (".endm", ".endmacro", ".endr")
_CONDITIONS = re.compile(r"\.(if\w*|else|elseif|endif|exitm|purgem|err|error)")
_LEFT, _RIGHT, _QUOTE = "__ra_opt_left_", "_ra_opt_right__", "__ra_opt_quote__"
_INCLUDE_DEPTH = 20


@dataclass(frozen=True)
class Listing:
    text: str
    statements: list[Statement]
    """Those that are assembled, in order."""
    places: Sequence[Place] = ()
    """For each line of the text."""


def changed_places(listing: Listing, changes: Iterable[Change]) -> list[Place]:
    """For each line of the changed text, the user's line that it is, or that it follows."""
    places, line, done = [listing.places[0]], 0, 0
    for change in (*sorted(changes), Change(len(listing.text), len(listing.text), "")):
        kept = listing.text.count("\n", done, change.start)
        places += listing.places[line + 1 : line + kept + 1]
        line, done = line + kept + listing.text.count("\n", change.start, change.end), change.end
        places += places[-1:] * change.text.count("\n")
    return places


def preprocess(assembler: Assembler, path: Path, flags: Sequence[str]) -> tuple[str, list[Place]]:
    """The text of a `.S` file. A line that only lost its spacing to the preprocessor stays as it was."""
    own, lines, places = read_file(path).split("\n"), list[str](), list[Place]()
    command = [f"--target={assembler.triple}", *flags, "-E", "-C", "-x", "assembler-with-cpp"]
    output = assembler.llvm.run("clang", [*command, str(path.absolute())]).decode(errors="replace")
    pieces, number = re.split(r'(?m)^# (\d+) "(.*)"[ \d]*\n', output.replace("\r", "")), 1
    for start, file, text in zip(pieces[1::3], pieces[2::3], pieces[3::3]):
        if file != pieces[2]:  # Of a header, only the statements stay.
            included = [_spelt(assembler, each) for each in split(text, assembler.dialect)]
            lines += included
            places += [Place(number)] * len(included)
            continue
        number = int(start)
        for line in text.split("\n")[:-1]:
            is_same = "".join(own[number - 1 : number]).split() == line.split()
            lines.append("".join(own[number - 1 : number]) if is_same else line)
            places.append(Place(number))
            number += 1
    return "\n".join([*lines, ""]), [*places, Place(number)]


def make_listing(assembler: Assembler, text: str, places: Sequence[Place] | None = None) -> Listing:
    places = places or [Place(number) for number in range(1, text.count("\n") + 2)]
    statements = split(text, assembler.dialect, places)
    if any(each.word in (*_OPENERS, ".include") or _CONDITIONS.fullmatch(each.word) for each in statements):
        sites = _expand(assembler, statements)
        if any(site.has_code for site in sites):
            text, places = _written_out(assembler, text, places, sites)
            sites = _expand(assembler, split(text, assembler.dialect, places))
        if site := next((each for each in sites if each.has_code), None):
            raise site.first.fault("this expands to the use of a macro, whose name it gets as an argument")
        statements = [each for site in sites for each in site.statements]
    intel = False
    for each in statements:
        intel = each.intel = each.word == ".intel_syntax" or (intel and each.word != ".att_syntax")
    return Listing(text, statements, places)


@dataclass
class _Site:
    """A statement of the file, or a whole repetition, with the statements that come of it."""

    first: Statement
    last: Statement
    expands: bool
    statements: list[Statement]

    @property
    def has_code(self) -> bool:
        return self.expands and any(each.kind in (Kind.INSTRUCTION, Kind.LABEL) for each in self.statements)


def _expand(assembler: Assembler, statements: list[Statement]) -> list[_Site]:
    listed = list(_with_includes(assembler, statements, ()))
    macros = {re.split(r"[\s,]", each.rest)[0].lower() for each, _ in listed if each.word == ".macro"}
    sites: dict[int, _Site] = {}
    script: list[tuple[str, Statement]] = []
    opened: list[Statement] = []
    for number, (each, is_included) in enumerate(listed):
        is_code = each.kind not in (Kind.LABEL, Kind.NOTE)
        word = each.word if is_code else ""
        if word == ".altmacro":
            raise each.fault("`.altmacro` gives `<` and `>` another meaning than symbolic registers do")
        if not opened and not is_included and not _CONDITIONS.fullmatch(word):
            sites[number] = _Site(each, each, word in (*macros, *_OPENERS, ".include"), [])
            script.append((f'.print "{number}"', each))
        elif opened and not is_included:
            sites[next(reversed(sites))].last = each
        if word in _OPENERS:
            opened.append(each)
        elif word in _CLOSERS and opened:
            opened.pop()
        hidden = re.sub(r"(?<=\w)<((?:[\w.$]|\\\(\)|\\@?)+)>", rf"{_LEFT}\1\\(){_RIGHT}", each.text)
        hidden = hidden if opened[word in _OPENERS :] else hidden.replace(rf"\(){_RIGHT}", _RIGHT)
        if word in (*macros, *_OPENERS, *_CLOSERS) or _CONDITIONS.fullmatch(word):
            rest = hidden[len(word) :]
            rest = re.sub(r"^\s*[^\s,]+", lambda name: name[0].lower(), rest) if word == ".macro" else rest
            script.append((word + rest, each))
            continue
        script.append((f'.print "{number} {" ".join(each.text.replace(chr(34), _QUOTE).split())} "', each))
        if each.kind is Kind.LABEL:
            script.append((f"{each.text}:", each))  # For `.ifdef`.
        elif each.kind is Kind.ASSIGNMENT and not re.search(r"(?i)\.(un)?req\s|%[a-z]", each.text):
            script.append((each.text, each))
    if opened:
        raise opened[-1].fault(f"`{opened[-1].word}` has no end")
    printed = assembler.run(script, "-filetype=null").splitlines()
    limits.require("statements after expansion", len(printed), 10 * limits.INSTRUCTIONS)
    found: list[_Site] = []
    for line in printed:
        index, _, text = line.partition(" ")
        if not text:
            found.append(sites[int(index)])
            continue
        site, (origin, is_included) = found[-1], listed[int(index)]
        if site.expands:
            text = text.strip().replace(_LEFT, "<").replace(_RIGHT, ">").replace(_QUOTE, '"')
            kind = origin.kind if origin.kind in (Kind.LABEL, Kind.NOTE) else kind_of(text)
            place = site.first.place if is_included else Place(origin.line, site.first.line)
            origin = replace(site.last, kind=kind, text=text, place=place)
        site.statements += [origin] if origin.text else []
    return found


def _with_includes(
    assembler: Assembler, statements: list[Statement], within: tuple[Statement, ...]
) -> Iterator[tuple[Statement, bool]]:
    for each in statements:
        yield (replace(each, place=within[0].place), True) if within else (each, False)
        if each.kind is Kind.DIRECTIVE and each.word == ".include":
            name = each.rest.strip('"')
            path = next((at / name for at in assembler.folders if _is_file(at / name)), None)
            if path is None or len(within) >= _INCLUDE_DEPTH or each.text in (at.text for at in within):
                raise (*within, each)[0].fault(f"{name} {'includes itself' if path else 'is not found'}")
            with located(str(path)):
                included = split(read_file(path), assembler.dialect)
            yield from _with_includes(assembler, included, (*within, each))


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):
        return False


def _written_out(
    assembler: Assembler, text: str, places: Sequence[Place], sites: list[_Site]
) -> tuple[str, list[Place]]:
    """The text with each expansion that has code in place of what it came from, which becomes a comment."""
    dialect, pieces, moved, done, line = assembler.dialect, [], [places[0]], 0, 0
    for site in (each for each in sites if each.has_code):
        if site.first.word == ".include":
            raise InputError("an included file may have macros and data, but no code", line=site.first.line)
        kept, gone = text[done : site.first.start], text[site.first.start : site.last.after]
        count = kept.count("\n") + gone.count("\n")
        moved += places[line + 1 : line + count + 1]
        line, done = line + count, site.last.after
        pieces += [kept, "\n".join(as_comment(each, dialect, "expanded") for each in gone.split("\n"))]
        for each in site.statements:
            pieces.append("\n" + _spelt(assembler, each))
            moved.append(each.place)
    return "".join([*pieces, text[done:]]), [*moved, *places[line + 1 :]]


def _spelt(assembler: Assembler, statement: Statement) -> str:
    if statement.kind is Kind.NOTE:
        return f"\t{assembler.dialect.comment} ra-opt: {statement.text}"
    return f"{statement.text}:" if statement.kind is Kind.LABEL else f"\t{statement.text}"
