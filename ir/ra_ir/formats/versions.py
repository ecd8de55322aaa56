"""Which version of the format to write: the oldest that can say it all, so that older readers open most."""

from collections.abc import Iterable
from itertools import groupby

from ra_ir.analysis.liveness import defined_lanes
from ra_ir.formats import draft, registry
from ra_ir.formats.convert.describe import describe
from ra_ir.formats.convert.machine import describe_machine
from ra_ir.formats.stored import FIRST_VERSION, Stored
from ra_ir.machine import EditKind


def describe_file(functions: Iterable[Stored], terse: bool) -> tuple[int, list[draft.Section]]:
    """The file's version, and its sections. One states a version only if its meaning needs an older one."""
    needs = [(each, registry.version_meant(each.function) or _version_of_syntax(each)) for each in functions]
    version = max((needed or FIRST_VERSION for _, needed in needs), default=FIRST_VERSION)
    sections = []
    for (machine, own), group in groupby(needs, lambda pair: (pair[0].function.machine, pair[1] or version)):
        described = [describe(stored, terse) for stored, _ in group]
        sections.append(draft.Section(describe_machine(machine), described, None if own == version else own))
    return version, sections


def _version_of_syntax(stored: Stored) -> int | None:
    """None if every version can say it."""
    function, edits = stored.function, stored.allocation.edits() if stored.allocation else ()
    is_new = (
        function.frame is not None
        or function.fixed_slots
        or any(bank.swappable for bank in function.machine.banks)
        or any(edit.kind is EditKind.SWAP for edit in edits)
        or any(block.removable or defined_lanes(block.instructions[-1]) for block in function.blocks)
        or any(each.has_forms for block in function.blocks for each in block.instructions)
    )
    return 2 if is_new else None
