"""z3's check against the checker and an interpreter, on right allocations and spoilt ones."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest
import z3

from ra_heuristic import ALLOCATORS
from ra_ir.check import checker
from ra_ir.cost import Prices
from ra_ir.errors import GaveUp, IllegalAllocation
from ra_ir.formats.text import read_text
from ra_ir.machine import WHOLE
from ra_opt.smt import Verdict
from ra_opt.smt.constraints import among
from ra_opt.smt.same import same_program
from support.generate import random_function
from support.interpret import computes_the_same
from support.machines import RARE
from support.mutate import mutate
from support.scale import long_function

LOOP = """
machine two {
  bank r = r0..r1
}
allocated function f(%a:r0) {
  jump -> loop(%a)
loop(%p):
  %next@r1 = add %p@r0
  branch
  -> loop(%next)
    copy r0 <- r1
  -> exit
exit:
  ret %p@r0
}
"""


def accepts(judge, *arguments):
    try:
        assert judge(*arguments) in (None, Verdict.SAME)
    except IllegalAllocation:
        return False
    return True


def mutation_outcomes(seeds, mutants=8):
    outcomes = Counter()
    for seed in seeds:
        function, rng = random_function(seed, **RARE if seed % 3 == 0 else {}), Random(seed)
        with suppress(GaveUp):
            right = ALLOCATORS["linear-scan"].run(Prices(function))
            for _ in range(mutants):
                mutant = mutate(rng, function, right)
                legal = accepts(checker.check, function, mutant)
                assert accepts(same_program, function, mutant, 60) == legal, (seed, mutant)
                if accepts(checker.check_rules, function, mutant):
                    same = computes_the_same(function, mutant)
                    assert same or not legal, (seed, mutant)
                    outcomes["harmless" if legal else "on another path" if same else "wrong values"] += 1
                else:
                    outcomes["against the rules"] += 1
    return outcomes


def test_the_checker_and_z3_agree_on_mutants_and_reject_all_that_change_a_value():
    outcomes = mutation_outcomes(range(120))
    assert min(outcomes["harmless"], outcomes["wrong values"], outcomes["against the rules"]) > 100


def test_z3_is_not_misled_by_a_broken_checker(monkeypatch):
    [stored] = read_text(LOOP.replace("    copy r0 <- r1\n", ""))
    monkeypatch.setattr(checker, "_meet", lambda first, second: first)
    checker.check(stored.function, stored.allocation)
    with pytest.raises(IllegalAllocation, match="the edge from loop to loop may not find %p in r0"):
        same_program(stored.function, stored.allocation, 60)


def test_a_certificate_that_says_everything_proves_nothing():
    [stored] = read_text(LOOP.replace("(%a:r0)", "(%a:r1)"))
    everything = {unit: dict.fromkeys(range(3), WHOLE) for unit in range(2)}
    with pytest.raises(IllegalAllocation):
        same_program(stored.function, stored.allocation, 60, dict.fromkeys(range(3), everything))


def test_an_allocation_of_another_shape_is_rejected():
    [stored] = read_text(LOOP)
    with pytest.raises(IllegalAllocation, match="other blocks"):
        same_program(stored.function, replace(stored.allocation, blocks=stored.allocation.blocks[:2]), 60)


def test_no_time_is_no_pass():
    [stored] = read_text(LOOP)
    assert same_program(stored.function, stored.allocation, 0) is Verdict.UNKNOWN


def test_a_fault_is_found_in_any_batch_of_a_long_function():
    function = long_function(1500)
    right = ALLOCATORS["linear-scan"].run(Prices(function))
    assert same_program(function, right, 120) is Verdict.SAME
    for number in 0, len(right.blocks) - 1:
        blocks = list(right.blocks)
        blocks[number] = replace(blocks[number], before=((),) * len(blocks[number].before))
        with pytest.raises(IllegalAllocation):
            same_program(function, replace(right, blocks=tuple(blocks)), 120)


@pytest.mark.parametrize("members", [(), (3,), (0, 1, 2, 3), (1, 4, 7), (9, 0, 2, 4, 5, 6, 11)])
def test_a_class_written_as_spans_has_just_its_members(members):
    def holds(number):
        return z3.is_true(z3.simplify(z3.parse_smt2_string(f"(assert {among(str(number), members)})")[0]))

    assert set(filter(holds, range(14))) == set(members)


def test_a_class_of_any_size_is_a_short_formula():
    assert len(among("u", range(0, 16_000, 2))) < 50
