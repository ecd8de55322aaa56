"""Instructions that commute or have a three-address form. A copy costs 1, a spill 5 and a reload 20."""

import pytest

from ra_ir.builder import Def, FunctionBuilder, Use
from ra_ir.check.checker import check
from ra_ir.cost import Objective, Prices, cost
from ra_ir.errors import IllegalAllocation, InputError
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.stored import Stored
from ra_ir.formats.text import read_text, write_text
from ra_ir.function import ONCE
from ra_ir.result import Space
from ra_opt.counting import counting_bound
from ra_opt.search import Search
from ra_opt.smt import Cheaper, Verdict
from ra_opt.smt.cheaper import confirm_optimal
from ra_opt.smt.same import same_program
from ra_opt.solvers.budget import Budget
from ra_opt.split import optimise_split
from ra_opt.split.exact import ExactSearch
from support.cases import case
from support.properties import Depth, examine
from support.refined import refined_bound
from support.snippets import function, stored

THREE = "bank gpr = r0..r2"
LOOP = """(%a:r0)
    jump -> loop(%a)
    loop(%sum) freq 10:; %x = load; %next(tied %x) = add %x, %sum {}
    branch -> loop(%next) freq 9, exit freq 1
    exit freq 1:; ret %next:r0"""
CASES = {
    "the tie moves to the other use": ("(%a:r0, %b:r1); %c(tied %a) = add %a, %b {}; ret %c:r1", 1, 0),
    "the use that dies is overwritten": ("(%a:r0, %b:r1); %c(tied %a) = add %a, %b {}; ret %c, %a", 1, 0),
    "the fixed register takes the other factor": ("(%a:r0, %b:r1); %c = mul %a:r1, %b {}; ret %c", 2, 0),
    "only the other order can be placed": ("(%a:r0, %b:r1); %c:r1(tied %a) = add %a, %b {}; ret %c", 2, 0),
    "the use on the stack changes places": (
        "(%a:r0); %b:r0 = call clobbers(all); %c(tied %a) = add %a, %b(stack 3) {}; ret %c",
        25,
        8,
    ),
    "a sum stays in its register round a loop": (LOOP, 10, 0),
}


def optimum(subject, optimise=optimise_split, objective=Objective.SPEED):
    search = Search(Prices(subject, objective), Budget(2, deterministic=True))
    optimise(search)
    assert search.proved
    return search


@pytest.mark.parametrize("name", CASES)
def test_commuting_saves_what_it_should(name):
    text, written, commuted = CASES[name]
    assert optimum(function(text.format(""), THREE)).cost == written * ONCE
    subject = function(text.format("commutes(1, 2)"), THREE)
    search, prices = optimum(subject), Prices(subject)
    assert search.cost == refined_bound(prices, 0) == commuted * ONCE
    assert optimum(subject, lambda search: ExactSearch(search).run(2)).cost == search.cost
    assert counting_bound(prices) <= search.cost
    assert same_program(subject, search.allocation, 60) is Verdict.SAME
    with pytest.raises(Cheaper):
        confirm_optimal(prices, Space.SPLIT, search.cost + 1, 60)


@pytest.mark.parametrize(
    ("price", "objective", "least"),
    [(0, Objective.SPEED, 0), (2, Objective.SPEED, 2), (9, Objective.SPEED, 3), (9, Objective.SIZE, 0)],
)
def test_a_tie_is_dropped_where_that_is_cheaper_than_a_copy(price, objective, least):
    text = f"(%a:r0); %b(tied %a) = inc %a untied({price}); ret %a:r0, %b"
    subject = function(text, f"{THREE} moves(copy 3, spill 5, reload 20)")
    assert optimum(subject, objective=objective).cost == least * ONCE
    assert confirm_optimal(Prices(subject, objective), Space.SPLIT, least * ONCE, 60) is Verdict.OPTIMAL


@pytest.mark.parametrize(
    ("locations", "options", "price"),
    [
        ("r1 r0 r1", "commutes(%a, %b)", 0),
        ("r1 r0 r1", "", None),
        ("r2 r0 r1", "commutes(%a, %b)", None),
        ("r2 r0 r1", "untied(4)", 4),
        ("r1 r0 r1", "untied(4)", 4),
        ("r1 r0 r1", "untied(4) commutes(%a, %b)", 0),
        ("r1 slot0 r1", "commutes(%a, %b)", 3),
        ("r2 r0 slot1", "untied(4)", None),
        ("r0 slot0 r1", "commutes(%a, %b) untied(4)", None),
        ("r1 r1 r0", "commutes(%a, %b)", None),
    ],
)
def test_both_judges_accept_just_the_forms_that_are_declared(locations, options, price):
    c, a, b = locations.split()
    given = stored(
        f"""(%a:r0, %b:r1); spill slot0 <- r0; spill slot1 <- r1
        %c@{c}(tied %a) = add %a@{a}, %b@{b}(stack 3) {options}; ret""",
        THREE,
    )
    for judge in check, lambda *both: same_program(*both, 60):
        if price is None:
            with pytest.raises(IllegalAllocation):
                judge(given.function, given.allocation)
        else:
            assert judge(given.function, given.allocation) in (None, Verdict.SAME)
            assert cost(Prices(given.function), given.allocation) == (10 + price) * ONCE


def test_the_builder_declares_forms_and_both_formats_record_the_exchange():
    builder = FunctionBuilder("f", "arm32", [Def("a", "r0"), Def("b", "r1")])
    builder.add("add", [Def("c", tied="a")], ["a", "b"], commutes=[("a", "b")], untied_price=2)
    subject = builder.add("ret", uses=[Use("c", "r1")]).build()
    both = [Stored(subject, optimum(subject).allocation)]
    assert "commutes(%a, %b) untied(2) commuted(%a, %b)" in write_text(both)
    assert '"commuted"' in write_json(both)
    assert read_text(write_text(both)) == read_json(write_json(both)) == both


@pytest.mark.parametrize(
    ("instruction", "cause"),
    [
        ("%c = add %a, %b commutes(%a)", "takes two operands"),
        ("%c = add %a, %b commutes(0, 1)", "only two uses"),
        ("%c = add %a, %b commutes(%a, %a)", "only two uses"),
        ("%c = add %a(late), %b commutes(%a, %b)", "not late"),
        ("%c:gpr*2 = mul %a, %b commutes(%a, %b)", "has a range"),
        ("%c = add %a, %b untied(0)", "has no tie"),
        ("%c(tied %a) = add %a, %b untied(10001)", "a price must be"),
        ("%c@r0 = add %a@r0, %b@r1 commuted(%a, %b)", "no `commutes` names"),
        ("%c@r0(tied %a) = add %a@r0, %b@r1 commutes(%a, %b) commuted(%a, %b)", "only another form"),
    ],
)
def test_a_form_that_cannot_be_is_refused_at_its_line(instruction, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        stored(f"(%a:r0, %b:r1); {instruction}; ret")
    assert refusal.value.line == 5


@pytest.mark.parametrize("seed", range(12))
def test_no_bound_is_above_brute_force(seed):
    examine(case(seed, Depth.RELAXATION, shape="forms"), Depth.RELAXATION)
