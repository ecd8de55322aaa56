"""Chooses where each range operand starts, so that all else can be assigned one unit at a time.

An operand binds the intervals of its lanes to adjacent units, and an affinity asks two intervals for the same
unit. Together they make *rigid groups*, whose members lie at fixed offsets from each other. Groups are merged
along affinities, those that agree on the most weight first, and are then placed, the largest first, where
they overlap least. An affinity that is left out, or an overlap, becomes a copy of just the lanes concerned.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from ra_ir.analysis.feasibility import OperandPlacer
from ra_ir.check.rules import separations
from ra_ir.errors import GaveUp
from ra_ir.function import Instruction
from ra_ir.machine import STACK, Bank, Unit
from ra_ir.masks import Mask, mask_of, units_of
from ra_ir.wraparound import shift, wrap
from ra_opt.split.assign.bundles import Bundle, Coalescer
from ra_opt.split.assign.intervals import Intervals
from ra_opt.split.model.pools import NARROW

OperandAt = tuple[int, int, int]
"""By block, instruction and position."""
Member = Bundle | OperandAt


@dataclass(eq=False, slots=True)
class _Group:
    members: list[Member]
    starts: Mask
    """Where the member at offset 0 may be."""
    rows: dict[int, int] = field(default_factory=dict)
    """For each offset, the instants at which it is taken."""
    operands: list[OperandAt] = field(default_factory=list)


def place_ranges(plan: Intervals, chance: random.Random | None) -> None:
    """Fill in `plan.fixed`, and say in `plan.crowded` which banks had no room for their groups."""
    network, function = plan.network, plan.network.function
    instructions = {
        (block, index): instruction
        for block in network.order
        for index, instruction in enumerate(function.blocks[block].instructions)
        if any(len(each.lanes) > 1 for each in instruction.operands)
    }
    by_bank: dict[Bank | None, dict[OperandAt, Instruction]] = defaultdict(dict)
    for site, instruction in instructions.items():
        for position, operand in enumerate(instruction.operands):
            bank = None if plan.is_on_stack(*site, position) else operand.cls.bank
            by_bank[bank][*site, position] = instruction
    for bank, operands in by_bank.items():
        if any(len(each.operands[at[2]].lanes) > 1 for at, each in operands.items()):
            _Groups(plan, bank, operands, chance).fix_operands()


class _Groups:
    """Those of one bank, or of the stack. Positions count from its first unit."""

    def __init__(
        self,
        plan: Intervals,
        bank: Bank | None,
        instructions: dict[OperandAt, Instruction],
        chance: random.Random | None,
    ) -> None:
        self.plan, self.function, self.chance = plan, plan.network.function, chance
        self.instructions = instructions
        self.name = bank.name if bank else None
        self.modulus = bank.modulus if bank else 0
        self.width = {at: len(each.operands[at[2]].lanes) for at, each in instructions.items()}
        slots = plan.network.prices.stack_slots
        self.units = (
            bank.units
            if bank
            else range(STACK, STACK + (sum(self.width.values()) if slots is None else slots))
        )
        self.apart: dict[OperandAt, list[tuple[OperandAt, bool]]] = defaultdict(list)
        self.group: dict[Member, _Group] = {}
        self.offset: dict[Member, int] = defaultdict(int)
        self.taken = [0] * len(self.units)
        self.start: dict[OperandAt, int] = {}
        if bank and all(at in plan.starts for at, width in self.width.items() if width > 1):
            self.start = {at: plan.starts[at] - self.units.start for at in self.width if at in plan.starts}
            for at, start in plan.starts.items():
                operand = self.function.blocks[at[0]].instructions[at[1]].operands[at[2]]
                if (
                    len(operand.lanes) == 1
                    and operand.cls.bank == bank
                    and at not in self.width
                    and at[:2] not in plan.taken
                ):
                    plan.fixed[*at, 0] = start
        else:
            self.merge_groups()
            self.place_groups()

    def starts(self, at: OperandAt) -> list[Unit]:
        instruction = self.instructions[at]
        if self.name is None:
            return list(self.units[: max(0, len(self.units) - self.width[at] + 1)])
        return list(self.function.starts(instruction.operands[at[2]].cls))

    def merge_groups(self) -> None:
        plan, everywhere = self.plan, (1 << len(self.units)) - 1
        lanes = [
            (at, offset, plan.operand_intervals[*at, offset])
            for at, width in self.width.items()
            for offset in range(width)
            if (*at, offset) in plan.operand_intervals
        ]
        # Each bundle ends before it reaches a further range, so that the lanes of that can vote.
        in_range = {interval for at, _, interval in lanes if self.width[at] > 1}
        affinities = [each for each in plan.affinities if each.first.bank == self.name == each.second.bank]
        bundle_of = Coalescer(
            (each for each in plan.intervals if each.bank == self.name),
            [each for each in affinities if each.second not in in_range],
            plan.network.instant_count,
        ).bundle_of
        for bundle in bundle_of.values():
            starts = bundle.allowed >> self.units.start if self.name else -1
            self.group[bundle] = _Group([bundle], starts & everywhere, {0: bundle.span})
        masks: dict[object, Mask] = {}
        for at, instruction in self.instructions.items():
            if (cls := instruction.operands[at[2]].cls) not in masks:
                masks[cls] = mask_of(each - self.units.start for each in self.starts(at))
            self.group[at] = _Group([at], masks[cls], operands=[at])
        for site, instruction in {at[:2]: each for at, each in self.instructions.items()}.items():
            for first, second, or_same_start in separations(instruction):
                if (one := (*site, first)) in self.width and (other := (*site, second)) in self.width:
                    self.apart[one].append((other, or_same_start))
                    self.apart[other].append((one, or_same_start))
        for at, instruction in self.instructions.items():
            if (tied := instruction.operands[at[2]].tied) is not None:
                self.merge(at, (at[0], at[1], tied), 0)
        for at, offset, interval in lanes:
            if interval in bundle_of:
                self.merge(at, bundle_of[interval], offset)
        votes: Counter[tuple[Member, Member, int]] = Counter()
        for each in affinities:
            if not each.optional:
                votes[self.relation(bundle_of[each.first], bundle_of[each.second])] += 1 + each.weight
        noise = self.chance.random if self.chance else lambda: 0
        for relation in sorted(votes, key=lambda each: -votes[each] * (1 + noise())):
            if not self.merge(*relation):
                plan.crowded.add(self.name)

    def relation(self, first: Member, second: Member) -> tuple[Member, Member, int]:
        """What it means for their groups that two members have the same unit."""
        one, other = self.group[first].members[0], self.group[second].members[0]
        return one, other, wrap(self.offset[first] - self.offset[second], self.modulus)

    def merge(self, first: Member, second: Member, distance: int) -> bool:
        """Put `second` at `distance` above `first`, if their groups then fit together."""
        large, small = self.group[first], self.group[second]
        distance += self.offset[first] - self.offset[second]
        if large is small:
            return wrap(distance, self.modulus) == 0
        if len(large.members) < len(small.members):
            large, small, distance = small, large, -distance
        starts = large.starts & shift(small.starts, -distance, self.modulus)
        rows = {wrap(offset + distance, self.modulus): span for offset, span in small.rows.items()}
        if not starts or any(span & large.rows.get(offset, 0) for offset, span in rows.items()):
            return False
        for at in small.operands:
            for other, or_same_start in self.apart[at]:
                if self.group[other] is large:
                    difference = wrap(self.offset[at] + distance - self.offset[other], self.modulus)
                    if difference in self.clashes(at, other, or_same_start):
                        return False
        large.starts = starts
        large.members += small.members
        large.operands += small.operands
        for offset, span in rows.items():
            large.rows[offset] = large.rows.get(offset, 0) | span
        for member in small.members:
            self.group[member] = large
            self.offset[member] += distance
        return True

    def clashes(self, at: OperandAt, other: OperandAt, or_same_start: bool) -> list[int]:
        """The distances above `other` at which an operand breaks their overlap rule."""
        overlapping = range(1 - self.width[at], self.width[other])
        return [wrap(each, self.modulus) for each in overlapping if each or not or_same_start]

    def place_groups(self) -> None:
        """Groups without a range are left to the colouring, but those with few units are made room for."""
        few = NARROW if len(self.units) > 2 * NARROW else 1
        groups = [
            each
            for each in dict.fromkeys(self.group.values())
            if each.starts and (each.operands or each.starts.bit_count() <= few)
        ]
        noise = self.chance.random if self.chance else lambda: 0
        groups.sort(
            key=lambda each: (
                each.starts.bit_count() > 1,
                -sum(map(int.bit_count, each.rows.values())) * (1 + noise()) / each.starts.bit_count(),
            )
        )
        costs, paid = self.plan.network.prices.unit_costs, self.plan.paid
        unpaid = {unit - self.units.start for unit in costs if not paid >> unit & 1}
        for group in groups:
            overlap, start = min(self.overlaps(group, unpaid))
            if overlap >= 1:
                self.plan.crowded.add(self.name)
            for offset, span in group.rows.items():
                self.taken[wrap(start + offset, self.modulus)] |= span
            for at in group.operands:
                self.start[at] = wrap(start + self.offset[at], self.modulus)

    def overlaps(self, group: _Group, unpaid: set[int]) -> Iterator[tuple[float, int]]:
        """For each start, about how many lanes would have to make way, and a fraction to break ties."""
        whole = reduce(or_, group.rows.values(), 0)
        first = max(0, (whole & -whole).bit_length() - 1)
        rows, window = [(offset, span >> first) for offset, span in group.rows.items()], whole >> first
        taken = [-1 if unit in unpaid else span >> first & window for unit, span in enumerate(self.taken)]
        broken: Counter[int] = Counter()
        for at in group.operands:
            for other, or_same_start in self.apart[at]:
                for distance in self.clashes(at, other, or_same_start) if other in self.start else ():
                    broken[wrap(self.start[other] + distance - self.offset[at], self.modulus)] += self.width[
                        at
                    ]
        for start in units_of(group.starts):
            lanes = sum([1 for offset, span in rows if taken[(start + offset) % len(taken)] & span])
            yield lanes + broken[start] + (self.chance.random() if self.chance else 0), start
            if not (lanes or broken[start] or self.chance):
                return

    def fix_operands(self) -> None:
        """Give each range the start of its group, or the nearest one that its instruction allows."""
        sites: dict[tuple[int, int], list[OperandAt]] = defaultdict(list)
        for at in self.instructions:
            sites[at[:2]].append(at)
        for site, operands in sites.items():
            instruction, choices = self.instructions[operands[0]], {}
            for at in operands:
                wish = self.units.start + self.start.get(at, 0)
                choices[at[2]] = sorted(self.starts(at), key=lambda each: abs(each - wish))
            widest = sorted(choices, key=lambda each: (len(choices[each]) > 2, -self.width[*site, each]))
            for order in (widest, sorted(choices, key=lambda each: len(choices[each]))):
                placer = OperandPlacer(instruction, {each: choices[each] for each in order})
                if locations := placer.place():
                    break
                choices = {at[2]: self.starts(at) for at in operands}
            else:
                raise GaveUp("an instruction's ranges found no units")
            for position, location in locations.items():
                for offset, unit in (
                    enumerate(location) if len(location) > 1 or (*site, position) in self.plan.starts else ()
                ):
                    self.plan.fixed[*site, position, offset] = unit
                    self.plan.paid |= 1 << unit if unit < STACK else 0
