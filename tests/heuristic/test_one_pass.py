"""The first allocation, and interrupting the heuristics that come after it."""

from collections import Counter
from random import Random

import pytest

from ra_heuristic import ALLOCATORS, first_allocation
from ra_ir.analysis.pressure import Pressure
from ra_ir.check.checker import check
from ra_ir.cost import Objective, Prices, cost
from ra_ir.errors import GaveUp
from ra_ir.function import ONCE
from support.generate import random_function
from support.scale import long_function
from support.snippets import function


def first_cost(subject, objective=Objective.SPEED):
    prices = Prices(subject, objective)
    allocation = first_allocation(prices)
    check(subject, allocation)
    assert prices.stack_slots != 0 or not allocation.slots()
    return cost(prices, allocation) / ONCE


def backprop(layers, cls="gpu", machine="buffers"):
    """A forward and a backward pass, which keeps a value for each layer."""
    rng = Random(1)
    forward = (f"%t{k}:{cls}(early) = layer %t{k - 1}, %t{rng.randrange(k)}" for k in range(1, layers))
    backward = (f"%g:{cls} = grad %g, %t{k}" for k in reversed(range(layers - 1)))
    lines = f"(%t0:{cls})", *forward, f"%g:{cls} = loss %t{layers - 1}", *backward, "ret %g"
    return function("\n".join(lines), machine)


def test_it_is_legal_or_gives_up():
    outcomes = Counter()
    for seed in range(300):
        try:
            subject = random_function(seed, terminator_defs=seed % 3 == 0)
            first_cost(subject, Objective.SPEED if seed % 4 else Objective.REGISTERS)
            outcomes["legal"] += 1
        except GaveUp:
            outcomes["gave up"] += 1
    assert outcomes["legal"] >= 200


@pytest.mark.parametrize(
    ("cls", "machine", "units"),
    [("gpu", "buffers", 40), ("gpu*3", "buffers", 120), ("r", "bank r = r0..r63", 40)],
)
def test_backpropagation_takes_one_buffer_for_each_layer(cls, machine, units):
    assert first_cost(backprop(40, cls, machine), Objective.REGISTERS) == units


@pytest.mark.parametrize("seed", range(5))
def test_straight_line_code_takes_as_many_registers_as_lanes_are_live(seed):
    rng, lines = Random(seed), ["(%v0)"]
    lines += (f"%v{k} = op %v{rng.randrange(k)}, %v{rng.randrange(k)}" for k in range(1, 60))
    subject = function("\n".join([*lines, "ret %v59"]), "bank r = r0..r63")
    assert first_cost(subject, Objective.REGISTERS) == Pressure(subject).banks["r"].peak


def test_buffers_keep_their_places_round_a_loop_and_side_by_side():
    text = """(%a:gpu)
        %other:gpu = load
        %b:gpu = load
        jump -> loop
    loop:
        %a:gpu = step {%a, %b}, %other
        branch -> loop, exit
    exit:
        ret %a:gpu0"""
    assert first_cost(function(text, "buffers"), Objective.REGISTERS) == 3


def test_the_value_that_is_used_last_is_spilled():
    text = "(); %a = load; %b = load; %c = load; store %c; store %a; store %a; store %b; ret"
    assert first_cost(function(text, "bank r = r0..r1")) == 25


def test_slots_are_used_again():
    assert len(first_allocation(Prices(long_function(500))).slots()) < 40


class Stop(Exception):
    pass


@pytest.mark.parametrize("heuristic", ALLOCATORS)
def test_a_checkpoint_changes_nothing_until_it_raises(heuristic):
    prices, calls = Prices(long_function(40, pressure=6, registers=4)), []
    run = ALLOCATORS[heuristic].run
    assert run(prices, checkpoint=lambda: calls.append(None)) == run(prices)
    assert len(calls) > 4 * prices.function.size

    def stop_at_the_last_call():
        calls.pop()
        if not calls:
            raise Stop

    with pytest.raises(Stop):
        run(prices, checkpoint=stop_at_the_last_call)
