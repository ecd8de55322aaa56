"""The causes of a loss: each has its name, and together they make the gap."""

from dataclasses import replace

import pytest

from ra_heuristic import ALLOCATORS
from ra_ir.amounts import to_thousandths
from ra_ir.check.checker import check
from ra_ir.cost import Charge, Objective, Prices, charges, cost
from ra_ir.errors import RaError
from ra_ir.formats.text import read_text
from ra_ir.function import ONCE
from ra_ir.result import Result, Space, Status
from ra_opt.driver.losses import abridged, losses
from ra_reports import attribution
from ra_reports.causes import explained
from ra_reports.standings import Comparison
from ra_reports.summary import NOT_ANALYSED, NOT_PROVED, OFFSET, headlines, measured
from ra_reports.tables import format_comparison
from support.generate import random_function

LOOP = """
machine tiny {{
  bank gpr = r0..r3
  callee-saved r3
}}
function f(%a:r0@r0) {{
  const %k = li 7
  {before}
  jump -> loop
loop freq 10:
  {inside}
  %b@{b} = add %a@r0, %k@r2
  branch %b@{b} -> loop freq 9, exit
exit:
  ret %a:r0@r0
}}
"""
MAKE, SPILL, RELOAD = "remat r2 <- %k\n", "spill slot0 <- r0\n", "reload r0 <- slot0\n"


def loop(before=MAKE, inside="", b="r1"):
    stored = read_text(LOOP.format(before=before, inside=inside, b=b))[0]
    check(stored.function, stored.allocation)
    return stored.function, stored.allocation


def compared(function, allocation, best, bound=0):
    def row(allocator, found):
        return Result(
            function=function.name,
            instructions=function.size,
            allocator=allocator,
            space=Space.SPLIT,
            objective=Objective.SPEED,
            status=Status.FEASIBLE,
            cost=cost(Prices(function), found) / ONCE,
            lower_bound=bound,
            checked=True,
            allocation=found,
            options={"time_limit": 2.0},
        )

    return explained(function, [row("mine", allocation), row("optimal", best)])


def causes(result):
    return [(each["cause"], each["loss"], each["block"], each["value"]) for each in result.causes]


@pytest.mark.parametrize(
    ("mine", "best", "expected"),
    [
        ({"b": "r3"}, {}, ("saved registers", 25, "entry", None)),
        ({"inside": SPILL + RELOAD}, {}, ("values spilled needlessly", 250, "loop", "%a")),
        ({"inside": SPILL}, {"before": MAKE + SPILL}, ("spills placed too hot", 45, "loop", "%a")),
        (
            {"before": MAKE + SPILL, "inside": RELOAD},
            {"before": MAKE + SPILL + RELOAD},
            ("reloads placed too hot", 180, "loop", "%a"),
        ),
        ({"inside": "copy r1 <- r0"}, {}, ("copies not coalesced", 10, "loop", "%a")),
        (
            {"before": MAKE + "spill slot0 <- r2", "inside": "reload r2 <- slot0"},
            {"before": "", "inside": MAKE},
            ("constants not rematerialised", 196, "loop", "%k"),
        ),
        ({"inside": "copy r1 <- r2"}, {}, ("copies not coalesced", 10, "loop", "%k")),
        ({"before": "", "inside": MAKE}, {}, ("constants made too often", 9, "loop", "%k")),
    ],
)
def test_each_fault_has_its_cause(mine, best, expected):
    result, optimum = compared(*loop(**mine), loop(**best)[1])
    assert (causes(result), optimum.causes) == ([expected], [])


def test_the_gap_includes_where_the_best_pays_more_and_what_is_not_proved():
    results = compared(*loop(b="r3"), loop(inside="copy r1 <- r0")[1], bound=4)
    assert [each[:2] for each in causes(results[0])] == [
        ("saved registers", 25),
        ("copies not coalesced", -10),
    ]
    shares = headlines(Comparison(results))[0].shares()
    assert [(e.cause, e.amount) for e in shares] == [("saved registers", 25), (OFFSET, -10), (NOT_PROVED, 7)]
    text = format_comparison([*results, *(replace(each, function="g") for each in results)])
    assert "Why mine loses" in text
    assert "22  saved registers 25; the best pays more for copies -10; not proved (best − bound) 7" in text
    assert measured(Comparison(results)) == (
        "Measured: 1 function; target tiny; objective speed; up to 2 s for each search; "
        "prices: copy 1, spill 5, reload 20, remat 1, jump 1."
    )


def test_causes_from_a_run_with_another_best_are_not_used():
    mine, optimal = compared(*loop(b="r3"), loop(inside="copy r1 <- r0")[1], bound=1)
    [share] = headlines(Comparison([mine, replace(optimal, cost=1)]))[0].shares()
    assert (share.cause, share.amount) == (NOT_ANALYSED, 25)


def test_an_unknown_kind_of_charge_is_a_cause_of_its_own(monkeypatch):
    function, mine = loop(inside=SPILL + RELOAD)

    def with_a_toll(prices, allocation):
        yield from [Charge("toll", 3 * ONCE, 1, 0)] * (allocation is mine)
        yield from charges(prices, allocation)

    monkeypatch.setattr(attribution, "charges", with_a_toll)
    result, _ = compared(function, mine, loop()[1])
    assert causes(result) == [("values spilled needlessly", 250, "loop", "%a"), ("toll", 3, "loop", None)]


def test_causes_blocks_and_values_add_up_on_random_functions():
    differing = 0
    for seed in range(40):
        prices = Prices(random_function(seed))
        try:
            pair = [ALLOCATORS[name].run(prices, None) for name in ("irc", "linear-scan")]
        except RaError:
            continue
        best, worse = sorted(pair, key=lambda each: cost(prices, each))
        loss = cost(prices, worse) - cost(prices, best)
        differing += loss > 0
        result, _ = compared(prices.function, worse, best)
        assert sum(to_thousandths(each["loss"]) for each in result.causes) == loss
        for found in losses(prices, worse, best):
            for listed in found, abridged(found, 1):
                assert sum(to_thousandths(e.cost) - to_thousandths(e.best_cost) for e in listed) == loss
    assert differing >= 10
