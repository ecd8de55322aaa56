"""The model with named registers, on its own. A copy costs 1, a spill 5 and a reload 20."""

import pytest

from ra_ir.cost import Objective, Prices
from ra_ir.errors import Infeasible
from ra_ir.function import ONCE
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget
from ra_opt.split.exact import ExactSearch
from support.cases import tight_case
from support.interpret import computes_the_same
from support.snippets import function
from support.tight import brute_force_verdict

ONE, TWO, THREE = (f"bank gpr = r0..r{last}" for last in range(3))
WIDE = "bank gpr = r0..r3 moves(copy 1, copy*2 1, spill 5, spill*2 5, reload 20, reload*2 20)"
SWAP = "(%a:r0, %b:r1); ret %a:r1, %b:r0"
ACROSS_A_CALL = "(%a:r0, %b:r1); call clobbers(all); use %a; call clobbers(all); ret %b"
CASES = {
    "a swap goes through a free register": (SWAP, THREE, 3),
    "a swap goes through the stack where no register is free": (SWAP, TWO, 26),
    "a scratch register that is callee-saved is paid for": (
        SWAP,
        f"{THREE}; callee-saved r2; stack-slots 0",
        28,
    ),
    "a cycle is not broken by a move beside it": (
        "(%a:r0, %b:r1, %c:r2); ret %a:r1, %b:r0, %c:r3",
        "bank gpr = r0..r3",
        4,
    ),
    "a constant passes through the class that it is made in": (
        "(%a:r0); const %k:r0 = mov 1; ret %a:r0, %k:r1",
        THREE,
        4,
    ),
    "a large stack that is bounded is packed": (ACROSS_A_CALL, f"{TWO}; stack-slots 100", 50),
    "a parameter that is undefined on one edge shares its sibling's register": (
        """(%a:r0); branch -> one, two
        one:; jump -> join(%a, %a)
        two:; %b = make; jump -> join(_, %b)
        join(%p, %q):; use %p; ret %q""",
        ONE,
        0,
    ),
    "a call spares the only bits that are read": ("(%a:r0); call trims(r0) to 32; ret %a(bits 32)", ONE, 0),
    "a def that is tied on the stack leaves its input a slot of its own": (
        """(%a:r0); call clobbers(all)
        %b(tied %a, stack 1) = inc %a(stack 1)
        use %a(stack 1); use %b(stack 1); ret""",
        TWO,
        14,
    ),
    "one wide copy moves two values": ("(%a:r0, %b:r1); ret %a:r2, %b:r3", WIDE, 1),
    "a wide copy cannot turn them round": ("(%a:r0, %b:r1); ret %a:r3, %b:r2", WIDE, 2),
    "a wide spill and a wide reload serve two values": (
        "(%a:r0, %b:r1); call clobbers(all); ret %a, %b",
        WIDE,
        25,
    ),
    "half of a wide move costs as much as all of it": ("(%a:r0); call clobbers(all); ret %a", WIDE, 25),
    "three floats of ARM32 cross a call in two wide moves each way": (
        "(%x:s0, %y:s1, %z:s2); call clobbers(s0..s15); use %x:spr, %y:spr, %z:spr; ret",
        "arm32",
        50,
    ),
    "a lane has a slot in each of two ranges on the stack": (
        "(%a:r0, %b:r1); use {%a, %b}:slots(stack 1), {%b, %a}:slots(stack 1); ret",
        f"{TWO}; class slots bank gpr width 2",
        17,
    ),
}


def solved(prices):
    search = Search(prices, Budget(5, deterministic=True))
    ExactSearch(search).run(5)
    return search


@pytest.mark.parametrize("name", CASES)
def test_the_optimum_is_found_and_proved(name):
    text, machine, least = CASES[name]
    search = solved(Prices(function(text, machine)))
    assert search.cost == search.bound == least * ONCE


def test_a_swap_counts_its_scratch_register():
    search = solved(Prices(function(SWAP), Objective.REGISTERS))
    assert search.cost == search.bound == 3 * ONCE


def test_a_swap_with_nothing_to_spare_is_infeasible():
    with pytest.raises(Infeasible):
        solved(Prices(function(SWAP, f"{TWO}; stack-slots 0")))


def test_a_stack_that_was_taken_to_be_unbounded_still_has_its_limit():
    names = [f"%v{k}" for k in range(6)]
    made, used = ("; ".join(form.format(name) for name in names) for form in ("{} = make", "use {}"))
    with pytest.raises(Infeasible):
        solved(Prices(function(f"(); {made}; call clobbers(all); {used}; ret", f"{ONE}; stack-slots 5")))


def test_short_runs_add_up_to_a_proof():
    search = Search(Prices(function(ACROSS_A_CALL, TWO)), Budget(5, deterministic=True))
    exact = ExactSearch(search)
    exact.run(1e-5)
    assert search.cost is None and 0 < search.budget.work < 1e-3
    exact.run(1)
    assert search.cost == search.bound == 50 * ONCE


def test_tight_functions_are_proved_at_the_cost_that_brute_force_finds():
    """Brute force gets only the smallest, since it takes seconds on the others."""
    verdicts = []
    for prices in map(tight_case, range(125, 200)):
        subject = prices.function
        try:
            search = solved(prices)
        except Infeasible:
            allocation = None
        else:
            allocation = search.allocation
            assert search.proved and computes_the_same(subject, allocation), subject.name
        if subject.size <= 8 and len(subject.blocks) <= 2 and len(subject.machine.banks[0].units) <= 3:
            verdicts.append(brute_force_verdict(prices, allocation))
    assert "DISAGREES" not in verdicts and verdicts.count("agrees") >= 10
