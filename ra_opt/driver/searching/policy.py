"""What the search of one function runs, in which order, and with what share of the time limit.

`optimise` has the steps. Each reports what it finds at once, so the worker may be stopped at any moment.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from ra_heuristic import first_allocation, linear_scan
from ra_heuristic.irc import colour
from ra_ir.allocation import Allocation
from ra_ir.analysis.feasibility import require_feasible
from ra_ir.analysis.normal_form import partly_undefined
from ra_ir.analysis.pressure import Pressure
from ra_ir.checkpoint import Checkpoint, carry_on
from ra_ir.cost import Objective, Prices
from ra_ir.errors import GaveUp, Infeasible, Unsupported
from ra_ir.function import Function
from ra_ir.graph import Colouring, Graph
from ra_ir.graph.builder import build_graph
from ra_ir.graph.realise import realise
from ra_ir.result import Space
from ra_opt.counting import counting_bound
from ra_opt.driver.searching.clock import importing_solvers, start_budget
from ra_opt.driver.searching.messages import GraphProof, News, Packed, Progress, Start
from ra_opt.driver.workers.worker import Parent
from ra_opt.options import GREEDY, Options
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget, OutOfTime

SMALL = 300
"""Up to so many instructions and lanes, irc is cheap enough to make the first allocation."""
SECONDS_PER_INSTRUCTION = 1e-3
"""About what it takes to build the interference graph of compiled code, and to run one heuristic on it."""
WORK_PER_CHECKPOINT = 4e-5
"""What a deterministic budget is charged for each small step of a heuristic."""

# Each share is of the time that is left when its step begins.
MAIN_SHARE = 0.75
"""For a heuristic, where nothing as good is at hand. One that is cut short has nothing to show."""
SIDE_SHARE = 0.1
"""For one that seldom beats what is at hand. It runs only if it should need no more than half of that."""
PACKING_SHARE = 0.5
"""For the graph optimiser, where it runs before that of the `split` space."""
LONG_SHARE = 1 / 3
"""For the same with ranges, of a long limit. Few proofs come that late, and annealing needs the time."""
HOPELESS_SHARE, HOPELESS_LANES = 0.05, 1000
"""For the same, and irc, where so many lanes must be spilled from ranges. It proves nothing there."""
NEARLY_FULL = 0.85
"""Nor does it where a long function fills such a share of a bank, but annealing starts well from its best."""


def optimise(parent: Parent, prices: Prices, space: Space, options: Options, start: Start) -> float:
    """Search until there is a proof or the time is up. Return the seconds of the limit that are left."""
    search, function, leading = _connected_search(parent, prices, start), prices.function, start.ends is None
    heuristics, spaces_are_one = _Heuristics(parent, search), _nothing_can_move(function)
    colouring_only = space is Space.GRAPH or spaces_are_one

    # 1. An allocation, so that there is an answer at any limit. This alone comes on top of the limit.
    spent = start.spent + parent.clock()
    if search.cost is None and leading:
        require_feasible(prices)
        if max(function.size, len(function.value_of)) > SMALL and (space is Space.SPLIT or spaces_are_one):
            heuristics.run_one_pass()
        if search.cost is None:
            heuristics.run_irc(share=None)
    budget = search.budget = start_budget(parent, options, spent)

    # 2. A bound that needs no solver, at any limit too. It may already prove the allocation optimal.
    if leading and not search.proved:
        search.raise_bound(counting_bound(prices))

    # 3. The heuristics, where they are likely to pay. They seldom beat greedy.
    has_greedy, quick = GREEDY in start.tried, heuristics.should_fit(SIDE_SHARE / 2)
    # The graph optimiser is the better at packing: of ranges, and into the fewest registers.
    needs_packing = function.has_ranges or prices.objective is Objective.REGISTERS
    packing = leading and needs_packing and (quick or not has_greedy)
    graph_share = _graph_share(function, has_greedy, budget.seconds) if packing else 0
    graph_until = (1 - graph_share) * budget.remaining
    if colouring_only or packing:
        # That optimiser begins with its colouring.
        heuristics.run_irc(MAIN_SHARE if colouring_only or graph_share >= PACKING_SHARE else graph_share)
    elif leading and "irc" not in start.tried and (quick or not has_greedy):
        heuristics.run_irc(SIDE_SHARE if has_greedy else MAIN_SHARE)
    wants_scan = leading and space is Space.SPLIT and start.tried.isdisjoint((GREEDY, "linear-scan"))
    if wants_scan and ((quick and not function.has_ranges) or search.cost is None):
        heuristics.run_linear_scan(MAIN_SHARE if search.cost is None else SIDE_SHARE)
    if search.finished:
        return budget.remaining

    # 4. The solvers. From here on, other workers may join.
    with importing_solvers(parent, budget, start):
        from ra_opt.graph import optimise_graph, prove_graph
        from ra_opt.split import optimise_split

    def solve(search: Search) -> None:
        free = search.in_any_slots()
        if colouring_only:
            optimise_graph(free, heuristics.graph(free.prices), heuristics.colouring, options.model.value)
            return
        if packing and function.has_ranges:
            with suppress(OutOfTime, GaveUp), budget.holding_back(graph_until):
                prove_in_graph(free.for_allocations(free.prices))
        elif packing or search.cost is None:
            with suppress(Infeasible, OutOfTime, GaveUp), _within(budget, PACKING_SHARE):
                inner = free.for_allocations(free.prices)
                optimise_graph(inner, heuristics.graph(free.prices), heuristics.colouring)
        heuristics.drop_graph()
        optimise_split(search)

    def prove_in_graph(inner: Search) -> None:
        try:
            prove_graph(inner, heuristics.graph(inner.prices), heuristics.colouring)
        except Infeasible as reason:
            parent.report(Progress(graph_proof=GraphProof(str(reason))))
        if inner.proved and inner.prices is prices:
            parent.report(Progress(graph_proof=GraphProof(Packed.of(inner.allocation, inner.bound))))

    with suppress(OutOfTime):
        search.run(solve)
    return budget.remaining


class _Heuristics:
    """The heuristics of one search, and the interference graph, which is built only if a step needs it."""

    def __init__(self, parent: Parent, search: Search) -> None:
        self.parent, self.search, self.prices = parent, search, search.prices
        self.colouring: Colouring | None = None
        """irc's."""
        self._graph: Graph | None = None
        self._have_run: set[str] = set()

    def graph(self, prices: Prices) -> Graph:
        """May raise `OutOfTime`."""
        if prices is self.prices:
            return self._own_graph(self._checkpoint)
        return build_graph(prices, self._checkpoint)

    def drop_graph(self) -> None:
        self._graph = None

    def should_fit(self, share: float) -> bool:
        return SECONDS_PER_INSTRUCTION * self.prices.function.size <= share * self.search.budget.remaining

    def run_one_pass(self) -> None:
        self._run("one-pass", lambda _: first_allocation(self.prices), share=None)

    def run_irc(self, share: float | None) -> None:
        def irc(checkpoint: Checkpoint) -> Allocation:
            graph = self._own_graph(checkpoint)
            self.colouring = colour(graph, checkpoint=checkpoint)
            return realise(graph, self.colouring, checkpoint)

        self._run("irc", irc, share)

    def run_linear_scan(self, share: float) -> None:
        def scan(checkpoint: Checkpoint) -> Allocation:
            graph = self._own_graph(checkpoint)
            return realise(graph, linear_scan.colour(graph, checkpoint), checkpoint)

        self._run("linear-scan", scan, share)

    def _run(self, name: str, heuristic: Callable[[Checkpoint], Allocation], share: float | None) -> None:
        """Offer its allocation to the search. Without a `share`, it is not held to the limit."""
        search, before = self.search, self.search.cost
        if name in self._have_run or (share and search.finished):
            return
        self._have_run.add(name)
        try:
            with _within(search.budget, share or 1):
                allocation = heuristic(self._checkpoint if share else carry_on)
        except OutOfTime:
            return
        except (GaveUp, Unsupported) as reason:
            self.parent.report(Progress(obstacle=str(reason) if name == "irc" else None))
            return
        amount = search.offer(allocation)
        if before is None or amount < before:
            self.parent.report(Progress(start=name))

    def _own_graph(self, checkpoint: Checkpoint) -> Graph:
        self._graph = self._graph or build_graph(self.prices, checkpoint)
        return self._graph

    def _checkpoint(self) -> None:
        self.search.budget.charge(WORK_PER_CHECKPOINT)
        if self.search.budget.remaining <= 0:
            raise OutOfTime


def _graph_share(function: Function, has_greedy: bool, limit: float) -> float:
    """Ranges may take all of the default limit, so that what `--space graph` proves is proved here too."""
    if not function.has_ranges:
        return PACKING_SHARE
    if has_greedy:
        return SIDE_SHARE
    banks = Pressure(function).banks.values() if len(function.value_of) > HOPELESS_LANES else ()
    fullness = max((each.peak / each.registers for each in banks if each.registers > 1), default=0)
    if fullness > 1:
        return HOPELESS_SHARE
    if fullness > NEARLY_FULL and function.size > SMALL:
        return min(PACKING_SHARE, Options.time_limit / max(limit, 1))
    return max(LONG_SHARE, Options.time_limit / max(limit, Options.time_limit))


def _within(budget: Budget, share: float) -> AbstractContextManager[None]:
    return budget.holding_back((1 - share) * budget.remaining)


def _nothing_can_move(function: Function) -> bool:
    """Whether the two spaces are one, as in a pool of buffers: each lane stays where it is defined."""
    instructions = [each for block in function.blocks for each in block.instructions]
    return not (
        any(value.bank.moves or value.remat for value in function.values)
        or any(operand.stack_price is not None for each in instructions for operand in each.operands)
        or any(each.partial_clobber or each.has_forms for each in instructions)
        or partly_undefined(function)
    )


def _connected_search(parent: Parent, prices: Prices, start: Start) -> Search:
    """A search that tells the parent of each step, and takes in what the other workers find."""
    shared: Allocation | None = None
    """The last allocation that went either way."""

    def report(search: Search) -> None:
        nonlocal shared
        new, shared = search.allocation is not shared, search.allocation
        parent.report(Progress(Packed.of(shared, search.cost or 0) if new else None, search.bound))

    def take(search: Search, news: News | Start) -> None:
        nonlocal shared
        if news.best and (search.cost is None or news.best.cost < search.cost):
            shared = allocation = news.best.unpack()
            search.adopt(allocation, news.best.cost)
        search.raise_bound(news.bound)

    def listen(search: Search) -> None:
        if news := parent.collect_mail():
            take(search, news)
            search.focus = news.focus

    search = Search(prices, Budget(0), report, listen=listen)
    take(search, start)
    return search
