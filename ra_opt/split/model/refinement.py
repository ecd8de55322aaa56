"""Where the relaxation is made finer than it is by default. Any refinement gives a valid bound."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from ra_ir.function import Lane
from ra_ir.masks import Mask, units_of

BankInBlock = tuple[str, int]
"""A bank, by name, and a block."""


@dataclass
class InterferenceCut:
    """Follows one unit for each anchor through some lanes of a web that overlaps itself.

    In a loop that reads the old `i` after it has made the next, the two cannot have one register, though the
    edge wants them to; pools do not see that. So take a unit that holds an anchor at its block's entry,
    whichever that is, and mark where it holds a lane. A mark appears only where a unit is written, goes only
    where a copy is dropped, and is on one lane at a time. The marks of two anchors are on different units.
    """

    block: int
    on_stack: bool
    anchors: Counter[Lane] = field(default_factory=Counter)
    """Lanes that are live into that block, a join, each with how many of its copies are followed."""
    lanes: set[Lane] = field(default_factory=set)


class SwapCycleCut(NamedTuple):
    """Nothing can be written into a set of registers while each of them has the only copy of a lane.

    So two lanes that swap need a third move, and no lane moves at all where the bank is full.
    """

    bank: str
    units: Mask
    block: int
    edge: int | None


@dataclass
class NamedRegisters:
    """Tells some of a class of interchangeable registers apart, in some lanes.

    Each gets its name from an anchor: it is the register that holds that lane at that instant. Any
    allocation can be permuted so. With names that are tied to nothing, the LP would spread over them all.
    """

    within: Mask
    """Only points that tell this set apart are refined."""
    anchors: list[tuple[Lane, int]] = field(default_factory=list)
    lanes: set[Lane] = field(default_factory=set)

    def units(self, alike: Mask) -> list[Mask]:
        return [1 << unit for unit in islice(units_of(alike), len(self.anchors))]


@dataclass
class Refinement:
    coarse: bool = False
    """Whether sets other than the survivors of a call are told apart only next to where they matter."""
    true_bits: dict[Lane, int] = field(default_factory=dict)
    """For a weakened function, the bits that each narrowed lane really has."""
    restricted: bool = False
    """Whether those lanes are held to what register assignment can do. The optimum is then no bound."""
    contracted: bool = False
    """Whether lanes that only pass by are kept from moving. The optimum is then no bound either."""
    interference_cuts: dict[object, InterferenceCut] = field(default_factory=dict)
    told_apart: dict[BankInBlock, set[Mask]] = field(default_factory=lambda: defaultdict(set))
    """Where a bank is counted at every instant, with the sets that split the pools of every lane there."""
    named: dict[Mask, NamedRegisters] = field(default_factory=dict)
    """By the class of interchangeable registers."""
