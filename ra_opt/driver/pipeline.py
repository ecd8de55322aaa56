"""What happens to one job: allocate, check and cost, share the bounds, then ask z3.

The computing is done in a worker, and nothing that comes from there is trusted: each allocation is checked
and costed again here. A search starts from the best allocation known and reports as it goes, so a solver that
fails costs the function its proof and nothing else.
"""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from ra_heuristic import ALLOCATORS
from ra_ir.amounts import from_thousandths, to_thousandths
from ra_ir.errors import Disagreement, GaveUp, IllegalAllocation, Infeasible, RaError, Unsupported
from ra_ir.result import Result, Space, Status, Stopped
from ra_opt import __version__
from ra_opt.driver.attempt import Attempt, share_bounds
from ra_opt.driver.function_problem import FunctionProblem
from ra_opt.driver.job import Given, Job, Problem, Refusal, name_of
from ra_opt.driver.searching.messages import GraphProof, Packed, Start
from ra_opt.driver.searching.team import MOST_MEMBERS, Cores, Team
from ra_opt.driver.workers.pool import cores, side_by_side
from ra_opt.driver.workers.worker import Fault, Worker
from ra_opt.options import BASELINES, OPTIMAL, REGALLOC2, Z3Check
from ra_opt.smt import Verdict
from ra_opt.tie_breaking import expected_seconds
from ra_reports.causes import explained

Finished = Generator[tuple[Job, list[Result]], None, None]
"""Each job with its results, as it ends."""

LEAST_SECONDS_FOR_SAME = 30.0
"""A short time limit is meant for the search, and should not leave its result unconfirmed."""
TIES_ON_TOP = 0.3
"""Ties are broken after the search. So many seconds of that come on top of its limit, and the rest off it."""
TIE_SHARE = 0.2
"""Ties are left as they are if more than this share of the limit would come off it."""
UNUSABLE_SHARE, UNUSABLE_SECONDS = 0.1, 0.1
"""A search that leaves no more of its limit than this had no time for another step. Otherwise it gave up."""


def run_locally(jobs: Sequence[Job], processes: int | None = None, joining: bool = True) -> Finished:
    """Run the largest jobs first. With `joining`, a core that has no job left joins another's search."""
    joinable = sum(joining and OPTIMAL in job.allocators and not job.options.deterministic for job in jobs)
    count = min(processes or cores(), cores(), len(jobs) + joinable * (MOST_MEMBERS - 1)) if joinable else 0
    shared = Cores(count, len(jobs))

    def run(job: Job, worker: Worker) -> list[Result]:
        results = run_job(job, worker, shared)
        shared.finish_job()
        return results

    largest_first = sorted(jobs, key=lambda job: -job.size)
    with closing(shared):
        yield from side_by_side(run, largest_first, processes, shared.lend, spare=max(0, count - len(jobs)))


def run_job(job: Job, worker: Worker, shared: Cores | None = None) -> list[Result]:
    """A result for each allocator, in their order. `optimal` has one for each space that it searches.

    The job's kept results come first.
    """
    if not isinstance(job.problem, Refusal):
        return _Pipeline(job, job.problem, worker, shared or Cores(0, 1)).run()
    reason = job.problem.reason
    refused = (
        Attempt(name_of(each), None, failure=Status.UNSUPPORTED, reason=reason) for each in job.allocators
    )
    return [*(replace(each, file=job.file) for each in job.kept), *(_result(job, each) for each in refused)]


class _Pipeline:
    def __init__(self, job: Job, problem: Problem, worker: Worker, shared: Cores) -> None:
        self.job, self.problem, self.options = job, problem, job.options
        self.worker, self.clock, self.shared = worker, worker.clock, shared
        self.given = {each.name for each in job.allocators if isinstance(each, Given)}
        self.call = partial(worker.call, gibibytes=job.options.memory_limit)
        self.spaces = job.searched_spaces() if OPTIMAL in job.allocators else ()
        self.graph_proof: GraphProof | None = None
        self.searched = {*self.spaces, *(each.space for each in job.kept if each.allocator == OPTIMAL)}

    def run(self) -> list[Result]:
        """The searches come last, and the smaller space first, so that each starts from the best so far."""
        kept = list(map(self._carry_over, self.job.kept))
        others = [
            self._adopt(each) if isinstance(each, Given) else self._run_heuristic(each)
            for each in self.job.allocators
            if each != OPTIMAL
        ]
        searches: dict[Space, Attempt] = {}
        for space in sorted(self.spaces, key=list(Space).index):
            searches[space] = self._optimise(space, [*others, *kept, *searches.values()])
        unshown = []
        if (proved := self._proved_in_graph(searches.get(Space.SPLIT))) is not None:
            unshown.append(searches[Space.SPLIT])
            searches[Space.SPLIT] = proved
            for each in others:
                if each.allocator in ALLOCATORS and each.allocator not in self.given:
                    each.space = self.problem.space_of(each.allocator)
        attempts, rest = [], iter(others)
        for allocator in self.job.allocators:
            attempts += [searches[each] for each in self.spaces] if allocator == OPTIMAL else [next(rest)]
        share_bounds([*kept, *attempts, *unshown])
        if self.options.z3 is not Z3Check.OFF:
            self._confirm(attempts, kept)
        results = [
            *(_updated(self.job, *each) for each in zip(self.job.kept, kept)),
            *(_result(self.job, each, **self._describe(each)) for each in attempts),
        ]
        if isinstance(self.problem, FunctionProblem):
            return explained(self.problem.prices.function, results)
        return results

    def _adopt(self, given: Given) -> Attempt:
        attempt = Attempt(given.name, self.problem.widest_space, seconds=given.seconds)
        try:
            if isinstance(given.solution, str):
                raise IllegalAllocation(given.solution)
            self._keep(attempt, given.solution)
        except IllegalAllocation as fault:
            if given.llvm_flags is not None:
                attempt.space = None
            attempt.fail(Status.ERROR if given.llvm_flags is None else Status.UNSUPPORTED, fault)
        return attempt

    def _space_of(self, heuristic: str) -> Space:
        """A row names the space of its bound, so beside the split optimum alone, all are of that space."""
        in_split = self.searched == {Space.SPLIT} or (not self.searched and self.options.space is Space.SPLIT)
        return self.problem.widest_space if in_split else self.problem.space_of(heuristic)

    def _run_heuristic(self, name: str) -> Attempt:
        attempt = self._resume(name, self._space_of(name))
        if attempt.solution is None:
            tracer = self.job.tracer
            receiver = tracer.receiver(self.problem.name) if tracer else None
            with self._working(attempt):
                try:
                    solution = self.call(self.problem.run_heuristic, name, tracer, on_progress=receiver)
                    self._keep(attempt, solution)
                except Fault as fault:
                    attempt.fail(Status.ERROR, f"{name} {fault}")
        return attempt

    def _optimise(self, space: Space, known: Sequence[Attempt]) -> Attempt:
        attempt = self._resume(OPTIMAL, space)
        if attempt.status in (Status.OPTIMAL, Status.INFEASIBLE):
            attempt.stopped = attempt.stopped or Stopped.PROVED
            return attempt
        attempt.stopped = Stopped.FAULT
        with self._working(attempt):
            start = self._seed(attempt, space, known)
            if attempt.cost != attempt.bound:
                self._search(attempt, Team(self.problem, space, self.options, start))
            if space is Space.SPLIT and attempt.solution is not None and not attempt.failure:
                self._break_ties(attempt)
        if attempt.status in (Status.OPTIMAL, Status.INFEASIBLE):
            attempt.stopped = Stopped.PROVED
        return attempt

    def _seconds_for_ties(self, attempt: Attempt) -> float | None:
        """None if they are not to be broken."""
        seconds = expected_seconds(attempt.solution) if isinstance(self.problem, FunctionProblem) else None
        most = TIES_ON_TOP + TIE_SHARE * self.options.time_limit
        return None if seconds is None or seconds > most else seconds

    def _break_ties(self, attempt: Attempt) -> None:
        """Only in the `split` space, as the new registers may be no colouring of the graph."""
        if not isinstance(self.problem, FunctionProblem) or self._seconds_for_ties(attempt) is None:
            return
        try:
            found = self.call(self.problem.break_ties, attempt.solution)
        except Fault as fault:  # The allocation at hand is still good.
            attempt.reason = attempt.reason or f"ties were not broken, as the worker {fault}"
            return
        if found != attempt.solution:
            attempt.cost = self.problem.checked_cost(found)
            attempt.solution, attempt.z3 = found, Z3Check.OFF

    def _proved_in_graph(self, split: Attempt | None) -> Attempt | None:
        """The row to return instead of `split`, if only `graph` was proved and the job wants that."""
        if not (split and self.graph_proof and self.job.prefers_a_proof) or split.failure:
            return None
        attempt = Attempt(OPTIMAL, Space.GRAPH, stopped=Stopped.PROVED, seconds=split.seconds)
        if isinstance(optimum := self.graph_proof.optimum, str):
            attempt.fail(Status.INFEASIBLE, f"{optimum}; the split space has no allocation or proof yet")
            return attempt if split.solution is None else None
        if split.status is Status.OPTIMAL:
            return None
        with self._working(attempt):
            self._keep(attempt, optimum.unpack())
            attempt.start, attempt.bound = split.start, optimum.cost
        if split.cost is not None and split.cost < optimum.cost and not attempt.failure:
            cost, bound = (f"{from_thousandths(each or 0):.15g}" for each in (split.cost, split.bound))
            attempt.reason = f"--space split has a cheaper allocation, at {cost}, with a bound of {bound}"
        elif split.solver_failed and not attempt.failure:
            attempt.reason = f"in the split space, {split.reason}"
        return attempt

    def _seed(self, attempt: Attempt, space: Space, known: Sequence[Attempt]) -> Start:
        """Give a search the cheapest checked allocation of its space. Its own earlier one wins a tie."""
        # The wall clock would also charge this search for the checks of other jobs, in other threads.
        began, greedy = time.thread_time(), self.job.greedy
        if greedy and space is Space.SPLIT and greedy.name not in map(name_of, self.job.allocators):
            known = [*known, self._adopt(greedy)]
        seeds = [each for each in (attempt, *known) if each.cost is not None and self._holds(space, each)]
        attempt.start, attempt.bound, best = None, attempt.bound or 0, None
        if seeds:
            seed = min(seeds, key=lambda each: each.cost or 0)
            attempt.start, attempt.solution, attempt.cost = seed.allocator, seed.solution, seed.cost
            attempt.z3, best = seed.z3 if seed is attempt else "off", Packed.of(seed.solution, seed.cost or 0)
        tried = frozenset(each.allocator for each in seeds)
        ties = self._seconds_for_ties(attempt) if seeds and space is Space.SPLIT else None
        spent = time.thread_time() - began + max(0, (ties or 0) - TIES_ON_TOP)
        return Start(best, attempt.bound, tried, spent=spent)

    def _holds(self, space: Space, attempt: Attempt) -> bool:
        """Whether its allocation lies in `space`. A heuristic's row may name a wider space than its own."""
        is_ours = attempt.allocator in ALLOCATORS and attempt.allocator not in self.given
        own = self.problem.space_of(attempt.allocator) if is_ours else attempt.space
        return not attempt.failure and space in (own, Space.SPLIT)

    def _search(self, attempt: Attempt, team: Team) -> None:
        """Run the search, check what it found, and say why it ended."""
        with self.shared.offered_to(team):
            team.lead(self.worker)
        best, limit, self.graph_proof = team.best, self.options.time_limit, team.graph_proof
        attempt.start, attempt.bound = attempt.start or team.heuristic, team.bound
        if best and best is not team.start.best:
            self._keep(attempt, best.unpack())
        if team.verdict:
            raise team.verdict
        if team.fault:
            attempt.reason, attempt.solver_failed = f"the solver {_described(team.fault)}", True
            if attempt.solution is None and isinstance(team.fault, Fault):
                attempt.fail(Status.ERROR, attempt.reason)
        elif attempt.status is Status.OPTIMAL or team.unused <= max(UNUSABLE_SHARE * limit, UNUSABLE_SECONDS):
            attempt.stopped = Stopped.TIME
            if attempt.solution is None:
                attempt.reason = f"no allocation was found in {limit:g} s"
        else:
            lack = "an allocation" if attempt.solution is None else "a proof"
            attempt.reason = f"the search gave up without {lack}, {team.unused:.1f} s before its limit"
        if attempt.solution is None and team.obstacle and not team.fault:
            attempt.reason = f"{attempt.reason}, and irc gave up: {team.obstacle}"
        if team.other_fault and not attempt.reason:
            attempt.reason = f"a solver that joined the search {_described(team.other_fault)}"

    def _resume(self, allocator: str, space: Space) -> Attempt:
        """A heuristic's allocation is the same whichever space its row names."""
        for result in self.job.earlier:
            same_search = result.allocator == allocator and (allocator != OPTIMAL or result.space is space)
            if same_search and result.status is not Status.ERROR:
                return self._restore(result, space)
        return Attempt(allocator, space)

    def _restore(self, result: Result, space: Space | None) -> Attempt:
        """A stored allocation is checked and costed again. What was proved holds only in this version."""
        attempt = Attempt(result.allocator, space, start=result.start, stopped=result.stopped)
        if (solution := result.allocation or result.colouring) is not None:
            with suppress(IllegalAllocation):
                self._keep(attempt, solution)
        if result.versions == versions():
            attempt.seconds = result.seconds
            attempt.z3 = result.z3 if attempt.solution is not None else attempt.z3
            if result.status is Status.INFEASIBLE:
                attempt.fail(result.status, result.reason)
            elif result.allocator == OPTIMAL and result.lower_bound is not None:
                attempt.bound = to_thousandths(result.lower_bound)
        return attempt

    def _carry_over(self, result: Result) -> Attempt:
        """A kept row, as far as bounds are concerned."""
        is_heuristic = result.allocator in ALLOCATORS
        space = self._space_of(result.allocator) if is_heuristic and self.searched else result.space
        attempt = self._restore(result, space)
        attempt.reason = result.reason
        if result.status in (Status.ERROR, Status.UNSUPPORTED) or (is_heuristic and not result.checked):
            attempt = Attempt(result.allocator, space, failure=result.status, reason=result.reason)
        elif result.checked and attempt.solution is None:
            attempt.fail(Status.ERROR, "the checker rejects the stored allocation")
        return attempt

    def _keep(self, attempt: Attempt, solution: Any) -> None:
        cost = self.problem.checked_cost(solution)
        if attempt.cost is None or cost < attempt.cost:
            attempt.solution, attempt.cost, attempt.z3 = solution, cost, Z3Check.OFF

    @contextmanager
    def _working(self, attempt: Attempt) -> Iterator[None]:
        """Time one of our own allocators, and turn its errors into a status."""
        started = self.clock()
        try:
            yield
        except Infeasible as reason:
            attempt.fail(Status.INFEASIBLE, reason)
        except Unsupported as reason:
            attempt.fail(Status.UNSUPPORTED, reason)
        except GaveUp as reason:
            attempt.fail(Status.TIMEOUT, reason)
        except IllegalAllocation as fault:
            attempt.disagree(f"the checker rejects an allocation by {attempt.allocator}: {fault}")
        except Disagreement as fault:
            attempt.disagree(fault)
        attempt.seconds += self.clock() - started

    def _confirm(self, attempts: Sequence[Attempt], kept: Sequence[Attempt]) -> None:
        """Ask z3. Allocators that found the same allocation, or the same optimum, share an answer."""
        answers: list[tuple[object, str]] = []

        def ask(
            attempt: Attempt, question: Callable[..., str], claim: tuple[Any, ...], seconds: float
        ) -> None:
            attempt.z3 = Verdict.UNKNOWN
            try:
                known = next((answer for asked, answer in answers if asked == claim), None)
                attempt.z3 = known or self.call(question, *claim, seconds)
                answers.append((claim, attempt.z3))
            except (Fault, Unsupported) as fault:
                attempt.reason = attempt.reason or f"z3 gave no answer: {fault}"
            except (IllegalAllocation, Disagreement) as fault:
                attempt.disagree(fault)
                for each in *attempts, *kept:
                    each.bound = None  # They have been shared, and any of them may rest on the fault.

        limit = self.options.time_limit
        for each in attempts:
            if each.solution is not None and each.z3 not in (Verdict.SAME, Verdict.OPTIMAL):
                ask(each, self.problem.prove_same, (each.solution,), max(limit, LEAST_SECONDS_FOR_SAME))
            wanted = self.options.z3 is Z3Check.OPTIMAL and each.z3 not in (Verdict.UNKNOWN, Verdict.OPTIMAL)
            if wanted and each.status in (Status.OPTIMAL, Status.INFEASIBLE):
                ask(each, self.problem.prove_optimal, (each.space, each.cost), limit)

    def _describe(self, attempt: Attempt) -> dict[str, Any]:
        return {} if attempt.solution is None else self.problem.describe(attempt.solution)


def _described(fault: RaError) -> str:
    return str(fault) if isinstance(fault, Fault) else f"stopped early: {fault}"


def _result(job: Job, attempt: Attempt, omission: str | None = None, **details: Any) -> Result:
    options = asdict(job.options) | ({"llvm": job.llvm} if job.llvm else {}) | dict(job.facts)
    for each in job.allocators:
        if (
            isinstance(each, Given)
            and each.name == attempt.allocator
            and each.name not in (*BASELINES, REGALLOC2)
        ):
            options |= {} if each.llvm_flags is None else {"baseline": list(each.llvm_flags)}
    return Result(
        file=job.file,
        function=job.problem.name,
        instructions=job.size,
        allocator=attempt.allocator,
        space=attempt.space,
        objective=job.options.objective,
        status=attempt.status,
        reason="; ".join(filter(None, (attempt.reason, omission))) or None,
        cost=None if attempt.cost is None else from_thousandths(attempt.cost),
        lower_bound=None if attempt.bound is None else from_thousandths(attempt.bound),
        checked=attempt.solution is not None,
        fallback=attempt.solver_failed and attempt.status is Status.FEASIBLE,
        start=attempt.start,
        stopped=attempt.stopped,
        z3=str(attempt.z3),
        seconds=round(attempt.seconds, 4),
        options=options,
        versions=versions(),
        **details,
    )


def _updated(job: Job, kept: Result, attempt: Attempt) -> Result:
    """A kept result, with the bound that it has now."""
    now = _result(job, attempt)
    shared = {name: getattr(now, name) for name in ("file", "space", "status", "reason", "lower_bound")}
    return replace(kept, **shared)


@cache
def versions() -> dict[str, str]:
    return {"ra-opt": __version__} | {name: version(name) for name in ("ortools", "z3-solver")}
