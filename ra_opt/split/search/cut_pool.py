"""The Benders cuts that are added to the relaxation where register assignment cost more than it said."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from ra_ir.function import UNDEFINED, Lane
from ra_ir.machine import STACK
from ra_ir.masks import Mask, units_of
from ra_ir.sequencer import Transfer
from ra_opt.solvers.budget import Budget
from ra_opt.split.assign.assignment import RegisterAssignment
from ra_opt.split.assign.bundles import Coalescer, Overlap
from ra_opt.split.assign.emit import EmittedCopy, Emitter
from ra_opt.split.assign.failures import Failure, crowded_blocks
from ra_opt.split.assign.intervals import IntervalAffinity, Intervals, LiveInterval, LiveRange
from ra_opt.split.model.adjacency.conflicts import PathCut
from ra_opt.split.model.cuts import SwapCycleCut, add_interference_cut, add_swap_cycles
from ra_opt.split.model.network import Network, SplitPoint
from ra_opt.split.model.refinement import InterferenceCut, Refinement
from ra_opt.split.model.relaxation import Relaxation
from ra_opt.split.model.wide_reads import add_wide_reads

REFINED = 4000
"""About how many variables it may add to split the pools around one bundle that found no register."""


FAILURES = 10
"""How many such bundles are looked at in one round."""
STRONGEST = 3


class Faults(NamedTuple):
    """What went wrong in the stages of one register assignment."""

    plan: Intervals
    assignment: RegisterAssignment
    emitter: Emitter
    overlaps: list[Overlap]


@dataclass
class CutPool(Refinement):
    split_points: set[SplitPoint] = field(default_factory=set)
    swap_cycles: dict[SwapCycleCut, None] = field(default_factory=dict)
    path_cuts: dict[PathCut, None] = field(default_factory=dict)
    """The solver takes these in as it finds them, so they do not count towards `size`."""

    @property
    def size(self) -> int:
        """A number that grows with each cut."""
        size = sum(cut.anchors.total() + len(cut.lanes) for cut in self.interference_cuts.values())
        size += sum(1 + len(sets) for sets in self.told_apart.values())
        return size + (not self.coarse) + len(self.split_points) + len(self.swap_cycles)

    def relaxation(self, network: Network, budget: Budget) -> Relaxation:
        model = Relaxation(network, budget, self)
        for cut in budget.during(self.interference_cuts.values()):
            add_interference_cut(model, cut)
        add_wide_reads(model, self.true_bits)
        add_swap_cycles(model, self.swap_cycles)
        return model

    def separate(self, faults: Faults, least: float, strength: int) -> None:
        """Add cuts against the `faults` that weigh at least `least`.

        A greater `strength`, up to `STRONGEST`, allows cuts that make the model larger.
        """
        plan, assignment, emitter, overlaps = faults
        self.coarse &= strength < STRONGEST
        self.split_points |= plan.split_points
        for overlap in overlaps:
            if overlap.weight >= least:
                self._add_overlap(plan.network, overlap, strength)
        for failure in sorted(assignment.failures, key=lambda each: -each.weight)[:FAILURES]:
            if failure.weight >= least or not failure.weight:
                self._split_pools(plan.network, failure, strength)
        for copy in emitter.cycles:
            cycles = _cycles(copy.transfers)
            # Cycles through one pool are each other's way out, unless they are taken together too.
            for cycle in [*cycles, list(chain(*cycles))] if len(cycles) > 1 else cycles:
                cut = _swap_cycle(plan, copy, cycle)
                if cut in self.swap_cycles and copy.edge is None:
                    # The cut did not bite, as a lane's segment starts before another lane is live.
                    index = plan.network.instruction_at(copy.block, copy.instant)
                    last = len(plan.network.function.blocks[copy.block].instructions) - 1
                    around = {max(index - 1, 0), index} if 0 <= index <= last else {last}
                    self.split_points.update((each.lane, copy.block, at) for each in cycle for at in around)
                if strength == STRONGEST:
                    # The lanes may be bound to their very registers, by a loop, which only names can say.
                    network = plan.network
                    blocks = {point.block for each in cycle for point in network.points_of[each.lane]}
                    bank = network.function.value_of[cycle[0].lane].bank.name
                    self._tell_apart(
                        network, bank, blocks, {1 << each for each in units_of(cut.units)}, strength
                    )
                self.swap_cycles[cut] = None

    def add_static_cuts(self, network: Network) -> None:
        """Add a cut for each web that overlaps itself even if no lane ever moves. That saves rounds."""
        intervals: dict[Lane, LiveInterval] = {}
        affinities = []

        def interval(lane: Lane) -> LiveInterval:
            if lane not in intervals:
                points = network.points_of[lane]
                spans = [range(each.instant, each.instant + 1) for each in points]
                spans += [segment.instants for each in points for segment in each.outward]
                intervals[lane] = LiveInterval(
                    "", -1, [LiveRange(lane, each[0], each[-1]) for each in spans if each]
                )
            return intervals[lane]

        for segment in network.segments:
            # The relaxation knows already that a segment with several ends needs several copies.
            if len(segment.ends) == 1 and segment.lane not in network.liveness.constants:
                end = segment.ends[0]
                if end.lane not in (segment.lane, UNDEFINED) and end.bank.copyable:
                    weight = (
                        network.prices.block_weight(segment.block)
                        if segment.weight is None
                        else segment.weight
                    )
                    affinities.append(IntervalAffinity(interval(segment.lane), interval(end.lane), weight))
        for overlap in Coalescer(intervals.values(), affinities, network.instant_count).overlaps():
            self._add_overlap(network, overlap, strength=0)

    def _add_overlap(self, network: Network, overlap: Overlap, strength: int) -> None:
        """By rising strength: follow one anchor, or each, or two copies of each, or the whole web."""
        lanes, instant, on_stack, webs = overlap.lanes, overlap.instant, overlap.on_stack, network.webs
        if on_stack and instant < network.instant_count:
            # Without points there, the relaxation would not say which lanes are in slots at the time.
            block = network.block_at(instant)
            index = max(0, network.instruction_at(block, instant + 1))
            self.split_points.update((lane, block, index) for lane in (lanes[0], lanes[-1]))
        home = network.liveness.defined_in
        anchors = [(lane, home[lane]) for lane in lanes if lane in network.parameters]
        if not anchors or strength > 1:
            # Two copies of one lane can cross over at any join.
            starts = ((each.lane, each.first, network.block_at(each.first)) for each in overlap.ranges)
            joins = [(lane, block) for lane, first, block in starts if first == network.entry[block]]
            anchors += [each for each in joins if len(network.function.predecessors[each[1]]) > 1][:2]
        known = [
            (lane, block)
            for lane, block in anchors
            if (block, webs[lane], on_stack) in self.interference_cuts
        ]
        for anchor, block in anchors if strength else (known or anchors)[:1]:
            cut = self.interference_cuts.setdefault(
                (block, webs[anchor], on_stack), InterferenceCut(block, on_stack)
            )
            cut.anchors |= Counter({anchor: 2 if strength > 1 else 1})
            cut.lanes.update(lanes)
            if strength == STRONGEST:
                cut.lanes.update(lane for lane in home if webs[lane] == webs[anchor])
                cut.anchors |= Counter(cut.lanes.intersection(network.function.blocks[block].parameters))

    def _split_pools(self, network: Network, failure: Failure, strength: int) -> None:
        """Tell apart what its rivals are confined to or, as a last resort, each register that it may have."""
        whole, bundles = network.bank_units[failure.bank], failure.core if strength else [failure.bundle]
        flexible = [each for each in bundles if each.allowed.bit_count() > 1] or bundles
        rivals = {each.allowed for each in (bundles if strength else failure.rivals)}
        sets = {
            each for each in rivals if any(each & own.allowed and own.allowed & ~each for own in flexible)
        }
        sets = (sets | {each.allowed for each in flexible}) - {whole}
        if strength == STRONGEST:
            sets |= {
                1 << unit
                for unit in units_of(
                    min((each.allowed for each in flexible), key=int.bit_count) & whole & failure.available
                )
            }
        self._tell_apart(network, failure.bank, crowded_blocks(network, flexible), sets, strength)

    def _tell_apart(
        self, network: Network, bank: str, blocks: set[int], sets: set[Mask], strength: int
    ) -> None:
        points = sum(each.block in blocks and each.bank.name == bank for each in network.points)
        affordable = 2 * points * len(sets) <= (1 + strength) * REFINED
        for block in blocks:
            self.told_apart[bank, block] |= sets if affordable else set()


def _cycles(transfers: list[Transfer]) -> list[list[Transfer]]:
    into = {each.target: each for each in transfers if each.target < STACK}
    cycles = []
    while into:
        cycle = [into.pop(next(iter(into)))]
        while cycle[-1].source in into:
            cycle.append(into.pop(cycle[-1].source))
        closing = [index for index, each in enumerate(cycle) if each.target == cycle[-1].source]
        cycles += [cycle[index:] for index in closing]
    return cycles


def _swap_cycle(plan: Intervals, copy: EmittedCopy, cycle: list[Transfer]) -> SwapCycleCut:
    """The counted sets that a cycle of moves passes through, with the lanes that they hold."""
    units = 0
    for transfer in cycle:
        sets = plan.model.capacities.containing(1 << transfer.target)
        whole = plan.network.bank_units[plan.network.function.value_of[transfer.lane].bank.name]
        units |= min(sets, key=int.bit_count, default=whole)
    lanes = frozenset(lane for unit, lane in copy.before.items() if unit < STACK and units >> unit & 1)
    return SwapCycleCut(units, lanes, copy.block, copy.edge)
