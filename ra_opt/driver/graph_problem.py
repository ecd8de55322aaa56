"""The problem of colouring a graph from a file. There is no function, so `graph` is the only space."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ra_heuristic import ALLOCATORS
from ra_ir.errors import GaveUp, Unsupported
from ra_ir.formats.graphs import GraphFile
from ra_ir.graph import Colouring
from ra_ir.graph.steps import Trace
from ra_ir.machine import STACK
from ra_ir.result import Space
from ra_opt.driver.job import GRACE
from ra_opt.driver.searching.clock import importing_solvers, start_budget
from ra_opt.driver.searching.messages import Packed, Progress, Start
from ra_opt.driver.tracing import Tracer
from ra_opt.driver.workers.worker import Parent
from ra_opt.options import Options


@dataclass(frozen=True)
class GraphProblem:
    name: str
    file: GraphFile

    widest_space = Space.GRAPH
    has_ranges = False

    @property
    def size(self) -> int:
        return self.file.nodes

    def space_of(self, heuristic: str) -> Space:
        return Space.GRAPH

    def checked_cost(self, solution: Colouring) -> int:
        return self.file.check(solution)

    def describe(self, solution: Colouring) -> dict[str, Any]:
        colours = set(solution)
        return {
            "copies": sum(solution[one] != solution[other] for one, other, _ in self.file.affinities),
            "spills": sum(colour >= STACK for colour in solution),
            "reloads": 0,
            "remats": 0,
            "registers": sum(colour < STACK for colour in colours),
            "stack_slots": sum(colour >= STACK for colour in colours),
            "colouring": tuple(solution),
        }

    def run_heuristic(self, parent: Parent, heuristic: str, tracer: Tracer | None) -> Colouring:
        return self._colour(heuristic, tracer.hook(parent) if tracer else None)

    def optimise(self, parent: Parent, space: Space, options: Options, start: Start) -> float:
        """A worker that joins this search differs only in its seed, and the parent pools what they find."""
        colouring, spent = start.best.unpack() if start.best else None, start.spent + parent.clock()
        if colouring is None:
            with suppress(GaveUp):
                colouring = self._colour("irc")
                parent.report(Progress(Packed.of(colouring, self.checked_cost(colouring)), start="irc"))
        budget = start_budget(parent, options, spent)
        with importing_solvers(parent, budget, start):
            from ra_opt.graph import ColouringSearch, optimise_colouring

        def report(search: ColouringSearch) -> None:
            best = None if search.cost is None else Packed.of(search.colouring, search.cost)
            parent.report(Progress(best, search.bound))

        search = ColouringSearch(self.file.graph, budget, report)
        search.bound = start.bound
        optimise_colouring(search, colouring, model=options.model.value)
        return budget.remaining

    def prove_same(self, parent: Parent, solution: Colouring, seconds: float) -> str:
        from ra_opt.smt.colouring import proper_colouring

        parent.kill_after(seconds + GRACE)
        return proper_colouring(self.file, solution, seconds)

    def prove_optimal(self, parent: Parent, space: Space, cost: int | None, seconds: float) -> str:
        from ra_opt.smt.colouring import confirm_colouring_optimal

        parent.kill_after(seconds + GRACE)
        return confirm_colouring_optimal(self.file, cost, seconds)

    def _colour(self, heuristic: str, trace: Trace | None = None) -> Colouring:
        colour = ALLOCATORS[heuristic].colour
        if colour is None:
            raise Unsupported(f"{heuristic} needs a function, and this is only a graph")
        return colour(self.file.graph, trace)
