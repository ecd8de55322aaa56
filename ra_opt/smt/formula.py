"""A Boolean formula with a cost, and the search for a solution that costs less than a limit."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import count, pairwise
from math import gcd, lcm

import z3

from ra_ir.cost import Prices
from ra_ir.machine import Bank, EditKind
from ra_opt.smt.script import any_of, implies, negated, require_time, solve

Model = dict[str, int]
"""The value of each variable. Those that are false or 0 are left out."""

NATIVE_SUM = 1 << 26
"""z3's own weighted sums give wrong answers, both ways, near 32 bits. From here on, bit-vectors are added."""


class Formula:
    def __init__(self, deadline: float, scale: int = 1) -> None:
        self.deadline, self.scale = deadline, scale
        """Costs are charged times `scale`."""
        self.lines: list[str] = []
        self.numbers = count()
        self.names: dict[str, str] = {"true": "true", "false": "false"}
        self.costs: dict[Hashable, Counter[tuple[str, Hashable]]] = {}
        """For each place, the variables that cost something when they are true, each with its payer."""

    def variable(self, sort: str = "Bool") -> str:
        name = f"v{next(self.numbers)}"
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

    def charge(self, formula: str, scaled: int, place: Hashable = None, payer: Hashable = None) -> None:
        if scaled > 0 and formula != "false":
            self.costs.setdefault(place, Counter())[self.name(formula), payer] += scaled

    def spent(self, model: Model, place: Hashable) -> int:
        costs = self.costs.get(place, Counter())
        return sum(scaled for (name, _), scaled in costs.items() if holds(model, name))

    def cheaper_than(self, limit: int | None, assumptions: Sequence[str] = ()) -> Model | None:
        """A solution that costs less than `limit`, or at all where that is None."""
        lasting = len(self.lines)
        for each in assumptions:
            self.require(each)
        if limit is not None:
            self.require_cost((limit - 1) * self.scale)
        solver = z3.SolverFor("QF_FD")
        solver.from_string("\n".join(self.lines))
        del self.lines[lasting:]
        model = solve(solver, self.deadline)
        if model is None:
            return None
        values = ((each.name(), model[each]) for each in model.decls())
        return {
            name: value.as_long() if z3.is_bv(value) else 1
            for name, value in values
            if not z3.is_false(value)
        }

    def require_cost(self, budget: int) -> None:
        """The cost is at most `budget`.

        What one payer pays at one price is first counted in each place, and then over all places. So z3 can
        learn that a value is copied twice, without trying every pair of places and registers.
        """
        groups: dict[tuple[Hashable, int], list[list[str]]] = defaultdict(list)
        for costs in self.costs.values():
            here = defaultdict(list)
            for (name, payer), weight in costs.items():
                here[name if payer is None else payer, weight].append(name)
            for key, names in here.items():
                groups[key].append(names)
        total = Counter[str]()
        for (_, weight), places in groups.items():
            counted = Counter[str]()
            for names in places:
                counted.update(self.counter(Counter(names), 2))
            total.update({name: weight * times for name, times in self.counter(counted, 4).items()})
        self.require_sum(total, budget)

    def counter(self, terms: Counter[str], digits: int) -> Counter[str]:
        """Weighted variables whose sum is at least that of `terms`: unary `digits`, and then binary ones."""
        if len(terms) == 1:
            return terms
        most = terms.total()
        unary = [self.variable() for _ in range(min(digits, most))]
        binary = {self.variable(): 1 << bit for bit in range((most - len(unary)).bit_length())}
        self.require(implies(any_of(terms), unary[0]))
        for lower, higher in pairwise([*unary, any_of(binary)]):
            self.require(implies(higher, lower))
        counter = Counter(unary) + Counter(binary)
        self.require_sum(
            terms + Counter({negated(name): weight for name, weight in counter.items()}), counter.total()
        )
        return counter

    def require_sum(self, terms: Counter[str], most: int) -> None:
        self.require(negated(any_of(name for name, weight in terms.items() if weight > most)))
        affordable = {name: weight for name, weight in terms.items() if weight <= most}
        total, common = sum(affordable.values()), gcd(*affordable.values())
        if total <= most:
            return
        if total // common < NATIVE_SUM:
            weights = " ".join(str(weight // common) for weight in affordable.values())
            self.require(f"((_ pble {most // common} {weights}) {' '.join(affordable)})")
        else:
            bits = total.bit_length()
            addends = (
                f"(ite {name} (_ bv{weight} {bits}) (_ bv0 {bits}))" for name, weight in affordable.items()
            )
            self.require(f"(bvule (bvadd {' '.join(addends)}) (_ bv{most} {bits}))")


class PricedFormula(Formula):
    """A formula about one function, scaled so that a wide move has a whole price for each unit."""

    def __init__(self, prices: Prices, deadline: float) -> None:
        banks = prices.function.machine.banks
        super().__init__(deadline, lcm(*(move.written for bank in banks for move in bank.moves)))
        self.prices = prices

    def unit_price(self, kind: EditKind, bank: Bank) -> int | None:
        """The least that a move of this kind costs for each unit, scaled. A swap counts as a copy of two."""
        kinds = (kind, EditKind.SWAP) if kind is EditKind.COPY else (kind,)
        moves = (move for move in bank.moves if move.kind in kinds)
        prices = (
            self.scale * self.prices.move(each.kind, bank, each.width) // each.written for each in moves
        )
        return min(prices, default=None)


def holds(model: Model, name: str) -> bool:
    return name == "true" or name in model
