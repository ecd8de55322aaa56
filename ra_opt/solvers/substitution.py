"""A change of variables that makes the slack of each priced row a variable.

A model may charge `price * (a - b)` under the row `b <= a`. The simplex method starts with each variable at
its cheapest bound, which there has `b` at 1 and `a` at 0, and spends a step on every such row. With the slack
`s = a - b` in place of `b`, no cost is negative and the start is nearly feasible. The LP is then solved three
to five times as fast. The change is unimodular, so integer solutions correspond one to one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix, diags, vstack

from ra_opt.solvers.cpsat import require_countable
from ra_opt.solvers.matrix import Integers, Matrix


@dataclass(frozen=True)
class Substitution:
    """The model's variables are `change @ x + shift`, for the variables `x` of `matrix`."""

    matrix: Matrix
    change: csr_matrix
    shift: Integers

    @classmethod
    def of(cls, model: Matrix, priced: Integers) -> Self:
        rows, pivots = _pivots(model, priced)
        kept = np.ones(model.size, dtype=np.int64)
        kept[pivots] = 0
        place = csr_matrix(
            (np.ones_like(pivots), (pivots, np.arange(len(pivots)))), (model.size, len(pivots))
        )
        change = csr_matrix(diags(kept, dtype=np.int64) - place @ model.rows[rows])
        shift = np.zeros_like(kept)
        shift[pivots] = model.limits[rows]
        upper = model.upper.copy()
        upper[pivots] = np.maximum(model.limits[rows] - model.least_activity[rows], 0)
        # A pivot's bounds become rows. Its upper bound mostly follows from its own row, as the slack is >= 0.
        reach = model.limits[rows] - model.least_activity[rows] > model.upper[pivots]
        others = np.ones(len(model.limits), dtype=bool)
        others[rows] = False
        others &= model.most_activity > model.limits
        parts = [model.rows[others] @ change, -change[pivots], change[pivots[reach]]]
        limits = [
            (model.limits - model.rows @ shift)[others],
            shift[pivots],
            (model.upper - shift)[pivots[reach]],
        ]
        cost = change.T @ model.cost
        require_countable([int(abs(cost).astype(float) @ np.maximum(upper, 1))])
        matrix = Matrix(
            csr_matrix(vstack(parts)),
            np.concatenate(limits),
            model.lower,
            upper,
            cost,
            model.owners,
            int(model.cost @ shift),
        )
        matrix.rows.eliminate_zeros()
        return cls(matrix.without_idle_rows(), change, shift)

    def restored(self, values: Integers) -> Integers:
        return np.asarray(self.change @ values + self.shift)

    def of_rows(self, rows: csr_matrix, limits: Integers) -> tuple[csr_matrix, Integers]:
        """Further rows on the model's variables, as rows of `matrix`."""
        return csr_matrix(rows @ self.change), limits - rows @ self.shift


def _pivots(model: Matrix, priced: Integers) -> tuple[Integers, Integers]:
    """Some of the `priced` rows, each with a variable of factor 1 that is in none of the others."""
    terms = model.rows[priced].tocoo()
    rows, columns = priced[terms.row[terms.data == 1]], terms.col[terms.data == 1].astype(np.int64)
    for distinct in 0, 1:
        first = np.unique((rows, columns)[distinct], return_index=True)[1]
        rows, columns = rows[first], columns[first]
    alone = np.bincount(model.rows[rows].indices, minlength=model.size)[columns] == 1
    return rows[alone], columns[alone]
