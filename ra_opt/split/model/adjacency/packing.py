"""Whether the rigid groups of a solution fit in their bank together, which fragmentation may prevent.

CP-SAT looks for a start for each of the largest groups, and then for twice as many, until all have one or
some have none. Those are narrowed to a core, and the facts that give the core its shape make a cut.
"""

from collections import defaultdict
from functools import reduce
from itertools import combinations
from operator import or_
from typing import Any

from ra_ir.machine import Bank, Unit
from ra_ir.masks import units_of
from ra_ir.wraparound import shift, unwrapped
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.cpsat import Answer, solve
from ra_opt.solvers.cpsat_model import SatModel, all_but, spans
from ra_opt.split.model.adjacency.conflicts import Confinement, Group, Groups, Occupant, PathCut
from ra_opt.split.model.adjacency.stretches import OperandAt
from ra_opt.split.model.adjacency.traces import Fact

FIRST = 8
"""How many groups are placed at first."""
WITNESSES = 8
"""How many pairs that clash are kept for one distance, to choose a reason from."""
SECONDS = 0.2
"""For one attempt. Most take a few milliseconds."""
PLAIN: dict[str, Any] = {
    # Differences of starts have no useful LP, and the models are too small to gain by presolve.
    "linearization_level": 0,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "cp_model_presolve": False,
}
Clashes = dict[int, list[tuple[Occupant, Occupant]]]
"""For each distance from one group's start to another's that is ruled out, the pairs that would clash."""


class Packing:
    """It ends with `starts` or with a `cut`, or with neither if the time runs out."""

    def __init__(self, groups: Groups, bank: Bank, budget: Budget) -> None:
        self.groups, self.bank, self.budget = groups, bank, budget
        self.starts: dict[OperandAt, Unit] = {}
        self._unplaced: list[Group] = []
        self._clashes: dict[tuple[Group, Group], Clashes] = {}
        ranked = sorted(
            groups.in_registers(bank), key=lambda each: -sum(map(int.bit_count, each.busy.values()))
        )
        self._life = {each: reduce(or_, each.busy.values(), 0) for each in ranked}
        count, found = FIRST // 2, list[int]()
        while len(found) < len(ranked):
            answer = self._solve(ranked[: (count := 2 * count)], found)
            if answer.values is None:
                self._unplaced = ranked[:count] if answer.infeasible else []
                return
            found = answer.values[1:]
        for group, start in zip(ranked, found):
            for name in group.members:
                self.starts[name] = bank.add(bank.units.start + start, groups.position[name])

    def cut(self) -> PathCut | None:
        return self._explain(self._core(self._unplaced)) if self._unplaced else None

    def _solve(self, groups: list[Group], hint: list[int]) -> Answer:
        model = SatModel()
        start = {each: model.integer(spans(units_of(each.starts))) for each in groups}
        for one, other in combinations(groups, 2):
            if banned := self._clashes_of(one, other):
                allowed = all_but(spans(unwrapped(banned, self.bank.modulus)))
                model.linear([(start[other], 1), (start[one], -1)], allowed)
        model.hint(dict(zip(start.values(), hint)))
        return solve(model.cp, self.budget, SECONDS, **PLAIN)

    def _clashes_of(self, one: Group, other: Group) -> Clashes:
        life, together = self._life[other], self._life[one] & self._life[other]
        # An overlap rule may hold between a use and a def, which are at neighbouring instants.
        if not self._life[one] & (life | life << 1 | life >> 1):
            return {}
        if (one, other) not in self._clashes:
            found = self._clashes[one, other] = self._broken_rules(one, other)
            ours, theirs = (
                [(at, busy, group.occupants[at]) for at, busy in group.busy.items() if busy & together]
                for group in (one, other)
            )
            for here, busy, occupants in ours:
                for there, its_busy, rivals in theirs:
                    if (both := busy & its_busy) and len(found.get(here - there, ())) < WITNESSES:
                        pairs = (
                            (each, rival)
                            for each in occupants
                            if each.instants & both
                            for rival in rivals
                            if each.instants & rival.instants and each.lane != rival.lane
                        )
                        if pair := next(pairs, None):
                            found.setdefault(here - there, []).append(pair)
        return self._clashes[one, other]

    def _broken_rules(self, one: Group, other: Group) -> Clashes:
        found: Clashes = defaultdict(list)
        position = self.groups.position
        for name in other.members:
            for rival, distances in self.groups.operands.rules.get(name, ()):
                for each in distances if self.groups.group[rival] is one else ():
                    pair = Occupant(0, 0, rival, None), Occupant(0, 0, name, None)
                    found[position[rival] - position[name] - each].append(pair)
        return dict(found)

    def _core(self, groups: list[Group]) -> list[Group]:
        """Drop runs of groups that the others have no placement without, the smallest groups first."""
        size = len(groups)
        while size := size // 2:
            for stop in range(len(groups), 0, -size):
                fewer = groups[: max(0, stop - size)] + groups[stop:]
                groups = fewer if self._solve(fewer, []).infeasible else groups
        return groups

    def _explain(self, core: list[Group]) -> PathCut:
        """For each distance and each start that is ruled out, one reason, and if possible an old one."""
        reasons: dict[Group, dict[tuple[OperandAt, Fact | None], None]] = {each: {} for each in core}

        def novelty(group: Group, each: Occupant | Confinement) -> int:
            return 0 if (each.operand, each.fact) in reasons[group] else 1 + (each.fact is not None)

        for one, other in combinations(core, 2):
            for pairs in sorted(self._clashes_of(one, other).values(), key=len):
                own, rival = min(pairs, key=lambda each: novelty(one, each[0]) + novelty(other, each[1]))
                reasons[one][own.operand, own.fact] = reasons[other][rival.operand, rival.fact] = None
        facts = set[Fact]()
        for group, chosen in reasons.items():
            # Positions may be negative, and no start may fall off the low end of a mask.
            above, left = len(self.bank.units) * (not self.bank.wraps), -1
            masks = [
                (each, shift(each.starts, above - self.groups.position[each.operand], self.bank.modulus))
                for each in group.confinements
            ]
            while left != group.starts << above:
                each, mask = min(
                    (each for each in masks if left & ~each[1]),
                    key=lambda each: (bool(novelty(group, each[0])), (left & each[1]).bit_count()),
                )
                chosen[each.operand, each.fact], left = None, left & mask
            stackable = self.groups.operands.stackable
            if all(name in stackable for name, _ in chosen):
                chosen[next(name for name in group.members if name not in stackable), None] = None
            facts |= self.groups.holding_together([name for name, _ in chosen], [fact for _, fact in chosen])
        return frozenset(facts)
