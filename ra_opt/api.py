"""The four functions of the Python API. Their keyword options are those of `ra_opt.options.Options`."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from ra_ir.allocation import Allocation
from ra_ir.check.verifier import prepare
from ra_ir.errors import Disagreement, IllegalAllocation, InputError
from ra_ir.function import Function
from ra_ir.result import Result
from ra_opt.driver.attempt import disagreements
from ra_opt.driver.inputs import find_files, read_source
from ra_opt.driver.job import Given, Job, Refusal
from ra_opt.driver.pipeline import run_locally
from ra_opt.driver.planning import Allocator, plan, require_known, with_baselines
from ra_opt.driver.review import Review, plan_review, review
from ra_opt.driver.source import Source
from ra_opt.options import GREEDY, OPTIMAL, Options, Reading

Input = Function | str | PathLike[str]


def load(path: str | PathLike[str], **reading: Any) -> list[Function]:
    """The functions of a file or a folder. Any that the IR cannot express is left out, with a warning.

    Keywords: `input_format`, `machine`, `stack_slots`, `target`, `cflags`, `llvm`, `through_mir` and
    `source_lines`.
    """
    functions = []
    for source in _sources(path, Reading(**reading), [OPTIMAL]):
        for each in source.contents:
            if isinstance(each, Refusal):
                warnings.warn(f"{source.file}: {each.name} is unsupported: {each.reason}", stacklevel=2)
            elif isinstance(each, Function):
                greedy = source.greedy(each.name)
                own = greedy.solution if greedy and greedy.name == GREEDY else greedy
                functions.append(replace(each, greedy=own))
            else:
                raise InputError("a graph file holds no function: pass its path to `compare`", source.file)
    return functions


def allocate(
    function: Function, allocator: Allocator = OPTIMAL, *, jobs: int | None = None, **options: Any
) -> Result:
    """Allocate one function. Where there is no allocation, the result's `status` and `reason` say why."""
    require_known([allocator])
    return _run(plan(_source_of(function), [allocator], Options(**options)), jobs)[0]


def check(function: Function, allocation: Allocation, *, jobs: int | None = None, **options: Any) -> Review:
    """Raise `IllegalAllocation` with the first fault, or else say how far from optimal it is, and where."""
    source = _source_of(function)
    job = plan_review(source, source.contents[0], allocation, Options(**options))
    results = _run([job], jobs)
    verdict = review(source.contents[0], results[0], results)
    if not verdict.result.checked:
        raise IllegalAllocation(verdict.result.reason)
    return verdict


def compare(
    inputs: Input | Iterable[Input],
    allocators: Sequence[Allocator] = ("irc", OPTIMAL),
    *,
    jobs: int | None = None,
    **options: Any,
) -> list[Result]:
    """A result for each function and allocator, in that order, each with the bound of its own space.

    An input is a function, or a file or folder, which is read with the keywords of `load`. An allocator is
    a name, or any callable that takes a `Function` and returns an `Allocation`. `baselines` maps further
    names to options for LLVM's allocator.
    """
    options.setdefault("source_lines", True)
    reading = Reading(
        **{each.name: options.pop(each.name) for each in fields(Reading) if each.name in options}
    )
    allocators = with_baselines(allocators, reading)
    settings, planned = Options(**options), []
    for each in [inputs] if isinstance(inputs, Function | str | PathLike) else inputs:
        for source in _sources(each, reading, allocators):
            planned += plan(source, allocators, settings, both_optima=True)
    return _run(planned, jobs)


def _sources(given: Input, reading: Reading, allocators: Sequence[Allocator] = ()) -> list[Source]:
    if isinstance(given, Function):
        return [_source_of(given)]
    sources = [read_source(file, reading, allocators) for file in find_files([Path(given)], reading)]
    for source in sources:
        for warning in source.warnings:
            warnings.warn(f"{source.file}: {warning}", stacklevel=3)
    return sources


def _source_of(function: Function) -> Source:
    """A function may have been made by hand, and no bound holds unless it is in normal form."""
    if not isinstance(function, Function):
        raise InputError(f"expected one Function, not {type(function).__name__}; `load` returns a list")
    if function.greedy is None:
        return Source(None, (prepare(function),))
    own = function.greedy
    given = own if isinstance(own, Given) else Given(GREEDY, own, llvm_flags=())
    baselines = {(given.name, function.name): given}
    return Source(None, (prepare(replace(function, greedy=None)),), baselines)


def _run(jobs: Sequence[Job], processes: int | None = None) -> list[Result]:
    finished = dict(run_locally(jobs, processes))
    results = [result for job in jobs for result in finished[job]]
    for result in disagreements(results):
        raise Disagreement(f"{result.function}: {result.reason}")
    return results
