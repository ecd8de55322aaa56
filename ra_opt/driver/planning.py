"""From sources to jobs: choose the functions, and gather the allocations that are made elsewhere."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ra_heuristic import ALLOCATORS
from ra_ir.allocation import Allocation
from ra_ir.cost import Objective, Prices
from ra_ir.errors import InputError
from ra_ir.function import Function
from ra_ir.symbols import demangle
from ra_opt.driver.function_problem import FunctionProblem
from ra_opt.driver.graph_problem import GraphProblem
from ra_opt.driver.job import Given, Job, Problem, Refusal
from ra_opt.driver.source import Content, Source
from ra_opt.options import BASELINES, OPTIMAL, REGALLOC2, Choice, Options, Reading

NOT_FOR_LLVM = "LLVM allocates only .mir, .ll, .bc, .c and .cpp files"
NOT_FOR_REGALLOC2 = "regalloc2 allocates only .wasm and .wat files, and is read from its own logs"
KNOWN = (OPTIMAL, *ALLOCATORS, *BASELINES, REGALLOC2)

Allocator = str | Callable[[Function], Allocation]
"""The name of one of ra-opt's or LLVM's allocators, or the user's own."""


def require_found(choice: Choice, sources: Iterable[Source]) -> None:
    present = {each.name for source in sources for each in source.contents}
    present |= set(map(demangle, present))
    if missing := [name for name in choice.names if name not in present]:
        raise InputError(f"the input has no function named {', '.join(missing)}")


def require_known(allocators: Iterable[Allocator]) -> None:
    for allocator in allocators:
        if not callable(allocator) and allocator not in KNOWN:
            raise InputError(f"there is no allocator {allocator!r}; there are {', '.join(KNOWN)}")


def with_baselines(allocators: Sequence[Allocator], reading: Reading) -> list[Allocator]:
    """The allocators that were named, which must exist, and then each of the user's baselines."""
    for name in reading.baselines:
        if name in KNOWN:
            raise InputError(f"{name} is an allocator already: give the baseline another name")
    require_known(each for each in allocators if callable(each) or each not in reading.baselines)
    return [*allocators, *(name for name in reading.baselines if name not in allocators)]


def plan(
    source: Source,
    allocators: Sequence[Allocator],
    options: Options,
    choice: Choice | None = None,
    both_optima: bool = False,
) -> list[Job]:
    options = options_for(source, options)
    chosen = [each for each in source.contents if choice is None or choice.takes(each.name, each.size)]

    def resolve(allocator: Allocator, function: Content) -> str | Given:
        if not isinstance(allocator, str):
            return _run_callable(allocator, function)
        if allocator == OPTIMAL or allocator in ALLOCATORS:
            return allocator
        absent = Given(allocator, why_absent(allocator), llvm_flags=())
        return source.baselines.get((allocator, function.name), absent)

    return [
        Job(
            source.file,
            problem_of(each, options),
            tuple(resolve(allocator, each) for allocator in allocators),
            options,
            both_optima,
            greedy=source.greedy(each.name),
            llvm=source.llvm,
            facts=source.facts,
        )
        for each in chosen
    ]


def why_absent(baseline: str) -> str:
    return NOT_FOR_REGALLOC2 if baseline == REGALLOC2 else NOT_FOR_LLVM


def options_for(source: Source, options: Options) -> Options:
    """A graph file states its own objective, which without a number of registers is to use the fewest."""
    if any(isinstance(each, GraphProblem) and each.file.registers is None for each in source.contents):
        return replace(options, objective=Objective.REGISTERS)
    return options


def problem_of(content: Content, options: Options) -> Problem | Refusal:
    if isinstance(content, Function):
        return FunctionProblem(Prices(content, options.objective))
    return content


def _run_callable(allocator: Callable[[Function], Allocation], function: Content) -> Given:
    """It runs in the caller's own thread: a function from a script or a notebook cannot be sent away."""
    name = getattr(allocator, "__name__", type(allocator).__name__)
    if not isinstance(function, Function):
        return Given(name, "there is no function to allocate")
    started = time.monotonic()
    outcome: Allocation | str
    try:
        outcome = allocator(function)
        if not isinstance(outcome, Allocation):
            outcome = f"{name} returned {type(outcome).__name__}, not an Allocation"
    except Exception as error:
        outcome = f"{name} raised {type(error).__name__}: {error}"
    return Given(name, outcome, time.monotonic() - started)
