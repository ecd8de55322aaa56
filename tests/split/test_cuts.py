"""What the relaxation and its cuts prove without the exact model. A copy costs 1, a spill 5, a reload 20."""

import pytest

from ra_ir.cost import Prices
from ra_ir.function import ONCE
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget
from ra_opt.split import optimise_split
from ra_opt.split.model.network import Network
from ra_opt.split.search import schedule
from ra_opt.split.search.cut_pool import CutPool
from support.snippets import function

CASES = {
    "nothing moves in a full bank until one value is spilled": (
        "(%a:r0, %b:r1, %c:r2); use %a:r1, %b:r0, %c; ret",
        "bank gpr = r0..r2",
        26,
    ),
    "three values in an odd cycle share the two registers that survive calls": (
        """()
        %x, %y = make; jump -> loop(%x, %y)
        loop(%a, %c) freq 10:
        call clobbers(r0, r1); use %c; %b = make
        call clobbers(r0, r1); use %a; %d = make
        call clobbers(r0, r1); use %b; %e = make
        branch -> again freq 9, exit freq 1
        again freq 9:; jump -> loop(%e, %d)
        exit freq 1:; ret""",
        "bank gpr = r0..r3",
        10,
    ),
    "a narrow copy serves the loop, and a whole one waits in a slot": (
        """()
        %v:wide = make; jump -> loop
        loop freq 10:
        call clobbers(r0) trims(r1) to 64; use %v:narrow; branch -> loop freq 9, exit freq 1
        exit freq 1:; other; use %v:wide; ret""",
        "bank gpr = r0..r1; class wide = r0..r1 bits 128; class narrow = r0..r1 bits 64",
        25,
    ),
    "a copy that is cut short serves a narrow parameter": (
        """()
        %v:wide = make; %w:narrow = make; branch -> call freq 0.5, join(%w) freq 0.5
        call freq 0.5:; use %v:wide; call clobbers(r0) trims(r1) to 64; jump -> join(%v)
        join(%p:gpr(bits 64)) freq 1:; use %p:narrow; ret""",
        "bank gpr = r0..r1; class wide = r0..r1 bits 128; class narrow = r0..r1 bits 64",
        0.5,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_relaxation_alone_proves_the_optimum(name, monkeypatch):
    text, machine, optimum = CASES[name]
    monkeypatch.setattr(schedule, "EXACT_LARGEST", -1)
    search = Search(Prices(function(text, machine)), Budget(3, deterministic=True))
    optimise_split(search)
    assert search.cost == search.bound == optimum * ONCE


@pytest.mark.parametrize("coarse", [False, True])
def test_two_copies_of_a_value_pass_through_blocks_that_do_not_tell_them_apart(coarse):
    diamonds = "".join(
        f"top{each} freq 100:; branch -> side{each} freq 50, top{each + 1} freq 50;"
        f"side{each} freq 50:; jump -> top{each + 1};"
        for each in range(3)
    )
    subject = function(
        f"""(%a:r0); jump -> loop
        loop freq 100:; use %a:r0, %a:r1; jump -> top0
        {diamonds}
        top3 freq 100:; branch -> loop freq 99, exit freq 1
        exit freq 1:; ret"""
    )
    budget = Budget(3, deterministic=True)
    matrix = CutPool(coarse).relaxation(Network(Prices(subject)), budget).program.finish().matrix
    assert matrix.solve(budget).bound <= 1 * ONCE


def test_a_local_constant_loses_what_its_loop_would_have_saved():
    subject = function(
        """()
        const %k = 7; jump -> loop
        loop freq 10:; use %k; branch -> loop freq 9, exit freq 1
        exit freq 1:; ret"""
    )
    prices, budget = Prices(subject), Budget(3, deterministic=True)
    networks = Network(prices), Network(prices, local={0})
    optima = [
        CutPool().relaxation(each, budget).program.finish().matrix.solve(budget).bound for each in networks
    ]
    assert optima == [1 * ONCE, 10 * ONCE]
    assert networks[1].constants.loss[0] == 9 * ONCE


def test_an_expensive_constant_may_be_spilled_and_reloaded_within_one_segment():
    subject = function(
        """(%a:r0)
        const %k = li 0 price(100); use %k; branch -> rare
        rare freq 0.1:; %b:r1 = make; branch -> exit
        exit freq 1:; use %a, %k; ret""",
        "bank gpr = r0..r1",
    )
    budget, cuts = Budget(3, deterministic=True), CutPool()
    cuts.told_apart["gpr", 0] = {1}
    matrix = cuts.relaxation(Network(Prices(subject)), budget).program.finish().matrix
    assert matrix.solve(budget).bound == (100 + 0.1 * (5 + 20)) * ONCE
