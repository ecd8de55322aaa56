"""Register assignment of ranges, with no heuristic to start from and no exact model to help."""

from dataclasses import replace

import pytest

from ra_heuristic import first_allocation
from ra_ir.analysis.feasibility import require_feasible
from ra_ir.check.checker import check
from ra_ir.cost import Prices
from ra_ir.errors import Infeasible
from ra_ir.formats.machines import with_stack_slots
from ra_ir.function import ONCE
from ra_ir.svp64.multiply import multiplication
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget
from ra_opt.split.model.network import Network
from ra_opt.split.search.cut_pool import CutPool
from ra_opt.split.search.master import SplitMaster
from ra_opt.split.search.rounds import benders_rounds
from support.interpret import computes_the_same
from support.snippets import function

FOUR, SIX = "bank v = v0..v3", "bank v = v0..v5"
WIDE = "bank v = v0..v3 moves(copy 1, spill 5, reload 20, copy*2 1, spill*2 5, reload*2 20)"
CASES = {
    "a pair moves between two barriers": (
        "(); %t:v*2 = load; barrier clobbers(v2..v5); barrier clobbers(v0..v1, v4..v5); store %t:v*2; ret",
        SIX,
        2,
    ),
    "one lane of a pair is spilled, and only on the way to a rare call": (
        """(); %t:v*2 = load; branch -> call freq 0.1, exit freq 0.9
        call freq 0.1:; call clobbers(v1..v3); jump -> exit
        exit freq 1:; store %t:v*2; ret""",
        FOUR,
        2.5,
    ),
    "a range wraps around the only registers that survive": (
        "(); %t:v*3 = load; barrier clobbers(v1..v3); store %t:v*3; ret",
        SIX + " wraps",
        0,
    ),
    "a lane is in one range twice": ("(%a:v0); store {%a, %a}:v*2; ret", FOUR, 1),
    "two ranges are read with a lane in common": (
        "(); %t:v*3 = load; use %t[0..1]:v*2, %t[1..2]:v*2; ret",
        "bank v = v0..v2",
        0,
    ),
    "a tied range lives on": (
        "(); %t:v*2 = load; %u:v*2(tied %t) = op %t:v*2; use %t:v*2, %u:v*2; ret",
        FOUR,
        2,
    ),
    "a pair is spilled and reloaded by wide moves": (
        "(%a:v0..v1); call clobbers(all); ret %a:v2..v3",
        WIDE,
        25,
    ),
}


def assigned(subject, seconds=1):
    prices = Prices(subject)
    search = Search(prices, Budget(seconds, deterministic=True))
    for _ in benders_rounds(SplitMaster(search, Network(prices), CutPool())):
        if search.finished:
            break
    assert computes_the_same(subject, search.allocation)
    return search


@pytest.mark.parametrize("name", CASES)
def test_the_optimum(name):
    text, machine, optimum = CASES[name]
    assert assigned(function(text, machine)).cost == optimum * ONCE


def test_a_lane_gives_up_its_slot_while_another_needs_it():
    """With two slots, %a is spilled once. With one, it is spilled again after %b has had its turn."""
    text = """(%a:r0); %p, %q = two; use %p, %q; %b = op %a; %r = one; use %a, %r
    %s, %t = two %b; use %s, %t; ret %a"""
    roomy, tight = (assigned(function(text, f"bank gpr = r0..r1; stack-slots {slots}")) for slots in (2, 1))
    assert (len(roomy.allocation.slots()), len(tight.allocation.slots())) == (2, 1)


@pytest.mark.parametrize("machine", ["svp64", "svp64-strict"])
def test_a_kernel_has_an_allocation_on_the_smallest_stack_that_is_not_refused(machine):
    """One slot is left for the parallel copies."""
    kernel = multiplication("toom2.5", 30, 4, machine)

    def on(slots):
        return Prices(replace(kernel, machine=with_stack_slots(kernel.machine, slots)))

    with pytest.raises(Infeasible, match=r"at least \d+ stack slots") as refusal:
        require_feasible(on(1))
    least = int(str(refusal.value).partition("at least ")[2].split()[0])
    require_feasible(prices := on(least + 1))
    check(prices.function, first_allocation(prices))


def test_lanes_that_are_reloaded_for_their_last_use_leave_their_slots_to_those_that_they_displace():
    kernel = multiplication("schoolbook", 63, 63, "svp64-strict")
    check(kernel, first_allocation(Prices(kernel)))
