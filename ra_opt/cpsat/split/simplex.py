"""The LP of a program, by the simplex method, and a dive from its optimum to an integer solution."""

import math
from typing import NamedTuple

import numpy as np
from ortools.linear_solver import linear_solver_pb2, pywraplp
from ortools.linear_solver.python import model_builder_helper

from ra_ir.function import ONCE
from ra_opt.cpsat.split.matrix import Integers, Matrix, Reals
from ra_opt.search import Budget

TOLERANCE = 1e-6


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
    """About how long the LP of a whole function takes."""
    return float(0.002 + 0.85 * (variables / 13_000) ** 1.7)


class Simplex:
    def __init__(self, matrix: Matrix, budget: Budget) -> None:
        self.matrix, self.budget = matrix, budget
        model = model_builder_helper.ModelBuilderHelper()
        model.fill_model_from_sparse_data(
            matrix.lower.astype(float),
            matrix.upper.astype(float),
            matrix.cost / ONCE,
            np.full(len(matrix.limits), -math.inf),
            matrix.limits.astype(float),
            matrix.rows.astype(float),
        )
        self.solver = pywraplp.Solver.CreateSolver("CLP")
        self.solver.LoadModelFromProto(model_builder_helper.to_mpmodel_proto(model))
        self.parameters = pywraplp.MPSolverParameters()
        self.work = lp_seconds(matrix.size)
        """What the next solve is charged to a deterministic budget."""

    def solve(self) -> Vertex | None:
        """An optimum, if there is one and it is found in time."""
        if self.budget.remaining <= (self.work if self.budget.deterministic else 0):
            return None
        if not self.budget.deterministic:
            self.solver.SetTimeLimit(math.ceil(1000 * self.budget.remaining))
        status = self.solver.Solve(self.parameters)
        self.budget.charge(self.work)
        # Without presolve, the dual simplex method goes on from the last basis.
        self.parameters.SetIntegerParam(self.parameters.PRESOLVE, self.parameters.PRESOLVE_OFF)
        self.parameters.SetIntegerParam(self.parameters.LP_ALGORITHM, self.parameters.DUAL)
        self.work = 0.001 + 2e-6 * self.matrix.size
        if status != pywraplp.Solver.OPTIMAL:
            return None
        response = linear_solver_pb2.MPSolutionResponse()
        self.solver.FillSolutionResponseProto(response)
        return Vertex(np.array(response.variable_value), np.maximum(-ONCE * np.array(response.dual_value), 0))

    def dive(self, start: Vertex) -> Integers | None:
        """Round up one fraction after another, the dearest first, or down where that leaves no solution."""
        matrix = self.matrix
        stakes = 1 + matrix.pattern.T @ (matrix.pattern @ abs(matrix.cost))
        vertex: Vertex | None = start
        while vertex and (fractions := vertex.fractions).any():
            chosen = int(np.argmax(stakes * fractions))
            variable, below = self.solver.variable(chosen), math.floor(vertex.solution[chosen])
            lower = variable.lb()
            variable.SetLb(below + 1)
            if not (vertex := self.solve()):
                variable.SetBounds(lower, below)
                vertex = self.solve()
        return vertex.nearest if vertex and matrix.is_feasible(vertex.nearest) else None
