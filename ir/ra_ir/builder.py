"""Build machines and functions from Python.

Everything goes by name, as in the text form, and has the same defaults. A function need not be in SSA form.

    machine = MachineBuilder("tiny").bank("gpr", "r0..r3").build()
    builder = FunctionBuilder("double", machine, [Def("x", "r0")])
    builder.add("add", [Def("y", tied="x")], ["x", "x"])
    builder.add("ret", uses=[Use("y", "r0")])
    function = builder.build()
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from ra_ir.formats import draft
from ra_ir.formats.convert.assemble import assemble
from ra_ir.formats.convert.machine import assemble_machine, draft_move, unbounded_registers
from ra_ir.formats.draft import Lanes
from ra_ir.formats.machines import load_machine
from ra_ir.formats.registry import apply_rules
from ra_ir.formats.stored import FIRST_VERSION, checked_version
from ra_ir.function import Function
from ra_ir.machine import Machine

__all__ = ["Def", "FunctionBuilder", "Lanes", "MachineBuilder", "Use"]

Item = TypeVar("Item")
Values = draft.Part | Sequence[draft.Part]
"""A value's name, some `Lanes` of one, None where nothing matters, or a list of these side by side."""


@dataclass(frozen=True)
class Use:
    """An operand that is read. `cls` is a class, a bank, a fixed location, or a run such as `gpr*4`."""

    value: Values
    cls: str | None = None
    _: KW_ONLY
    late: bool = False
    stack_price: int | None = None
    bits: int | None = None


@dataclass(frozen=True)
class Def:
    """An operand that is written. `tied` names a use: by its value, or by its index, counting defs first."""

    value: Values
    cls: str | None = None
    _: KW_ONLY
    early: bool = False
    tied: str | int | None = None
    stack_price: int | None = None
    bits: int | None = None


class MachineBuilder:
    """Registers are listed as in a machine file: `"r0..r7, lr"`."""

    def __init__(
        self,
        name: str,
        *,
        reserved: str = "",
        callee_saved: str = "",
        stack_slots: int | None = None,
        remat_price: int = 1,
        jump_price: int = 1,
    ) -> None:
        self._draft = draft.Machine(
            name, [], [], [], _items(reserved), _items(callee_saved), stack_slots, remat_price, jump_price
        )

    def bank(
        self, name: str, registers: str | None, *, moves: Mapping[str, int] | None = None, wraps: bool = False
    ) -> Self:
        """Add a register file, unbounded if `registers` is None. `moves` is like `{"copy*2": 1, ...}`."""
        listed = [unbounded_registers(name, 1)] if registers is None else _items(registers)
        priced = None if moves is None else [draft_move(move, price) for move, price in moves.items()]
        self._draft.banks.append(draft.Bank(name, listed, priced, wraps, registers is None))
        return self

    def alias(self, name: str, location: str) -> Self:
        """Name a location, or share one out among a range of names: `alias("d0..d15", "s0..s31")`."""
        self._draft.aliases.append(draft.Alias(name, location))
        return self

    def register_class(
        self, name: str, members: str, *, width: int | None = None, bits: int | None = None
    ) -> Self:
        """Add a class, best member first. With a `width`, the members are where its locations start."""
        self._draft.classes.append(draft.Class(name, _items(members), width, bits))
        return self

    def build(self) -> Machine:
        return assemble_machine(self._draft)


class FunctionBuilder:
    """Instructions and edges go into the latest block, which at first is `entry`."""

    def __init__(
        self,
        name: str,
        machine: Machine | str | Path,
        arguments: Sequence[Def | Values] = (),
        *,
        reserved: str = "",
        version: int = FIRST_VERSION,
    ) -> None:
        self._version = checked_version(version)
        self._machine = machine if isinstance(machine, Machine) else load_machine(machine)
        self._draft = draft.Function(name, reserved=_items(reserved), blocks=[draft.Block(draft.ENTRY)])
        self.add(draft.ARGUMENTS, arguments)

    def value(self, name: str, cls: str, *, bits: int | None = None) -> Self:
        """Give a value its class, where no def does, as for a wide part of a spread."""
        self._draft.values.append(draft.Value(name, cls, bits))
        return self

    def constant(
        self,
        name: str,
        opcode: str,
        *attributes: object,
        cls: str | None = None,
        price: int | None = None,
        clobbers: str = "",
        length: int = 1,
    ) -> Self:
        """Declare a value that the allocator may materialise wherever it likes."""
        remat = draft.Remat(opcode, [str(each) for each in attributes], price, _items(clobbers), length)
        self._draft.values.append(draft.Value(name, cls, remat=remat))
        return self

    def block(self, name: str, parameters: Sequence[str] = (), *, frequency: float | None = None) -> Self:
        self._draft.blocks.append(
            draft.Block(name, [draft.Operand([each]) for each in _each(parameters)], frequency)
        )
        return self

    def add(
        self,
        opcode: str,
        defs: Sequence[Def | Values] = (),
        uses: Sequence[Use | Values] = (),
        *,
        attributes: Sequence[object] = (),
        clobbers: str = "",
        trims: tuple[str, int] | None = None,
        apart: Sequence[tuple[str | int, str | int]] = (),
        apart_or_same: Sequence[tuple[str | int, str | int]] = (),
        stack_sets: Sequence[Sequence[str | int]] = (),
        commutes: Sequence[tuple[str | int, str | int]] = (),
        untied_price: int | None = None,
    ) -> Self:
        """Add an instruction. A `copy` is looked through. The last of a block is its terminator."""
        instruction = draft.Instruction(
            opcode,
            [*_operands(defs, Def), *_operands(uses, Use)],
            [str(each) for each in _each(attributes)],
            _items(clobbers),
            trims and draft.PartialClobber(_items(trims[0]), trims[1]),
            [draft.Apart(*pair) for pair in apart] + [draft.Apart(*pair, True) for pair in apart_or_same],
            [list(each) for each in stack_sets],
            commutes=list(commutes),
            untied_price=untied_price,
        )
        self._draft.blocks[-1].instructions.append(instruction)
        return self

    def edge(
        self,
        target: str,
        arguments: Sequence[Values] = (),
        *,
        frequency: float | None = None,
        clobbers: str = "",
        splittable: bool = True,
    ) -> Self:
        passed = [_parts(each) for each in _each(arguments)]
        self._draft.blocks[-1].edges.append(
            draft.Edge(target, passed, frequency, _items(clobbers), splittable)
        )
        return self

    def build(self) -> Function:
        """The function in SSA form. Raises `InputError` unless it is well formed."""
        return apply_rules(assemble(self._draft, self._machine).function, self._machine.name, self._version)


def _each(items: Sequence[Item]) -> Sequence[Item | str]:
    """A lone name is one item, though Python would take it for a sequence of letters."""
    return [items] if isinstance(items, str) else items


def _items(registers: str) -> list[str]:
    return registers.replace(",", " ").split()


def _parts(values: Values) -> list[draft.Part]:
    return [values] if values is None or isinstance(values, str | Lanes) else list(values)


def _operands(given: Sequence[Any], kind: type[Def | Use]) -> Iterator[draft.Operand]:
    """Every field of a `Def` or a `Use` but its value is a field of the draft too."""
    for each in _each(given):
        fields = dict(vars(each if isinstance(each, kind) else kind(each)))
        yield draft.Operand(_parts(fields.pop("value")), kind is Def, **fields)
