"""Puts slots side by side that are loaded or stored together, so that LLVM can pair those accesses."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from ra_ir.allocation import Allocation, Edit
from ra_ir.function import Function
from ra_ir.machine import EditKind, Unit

REACH = 12
"""Accesses that are more instructions apart are seldom paired."""


def slots_in_order(function: Function, allocation: Allocation) -> list[Unit]:
    """A greedy cover by paths of the graph whose edges say how often two slots could be paired."""
    paths = {slot: [slot] for slot in sorted(allocation.slots())}
    for (one, other), _ in _affinities(function, allocation).most_common():
        first, second = paths[one], paths[other]
        if first is not second and one in (first[0], first[-1]) and other in (second[0], second[-1]):
            joined = first[:: 1 if first[-1] == one else -1] + second[:: 1 if second[0] == other else -1]
            paths |= dict.fromkeys(joined, joined)
    return list(dict.fromkeys(slot for path in paths.values() for slot in path))


def _affinities(function: Function, allocation: Allocation) -> Counter[tuple[Unit, Unit]]:
    found: Counter[tuple[Unit, Unit]] = Counter()
    for frequency, edits in _runs(function, allocation):
        accesses = [(at, each) for at, each in edits if each.kind in (EditKind.SPILL, EditKind.RELOAD)]
        for index, (at, edit) in enumerate(accesses):
            for later, other in accesses[index + 1 : index + REACH]:
                banks = {function.machine.bank_of[each.register[0]] for each in (edit, other)}
                if later - at <= REACH and edit.kind is other.kind and len(banks) == 1:
                    slots = sorted({max(each.source + each.target) for each in (edit, other)})
                    found.update(dict.fromkeys(combinations(slots, 2), frequency * (1 + REACH + at - later)))
    return found


def _runs(function: Function, allocation: Allocation) -> Iterator[tuple[int, list[tuple[int, Edit]]]]:
    """For each block and edge, its frequency, and its edits with the instructions that they precede."""
    for block, placed in zip(function.blocks, allocation.blocks):
        yield block.frequency, [(at, edit) for at, edits in enumerate(placed.before) for edit in edits]
        for edge, edits in zip(block.edges, placed.edges):
            yield edge.frequency, [(0, edit) for edit in edits]
