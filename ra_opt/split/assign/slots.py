"""Stack slots for the bundles of intervals that need one."""

from collections import defaultdict

from ra_ir.errors import GaveUp
from ra_ir.function import UNDEFINED, Lane
from ra_ir.machine import STACK
from ra_opt.split.assign.bundles import Bundle
from ra_opt.split.assign.intervals import LiveRange
from ra_opt.split.model.network import Network


def name_slots(network: Network, bundles: list[Bundle]) -> None:
    """First fit. To read a slot and fill it anew in one gap may close a cycle, so it is a last resort."""
    blocks, limit = network.function.blocks, network.prices.stack_slots
    crossings = [
        1 << network.read(source, len(blocks[source].instructions)) - 1 | 1 << network.entry[edge.target]
        for source in network.order
        for edge in blocks[source].edges
    ]
    runs = _runs(
        network, sorted(bundles, key=lambda bundle: (bundle.allowed < 0, bundle.span & -bundle.span))
    )
    for spaced in True, False:
        taken: dict[int, int] = defaultdict(int)
        for run in runs if spaced else ([bundle] for each in runs for bundle in each):
            reaches = [_with_neighbours(each.span, crossings) if spaced else each.span for each in run]
            if run[0].allowed < 0:
                start = 0
                while any(taken[slot] & reach for slot, reach in enumerate(reaches, start)):
                    start += 1
            elif (start := run[0].allowed.bit_length() - 1) < 0 or taken[start] & run[0].span:
                raise GaveUp("ranges on the stack are in each other's way")
            for slot, bundle in enumerate(run, start):
                taken[slot] |= bundle.span
                for interval in bundle.intervals:
                    interval.unit = STACK + slot
        if limit is None or max(taken, default=-1) < limit:
            return
    raise GaveUp("the stack is too small")


def _runs(network: Network, bundles: list[Bundle]) -> list[list[Bundle]]:
    """The lanes of one value that are spilled together get adjacent slots, so that one move carries them."""
    value_of, runs = network.function.value_of, defaultdict[object, list[tuple[Lane, Bundle]]](list)
    for bundle in bundles:
        ranges = (each for interval in bundle.intervals for each in interval.live_ranges)
        lane, first, _ = min(ranges, key=lambda each: each.first, default=LiveRange(UNDEFINED, 0, 0))
        wide = lane != UNDEFINED and any(move.width > 1 for move in value_of[lane].bank.moves)
        runs[(value_of[lane], first) if wide and bundle.allowed < 0 else bundle].append((lane, bundle))
    return [[bundle for _, bundle in sorted(run, key=lambda each: each[0])] for run in runs.values()]


def _with_neighbours(span: int, crossings: list[int]) -> int:
    reach = span | span << 1 | span >> 1
    for ends in crossings:
        reach |= ends if span & ends else 0
    return reach
