"""What must hold of every allocator, bound and format, on any function."""

from collections import Counter
from contextlib import suppress
from enum import IntEnum
from math import inf
from unittest.mock import patch
from zlib import crc32

from ra_heuristic import ALLOCATORS
from ra_heuristic.irc import colour
from ra_ir.analysis.feasibility import require_feasible
from ra_ir.check.checker import check
from ra_ir.cost import cost
from ra_ir.errors import GaveUp, Infeasible, Unsupported
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.stored import Stored
from ra_ir.formats.text import read_text, write_text
from ra_ir.graph.builder import build_graph
from ra_ir.result import Space
from ra_opt.counting import counting_bound
from ra_opt.graph import optimise_graph
from ra_opt.search import Search
from ra_opt.smt import Cheaper, Verdict
from ra_opt.smt.cheaper import confirm_optimal
from ra_opt.smt.same import same_program
from ra_opt.solvers.budget import Budget, Overflow
from ra_opt.split import optimise_split
from ra_opt.split.exact import ExactSearch
from ra_opt.split.regions import RegionSearch, quick_bound
from support import brute_split
from support.brute_force import TooLarge, graph_optimum, split_optimum
from support.interpret import computes_the_same
from support.refined import refined_bound
from support.regions import small_regions

SOLVER_WORK = 0.3
QUICK_WORK, PATIENT_WORK = 0.05, 10
REGION_WORK = 0.01
Z3_SECONDS = 1
QUICK_TABLES = {"MOST_STATES": 400, "MOST_CELLS": 40_000}
"""Where brute force gives up at the depth `BOUNDS`. Larger tables would take most of the time."""
Z3_ONE_IN = 10


class Depth(IntEnum):
    """Each depth adds to the one before, but for the last two."""

    HEURISTICS = 0
    """IRC and linear scan, and one round trip."""
    OPTIMISERS = 1
    """Every variant of IRC, and both optimisers."""
    PROOFS = 2
    """The reference model, the exact model on its own, brute force and z3's search for anything cheaper."""
    BOUNDS = 3
    """Only the bounds of the `split` space, against brute force and now and then z3. It is quick."""
    RELAXATION = 4
    """The same with no regions and no z3. The optimiser runs only where brute force knows its answer."""


def examine(prices, depth):
    """Raise an error if any property fails. Return the examination, for its figures."""
    examination = Examination(prices, quick=depth >= Depth.BOUNDS)
    if depth >= Depth.BOUNDS:
        examination.run_bounds(thorough=depth is Depth.BOUNDS)
        return examination
    examination.run_heuristics(every_variant=depth > Depth.HEURISTICS)
    if depth >= Depth.OPTIMISERS:
        examination.run_optimisers(warm=depth < Depth.PROOFS)
    if depth >= Depth.PROOFS:
        examination.run_proofs()
    examination.round_trip()
    return examination


class Examination:
    """Allocations and bounds are collected from everyone, and each new one is held against all others."""

    def __init__(self, prices, quick=False):
        self.prices, self.function = prices, prices.function
        self.interpreting, self.work = not quick, QUICK_WORK if quick else SOLVER_WORK
        """Whether z3 and the interpreter confirm what the checker accepts."""
        self.allocations = {}
        """Each distinct one, with its cost."""
        self.costs = {}
        self.bounds = {}
        """Like `costs`, by name and space. A claim that no allocation exists is an infinite bound."""
        self.tally = Counter()

    def admit(self, name, space, allocation):
        if allocation not in self.allocations:
            check(self.function, allocation)
            if self.interpreting:
                assert same_program(self.function, allocation, 60) is Verdict.SAME
                assert computes_the_same(self.function, allocation), f"{name} computes other values"
            assert self.prices.stack_slots != 0 or not allocation.slots(), f"{name} uses the stack"
            self.allocations[allocation] = cost(self.prices, allocation)
        self.costs[name, space] = self.allocations[allocation]
        self.tally[name, "allocated"] += 1
        self.compare()

    def bound(self, name, space, amount):
        self.bounds[name, space] = amount
        if amount == inf:
            self.tally[name, "infeasible"] += 1
        self.compare()

    def compare(self):
        for (bounder, space), bound in self.bounds.items():
            for name, amount in self.costs_in(space).items():
                assert bound <= amount, (
                    f"the bound of {bounder} is above the cost of {name}: {bound} > {amount}"
                )

    def costs_in(self, space):
        return {name: amount for (name, own), amount in self.costs.items() if space in (own, Space.SPLIT)}

    def run_heuristics(self, every_variant):
        self.bound("counting", Space.SPLIT, counting_bound(self.prices))
        try:
            require_feasible(self.prices)
        except Infeasible:
            self.bound("quick proofs", Space.SPLIT, inf)
        for name in ALLOCATORS if every_variant else ("irc", "linear-scan"):
            try:
                self.admit(name, ALLOCATORS[name].space, ALLOCATORS[name].run(self.prices))
            except (GaveUp, Unsupported):
                self.tally[name, "gave up"] += 1

    def run_optimisers(self, warm):
        """A warm start is what users get. A cold one leaves the model no heuristic to hide behind."""
        self.optimise("graph master", Space.GRAPH, lambda search: self.colour(search, "master", warm))
        self.run_split_optimisers(warm)

    def run_split_optimisers(self, warm):
        self.optimise("split model", Space.SPLIT, lambda search: self.split(search, warm))
        self.optimise("regions", Space.SPLIT, self.regions)
        self.run_relaxation()

    def run_relaxation(self):
        with suppress(Overflow):
            self.bound(
                "refined relaxation",
                Space.SPLIT,
                refined_bound(self.prices, len(self.function.values), self.work),
            )

    def regions(self, search):
        if self.allocations:
            search.offer(next(iter(self.allocations)))
        search = search.in_any_slots()
        with small_regions(len(self.function.values)):
            quick_bound(search, optimise_split, REGION_WORK)
            RegionSearch(search, optimise_split).run(REGION_WORK)

    def split(self, search, warm):
        if warm and self.allocations:
            search.offer(next(iter(self.allocations)))
        optimise_split(search)

    def colour(self, search, model, warm):
        search = search.in_any_slots()
        graph, start = build_graph(search.prices), None
        with suppress(GaveUp):
            start = colour(graph) if warm else None
        optimise_graph(search, graph, start, model)

    def optimise(self, name, space, run):
        search = Search(self.prices, Budget(self.work, deterministic=True))
        try:
            search.run(run)
        except Infeasible:
            self.bound(name, space, inf)
            return
        except (GaveUp, Unsupported):
            self.tally[name, "gave up"] += 1
            return
        self.bound(name, space, search.bound)
        self.tally[name, "proved" if search.proved else "open"] += 1
        if search.allocation:
            self.admit(name, space, search.allocation)

    def run_proofs(self):
        self.optimise("graph starts", Space.GRAPH, lambda search: self.colour(search, "starts", warm=False))
        self.optimise("exact model", Space.SPLIT, lambda search: ExactSearch(search).run(SOLVER_WORK))
        for space in Space:
            self.brute_force(space)
            self.ask_z3(space)

    def run_bounds(self, thorough):
        self.run_heuristics(every_variant=False)
        with patch.multiple(brute_split, **QUICK_TABLES):
            self.brute_force(Space.SPLIT)
        least = self.bounds.get(("split brute force", Space.SPLIT), inf)
        if thorough:
            self.run_split_optimisers(warm=False)
        else:
            self.run_relaxation()
        if least < inf and self.function.has_ranges:
            # Only the exact model settles some of these, and it needs more time.
            if self.costs.get(("split model", Space.SPLIT)) != least:
                self.work = PATIENT_WORK
                self.optimise("split model, at length", Space.SPLIT, optimise_split)
            found = min(
                self.costs.get((name, Space.SPLIT), inf) for name in ("split model", "split model, at length")
            )
            assert found == least, f"the optimiser misses the optimum of brute force: {found} > {least}"
            self.tally["split brute force", "met"] += 1
        if thorough and crc32(self.function.name.encode()) % Z3_ONE_IN == 0:
            self.ask_z3(Space.SPLIT)

    def brute_force(self, space):
        name, optimum = f"{space} brute force", graph_optimum if space is Space.GRAPH else split_optimum
        try:
            least, allocation = optimum(self.prices) or (inf, None)
        except (TooLarge, GaveUp):
            self.tally[name, "gave up"] += 1
            return
        if allocation:
            self.admit(name, space, allocation)
            self.tally[name, "costs something"] += least > 0
        if self.prices.stack_slots is not None or (space is Space.GRAPH and not self.function.has_ranges):
            self.bound(name, space, least)

    def ask_z3(self, space):
        bounds = [amount for (_, own), amount in self.bounds.items() if own in (space, Space.SPLIT)]
        claim = max(bounds, default=0)
        with suppress(GaveUp):
            verdict = confirm_optimal(self.prices, space, None if claim == inf else claim, Z3_SECONDS)
            self.tally[f"{space} z3", "confirmed" if verdict is Verdict.OPTIMAL else "open"] += 1
        if costs := self.costs_in(space):
            with suppress(Cheaper):
                verdict = confirm_optimal(self.prices, space, min(costs.values()) + 1, Z3_SECONDS)
                assert verdict is Verdict.UNKNOWN, f"z3 misses an allocation in the {space} space"

    def round_trip(self):
        stored = [Stored(self.function, next(iter(self.allocations), None))]
        read, write = (read_text, write_text) if len(self.function.values) % 2 else (read_json, write_json)
        assert read(write(stored)) == stored, f"{write.__name__} does not round-trip"
