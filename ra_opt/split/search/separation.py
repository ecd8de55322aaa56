"""From the faults of a register assignment to the smallest cuts that rule them out."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from ra_ir.function import UNDEFINED, Lane
from ra_ir.machine import STACK, Bank
from ra_ir.masks import Mask, mask_of, units_of
from ra_ir.sequencer import Transfer
from ra_opt.split.assign.assignment import RegisterAssignment
from ra_opt.split.assign.bundles import Bundle, Overlap
from ra_opt.split.assign.cycles import cycles_of
from ra_opt.split.assign.emit import EmittedCopy, Emitter
from ra_opt.split.assign.failures import Failure, crowded_blocks
from ra_opt.split.assign.intervals import Intervals, LiveRange
from ra_opt.split.model.adjacency.fragments import fragments
from ra_opt.split.model.network import ProgramPoint
from ra_opt.split.model.refinement import NamedRegisters, SwapCycleCut
from ra_opt.split.model.swap_cycles import full_while_moving
from ra_opt.split.model.symmetry import interchangeable
from ra_opt.split.search.cut_pool import STRONGEST, CutPool

REFINED = 4000
"""About how many variables it may add to split the pools around one bundle that found no register."""
FAILURES = 10
"""How many such bundles are looked at in one round."""
NEARBY = 12
"""A bundle of up to so many instructions gets split points at them all, and so do its rivals."""


class Faults(NamedTuple):
    """What went wrong in the stages of one register assignment."""

    plan: Intervals
    assignment: RegisterAssignment
    emitter: Emitter
    overlaps: list[Overlap]


class Separation:
    def __init__(self, cuts: CutPool, faults: Faults, strength: int) -> None:
        """A greater `strength`, up to `STRONGEST`, allows cuts that make the model larger."""
        self.cuts, self.faults, self.strength = cuts, faults, strength
        self.plan, self.model, self.network = faults.plan, faults.plan.model, faults.plan.network
        crowded = faults.assignment.failures or faults.emitter.cycles
        self.full = full_while_moving(self.model, self.plan.values) if crowded else {}

    def run(self, least: float) -> None:
        """Add cuts against the faults that weigh at least `least`."""
        cuts, faults = self.cuts, self.faults
        cuts.coarse &= self.strength < STRONGEST
        cuts.split_points |= self.plan.split_points
        overlaps = [each for each in faults.overlaps if each.weight >= least]
        places = [(self.network.webs[each.lanes[0]], each.on_stack) for each in overlaps]
        for overlap, place in zip(overlaps, places):
            # Each time, a few new split points would pass for progress.
            cuts.add_overlap(
                self.network, overlap, min(STRONGEST, max(self.strength, cuts.overlapped[place]))
            )
        cuts.overlapped.update(() if self.strength else set(places))
        for failure in sorted(faults.assignment.failures, key=lambda each: -each.weight)[:FAILURES]:
            if failure.weight >= least or not failure.weight:
                self.against_failure(failure)
        for bank in self.network.function.machine.banks:
            if bank.name in self.plan.crowded:
                self.against_crowding(bank)
        for copy in faults.emitter.cycles:
            for cut in self.full:
                if (cut.block, cut.edge) == (copy.block, copy.edge) and cut.bank not in self.plan.crowded:
                    self.cuts.add_swap_cycle(self.network, cut)
            cycles = cycles_of(copy.transfers)
            # Cycles through one pool are each other's way out, unless they are taken together too.
            for cycle in [*cycles, list(chain(*cycles))] if len(cycles) > 1 else cycles:
                self.against_cycle(copy, cycle)

    def against_failure(self, failure: Failure) -> None:
        bundle, network = failure.bundle, self.network
        for cut, moments in self.full.items():
            if cut.bank == failure.bank and moments & bundle.span:
                self.cuts.add_swap_cycle(self.network, cut)
                self.split_around(bundle)
        points = [
            point
            for lane, first, last in _live_ranges([bundle])
            for point in network.points_of[lane]
            if first <= point.instant <= last
        ]
        rivals = _live_ranges(each for each in failure.core if not each.allowed & ~bundle.allowed)
        if not self.name_register(bundle.allowed, points, (each.lane for each in rivals)):
            self.split_pools(failure)

    def against_crowding(self, bank: Bank) -> None:
        sets = fragments(self.network.function, bank)
        points = [each for each in self.network.points if each.bank == bank]
        if sets and 2 * len(points) * len(sets) <= REFINED:
            self.tell_apart(bank.name, {each.block for each in points}, sets)

    def split_around(self, bundle: Bundle) -> None:
        """Fix the moment of each move into or out of a fixed register, while a short `bundle` lives."""
        network, ranges = self.network, _live_ranges([bundle])
        first = min((each.first for each in ranges), default=0)
        last = max((each.last for each in ranges), default=-1)
        if 0 <= last - first <= 2 * NEARBY:
            near = (each for each in network.points if first - 2 <= each.instant <= last + 2)
            lanes = {each.lane for each in near if 1 in map(int.bit_count, self.model.pools.at[each])}
            for instant in range(first, last + 1):
                block = network.block_at(instant)
                index = max(0, network.instruction_at(block, instant))
                self.cuts.split_points.update((lane, block, index) for lane in lanes)

    def against_cycle(self, copy: EmittedCopy, cycle: list[Transfer]) -> None:
        network, bank = self.network, self.network.function.value_of[cycle[0].lane].bank.name
        if bank in self.plan.crowded:
            return  # Ranges that are in each other's way make many cycles, which are not the cause.
        units = 0
        for transfer in cycle:
            sets = self.model.capacities.containing(1 << transfer.target)
            units |= min(sets, key=int.bit_count, default=network.bank_units[bank])
        cut = SwapCycleCut(bank, units, copy.block, copy.edge)
        if cut in self.cuts.swap_cycles and copy.edge is None:
            # The cut did not bite, as a lane's segment starts before another lane is live.
            index = network.instruction_at(copy.block, copy.instant)
            last = len(network.function.blocks[copy.block].instructions) - 1
            around = {max(index - 1, 0), index} if 0 <= index <= last else {last}
            self.cuts.split_points.update((each.lane, copy.block, at) for each in cycle for at in around)
        self.cuts.add_swap_cycle(self.network, cut)
        # The lanes may be bound to their very registers, by a loop, which only names can say.
        if self.strength and not any(self.name_source(copy, each) for each in cycle):
            blocks = {point.block for each in cycle for point in network.points_of[each.lane]}
            self.tell_apart(
                bank, blocks, {1 << each for each in units_of(units) if self.strength == STRONGEST}
            )

    def name_source(self, copy: EmittedCopy, transfer: Transfer) -> bool:
        assert transfer.source is not None
        source = 1 << transfer.source
        within = max(self.model.capacities.containing(source), key=int.bit_count, default=source)
        points = [
            point
            for point in self.network.points_of[transfer.lane]
            if any(
                pool & source and self.plan.values[each]
                for pool, each in self.model.state[point].count.items()
            )
        ]
        rivals = [lane for unit, lane in copy.before.items() if unit < STACK and within >> unit & 1]
        return self.name_register(within, points, [*rivals, *(each.lane for each in copy.transfers)])

    def name_register(self, within: Mask, points: list[ProgramPoint], rivals: Iterable[Lane]) -> bool:
        """Name the register of `within` that `points` share, also in the webs of `rivals`, if that is new."""
        network = self.network
        if within not in self.model.pools.counted or within.bit_count() < 2 or not points:
            return False
        bank = network.function.machine.bank_of[within.bit_length() - 1]
        classes = (mask_of(each) for each in interchangeable(network.prices, bank))
        alike = max((each for each in classes if not each & ~within), key=int.bit_count, default=0)
        if alike.bit_count() < 2:
            return False
        named = self.cuts.named.setdefault(alike, NamedRegisters(within))
        webs = {network.webs[lane] for lane in (*rivals, *(each.lane for each in points))}
        lanes = {lane for lane in network.points_of if lane != UNDEFINED and network.webs[lane] in webs}
        fresh, free = (
            lanes - named.lanes,
            [each for each in points if (each.lane, each.instant) not in named.anchors],
        )
        named.lanes |= lanes
        if len(free) == len(points) and len(named.anchors) + 1 < alike.bit_count():
            hottest = max(free, key=lambda each: network.prices.block_weight(each.block))
            named.anchors.append((hottest.lane, hottest.instant))
            return True
        return bool(fresh)

    def split_pools(self, failure: Failure) -> None:
        """Tell apart what its rivals are confined to or, as a last resort, each register that it may have."""
        whole = self.network.bank_units[failure.bank]
        bundles = failure.core if self.strength else [failure.bundle]
        flexible = [each for each in bundles if each.allowed.bit_count() > 1] or bundles
        rivals = {each.allowed for each in (bundles if self.strength else failure.rivals)}
        sets = {
            each for each in rivals if any(each & own.allowed and own.allowed & ~each for own in flexible)
        }
        sets = (sets | {each.allowed for each in flexible}) - {whole}
        if self.strength == STRONGEST:
            narrowest = min((each.allowed for each in flexible), key=int.bit_count)
            sets |= {1 << unit for unit in units_of(narrowest & whole & failure.available)}
        self.tell_apart(failure.bank, crowded_blocks(self.network, flexible), sets)

    def tell_apart(self, bank: str, blocks: set[int], sets: set[Mask]) -> None:
        points = sum(each.block in blocks and each.bank.name == bank for each in self.network.points)
        affordable = 2 * points * len(sets) <= (1 + self.strength) * REFINED
        for block in blocks:
            self.cuts.told_apart[bank, block] |= sets if affordable else set()


def _live_ranges(bundles: Iterable[Bundle]) -> list[LiveRange]:
    ranges = (each for bundle in bundles for interval in bundle.intervals for each in interval.live_ranges)
    return [each for each in ranges if each.lane != UNDEFINED]
