"""Finds facts that cannot hold together, by merging operands into rigid groups along the differences.

A group is impossible if a cycle of its differences does not add up, if its members' classes leave it no
start, if two members break an overlap rule, or if one of its registers would hold two lanes at one instant.
Each time, the reason is the shortest path between the members at fault. All fixed operands form one group.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ra_ir.analysis.loosening import loosened
from ra_ir.check.rules import separations
from ra_ir.function import UNDEFINED, Instruction, Lane
from ra_ir.machine import Bank
from ra_ir.masks import Mask
from ra_ir.wraparound import shift, wrap
from ra_opt.split.model.adjacency.stretches import OperandAt
from ra_opt.split.model.adjacency.traces import Difference, Fact, Presence
from ra_opt.split.model.network import Network

CUTS = 3
"""How many of the clashes between two groups give a cut."""
PathCut = frozenset[Fact]
"""No allocation has all of these facts."""


class Occupant(NamedTuple):
    instants: Mask
    lane: Lane
    operand: OperandAt
    fact: Presence | None


class Confinement(NamedTuple):
    """The starts that an operand can have, counted from the first unit of its bank."""

    starts: Mask
    operand: OperandAt
    fact: Presence | None


@dataclass(eq=False, slots=True)
class Group:
    """Positions and `starts` are counted from the start of its first member."""

    bank: Bank
    members: list[OperandAt]
    starts: Mask
    confinements: list[Confinement]
    occupants: dict[int, list[Occupant]] = field(default_factory=dict)
    busy: dict[int, Mask] = field(default_factory=dict)


class Operands:
    """What holds of some operands in every allocation."""

    def __init__(self, network: Network, facts: Iterable[Fact]) -> None:
        self.network = network
        self.wanted: set[OperandAt] = set()
        for fact in facts:
            self.wanted.update((fact.first, fact.second) if isinstance(fact, Difference) else (fact.operand,))
        self.bank: dict[OperandAt, Bank] = {}
        self.starts: dict[OperandAt, Mask] = {}
        self.occupants: dict[OperandAt, list[tuple[int, Occupant]]] = {}
        self.rules: dict[OperandAt, list[tuple[OperandAt, set[int]]]] = defaultdict(list)
        """For each operand, others with the distances from its start at which they may not start."""
        self.stackable: set[OperandAt] = set()
        self.ties: list[Difference] = []
        self._first_fixed: dict[Bank, OperandAt] = {}
        for number, block in enumerate(network.function.blocks):
            for index, instruction in enumerate(block.instructions):
                self._add_instruction(number, index, loosened(instruction))

    def _add_instruction(self, block: int, index: int, instruction: Instruction) -> None:
        operands, network = instruction.operands, self.network
        names = [OperandAt(block, index, position) for position in range(len(operands))]
        tied = {names[each.tied] for name, each in zip(names, operands) if each.tied is not None}
        for name, operand in zip(names, operands):
            bank = operand.cls.bank
            starts = network.operand_units(instruction, operand) >> bank.units.start
            is_fixed = starts.bit_count() == 1 and operand.stack_price is None
            if not bank.copyable or not (
                name in self.wanted or name in tied or operand.tied is not None or is_fixed
            ):
                continue
            self.bank[name], self.starts[name] = bank, starts
            self.stackable.update([] if operand.stack_price is None else [name])
            instant = 1 << network.read(block, index) + operand.is_def
            self.occupants[name] = [
                (offset, Occupant(instant, lane, name, None))
                for offset, lane in enumerate(operand.lanes)
                if operand.is_def or lane != UNDEFINED
            ]
            if operand.tied is not None and starts:
                self.ties.append(Difference(names[operand.tied], name, 0))
            if is_fixed:
                first = self._first_fixed.setdefault(bank, name)
                self.ties.append(
                    Difference(first, name, starts.bit_length() - self.starts[first].bit_length())
                )
        for one, other, or_same_start in separations(instruction):
            if names[one] in self.bank and names[other] in self.bank:
                for own, far in (one, other), (other, one):
                    overlapping = range(1 - len(operands[far].lanes), len(operands[own].lanes))
                    modulus = operands[own].cls.bank.modulus
                    banned = {wrap(each, modulus) for each in overlapping} - ({0} if or_same_start else set())
                    self.rules[names[own]].append((names[far], banned))


class Groups:
    """Takes facts one by one. One that conflicts with those before it is left out, and gives cuts."""

    def __init__(self, operands: Operands) -> None:
        self.operands = operands
        self.group: dict[OperandAt, Group] = {}
        self.position = dict.fromkeys(operands.bank, 0)
        self.cuts: list[PathCut] = []
        self._links: dict[OperandAt, list[tuple[OperandAt, Difference | None]]] = defaultdict(list)
        for name, bank in operands.bank.items():
            starts = operands.starts[name]
            group = self.group[name] = Group(bank, [name], starts, [Confinement(starts, name, None)])
            for offset, occupant in operands.occupants[name]:
                group.occupants[offset], group.busy[offset] = [occupant], occupant.instants
        for tie in operands.ties:
            self._add_difference(tie, None)
        self.cuts.clear()  # Where the operands contradict themselves, others say so.

    def add(self, fact: Fact) -> None:
        if isinstance(fact, Difference):
            self._add_difference(fact, fact)
        else:
            self._add_presence(fact)

    def _add_presence(self, fact: Presence) -> None:
        name, group = fact.operand, self.group[fact.operand]
        bank, occupant = group.bank, Occupant(fact.instants, fact.lane, name, fact)
        unit = wrap(self.position[name] + fact.offset, bank.modulus)
        own = Confinement(shift(fact.units >> bank.units.start, -fact.offset, bank.modulus), name, fact)
        starts = group.starts & shift(own.starts, -self.position[name], bank.modulus)
        rivals = _rivals(group, unit, occupant)
        if rivals:
            self._cut([name, rivals[0].operand], [fact, rivals[0].fact])
        elif not starts:
            self._cut_confinements([*group.confinements, own], {}, None)
        else:
            group.occupants.setdefault(unit, []).append(occupant)
            group.busy[unit] = group.busy.get(unit, 0) | fact.instants
            group.confinements += [own] if self.operands.starts[name] & ~own.starts else []
            group.starts = starts

    def _add_difference(self, difference: Difference, fact: Difference | None) -> None:
        first, second, units = difference
        if len(self.group[first].members) < len(self.group[second].members):
            first, second, units = second, first, -units
        large, small = self.group[first], self.group[second]
        modulus = large.bank.modulus
        by = wrap(self.position[first] + units - self.position[second], modulus)
        if large is small and by:
            self._cut([first, second], [fact])
            return
        self._links[first].append((second, fact))
        self._links[second].append((first, fact))
        if large is small:
            return
        before = len(self.cuts)
        for ends, facts in self._clashes(large, small, by):
            self._cut(ends, facts)
            if len(self.cuts) - before >= CUTS:
                break
        starts = large.starts & shift(small.starts, -by, modulus)
        if not starts:
            self._cut_confinements(large.confinements + small.confinements, {small: by}, fact)
        if len(self.cuts) > before:
            self._links[first].pop()
            self._links[second].pop()
        else:
            self._merge(large, small, by)
            large.starts = starts

    def _clashes(
        self, large: Group, small: Group, by: int
    ) -> Iterator[tuple[list[OperandAt], list[Presence | None]]]:
        modulus = large.bank.modulus
        for name in small.members:
            for other, banned in self.operands.rules.get(name, ()):
                distance = self.position[other] - self.position[name] - by
                if self.group[other] is large and wrap(distance, modulus) in banned:
                    yield [name, other], []
        seen = set()
        for position, busy in small.busy.items():
            if busy & large.busy.get(unit := wrap(position + by, modulus), 0):
                for one in small.occupants[position]:
                    for rival in _rivals(large, unit, one):
                        if (key := (one.operand, one.fact, rival.operand, rival.fact)) not in seen:
                            seen.add(key)
                            yield [one.operand, rival.operand], [one.fact, rival.fact]

    def _merge(self, large: Group, small: Group, by: int) -> None:
        modulus = large.bank.modulus
        for name in small.members:
            self.group[name], self.position[name] = large, wrap(self.position[name] + by, modulus)
        large.members += small.members
        large.confinements += small.confinements
        for position, occupants in small.occupants.items():
            large.occupants.setdefault(unit := wrap(position + by, modulus), []).extend(occupants)
            large.busy[unit] = large.busy.get(unit, 0) | small.busy[position]

    def _cut_confinements(
        self, confinements: list[Confinement], moved: dict[Group, int], fact: Difference | None
    ) -> None:
        """Find a few that leave no start: each time, the first with which the chosen ones leave none."""
        near = self._distances(fact.first if fact else confinements[-1].operand)
        ranked = sorted(confinements, key=lambda each: near[each.operand])
        origin = ranked[0].operand
        modulus = self.group[origin].bank.modulus

        def position(name: OperandAt) -> int:
            return self.position[name] + moved.get(self.group[name], 0)

        # Without a modulus, a start that is too low must not drop out of the mask.
        least = 0 if modulus else max(position(each.operand) for each in ranked)
        masks = [shift(each.starts, least - position(each.operand), modulus) for each in ranked]
        chosen, common = [], -1
        while common:
            left = common
            last = next(index for index, mask in enumerate(masks) if not (left := left & mask))
            chosen.append(ranked[last])
            common &= masks[last]
        self._cut([each.operand for each in chosen], [each.fact for each in chosen])

    def _distances(self, origin: OperandAt) -> dict[OperandAt, int]:
        return {name: rank for rank, (name, _, _) in enumerate(self._search(origin))}

    def _search(self, origin: OperandAt) -> Iterator[tuple[OperandAt, OperandAt, Difference | None]]:
        """Each member, nearest first, with the one before it and the difference between them."""
        seen, pending = set(), deque[tuple[OperandAt, OperandAt, Difference | None]]([(origin, origin, None)])
        while pending:
            if (name := (step := pending.popleft())[0]) not in seen:
                seen.add(name)
                yield step
                for other, fact in self._links[name]:
                    if other not in seen:
                        (pending.append if fact else pending.appendleft)((other, name, fact))

    def _cut(self, ends: list[OperandAt], facts: Iterable[Fact | None]) -> None:
        self.cuts.append(self.holding_together(ends, facts))

    def in_registers(self, bank: Bank) -> list[Group]:
        """The groups of a bank, less those that may be on the stack."""
        stackable = self.operands.stackable
        groups = (each for each in dict.fromkeys(self.group.values()) if each.bank == bank)
        return [each for each in groups if each.starts and not stackable.issuperset(each.members)]

    def holding_together(self, ends: list[OperandAt], facts: Iterable[Fact | None]) -> PathCut:
        """`facts`, and the differences on the shortest paths from the first of `ends` to the others."""
        found, missing, steps = set(facts), set(ends), {}
        for name, before, fact in self._search(ends[0]):
            steps[name] = before, fact
            missing.discard(name)
            if not missing:
                break
        for name in ends:
            while name != ends[0]:
                name, fact = steps[name]
                found.add(fact)
        return frozenset(each for each in found if each)


def _rivals(group: Group, unit: int, occupant: Occupant) -> list[Occupant]:
    if not group.busy.get(unit, 0) & occupant.instants:
        return []
    return [
        each
        for each in group.occupants[unit]
        if each.instants & occupant.instants and each.lane != occupant.lane
    ]
