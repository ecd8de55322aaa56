"""What gets a home in the `graph` space: pieces of values, and constants where they are hoisted to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ra_ir.analysis.flow import Flow
from ra_ir.analysis.liveness import Liveness, defined_lanes, used_lanes
from ra_ir.errors import GaveUp
from ra_ir.function import UNDEFINED, Function, Lane
from ra_ir.machine import Bank, Unit


def usable_starts(function: Function, bank: Bank, width: int) -> tuple[Unit, ...]:
    """Where a home may start, in the order of the bank's largest class of that width."""
    classes = (cls for cls in function.machine.classes if cls.bank == bank and cls.width == width)
    preferred = max((cls.starts for cls in classes), key=len, default=())
    starts = dict.fromkeys((*preferred, *bank.starts(width)))
    return tuple(start for start in starts if function.unusable.isdisjoint(bank.location(start, width)))


def cut_pieces(function: Function) -> list[range]:
    """The lanes of each value, cut at every boundary of an operand or argument. Constants are left out."""
    cuts = {lane for value in function.values for lane in (value.lanes.start, value.lanes.stop)}
    for block in function.blocks:
        cuts.update(_boundaries(block.parameters))
        for instruction in block.instructions:
            for operand in instruction.operands:
                cuts.update(_boundaries(operand.lanes))
        for edge in block.edges:
            cuts.update(_boundaries(edge.arguments))
    pieces = (range(start, stop) for start, stop in pairwise(sorted(cuts)))
    return [piece for piece in pieces if function.value_of[piece.start].remat is None]


def _boundaries(lanes: Sequence[Lane]) -> Iterator[Lane]:
    for index, lane in enumerate(lanes):
        if lane != UNDEFINED:
            if lane == 0 or index == 0 or lanes[index - 1] != lane - 1:
                yield lane
            if index + 1 == len(lanes) or lanes[index + 1] != lane + 1:
                yield lane + 1


@dataclass(frozen=True)
class ConstantHome:
    """A constant has one home for all the uses that share a coldest dominator, and is made there."""

    constant: Lane
    block: int
    index: int
    """The instruction before which it is materialised, unless its start is `NOWHERE`."""
    users: frozenset[int]
    """The blocks whose instructions and edges take the constant from this home."""
    may_remat: bool
    """False where materialising it at some use would destroy a live flag."""
    needless: bool
    """Whether only the next instruction, or a removable block's edge, uses it. A home then saves nothing."""


def place_constants(function: Function, liveness: Liveness) -> list[ConstantHome]:
    flow = Flow(function)
    coldest = {0: 0}
    for block in flow.order[1:]:
        above = coldest[flow.dominator[block]]
        # Hoisting lengthens a range, so it has to gain more than the rounding of frequencies.
        gains = 10 * function.blocks[above].frequency < 9 * function.blocks[block].frequency
        coldest[block] = above if gains else block

    flags = _Flags(function, liveness)
    uses: dict[tuple[Lane, int], list[tuple[int, int]]] = defaultdict(list)
    blocked = set()
    for number, block_ in enumerate(function.blocks):
        site, end = coldest[number], len(block_.instructions)
        for index, instruction in enumerate(block_.instructions):
            for lane in sorted(liveness.constants.intersection(used_lanes(instruction))):
                uses[lane, site].append((number, index))
                if flags.block(lane, number, index):
                    blocked.add((lane, site))
        for edge in block_.edges:
            for lane in sorted(liveness.constants.intersection(edge.arguments)):
                uses[lane, site].append((number, end))
                # The copies of an edge that cannot be split come before the terminator.
                if flags.block(lane, number, end - 1) or flags.block(lane, number, end):
                    blocked.add((lane, site))

    homes = []
    for (lane, site), places in uses.items():
        block, last = site, len(function.blocks[site].instructions) - 1
        index = min([last, *(index for number, index in places if number == site)])
        while flags.block(lane, block, index):
            if (block, index) == (0, 1):
                raise GaveUp(f"a flag is live wherever {function.spell_lane(lane)} could be materialised")
            block = block if index else flow.dominator[block]
            index = (index or len(function.blocks[block].instructions)) - 1
        users = frozenset(number for number, _ in places)
        may_remat = (lane, site) not in blocked
        on_edge = may_remat and function.is_removable(block) and places == [(block, index + 1)]
        homes.append(
            ConstantHome(lane, block, index, users, may_remat, on_edge or places == [(block, index)])
        )
    return homes


class _Flags:
    """Where a flag is live, and so where a constant that clobbers it cannot be made."""

    def __init__(self, function: Function, liveness: Liveness) -> None:
        self.function = function
        self.live: dict[tuple[int, int], set[int]] = {}
        if any(value.remat and value.remat.clobbers for value in function.values):
            flags = {lane for lane, value in enumerate(function.value_of) if not value.bank.moves}
            for number, block in enumerate(function.blocks):
                if live := liveness.live_out[number] & flags:
                    self.live[number, len(block.instructions)] = flag_units(function, live)
                for index in reversed(range(len(block.instructions))):
                    if live:
                        live.difference_update(defined_lanes(block.instructions[index]))
                    live |= flags.intersection(used_lanes(block.instructions[index]))
                    if live:
                        self.live[number, index] = flag_units(function, live)

    def block(self, constant: Lane, block: int, index: int) -> bool:
        remat = self.function.value_of[constant].remat
        return remat is not None and not remat.clobbers.isdisjoint(self.live.get((block, index), ()))


def flag_units(function: Function, lanes: Iterable[Lane]) -> set[int]:
    """The first unit of each bank without moves that holds one of `lanes`."""
    banks = (function.value_of[lane].bank for lane in lanes)
    return {bank.units.start for bank in banks if not bank.moves}
