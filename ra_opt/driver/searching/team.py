"""The workers on one search, and the idle workers that look for a search to join.

A search begins with its job's own worker. Once no job is waiting for a core, idle workers join it. The first
member then works on the bound, and the others on allocations, each with a seed of its own. All that one finds
goes to the others through the parent, where each member has a thread.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ra_ir.errors import Disagreement, Infeasible, RaError
from ra_ir.result import Space
from ra_opt.driver.job import Problem
from ra_opt.driver.searching.clock import GRACE
from ra_opt.driver.searching.messages import GraphProof, News, Packed, Progress, Start
from ra_opt.driver.workers.worker import Overrun, Worker
from ra_opt.options import Options
from ra_opt.search import Focus

MOST_MEMBERS = 8
"""Each member builds its own model, so the memory grows with every one, and the gain does not."""
JOIN_AFTER = 0.5
"""Seconds for which a solver works alone. Most searches end sooner, and should not pay for a second one."""
LEAST_LEFT = 1.5
"""With fewer seconds left, a worker would be stopped before it had loaded its solvers and built a model."""
LOOK_EVERY = 0.1
"""Seconds between an idle worker's looks at the open searches."""


@dataclass(eq=False)
class Member:
    """One worker of a team, with what that worker is known to know. It is the worker's `Mailbox`."""

    team: "Team"
    cost: int | None
    bound: int
    focus: Focus = Focus.BOTH

    @property
    def closed(self) -> bool:
        return self.team.size > 1 and self.team.over

    @property
    def waiting(self) -> bool:
        return self._news() != News(None, self.bound, self.focus)

    def collect(self) -> News:
        news = self._news()
        self.cost, self.bound, self.focus = news.best.cost if news.best else self.cost, news.bound, news.focus
        return news

    def note(self, progress: Progress) -> None:
        self.cost = progress.best.cost if progress.best else self.cost
        self.bound = max(self.bound, progress.bound)
        self.team.note(self, progress)

    def _news(self) -> News:
        best = self.team.best
        cheaper = best is not None and (self.cost is None or best.cost < self.cost)
        return News(best if cheaper else None, self.team.bound, self.team.focus_of(self))


class Team:
    """All that is known of one search, whichever member found it."""

    def __init__(self, problem: Problem, space: Space, options: Options, start: Start) -> None:
        self.problem, self.space, self.options, self.start = problem, space, options, start
        self.best: Packed | None = start.best
        self.bound = start.bound
        self.heuristic: str | None = None
        """Which of them found the cheapest solution before the solver began."""
        self.obstacle: str | None = None
        self.graph_proof: GraphProof | None = None
        self.unused = options.time_limit
        """How much of the limit was left when the last member ended."""
        self.verdict: Infeasible | Disagreement | None = None
        self.fault: RaError | None = None
        """Of the first worker."""
        self.other_fault: RaError | None = None
        self.size = 1
        """How many workers have been members."""
        self._members: list[Member] = []
        self._solving: list[Member] = []
        self._opens: float | None = None
        self._ends: float | None = None
        self._shut = self._cancelled = False
        self._changed = threading.Condition()

    @property
    def over(self) -> bool:
        """Whether no member can add anything more."""
        proved = self.best is not None and self.best.cost <= self.bound
        late = self._ends is not None and time.monotonic() > self._ends + GRACE
        return proved or late or self.verdict is not None or self._cancelled

    @property
    def is_open(self) -> bool:
        if self._opens is None or self._ends is None or self._shut or self.size >= MOST_MEMBERS:
            return False
        return self._opens <= time.monotonic() <= self._ends - LEAST_LEFT and not self.over

    def lead(self, worker: Worker) -> None:
        """Search, and wait for whoever has joined, unless the search is over."""
        self.fault = self._work(worker, self.options, self.start)
        with self._changed:
            while self._members and not self.over:
                self._changed.wait(LOOK_EVERY)

    def admit(self) -> Callable[[Worker], None]:
        """Take in one more member, and return its work."""
        options = replace(self.options, seed=(self.options.seed + self.size) % 2**31)
        self.size += 1

        def work(worker: Worker) -> None:
            start = replace(self.start, best=self.best, bound=self.bound, ends=self._ends)
            self.other_fault = self._work(worker, options, start) or self.other_fault

        return work

    def cancel(self) -> None:
        self._cancelled = True

    def focus_of(self, member: Member) -> Focus:
        """A member counts once its solver runs, so that no side of the search is ever left undone."""
        with self._changed:
            if self._solving in ([], [member]):
                return Focus.BOTH
            return Focus.BOUND if self._solving[0] is member else Focus.ALLOCATION

    def note(self, member: Member, progress: Progress) -> None:
        with self._changed:
            if progress.best and (self.best is None or progress.best.cost <= self.best.cost):
                self.best = progress.best
            self.bound = max(self.bound, progress.bound)
            self.obstacle = progress.obstacle or self.obstacle
            self.graph_proof = progress.graph_proof or self.graph_proof
            if self._ends is None:
                self.heuristic = progress.start or self.heuristic
            if progress.ends is not None:
                self._solving.append(member)
                if self._ends is None:
                    self._opens, self._ends = time.monotonic() + JOIN_AFTER, progress.ends

    def _work(self, worker: Worker, options: Options, start: Start) -> RaError | None:
        """One member's part, and its fault if it has one."""
        member, unused = Member(self, start.best.cost if start.best else None, start.bound), None
        fault: RaError | None = None
        with self._changed:
            self._members.append(member)
        try:
            unused = worker.call(
                self.problem.optimise,
                *(self.space, options, start),
                gibibytes=options.memory_limit,
                on_progress=member.note,
                mailbox=member,
            )
        except (Infeasible, Disagreement) as verdict:
            self.verdict = self.verdict if isinstance(self.verdict, Disagreement) else verdict
        except Overrun as overrun:
            # Being stopped at the limit is no fault, unless the limit counts work.
            unused, fault = 0.0, overrun if options.deterministic else None
        except RaError as error:
            fault = error
        finally:
            with self._changed:
                self.unused = self.unused if unused is None else min(self.unused, unused)
                self._members.remove(member)
                self._solving = [each for each in self._solving if each is not member]
                self._shut = True  # Whatever ended this member would end the next.
                self._changed.notify_all()
        return fault


class Cores:
    """The cores of one run. Those that its unfinished jobs do not need go to the open searches."""

    def __init__(self, count: int, jobs: int) -> None:
        self._count, self._jobs, self._joined = count, jobs, 0
        self._teams: list[Team] = []
        self._changed = threading.Condition()

    @contextmanager
    def offered_to(self, team: Team) -> Iterator[None]:
        with self._changed:
            self._teams.append(team)
        try:
            yield
        finally:
            with self._changed:
                self._teams.remove(team)

    def finish_job(self) -> None:
        with self._changed:
            self._jobs -= 1
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._jobs = 0
            for team in self._teams:
                team.cancel()
            self._changed.notify_all()

    def lend(self, worker: Worker) -> None:
        """Have an idle worker join one search after another, until all jobs are done."""
        while work := self._wait_for_work():
            try:
                work(worker)
            finally:
                with self._changed:
                    self._joined -= 1

    def _wait_for_work(self) -> Callable[[Worker], None] | None:
        """The smallest team goes first, and none takes more than its share of the cores."""
        with self._changed:
            while self._jobs > 0:
                share = self._count / self._jobs
                teams = [each for each in self._teams if each.is_open and each.size < share]
                if teams and self._jobs + self._joined < self._count:
                    self._joined += 1
                    return min(teams, key=lambda each: each.size).admit()
                self._changed.wait(LOOK_EVERY)
        return None
