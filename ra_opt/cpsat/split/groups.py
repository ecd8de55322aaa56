"""Groups of threads that are to share one unit, and how joints merge them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ra_opt.cpsat.split.network import Mask
from ra_opt.cpsat.split.threads import Joint, Thread


@dataclass(eq=False, slots=True)
class Group:
    threads: list[Thread]
    span: int
    """A bit for each point at which it takes its unit, and for each overlap rule."""
    allowed: Mask
    unit: int | None = None


def span_of(thread: Thread, points: int) -> int:
    span = thread.quarrels << points
    for _, first, last in thread.pieces:
        span |= ((2 << last - first) - 1) << first
    return span


def coalesce(
    threads: Iterable[Thread], joints: Iterable[Joint], points: int, allowed: Callable[[Thread, int], Mask]
) -> tuple[list[Group], list[Joint]]:
    """Merge along `joints`, dearest first, while the group has a unit and does not overlap itself.

    Also return the joints that were wanted and could not be kept.
    """
    group_of = {}
    for thread in threads:
        span = span_of(thread, points)
        group_of[thread] = Group([thread], span, allowed(thread, span))
    broken = []
    for joint in sorted(joints, key=lambda each: (each.optional, -each.weight)):
        large, small = group_of[joint.first], group_of[joint.second]
        # A move that is paid for stays, but a thread on its own may join either side of it.
        if large is small or (joint.optional and len(large.threads) > 1 < len(small.threads)):
            continue
        if large.span & small.span or not large.allowed & small.allowed:
            if not joint.optional:
                broken.append(joint)
            continue
        if len(large.threads) < len(small.threads):
            large, small = small, large
        large.threads += small.threads
        large.span |= small.span
        large.allowed &= small.allowed
        for thread in small.threads:
            group_of[thread] = large
    return list(dict.fromkeys(group_of.values())), broken
