"""An integer program of rows `sum(plus) - sum(minus) <= limit`, kept in plain lists for speed."""

from collections.abc import Iterable, Sequence

from ortools.sat.python import cp_model

Variable = int
ZERO: Variable = 0
ONE: Variable = 1


class Program:
    """Every variable is an integer from 0 up, except `ONE`. Rows that cannot fail are left out."""

    def __init__(self) -> None:
        self.upper = [0, 1]
        self.cost = [0, 0]
        self.rows: list[tuple[dict[Variable, int], int]] = []

    def variable(self, upper: int = 1, cost: int = 0) -> Variable:
        self.upper.append(upper)
        self.cost.append(cost)
        return len(self.upper) - 1

    def charge(self, price: int, plus: Iterable[Variable], minus: Iterable[Variable] = ()) -> None:
        for variable in plus:
            self.cost[variable] += price
        for variable in minus:
            self.cost[variable] -= price

    def at_most(self, plus: Iterable[Variable], minus: Iterable[Variable] = (), limit: int = 0) -> None:
        terms: dict[Variable, int] = {}
        for variable in plus:
            terms[variable] = terms.get(variable, 0) + 1
        for variable in minus:
            terms[variable] = terms.get(variable, 0) - 1
        self.add(terms, limit)

    def add(self, terms: dict[Variable, int], limit: int) -> None:
        terms.pop(ZERO, None)
        limit -= terms.pop(ONE, 0)
        upper, most = self.upper, 0
        for variable, factor in terms.items():
            if factor > 0:
                most += factor * upper[variable]
        if most > limit:
            self.rows.append((terms, limit))

    def only_if(self, plus: Sequence[Variable], minus: Sequence[Variable], switches: Sequence[Variable]) -> None:
        """`sum(plus) - sum(minus)` is positive only if one of `switches` is."""
        terms = dict.fromkeys(switches, -sum(self.upper[variable] for variable in plus))
        for variables, sign in ((plus, 1), (minus, -1)):
            for variable in variables:
                terms[variable] = terms.get(variable, 0) + sign
        self.add(terms, 0)

    def objective(self, values: Sequence[int]) -> int:
        return sum(cost * value for cost, value in zip(self.cost, values) if cost)

    def to_cp_sat(self, fixed: dict[Variable, int] | None = None) -> cp_model.CpModel:
        """The program, with the same variable numbers, and with those in `fixed` held to a value."""
        fixed = {ZERO: 0, ONE: 1} | (fixed or {})
        model = cp_model.CpModel()
        proto = model.proto
        for variable, upper in enumerate(self.upper):
            value = fixed.get(variable)
            proto.variables.add().domain.extend((0, upper) if value is None else (value, value))
        for terms, limit in self.rows:
            linear = proto.constraints.add().linear
            linear.vars.extend(list(terms))
            linear.coeffs.extend(list(terms.values()))
            linear.domain.extend((cp_model.INT_MIN, limit))
        priced = [variable for variable, cost in enumerate(self.cost) if cost]
        proto.objective.vars.extend(priced)
        proto.objective.coeffs.extend([self.cost[variable] for variable in priced])
        return model
