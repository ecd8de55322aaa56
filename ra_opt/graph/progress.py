"""The best colouring and the best bound so far, for a graph from a file or from a function."""

from collections.abc import Callable
from dataclasses import dataclass

from ra_ir.errors import Disagreement, GaveUp
from ra_ir.graph import Colouring, Graph
from ra_ir.graph.realise import realise
from ra_opt.search import Bracket, Search
from ra_opt.solvers.budget import Budget


@dataclass
class ColouringSearch(Bracket):
    """An anytime search on a graph without a function, whose cost is `Graph.plain_cost`."""

    graph: Graph
    budget: Budget
    on_progress: Callable[["ColouringSearch"], None] = lambda _: None
    colouring: Colouring | None = None

    def offer(self, colouring: Colouring) -> int | None:
        """Keep `colouring` unless a cheaper one is known. Return its cost, or None if it has none."""
        self.budget.charge(2e-5 * len(colouring))
        amount = self.evaluate(colouring)
        if amount is not None and (self.cost is None or amount <= self.cost):
            self.colouring = list(colouring)
            if amount != self.cost:
                self.cost = amount
                self._report()
        return amount

    def evaluate(self, colouring: Colouring) -> int | None:
        if fault := next(self.graph.faults(colouring), None):
            raise Disagreement(f"the optimiser made a colouring in which {fault}")
        return self.graph.plain_cost(colouring)

    def _report(self) -> None:
        if self.cost is not None and self.cost < self.bound:
            raise Disagreement(f"a colouring costs {self.cost}, below the bound {self.bound}")
        self.on_progress(self)


class FunctionSearch(ColouringSearch):
    """The cost of a colouring is that of its allocation, which goes to `search`, as each bound does."""

    def __init__(self, graph: Graph, search: Search) -> None:
        super().__init__(graph, search.budget, lambda _: search.raise_bound(self.bound))
        self.search, self.bound = search, search.bound

    @property
    def finished(self) -> bool:
        return self.search.finished

    def evaluate(self, colouring: Colouring) -> int | None:
        try:
            return self.search.offer(realise(self.graph, colouring))
        except GaveUp:
            return None
