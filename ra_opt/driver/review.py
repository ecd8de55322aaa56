"""The judgement of someone else's allocation: its cost, its distance from the bound, and where it loses."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ra_ir.amounts import from_thousandths, to_thousandths
from ra_ir.errors import IllegalAllocation
from ra_ir.result import Result
from ra_opt.driver.function_problem import FunctionProblem
from ra_opt.driver.job import Given, Job, Refusal
from ra_opt.driver.losses import Loss, losses
from ra_opt.driver.planning import problem_of
from ra_opt.driver.source import Content, Source
from ra_opt.options import OPTIMAL, Options

GIVEN = "given"
"""The name of the allocator in such a row."""


@dataclass(frozen=True)
class Review:
    result: Result
    """The allocation under review, with the bound of the `split` space."""
    best: Result | None = None
    """The optimiser's own, unless the allocation is illegal."""
    blocks: list[Loss] = field(default_factory=list)
    """Where the allocation pays more than `best`, worst first, and then less. They add up to its loss."""
    values: list[Loss] = field(default_factory=list)


def plan_review(source: Source, content: Content, solution: Any, options: Options) -> Job:
    """`solution` may be the reason why there is none. The optimiser runs only beside a legal one."""
    file, problem = source.file, problem_of(content, options)
    given = Given(GIVEN, solution)
    if isinstance(problem, Refusal) or isinstance(solution, str):
        return Job(file, problem, (given,), options)
    try:
        problem.checked_cost(solution)
    except IllegalAllocation as fault:
        return Job(file, problem, (Given(GIVEN, str(fault)),), options)
    options = replace(options, space=options.space or problem.widest_space)
    return Job(file, problem, (given, OPTIMAL), options, greedy=source.greedy(content.name), llvm=source.llvm)


def greedy_cost(job: Job, below: float) -> float | None:
    """What greedy's allocation costs, if it is legal under the job's options and costs less than `below`."""
    if job.greedy and not isinstance(job.greedy.solution, str) and not isinstance(job.problem, Refusal):
        with suppress(IllegalAllocation):
            if (cost := job.problem.checked_cost(job.greedy.solution)) < to_thousandths(below):
                return from_thousandths(cost)
    return None


def review(job: Job, results: Sequence[Result]) -> Review:
    if len(results) == 1:
        return Review(results[0])
    result, best = results
    if isinstance(job.problem, FunctionProblem) and result.allocation and best.allocation:
        assert result.cost is not None and best.cost is not None
        if result.cost > best.cost:
            return Review(result, best, *losses(job.problem.prices, result.allocation, best.allocation))
    return Review(result, best)
