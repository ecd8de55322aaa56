"""Finds the routines of a file, and the directives to ra-opt that hold for each.

A *routine* is a function or a fragment. A function runs from its label to the next one's, in one section.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ra_ir.assembly.dialects.base import Dialect
from ra_ir.assembly.source.statements import Kind, Statement
from ra_ir.machine import Unit

DATA = re.compile(
    r"\.([248]?byte|short|[hdx]?word|half|value|int|long|quad|octa|float|single|double|[us]leb128|inst|insn|"
    r"zero|space|skip|fill|asci[iz]|string\d*|incbin|ltorg|pool|org|d[cs]b?(\.\w)?|nops)"
)
_SYMBOL = re.compile(r"(?<![\w.<])[\w.][\w.$]*")
_CALL = re.compile(r"(?i)(?:bl|callq?|jal)\s+(?:(?:ra|x1)\s*,\s*)?([\w.$]+)(?:@plt)?")
_NO_CODE_ADDRESSES = re.compile(r"\.(debug|eh_frame|stack_sizes|llvm_)|__patchable")
_KEYWORDS = ("reserve", "returns", "passes", "targets", "fragment", "inputs", "outputs", "clobbers", "end")


@dataclass
class Routine:
    name: str
    statements: list[Statement]
    """From its label, or the directive that opens it."""
    is_fragment: bool = False
    lists: dict[str, list[Unit]] = field(default_factory=dict)
    """The registers that its directives list, by keyword."""
    notes: dict[Statement, dict[str, list[str]]] = field(default_factory=dict)
    """The directives on the lines of single instructions."""
    has_unwind_table: bool = False

    @property
    def instructions(self) -> list[Statement]:
        return [each for each in self.statements if each.kind is Kind.INSTRUCTION]


class Program:
    def __init__(self, dialect: Dialect, statements: Sequence[Statement]) -> None:
        self.dialect, self.statements = dialect, statements
        self.section = dict(_sections(statements))
        self.label_names: dict[Statement, str] = {}
        """Numeric labels, which may repeat, are told apart by a count."""
        self._counts: dict[Statement, dict[str, int]] = {}
        self.references: dict[str, list[Statement]] = defaultdict(list)
        """For each symbol, the instructions and the data that name it."""
        self.table_of: dict[Statement, str] = {}
        """For data, the label before it."""
        self._scan()
        self.assigned = {
            _SYMBOL.findall(each.text)[each.word in (".set", ".equ", ".equiv")]
            for each in statements
            if each.kind is Kind.ASSIGNMENT and len(_SYMBOL.findall(each.text)) > 1
        }
        self.exported = {
            name
            for each in statements
            if each.word in (".globl", ".global", ".weak")
            for name in _SYMBOL.findall(each.rest)
        }
        self.variants = {each.rest: each for each in statements if each.word.startswith(".variant_")}
        self.entries = self.exported | set(_unexported_functions(statements))
        self.routines = self._routines()
        self.functions = {
            each.text: routine
            for routine in self.routines
            for each in routine.statements
            if each.kind is Kind.LABEL and each.text in self.entries
        }

    def resolve(self, statement: Statement, symbol: str) -> str:
        """The name of the label that a statement means by a symbol such as `1b`."""
        if local := re.fullmatch(r"(\d+)([bfBF])", symbol):
            return f"{local[1]}.{self._counts.get(statement, {}).get(local[1], 0) + (local[2] in 'fF')}"
        return symbol

    def reached_from(self, names: Iterable[str]) -> list[Routine]:
        """The functions of this file that have these names, and those that they call or jump to in turn."""
        found: dict[str, Routine] = {}
        pending = list(names)
        while pending:
            routine = self.functions.get(pending.pop())
            if routine and routine.name not in found:
                found[routine.name] = routine
                pending += (name for each in routine.instructions for name in _SYMBOL.findall(each.rest))
        return list(found.values())

    def has_names(self, statement: Statement) -> bool:
        return statement.kind is not Kind.NOTE and bool(self.dialect.pattern.search(statement.text))

    def _scan(self) -> None:
        counts, latest, seen = dict[str, int](), "", set[str]()
        for each in self.statements:
            self._counts[each] = counts
            if each.kind is Kind.LABEL:
                if each.text.isdecimal():
                    counts = counts | {each.text: counts.get(each.text, 0) + 1}
                latest = f"{each.text}.{counts[each.text]}" if each.text.isdecimal() else each.text
                if latest in seen:
                    raise each.fault(f"there are two labels named {latest}")
                seen.add(latest)
                self.label_names[each] = latest
            elif each.kind in (Kind.INSTRUCTION, Kind.ASSIGNMENT) or (
                DATA.fullmatch(each.word) and not _NO_CODE_ADDRESSES.match(self.section[each])
            ):
                self.table_of[each] = latest
                for symbol in _SYMBOL.findall(re.sub(r'%pcrel_lo\([^)]*\)|"[^"]*"', "", each.rest)):
                    self.references[self.resolve(each, symbol)].append(each)

    def _routines(self) -> list[Routine]:
        routines: list[Routine] = []
        current: dict[str, Routine] = {}
        fragment: Routine | None = None
        reserved: list[Unit] = []
        in_table, outside = False, self._notes_between_functions()
        previous: Statement | None = None
        for each in self.statements:
            section = self.section[each]
            routine = fragment or current.get(section)
            in_table = each.word == ".cfi_startproc" or (in_table and each.word != ".cfi_endproc")
            said = _parse_note(each) if each.kind is Kind.NOTE else {}
            if "fragment" in said:
                if fragment or len(said["fragment"]) != 1:
                    raise each.fault("a fragment has one name, and cannot be in another")
                if routine:
                    routine.statements.append(each)
                routine = fragment = Routine(said.pop("fragment")[0], [], True, {"reserve": list(reserved)})
                routines.append(routine)
            elif (
                each.kind is Kind.LABEL and each.text in self.entries and not (fragment or _is_empty(routine))
            ):
                routine = current[section] = Routine(each.text, [], lists={"reserve": list(reserved)})
                routines.append(routine)
            if routine:
                routine.statements.append(each)
                routine.has_unwind_table |= in_table and each.kind is Kind.INSTRUCTION
            if each.kind is Kind.INSTRUCTION:
                _require_well_spelt(self.dialect, each)
            if self.has_names(each) and (routine is None or each.kind is not Kind.INSTRUCTION):
                place = (
                    "an instruction"
                    if routine
                    else "a function, which starts at a global label, or a fragment"
                )
                raise each.fault(
                    f"{each.quoted()} has a symbolic register, but is not {'in ' * (not routine)}{place}"
                )
            for keyword, words in said.items():
                if keyword == "end" and fragment:
                    fragment = None
                elif keyword in ("passes", "targets"):
                    if not (routine and previous and previous.after >= each.start):
                        raise each.fault(
                            f"`{keyword}` belongs on the line of the call or jump that it is about"
                        )
                    routine.notes.setdefault(previous, {})[keyword] = words
                elif keyword == "reserve" and not fragment and each in outside:
                    reserved += registers(self.dialect, each, words)
                elif routine and (fragment or each not in outside) and keyword in _allowed(routine):
                    routine.lists.setdefault(keyword, []).extend(registers(self.dialect, each, words))
                else:
                    place = "among a function's instructions" if keyword == "returns" else "in a fragment"
                    raise each.fault(f"`{keyword}` belongs {place}")
            previous = each if each.kind is Kind.INSTRUCTION else previous
        if fragment:
            raise fragment.statements[0].fault("this fragment has no `ra-opt: end`")
        return routines

    def _notes_between_functions(self) -> set[Statement]:
        """Those that come before any function, or after the line of a function's last instruction."""
        found, pending, after, started = set(), list[Statement](), -1, False
        for each in self.statements:
            if each.kind is Kind.NOTE and each.start > after:
                pending.append(each)
            elif each.kind is Kind.INSTRUCTION and started:
                pending, after = [], each.after
            elif each.kind is Kind.LABEL and each.text in self.entries:
                found.update(pending)
                pending, after, started = [], each.after, True
        return found | set(pending)


def _require_well_spelt(dialect: Dialect, statement: Statement) -> None:
    """Otherwise a function in which every name is misspelt would be left as it is, without a word."""
    for found in re.finditer(r"(%?)([A-Za-z]*<[A-Za-z_][\w.$]*>\w*)", statement.text):
        tokens = dialect.tokens(found[2], statement.intel)
        is_known = tokens and tokens[0].name and tokens[0].view in dialect.views
        if not (is_known and dialect.is_register(statement.text, found.start(2), statement.intel)):
            prefix = "%" * (dialect.name == "x86_64" and not statement.intel)
            forms = ", ".join(prefix + each for each in dialect.forms.split())
            raise statement.fault(f"{found[0]} is no register; a symbolic one is written as one of {forms}")


def _is_empty(routine: Routine | None) -> bool:
    """Whether a further label would only be another name for it."""
    return routine is not None and not any(
        each.kind is Kind.INSTRUCTION or DATA.fullmatch(each.word) for each in routine.statements
    )


def _allowed(routine: Routine) -> tuple[str, ...]:
    return ("reserve", "inputs", "outputs", "clobbers") if routine.is_fragment else ("reserve", "returns")


def _parse_note(note: Statement) -> dict[str, list[str]]:
    said: dict[str, list[str]] = {}
    words = None
    for word in note.text.replace(",", " ").split() or [""]:
        if word.lower() in _KEYWORDS:
            words = said.setdefault(word.lower(), [])
        elif words is None:
            raise note.fault(f"`ra-opt:` is followed by one of {', '.join(_KEYWORDS)}, and not by `{word}`")
        elif word.lower() != "none":
            words.append(word)
    return said


def registers(dialect: Dialect, note: Statement, words: Sequence[str]) -> list[Unit]:
    """The units of words such as `x18` and `s2..s11`."""
    found = []
    for word in words:
        names = [word.lower().replace("%", "")]
        if series := re.fullmatch(r"([a-z]+)(\d\d?)(?:\.\.|-)\1(\d\d?)", names[0]):
            names = [f"{series[1]}{number}" for number in range(int(series[2]), int(series[3]) + 1)]
        if not names or not all(name in dialect.registers for name in names):
            raise note.fault(f"{word} is no register of {dialect.name}, and no range of them")
        found += [dialect.registers[name][0] for name in names]
    return [unit for unit in found if unit != dialect.stack_pointer]


def _unexported_functions(statements: Sequence[Statement]) -> Iterator[str]:
    for each in statements:
        if each.word == ".type" and re.search(r"(?i)[\s,@%\"](function|stt_func)", each.rest):
            yield re.split(r"[\s,]", each.rest)[0]
        elif each.kind is Kind.INSTRUCTION and (call := _CALL.fullmatch(each.text)):
            yield call[1]


def _sections(statements: Sequence[Statement]) -> Iterator[tuple[Statement, str]]:
    current, previous, pushed = ".text", ".text", []
    for each in statements:
        word = each.word if each.kind is Kind.DIRECTIVE else ""
        if word == ".pushsection":
            pushed.append((current, previous))
        if word in (".text", ".data", ".bss", ".rodata", ".subsection"):
            current, previous = f"{word} {each.rest}".strip(), current
        elif word in (".section", ".pushsection"):
            current, previous = each.rest.partition(",")[0].strip('" \t'), current
        elif word == ".previous":
            current, previous = previous, current
        elif word == ".popsection" and pushed:
            current, previous = pushed.pop()
        yield each, current
