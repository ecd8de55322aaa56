"""Among allocations of equal cost, the one with short code. A copy costs 1, a spill 5 and a reload 20."""

from collections import Counter
from random import Random

import pytest

import ra_opt
from benchmarks.text_size import text_bytes
from ra_heuristic import ALLOCATORS
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.encodings import Encodings, ShortEncoding
from ra_ir.errors import GaveUp, Unsupported
from ra_ir.function import ONCE
from ra_ir.llvm import open_module
from ra_opt.tie_breaking import break_ties, fold, promote, recolour, recolouring
from support.cases import case
from support.interpret import computes_the_same
from support.properties import Depth
from support.snippets import defined_in, function, stored


class RandomEncodings(Encodings):
    """They pull the registers every way, so that all kinds of move are made."""

    def of_instruction(self, instruction):
        count = len(instruction.operands)
        for index in range(count):
            chance = Random(f"{instruction.opcode} {index} {instruction.operands[index].lanes}")
            yield ShortEncoding(1, ((index, chance.getrandbits(32)),))
            yield ShortEncoding(2, (), (index, chance.randrange(count)))


def test_random_allocations_stay_legal_and_cost_no_more(monkeypatch):
    monkeypatch.setattr(recolouring, "encodings_for", RandomEncodings)
    changed = Counter()
    for seed in range(COUNT := 150):
        prices = case(seed, Depth.HEURISTICS, shape="any" if seed % 3 else "rare")
        try:
            allocation = ALLOCATORS["linear-scan"].run(prices)
        except (GaveUp, Unsupported):
            continue
        for improve in promote, fold, recolour:
            check(prices.function, found := improve(prices, allocation))
            assert computes_the_same(prices.function, found), seed
            assert cost(prices, found) <= cost(prices, allocation), seed
            changed[improve] += found != allocation
    assert changed[recolour] > COUNT / 3


def improved(text, machine):
    given = stored(text, machine)
    check(given.function, given.allocation)
    check(given.function, found := break_ties(Prices(given.function), given.allocation))
    return given.function, found


def test_the_optimum_follows_the_order_of_its_classes():
    subject = function(
        "(); %a:odd = load; %b:odd = load; ret %a, %b", "bank gpr = r0..r7; class odd = r5, r3, r1, r7"
    )
    result = ra_opt.allocate(subject, jobs=1)
    assert (result.status, result.z3) == ("optimal", "same")
    assert set(defined_in(subject, result.allocation).values()) == {"r5", "r3"}


def test_a_callee_saved_register_gives_way_only_to_one_that_costs_the_same():
    machine = "bank gpr = r0..r3; callee-saved r0, r1, r3"
    subject, found = improved("(); %a@r3 = load; %b@r2 = load; ret %a@r3, %b@r2", machine)
    assert defined_in(subject, found) == {"a": "r0", "b": "r2"}


@pytest.mark.parametrize(
    ("use", "between", "reloads"),
    [("%a@r1(stack 20)", "", 0), ("%a@r1(stack 21)", "", 1), ("%a@r1(stack 20)", "spill slot0 <- r0;", 1)],
)
def test_a_reload_is_folded_if_that_costs_no_more_and_its_slot_is_intact(use, between, reloads):
    text = f"""(%a:r0@r0); spill slot0 <- r0; %b:r0@r0 = call clobbers(all)
        reload r1 <- slot0; {between} %c@r0 = add %b@r0, {use}; ret %c@r0"""
    subject, found = improved(text, "bank gpr = r0..r3")
    assert found.lanes_edited()["reload"] == reloads
    assert cost(Prices(subject), found) == (30 if between else 25) * ONCE


@pytest.mark.parametrize(("defined", "slots"), [("%a@r1", 0), ("%a:r1@r1", 1)])
def test_a_callee_saved_register_takes_a_slots_place_if_that_needs_no_copy(defined, slots):
    text = f"""(); {defined} = load; spill slot0 <- r1; call clobbers(r0..r2)
        reload r0 <- slot0; store %a@r0; ret"""
    subject, found = improved(text, "bank gpr = r0..r3; callee-saved r3")
    assert (len(found.slots()), cost(Prices(subject), found)) == (slots, 25 * ONCE)


def test_a_reload_that_also_serves_a_range_stays():
    text = """(%a:r0@r0); spill slot0 <- r0; %b:r0@r0 = call clobbers(all); reload r1 <- slot0
        store {%b, %a}@r0..r1; %c@r0 = add %b@r0, %a@r1(stack 20); ret %c@r0"""
    assert improved(text, "bank gpr = r0..r3")[1].lanes_edited()["reload"] == 1


MIXING = """
long mix(unsigned *p, long *q) {
    long a = q[0], b = q[1], c = q[2], d = q[3];
    for (unsigned x = 0, y = 1; *p; p += 4) {
        x = (((x | p[0]) - p[1]) & p[2]) ^ y;
        y = (y >> 3 ^ x) + p[3];
        a += b *= c ^= d -= y;
    }
    return a;
}
"""


@pytest.mark.parametrize("target", ["riscv64", "x86_64"])
def test_real_code_gets_shorter_than_greedy_makes_it(llvm, tmp_path, target):
    (source := tmp_path / "mix.c").write_text(MIXING)
    module = open_module(source, target)
    [subject], sizes = module.functions, []
    greedy = module.baseline("greedy")["mix"]
    for allocation in greedy, break_ties(Prices(subject), greedy):
        module.write({"mix": allocation}, tmp_path / "mix.o")
        sizes.append(text_bytes(tmp_path / "mix.o"))
    assert sizes[1] < sizes[0]
