"""A machine, as data.

A *unit* is the smallest piece of a register file, or of the stack, that is allocated alone. Register
units count from 0, and stack slot k is unit `STACK + k`. A *location* is an ordered run of units, and two
locations alias when they share one. A *bank* is a register file; a value never leaves its bank, except
for the stack. A *class* lists the locations that an operand accepts, best first.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from ra_ir.wraparound import wrap

Unit = int
Location = tuple[Unit, ...]

STACK: Unit = 1 << 20
WHOLE = 1 << 16
"""A count of bits that stands for all of a unit, however large it is."""


def on_stack(location: Location) -> bool:
    return location[0] >= STACK


class EditKind(StrEnum):
    COPY = "copy"
    SPILL = "spill"
    RELOAD = "reload"
    REMAT = "remat"
    SWAP = "swap"


@dataclass(frozen=True)
class Move:
    """A machine instruction that copies, spills or reloads `width` units at once.

    Its registers start at a multiple of `width` within the bank. A swap exchanges any two single registers.
    """

    kind: EditKind
    price: int
    width: int = 1

    @property
    def written(self) -> int:
        """How many units it writes."""
        return 2 if self.kind is EditKind.SWAP else self.width


DEFAULT_MOVES = (Move(EditKind.COPY, 1), Move(EditKind.SPILL, 5), Move(EditKind.RELOAD, 20))


@dataclass(frozen=True)
class Bank:
    """A register file. One with no moves, such as a carry flag, holds each value where it was defined."""

    name: str
    units: range
    moves: tuple[Move, ...] = DEFAULT_MOVES
    wraps: bool = False
    """Whether a location may run past the last unit and go on at the first."""
    unbounded: bool = False
    """Whether `units` is merely enough for the function at hand, as in a pool of buffers."""

    def __hash__(self) -> int:
        return hash(self.name)

    def move(self, kind: EditKind, width: int = 1) -> Move | None:
        return next((move for move in self.moves if move.kind is kind and move.width == width), None)

    @cached_property
    def copyable(self) -> bool:
        return self.move(EditKind.COPY) is not None

    @cached_property
    def spillable(self) -> bool:
        return self.move(EditKind.SPILL) is not None

    @cached_property
    def swappable(self) -> bool:
        return self.move(EditKind.SWAP) is not None

    @cached_property
    def has_wide_moves(self) -> bool:
        """Whether one move can write several units, as a swap does too."""
        return any(move.written > 1 for move in self.moves)

    @cached_property
    def modulus(self) -> int:
        return len(self.units) if self.wraps else 0

    def add(self, start: Unit, difference: int) -> Unit:
        """`start` plus `difference`. That goes round a bank that wraps, but never round the stack."""
        if self.wraps and 0 <= start < STACK:
            return self.units.start + wrap(start - self.units.start + difference, self.modulus)
        return start + difference

    def location(self, start: Unit, width: int) -> Location:
        """The run of `width` units from `start`, which is a unit of this bank or a stack slot."""
        if width == 1:
            return (start,)
        if self.wraps:
            return tuple(self.add(start, lane) for lane in range(width))
        return tuple(range(start, start + width))

    def starts(self, width: int) -> range:
        """Every unit at which a location of `width` units can start."""
        if self.wraps and width <= len(self.units):
            return self.units
        return range(self.units.start, self.units.stop - width + 1)


@dataclass(frozen=True)
class RegisterClass:
    """The registers that an operand accepts. A fixed operand has one start, and a stack operand none."""

    name: str
    bank: Bank
    width: int
    starts: tuple[Unit, ...]
    bits: int = WHOLE
    """How many low bits of each unit the operand reads, such as 32 for `eax`."""

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def start_set(self) -> frozenset[Unit]:
        return frozenset(self.starts)


def slot_class(like: RegisterClass, slot: int) -> RegisterClass:
    """The class of an operand that is fixed in a slot. It has the bank, the width and the bits of `like`."""
    return RegisterClass(f"slot{slot}", like.bank, like.width, (), like.bits)


@dataclass(frozen=True)
class Machine:
    name: str
    unit_names: tuple[str, ...]
    banks: tuple[Bank, ...]
    classes: tuple[RegisterClass, ...]
    reserved: frozenset[Unit] = frozenset()
    callee_saved: frozenset[Unit] = frozenset()
    stack_slots: int | None = None
    """How many slots there are, or None for as many as are needed."""
    remat_price: int = 1
    jump_price: int = 1
    aliases: tuple[tuple[str, Location], ...] = ()
    """Further names for locations, such as `d1` for `s2..s3`."""

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def bank_of(self) -> dict[Unit, Bank]:
        return {unit: bank for bank in self.banks for unit in bank.units}

    def fixed(self, location: Location, bits: int = WHOLE) -> RegisterClass:
        """The class whose only member is `location`."""
        bank = self.bank_of[location[0]]
        return RegisterClass(self.spell(location), bank, len(location), (location[0],), bits)

    def spell(self, location: Location) -> str:
        """A location as people write it: `r4`, `r8..r11`, `slot3` or `slot3..slot6`."""
        first, last = (self._spell_unit(unit) for unit in (location[0], location[-1]))
        return first if len(location) == 1 else f"{first}..{last}"

    def _spell_unit(self, unit: Unit) -> str:
        if unit >= STACK:
            return f"slot{unit - STACK}"
        return self.unit_names[unit] if unit in self.bank_of else f"unit {unit}"
