"""Ties operands to their intervals, with their classes and overlap rules."""

import random
from collections import defaultdict

from ra_ir.check.rules import separations
from ra_ir.function import UNDEFINED, Instruction, Lane, Operand
from ra_ir.machine import EditKind, Unit
from ra_opt.split.assign.intervals import IntervalAffinity, Intervals, LiveInterval, LiveRange
from ra_opt.split.assign.ranges import place_ranges
from ra_opt.split.assign.ties import choose_ties


def attach_operands(plan: Intervals, chance: random.Random | None) -> None:
    """Tie the intervals that cannot be apart, and give each operand an interval that can serve it."""
    if chance is None or (plan.optional_ties and chance.random() < 0.5):
        choose_ties(plan)
    _tie(plan)
    if plan.network.function.has_ranges:
        place_ranges(plan, chance)
    rules = 0
    for block in plan.network.order:
        for index in range(len(plan.network.function.blocks[block].instructions)):
            instruction = plan.instruction(block, index)
            conflicts: dict[tuple[int, int], int] = defaultdict(int)
            for first, second, or_same_start in separations(instruction):
                one, other = instruction.operands[first], instruction.operands[second]
                widths = len(one.lanes), len(other.lanes)
                # Two ranges are apart already, and two defs are live at once.
                if min(widths) == 1 and max(widths) > or_same_start and not (one.is_def and other.is_def):
                    for position, width in zip((first, second), widths):
                        for offset in range(or_same_start and width > 1, width):
                            conflicts[position, offset] |= 1 << rules
                    rules += 1
            _attach(plan, block, index, instruction, conflicts)


def _tie(plan: Intervals) -> None:
    merged: dict[LiveInterval, LiveInterval] = {}

    def find(interval: LiveInterval) -> LiveInterval:
        while interval in merged:
            interval = merged[interval]
        return interval

    for pair in plan.ties:
        small, large = sorted(map(find, pair), key=lambda interval: len(interval.live_ranges))
        if small is not large:
            merged[small] = large
            large.live_ranges += small.live_ranges
            large.allowed &= small.allowed
    if merged:
        plan.intervals = [interval for interval in plan.intervals if interval not in merged]
        plan.affinities = [
            each._replace(first=find(each.first), second=find(each.second)) for each in plan.affinities
        ]
        plan.permutations = [
            each._replace(intervals=list(map(find, each.intervals))) for each in plan.permutations
        ]
        plan.operand_intervals = {place: find(interval) for place, interval in plan.operand_intervals.items()}


def _attach(
    plan: Intervals, block: int, index: int, instruction: Instruction, conflicts: dict[tuple[int, int], int]
) -> None:
    instant, operands = plan.network.read(block, index), instruction.operands
    tied = {each.tied: position for position, each in enumerate(operands) if each.tied is not None}
    # Defs and their tied uses have no choice of interval, so they go first. Ranges have no choice of unit.
    order = sorted(
        range(len(operands)),
        key=lambda each: (not (operands[each].is_def or each in tied), len(operands[each].lanes) == 1),
    )
    written: set[Unit] = set()
    read_from: dict[tuple[Unit, Lane], LiveInterval] = {}
    for position in order:
        operand = operands[position]
        for offset, lane in enumerate(operand.lanes):
            place, rules = (block, index, position, offset), conflicts[position, offset]
            units, unit = plan.allowed_at(place), plan.fixed.get(place, -1)
            interval = plan.operand_intervals.get((block, index, tied.get(position, position), offset))
            if interval is None:
                on_stack = plan.is_on_stack(block, index, position) or not units
                interval = LiveInterval(None if on_stack else operand.cls.bank.name, -1, [])
                plan.intervals.append(interval)
            elif (unit, lane) in read_from:
                interval = read_from[unit, lane]
            elif not operand.is_def and position not in tied and lane != UNDEFINED:
                unfit = (interval.bank or unit >= 0) and not interval.allowed & units
                lives_on = any(first <= instant + 1 <= last for _, first, last in interval.live_ranges)
                if unfit or interval.conflicts & rules or (lives_on and unit in written):
                    interval = _duplicate(plan, interval, operand, LiveRange(lane, instant, instant), block)
            if interval.bank or unit >= 0:
                interval.allowed &= units
            if unit >= 0 and operand.is_def:
                written.add(unit)
            elif unit >= 0 and lane != UNDEFINED:
                read_from[unit, lane] = interval
            interval.conflicts |= rules
            interval.operands.append(place)
            plan.operand_intervals[place] = interval


def _duplicate(
    plan: Intervals, source: LiveInterval, operand: Operand, live_range: LiveRange, block: int
) -> LiveInterval:
    """A second copy of a lane, for an operand that `source` cannot serve."""
    prices, interval = plan.network.prices, LiveInterval(source.bank, -1, [live_range])
    plan.intervals.append(interval)
    if operand.cls.bank.copyable:
        weight = prices.move(EditKind.COPY, operand.cls.bank) * prices.block_weight(block)
        plan.affinities.append(IntervalAffinity(source, interval, weight, True))
    return interval
