"""The `.ra` text form, for people: a version, and then machines, each followed by its functions."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ra_ir.formats import draft
from ra_ir.formats.sections import assemble_sections
from ra_ir.formats.stored import Stored, located
from ra_ir.formats.syntax.machine import parse_machine, parse_version, print_machine
from ra_ir.formats.syntax.parser import parse_function
from ra_ir.formats.syntax.printer import print_function
from ra_ir.formats.syntax.tokens import lines
from ra_ir.formats.versions import describe_file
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
    version, sections = describe_file(functions, terse=True)
    paragraphs, current = [f"ra {version}"], version
    for section in sections:
        if current != (current := section.version or version):
            paragraphs.append(f"ra {current}")
        assert isinstance(section.machine, draft.Machine)
        paragraphs.append("\n".join(print_machine(section.machine)))
        paragraphs += ("\n".join(print_function(each)) for each in section.functions)
    return "\n\n".join(paragraphs) + "\n"


def _sections(text: str) -> list[draft.Section]:
    """A machine and a version each hold until the next, so files may be joined end to end."""
    sections = [draft.Section()]
    rest = lines(text)
    for line in rest:
        if line.take("machine"):
            name = line.name("a machine's name, or its file")
            machine = name if line.done else parse_machine(name, line, rest)
            sections.append(draft.Section(machine, version=sections[-1].version, line=line.number))
        elif line.peek() in ("function", "allocated"):
            sections[-1].functions.append(parse_function(line, rest))
        elif version := parse_version(line):
            sections.append(replace(sections[-1], functions=[], version=version))
        else:
            line.unexpected("`machine` or `function`")
    return sections
