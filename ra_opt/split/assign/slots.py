"""Stack slots for the bundles of intervals that need one."""

from collections import defaultdict
from itertools import count

from ra_ir.errors import GaveUp
from ra_ir.machine import STACK
from ra_opt.split.assign.bundles import Bundle
from ra_opt.split.model.network import Network


def name_slots(network: Network, bundles: list[Bundle]) -> None:
    """First fit. To read a slot and fill it anew in one gap may close a cycle, so it is a last resort."""
    blocks, limit = network.function.blocks, network.prices.stack_slots
    crossings = [
        1 << network.read(source, len(blocks[source].instructions)) - 1 | 1 << network.entry[edge.target]
        for source in network.order
        for edge in blocks[source].edges
    ]
    bundles = sorted(bundles, key=lambda bundle: (bundle.allowed < 0, bundle.span & -bundle.span))
    for spaced in True, False:
        taken: dict[int, int] = defaultdict(int)
        for bundle in bundles:
            reach = _with_neighbours(bundle.span, crossings) if spaced else bundle.span
            if bundle.allowed < 0:
                slot = next(each for each in count() if not taken[each] & reach)
            elif (slot := bundle.allowed.bit_length() - 1) < 0 or taken[slot] & bundle.span:
                raise GaveUp("ranges on the stack are in each other's way")
            taken[slot] |= bundle.span
            for interval in bundle.intervals:
                interval.unit = STACK + slot
        if limit is None or max(taken, default=-1) < limit:
            return
    raise GaveUp("the stack is too small")


def _with_neighbours(span: int, crossings: list[int]) -> int:
    reach = span | span << 1 | span >> 1
    for ends in crossings:
        reach |= ends if span & ends else 0
    return reach
