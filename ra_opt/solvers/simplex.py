"""The LP of a program, by the simplex method, and a dive from its optimum to an integer solution."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import ortools.linear_solver.linear_solver_pb2 as linear_solver_pb2
import ortools.linear_solver.pywraplp as pywraplp
from ortools.linear_solver.python import model_builder_helper
from scipy.sparse import csr_matrix

from ra_opt.solvers.budget import Budget
from ra_opt.solvers.matrix import Integers, Matrix, Reals

TOLERANCE = 1e-6
COST_SCALE = 1000
"""Costs are divided by this, which brings the usual ones near 1, where CLP's tolerances suit them."""
STRIDE = 200_000
"""A dive takes one more step at a time for each so many fractions times variables."""


class Vertex(NamedTuple):
    solution: Reals
    duals: Reals

    @property
    def fractions(self) -> Reals:
        """How far each variable is above an integer."""
        fractions = self.solution - np.floor(self.solution + TOLERANCE)
        return np.where(fractions > TOLERANCE, fractions, 0)

    @property
    def nearest(self) -> Integers:
        return np.rint(self.solution).astype(np.int64)


def lp_seconds(variables: int) -> float:
    """About how long an LP of so many variables takes."""
    return float(0.002 + 0.25 * (variables / 13_000) ** 1.7)


def lp_variables(seconds: float) -> int:
    """The inverse of `lp_seconds`."""
    return int(13_000 * (seconds / 0.25) ** (1 / 1.7))


class Simplex:
    """CLP's dual simplex method. Each solve but the first goes on from the last basis."""

    def __init__(self, matrix: Matrix, budget: Budget) -> None:
        self.matrix, self.budget = matrix, budget
        self._parameters = parameters = pywraplp.MPSolverParameters()
        # Presolve gains nothing on these programs, and would lose the basis.
        parameters.SetIntegerParam(parameters.PRESOLVE, parameters.PRESOLVE_OFF)
        parameters.SetIntegerParam(parameters.LP_ALGORITHM, parameters.DUAL)
        self._loaded = matrix
        """The program whose bounds the solver has now."""
        self._work = lp_seconds(matrix.bulk)
        """What the next solve is charged to a deterministic budget."""

    @cached_property
    def _solver(self) -> Any:
        matrix, model = self.matrix, model_builder_helper.ModelBuilderHelper()
        unbounded, cost = np.full(len(matrix.limits), -math.inf), matrix.cost / COST_SCALE
        parts: list[Any] = [matrix.lower, matrix.upper, cost, unbounded, matrix.limits, matrix.rows]
        model.fill_model_from_sparse_data(*(each.astype(float) for each in parts))
        solver = pywraplp.Solver.CreateSolver("CLP")
        solver.LoadModelFromProto(model_builder_helper.to_mpmodel_proto(model))
        return solver

    @cached_property
    def _costs_nearby(self) -> Reals:
        short, costs = self.matrix.short_rows, abs(self.matrix.cost)
        return np.asarray(1 + costs + short.T @ (short @ costs))

    def stakes(self, vertex: Vertex) -> Reals:
        """For each variable, a guess at how much depends on it, by the costs and multipliers of its rows."""
        weights = 1 + abs(self.matrix.cost) + self.matrix.magnitudes.T @ vertex.duals
        return np.asarray(np.sqrt(self._costs_nearby * weights))

    def solve(self, within: Matrix | None = None) -> Vertex | None:
        """An optimum, if there is one and it is found in time. `within` has tighter bounds on variables."""
        matrix, loaded = within or self.matrix, self._loaded
        if (seconds := self.budget.remaining - self._work * self.budget.deterministic) <= 0:
            return None
        for each in np.flatnonzero((matrix.lower != loaded.lower) | (matrix.upper != loaded.upper)).tolist():
            self._solver.variable(each).SetBounds(float(matrix.lower[each]), float(matrix.upper[each]))
        if not self.budget.deterministic:
            self._solver.SetTimeLimit(math.ceil(1000 * seconds))
        status = self._solver.Solve(self._parameters)
        self.budget.charge(self._work)
        self._loaded, self._work = matrix, 0.001 + 1e-6 * matrix.bulk
        if status != pywraplp.Solver.OPTIMAL:
            return None
        response = linear_solver_pb2.MPSolutionResponse()
        self._solver.FillSolutionResponseProto(response)
        duals = np.maximum(-COST_SCALE * np.array(response.dual_value), 0)
        return Vertex(np.array(response.variable_value), duals)

    def add_rows(self, rows: csr_matrix, limits: Integers) -> None:
        variable = self._solver.variable
        for row, limit in enumerate(limits.tolist()):
            constraint, terms = self._solver.Constraint(-math.inf, limit), slice(*rows.indptr[row : row + 2])
            for column, factor in zip(rows.indices[terms].tolist(), rows.data[terms].tolist()):
                constraint.SetCoefficient(variable(column), factor)
        self.matrix = self.matrix.with_rows(rows, limits)

    def pushed(self, within: Matrix, variable: int, cost: float) -> Vertex | None:
        """An optimum where `variable` has this `cost` added to its own."""
        objective, own = self._solver.Objective(), float(self.matrix.cost[variable])
        objective.SetCoefficient(self._solver.variable(variable), (own + cost) / COST_SCALE)
        vertex = self.solve(within)
        objective.SetCoefficient(self._solver.variable(variable), own / COST_SCALE)
        return vertex

    def dive(self, start: Vertex) -> Integers | None:
        """Round up one fraction after another, the costliest first, or down where that is infeasible."""
        matrix = self.matrix
        vertex: Vertex | None = start
        while vertex and (fractions := vertex.fractions).any():
            ranked = np.argsort(-self.stakes(vertex) * fractions)[: np.count_nonzero(fractions)]
            # A large program takes several steps at once, each in a zone and an item of its own.
            chosen = first_of_each(first_of_each(ranked, matrix.zones), matrix.items)
            chosen = chosen[: 1 + len(ranked) * matrix.size // STRIDE]
            below = np.floor(vertex.solution[chosen]).astype(np.int64)
            for count, up in dict.fromkeys([(len(chosen), True), (1, True), (1, False)]):
                lower, upper = matrix.lower.copy(), matrix.upper.copy()
                (lower if up else upper)[chosen[:count]] = below[:count] + up
                if vertex := self.solve(step := matrix.between(lower, upper)):
                    matrix = step
                    break
        return vertex.nearest if vertex and matrix.is_feasible(vertex.nearest) else None


def first_of_each(variables: Integers, kinds: Integers) -> Integers:
    return variables[np.sort(np.unique(kinds[variables], return_index=True)[1])]
