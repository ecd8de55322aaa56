"""The text of a machine, which is the same in a machine file and inside a `.ra` file."""

from collections.abc import Iterator

from ra_ir.formats import draft
from ra_ir.formats.convert.machine import draft_move, unbounded_registers
from ra_ir.formats.stored import checked_version, located
from ra_ir.formats.syntax.attributes import one_of, parse_attribute, print_attributes
from ra_ir.formats.syntax.tokens import Line, body, spell_name


def parse_version(line: Line) -> int | None:
    """Take a line such as `ra 1`, if this is one."""
    if not line.take("ra"):
        return None
    with located(line=line.number):
        version = checked_version(line.integer("the format's version"))
    line.end()
    return version


def parse_machine(name: str, opening: Line, rest: Iterator[Line]) -> draft.Machine:
    machine = draft.Machine(name, line=opening.number)
    for line in body(opening, rest):
        if line.take("bank"):
            machine.banks.append(_parse_bank(line))
        elif line.take("alias"):
            alias = line.name("the alias")
            line.expect("=")
            machine.aliases.append(draft.Alias(alias, line.name("a location"), line=line.number))
        elif line.take("class"):
            machine.classes.append(parse_class(line))
        elif line.take("reserved"):
            machine.reserved += line.listed(line.register)
        elif line.take("callee-saved"):
            machine.callee_saved += line.listed(line.register)
        elif not parse_attribute(line, machine, draft.MACHINE_ATTRIBUTES):
            line.unexpected(
                one_of("bank, alias, class, reserved, callee-saved", *draft.MACHINE_ATTRIBUTES, "`}`")
            )
    return machine


def parse_class(line: Line) -> draft.Class:
    name = line.name("the class's name")
    cls = draft.Class(name, line.listed(line.register) if line.take("=") else [], line=line.number)
    while not line.done:
        if line.take("width"):
            cls.width = line.integer("a width")
        elif line.take("bits"):
            cls.bits = line.integer("a number of bits")
        elif line.take("bank"):
            cls.bank = line.name("a bank")
        elif line.take("as"):
            cls.shown_as = line.name("a name")
        else:
            line.unexpected("`,`, width, bits, bank or as" if cls.members else "`=`")
    return cls


def _parse_bank(line: Line) -> draft.Bank:
    name = line.name("the bank's name")
    bank = draft.Bank(name, [], line=line.number)
    if line.take("="):
        bank.registers = line.listed(lambda: line.name("a register"))
    while not line.done:
        if line.take("moves"):
            bank.moves = line.enclosed(lambda: _parse_move(line))
        elif line.take("wraps"):
            bank.wraps = True
        elif line.take("unbounded"):
            bank.unbounded = True
            bank.registers = bank.registers or [unbounded_registers(name, 1)]
        else:
            line.unexpected("`,`, moves(...), wraps or unbounded" if bank.registers else "`=` or unbounded")
    return bank


def _parse_move(line: Line) -> draft.Move:
    return draft_move(line.name("copy, spill, reload or swap"), line.integer("a price"))


def print_machine(machine: draft.Machine) -> Iterator[str]:
    yield f"machine {spell_name(machine.name)} {{"
    for bank in machine.banks:
        text = f"  bank {spell_name(bank.name)} = {print_list(bank.registers)}"
        if bank.moves is not None:
            moves = (f"{each.kind}{f'*{each.width}' * (each.width > 1)} {each.price}" for each in bank.moves)
            text += f" moves({', '.join(moves)})"
        yield text + " wraps" * bank.wraps + " unbounded" * bank.unbounded
    for alias in machine.aliases:
        yield f"  alias {spell_name(alias.name)} = {spell_name(alias.location)}"
    yield from map(print_class, machine.classes)
    for keyword, registers in ("reserved", machine.reserved), ("callee-saved", machine.callee_saved):
        if registers:
            yield f"  {keyword} {print_list(registers)}"
    yield from (f"  {each}" for each in print_attributes(machine, draft.MACHINE_ATTRIBUTES))
    yield "}"


def print_class(cls: draft.Class) -> str:
    text = f"  class {spell_name(cls.name)}" + (f" = {print_list(cls.members)}" if cls.members else "")
    options = {"width": cls.width, "bits": cls.bits, "bank": cls.bank, "as": cls.shown_as}
    return text + "".join(
        f" {key} {spell_name(str(each))}" for key, each in options.items() if each is not None
    )


def print_list(names: list[str]) -> str:
    return ", ".join(map(spell_name, names))
