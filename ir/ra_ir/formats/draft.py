"""Machines and functions as people state them: by name, with defaults left out, and perhaps not in SSA form.

These structures are also the schema of the JSON form, so their fields are part of the stored format.
A *register list* is a list of items that `convert.names.Namespace.members` understands.

A *plain attribute* is a flag or a whole number that has the same field name here and in the IR. Each is one
row of a table below, from which it is parsed, printed and converted. To add one, give the IR's class and the
draft's class a field, and add the row.
"""

from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct, field, structs

ARGUMENTS = "arguments"
"""The usual opcode of a function's first instruction."""
ENTRY = "entry"
"""The name of a first block that has no label."""
COPY = "copy"


class Attribute(NamedTuple):
    keyword: str
    """Its word in the text form."""
    field: str
    number: str | None = None
    """What its number is called in messages, or None for a flag."""
    bare: int | None = None
    """The number that the keyword alone stands for, if the number may be left out."""


Attributes = tuple[Attribute, ...]

OPERAND_ATTRIBUTES: Attributes = (
    Attribute("early", "early"),
    Attribute("late", "late"),
    Attribute("stack", "stack_price", "a price", bare=0),
    Attribute("slot", "slot", "a slot's number"),
)
INSTRUCTION_ATTRIBUTES: Attributes = (Attribute("untied", "untied_price", "a price"),)
REMAT_ATTRIBUTES: Attributes = (
    Attribute("price", "price", "a price"),
    Attribute("length", "length", "a number of instructions"),
)
FRAME_ATTRIBUTES: Attributes = (
    Attribute("price", "price", "a price"),
    Attribute("length", "length", "a number of instructions"),
    Attribute("needed", "needed"),
    Attribute("adjustment", "adjustment", "a price"),
    Attribute("scratch", "scratch"),
    Attribute("no-return", "no_return"),
)
MACHINE_ATTRIBUTES: Attributes = (
    Attribute("stack-slots", "stack_slots", "stack-slots"),
    Attribute("remat-price", "remat_price", "remat-price"),
    Attribute("jump-price", "jump_price", "jump-price"),
)


def plain(source: object, attributes: Attributes) -> dict[str, Any]:
    """The plain attributes of a draft or of an IR object, as keyword arguments for the other."""
    return {each.field: getattr(source, each.field) for each in attributes}


@cache
def defaults(kind: type[Struct]) -> dict[str, Any]:
    return {each.name: each.default for each in structs.fields(kind)}


class DraftItem(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Statement(DraftItem, kw_only=True):
    line: int | None = None


class ListItem(str):
    """An item of a register list that knows its line, since one list may be gathered from several."""

    line: int


class Move(DraftItem):
    kind: str
    price: int
    width: int = 1


class Bank(Statement):
    name: str
    registers: list[str]
    moves: list[Move] | None = None
    wraps: bool = False
    unbounded: bool = False


class Alias(Statement):
    name: str
    location: str


class Class(Statement):
    name: str
    members: list[str]
    width: int | None = None
    bits: int | None = None
    bank: str | None = None
    """Needed only where there is no member to tell it."""
    shown_as: str | None = None
    """Its name in messages, where another class has taken that one."""


class Machine(Statement):
    name: str
    banks: list[Bank] = []
    aliases: list[Alias] = []
    classes: list[Class] = []
    reserved: list[str] = []
    callee_saved: list[str] = []
    stack_slots: int | None = None
    remat_price: int = 1
    jump_price: int = 1


class Lanes(DraftItem):
    """Lanes `first` to `last` of a value, both included."""

    value: str
    first: int
    last: int


Part = str | Lanes | None
"""A whole value, some of its lanes, or something that does not matter."""
Reference = int | str
"""An operand of the same instruction: its index, or the value that it names."""


class Operand(DraftItem):
    parts: list[Part]
    is_def: bool = field(default=False, name="def")
    cls: str | None = field(default=None, name="class")
    bits: int | None = None
    early: bool = False
    late: bool = False
    tied: Reference | None = None
    stack_price: int | None = None
    at: str | None = None
    slot: int | None = None

    @property
    def whole(self) -> str | None:
        return whole_value(self.parts)


def whole_value(parts: list[Part]) -> str | None:
    """The value that `parts` is, if it is all of one value and nothing else."""
    return parts[0] if len(parts) == 1 and isinstance(parts[0], str) else None


def value_names(parts: list[Part]) -> list[str]:
    return [part if isinstance(part, str) else part.value for part in parts if part is not None]


class Apart(DraftItem):
    first: Reference
    second: Reference
    or_same_start: bool = False


class PartialClobber(DraftItem):
    registers: list[str]
    bits: int


class Edit(Statement):
    target: str
    source: str | None = None
    constant: str | None = None
    bits: int | None = None
    swap: bool = False


class Instruction(Statement):
    opcode: str
    operands: list[Operand] = []
    attributes: list[str] = []
    clobbers: list[str] = []
    partial_clobber: PartialClobber | None = field(default=None, name="trim")
    apart: list[Apart] = []
    stack_sets: list[list[Reference]] = []
    opaque: bool = False
    """Whether it is an instruction like any other, even though its opcode is `copy`."""
    before: list[Edit] = []
    commutes: list[tuple[Reference, Reference]] = []
    untied_price: int | None = None
    commuted: tuple[Reference, Reference] | None = None
    """In an allocation, the uses that are exchanged. It follows from the locations, and may be left out."""

    @property
    def is_copy(self) -> bool:
        return self.opcode.lower() == COPY and not self.opaque


class Edge(Statement):
    target: str
    arguments: list[list[Part]] = []
    frequency: float | None = None
    clobbers: list[str] = []
    splittable: bool = True
    edits: list[Edit] = []


class Block(Statement):
    name: str
    parameters: list[Operand] = []
    frequency: float | None = None
    instructions: list[Instruction] = []
    edges: list[Edge] = []
    removable: bool = False


class Remat(DraftItem):
    opcode: str
    attributes: list[str] = []
    price: int | None = None
    clobbers: list[str] = []
    length: int = 1


class Value(Statement):
    name: str
    cls: str | None = field(default=None, name="class")
    bits: int | None = None
    remat: Remat | None = None


class SavePoint(Statement):
    blocks: list[str]
    """The first is the one at which the prologue stands."""


class Frame(Statement):
    price: int = 0
    length: int = 0
    needed: bool = False
    saves: list[str] = []
    paired: list[str] = []
    adjustment: int = 0
    aligning: str | None = None
    scratch: bool = False
    no_return: bool = False
    save_points: list[SavePoint] = []


class Function(Statement):
    name: str
    allocated: bool = False
    classes: list[Class] = []
    reserved: list[str] = []
    input_size: int | None = None
    values: list[Value] = []
    """Those that are declared, which come first. The others follow in the order of their defs."""
    blocks: list[Block] = []
    frame: Frame | None = None


class Section(Statement):
    """Functions, and their machine: whole, or the name of a shipped one, or the path of a machine file."""

    machine: Machine | str | None = None
    functions: list[Function] = []
    version: int | None = None
    """Of the format, where that is not the file's."""
