"""An integer program as arrays, from which parts are cut and handed to an LP solver or to CP-SAT."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from ortools.linear_solver import linear_solver_pb2, pywraplp
from ortools.linear_solver.python import model_builder_helper
from ortools.sat.python import cp_model
from scipy.sparse import csr_matrix, vstack

from ra_ir.function import ONCE
from ra_opt.cpsat.solver import STRONG_LP, Answer, solve
from ra_opt.cpsat.split.program import ONE, Program
from ra_opt.search import Budget

Integers = NDArray[np.int64]
Reals = NDArray[np.float64]
Flags = NDArray[np.bool_]
LP = ["CLP_LINEAR_PROGRAMMING", ""]


@dataclass(frozen=True)
class Matrix:
    """Minimise `cost @ x` where `rows @ x <= limits` and `lower <= x <= upper`."""

    rows: csr_matrix
    limits: Integers
    lower: Integers
    upper: Integers
    cost: Integers
    owners: Integers
    """For each variable, the fields of its `Owner`."""
    duals: Reals
    """Multipliers of the rows. To begin with, they take the price of each row's slack off its variables."""

    @classmethod
    def of(cls, program: Program) -> Self:
        count = len(program.upper)
        factors = np.array(program.factors, dtype=np.int64)
        rows = csr_matrix((factors, program.columns, program.row_ends), (len(program.limits), count))
        lower, duals = np.zeros(count, dtype=np.int64), np.zeros(len(program.limits))
        lower[ONE] = 1
        duals[list(program.slack_prices)] = list(program.slack_prices.values())
        limits, upper, cost, owners = (
            np.array(each, dtype=np.int64) for each in (program.limits, program.upper, program.cost, program.owners)
        )
        return cls(rows, limits, lower, upper, cost, owners, duals)

    @property
    def size(self) -> int:
        return len(self.cost)

    def part(self, free: Flags, values: Integers, rows: Flags | None = None) -> Self:
        """The program in the `free` variables, with the others at `values`, and only `rows` if given."""
        chosen = self.rows if rows is None else self.rows[rows]
        limits = (self.limits if rows is None else self.limits[rows]) - chosen @ np.where(free, 0, values)
        chosen, lower, upper = chosen[:, free], self.lower[free], self.upper[free]
        can_fail = chosen.maximum(0) @ upper + chosen.minimum(0) @ lower > limits
        duals = (self.duals if rows is None else self.duals[rows])[can_fail]
        return type(self)(chosen[can_fail], limits[can_fail], lower, upper, self.cost[free], self.owners[free], duals)

    def is_feasible(self, values: Integers) -> bool:
        return bool(np.all(self.rows @ values <= self.limits))

    def reduced_costs(self, duals: Reals) -> Reals:
        return self.cost + self.rows.T @ duals

    def bound(self, duals: Reals) -> float:
        """What any multipliers that are not negative prove, by weak duality, less all that rounding could add.

        So a bound never rests on an LP solver's tolerances, nor even on its being right.
        """
        multipliers = duals.astype(np.longdouble)
        reduced = self.cost + self.rows.T @ multipliers
        total = np.minimum(reduced * self.lower, reduced * self.upper).sum() - multipliers @ self.limits
        magnitude = (abs(self.cost) + abs(self.rows.T) @ multipliers) @ self.upper + multipliers @ abs(self.limits)
        longest = math.sqrt(self.size + len(self.limits)) + np.bincount(self.rows.indices, minlength=1).max()
        return math.nextafter(float(total - magnitude * longest * np.finfo(np.longdouble).eps), -math.inf)

    def within(self, duals: Reals, target: int) -> Self:
        """The program less what no solution of cost `target` or below can have, by its reduced costs."""
        gap, reduced = target - self.bound(duals) + 0.5, self.reduced_costs(duals)
        reach = np.minimum(gap / np.maximum(abs(reduced), 1e-9), self.upper - self.lower).astype(np.int64)
        tight = duals > gap
        return replace(
            self,
            lower=np.where(reduced < 0, self.upper - reach, self.lower),
            upper=np.where(reduced > 0, self.lower + reach, self.upper),
            rows=csr_matrix(vstack([self.rows, -self.rows[tight]])),
            limits=np.concatenate([self.limits, -self.limits[tight]]),
            duals=np.concatenate([duals, np.zeros(int(tight.sum()))]),
        )

    def relax(self, budget: Budget, seconds: float = math.inf) -> tuple[Reals, Reals] | None:
        """An optimal solution of the LP and its multipliers, if they are found in time."""
        seconds = min(seconds, budget.remaining)
        if seconds <= 0 or (budget.deterministic and lp_seconds(self.size) > seconds):
            return None
        model = model_builder_helper.ModelBuilderHelper()
        model.fill_model_from_sparse_data(
            self.lower.astype(float),
            self.upper.astype(float),
            self.cost / ONCE,
            np.full(len(self.limits), -math.inf),
            self.limits.astype(float),
            self.rows.astype(float),
        )
        request = linear_solver_pb2.MPModelRequest(
            model=model_builder_helper.to_mpmodel_proto(model), solver_type=LP[0], solver_specific_parameters=LP[1]
        )
        if not budget.deterministic:
            request.solver_time_limit_seconds = seconds
        response = linear_solver_pb2.MPSolutionResponse()
        pywraplp.Solver.SolveWithProto(request, response)
        budget.charge(lp_seconds(self.size))
        if response.status != linear_solver_pb2.MPSOLVER_OPTIMAL:
            return None
        return np.array(response.variable_value), np.maximum(-ONCE * np.array(response.dual_value), 0)

    def solve(self, budget: Budget, seconds: float = math.inf, at_most: int | None = None) -> Answer:
        """The integer optimum by CP-SAT, among the solutions that cost `at_most` that."""
        free = self.lower < self.upper
        part, offset = self.part(free, self.lower), int(self.cost[~free] @ self.lower[~free])
        model = cp_model.CpModel()
        proto = model.proto
        for domain in zip(part.lower.tolist(), part.upper.tolist()):
            proto.variables.add().domain.extend(domain)
        columns, factors, ends = part.rows.indices.tolist(), part.rows.data.tolist(), part.rows.indptr.tolist()
        for first, last, limit in zip(ends, ends[1:], part.limits.tolist()):
            linear = proto.constraints.add().linear
            linear.vars.extend(columns[first:last])
            linear.coeffs.extend(factors[first:last])
            linear.domain.extend((cp_model.INT_MIN, limit))
        priced = np.flatnonzero(part.cost)
        proto.objective.vars.extend(priced.tolist())
        proto.objective.coeffs.extend(part.cost[priced].tolist())
        proto.objective.offset = offset
        if at_most is not None:
            if not len(priced):
                return Answer(None, 0, optimal=False, infeasible=True) if offset > at_most else self.solve(budget, seconds)
            proto.objective.domain.extend((cp_model.INT_MIN, at_most - offset))
        answer = solve(model, budget, seconds, **STRONG_LP)
        if answer.values is None:
            return answer
        values = self.lower.copy()
        values[free] = answer.values
        return replace(answer, values=values.tolist())

    def round(self, solution: Reals, budget: Budget, seconds: float) -> Integers | None:
        """An integer solution near the LP's: CP-SAT chooses again for each lane that has a fraction."""
        values = np.rint(solution).astype(np.int64)
        fractional = abs(solution - values) > 1e-6
        if not fractional.any() and self.is_feasible(values):
            return values
        lanes = self.owners[:, 0]
        free = np.isin(lanes, lanes[fractional]) | (lanes < 0)
        near = replace(self, lower=np.where(free, self.lower, values), upper=np.where(free, self.upper, values))
        found = near.solve(budget, seconds).values
        return None if found is None else np.array(found)


def lp_seconds(variables: int) -> float:
    """About how long the LP takes."""
    return float(0.002 + 0.8 * (variables / 13_000) ** 1.7)
