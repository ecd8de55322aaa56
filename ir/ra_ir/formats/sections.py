"""From the sections of a text or JSON file to its functions, each on its machine."""

from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.assemble import assemble
from ra_ir.formats.machine_draft import assemble_machine
from ra_ir.formats.machines import load_machine, with_stack_slots
from ra_ir.formats.stored import Stored, located
from ra_ir.machine import Machine


def assemble_sections(
    sections: list[draft.Section], file: str | None, override: Machine | None, stack_slots: int | None
) -> list[Stored]:
    found = []
    for section in sections:
        if section.functions:
            with located(line=section.line or section.functions[0].line):
                machine = with_stack_slots(override or _machine(section, file), stack_slots)
            found += (assemble(function, machine) for function in section.functions)
    if not found:
        raise InputError("there is no function in it")
    return found


def _machine(section: draft.Section, file: str | None) -> Machine:
    if section.machine is None:
        raise InputError("no machine is given before the first function: name one, or use --machine")
    if isinstance(section.machine, str):
        return load_machine(section.machine, beside=file)
    return assemble_machine(section.machine)
