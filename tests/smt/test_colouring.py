"""z3 on graph files, against the file's own check and against every colouring of small graphs."""

from contextlib import suppress
from itertools import combinations, product
from random import Random

import pytest

from ra_ir.errors import Disagreement, IllegalAllocation
from ra_ir.formats.graphs import GraphFile
from ra_ir.machine import STACK
from ra_opt.smt import Verdict
from ra_opt.smt.colouring import confirm_colouring_optimal, proper_colouring

NODES = 5


def random_file(seed):
    rng, pairs = Random(seed), list(combinations(range(NODES), 2))
    edges = tuple(rng.sample(pairs, rng.randint(2, 9)))
    affinities = tuple((*pair, rng.randint(1, 9)) for pair in rng.sample(pairs, 4))
    return (
        GraphFile(NODES, edges),
        GraphFile(NODES, edges, registers=2, may_spill=True),
        GraphFile(NODES, edges, registers=3, affinities=affinities, precoloured=seed % 2 * 3),
    )[seed % 3]


def proper(file):
    """Each proper colouring, with its cost."""
    found = {}
    for colouring in product((*range(NODES), STACK), repeat=NODES):
        with suppress(IllegalAllocation):
            found[colouring] = file.check(colouring)
    return found


@pytest.mark.parametrize("seed", range(24))
def test_z3_confirms_the_optimum_and_nothing_above_it(seed):
    file = random_file(seed)
    least = min(proper(file).values(), default=None)
    assert confirm_colouring_optimal(file, least, 60) is Verdict.OPTIMAL
    for claim in () if least is None else (least + 1, None):
        with pytest.raises(Disagreement):
            confirm_colouring_optimal(file, claim, 60)


@pytest.mark.parametrize("seed", range(6))
def test_z3_accepts_just_the_proper_colourings(seed):
    file, rng = random_file(seed), Random(seed)
    right = proper(file)
    for colouring in list(right)[:: len(right) // 5 + 1]:
        for node in range(NODES):
            changed = (*colouring[:node], rng.choice((-1, 0, 1, 2, 3, STACK)), *colouring[node + 1 :])
            if changed in right:
                assert proper_colouring(file, changed, 60) is Verdict.SAME
            else:
                with pytest.raises(IllegalAllocation):
                    proper_colouring(file, changed, 60)


def test_no_time_is_no_pass():
    file = GraphFile(2, ((0, 1),))
    assert proper_colouring(file, [0, 1], 0) is confirm_colouring_optimal(file, 2000, 0) is Verdict.UNKNOWN
