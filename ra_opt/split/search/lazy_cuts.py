"""Path cuts for the master. There are too many to state, so they are found while the relaxation is solved."""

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


def broken_path_cuts(
    adjacency: Adjacency, substitution: Substitution, known: dict[PathCut, None], budget: Budget, point: Reals
) -> Rows | None:
    """The cuts against a `point` of the substituted program, as its rows. They also join the `known` ones."""
    values = (substitution.change @ point + substitution.shift).tolist()
    budget.charge(0.001 + SEPARATING * len(adjacency.traces.facts))
    if not (cuts := adjacency.broken_cuts(values)):
        return None
    # A second order of merging finds other cuts, which saves rounds.
    found = dict.fromkeys(cuts + adjacency.broken_cuts(values, Random(len(known))))
    known.update(found)
    columns = list(map(adjacency.variables, found))
    ends = np.array([0, *accumulate(map(len, columns))])
    rows = csr_matrix((np.ones(ends[-1], np.int64), list(chain(*columns)), ends), (len(found), len(values)))
    rows.sum_duplicates()
    return substitution.of_rows(rows, np.diff(ends) - 1)
