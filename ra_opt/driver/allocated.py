"""Someone else's allocations, from a file of their own, paired with the functions of the input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ra_ir.allocation import Allocation
from ra_ir.check.checker import check
from ra_ir.errors import IllegalAllocation, InputError
from ra_ir.formats.matching import grown_for, match_allocation, stated_allocation
from ra_ir.formats.stored import Stored, located, read_file
from ra_ir.function import Function
from ra_ir.graph import Colouring
from ra_opt.driver.graph_problem import GraphProblem
from ra_opt.driver.inputs import OWN_FORMATS, format_of
from ra_opt.driver.job import Given
from ra_opt.driver.source import Content, Source
from ra_opt.options import Reading

Allocated = tuple[Content, Allocation | Colouring | str]


def with_allocations(source: Source, files: Mapping[str, Path]) -> Source:
    """`source`, with what each named allocator has made of each function among its `baselines`.

    A fault is found here, where the function has the line numbers of the allocator's file.
    """
    found = {name: read_allocated(source, path) for name, path in files.items()}
    contents = tuple(
        _large_enough(content, [each[place][0] for each in found.values()])
        for place, content in enumerate(source.contents)
    )
    baselines = dict(source.baselines)
    for name, allocated in found.items():
        for content, (theirs, solution) in zip(contents, allocated):
            if (
                isinstance(content, Function)
                and isinstance(theirs, Function)
                and not isinstance(solution, str)
            ):
                assert isinstance(solution, Allocation)
                solution = _checked(content, Stored(theirs, solution))
            baselines[name, content.name] = Given(name, solution)
    return replace(source, contents=contents, baselines=baselines)


def _large_enough(content: Content, others: Sequence[Content]) -> Content:
    """All allocations are judged on one machine, whose unbounded banks hold the most wasteful."""
    for other in others:
        if isinstance(content, Function) and isinstance(other, Function) and other.machine != content.machine:
            content = grown_for(content, other.machine)
    return content


def _checked(function: Function, theirs: Stored) -> Allocation | str:
    allocation = stated_allocation(theirs)
    try:
        check(theirs.function, allocation)
    except IllegalAllocation as fault:
        return str(fault)
    is_same = theirs.function.machine == function.machine
    return allocation if is_same else stated_allocation(match_allocation(function, theirs))


def read_allocated(source: Source, path: Path) -> list[Allocated]:
    """Each function of `source` with its allocation in another file, or the reason why it has none."""
    file, missing = str(path), f"{path} has no allocation of it"
    if not path.exists():
        return [(each, f"there is no file {path}") for each in source.contents]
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
