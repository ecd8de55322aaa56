"""The operands whose registers are traced, and the network between them, with all other points left out.

Leaving out an operand only weakens the bound. Traces grow with the square of a lane's uses, so many are.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ra_ir.function import UNDEFINED, Lane
from ra_ir.masks import Mask
from ra_opt.split.model.network import Network, ProgramPoint, Requirement, Segment

LARGEST_WEB = 3000
"""The most that the number of a web's traced uses, times that of its branches, joins and uses, may be."""


class OperandAt(NamedTuple):
    block: int
    instruction: int
    position: int

    @classmethod
    def of(cls, requirement: Requirement) -> "OperandAt":
        return cls(requirement.block, requirement.index, requirement.position)


@dataclass(eq=False, slots=True)
class Stretch:
    """A run of segments of one weight, up to one end of the last, on which nothing happens to the lane."""

    segments: list[Segment]
    end: ProgramPoint
    instants: Mask
    """Those between its start and its end."""
    units: Mask
    """The registers that can hold the lane all the way."""

    @property
    def start(self) -> ProgramPoint | None:
        return self.segments[0].start

    @property
    def edited(self) -> list[Segment]:
        """The segments that can have edits."""
        return [each for each in self.segments if each.weight is not None]


class Stretches:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.operands: dict[ProgramPoint, list[Requirement]] = defaultdict(list)
        """The def at each point, or the uses there that are traced."""
        self.repeats: dict[OperandAt, OperandAt] = {}
        """Uses that are left out, each with an earlier one that is like it."""
        self._inward: dict[ProgramPoint, list[Stretch]] = {}
        points_in: dict[int, list[ProgramPoint]] = defaultdict(list)
        for point in network.points:
            if point.lane != UNDEFINED and point.bank.copyable:
                points_in[network.webs[point.lane]].append(point)
        with_ranges = {point.bank for point in network.points if any(map(_is_wide, point.requirements))}
        for points in points_in.values():
            # A lane in a fixed register cuts its bank in two, so that a range may find no room.
            matters = (
                _is_wide(each) or each.units.bit_count() == 1 for p in points for each in p.requirements
            )
            if points[0].bank in with_ranges and any(matters):
                self._choose_operands(points)

    def _choose_operands(self, web: list[ProgramPoint]) -> None:
        uses = [
            (point, each)
            for point in web
            for each in point.requirements
            if not point.is_def and each.operand.stack_price is None
        ]
        forks = sum(len(point.inward) > 1 or len(point.outward) > 1 for point in web)
        wide = [(point, each) for point, each in uses if _is_wide(each)]
        is_constant = web[0].lane in self.network.liveness.constants
        for chosen in map(self._without_repeats, [wide] if is_constant else [uses, wide]):
            if len(chosen) * (len(chosen) + forks) <= LARGEST_WEB:
                for point, each in chosen:
                    self.operands[point].append(each)
                self.operands.update((point, point.requirements) for point in web if point.is_def)
                return

    def _without_repeats(
        self, uses: list[tuple[ProgramPoint, Requirement]]
    ) -> list[tuple[ProgramPoint, Requirement]]:
        """Of the operands of a block that have the same lanes and class, the first and the last will do."""
        alike: dict[tuple[int, Lane, int, object], list[Requirement]] = defaultdict(list)
        for point, each in uses:
            operands = self.network.function.blocks[each.block].instructions[each.index].operands
            if all(other.tied != each.position for other in operands):
                alike[each.block, point.lane, each.offset, (each.operand.lanes, each.units)].append(each)
        repeats = {each for same in alike.values() for each in same[1:-1]}
        self.repeats |= {
            OperandAt.of(each): OperandAt.of(same[0]) for same in alike.values() for each in same[1:-1]
        }
        return [(point, each) for point, each in uses if each not in repeats]

    def inward(self, point: ProgramPoint) -> list[Stretch]:
        if point not in self._inward:
            self._inward[point] = [self._stretch(segment, point) for segment in point.inward]
        return self._inward[point]

    def _stretch(self, last: Segment, end: ProgramPoint) -> Stretch:
        segments = [last]
        while len(last.ends) == 1 and (before := self._continued_by(segments[-1])):
            segments.append(before)
        segments.reverse()
        instants = 0
        for segment in segments:
            instants |= (1 << len(segment.instants)) - 1 << segment.instants.start
            instants |= 0 if segment is last else 1 << segment.ends[0].instant
        units = self.network.bank_units[end.bank.name] & ~segments[0].lost & end.usable
        return Stretch(segments, end, instants, units)

    def _continued_by(self, segment: Segment) -> Segment | None:
        """The segment before, unless something sets the two apart."""
        point = segment.start
        if point is None or point in self.operands or point.is_def or segment.lost:
            return None
        if (
            len(point.inward) != 1
            or len(point.outward) != 1
            or point.instant == self.network.entry[point.block]
        ):
            return None
        before = point.inward[0]
        within = before.block == segment.block and before.edge is None and segment.edge is None
        is_plain = len(before.ends) == 1 and point.usable == self.network.bank_units[point.bank.name]
        return before if within and is_plain else None


def _is_wide(requirement: Requirement) -> bool:
    return len(requirement.operand.lanes) > 1
