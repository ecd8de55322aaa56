"""The master's cuts on ranges. There are too many to state, so they are found while it is solved."""

from dataclasses import dataclass
from itertools import accumulate, chain
from random import Random

import numpy as np
from scipy.sparse import csr_matrix

from ra_opt.solvers.budget import Budget
from ra_opt.solvers.lazy_rows import Rows
from ra_opt.solvers.matrix import Reals
from ra_opt.solvers.substitution import Substitution
from ra_opt.split.model.adjacency.conflicts import PathCut
from ra_opt.split.model.adjacency.path_cuts import Adjacency

SEPARATING = 5e-6
"""The seconds that one look for conflicts takes, for each fact."""


@dataclass
class LazyCuts:
    adjacency: Adjacency
    substitution: Substitution
    known: dict[PathCut, None]
    budget: Budget

    def broken_by(self, point: Reals, packing: bool) -> Rows | None:
        """The cuts against a `point` of the substituted program, as its rows. They join the `known` ones.

        With `packing`, the groups of an integer point must also fit in their banks together.
        """
        adjacency, change = self.adjacency, self.substitution.change
        values = (change @ point + self.substitution.shift).tolist()
        self.budget.charge(0.001 + SEPARATING * len(adjacency.traces.facts))
        if cuts := adjacency.broken_cuts(values):
            # A second order of merging finds other cuts, which saves rounds.
            cuts += adjacency.broken_cuts(values, Random(len(self.known)))
        elif packing and np.array_equal(point, np.rint(point)):
            found = (each.cut() for each in adjacency.packings(values, self.budget))
            cuts = [each for each in found if each is not None]
        if not cuts:
            return None
        self.known.update(fresh := dict.fromkeys(cuts))
        columns = list(map(adjacency.variables, fresh))
        ends = np.array([0, *accumulate(map(len, columns))])
        terms = np.ones(ends[-1], np.int64), np.array(list(chain(*columns)), int), ends
        rows = csr_matrix(terms, (len(fresh), len(values)))
        rows.sum_duplicates()
        return self.substitution.of_rows(rows, np.diff(ends) - 1)
