"""Iterated register coalescing, after George and Appel.

A *round* empties the graph onto a stack (`worklists`) and then selects a start for each web as it comes off.
A web that finds none is an actual spill: its homes leave the registers, and its operands stay behind as the
spill's temporaries. So there is no code to rewrite. The next round starts afresh, without the spilled homes.

Each round ends in a whole colouring, as the temporaries are given registers by force (`repair`). A production
compiler goes on until a round spills nothing. Our own allocator stops early, and polishes its best round.
"""

from collections.abc import Collection, Iterator
from itertools import chain, count, islice

from ra_heuristic.placement import Placement
from ra_heuristic.polish import polish
from ra_heuristic.problem import Problem
from ra_heuristic.repair import break_up, fold_operands
from ra_heuristic.slots import assign_slots
from ra_heuristic.spill_choice import SpillChoice, SpillRanks
from ra_heuristic.tracer import Tracer
from ra_heuristic.worklists import Worklists
from ra_ir.errors import GaveUp
from ra_ir.graph import Graph
from ra_ir.graph_steps import Action, Trace
from ra_ir.machine import STACK, Unit

ROUND_LIMIT = 50
_ROUNDS_BEFORE_POLISH = 2


def colour(graph: Graph, trace: Trace | None = None) -> list[Unit]:
    """The best colouring that we can find quickly. Raises `GaveUp` if there is none to be found."""
    problem = Problem(graph)
    best = min(
        islice(rounds(problem, SpillChoice.FREQUENCY, trace), _ROUNDS_BEFORE_POLISH),
        key=lambda each: each.cost,
    )
    polish(best)
    return assign_slots(graph, best.start)


def colour_classically(choice: SpillChoice, graph: Graph, trace: Trace | None = None) -> list[Unit]:
    """The colouring that a production compiler's IRC finds."""
    return assign_slots(graph, last_round(Problem(graph), choice, trace).start)


def last_round(
    problem: Problem,
    choice: SpillChoice,
    trace: Trace | None,
    spilled: Collection[int] = (),
    temporaries: Collection[int] = (),
) -> Placement:
    """The first round that spills nothing new. Raises `GaveUp` if that is past the limit."""
    for number, placement in enumerate(rounds(problem, choice, trace, spilled, temporaries), 1):
        if number > ROUND_LIMIT:
            raise GaveUp(f"it was still spilling after {ROUND_LIMIT} rounds")
        last = placement
    return last


def rounds(
    problem: Problem,
    choice: SpillChoice,
    trace: Trace | None,
    spilled: Collection[int] = (),
    temporaries: Collection[int] = (),
) -> Iterator[Placement]:
    """The outcome of each round. The homes in `spilled` start out so, and `temporaries` are spilled last."""
    spilled = problem.never_in_registers().union(spilled)
    for number in count(1):
        placement = Placement(problem)
        for node in spilled:
            placement.put(node, problem.refuge[node] or STACK)
        lists = Worklists(problem, spilled, SpillRanks(problem, choice, spilled, temporaries))
        tracer = trace and Tracer(trace, number, lists, placement)
        for step in chain(lists.run(), _select(lists, placement)):
            if tracer:
                tracer.report(*step)
        yield placement
        if placement.spilled() == spilled:
            return
        spilled = placement.spilled()


def _select(lists: Worklists, placement: Placement) -> Iterator[tuple[Action, tuple[int, ...]]]:
    failed = []
    for root, start in lists.pinned.items():
        placement.place(lists.webs.members(root), start)
    for root in reversed(lists.stack):
        if placement.fit(lists.webs.members(root)):
            yield Action.SELECT, (root,)
        else:
            failed.append(lists.webs.members(root))
            yield Action.ACTUAL_SPILL, (root,)
    break_up(placement, failed)
    fold_operands(placement, sorted(placement.spilled()))
