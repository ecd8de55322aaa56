"""The `.ra` text form, for people: a version, and then machines, each followed by its functions."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from ra_ir.formats import draft
from ra_ir.formats.convert.describe import describe
from ra_ir.formats.convert.machine import describe_machine
from ra_ir.formats.sections import assemble_sections
from ra_ir.formats.stored import VERSION, Stored, located
from ra_ir.formats.syntax.machine import parse_machine, parse_version, print_machine
from ra_ir.formats.syntax.parser import parse_function
from ra_ir.formats.syntax.printer import print_function
from ra_ir.formats.syntax.tokens import lines
from ra_ir.function import Function
from ra_ir.machine import Machine


def read_text(
    text: str,
    file: str | None = None,
    machine: Machine | None = None,
    stack_slots: int | None = None,
    inputs: Mapping[str, Function] | None = None,
) -> list[Stored]:
    """The functions of `text`. `machine` and `stack_slots` override what it says.

    If it is an allocator's output, the `inputs` of that allocator, by name, supply what it leaves out.
    """
    with located(file):
        return assemble_sections(_sections(text), file, machine, stack_slots, inputs)


def write_text(functions: Iterable[Stored]) -> str:
    """Text that opens by itself, as it holds its machines."""
    paragraphs = [f"ra {VERSION}"]
    for machine, group in groupby(functions, lambda stored: stored.function.machine):
        paragraphs.append("\n".join(print_machine(describe_machine(machine))))
        paragraphs += ("\n".join(print_function(describe(stored, terse=True))) for stored in group)
    return "\n\n".join(paragraphs) + "\n"


def _sections(text: str) -> list[draft.Section]:
    sections = [draft.Section()]
    rest = lines(text)
    for line in rest:
        if line.take("machine"):
            name = line.name("a machine's name, or its file")
            machine = name if line.done else parse_machine(name, line, rest)
            sections.append(draft.Section(machine, line=line.number))
        elif line.peek() in ("function", "allocated"):
            sections[-1].functions.append(parse_function(line, rest))
        elif not parse_version(line):
            line.unexpected("`machine` or `function`")
    return sections
