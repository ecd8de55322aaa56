"""The judgement of someone else's allocation: its cost, its distance from the bound, and where it loses."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ra_ir.amounts import from_thousandths, to_thousandths
from ra_ir.cost import Prices
from ra_ir.errors import IllegalAllocation
from ra_ir.function import Function
from ra_ir.result import Result
from ra_opt.driver.job import Given, Job, Refusal
from ra_opt.driver.losses import Loss, losses
from ra_opt.driver.planning import problem_of
from ra_opt.driver.source import Content, Source
from ra_opt.options import OPTIMAL, Options
from ra_reports.standings import checked_cost

GIVEN = "given"
"""The name of the allocator in such a row."""


@dataclass(frozen=True)
class Review:
    result: Result
    """The allocation under review, with the bound of the `split` space."""
    best: Result | None = None
    """The cheapest allocation known: the optimiser's own, where it started from this one."""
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


def cheapest(results: Sequence[Result]) -> Result | None:
    """Of the checked results for one function. The search wins a tie."""
    checked = (each for each in results if checked_cost(each) is not None)
    return min(checked, key=lambda each: (each.cost, each.allocator != OPTIMAL), default=None)


def review(content: Content, result: Result, results: Sequence[Result]) -> Review:
    """Set `result` against the cheapest of all `results` for its function."""
    if not any(each.allocator == OPTIMAL for each in results):
        return Review(result)
    best = cheapest(results)
    if isinstance(content, Function) and best and result.allocation and best.allocation:
        assert result.cost is not None and best.cost is not None
        if result.cost > best.cost:
            prices = Prices(content, result.objective)
            return Review(result, best, *losses(prices, result.allocation, best.allocation))
    return Review(result, best)
