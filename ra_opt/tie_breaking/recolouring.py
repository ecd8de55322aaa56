"""Local search over the registers of an allocation's webs, for short encodings and each class's own order.

A move puts one web, alone or with those that gain by sharing its register, in another register. The webs in
its way go to free registers, or change places with it along a Kempe chain. No move writes a callee-saved
register that was not written before, or names one outside the frame.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from ra_ir.allocation import Allocation, Edit
from ra_ir.cost import Prices, written_units
from ra_ir.encodings import Encodings, ShortEncoding
from ra_ir.function import Instruction
from ra_ir.machine import EditKind, Unit
from ra_ir.masks import Mask, mask_of, units_of
from ra_ir.targets import encodings_for
from ra_opt.tie_breaking.webs import Web, Webs

Move = dict[Web, Unit]

BYTE = 12
"""The score of a byte that is saved. A register that is right for an encoding not yet reached scores less."""
COPY = 100 * BYTE
"""Of a copy that is dropped. That never raises the cost, and usually lowers it."""
LONGEST_CHAIN = 24
ROUNDS = 4
WORK_PER_WEB = 80
"""How many webs and preferences may be looked at, on average, for the moves that have others in their way."""


class Preference(NamedTuple):
    """A `ShortEncoding` in terms of webs, or a copy whose ends would like one register."""

    within: tuple[tuple[Web, Mask], ...]
    same: tuple[Web, Web] | None


def recolour(prices: Prices, allocation: Allocation) -> Allocation:
    search = _Search(prices, Webs(prices.function, allocation), encodings_for(prices.function))
    search.permute()
    search.shorten(displacing=False)
    for _ in range(ROUNDS):
        if not search.shorten():
            break
    search.follow_class_order()
    return search.webs.renamed(search.unit)


def coalesce(prices: Prices, allocation: Allocation) -> Allocation:
    """Only drop copies, which takes less time."""
    search = _Search(prices, Webs(prices.function, allocation), Encodings(prices.function))
    search.shorten()
    return search.webs.renamed(search.unit)


class _Search:
    def __init__(self, prices: Prices, webs: Webs, encodings: Encodings) -> None:
        self.webs, self.unit, self.conflicts, self.allowed = (
            webs,
            list(webs.unit),
            webs.conflicts,
            webs.allowed,
        )
        self.function, self.unit_costs = prices.function, prices.unit_costs
        self.work_left = WORK_PER_WEB * max(len(webs.conflicts), 200)
        self.members: dict[Unit, set[Web]] = defaultdict(set)
        for web in webs.conflicts:
            self.members[self.unit[web]].add(web)
        written = written_units(self.function, webs.allocation)
        if frame := prices.frame:
            self._keep_frame(frame.placement(frame.uses(webs.allocation), written).blocks)
        self.movable = [web for web in webs.conflicts if not webs.is_pinned(web)]
        self.unwritten = mask_of(self.unit_costs.keys() - written)
        """The registers that it would cost something to start using."""
        weights = self._preferences(encodings)
        self.preferences = [(*each, weight) for each, weight in weights.items()]
        self.involving: dict[Web, set[int]] = defaultdict(set)
        self.partners: dict[Web, set[Web]] = defaultdict(set)
        for index, (within, same) in enumerate(weights):
            for web in (*dict(within), *(same or ())):
                self.involving[web].add(index)
            for web in same or ():
                self.partners[web].update(same or ())
        self.scores = list(map(self._score, range(len(weights))))

    def _keep_frame(self, inside: frozenset[int]) -> None:
        """Keep the webs that are named outside these blocks out of callee-saved registers."""
        unsaved = ~mask_of(self.function.machine.callee_saved)
        for segment, step in self.webs.steps():
            ends = {segment.block, *(() if segment.edge is None else segment.successors)}
            for web in () if ends <= inside else self.webs.of(step):
                if web is not None:
                    self.allowed[web] &= unsaved | 1 << self.unit[web]

    def _preferences(self, encodings: Encodings) -> Counter[Preference]:
        weights = Counter[Preference]()
        read: dict[Web | None, int] = {}
        """How many bits instructions read of each web. A move is likely to be cut to that."""
        for _, step in self.webs.steps():
            if isinstance(step.what, Instruction):
                for web, operand in zip(self.webs.of(step), step.what.operands):
                    read[web] = 0 if web is None else max(read.get(web, 0), operand.cls.bits)
        for _, step in self.webs.steps():
            webs = self.webs.of(step)
            found: Iterable[ShortEncoding] = ()
            if isinstance(step.what, Edit):
                bits = max(read.get(each, 0) for each in webs) or step.what.bits
                found = [*encodings.of_edit(replace(step.what, bits=bits))]
                if step.what.kind is EditKind.COPY:
                    found.append(ShortEncoding(COPY // BYTE, (), (0, 1)))
            elif step.what:
                found = encodings.of_instruction(step.what)
            for saving, within, same in found:
                named = {(web, mask) for at, mask in within if (web := webs[at]) is not None}
                one, other = (webs[same[0]], webs[same[1]]) if same else (0, 0)
                if one is None or other is None or other in self.conflicts.get(one, ()):
                    continue
                if all(self.allowed[web] & mask for web, mask in named) and (named or one != other):
                    pair = (one, other) if one != other else None
                    weights[Preference(tuple(sorted(named)), pair)] += saving
        return weights

    def _score(self, index: int) -> int:
        (within, same, weight), unit = self.preferences[index], self.unit
        met = 0
        for web, mask in within:
            met += mask >> unit[web] & 1
        is_same = same is not None and unit[same[0]] == unit[same[1]]
        return weight * (BYTE if met == len(within) and (is_same or not same) else met + is_same)

    def _gain(self, move: Move) -> int:
        unit, before = self.unit, {web: self.unit[web] for web in move}
        for web, new in move.items():
            unit[web] = new
        touched = set[int]().union(*(self.involving[web] for web in move))
        self.work_left -= len(touched)
        gain = sum([self._score(index) - self.scores[index] for index in touched])
        for web, old in before.items():
            unit[web] = old
        return gain

    def _make(self, move: Move) -> None:
        for web, new in move.items():
            self.members[self.unit[web]].remove(web)
            self.members[new].add(web)
            self.unit[web] = new
        for index in set[int]().union(*(self.involving[web] for web in move)):
            self.scores[index] = self._score(index)

    def permute(self) -> None:
        """Exchange callee-saved registers whole, which alone can bring in one that was not written."""
        machine, costs = self.function.machine, self.unit_costs
        for one, other in combinations(sorted(costs.keys() & machine.callee_saved), 2):
            if (machine.bank_of[one], costs[one]) != (machine.bank_of[other], costs[other]):
                continue
            move = dict.fromkeys(self.members[one], other) | dict.fromkeys(self.members[other], one)
            if move and all(self.allowed[web] >> new & 1 for web, new in move.items()):
                earlier = sum(
                    self._rank(web, self.unit[web]) - self._rank(web, new) for web, new in move.items()
                )
                if (self._gain(move), earlier) > (0, 0):
                    self._make(move)
                    if (self.unwritten >> one ^ self.unwritten >> other) & 1:
                        self.unwritten ^= 1 << one | 1 << other

    def _rank(self, web: Web, unit: Unit) -> int:
        order = self.webs.order[web]
        return order.index(unit) if unit in order else 0

    def shorten(self, displacing: bool = True) -> bool:
        """Try each web that misses an encoding. Whether any move was made."""
        has_moved = False
        for web in sorted(self.movable, key=self._missed, reverse=True):
            if displacing and self.work_left < 0:
                return False
            moves = [(self._gain(move), move) for move in self._moves(web, displacing)]
            gain, best = max(moves, key=lambda each: each[0], default=(0, {}))
            if gain > 0:
                self._make(best)
                has_moved = True
        return has_moved

    def _missed(self, web: Web) -> int:
        return sum(self.preferences[index][2] * BYTE - self.scores[index] for index in self.involving[web])

    def _wanted(self, web: Web) -> Mask:
        """The registers in which it would meet a condition that it now misses."""
        wanted, unit = 0, self.unit[web]
        for index in self.involving[web]:
            within, same, weight = self.preferences[index]
            if self.scores[index] < weight * BYTE:
                for each, mask in within:
                    wanted |= mask if each == web and not mask >> unit & 1 else 0
                for each in same if same and web in same else ():
                    wanted |= 1 << self.unit[each]
        return wanted & self.allowed[web] & ~self.unwritten & ~(1 << unit)

    def _moves(self, web: Web, displacing: bool) -> Iterator[Move]:
        if not (wanted := self._wanted(web)):
            return
        cluster = self._cluster(web)
        for group in ({web}, cluster) if len(cluster) > 1 else (cluster,):
            rivals, allowed = self._rivals(group), self._allowed(group)
            for target in units_of(wanted & allowed):
                move, blockers = dict.fromkeys(group, target), rivals & self.members[target]
                if not blockers:
                    yield move
                elif displacing and not any(map(self.webs.is_pinned, blockers)):
                    yield from filter(None, (self._kempe_chain(move), self._ejection(move, blockers)))

    def _cluster(self, web: Web) -> set[Web]:
        """It, and the movable webs that share its register for the sake of an encoding or a copy."""
        unit, found, pending = self.unit[web], {web}, [web]
        while pending:
            for each in self.partners[pending.pop()]:
                if self.unit[each] == unit and each not in found and not self.webs.is_pinned(each):
                    found.add(each)
                    pending.append(each)
        self.work_left -= len(found)
        return found

    def _rivals(self, group: set[Web]) -> set[Web]:
        return set[Web]().union(*(self.conflicts[each] for each in group))

    def _allowed(self, group: set[Web]) -> Mask:
        allowed = ~self.unwritten
        for each in group:
            allowed &= self.allowed[each]
        return allowed

    def _free(self, group: set[Web], move: Move) -> Mask:
        """The registers that a group could have, once `move` is made."""
        rivals, free = self._rivals(group), self._allowed(group)
        self.work_left -= 10 + len(rivals) // 10
        for web in rivals.intersection(move):
            free &= ~(1 << move[web])
            rivals.remove(web)
        return mask_of(unit for unit in units_of(free) if rivals.isdisjoint(self.members[unit]))

    def _kempe_chain(self, start: Move) -> Move | None:
        move, pending = dict(start), list(start)
        while pending:
            web = pending.pop()
            for blocker in (self.conflicts[web] & self.members[move[web]]).difference(move):
                for each in self._cluster(blocker) - move.keys():
                    if not self.allowed[each] >> self.unit[web] & 1 or len(move) > LONGEST_CHAIN:
                        return None
                    move[each] = self.unit[web]
                    pending.append(each)
        return move

    def _ejection(self, start: Move, blockers: set[Web]) -> Move | None:
        move = dict(start)
        for blocker in sorted(blockers) if len(blockers) <= LONGEST_CHAIN else ():
            if blocker not in move:
                group = self._cluster(blocker)
                if not (free := self._free(group, move)):
                    return None
                for index in self.involving[blocker]:
                    for each, mask in self.preferences[index][0]:
                        free = (each == blocker and free & mask) or free
                move |= dict.fromkeys(group, next(units_of(free)))
        return move if len(move) > len(start) else None

    def follow_class_order(self) -> None:
        """Give each web the first free register of its class that loses no byte."""
        done: set[Web] = set()
        for web in self.movable:
            if web in done:
                continue
            done |= (group := self._cluster(web))
            free = self._free(group, {})
            for target in self.webs.order[web]:
                if target == self.unit[web]:
                    break
                if free >> target & 1 and self._gain(move := dict.fromkeys(group, target)) >= 0:
                    self._make(move)
                    break
