"""Coalescing: live intervals that are to share one unit are merged into a *bundle*."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ra_ir.function import UNDEFINED, Lane
from ra_ir.masks import Mask
from ra_opt.split.assign.intervals import IntervalAffinity, LiveInterval, LiveRange
from ra_opt.split.model.network import Instant


@dataclass(eq=False, slots=True)
class Bundle:
    intervals: list[LiveInterval]
    span: int
    """A bit for each instant at which it takes its unit, and for each overlap rule."""
    allowed: Mask
    unit: int | None = None

    def can_join(self, other: "Bundle") -> bool:
        return not self.span & other.span and bool(self.allowed & other.allowed)


def span_of(interval: LiveInterval, instants: int) -> int:
    span = interval.conflicts << instants
    for _, first, last in interval.live_ranges:
        span |= ((2 << last - first) - 1) << first
    return span


class Overlap(NamedTuple):
    """A chain of affinities whose two ends are live at once, so that one affinity had to be broken."""

    ranges: list[LiveRange]
    instant: Instant
    weight: int
    on_stack: bool

    @property
    def lanes(self) -> list[Lane]:
        return [each.lane for each in self.ranges]


class Coalescer:
    """Merges along affinities, heaviest first, while a bundle has a unit and does not overlap itself."""

    def __init__(
        self,
        intervals: Iterable[LiveInterval],
        affinities: list[IntervalAffinity],
        instants: int,
        narrow: Callable[[Mask, int], Mask] = lambda allowed, _: allowed,
        reserving: bool = False,
    ) -> None:
        """`narrow` gives the units that an interval can have, from those that it allows and from its span.

        With `reserving`, no merge confines an interval to a unit that another needs at the same time.
        """
        self.affinities, self.instants = affinities, instants
        self.bundle_of: dict[LiveInterval, Bundle] = {}
        for interval in intervals:
            span = span_of(interval, instants)
            self.bundle_of[interval] = Bundle([interval], span, narrow(interval.allowed, span))
        self.reserved: dict[Mask, int] = defaultdict(int)
        """For a single unit, the instants at which some bundle can have no other."""
        for bundle in self.bundle_of.values() if reserving else ():
            if bundle.allowed > 0 and bundle.allowed.bit_count() == 1:
                self.reserved[bundle.allowed] |= bundle.span
        self.broken: list[IntervalAffinity] = []
        """The affinities that were wanted and could not be kept."""
        for affinity in sorted(affinities, key=lambda each: (each.optional, -each.weight)):
            self.merge(affinity)
        self.bundles = list(dict.fromkeys(self.bundle_of.values()))

    def merge(self, affinity: IntervalAffinity) -> None:
        large, small = self.bundle_of[affinity.first], self.bundle_of[affinity.second]
        if len(large.intervals) < len(small.intervals) or (
            len(large.intervals) == 1 and affinity.first.is_middle
        ):
            large, small = small, large
        # A move that is paid for stays, but an interval in the middle of one joins either side.
        if large is small or (
            affinity.optional and (len(small.intervals) > 1 or not small.intervals[0].is_middle)
        ):
            return
        if not (large.can_join(small) and self.reserve(large, small)):
            self.broken += [] if affinity.optional else [affinity]
            return
        large.intervals += small.intervals
        large.span |= small.span
        large.allowed &= small.allowed
        self.bundle_of.update(dict.fromkeys(small.intervals, large))

    def reserve(self, one: Bundle, other: Bundle) -> bool:
        if (unit := one.allowed & other.allowed) not in self.reserved:
            return True
        span = sum(each.span for each in (one, other) if each.allowed != unit)
        if span & self.reserved[unit]:
            return False
        self.reserved[unit] |= span
        return True

    def overlaps(self) -> Iterator[Overlap]:
        """One for each affinity that was broken for this reason."""
        neighbours: dict[LiveInterval, list[LiveInterval]] = defaultdict(list)
        for first, second, *_ in self.affinities if self.broken else ():
            if self.bundle_of[first] is self.bundle_of[second]:
                neighbours[first].append(second)
                neighbours[second].append(first)

        def path(origin: LiveInterval, span: int) -> list[LiveInterval]:
            came_from, pending = {origin: origin}, deque([origin])
            while pending:
                found = [pending.popleft()]
                if span_of(found[0], self.instants) & span:
                    while found[-1] is not origin:
                        found.append(came_from[found[-1]])
                    return found
                for other in neighbours[found[0]]:
                    if other not in came_from:
                        came_from[other] = found[0]
                        pending.append(other)
            return []

        for affinity in self.broken:
            if one := path(affinity.first, self.bundle_of[affinity.second].span):
                span = span_of(one[0], self.instants)
                if other := path(affinity.second, span):
                    both = span & span_of(other[0], self.instants)
                    ranges = (each for interval in (*one, *reversed(other)) for each in interval.live_ranges)
                    if named := [each for each in ranges if each.lane != UNDEFINED]:
                        instant = (both & -both).bit_length() - 1
                        yield Overlap(named, instant, affinity.weight, affinity.first.bank is None)
