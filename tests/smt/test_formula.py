"""The bound on a formula's cost, which must be exact for weights of any size."""

import math
from itertools import compress, product
from random import Random

import pytest

from ra_opt.smt.formula import Formula
from ra_opt.smt.script import any_of


@pytest.mark.parametrize("bits", [3, 20, 22, 24, 29, 30, 31, 32, 33, 50, 70])
def test_the_least_cost_of_a_covering_problem(bits):
    for rng in map(Random, range(10)):
        formula = Formula(math.inf)
        names = [formula.variable() for _ in range(9)]
        prices = [rng.getrandbits(bits) + 1 for _ in range(rng.randint(1, 9))]
        weights = [rng.choice(prices) for _ in names]
        for name, weight in zip(names, weights):
            formula.charge(name, weight, place=rng.randrange(2), payer=rng.randrange(2))
        clauses = [rng.sample(range(9), 2) for _ in range(16)]
        for clause in clauses:
            formula.require(any_of(names[each] for each in clause))
        least = min(
            sum(compress(weights, chosen))
            for chosen in product((0, 1), repeat=9)
            if all(chosen[one] or chosen[other] for one, other in clauses)
        )
        assert formula.cheaper_than(least) is None
        model = formula.cheaper_than(least + 1)
        assert formula.spent(model, 0) + formula.spent(model, 1) == least
