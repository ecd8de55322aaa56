"""The Benders cuts that are added to the relaxation where register assignment cost more than it said."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from ra_ir.function import UNDEFINED, Lane
from ra_ir.machine import STACK
from ra_ir.masks import Mask, mask_of, units_of
from ra_ir.sequencer import Transfer
from ra_opt.solvers.budget import Budget
from ra_opt.split.assign.assignment import RegisterAssignment
from ra_opt.split.assign.bundles import Bundle, Coalescer, Overlap
from ra_opt.split.assign.emit import EmittedCopy, Emitter
from ra_opt.split.assign.failures import Failure, crowded_blocks
from ra_opt.split.assign.intervals import IntervalAffinity, Intervals, LiveInterval, LiveRange
from ra_opt.split.model.adjacency.conflicts import PathCut
from ra_opt.split.model.interference import add_interference_cut
from ra_opt.split.model.network import Network, SplitPoint
from ra_opt.split.model.refinement import InterferenceCut, NamedRegisters, Refinement, SwapCycleCut
from ra_opt.split.model.relaxation import Relaxation
from ra_opt.split.model.swap_cycles import add_swap_cycles, full_while_moving
from ra_opt.split.model.symmetry import break_symmetry, interchangeable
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
        size += sum(len(each.anchors) + len(each.lanes) for each in self.named.values())
        return size + (not self.coarse) + len(self.split_points) + len(self.swap_cycles)

    def relaxation(self, network: Network, budget: Budget) -> Relaxation:
        model = Relaxation(network, budget, self)
        for cut in budget.during(self.interference_cuts.values()):
            add_interference_cut(model, cut)
        for alike, named in self.named.items():
            break_symmetry(model, alike, named)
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
        full = full_while_moving(plan.model, plan.values) if assignment.failures or emitter.cycles else {}
        for failure in sorted(assignment.failures, key=lambda each: -each.weight)[:FAILURES]:
            if failure.weight >= least or not failure.weight:
                for cut, moments in full.items():
                    if cut.bank == failure.bank and moments & failure.bundle.span:
                        self._add_swap_cycle(plan.network, cut)
                shared = failure.bundle.allowed in plan.model.pools.counted
                if not (shared and self._name_register(plan.network, failure.bundle, failure.core)):
                    self._split_pools(plan.network, failure, strength)
        for copy in emitter.cycles:
            for cut in full:
                if (cut.block, cut.edge) == (copy.block, copy.edge):
                    self._add_swap_cycle(plan.network, cut)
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
                self._add_swap_cycle(plan.network, cut)

    def _add_swap_cycle(self, network: Network, cut: SwapCycleCut) -> None:
        self.swap_cycles[cut] = None
        if cut.units == network.bank_units[cut.bank]:
            # Any lane may now gain by making room, so the bank counts as tight.
            self.told_apart.setdefault((cut.bank, cut.block), set())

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

    def _name_register(self, network: Network, bundle: Bundle, rivals: list[Bundle]) -> bool:
        """Name the register of `bundle` in the lanes of its `rivals`. False if that is nothing new."""
        bank = network.function.machine.bank_of[bundle.allowed.bit_length() - 1]
        classes = (mask_of(each) for each in interchangeable(network.prices, bank))
        alike = max((each for each in classes if not each & ~bundle.allowed), key=int.bit_count, default=0)
        if alike.bit_count() < 2:
            return False
        named = self.named.setdefault(alike, NamedRegisters(bundle.allowed))
        confined = [each for each in rivals if not each.allowed & ~named.within]
        webs = {network.webs[lane] for each in (bundle, *confined) for lane, _, _ in _live_ranges(each)}
        lanes = {lane for lane in network.points_of if lane != UNDEFINED and network.webs[lane] in webs}
        points = [
            point
            for lane, first, last in _live_ranges(bundle)
            for point in network.points_of[lane]
            if first <= point.instant <= last
        ]
        fresh = not any((each.lane, each.instant) in named.anchors for each in points)
        if not fresh and not lanes <= named.lanes:
            named.lanes |= lanes
        elif points and len(named.anchors) + 1 < alike.bit_count():
            points = [each for each in points if (each.lane, each.instant) not in named.anchors] or points
            hottest = max(points, key=lambda each: network.prices.block_weight(each.block))
            named.anchors.append((hottest.lane, hottest.instant))
            named.lanes |= lanes
        elif lanes <= named.lanes:
            return False
        named.lanes |= lanes
        return True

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


def _live_ranges(bundle: Bundle) -> list[LiveRange]:
    return [each for interval in bundle.intervals for each in interval.live_ranges if each.lane != UNDEFINED]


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
    """The counted sets that a cycle of moves passes through."""
    units, bank = 0, plan.network.function.value_of[cycle[0].lane].bank.name
    for transfer in cycle:
        sets = plan.model.capacities.containing(1 << transfer.target)
        units |= min(sets, key=int.bit_count, default=plan.network.bank_units[bank])
    return SwapCycleCut(bank, units, copy.block, copy.edge)
