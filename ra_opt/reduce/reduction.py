"""Which candidates still show greedy's loss, and which of them is the result."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from ra_ir.allocation import Allocation
from ra_ir.amounts import to_thousandths
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import IllegalAllocation, InputError, RaError
from ra_ir.function import Function
from ra_ir.llvm.recorded import PluginModule
from ra_ir.result import Result, Space
from ra_opt.driver.function_problem import FunctionProblem
from ra_opt.driver.job import Given, Job
from ra_opt.driver.pipeline import run_job
from ra_opt.driver.workers.worker import Fault, Worker
from ra_opt.options import BASELINES, GREEDY, OPTIMAL, Options
from ra_opt.reduce.driving import run_llvm_reduce
from ra_opt.reduce.trial import try_to_beat
from ra_reports.attribution import Webs, itemise
from ra_reports.causes import by_cause, parts

FIRST_LIMIT = 0.5
"""Seconds for the search of one candidate. This is doubled until the function itself shows its loss."""
HOTTER = 4
"""How many times as often a candidate's hottest block may run. A loop with no way out counts as very hot."""
_UNDEFINED = re.compile(r"\b(?:poison|undef)\b")


@dataclass(frozen=True)
class Candidate:
    """A module of one function, with greedy's allocation and, if one is known, a much cheaper one."""

    module: PluginModule
    function: Function
    greedy: Allocation
    better: Allocation | None = None


@dataclass(frozen=True)
class Measured:
    """A candidate after a whole search."""

    candidate: Candidate
    greedy: Result
    best: Result

    @property
    def loss(self) -> int:
        return to_thousandths(self.greedy.cost or 0) - to_thousandths(self.best.cost or 0)

    @property
    def cause(self) -> str | None:
        """The largest."""
        return self.greedy.causes[0]["cause"] if self.greedy.causes else None


class Reduction:
    def __init__(
        self, module: PluginModule, name: str, keep: float, options: Options, worker: Worker
    ) -> None:
        """A candidate must `keep` this share of greedy's loss, and its largest cause."""
        self.module, self.name, self.worker = module, name, worker
        self.options = replace(options, space=Space.SPLIT)
        self.original = self._measure(self._read(module.extracted(name)))
        if not self.original.loss:
            found = (
                "is optimal" if self.original.best.gap == 0 else f"was not beaten in {options.time_limit:g} s"
            )
            raise RaError(f"greedy's allocation of {name} {found}, so there is no loss to keep")
        self.least_loss = max(1, math.ceil(keep * self.original.loss))
        self.accepted: list[Candidate] = []
        self.tests = 0
        self._better: dict[tuple[str, Allocation], Allocation | None] = {}
        """By the fingerprint of a function and greedy's allocation. Many candidates compile to the same."""
        self._limit = min(FIRST_LIMIT, options.time_limit)

    def run(self, seconds: float, on_test: Callable[[], object] = lambda: None) -> bool:
        """Whether llvm-reduce came to its end within so many seconds."""
        deadline, first = time.monotonic() + seconds, self.original.candidate
        while self._limit < self.options.time_limit and self._search(first) is None:
            self._limit = min(2 * self._limit, self.options.time_limit)
        self._better[_identity(first)] = self.original.best.allocation

        def test(ir: str) -> bool:
            self.tests += 1
            verdict = self._is_interesting(ir)
            on_test()
            return verdict

        return run_llvm_reduce(self.module.llvm, first.module.ir, test, deadline)

    @property
    def size(self) -> int:
        """That of the last candidate that was accepted."""
        return (self.accepted or [self.original.candidate])[-1].function.size

    def result(self) -> Measured:
        """The smallest candidate that still has the cause once it is searched in full."""
        latest: dict[object, Candidate] = {}
        for each in reversed(self.accepted):
            latest.setdefault(_identity(each), each)
        for each in sorted(latest.values(), key=lambda each: each.function.size):
            alone = self._read(each.module.extracted(self.name))
            found = self._measure(
                replace(alone, better=each.better) if alone.function == each.function else alone
            )
            if found.cause == self.original.cause and found.loss >= self.least_loss:
                return found
        return self.original

    def _read(self, ir: str) -> Candidate:
        module = self.module.with_ir(ir)
        function = next((each for each in module.functions if each.name == self.name), None)
        greedy = module.baseline(BASELINES[GREEDY]).get(self.name, "LLVM makes no code for it")
        if function is None or isinstance(greedy, str):
            raise InputError(f"greedy's allocation of {self.name} cannot be judged: {greedy}", module.file)
        return Candidate(module, function, greedy)

    def _measure(self, candidate: Candidate) -> Measured:
        greedy = Given(GREEDY, candidate.greedy, llvm_flags=())
        start = (Given("an earlier search", candidate.better),) if candidate.better else ()
        problem = FunctionProblem(Prices(candidate.function, self.options.objective))
        rows = run_job(Job(self.module.file, problem, (greedy, *start, OPTIMAL), self.options), self.worker)
        for each in rows[0], rows[-1]:
            if each.lower_bound is None or not each.checked:
                raise RaError(f"{self.name}: {each.allocator}: {each.status}: {each.reason}")
        return Measured(candidate, rows[0], rows[-1])

    def _is_interesting(self, ir: str) -> bool:
        """A loss that comes of undefined values, or of a loop that no longer ends, would convince no one."""
        first = self.original.candidate
        if len(_UNDEFINED.findall(ir)) > len(_UNDEFINED.findall(first.module.ir)):
            return False
        try:
            candidate = self._read(ir)
        except InputError:
            return False
        if _hottest(candidate.function) > HOTTER * _hottest(first.function):
            return False
        if 2 * _exits(candidate.function) < _exits(first.function):
            return False
        if (identity := _identity(candidate)) not in self._better:
            self._better[identity] = self._search(candidate)
        if better := self._better[identity]:
            self.accepted.append(replace(candidate, better=better))
        return better is not None

    def _search(self, candidate: Candidate) -> Allocation | None:
        """An allocation against which greedy loses enough, and by the same cause."""
        prices, better = Prices(candidate.function, self.options.objective), None
        with suppress(IllegalAllocation, Fault):
            check(candidate.function, candidate.greedy)
            if cost(prices, candidate.greedy) >= self.least_loss:
                question = (
                    prices,
                    candidate.greedy,
                    self.least_loss,
                    replace(self.options, time_limit=self._limit),
                )
                better = self.worker.call(try_to_beat, *question, gibibytes=self.options.memory_limit)
        if better is None:
            return None
        sides = (itemise(prices, each) for each in (candidate.greedy, better))
        _, largest = by_cause(parts(prices, Webs(candidate.function), *sides))[0]
        return better if largest.cause == self.original.cause else None


def _identity(candidate: Candidate) -> tuple[str, Allocation]:
    return candidate.module.records[candidate.function.name].fingerprint, candidate.greedy


def _hottest(function: Function) -> int:
    return max(block.frequency for block in function.blocks)


def _exits(function: Function) -> int:
    """How often a call leaves the function."""
    return sum(block.frequency for block in function.blocks if not block.edges)
