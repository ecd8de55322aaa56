"""Problems whose solver, heuristic or z3 misbehaves. Workers import them from here."""

import os
import signal
import time
from dataclasses import dataclass, replace
from unittest.mock import patch

from ra_ir.errors import IllegalAllocation, Infeasible
from ra_ir.function import ONCE
from ra_opt.driver.function_problem import FunctionProblem
from ra_opt.driver.searching.clock import start_budget
from ra_opt.driver.searching.messages import Progress


def crash(_):
    os.kill(os.getpid(), signal.SIGSEGV)


def be_killed(_):
    os.kill(os.getpid(), signal.SIGKILL)


def swell(_):
    return bytearray(2 << 30)


def hang(_):
    time.sleep(600)


def chatter(parent):
    while True:
        parent.report(Progress())


def give_up(_):
    return 59


def throw(_):
    raise KeyError("lost")


def overstate_bound(parent):
    parent.report(Progress(bound=10**9))


def call_it_optimal(parent):
    """The heuristic's cost for `rare_call`, which no checked allocation at hand can refute."""
    parent.report(Progress(bound=207 * ONCE))


def deny_feasibility(_):
    raise Infeasible("no room")


@dataclass(frozen=True)
class FaultySolver(FunctionProblem):
    fault: object

    def optimise(self, parent, space, options, start):
        super().optimise(parent, space, replace(options, time_limit=0), start)
        start_budget(parent, options)
        return self.fault(parent) or 0


class LyingHeuristic(FunctionProblem):
    def run_heuristic(self, parent, heuristic, tracer):
        allocation = super().run_heuristic(parent, heuristic, tracer)
        blocks = (replace(each, before=((),) * len(each.before)) for each in allocation.blocks)
        return replace(allocation, blocks=tuple(blocks))


class RefutingZ3(FunctionProblem):
    def prove_same(self, parent, solution, seconds):
        raise IllegalAllocation("z3: an input differs")


class CrashingZ3(FunctionProblem):
    def prove_same(self, parent, solution, seconds):
        crash(parent)


@dataclass(frozen=True)
class UnprovedSplit(FunctionProblem):
    """Its search of the `split` space keeps its bounds to itself, and may keep its proof of `graph` too."""

    proves_graph: bool

    def optimise(self, parent, space, options, start):
        report = parent.report

        def censor(progress):
            report(
                replace(progress, bound=0, graph_proof=progress.graph_proof if self.proves_graph else None)
            )

        with patch.object(parent, "report", censor):
            super().optimise(parent, space, options, start)
        return 0
