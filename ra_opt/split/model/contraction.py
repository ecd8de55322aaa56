"""A smaller model, for allocations only, in which a lane that merely passes by stays where it is.

In a function of many blocks, three of four program points are branches and joins where nothing happens to
the lane. The segments between such points are contracted: they have no edits, and their ends share one set of
variables. A segment that runs much less often than a block at one of its ends is kept, since that is where
edits pay, as on the way into a loop or out of it.
"""

from collections.abc import Callable, Hashable

from ra_opt.solvers.components import components
from ra_opt.split.model.network import Network, ProgramPoint, Segment

COLD = 0.2
"""A segment is kept if it runs less than this share as often as a block at one of its ends."""


def contract(network: Network, kind: Callable[[ProgramPoint], Hashable]) -> dict[ProgramPoint, ProgramPoint]:
    """For each point that is merged with others, the first of them. Only points of one `kind` are merged."""
    weight, numbers = network.prices.block_weight, {point: at for at, point in enumerate(network.points)}

    def ends_if_idle(segment: Segment) -> tuple[int, int] | None:
        start, (end, *others) = segment.start, segment.ends
        if start is None or others or segment.lost or segment.weight is None or start.lane != end.lane:
            return None
        if start.requirements or end.requirements or kind(start) != kind(end):
            return None
        is_cold = segment.weight < COLD * max(weight(start.block), weight(end.block))
        return None if is_cold else (numbers[start], numbers[end])

    pairs = list(filter(None, map(ends_if_idle, network.segments)))
    labels = components(len(numbers), [each[0] for each in pairs], [each[1] for each in pairs]).tolist()
    first: dict[int, ProgramPoint] = {}
    merged = sorted({number for pair in pairs for number in pair})
    return {network.points[at]: first.setdefault(labels[at], network.points[at]) for at in merged}
