"""What every dialect has.

A *view* is a way to spell a register, such as `w` for the low half of one on AArch64. *Canonical* text is an
instruction as LLVM's assembler prints it: one spelling, with constants worked out.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from ra_ir.llvm.target.facts import facts_for
from ra_ir.machine import Bank, Unit

NAME = r"<([\w.$]+)>"
NEVER = "(?!)"


class Control(Enum):
    CALL = auto()
    RETURN = auto()
    JUMP = auto()
    BRANCH = auto()
    INDIRECT = auto()


class Token(NamedTuple):
    """A register in a statement's text. It has a name if it is symbolic, and otherwise a unit."""

    start: int
    end: int
    view: str
    name: str | None = None
    unit: Unit | None = None


class Copy(NamedTuple):
    target: Unit
    source: Unit
    bits: int


class Sum(NamedTuple):
    """A whole register becomes another plus a constant."""

    target: Unit
    source: Unit
    amount: int


class Address(NamedTuple):
    base: Unit
    offset: int | None
    """None if it is no plain number."""
    indexed: bool = False
    step: int = 0
    """What the instruction adds to the base."""


class Transfer(NamedTuple):
    """A plain load or store of registers that lie side by side in memory."""

    is_load: bool
    units: tuple[Unit, ...]
    bits: int

    @property
    def size(self) -> int:
        return len(self.units) * self.bits // 8


@dataclass(frozen=True)
class Motion:
    """What an instruction does, as far as copies and the stack are concerned."""

    copy: Copy | None = None
    sum: Sum | None = None
    address: Address | None = None
    transfer: Transfer | None = None
    push: int = 0
    """What a push or a pop adds to the stack pointer."""


class Dialect(ABC):
    name: ClassVar[str]
    comment: ClassVar[str] = "#"
    comments: ClassVar[str] = r"#.*|//.*"
    features: ClassVar[str] = ""
    symbolic: ClassVar[str]
    """A pattern with three groups: the view's prefix, the name, and the view's suffix."""
    forms: ClassVar[str]
    """The same, for a message."""
    views: ClassVar[Mapping[str, tuple[str, int]]]
    """The bank and the bits of each."""
    whole_views: ClassVar[Mapping[str, str]]
    """For each bank whose registers are allocated, the view by which messages name them."""

    abi: ClassVar[Mapping[str, str]]
    """Lists of registers, by the names that `__init__` gives them."""
    stack_pointer: Unit
    red_zone: ClassVar[int] = 0
    return_address_bytes: ClassVar[int] = 0
    """What a call pushes."""
    paired: ClassVar[frozenset[str]] = frozenset()
    """The banks of which one instruction saves two registers."""
    largest_frame: ClassVar[int]
    reach: ClassVar[int]
    """The largest offset of a load or a store."""

    controls: ClassVar[Mapping[Control, str]]
    """Patterns for canonical text, like the next six."""
    saving: ClassVar[str]
    """Instructions that can put a register's value away, so that it may be restored."""
    comparison: ClassVar[str]
    landing_pad: ClassVar[str] = NEVER
    system_call: ClassVar[str]
    trap: ClassVar[str]
    exclusive: ClassVar[tuple[str, str]] = NEVER, NEVER
    """A load and a store between which a further access to memory may keep the store from ever succeeding."""

    refused: ClassVar[str] = NEVER
    """Patterns for opcodes, like the rest: those that use registers which LLVM's tables do not list."""
    harmless: ClassVar[str] = ".*"
    """Of those that list no register and have side effects, the ones that really touch none."""
    merging: ClassVar[str] = NEVER
    """Those that may keep their destination, though the tables do not tie it."""
    inserting: ClassVar[str] = NEVER
    """Those that write a part of their first source, which therefore need not have been written before."""
    idioms: ClassVar[str]
    """Those whose result does not depend on their sources, if those are one register."""

    def __init__(self) -> None:
        self.facts = facts_for(self.name)
        self.machine = self.facts.machine
        self.banks = {bank.name: bank for bank in self.machine.banks if bank.name in self.whole_views}
        self.registers: dict[str, tuple[Unit, str]] = {}
        self._spellings: dict[tuple[Unit, str], str] = {}
        for text, unit, view in self.names():
            self.registers[text] = unit, view
            self._spellings.setdefault((unit, view), text)
        self.pattern = re.compile(rf"(?<![\w.$]){self.symbolic}(?!\w)", re.IGNORECASE)
        self._words = re.compile(rf"{self.pattern.pattern}|(?<![\w.$])[a-z_][\w$]*", re.IGNORECASE)
        listed = {key: [self.registers[each][0] for each in text.split()] for key, text in self.abi.items()}
        self.arguments, self.results = listed["arguments"], listed["results"]
        self.system_arguments, self.system_clobbers = listed["system"], listed.get("system clobbers", [])
        self.tail_targets = listed["tail targets"]
        self.variadic = listed.get("variadic", [])
        """Arguments that a function has only if it reads them, or may pass them on in a tail call."""
        self.link = listed.get("link", [])
        [self.frame_pointer] = listed["frame pointer"]

    @abstractmethod
    def names(self) -> Iterable[tuple[str, Unit, str]]:
        """Each register's text, unit and view. Of several names, the first is written."""

    def spell(self, unit: Unit, view: str | None = None) -> str:
        if view is None:
            view = self.whole_views[self.machine.bank_of.get(unit, self.machine.banks[0]).name]
        return self._spellings[unit, view]

    def bank(self, view: str) -> Bank:
        return self.banks[self.views[view][0]]

    def tokens(self, text: str, intel: bool = False, aliases: Mapping[str, str] | None = None) -> list[Token]:
        found = []
        for match in self._words.finditer(text):
            word = match[0].lower()
            if match[2]:
                found.append(Token(*match.span(), (match[1] + match[3]).lower(), name=match[2]))
            elif aliases and word in aliases:
                unit, view = self.registers[aliases[word]]
                found.append(Token(*match.span(), view, unit=unit))
            elif word in self.registers and self.is_register(text, match.start(), intel):
                unit, view = self.registers[word]
                found.append(Token(*match.span(), view, unit=unit))
        return found

    def is_register(self, text: str, start: int, intel: bool) -> bool:
        return start > 0

    def unit(self, text: str) -> Unit:
        """The unit of a register in canonical text, or -1 for one that has none."""
        return self.registers.get(text.lstrip("%"), (-1,))[0]

    def control(self, text: str) -> Control | None:
        return next((kind for kind, form in self.controls.items() if re.fullmatch(form, text)), None)

    @abstractmethod
    def probes(self, bank: Bank, tokens: Sequence[Token]) -> Iterator[Sequence[Unit]]:
        """Lists of registers, best first, that can stand in for the names of a bank in any instruction."""

    def demanded(self, text: str, tokens: Sequence[Token], intel: bool) -> dict[Unit, int]:
        """The registers that a mnemonic leaves no choice of, each with the token that must be it."""
        return {}

    def narrowed(self, starts: tuple[Unit, ...], view: str, tokens: Sequence[Token]) -> tuple[Unit, ...]:
        """Those of a class's registers that can be encoded beside the statement's other ones."""
        return starts

    def unlisted(self, text: str) -> list[Unit]:
        """The registers that an instruction reads and writes, beyond what the tables say of its opcode."""
        return []

    def probe_text(self, text: str) -> str:
        return text

    @abstractmethod
    def motion(self, text: str) -> Motion:
        """`text` is canonical."""

    @abstractmethod
    def with_offset(self, text: str, offset: int, change: int, intel: bool) -> str:
        """The user's instruction, with `change` added to its address, which makes the offset `offset`."""

    @abstractmethod
    def inverse(self, mnemonic: str) -> str | None:
        """The branch that is taken whenever this one is not."""

    @abstractmethod
    def write_copy(self, target: Unit, source: Unit, bits: int, style: "Style") -> str: ...

    @abstractmethod
    def write_transfer(self, transfer: Transfer, base: Unit, offset: int, style: "Style") -> str: ...

    @abstractmethod
    def write_adjustment(self, amount: int, style: "Style") -> str:
        """Add to the stack pointer, and spare the flags."""

    @abstractmethod
    def write_jump(self, label: str) -> str: ...

    def moved_bits(self, unit: Unit, bits: int) -> int:
        """The width of the load or store that carries so many bits."""
        return 64


class Style(NamedTuple):
    """How the code around an added instruction is written."""

    intel: bool = False
    vex: bool = False


def opposites(*pairs: str) -> dict[str, str]:
    split = [pair.split() for pair in pairs]
    return dict(split) | {other: one for one, other in split}


def before_base(text: str, offset: int) -> str:
    """Replace the offset in an operand of the form `offset(base)`."""
    group = list(re.finditer(r"\(\s*%?[A-Za-z]\w*\s*\)", text))[-1]
    head = text[: group.start()]
    first = re.match(r"\s*(?:(?i:lock|notrack)\s+)?\S+\s+", head)
    start = max(head.rfind(",") + 1, first.end() if first else 0)
    start += len(head[start:]) - len(head[start:].lstrip(" \t*"))
    return f"{text[:start]}{offset}{text[group.start() :]}"
