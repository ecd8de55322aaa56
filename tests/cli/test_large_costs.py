"""Costs past 2**53 thousandths keep every digit, wherever they are printed, compared or stored."""

import copy
import json
import pickle
import random
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

import ra_opt
from ra_ir.amounts import dump_json, excess, from_thousandths, gap, load_json, to_thousandths, total
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.text import read_text, write_text
from ra_opt.cli.gate import breaches

# The swap takes three copies, at 9,999 each, and runs 999,999,999.999 times.
HOT = """
machine expensive {
  bank gpr = r0..r2 moves(copy 9999)
}
function hot(%a:r0, %b:r1) {
entry freq 999999999.999:
  ret %b:r0, %a:r1
}
"""
COST = Decimal("999999999.999") * 3 * 9999


@pytest.fixture
def hot(cli):
    Path("hot.ra").write_text(HOT)
    assert Decimal(repr(float(COST))) != COST


def exact_rows(text):
    return [json.loads(line, parse_float=Decimal) for line in text.splitlines()]


def test_amounts_of_every_size_keep_their_thousandths():
    draw = random.Random(0)
    for count in 0, 10**15 - 1, 10**15, *(draw.randrange(10 ** draw.randint(1, 32)) for _ in range(2000)):
        amount, following = from_thousandths(count), from_thousandths(count + 1)
        assert Decimal(str(amount)) == Decimal(f"{amount:.3f}") == Decimal(f"{count}e-3")
        for same in load_json(dump_json(amount)), pickle.loads(pickle.dumps(amount)), copy.deepcopy(amount):
            assert (to_thousandths(same), same, hash(same)) == (count, amount, hash(amount))
        assert amount < following and following > amount and amount != following
        assert not (amount == following or amount >= following or following <= amount)
        assert excess(following, amount) == 0.001
        assert to_thousandths(total([amount, following])) == 2 * count + 1
        assert gap(following, amount) > 0 and (gap(following, 0.001) < 1)


def test_a_cost_is_an_ordinary_number(hot):
    result = ra_opt.allocate(ra_opt.load("hot.ra")[0])
    assert Decimal(str(result.cost)) == COST
    assert (result.cost * 0.5, result.cost - result.lower_bound) == (float(COST) / 2, 0)
    assert json.loads(json.dumps(result.to_json()))["cost"] == result.cost == float(COST) > 1
    assert type(ra_opt.allocate(ra_opt.load("sample.ra")[0]).cost) is float


def test_each_form_of_output(cli, hot):
    [row] = exact_rows(cli("allocate hot.ra --json --z3 optimal").out)
    assert (row["cost"], row["lower_bound"], row["z3"]) == (COST, COST, "optimal")
    assert f",{COST},{COST}," in cli("allocate hot.ra --format csv").out
    Path("twin.ra").write_text(HOT)
    tables = cli("compare hot.ra twin.ra").out
    assert f"{COST:,} (optimal)" in tables and f"{2 * COST:,}" in tables


def test_a_batch_resumes_from_the_exact_bound(cli, hot):
    cli("batch hot.ra --out out --allocators optimal")
    assert cli("batch hot.ra --out out --allocators optimal --z3 optimal --time-limit 5").status == 0
    for text in Path("out/results.jsonl").read_text(), cli("report out --json").out:
        [row] = exact_rows(text)
        assert (row["status"], row["cost"], row["lower_bound"]) == ("optimal", COST, COST)


def test_a_loss_of_one_thousandth_is_seen(cli, hot):
    """The allocation has a needless copy, at a price of 1, in a block that runs once in 1,000 calls."""
    machine = "machine two {\n bank gpr = r0..r2 moves(copy 9999)\n bank fpr = f0..f1 moves(copy 1)\n}\n"
    Path("in.ra").write_text(
        f"{machine}function f(%a:r0, %b:r1, %x:f0) {{\nentry freq 0.001:\n jump -> hot\n"
        "hot freq 999999999.999:\n use %a:r0, %b:r1\n ret %b:r0, %a:r1, %x:f0\n}\n"
    )
    assert cli("allocate in.ra -o best.ra").status == 0
    Path("worse.ra").write_text(Path("best.ra").read_text().replace("  jump", "  copy f1 <- f0\n  jump"))
    [row] = exact_rows(cli("check in.ra worse.ra --json").out)
    assert (row["status"], row["cost"] - row["best_cost"]) == ("feasible", Decimal("0.001"))
    assert [each["cost"] - each["best_cost"] for each in row["values"]] == [Decimal("0.001")]


def test_frequencies_up_to_the_limit_are_read_and_written_exactly():
    draw = random.Random(0)
    for count in 10**12, 10**12 - 1, *(draw.randrange(1, 10 ** draw.randint(1, 12)) for _ in range(100)):
        stored = read_text(HOT.replace("999999999.999", str(Decimal(count) / 1000)))
        for [each] in stored, read_text(write_text(stored)), read_json(write_json(stored)):
            assert each.function.blocks[0].frequency == count


@pytest.mark.parametrize(
    ("cost", "bound", "limit", "fails"),
    [(10**18 + 1, 10**18, 0.0, True), (100_000, 93_000, 7.0, False), (100_000, 92_999, 7.0, True)],
)
def test_the_gate_compares_exactly(rare_call, cost, bound, limit, fails):
    """In floats, the first gap is 0, and the second is a little over 7%."""
    result = ra_opt.allocate(rare_call, "irc", z3="off")
    row = replace(result, cost=from_thousandths(cost), lower_bound=from_thousandths(bound))
    assert bool(list(breaches([row], limit))) == fails
