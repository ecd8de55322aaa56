"""Someone else's allocations, from a file of their own, paired with the functions of the input."""

from pathlib import Path

from ra_ir.allocation import Allocation
from ra_ir.errors import InputError
from ra_ir.formats.matching import match_allocation, stated_allocation
from ra_ir.formats.stored import Stored, located, read_file
from ra_ir.function import Function
from ra_ir.graph import Colouring
from ra_opt.driver.graph_problem import GraphProblem
from ra_opt.driver.inputs import OWN_FORMATS, format_of
from ra_opt.driver.source import Content, Source
from ra_opt.options import Reading

Allocated = tuple[Content, Allocation | Colouring | str]


def read_allocated(source: Source, path: Path) -> list[Allocated]:
    """Each function of `source` with its allocation in another file, or the reason why it has none."""
    file, missing = str(path), f"{path} has no allocation of it"
    first = next(iter(source.contents), None)
    if isinstance(first, GraphProblem):
        return [(first, first.file.read_colouring(read_file(path), file))]
    name = format_of(path, Reading())
    if name == "mir" and source.module:
        found = source.module.read_allocated(path)
        return [(each, found.get(each.name, missing)) for each in source.contents]
    if name == "assembly" and source.assembly:
        found = source.assembly.read_allocated(path)
        return [(each, found.get(each.name, missing)) for each in source.contents]
    if name not in OWN_FORMATS:
        raise InputError(
            "an allocation must be .ra or .json, or .mir for input that LLVM reads, or .s for assembly", file
        )
    # With the input's machine the file need not state one; but a file may hold functions for several.
    inputs = {each.name: each for each in source.contents if isinstance(each, Function)}
    machines = {each.machine.name: each.machine for each in inputs.values()}
    machine = machines.popitem()[1] if len(machines) == 1 else None
    stored = OWN_FORMATS[name](read_file(path), file, machine, None, inputs)
    theirs = {each.function.name: each for each in stored}
    return [
        _match(each, theirs[each.name], file)
        if isinstance(each, Function) and each.name in theirs
        else (each, missing)
        for each in source.contents
    ]


def _match(function: Function, theirs: Stored, file: str) -> Allocated:
    """An allocator that has changed the program fails its check, like one that has lost a value."""
    with located(file):
        theirs = Stored(theirs.function, stated_allocation(theirs))
    try:
        with located(file):
            matched = match_allocation(function, theirs)
    except InputError as difference:
        return function, str(difference)
    assert matched.allocation is not None
    return matched.function, matched.allocation
