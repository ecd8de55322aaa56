"""What the names of registers, locations and classes mean on one machine, and how to spell them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ra_ir import limits
from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.stored import located
from ra_ir.machine import STACK, WHOLE, Bank, Location, Machine, RegisterClass, Unit, on_stack

SLOT = re.compile(r"slot([0-9]{1,9})", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*?)(0|[1-9][0-9]{0,8})", re.DOTALL)
_STEPPED = re.compile(r"(.+)/([1-9][0-9]{0,8})", re.DOTALL)
WIDENED = re.compile(r"(.+)\*([1-9][0-9]{0,8})", re.DOTALL)


def numbered(name: str) -> tuple[str, int] | None:
    """`r12` as `r` and 12."""
    match = _NUMBERED.fullmatch(name)
    return (match[1], int(match[2])) if match else None


def expand_range(item: str) -> list[str]:
    """The names that an item such as `r0..r3` stands for, going by their numbers alone."""
    first, dots, last = item.partition("..")
    if not dots:
        return [item]
    low, high = numbered(first), numbered(last)
    if not low or not high or low[0].lower() != high[0].lower() or low[1] > high[1]:
        raise InputError(f"{item} must count up under one prefix, as r0..r7 does")
    limits.require("register units", high[1] - low[1] + 1, limits.UNITS)
    return [f"{low[0]}{number}" for number in range(low[1], high[1] + 1)]


class Namespace:
    """The names of a machine, and the classes that one function adds to them. Letter case is ignored."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.mentioned: set[Unit] = set()
        """The units of every register that has been looked up by name."""
        self._registers = {name.lower(): location for name, location in machine.aliases}
        self._registers |= {name.lower(): (unit,) for unit, name in enumerate(machine.unit_names)}
        self._classes: dict[str, RegisterClass] = {}
        for bank in machine.banks:
            self.add_class(bank.name, _all_of(bank))
        for cls in machine.classes:
            self.add_class(cls.name, cls)
        self._defaults: dict[tuple[str, int], RegisterClass] = {}
        self._unit_sets: dict[tuple[str, ...], frozenset[Unit]] = {}

    def add_class(self, name: str, cls: RegisterClass) -> None:
        self._classes[name] = cls
        self._classes.setdefault(name.lower(), cls)

    def location(self, text: str) -> Location:
        """`r4`, `d1`, `r8..r11`, `slot3` or `slot3..slot6`."""
        first, dots, last = text.partition("..")
        if not dots:
            return self._named(text)
        start, end = self._named(first)[0], self._named(last)[-1]
        bank = self.machine.bank_of.get(start)
        if bank is not self.machine.bank_of.get(end) or (end < start and not (bank and bank.wraps)):
            raise InputError(f"{text} is no run of units in one bank")
        if bank is None:
            limits.require("units in a location", end - start + 1, limits.UNITS)
            return tuple(range(start, end + 1))
        return bank.location(start, (end - start) % len(bank.units) + 1)

    def slots(self, text: str | None) -> Location | None:
        """The slots that an operand names in the place of its class, if it does."""
        if text is None or not SLOT.fullmatch(text.partition("..")[0]) or self._class_named(text):
            return None
        return self.location(text)

    def register(self, text: str) -> Location:
        location = self.location(text)
        if on_stack(location):
            raise InputError(f"{text} is on the stack, where a register is needed")
        return location

    def members(self, items: Iterable[str]) -> list[Location]:
        """A register list. An item is a register, a range, a range with a step, a class or a bank."""
        found: list[Location] = []
        for item in items:
            with located(line=item.line if isinstance(item, draft.ListItem) else None):
                found += self._members(item)
            limits.require("registers in a list", len(found), limits.UNITS)
        return found

    def units(self, items: Sequence[str]) -> frozenset[Unit]:
        key = tuple(items)
        if key not in self._unit_sets:
            self._unit_sets[key] = frozenset().union(*self.members(items))
        return self._unit_sets[key]

    def cls(self, text: str, bits: int | None = None) -> RegisterClass:
        """A class, a bank, a fixed location, or `name*4`: any four adjacent units of a class or a bank."""
        cls = self._class_named(text)
        if cls is None:
            cls = self._classes[text] = self._derive_class(text)
        return cls if bits is None else with_bits(cls, bits)

    def default_class(self, bank: Bank, width: int) -> RegisterClass:
        """The bank's own class or, for a wider value, the machine's first class of so many whole units."""
        key = bank.name, width
        if key not in self._defaults:
            fitting = (
                cls
                for cls in self.machine.classes
                if (cls.bank.name, cls.width) == key
                and (len(cls.starts) > 1 and cls.bits == WHOLE if width > 1 else cls.name == bank.name)
            )
            self._defaults[key] = next(fitting, None) or _widen(_all_of(bank), width)
        return self._defaults[key]

    def value_class(self, cls: RegisterClass) -> RegisterClass:
        """The class of a value that is defined in `cls`. A fixed def does not fix the uses."""
        return cls if len(cls.starts) > 1 else with_bits(self.default_class(cls.bank, cls.width), cls.bits)

    def require_choice(self, cls: RegisterClass, what: str) -> None:
        """Refuse a fixed location where it would bind nothing, rather than let it pass for a constraint."""
        if len(cls.starts) == 1 and cls.starts != self.default_class(cls.bank, cls.width).starts:
            raise InputError(f"{what} cannot be fixed in {cls.name}: say that on each operand that needs it")

    def make_class(self, stated: draft.Class) -> RegisterClass:
        members = self.members(stated.members)
        banks = {self.machine.bank_of[member[0]].name for member in members}
        banks |= set() if stated.bank is None else {stated.bank}
        bank = next((each for each in self.machine.banks if {each.name} == banks), None)
        if bank is None:
            raise InputError(f"class {stated.name} must lie in one bank of the machine")
        widths = {len(member) for member in members} or {1}
        if stated.width is None and len(widths) > 1:
            raise InputError(f"the members of class {stated.name} differ in width")
        width = widths.pop() if stated.width is None else stated.width
        limits.require("units in a location", width, limits.UNITS)
        starts = tuple(dict.fromkeys(member[0] for member in members))
        if width < 1 or not all(start in bank.starts(width) for start in starts):
            raise InputError(f"class {stated.name} has a member that does not fit in bank {bank.name}")
        name = stated.name if stated.shown_as is None else stated.shown_as
        return with_bits(RegisterClass(name, bank, width, starts), stated.bits)

    def spell_list(self, units: Sequence[Unit]) -> list[str]:
        """A short register list of single units, in the order given."""
        names, bank_of = self.machine.unit_names, self.machine.bank_of
        items, first = [], 0
        while first < len(units):
            start, last, bank = units[first], first, bank_of[units[first]]
            step = units[first + 1] - start if first + 1 < len(units) else 0
            while step and last + 1 < len(units) and units[last + 1] == units[last] + step:
                if units[last + 1] not in bank.units:
                    break
                last += 1
            if bank.unbounded and step == 1 and last - first + 1 == len(bank.units):
                items.append(bank.name)  # So that the list grows with the bank.
            elif last - first >= 2:
                items.append(f"{names[start]}..{names[units[last]]}" + (f"/{abs(step)}" * (abs(step) > 1)))
            else:
                items.append(names[start])
                last = first
            first = last + 1
        return items

    def _class_named(self, name: str) -> RegisterClass | None:
        if name in self._classes or name.lower() in self._registers:
            return self._classes.get(name)
        return self._classes.get(name.lower())

    def _derive_class(self, text: str) -> RegisterClass:
        if text.lower() in self._registers or ".." in text:
            return self.machine.fixed(self.register(text))
        widened = WIDENED.fullmatch(text)
        base = self._class_named(widened[1]) if widened else None
        if not widened or not base:
            raise InputError(f"machine {self.machine.name} has no class, bank or register {text}")
        if base.width > 1 or int(widened[2]) > len(base.bank.units):
            raise InputError(f"{widened[1]} has no run of {widened[2]} single units")
        return _widen(base, int(widened[2]))

    def _named(self, name: str) -> Location:
        if location := self._registers.get(name.lower()):
            self.mentioned.update(location)
            return location
        if slot := SLOT.fullmatch(name):
            limits.require("stack slots", int(slot[1]) + 1, limits.STACK_SLOTS)
            return (STACK + int(slot[1]),)
        raise InputError(f"machine {self.machine.name} has no register {name}")

    def _members(self, item: str) -> list[Location]:
        machine = self.machine
        if ".." in item:
            stepped = _STEPPED.fullmatch(item)
            return self._range(stepped[1])[:: int(stepped[2])] if stepped else self._range(item)
        if item.lower() not in self._registers:
            if cls := self._class_named(item):
                return [cls.bank.location(start, cls.width) for start in cls.starts]
            if item.lower() in ("all", "caller-saved"):
                spared = machine.reserved | (frozenset() if item.lower() == "all" else machine.callee_saved)
                return [(unit,) for unit in machine.bank_of if unit not in spared]
        return [self.register(item)]

    def _range(self, item: str) -> list[Location]:
        first, _, last = item.partition("..")
        start, end = self.register(first), self.register(last)
        if len(start) > 1 or len(end) > 1:
            return [self.register(name) for name in expand_range(item)]
        step = 1 if start <= end else -1
        return [(unit,) for unit in range(start[0], end[0] + step, step)]


def with_bits(cls: RegisterClass, bits: int | None) -> RegisterClass:
    return cls if bits is None or bits == cls.bits else replace(cls, bits=checked_bits(bits))


def checked_bits(bits: int) -> int:
    if not 1 <= bits <= WHOLE:
        raise InputError(f"a number of bits must be from 1 to {WHOLE:,}")
    return bits


def _all_of(bank: Bank) -> RegisterClass:
    return RegisterClass(bank.name, bank, 1, tuple(bank.units))


def _widen(cls: RegisterClass, width: int) -> RegisterClass:
    if width == 1:
        return cls
    possible, outside = cls.bank.starts(width), set(cls.bank.units) - set(cls.starts)
    starts = (start for start in cls.starts if start in possible)
    inside = (start for start in starts if not outside or outside.isdisjoint(cls.bank.location(start, width)))
    return replace(cls, name=f"{cls.name}*{width}", width=width, starts=tuple(inside))
