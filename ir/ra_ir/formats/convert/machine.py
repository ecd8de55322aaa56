"""From a machine's draft to the machine, and back."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from ra_ir import limits
from ra_ir.check.verifier import verify_machine
from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.convert.names import SLOT, WIDENED, Namespace, expand_range, numbered
from ra_ir.formats.stored import located
from ra_ir.machine import DEFAULT_MOVES, WHOLE, Bank, EditKind, Location, Machine, Move, RegisterClass


def assemble_machine(stated: draft.Machine) -> Machine:
    with located(line=stated.line):
        machine = _with_aliases(_with_banks(stated), stated.aliases)
        names, classes, taken = Namespace(machine), [], set[str]()
        for cls in stated.classes:
            with located(line=cls.line):
                _claim("class", [cls.name], taken)
                classes.append(names.make_class(cls))
                names.add_class(cls.name, classes[-1])
        machine = replace(
            machine,
            classes=tuple(classes),
            reserved=names.units(stated.reserved),
            callee_saved=names.units(stated.callee_saved),
            **draft.plain(stated, draft.MACHINE_ATTRIBUTES),
        )
        verify_machine(machine)
    return machine


def _with_banks(stated: draft.Machine) -> Machine:
    if not stated.banks:
        raise InputError(f"machine {stated.name} has no bank")
    units: list[str] = []
    banks, bank_names, register_names = [], set[str](), set[str]()
    for each in stated.banks:
        with located(line=each.line):
            first = len(units)
            for item in each.registers:
                units += _new_names(item)
                limits.require("register units", len(units), limits.UNITS)
            names = units[first:]
            _claim("bank", [each.name], bank_names)
            _claim("register", map(str.lower, names), register_names)
            if each.unbounded and names != _new_names(wanted := unbounded_registers(each.name, len(names))):
                raise InputError(f"the registers of the unbounded bank {each.name} must be {wanted}")
            moves = DEFAULT_MOVES if each.moves is None else tuple(map(_move, each.moves))
            alone = Bank(each.name, range(len(names)), moves, each.wraps, each.unbounded)
            verify_machine(Machine(stated.name, tuple(names), (alone,), ()))  # Here, a fault has a line.
            banks.append(replace(alone, units=range(first, len(units))))
    return Machine(stated.name, tuple(units), tuple(banks), ())


def _with_aliases(machine: Machine, stated: list[draft.Alias]) -> Machine:
    """An alias is one name for a location, or a range of names that share it out evenly."""
    names, taken = Namespace(machine), set(map(str.lower, machine.unit_names))
    aliases: list[tuple[str, Location]] = []
    for alias in stated:
        with located(line=alias.line):
            new, units = _new_names(alias.name), names.register(alias.location)
            _claim("register", map(str.lower, new), taken)
            width, left_over = divmod(len(units), len(new))
            if left_over:
                raise InputError(f"{len(new)} names cannot share {len(units)} units evenly")
            aliases += ((name, units[at * width : (at + 1) * width]) for at, name in enumerate(new))
    return replace(machine, aliases=tuple(aliases))


def _claim(kind: str, names: Iterable[str], taken: set[str]) -> None:
    for name in names:
        if name in taken:
            raise InputError(f"{kind} {name} is named twice")
        taken.add(name)


def unbounded_registers(bank: str, count: int) -> str:
    """The register list of an unbounded bank: `cpu0..cpu7`, or `gpu1.0..gpu1.7` after a digit."""
    prefix = f"{bank}." if bank[-1:].isdigit() else bank
    return f"{prefix}0..{prefix}{max(count, 1) - 1}"


def _new_names(item: str) -> list[str]:
    names = expand_range(item)
    if not names[0] or SLOT.fullmatch(names[0]) or names[0].endswith(".") or "/" in names[0]:
        raise InputError(f"a register cannot be named `{names[0]}`")
    return names


def draft_move(move: str, price: int) -> draft.Move:
    """`copy`, or `copy*2` for one that carries two units."""
    wide = WIDENED.fullmatch(move)
    return draft.Move(wide[1], price, int(wide[2])) if wide else draft.Move(move, price)


def _move(stated: draft.Move) -> Move:
    if stated.kind.lower() not in (EditKind.COPY, EditKind.SPILL, EditKind.RELOAD, EditKind.SWAP):
        raise InputError(f"a move is a copy, a spill, a reload or a swap, not `{stated.kind}`")
    return Move(EditKind(stated.kind.lower()), stated.price, stated.width)


def describe_machine(machine: Machine) -> draft.Machine:
    names = Namespace(machine)
    return draft.Machine(
        machine.name,
        [_describe_bank(machine, bank) for bank in machine.banks],
        [draft.Alias(name, machine.spell(location)) for name, location in machine.aliases],
        [describe_class(names, cls, cls.name) for cls in machine.classes],
        names.spell_list(sorted(machine.reserved)),
        names.spell_list(sorted(machine.callee_saved)),
        **draft.plain(machine, draft.MACHINE_ATTRIBUTES),
    )


def describe_class(names: Namespace, cls: RegisterClass, name: str) -> draft.Class:
    return draft.Class(
        name,
        names.spell_list(cls.starts),
        width=cls.width if cls.width > 1 else None,
        bits=None if cls.bits == WHOLE else cls.bits,
        bank=None if cls.starts else cls.bank.name,
        shown_as=None if name == cls.name else cls.name,
    )


def _describe_bank(machine: Machine, bank: Bank) -> draft.Bank:
    moves = [draft.Move(move.kind.value, move.price, move.width) for move in bank.moves]
    registers = _as_ranges([machine.unit_names[unit] for unit in bank.units])
    return draft.Bank(bank.name, registers, moves, bank.wraps, bank.unbounded)


def _as_ranges(names: Sequence[str]) -> list[str]:
    """The inverse of `expand_range`, over a list."""

    def series(entry: tuple[int, str]) -> tuple[str, int] | int:
        index, split = entry[0], numbered(entry[1])
        return (split[0], split[1] - index) if split else index

    runs = ([name for _, name in run] for _, run in groupby(enumerate(names), series))
    return [run[0] if len(run) == 1 else f"{run[0]}..{run[-1]}" for run in runs]
