"""A Boolean formula with a cost, and the search for a solution that costs less than a limit."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import gcd, lcm

import z3

from ra_ir.cost import Prices
from ra_ir.machine import Bank, EditKind
from ra_opt.smt.script import require_time, solve

Model = dict[str, int]
"""The value of each variable. Those that are false or 0 are left out."""


class Formula:
    def __init__(self, deadline: float, scale: int = 1) -> None:
        self.deadline, self.scale = deadline, scale
        """Costs are charged times `scale`."""
        self.lines: list[str] = []
        self.names: dict[str, str] = {"true": "true", "false": "false"}
        self.costs: dict[Hashable, Counter[str]] = {}
        """For each place, the variables that cost something when they are true."""

    def variable(self, sort: str = "Bool") -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"(declare-const {name} {sort})")
        return name

    def name(self, formula: str) -> str:
        """A variable that is equal to `formula`."""
        if not formula.startswith("("):
            return formula
        if formula not in self.names:
            self.names[formula] = self.variable()
            self.require(f"(= {self.names[formula]} {formula})")
        return self.names[formula]

    def require(self, formula: str) -> None:
        if formula != "true":
            require_time(self.deadline)
            self.lines.append(f"(assert {formula})")

    def at_most_one(self, formulas: Iterable[str]) -> None:
        if len(listed := list(formulas)) > 1:
            self.require(f"((_ at-most 1) {' '.join(listed)})")

    def charge(self, formula: str, scaled: int, place: Hashable = None) -> None:
        if scaled > 0 and formula != "false":
            self.costs.setdefault(place, Counter())[self.name(formula)] += scaled

    def spent(self, model: Model, place: Hashable) -> int:
        costs = self.costs.get(place, Counter())
        return sum(scaled for name, scaled in costs.items() if holds(model, name))

    def cheaper_than(self, limit: int | None, assumptions: Sequence[str] = ()) -> Model | None:
        """A solution that costs less than `limit`, or at all where that is None."""
        lines = [*self.lines, *(f"(assert {each})" for each in assumptions)]
        if limit is not None:
            lines += self.at_most((limit - 1) * self.scale)
        solver = z3.SolverFor("QF_FD")
        solver.from_string("\n".join(lines))
        model = solve(solver, self.deadline)
        if model is None:
            return None
        values = ((each.name(), model[each]) for each in model.decls())
        return {
            name: value.as_long() if z3.is_bv(value) else 1
            for name, value in values
            if not z3.is_false(value)
        }

    def at_most(self, budget: int) -> Iterator[str]:
        costs = Counter[str]()
        for each in self.costs.values():
            costs.update(each)
        yield from (f"(assert (not {name}))" for name, weight in costs.items() if weight > budget)
        affordable = {name: weight for name, weight in costs.items() if weight <= budget}
        if common := gcd(*affordable.values()):
            weights = " ".join(str(weight // common) for weight in affordable.values())
            yield f"(assert ((_ pble {budget // common} {weights}) {' '.join(affordable)}))"


class PricedFormula(Formula):
    """A formula about one function, scaled so that a wide move has a whole price for each unit."""

    def __init__(self, prices: Prices, deadline: float) -> None:
        banks = prices.function.machine.banks
        super().__init__(deadline, lcm(*(move.width for bank in banks for move in bank.moves)))
        self.prices = prices

    def unit_price(self, kind: EditKind, bank: Bank) -> int | None:
        """The least that a move of this kind costs for each unit, scaled. None if the bank has none."""
        widths = (move.width for move in bank.moves if move.kind is kind)
        return min((self.scale * self.prices.move(kind, bank, each) // each for each in widths), default=None)


def holds(model: Model, name: str) -> bool:
    return name == "true" or name in model
