"""What LLVM's tables say of a target, from `data/`, and the `Machine` that follows from it.

Each general or vector register is one unit, whatever its size. LLVM's names for it, such as `w3` and `x3`,
are *views* of that unit, and a tuple's name is a view of several. `ra_ir.llvm.generate` writes the data.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from ra_ir.llvm.target.specs import TARGETS, BankSpec, Target
from ra_ir.machine import DEFAULT_MOVES, Bank, Location, Machine, RegisterClass, Unit

DATA = Path(__file__).parents[1] / "data"
DATA_VERSION = 1


class View(NamedTuple):
    width: int
    """In units."""
    bits: int
    """Of each unit, from its low end."""
    is_high: bool = False
    """Whether it is only the upper half of those bits, as `ah` is."""


class Register(NamedTuple):
    units: Location
    view: View


class Opcode(NamedTuple):
    classes: tuple[str, ...]
    """Of each declared operand, or empty for one that is no register."""
    ties: dict[int, int]
    """For each tied def, its use."""
    traits: frozenset[str]


@dataclass(frozen=True)
class Fold:
    """The form that an opcode takes when some of its operands are one stack slot."""

    source: str
    opcode: str
    spilled: tuple[int, ...]
    operands: tuple[int | str, ...]
    """The explicit operands. A number stands for that operand of the source, and `{slot}` for the slot."""
    bits: int
    conditions: tuple[tuple[int, str], ...] = ()
    """Operands of the source, each with the immediate or the zero register that it must be."""
    for_size: bool = False
    """Whether LLVM makes it only in a function that is optimised for size."""

    @property
    def source_count(self) -> int:
        """How many operands the source declares."""
        kept = (each for each in (*self.operands, *dict(self.conditions)) if isinstance(each, int))
        return max((*self.spilled, *kept)) + 1


class Commute(NamedTuple):
    """What an opcode becomes when two of its uses change places."""

    source: str
    opcode: str
    exchanged: tuple[int, int]
    conditions: tuple[tuple[int, str], ...] = ()
    """As those of a fold."""
    changes: tuple[tuple[int, str], ...] = ()
    """The immediates that take another value, such as the condition of a conditional move."""


class TargetFacts:
    """The plugin's data has only the registers. It gives the rest for each function, to fill in a copy."""

    def __init__(self, target: Target, data: dict[str, Any]) -> None:
        self.target = target
        banks, self.spec_of = [], list[BankSpec]()
        for spec in target.banks:
            units = range(len(self.spec_of), len(self.spec_of) + len(spec.registers))
            banks.append(Bank(spec.name, units, DEFAULT_MOVES if spec.has_moves else (), spec.wraps))
            self.spec_of += [spec] * len(units)
        bank_of = [bank for bank in banks for _ in bank.units]
        self.registers = {
            f"${name}": Register(bank_of[unit].location(unit, view[0]), View(*view))
            for name, (unit, *view) in data["registers"].items()
        }
        self.names = {(units[0], view): name for name, (units, view) in self.registers.items()}
        self.views_of: list[list[View]] = [[] for _ in bank_of]
        """The plain views of each unit, narrowest first."""
        for unit, view in self.names:
            if view.width == 1 and not view.is_high:
                self.views_of[unit].append(view)
        self.untracked = frozenset(f"${name}" for name in data["bystanders"][0].split())
        """The registers that overlap no unit, and so mean nothing to allocation."""
        self.parts = {index: (lane, View(*view)) for index, (lane, *view) in data["parts"].items()}
        """For each sub-register index, the first lane that it selects, and its view."""
        self.classes: dict[str, RegisterClass] = {}
        self.class_views: dict[str, View] = {}
        for name, (bits, listed) in data["classes"].items():
            members = [self.registers[f"${each}"] for each in listed.split()]
            starts, view = tuple(each.units[0] for each in members), members[0].view
            self.classes[name] = RegisterClass(name, bank_of[starts[0]], view.width, starts, bits)
            self.class_views[name] = view
        self.masks: dict[str, dict[Unit, int]] = {
            name: {int(unit): bits for unit, bits in kept.items()}
            for name, kept in data.get("masks", {}).items()
        }
        """For each register mask, the bits that it preserves in each unit where it preserves any."""
        self.covered: dict[tuple[str, ...], dict[Unit, int]] = {}
        """What `bits_by_unit` has given for the plugin's lists of registers. The copies share it."""
        self.opcodes: dict[str, Opcode] = {}
        for classes, ties, traits, names in data.get("opcodes", ()):
            self.opcodes |= dict.fromkeys(
                names.split(), Opcode(tuple(classes), dict(ties), frozenset(traits))
            )
        self.spills = {spec.name: spec.spills for spec in target.banks}
        self.set_folds([*_folds(data.get("folds", []), False), *_folds(data.get("size_folds", []), True)])
        self.set_commutes(
            Commute(source, opcode, (first, second))
            for first, second, pairs in data.get("commutes", ())
            for source, _, opcode in (pair.partition(":") for pair in pairs.split())
        )
        self.machine = Machine(
            target.name,
            tuple(name for spec in target.banks for name in spec.registers),
            tuple(banks),
            tuple(self.classes.values()),
            reserved=self.units(target.reserved),
            callee_saved=self.units(data.get("callee_saved", ())),
        )

    def set_folds(self, folds: Iterable[Fold]) -> None:
        self.folds: dict[str, list[Fold]] = {}
        self.folds_into: dict[str, list[Fold]] = {}
        for fold in folds:
            self.folds.setdefault(fold.source, []).append(fold)
            self.folds_into.setdefault(fold.opcode, []).append(fold)

    def set_commutes(self, commutes: Iterable[Commute]) -> None:
        self.commutes: dict[str, list[Commute]] = {}
        for commute in commutes:
            self.commutes.setdefault(commute.source, []).append(commute)

    def units(self, names: tuple[str, ...] | list[str]) -> frozenset[Unit]:
        return frozenset(unit for name in names for unit in self.registers[f"${name}"].units)

    def bits_by_unit(self, names: Iterable[str]) -> dict[Unit, int]:
        """How many bits of each unit some registers cover. Those outside every bank are passed over."""
        listed = sorted(filter(None, map(self.registers.get, names)))
        return {units[0]: view.bits for units, view in listed if view.width == 1}

    def covering(self, unit: Unit, bits: int) -> str:
        """The name of the narrowest view of `unit` that has so many bits, or else of its widest."""
        views = self.views_of[unit]
        return self.names[unit, next((view for view in views if view.bits >= bits), views[-1])]


def _folds(entries: list[list[Any]], for_size: bool) -> Iterator[Fold]:
    for spilled, operands, bits, condition, pairs in entries:
        shape = tuple(spilled), tuple(operands), bits, (tuple(condition),) if condition else ()
        for source, _, opcode in (pair.partition(":") for pair in pairs.split()):
            yield Fold(source, opcode, *shape, for_size)


@cache
def facts_for(name: str) -> TargetFacts:
    return TargetFacts(TARGETS[name], json.loads((DATA / f"{name}.json").read_text(encoding="utf-8")))


MACHINES = {
    name: partial(lambda name: facts_for(name).machine, name)
    for name, target in TARGETS.items()
    if target.allocator_pass
}
