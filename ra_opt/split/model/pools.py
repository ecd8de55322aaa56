"""Pools: the sets of registers that the model tells apart at each point.

A variable for every register would drown the solver in symmetry. A point tells apart only what matters nearby
in its web: a fixed register, a narrow class, and the registers that survive a clobber. Any choice of pools
gives a valid bound; this one makes it tight for most functions.
"""

from collections import defaultdict
from functools import cache

from ra_ir.masks import Mask
from ra_opt.split.model.network import Network, ProgramPoint, Segment
from ra_opt.split.model.refinement import Refinement

NARROW = 8
"""A class of more registers is left to the assignment, which seldom has trouble with one."""


class Pools:
    def __init__(self, network: Network, refinement: Refinement) -> None:
        self.network = network
        seeds: dict[Mask, list[ProgramPoint]] = defaultdict(list)
        survivors: set[Mask] = set()
        for point in network.points:
            whole = network.bank_units[point.bank.name]
            for requirement in point.requirements:
                for units in requirement.units, *requirement.narrower:
                    if units != whole and 0 < units.bit_count() <= NARROW:
                        seeds[units].append(point)
            if not point.is_def and 0 != point.usable != whole:
                seeds[point.usable].append(point)
                survivors.update([point.usable] if (whole & ~point.usable).bit_count() > 2 else [])
            for segment in point.outward:
                if segment.lost and whole & ~segment.lost:
                    seeds[whole & ~segment.lost].append(point)
        told_apart: dict[ProgramPoint, list[Mask]] = defaultdict(list)
        for units in sorted(seeds):
            for point in self._spread(units, seeds[units], far=not refinement.coarse or units in survivors):
                told_apart[point].append(units)
        refined = {place: sorted(sets) for place, sets in refinement.told_apart.items() if sets}
        for point in network.points if refined else ():
            told_apart[point] += refined.get((point.bank.name, point.block), ())
        parts = [partition(network.bank_units[bank], tuple(sets)) for (bank, _), sets in refined.items()]
        for alike, named in refinement.named.items():
            sets = [named.within, alike, *named.units(alike)]
            parts.append(partition(named.within, tuple(sets)))
            anchors = {network.point_at(*each) for each in named.anchors}
            for point in (each for lane in named.lanes for each in network.points_of[lane]):
                own = partition(point.usable, tuple(told_apart.get(point, ())))
                if point in anchors or all(each & named.within in (0, each) for each in own):
                    told_apart[point] += sets
        self.counted: list[Mask] = sorted(set(seeds).union(*parts))
        """The sets, short of whole banks, that have capacity constraints."""
        self.at = {each: partition(each.usable, tuple(told_apart.get(each, ()))) for each in network.points}

    def _spread(self, units: Mask, seeds: list[ProgramPoint], far: bool) -> set[ProgramPoint]:
        """The points that a register of `units` can connect to a seed without an edit.

        Unless it goes `far`, it stops one block away from the seeds.
        """
        found, pending, home = set(seeds), list(seeds), {(each.lane, each.block) for each in seeds}
        is_close = self.network.is_close
        while pending:
            point = pending.pop()
            if not point.usable & units:
                continue
            inward = (each for each in point.inward if units & ~each.lost and is_close(each, point))
            near = [each.start for each in inward if each.start]
            for segment in point.outward:
                if units & ~segment.lost:
                    # A constant feeds many webs, which have nothing else to do with each other.
                    ends = segment.ends if not self._is_constant(segment) else _same_lane(segment)
                    near += (end for end in ends if is_close(segment, end)) if segment.optional else ends
            if not far and (point.lane, point.block) not in home:
                near = [each for each in near if each.block == point.block]
            pending += (each for each in near if each not in found)
            found.update(near)
        return found

    def _is_constant(self, segment: Segment) -> bool:
        return segment.lane in self.network.liveness.constants


def _same_lane(segment: Segment) -> list[ProgramPoint]:
    return [end for end in segment.ends if end.lane == segment.lane]


@cache
def partition(usable: Mask, sets: tuple[Mask, ...]) -> tuple[Mask, ...]:
    parts = [usable] if usable else []
    for units in sets:
        parts = [piece for part in parts for piece in (part & units, part & ~units) if piece]
    return tuple(parts)
