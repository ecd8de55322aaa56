"""Makes live intervals fit a bounded stack, which the relaxation does not count.

A solution keeps a lane in its slot from its spill to its last reload. Where that takes more slots than there
are, some lanes give up theirs for a while: those that are in a register anyway, and those for which one is
free. The emitter adds the reloads and spills that follow from that.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ra_ir.function import UNDEFINED, Lane
from ra_ir.machine import WHOLE, Bank, EditKind, Unit
from ra_ir.masks import Mask, units_of
from ra_opt.solvers.matrix import Integers
from ra_opt.split.assign.bundles import span_of
from ra_opt.split.assign.intervals import LiveInterval, LiveRange
from ra_opt.split.model.network import Instant, Network


class _Leave(NamedTuple):
    """A time for which a lane leaves its slot."""

    price: float
    """For each instruction at which that is of use."""
    interval: LiveInterval
    live_range: LiveRange
    instants: range
    unit: Unit | None
    """The register that it needs for that time, unless it has one."""


def fit_stack(network: Network, intervals: list[LiveInterval], available: Mask) -> None:
    """Change `intervals`, whose registers are assigned, as far as that can be done within blocks.

    One slot is kept spare where it can be, since a parallel copy may need it.
    """
    if not (limit := network.prices.stack_slots):
        return
    slots = [each for each in intervals if each.bank is None]
    change = np.zeros(network.instant_count + 1, int)
    for _, first, last in (live_range for each in slots for live_range in each.live_ranges):
        change[first] += 1
        change[last + 1] -= 1
    if (filled := np.cumsum(change)).max() > limit - (limit > 4):
        _Overflow(network, intervals, available).relieve(filled - limit + (limit > 4))


class _Overflow:
    def __init__(self, network: Network, intervals: list[LiveInterval], available: Mask) -> None:
        self.network, self.intervals, self.available = network, intervals, available
        self.slots = [
            each for each in intervals if each.bank is None and not each.operands and each.allowed < 0
        ]
        self.taken: dict[Unit, int] = defaultdict(int)
        """For each register, the instants at which it is not free."""
        self.resident: dict[Lane, int] = defaultdict(int)
        self.left: dict[tuple[Lane, Instant], Unit] = {}
        """The register that a lane leaves after an instant."""
        for interval in intervals:
            if interval.bank is not None and interval.unit is not None:
                self.taken[interval.unit] |= span_of(interval, network.instant_count)
                for lane, first, last in interval.live_ranges:
                    self.resident[lane] |= (2 << last) - (1 << first)
                    self.left[lane, last] = interval.unit
        for block in network.order:
            for index, instruction in enumerate(network.function.blocks[block].instructions):
                for unit in instruction.destroys(WHOLE):
                    self.taken[unit] |= 2 << network.read(block, index)

    def relieve(self, excess: Integers) -> None:
        for block in self.network.order:
            size = len(self.network.function.blocks[block].instructions)
            # A lane stays as it is at the borders of its block.
            inner = range(self.network.read(block, 0), self.network.read(block, size - 1))
            for read in inner[::2]:
                if excess[read : read + 2].max() <= 0:
                    continue
                slots = [
                    (interval, each)
                    for interval in self.slots
                    for each in interval.live_ranges
                    if each.first <= read < each.last and each.lane != UNDEFINED
                ]
                while excess[read : read + 2].max() > 0:
                    leave = min(
                        self.leaves(slots, read, inner, excess), key=lambda each: each.price, default=None
                    )
                    if leave is None:
                        break
                    self.take(leave)
                    slots.remove((leave.interval, leave.live_range))
                    excess[leave.instants.start : leave.instants.stop] -= 1

    def leaves(
        self, slots: list[tuple[LiveInterval, LiveRange]], read: Instant, inner: range, excess: Integers
    ) -> Iterator[_Leave]:
        prices, roomiest = self.network.prices, dict[Bank, tuple[range, Unit | None]]()
        for interval, (lane, first, last) in slots:
            bank, unit = self.network.function.value_of[lane].bank, None
            instants = _run(~self.resident[lane], read, inner)
            if not instants and (unit := self.left.get((lane, read))) is not None:
                instants = _run(self.taken[unit] & ~(1 << read), read, inner)
            if not instants:
                if bank not in roomiest:
                    units = units_of(self.network.bank_units[bank.name] & self.available)
                    runs = ((_run(self.taken[each], read, inner), each) for each in units)
                    roomiest[bank] = max(runs, key=lambda each: each[0].stop, default=(range(0), None))
                instants, unit = roomiest[bank]
            if instants:
                instants = range(read, min(instants.stop, last + 1))
                price = 0.01 + prices.move(EditKind.SPILL, bank) * (
                    first < instants.start and instants.stop <= last
                )
                if unit not in (None, self.left.get((lane, read))):
                    price += prices.move(EditKind.RELOAD if price > 0.01 else EditKind.COPY, bank)
                useful = np.count_nonzero(excess[read : instants.stop] > 0)
                yield _Leave(price / useful, interval, LiveRange(lane, first, last), instants, unit)

    def take(self, leave: _Leave) -> None:
        (lane, first, last), instants = leave.live_range, leave.instants
        leave.interval.live_ranges.remove(leave.live_range)
        if first < instants.start:
            leave.interval.live_ranges.append(LiveRange(lane, first, instants.start - 1))
        if instants.stop <= last:
            # The rest may have another slot.
            self.slots.append(LiveInterval(None, -1, [LiveRange(lane, instants.stop, last)]))
            self.intervals.append(self.slots[-1])
        if leave.unit is not None:
            bank, span = (
                self.network.function.value_of[lane].bank,
                (1 << instants.stop) - (1 << instants.start),
            )
            stays = self.left.get((lane, instants.start)) == leave.unit
            held = [LiveRange(lane, instants.start + stays, instants.stop - 1)]
            self.intervals.append(LiveInterval(bank.name, -1, held, unit=leave.unit))
            self.taken[leave.unit] |= span
            self.resident[lane] |= span


def _run(blocked: int, read: Instant, within: range) -> range:
    """The whole instructions from the one at `read` on that have no instant in `blocked`."""
    ahead = blocked >> read | 1 << within.stop - read
    return range(read, read + ((ahead & -ahead).bit_length() - 1) // 2 * 2)
