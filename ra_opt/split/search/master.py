"""The master problem of a logic-based Benders decomposition: the relaxation, with the cuts found so far.

Its subproblem is register assignment. Each solution is assigned at once, which gives an allocation. Where
that costs more than the solution promised, the cut pool grows, and the relaxation can be built again.
"""

import math
import random
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, repeat, zip_longest

import numpy as np

from ra_ir.allocation import Allocation
from ra_ir.cost import charges
from ra_ir.errors import GaveUp, Infeasible
from ra_ir.machine import Unit
from ra_opt.search import Search
from ra_opt.solvers.branching import BranchAndCut
from ra_opt.solvers.lagrangian import Lagrangian
from ra_opt.solvers.lazy_rows import LazyBranchAndCut, Rows
from ra_opt.solvers.matrix import Integers, Matrix, Reals
from ra_opt.solvers.rounding import carry_over, solve_part
from ra_opt.solvers.windows import WindowBound
from ra_opt.split.assign.assignment import RegisterAssignment
from ra_opt.split.assign.copies import Labelling
from ra_opt.split.assign.cycles import open_cycles
from ra_opt.split.assign.emit import Emitter
from ra_opt.split.assign.intervals import Intervals, Reloads
from ra_opt.split.assign.operands import attach_operands
from ra_opt.split.assign.routing import route
from ra_opt.split.model.adjacency.path_cuts import Adjacency
from ra_opt.split.model.adjacency.stretches import OperandAt
from ra_opt.split.model.network import Network
from ra_opt.split.search.cut_pool import STRONGEST, CutPool
from ra_opt.split.search.lazy_cuts import LazyCuts
from ra_opt.split.search.separation import Faults, Separation
from ra_opt.split.search.windows import block_windows, costliest_webs, web_windows

BUILDING = 1.3e-5
"""The seconds that building the relaxation takes for each variable."""
ASSIGNING = 8e-6
"""The same for assigning registers to a solution and checking it, which cannot be cut short."""
POINT_WORK = 7
"""A program point takes as long to build and to assign as so many variables, even if it is contracted."""
PLACING = 1.5e-4
"""What ranges add to that, for each of their lanes."""
TRACING = 2e-4
"""With fewer seconds for each program point, there is no time to see that a range's lanes are adjacent."""
CARRIED_FROM = 5000
"""With fewer variables, solving the relaxation anew is as quick as repairing its last solution."""
CARRYING = 3
"""That repair gets so many times the seconds of building. Its LP may be as slow as that of the whole."""
NOTABLE = 0.003
"""Where assignment loses more than this share, it is worth a second try with labels at once."""
OPENINGS = 3
"""How often registers are exchanged to open the cycles of one assignment."""
WINDOW_SECONDS = 1e-4
"""For each variable of a window, the time that cuts and branching get."""


class SplitMaster:
    def __init__(self, search: Search, network: Network, cut_pool: CutPool) -> None:
        """This and `build` may raise `OutOfTime`."""
        self.search, self.budget = search, search.budget
        self.cut_pool, self.chance = cut_pool, random.Random(search.budget.seed)
        self.network = network
        self.rounds = 0
        self.lp_slowness = 1
        """How many times as long as usual the simplex method is taken to need for this function."""
        self.best_promise = math.inf
        """The objective of the solution last adopted. Unlike `promise`, it outlives a rebuild."""
        self.crowded: set[str | None] | None = None
        """The banks in which ranges were in each other's way, or in that of others, when last assigned."""
        self.assigned: tuple[Allocation, Reloads] | None = None
        """For a function with ranges, the last allocation made, and the reloads that its solution had."""
        requirements = (each for point in network.points for each in point.requirements)
        self._range_lanes = sum(len(each.operand.lanes) > 1 for each in requirements)
        self.is_packed = False
        """Whether the operands of that allocation are just where the solution counts on them to be."""
        self._is_traced = (
            network.function.has_ranges and TRACING * len(network.points) < self.budget.remaining
        )
        self._has_assigned = not cut_pool.restricted
        """Only the first assignment is worth overrunning the limit, and not where only a bound is wanted."""
        self.cut_pool.add_static_cuts(self.network)
        self.build()

    def build(self) -> None:
        if self.cut_pool.split_points != self.network.split_points:
            self.network = Network(self.search.prices, self.cut_pool.split_points, self.network.local)
        self.model = self.cut_pool.relaxation(self.network, self.budget)
        self.adjacency = (
            Adjacency(self.model, self.cut_pool.path_cuts, self.budget) if self._is_traced else None
        )
        self.substitution = self.model.program.finish()
        self.matrix, self._built = self.substitution.matrix, self.cut_pool.size
        self.values: Integers | None = None
        """The best solution of the relaxation as it is built."""
        self._labelling = Labelling()
        self.faults: Faults | None = None
        """Why the assignment of that solution cost more."""
        self.excess = math.inf
        """By how much."""
        self.rounds += 1
        self.budget.charge(self.seconds_to_build)

    def rebuild(self, most: float) -> None:
        """Build, and repair the solution where the new cuts rule it out, in a share of `most` of it."""
        matrix, values = self.matrix, self.values if self._built >= 0 else None
        self.build()
        if values is not None and self.matrix.size > CARRIED_FROM:
            with self.budget.holding_back(self.budget.left_after(1 + CARRYING * self.seconds_to_build)):
                values = carry_over(matrix, values, self.matrix, self.budget, most)
            self.adopt(values)

    @property
    def stale(self) -> bool:
        """Whether there are cuts that the relaxation lacks."""
        return self.cut_pool.size > self._built

    @property
    def seconds_to_build(self) -> float:
        return BUILDING * max(self.matrix.bulk, self._uncontracted)

    @property
    def _uncontracted(self) -> int:
        """Contraction saves variables, but little of the work that is done for each program point."""
        return POINT_WORK * len(self.network.points) * self.cut_pool.contracted

    @property
    def has_time_to_rebuild(self) -> bool:
        """To build is a quarter of the work of getting to a new allocation."""
        return self.budget.remaining > 4 * self.seconds_to_build

    @property
    def promise(self) -> float:
        return math.inf if self.values is None else self.matrix.objective(self.values)

    @property
    def ceiling(self) -> float:
        """What the optimum of the relaxation is known not to exceed."""
        return min(self.promise, math.inf if self.search.cost is None else self.search.cost)

    @property
    def solved(self) -> bool:
        """Whether the relaxation, as it is built, has no better solution."""
        return self.ceiling <= self.search.bound

    def solver(self) -> BranchAndCut:
        """For the whole relaxation, as it is built."""
        if self.adjacency is None:
            return BranchAndCut(self.matrix, self.budget, self.ceiling)
        return LazyBranchAndCut(self.matrix, self.budget, self.ceiling, self._broken_path_cuts)

    def _broken_path_cuts(self, point: Reals) -> Rows | None:
        if self.adjacency is None:
            return None
        # The first solution need not fit, since none may: it is where annealing starts.
        cuts = LazyCuts(self.adjacency, self.substitution, self.cut_pool.path_cuts, self.budget)
        return cuts.broken_by(point, packing=self.best_promise < math.inf)

    def take(self, solver: BranchAndCut) -> None:
        """Exchange what is new with a solver of the whole relaxation."""
        solver.cutoff = min(solver.cutoff, self.ceiling)
        if solver.bound == math.inf:
            raise Infeasible("its operands and live values do not fit, even with registers pooled")
        if solver.bound > 0:
            self.search.raise_bound(int(solver.bound))
        self.adopt(solver.best)
        solver.cutoff = min(solver.cutoff, self.ceiling)

    def improved(
        self, values: Integers, matrix: Matrix, duals: Reals, size: float, seconds: float
    ) -> Integers:
        """Solve windows anew with their borders fixed, where the solution is farthest from the bound."""
        until = self.budget.left_after(seconds)
        losses = np.maximum(matrix.losses(duals, values), 0)
        windows = zip_longest(
            web_windows(matrix, self.network, losses, size, self.chance),
            block_windows(matrix, self.network.function, losses, size, self.chance),
        )
        for free in chain.from_iterable(windows):
            if free is not None and self.budget.remaining > until:
                found = solve_part(self.matrix, free, values, self.budget, WINDOW_SECONDS * size / 2)
                values = values if found is None else found
        return values

    def bound_windows(self, matrix: Matrix, duals: Reals, size: float, seconds: float) -> Lagrangian:
        """Raise the bound of `duals` by solving webs, and then blocks, as integer programs of their own."""
        values, until = self.values, self.budget.left_after(seconds)
        assert values is not None
        bound, losses = WindowBound(matrix, duals), np.maximum(matrix.losses(duals, values), 0)
        webs = costliest_webs(matrix, self.network, losses)
        blocks = block_windows(matrix, self.network.function, losses, size, self.chance)
        for window, shared in chain(
            zip(webs, repeat(matrix.items < 0)), zip(blocks, repeat(matrix.zones < 0))
        ):
            left = self.budget.remaining - until
            if left <= 0 or self.matrix.objective(values) <= self.search.bound or self.search.finished:
                break
            if window.sum() < 2 * size:
                share = losses @ window / max(1, losses @ ~bound.taken)
                own = max(min(left, WINDOW_SECONDS * size), share * left)
                found = bound.add(window, shared, values, self.budget, own)
                self.search.raise_bound(bound.bound)
                if self.matrix.objective(found) < self.matrix.objective(values) and self.matrix.is_feasible(
                    found
                ):
                    values = found
        self.adopt(values)
        return bound.outside

    def adopt(self, values: Integers | None) -> None:
        """Take a solution, if it is better, and assign its registers."""
        if values is not None and self.matrix.objective(values) < self.promise:
            self.values, self._labelling, self.faults, self.excess = values, Labelling(), None, math.inf
            self.best_promise = self.promise
            if self._broken_path_cuts(values.astype(float)):  # Rounding and windows know only what is built.
                self._built = -1
            self.assign()
            if self.crowded and self.excess > 0 and not self.stale:
                self._assign_as_packed(values)
            is_notable = self.excess > NOTABLE * self.promise and not self.cut_pool.contracted
            if is_notable and self.has_time_to_rebuild:
                self.reassign()

    def assign(self, attempt: int = 0, starts: Mapping[OperandAt, Unit] | None = None) -> None:
        """Offer the allocation that the solution stands for. Later attempts make their choices at random."""
        if self.values is None or self.search.proved:
            return
        placing = PLACING * self._range_lanes
        if placing and self.search.cost is not None and self.budget.remaining < placing:
            return
        if self._has_assigned and self.budget.remaining < ASSIGNING * POINT_WORK * len(self.network.points):
            return
        self._has_assigned = True
        self.budget.charge(ASSIGNING * max(self.matrix.size, self._uncontracted) + placing + 0.002)
        values = self.substitution.restored(self.values).tolist()
        plan = Intervals(self.model, values, self._labelling, self.chance if attempt else None)
        plan.starts.update((starts or {}).items())
        self.crowded = {bank.name for bank in self.network.function.machine.banks}
        with suppress(GaveUp):
            attach_operands(plan, self.chance if attempt else None)
            route(plan)
            assignment = RegisterAssignment(plan, self.chance, 50 * 2 ** min(attempt, 4))
            emitter = Emitter(self.network, plan.intervals, plan.operand_intervals)
            self.faults = Faults(plan, assignment, emitter, assignment.overlaps)
            allocation = emitter.run()
            self.crowded = plan.crowded | {each.bank for each in assignment.failures}
            self.assigned, self.is_packed = (allocation, plan.reloads()) if plan.fixed else None, False
            # Assignment knows nothing of wide reads, so with narrowed lanes only its faults count.
            if self.cut_pool.restricted or not self.cut_pool.true_bits:
                self.excess = min(self.excess, self.search.offer(allocation) - self.promise)
                self._open_cycles(assignment, emitter)

    def _open_cycles(self, assignment: RegisterAssignment, emitter: Emitter) -> None:
        """A cycle often comes only from the choice among equal registers, which no cut would explain."""
        plan = assignment.plan
        for _ in range(0 if plan.fixed or not self.has_time_to_rebuild else OPENINGS):
            if self.excess <= 0 or not open_cycles(assignment, emitter.cycles):
                return
            self.budget.charge(ASSIGNING * self.matrix.size / 3)
            emitter = Emitter(self.network, plan.intervals, plan.operand_intervals)
            self.excess = min(self.excess, self.search.offer(emitter.run()) - self.promise)

    def _assign_as_packed(self, values: Integers) -> None:
        restored = self.substitution.restored(values).tolist()
        if self.adjacency and (starts := self.adjacency.starts(restored, self.budget)):
            before = self.assigned
            self.assign(starts=starts)
            self.is_packed = self.assigned is not before

    def reassign(self) -> None:
        """Label the copies of the webs that overlapped themselves, and then assign again."""
        if self.faults is None or self.excess <= 0:
            return
        webs, labelling, overlaps = self.network.webs, self._labelling, self.faults.overlaps
        home = self.network.liveness.defined_in
        keys = [
            (webs[next((lane for lane in each.lanes if lane in home), -1)], each.on_stack)
            for each in overlaps
        ]
        fresh = {
            key for key, each in zip(keys, overlaps) if each.weight >= self._least
        } - labelling.missed.keys()
        for web, on_stack in sorted(fresh):
            lanes = [lane for lane in home if webs[lane] == web]
            labelling.missed[web, on_stack] = labelling.add(
                self.model, self.faults.plan.values, lanes, on_stack, self.budget
            )
        if any(labelling.missed[key] is not None for key in fresh):
            self.assign()
            # Labels turn an overlap that cannot be avoided into a plain move, which leaves no sign of it.
            self.faults.overlaps.extend(
                each for key, each in zip(keys, overlaps) if labelling.missed.get(key)
            )

    @property
    def _least(self) -> float:
        """While the solution is far from the bound, faults that weigh less are not worth any effort."""
        return max(self.promise - self.search.bound, self.excess if self.excess < math.inf else 0) / 100

    def separate(self, strongest: int = STRONGEST) -> None:
        """Add the smallest cuts that are new, against the faults of the last assignment."""
        self.reassign()
        for strength in range(strongest + 1):
            if self.faults and self.excess > 0 and not self.stale:
                Separation(self.cut_pool, self.faults, strength).run(self._least)

    def losses_by_block(self, search: Search) -> list[float] | None:
        """What the best allocation of `search` pays in each block beyond what the solution does."""
        if self.values is None or search.allocation is None:
            return None
        paid = -np.bincount(
            self.matrix.zones + 1, self.matrix.cost * self.values, len(self.network.order) + 1
        )[1:]
        for charge in charges(search.prices, search.allocation):
            paid[charge.block] += charge.cost * charge.is_local
        return list(np.maximum(paid, 0).tolist())
