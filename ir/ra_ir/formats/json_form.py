"""The JSON form, for programs. Its schema is `ra_ir.formats.draft`."""

import re
from collections.abc import Iterable, Mapping

import msgspec

from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.sections import assemble_sections
from ra_ir.formats.stored import Stored, checked_version, located
from ra_ir.formats.versions import describe_file
from ra_ir.function import Function
from ra_ir.machine import Machine


class _Header(msgspec.Struct):
    version: int


class _Document(draft.DraftItem):
    version: int
    sections: list[draft.Section]


def read_json(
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
        data = text.encode(errors="replace")
        try:
            # The version comes first, as a later one may have keys that are unknown here.
            checked_version(msgspec.json.decode(data, type=_Header).version)
            document = msgspec.json.decode(data, type=_Document)
        except msgspec.DecodeError as error:
            offset = re.search(r"\(byte (\d+)\)$", str(error))
            line = data.count(b"\n", 0, int(offset[1])) + 1 if offset else None
            raise InputError(str(error), line=line) from None
        except RecursionError:
            raise InputError("JSON is nested too deeply") from None
        for section in document.sections:
            section.version = checked_version(
                document.version if section.version is None else section.version
            )
        return assemble_sections(document.sections, file, machine, stack_slots, inputs)


def write_json(functions: Iterable[Stored]) -> str:
    """A document that opens by itself, and states every class and frequency."""
    return msgspec.json.encode(_Document(*describe_file(functions, terse=False))).decode() + "\n"
