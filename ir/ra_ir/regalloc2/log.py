"""The syntax of regalloc2's verbose log, which states each function that it was given, and its allocation.

    === REGALLOC RESULTS ===
    block0: [succs [1] preds []]
      inst0: op Def: v1i fixed(p7i) [p7i]
      inst1-pre: move p7i -> stack0
      inst1: br
      inst1-post: blockparam-out: block0 to block1: v1 to v2 in stack0

The log is no stable interface, so any line of regalloc2's that is not known here is an error.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from ra_ir import limits
from ra_ir.errors import InputError
from ra_ir.formats.stored import located

KNOWN_VERSION = "0.15"

_NUMBER = "[0-9]{1,9}"
_REGISTER = rf"p{_NUMBER}[ifv]"
_PLACE = rf"{_REGISTER}|stack{_NUMBER}"
_LIST = rf"\[((?:{_NUMBER}(?:, {_NUMBER})*)?)\]"

_HEADER = "=== REGALLOC RESULTS ==="
_MODULE = "regalloc2::ion::dump"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_START = re.compile(rf"\bblock{_NUMBER}: \[succs|\binst{_NUMBER}(?:-pre|-post)?: ")
_BLOCK = re.compile(rf"block({_NUMBER}): \[succs {_LIST} preds {_LIST}\]")
_INSTRUCTION = re.compile(
    rf"inst({_NUMBER}): (op|br|ret)\b ?(.*?)(?: ?\[clobber: ({_REGISTER}(?:, {_REGISTER})*)\])?"
)
_OPERAND = re.compile(
    rf"(Def|Def@Early|Use|Use@Late): (v{_NUMBER})([ifv]) "
    rf"(?:(any|reg|stack)|(fixed)\(({_REGISTER})\)|(reuse)\(({_NUMBER})\)|(limit)\(0\.\.=({_NUMBER})\)) "
    rf"\[({_PLACE})\]"
)
_NOT_ALLOCATABLE = re.compile(rf"Fixed: {_REGISTER} \[\w+\]")
_NOTE = re.compile(rf"inst({_NUMBER})-(pre|post): (.*)")
_MOVE = re.compile(rf"move ({_PLACE}) -> ({_PLACE})")
_ARGUMENT = re.compile(
    rf"blockparam-out: block({_NUMBER}) to block({_NUMBER}): (v{_NUMBER}) to (v{_NUMBER}) in \w+"
)
_COMMENTARY = ("<<< start v", "end v", "blockparam-in:", "reuse-input-copy:", "MERGE range")
"""Notes on live ranges and on the reasons for moves, which add nothing to the allocation."""

_COMPILED = re.compile(r"`(.+)` compiled in \S+$")
_EMITTED = re.compile(r"machinst::vcode\W+emitting:? (.*)")


class Operand(NamedTuple):
    role: str
    value: str
    bank: str
    """`i`, `f` or `v`."""
    constraint: str
    argument: str
    """Of the constraint."""
    place: str

    @property
    def is_def(self) -> bool:
        return self.role.startswith("Def")


class Move(NamedTuple):
    source: str
    target: str
    line: int


@dataclass
class Instruction:
    number: int
    kind: str
    operands: list[Operand | None]
    """None stands for a register that is not allocatable, such as the stack pointer."""
    clobbers: list[str]
    before: list[Move]
    line: int


@dataclass
class Block:
    successors: list[int]
    predecessors: list[int]
    line: int
    instructions: list[Instruction] = field(default_factory=list)
    arguments: dict[int, dict[str, str]] = field(default_factory=dict)
    """For each successor, the value that is passed to each of its parameters."""


@dataclass
class Function:
    line: int
    blocks: list[Block] = field(default_factory=list)
    symbol: str | None = None
    """Its name, if wasmtime has logged that."""
    emitted: list[str] = field(default_factory=list)
    """The text of each instruction, in the order of emission, if Cranelift has logged that."""


def parse_log(lines: Iterable[str]) -> Iterator[Function]:
    """A logger may put anything before each message, and the lines of other modules between them."""
    parser, names_module = None, False
    for number, line in enumerate(lines, 1):
        if "<<< start v" in line or " end   v" in line:  # Most lines are these.
            continue
        line = " ".join(_COLOUR.sub("", line).split())
        if line.endswith(_HEADER):
            if parser:
                yield parser.finish()
            parser, names_module = _Parser(Function(number)), _MODULE in line
        elif parser is None:
            if _BLOCK.search(line):
                raise InputError(f"the log starts within a function, after its `{_HEADER}`", line=number)
        elif _MODULE in line or (not names_module and _START.search(line)):
            start = _START.search(line)
            with located(line=number):
                parser.read(line[start.start() :] if start else line, number)
        elif found := _EMITTED.search(line):
            parser.function.emitted.append(found[1])
        elif found := _COMPILED.search(line):
            parser.function.symbol = parser.function.symbol or found[1]
    if parser:
        yield parser.finish()


def _unknown(what: str, text: str) -> NoReturn:
    raise InputError(
        f"the log has {what} that is not known: `{text[:100]}`. This ra-opt reads the log of "
        f"regalloc2 {KNOWN_VERSION}, and another version's may differ"
    )


def _disorder(cause: str, line: int | None = None) -> NoReturn:
    raise InputError(f"{cause}: the log is cut short, or several threads have written to it", line=line)


def _numbers(text: str) -> list[int]:
    return [int(each) for each in text.split(", ") if each]


def _operand(text: str) -> Operand | None:
    if _NOT_ALLOCATABLE.fullmatch(text):
        return None
    role, value, bank, *constraint, place = (
        _OPERAND.fullmatch(text) or _unknown("an operand", text)
    ).groups()
    name, argument, *_ = *filter(None, constraint), ""
    return Operand(role, value, bank, name, argument, place)


class _Parser:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.moves: list[Move] = []
        """Those since the last instruction."""
        self.count = 0

    def read(self, text: str, line: int) -> None:
        blocks = self.function.blocks
        if found := _BLOCK.fullmatch(text):
            self.end_block()
            if int(found[1]) != len(blocks):
                _disorder(f"block{found[1]} stands where block{len(blocks)} should")
            blocks.append(Block(_numbers(found[2]), _numbers(found[3]), line))
        elif found := _INSTRUCTION.fullmatch(text):
            self.require_next(int(found[1]))
            operands = [_operand(each) for each in found[3].split(", ") if each]
            clobbers = found[4].split(", ") if found[4] else []
            blocks[-1].instructions.append(
                Instruction(int(found[1]), found[2], operands, clobbers, self.moves, line)
            )
            self.moves, self.count = [], self.count + 1
            limits.require("instructions in a function", self.count, limits.INSTRUCTIONS)
        elif found := _NOTE.fullmatch(text):
            self.require_next(int(found[1]) + (found[2] == "post"))
            self.read_note(found[3], line)
        else:
            _unknown("a line", text)

    def read_note(self, text: str, line: int) -> None:
        blocks = self.function.blocks
        if found := _MOVE.fullmatch(text):
            self.moves.append(Move(found[1], found[2], line))
        elif found := _ARGUMENT.fullmatch(text):
            if int(found[1]) != len(blocks) - 1 or int(found[2]) not in blocks[-1].successors:
                _disorder(f"block{len(blocks) - 1} has an argument for another's edge")
            blocks[-1].arguments.setdefault(int(found[2]), {})[found[4]] = found[3]
        elif not text.startswith(_COMMENTARY):
            _unknown("a note", text)

    def require_next(self, number: int) -> None:
        """The instructions of a block have consecutive numbers, but blocks may come in any order."""
        if not self.function.blocks:
            _disorder("an instruction stands before the first block")
        before = self.function.blocks[-1].instructions
        if before and number != before[-1].number + 1:
            _disorder(f"what follows inst{before[-1].number} is out of order")

    def end_block(self) -> None:
        if self.function.blocks:
            number, block = len(self.function.blocks) - 1, self.function.blocks[-1]
            kinds = [each.kind for each in block.instructions]
            if self.moves or kinds != ["op"] * (len(kinds) - 1) + kinds[-1:] or kinds[-1:] in ([], ["op"]):
                _disorder(f"block{number} does not end with its one `br` or `ret`", block.line)

    def finish(self) -> Function:
        self.end_block()
        blocks = self.function.blocks
        leaving = {(number, target) for number, each in enumerate(blocks) for target in each.successors}
        entering = {(source, number) for number, each in enumerate(blocks) for source in each.predecessors}
        if not blocks:
            _disorder("the function has no blocks", self.function.line)
        for source, target in sorted(leaving ^ entering):
            _disorder(
                f"the edge from block{source} to block{target} is listed at only one end", self.function.line
            )
        return self.function
