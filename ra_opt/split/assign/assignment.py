"""Gives each live interval a register, with as few moves beyond the solution's as it can.

Intervals are coalesced into bundles, and the bundles are coloured, most constrained first. A bundle that
finds no register evicts its least troublesome rivals, which try elsewhere in turn. What is still left over is
split at its cheapest affinities, and as a last resort spilled, so that assignment hardly ever fails.
"""

import random
from collections import defaultdict
from dataclasses import replace

from ra_ir.errors import GaveUp
from ra_ir.function import UNDEFINED
from ra_ir.masks import Mask, units_of
from ra_opt.split.assign.bundles import Bundle, Coalescer, Overlap, span_of
from ra_opt.split.assign.failures import Failure
from ra_opt.split.assign.intervals import IntervalAffinity, Intervals, LiveInterval, LiveRange
from ra_opt.split.assign.overflow import fit_stack
from ra_opt.split.assign.register_matrix import RegisterMatrix
from ra_opt.split.assign.slots import name_slots

MOST_EVICTING = 20
"""If more bundles find no register between crowded ranges, evictions are slow and in vain."""


class RegisterAssignment(RegisterMatrix):
    def __init__(self, plan: Intervals, chance: random.Random, patience: int) -> None:
        """`patience` is how many evictions each bundle that finds no unit may set off."""
        super().__init__(plan.paid | ~plan.model.capacities.priced, chance)
        self.plan, self.network, self.patience = plan, plan.network, patience
        self.instants = plan.network.instant_count
        self.affinities_of: dict[LiveInterval, list[IntervalAffinity]] = defaultdict(list)
        for affinity in plan.affinities:
            self.affinities_of[affinity.first].append(affinity)
            self.affinities_of[affinity.second].append(affinity)
        self.with_ranges = {plan.operand_intervals[place].bank for place in plan.fixed}
        self.overlaps: list[Overlap] = []
        self.broken = False
        self.failures: list[Failure] = []
        self.forced: set[LiveInterval] = set()
        self.keep_saved_registers_in_frame()
        for bank in self.network.bank_units:
            self.name_registers(bank)
        fit_stack(self.network, plan.intervals, self.available)
        name_slots(self.network, self.merge(None))

    def keep_saved_registers_in_frame(self) -> None:
        outside = sum((1 << each.stop) - (1 << each.start) for each in self.plan.outside)
        others = ~self.plan.callee_saved
        for interval in self.plan.intervals if outside else ():
            if interval.bank and interval.allowed & others and span_of(interval, self.instants) & outside:
                interval.allowed &= others

    def merge(self, bank: str | None) -> list[Bundle]:
        intervals = (interval for interval in self.plan.intervals if interval.bank == bank)
        affinities = [
            affinity
            for affinity in self.plan.affinities
            if affinity.first.bank == bank == affinity.second.bank
        ]
        coalescer = Coalescer(intervals, affinities, self.instants, reserving=bank in self.with_ranges)
        self.overlaps += coalescer.overlaps()
        self.broken = bool(coalescer.broken)
        return coalescer.bundles

    def name_registers(self, bank: str) -> None:
        bundles = self.merge(bank)
        wanted: dict[int, float] = dict.fromkeys(units_of(self.network.bank_units[bank]), 0.0)
        for allowed in (bundle.allowed for bundle in bundles):
            for unit in units_of(allowed) if allowed != self.network.bank_units[bank] else ():
                wanted[unit] += 1 / allowed.bit_count()
        self.preferred = sorted(wanted, key=wanted.__getitem__)
        bundles.sort(
            key=lambda bundle: ((bundle.allowed & self.available).bit_count(), bundle.span & -bundle.span)
        )
        left = [bundle for bundle in bundles if not self.try_assign(bundle)]
        crowded = bank in self.plan.crowded
        if not crowded or len(left) <= MOST_EVICTING:
            left = self.evict_until_assigned(left, self.weight, self.patience)
        # Where ranges are in each other's way, no cut on pools would explain the failures.
        frozen = {each: replace(each) for each in bundles} if left and not crowded else {}
        self.failures += (
            Failure(bank, frozen[each], self.weight(each), list(frozen.values()), self.available)
            for each in (left if frozen else ())
        )
        for bundle in sorted(left, key=self.weight, reverse=True):
            if not self.try_assign(bundle):
                self.split(bundle)
        if left or self.broken:
            self.repair_affinities(bank)

    def weight(self, bundle: Bundle) -> int:
        return max(
            (affinity.weight for interval in bundle.intervals for affinity in self.affinities_of[interval]),
            default=0,
        )

    def split(self, bundle: Bundle) -> None:
        """Place a bundle that fits no unit in parts, or in a register not yet paid for if that is cheaper."""
        inside = set(bundle.intervals)
        affinities = [
            affinity
            for interval in bundle.intervals
            for affinity in self.affinities_of[interval]
            if affinity.first is interval and affinity.second in inside
        ]
        coalescer = Coalescer(bundle.intervals, affinities, self.instants, self.free_units)
        parts, broken = coalescer.bundles, coalescer.broken
        costs = self.network.prices.unit_costs
        unpaid = min(units_of(bundle.allowed & ~self.available), key=costs.__getitem__, default=None)
        unassigned = [part.intervals[0] for part in parts if not part.allowed]
        if (
            unpaid is not None
            and costs[unpaid] < sum(affinity.weight for affinity in broken) + (not affinities) * 2**62
        ):
            self.available |= 1 << unpaid
            self.assign(bundle, unpaid)
            return
        for part in parts:
            if part.allowed:
                self.try_assign(part)
                part.allowed = self._allowed(part.intervals)
        for interval in unassigned:
            self.force(interval)

    @staticmethod
    def _allowed(intervals: list[LiveInterval]) -> Mask:
        allowed = -1
        for interval in intervals:
            allowed &= interval.allowed
        return allowed

    def force(self, interval: LiveInterval) -> None:
        """Place an interval that fits no unit: in shorter intervals, on the stack, or by evicting others."""
        bundle = Bundle([interval], span_of(interval, self.instants), interval.allowed)
        if self.try_assign(bundle):
            return
        if not interval.operands and len(interval.live_ranges) == 1:
            self.cut_up(interval)
            return
        if len(interval.operands) and self.detach_onward(interval):
            self.force(interval)
            return
        options = []
        for unit in units_of(interval.allowed & self.available):
            blocking = [
                other
                for rival in self.members[unit]
                if rival.span & bundle.span
                for other in rival.intervals
                if span_of(other, self.instants) & bundle.span
            ]
            if not any(each in self.forced for each in blocking):
                options.append((sum(1 + len(each.operands) for each in blocking), unit))
        unpaid = list(units_of(interval.allowed & ~self.available))
        if not options and not unpaid:
            raise GaveUp("an instruction's operands found no registers")
        unit = min(options)[1] if options else unpaid[0]
        self.available |= 1 << unit
        self.forced.add(interval)
        evicted = [rival for rival in self.members[unit] if rival.span & bundle.span]
        for rival in evicted:
            self.unassign(rival)
        self.assign(bundle, unit)
        for rival in evicted:
            kept = [each for each in rival.intervals if each in self.forced]
            for each in kept:
                self.assign(Bundle([each], span_of(each, self.instants), each.allowed), unit)
        for rival in evicted:
            rival.intervals = [each for each in rival.intervals if each not in self.forced]
            rival.span = sum(span_of(each, self.instants) for each in rival.intervals)
            if not self.try_assign(rival):
                self.split(rival)

    def detach_onward(self, interval: LiveInterval) -> bool:
        """Leave an operand's interval only what the operand needs, and place the lane's onward part apart."""
        lane, first, last = interval.live_ranges[0] if interval.live_ranges else LiveRange(UNDEFINED, 0, 0)
        if len(interval.live_ranges) != 1 or first == last:
            return False
        onward = LiveInterval(interval.bank, interval.allowed, [interval.live_ranges[0]])
        interval.live_ranges, interval.allowed = (
            [LiveRange(lane, first, first)],
            self.network.bank_units[interval.bank or ""],
        )
        for place in interval.operands:
            interval.allowed &= self.plan.allowed_at(place)
        self.plan.intervals.append(onward)
        self.force(onward)
        return True

    def cut_up(self, interval: LiveInterval) -> None:
        """Place an interval with no operands in runs of instructions, each as long as one unit is free."""
        lane, first, last = interval.live_ranges[0]
        runs = []
        while first <= last:
            best, reach = None, first
            for unit in units_of(interval.allowed & self.available):
                ahead = self.taken[unit] >> first
                stop = first + (ahead & -ahead).bit_length() - 1 if ahead else last + 1
                stop = last + 1 if stop > last else stop - (stop - first) % 2
                if stop > reach:
                    best, reach = unit, stop
            if best is None:
                if not self.network.function.value_of[lane].bank.spillable:
                    raise GaveUp("a lane that cannot be spilled found no register")
                interval.bank, interval.allowed = None, -1
                if lane in self.network.liveness.constants:
                    interval.live_ranges = []
                return
            runs.append((best, LiveRange(lane, first, reach - 1)))
            first = reach
        for number, (unit, live_range) in enumerate(runs):
            part = LiveInterval(interval.bank, interval.allowed, [live_range]) if number else interval
            part.live_ranges = [live_range]
            self.plan.intervals += [part] if number else []
            self.assign(Bundle([part], span_of(part, self.instants), part.allowed), unit)

    def repair_affinities(self, bank: str) -> None:
        """Move whole bundles to the units of their neighbours, where that saves more than it breaks."""
        bundles = [bundle for unit in self.preferred for bundle in self.members[unit]]
        for bundle in bundles * 2:
            inside, gain = set(bundle.intervals), defaultdict[int, int](int)
            for interval in bundle.intervals:
                for affinity in self.affinities_of[interval]:
                    other = affinity.second if affinity.first is interval else affinity.first
                    if other not in inside and other.bank == bank and other.unit is not None:
                        gain[other.unit] += affinity.weight
            current = gain.get(bundle.unit, 0) if bundle.unit is not None else 0
            for unit in sorted(gain, key=gain.__getitem__, reverse=True):
                if gain[unit] > current and bundle.allowed >> unit & 1 and not self.taken[unit] & bundle.span:
                    self.unassign(bundle)
                    self.assign(bundle, unit)
                    break
