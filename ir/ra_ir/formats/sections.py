"""From the sections of a text or JSON file to its functions, each on its machine."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.convert.assemble import assemble
from ra_ir.formats.convert.completion import completed
from ra_ir.formats.convert.machine import assemble_machine
from ra_ir.formats.machines import load_machine, with_stack_slots
from ra_ir.formats.registry import apply_rules
from ra_ir.formats.stored import FIRST_VERSION, Stored, located
from ra_ir.function import Function
from ra_ir.machine import Machine


def assemble_sections(
    sections: list[draft.Section],
    file: str | None,
    override: Machine | None,
    stack_slots: int | None,
    inputs: Mapping[str, Function] | None = None,
) -> list[Stored]:
    found: dict[str, Stored] = {}
    for section in sections:
        if not section.functions:
            continue
        with located(line=section.line or section.functions[0].line):
            machine = override or _machine(section, file)
        written_for = _own_name(section, machine) if override else machine.name
        machine = with_stack_slots(machine, stack_slots)
        for function in section.functions:
            if function.name in found:
                raise InputError(f"there are two functions named {function.name}", line=function.line)
            original = (inputs or {}).get(function.name)
            stored = assemble(completed(function, original) if original else function, machine)
            ruled = apply_rules(stored.function, written_for, section.version or FIRST_VERSION)
            found[function.name] = replace(stored, function=ruled)
    if not found:
        raise InputError("there is no function in it")
    return list(found.values())


def _own_name(section: draft.Section, machine: Machine) -> str:
    """The name of the machine that the functions were written for, which `machine` may have overridden."""
    if isinstance(section.machine, str):
        return Path(section.machine.lower()).stem
    return (section.machine or machine).name


def _machine(section: draft.Section, file: str | None) -> Machine:
    if section.machine is None:
        raise InputError("no machine is given before the first function: name one, or use --machine")
    if isinstance(section.machine, str):
        return load_machine(section.machine, beside=file)
    return assemble_machine(section.machine)
