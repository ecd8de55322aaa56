"""What real compilers emit is accepted at its cost, and both judges reject a wrong variant of each."""

import pytest

from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import IllegalAllocation, InputError
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.matching import match_allocation
from ra_ir.formats.text import read_text, write_text
from ra_ir.function import ONCE
from ra_opt.smt import Verdict
from ra_opt.smt.same import same_program
from support.interpret import computes_the_same

MACHINE = """machine m {
  bank gpr = r0..r2 moves(copy 1, swap 3, spill 5, reload 20)
  bank fpr = f0..f1
}
"""

# The input, the output, its cost, and a change that makes it wrong. A `;` stands for a new line.
PAIRS = {
    "a coalesced copy is gone": (
        "(%a:r0) {; %b = copy %a; %c = neg %b; ret %c:r0",
        "(%a:r0) {; %c@r0 = neg %b@r0; ret %c:r0",
        0,
        ("%b@r0", "%b@r1"),
    ),
    "a coalesced copy to a name that has another def": (
        "(%a:f0) {; %b:fpr = op; use %b; %b = copy %a; ret %b:f0",
        "(%a:f0) {; %b:f1 = op; use %b@f1; ret %b:f0",
        0,
        ("%b:f1 = op; use %b@f1", "%b:f0 = op; use %b@f0"),
    ),
    "block parameters are gone": (
        "(%a:r0) {; jump -> l(%a); l(%i):; %j = dec %i; br %j -> l(%j), e; e:; ret",
        "(%a:r0) {; jump -> l; l:; %j@r0 = dec %i@r0; br %j@r0 -> l, e; e:; ret",
        0,
        ("%j@r0 = dec %i@r0; br %j@r0", "%j@r1 = dec %i@r0; br %j@r1"),
    ),
    "a constant is its instruction": (
        "() {; const %k = li 5; ret %k:r0",
        "() {; %k@r0 = li 5; ret %k:r0",
        1,
        ("%k@r0", "%k@r1"),
    ),
    "a constant is made twice, under other names": (
        "() {; const %k = li 5; const %j = li 6; use %k, %j; ret %k:r0",
        "() {; %x@r1 = li 5; %y@r0 = li 6; use %x@r1, %y@r0; %x@r0 = li 5; ret %x:r0",
        3,
        ("%x@r0 = li 5", "%x@r0 = li 6"),
    ),
    "no operands": ("() {; ret", "() {; ret", 0, ("ret", "spill slot0 <- slot1; ret")),
    "an argument on the stack": (
        "(%a:slot0) {; ret %a:r0",
        "(%a:slot0) {; reload r0 <- slot0; ret %a:r0",
        20,
        ("slot0", "slot1"),
    ),
    "a result on the stack": (
        "(%a:f1) {; ret %a:slot2",
        "(%a:f1) {; spill slot2 <- f1; ret %a@slot2",
        5,
        ("slot2", "slot0"),
    ),
    "a range on the stack": (
        "(%a:slot1..slot2) {; ret %a[1]:r0",
        "(%a:slot1..slot2) {; reload r0 <- slot2; ret %a[1]:r0",
        20,
        ("<- slot2", "<- slot1"),
    ),
    "a terminator defines a value": (
        "(%a:r0) {; jump -> l; l:; %b = dbnz %a -> l, e; e:; ret %b:r1",
        "(%a:r0) {; jump -> l; l:; %b@r1 = dbnz %a@r0 -> l, e; e:; ret %b:r1",
        0,
        ("%b@r1", "%b@r2"),
    ),
    "a swap": (
        "(%a:r0, %b:r1) {; ret %b:r0, %a:r1",
        "(%a:r0, %b:r1) {; swap r0 <- r1; ret %b:r0, %a:r1",
        3,
        ("swap r0 <- r1", "swap r0 <- r2"),
    ),
    "a swap only where the bank has one": (
        "(%a:f0) {; ret %a:f1",
        "(%a:f0) {; copy f1 <- f0; ret %a:f1",
        1,
        ("copy", "swap"),
    ),
}


def text(body):
    return f"{MACHINE}function f{body}\n}}".replace(";", "\n")


def matched(original, allocated):
    function = read_text(text(original))[0].function
    return match_allocation(function, read_text(text(allocated), inputs={"f": function})[0])


@pytest.mark.parametrize("name", PAIRS)
def test_it_is_accepted_and_stored(name):
    original, allocated, amount, _ = PAIRS[name]
    stored = matched(original, allocated)
    check(stored.function, stored.allocation)
    assert same_program(stored.function, stored.allocation, 60) is Verdict.SAME
    assert computes_the_same(stored.function, stored.allocation)
    assert cost(Prices(stored.function), stored.allocation) == amount * ONCE
    assert read_text(write_text([stored])) == read_json(write_json([stored])) == [stored]


@pytest.mark.parametrize("name", PAIRS)
def test_a_wrong_variant_is_rejected_by_the_checker_and_by_z3(name):
    original, allocated, _, change = PAIRS[name]
    stored = matched(original, allocated.replace(*change))
    with pytest.raises(IllegalAllocation):
        check(stored.function, stored.allocation)
    with pytest.raises(IllegalAllocation, match="z3"):
        same_program(stored.function, stored.allocation, 60)


@pytest.mark.parametrize(
    ("original", "allocated", "cause"),
    [
        ("(%a:r0) {; ret %a", "(%a:r0) {; ret %typo@r0", "%typo is used but never defined"),
        ("() {; const %k = li 5; ret %k", "() {; %k@r0 = li 6; ret %k@r0", "it has `li 6`"),
        ("(%a:r0) {; ret %a", "(%a:r0) {; swap r0 <- slot0; ret %a@r0", "two different registers"),
        ("(%a:r0) {; ret %a", "(%a:r0) {; swap r0 <- r0; ret %a@r0", "two different registers"),
        ("(%a:r0) {; %b:slot0 = copy %a; ret %b", "", "a copy cannot be fixed in a slot"),
        ("(%a:r0) {; ret %a:slot0..slot1", "", "1 units cannot be in slot0..slot1"),
    ],
)
def test_what_makes_no_sense_is_refused(original, allocated, cause):
    with pytest.raises(InputError, match=cause):
        matched(original, allocated)
