"""Optima with operands that are fixed in slots, with swaps, and with terminators that define values."""

import pytest

from ra_heuristic import ALLOCATORS, first_allocation
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.formats.text import read_text
from ra_ir.function import ONCE
from ra_ir.result import Space
from ra_opt.search import Search
from ra_opt.smt import Cheaper, Verdict
from ra_opt.smt.cheaper import confirm_optimal
from ra_opt.solvers.budget import Budget
from ra_opt.split import optimise_split
from support.cases import case
from support.properties import Depth, examine

EXCHANGE = "(%a:r0, %b:r1) {; ret %b:r0, %a:r1"
ROTATION = "(%a:r0, %b:r1, %c:r2) {; ret %b:r0, %c:r1, %a:r2"


def prices_of(body, swap=None):
    moves = "copy 1, spill 5, reload 20" + (f", swap {swap}" if swap else "")
    text = f"machine m {{; bank gpr = r0..r2 moves({moves}); }}; function f{body}; }}"
    return Prices(read_text(text.replace(";", "\n"))[0].function)


@pytest.mark.parametrize(
    ("body", "swap", "least"),
    [
        (EXCHANGE, 1, 1),
        (EXCHANGE, 4, 3),  # Three copies, through r2.
        (ROTATION, 3, 6),  # Two swaps, as no register is free.
        ("(%a:slot1, %b:slot0) {; ret %a:slot1, %b:r0", None, 20),
        ("(%a:slot0) {; ret %a:slot1", None, 25),
        ("(%a:slot0, %b:r0) {; call %b:slot0; ret %a:r0", None, 26),  # %a waits in r1 for r0.
        ("(%a:r0) {; ret %a:slot0, %a:slot1", None, 10),
        ("(%a:r0) {; %b:r0 = call clobbers(r0, r1) -> x, y; x:; ret %b:r0; y:; ret %a:r2", None, 1),
    ],
)
def test_the_optimum_is_proved_and_z3_agrees(body, swap, least):
    prices = prices_of(body, swap)
    search = Search(prices, Budget(5, deterministic=True))
    search.run(optimise_split)
    assert search.cost == search.bound == least * ONCE
    assert confirm_optimal(prices, Space.SPLIT, search.cost, 60) is Verdict.OPTIMAL
    with pytest.raises(Cheaper):
        confirm_optimal(prices, Space.SPLIT, search.cost + 1, 60)


@pytest.mark.parametrize("allocate", [first_allocation, ALLOCATORS["irc"].run, ALLOCATORS["linear-scan"].run])
def test_heuristics_reach_fixed_slots_without_further_moves(allocate):
    prices = prices_of("(%a:slot2, %b:slot0) {; %c = add %a, %b; ret %c:slot0")
    check(prices.function, allocation := allocate(prices))
    assert cost(prices, allocation) == 45 * ONCE


def test_random_functions_with_them_meet_every_property():
    for seed in range(30):
        examine(case(seed, Depth.HEURISTICS, shape="rare"), Depth.HEURISTICS)
    for seed in range(3):
        examine(case(seed, Depth.BOUNDS, shape="rare"), Depth.BOUNDS)
