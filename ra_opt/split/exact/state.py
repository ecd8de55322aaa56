"""The variables that say which units hold which items at one program point."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ra_ir.function import Lane
from ra_ir.machine import STACK, Unit
from ra_opt.solvers.cpsat import require_countable
from ra_opt.solvers.cpsat_model import FALSE, TRUE, Literal, SatModel, holds
from ra_opt.split.exact.demands import Item
from ra_opt.split.exact.frame import FrameChoice
from ra_opt.split.exact.storage import NamedUnits


class Holding(NamedTuple):
    """Where one item is."""

    units: Mapping[Unit, Literal]
    in_register: Literal

    def at(self, unit: Unit) -> Literal:
        return self.units.get(unit, FALSE)

    @property
    def in_slots(self) -> list[Literal]:
        return [literal for unit, literal in self.units.items() if unit >= STACK]


NOWHERE = Holding({}, FALSE)
State = dict[Item, Holding]
Places = dict[Item, frozenset[Unit]]
"""A state in one solution."""


def places(state: State, values: Sequence[int]) -> Places:
    return {
        item: frozenset(unit for unit, literal in holding.units.items() if holds(values, literal))
        for item, holding in state.items()
    }


class StateModel(SatModel):
    """A model, with what all its program points have in common."""

    def __init__(self, storage: NamedUnits, ceiling: int | None) -> None:
        super().__init__()
        self.storage, self.demands, self.ceiling = storage, storage.demands, ceiling
        self.prices, self.function = storage.prices, storage.function
        named = (unit for units in storage.registers.values() for unit in units)
        costs, frame = self.prices.unit_costs, self.prices.frame
        self.paid = {unit: self.boolean() for unit in named if costs.get(unit)}
        """For each register that costs something, whether it is written anywhere."""
        self.frame = frame and FrameChoice(self, frame, self.paid)
        linear = [(literal, costs[unit]) for unit, literal in self.paid.items()]
        self.objective = self.frame.objective if self.frame else linear
        self.writes: list[Mapping[Unit, Sequence[Literal]]] = []
        """For each instruction and parallel copy in turn, the ways in which it may write each unit."""
        self.surpluses: list[Literal] = []
        """Each way in which a home may stand in for a shared slot that has no name."""
        self._most_surcharges = 0
        self._either: dict[frozenset[Literal], Literal] = {}

    def add_surcharge(self, variable: int, most: int, weight: int) -> None:
        self.objective.append((variable, weight))
        self._most_surcharges += most * weight

    def prepare(self, ceiling: int | None, without_surplus: bool) -> None:
        """Ask for the cheapest solution that costs at most `ceiling`."""
        require_countable([self._most_surcharges, *(abs(cost) for _, cost in self.objective)])
        self.minimise([term for term in self.objective if term[1]], ceiling)
        for literal in self.surpluses:
            self.cp.proto.variables[literal].domain[1] = int(not without_surplus)

    def implies_all(self, condition: Literal, literals: Iterable[Literal]) -> None:
        if open_literals := [each for each in literals if each != TRUE]:
            constraint = self.cp.proto.constraints.add()
            constraint.enforcement_literal.append(condition)
            constraint.bool_and.literals.extend(open_literals)

    def exactly_when_any(self, literals: Iterable[Literal]) -> Literal:
        possible = [each for each in literals if each != FALSE]
        if TRUE in possible or len(possible) < 2:
            return TRUE if TRUE in possible else min(possible, default=FALSE)
        if (key := frozenset(possible)) not in self._either:
            result = self._either[key] = self.boolean()
            self.clause(~result, *possible)
            self.implies_all(~result, [~each for each in possible])
        return self._either[key]

    def only_if_all(self, *literals: Literal) -> Literal:
        if FALSE in literals:
            return FALSE
        result = self.boolean()
        self.implies_all(result, literals)
        return result

    def holding(self, units: Iterable[Unit]) -> Holding:
        literals = {unit: self.boolean() for unit in units}
        return Holding(
            literals, self.exactly_when_any(each for unit, each in literals.items() if unit < STACK)
        )

    def part_of(self, holding: Holding, lost: frozenset[Unit]) -> Holding:
        """New variables for some of the units of `holding`, and none of `lost`."""
        part = self.holding(unit for unit in holding.units if unit not in lost)
        for unit, literal in part.units.items():
            self.clause(~literal, holding.units[unit])
        self.clause(~part.in_register, holding.in_register)
        return part

    def require_held(self, item: Item, holding: Holding) -> None:
        """Only a constant can be dropped and had again."""
        if not self.function.value_of[item.lane].remat:
            self.clause(holding.in_register, *holding.in_slots)

    def add_capacity(self, state: State, defs: Mapping[Unit, Sequence[Literal]] | None = None) -> None:
        """A unit holds one family of lanes or is written by one of `defs`, and must then be paid for."""
        holders: dict[Unit, dict[Lane, list[Literal]]] = defaultdict(lambda: defaultdict(list))
        for item, holding in state.items():
            family = self.demands.family[item.lane]
            for unit, literal in holding.units.items():
                holders[unit][family].append(literal)
        for unit in holders if defs is None else defs:
            rivals = [each[0] if len(each) == 1 else self.any_of(each) for each in holders[unit].values()]
            self.at_most_one([*rivals, *(defs[unit] if defs else ()), ~self.paid.get(unit, TRUE)])
