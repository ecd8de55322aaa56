"""Iterated register coalescing."""

from ra_heuristic.placement import Placement
from ra_heuristic.problem import Problem
from ra_heuristic.repair import break_up, fold_operands
from ra_heuristic.slots import assign_slots
from ra_heuristic.webs import Web
from ra_heuristic.worklists import Worklists
from ra_ir.graph import Graph
from ra_ir.machine import STACK, Unit


def colour(graph: Graph) -> list[Unit]:
    problem = Problem(graph)
    spilled, best = problem.never_in_registers(), None
    for _ in range(3):
        placement = _round(problem, spilled)
        if best is None or placement.cost < best.cost:
            best = placement
        if placement.spilled() == spilled:
            break
        spilled = placement.spilled()
    assert best is not None
    return assign_slots(graph, best.start)


def _round(problem: Problem, spilled: set[int]) -> Placement:
    costs: dict[tuple[int, int], float] = {}

    def rank(web: Web, squeeze: int) -> float:
        key = next(iter(web)), len(web)
        if key not in costs:
            spillable = any(problem.refuge[node] is not None for node in web)
            costs[key] = problem.spill_cost(web, spilled) if spillable else float("inf")
        return costs[key] / squeeze

    lists = Worklists(problem, spilled, rank)
    for _ in lists.run():
        pass
    placement = Placement(problem)
    for node in spilled:
        placement.put(node, problem.refuge[node] or STACK)
    failed = []
    for root, start in lists.pinned.items():
        web = lists.webs.members(root)
        if start >= 0:
            placement.place(web, start)
        else:
            failed.append(web)
    failed += [web for web in map(lists.webs.members, reversed(lists.stack)) if not placement.fit(web)]
    break_up(placement, failed)
    fold_operands(placement)
    return placement
