"""Which step runs when, and for how long. A share is of the time that is left when its step begins."""

from functools import partial

from ra_ir.graph import Colouring, Graph
from ra_opt.graph.benders import Benders
from ra_opt.graph.facts import GraphFacts
from ra_opt.graph.frames import optimise_function
from ra_opt.graph.local_search.neighbourhood import Neighbourhoods
from ra_opt.graph.local_search.restarts import Restarts
from ra_opt.graph.master import Master
from ra_opt.graph.master.cliques import cover_by_cliques
from ra_opt.graph.progress import ColouringSearch
from ra_opt.graph.starts import solve_starts
from ra_opt.search import Search

SMALL = 300  # Up to so many nodes, the model of all starts has a chance of closing a gap that is left.
CLIQUES = 0.1  # More cliques only tighten the master, so they get little.
CAPACITIES = 0.4  # The same holds of capacity constraints, and the rest is needed to solve them.
BUILDING = 0.5  # A master that took more of a step's time than this to build would overrun that step.
FIRST_BENDERS = 0.6  # Most graphs are proved here. The rest is kept for a good colouring of the others.
PLACEMENT_IF_CLOSE, PLACEMENT_IF_FAR = 1 / 4, 1 / 12  # A cut is worth more while a proof is within reach.
QUICK_SEARCH, QUICK_SECONDS_PER_NODE = 0.04, 2e-3  # Enough to tell whether the bound is close.
FRESH_STARTS = 0.5  # Of each local search, since restarts from the best seldom move the largest ranges.
SECOND_BENDERS, SECOND_BENDERS_IF_SMALL = 0.85, 0.5  # A small graph leaves time for the model of all starts.
HINT, HINT_SECONDS = 0.05, 0.2  # That model only needs a fair colouring to start from.
LAST_SEARCH, LAST_SEARCH_WITH_RANGES = 0.4, 0.85  # Ranges move in clusters too large for a neighbourhood.
LAST_TRY = 0.5  # For the last step that can end in a proof, where only a proof is wanted.
NEIGHBOURHOOD_SECONDS = 0.3  # For each one. Their size adapts to what can be solved in this time.


def optimise_graph(search: Search, graph: Graph, start: Colouring | None, model: str = "master") -> None:
    """Feed `search` with allocations and bounds for the graph of its function. May raise `Infeasible`."""
    optimise_function(search, graph, start, partial(optimise_colouring, model=model))


def prove_graph(search: Search, graph: Graph, start: Colouring | None) -> None:
    """The same, but only while a proof is in sight, since another optimiser has a use for the time."""
    optimise_function(search, graph, start, partial(optimise_colouring, for_proof=True))


def optimise_colouring(
    search: ColouringSearch, start: Colouring | None, model: str = "master", for_proof: bool = False
) -> None:
    """The same for any graph, such as one from a file. Each step returns at once if the gap is closed."""
    graph, budget = search.graph, search.budget
    if start is not None:
        search.offer(start)
    if search.finished:
        return
    facts, small = GraphFacts(graph), len(graph.nodes) <= SMALL
    if model == "starts":
        solve_starts(search, facts)
        return

    points = graph.points if graph.prices else cover_by_cliques(graph, budget, CLIQUES)
    before = budget.remaining
    benders = Benders(search, Master(facts, points, budget, CAPACITIES), PLACEMENT_IF_CLOSE, PLACEMENT_IF_FAR)
    building = before - budget.remaining
    restarts = Restarts(search, facts, benders.draft, FRESH_STARTS)
    neighbourhoods = Neighbourhoods(search, facts, NEIGHBOURHOOD_SECONDS)

    def run_benders(share: float, until_refuted: bool = False) -> None:
        if building <= max(1, BUILDING * share * budget.remaining):
            benders.run(share * budget.remaining, until_refuted)

    # Try for a proof, and go on with that only if a quick local search comes close to the bound.
    run_benders(FIRST_BENDERS, until_refuted=True)
    restarts.run(min(QUICK_SEARCH * budget.remaining, QUICK_SECONDS_PER_NODE * len(graph.nodes)))
    if benders.is_close:
        run_benders(SECOND_BENDERS_IF_SMALL if small else SECOND_BENDERS)
    if for_proof:
        with budget.holding_back((1 - LAST_TRY) * budget.remaining):
            if small:
                neighbourhoods.run(min(HINT * budget.remaining, HINT_SECONDS))
                solve_starts(search, facts)
            elif benders.is_close:
                restarts.run(budget.remaining)
        return
    if search.colouring is None or small:
        neighbourhoods.run(min(HINT * budget.remaining, HINT_SECONDS))
        solve_starts(search, facts)
    # There will be no proof, so the rest of the time goes to the cost.
    restarts.run((LAST_SEARCH_WITH_RANGES if facts.ranged else LAST_SEARCH) * budget.remaining)
    neighbourhoods.run(budget.remaining)
