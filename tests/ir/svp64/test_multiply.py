"""The generators, and the arithmetic under them."""

import random

import pytest

import ra_opt
from ra_ir.result import Status
from ra_ir.svp64 import ALGORITHMS, isa
from ra_ir.svp64.arithmetic import WIDEST, Arithmetic, Number
from ra_ir.svp64.elements import BITS
from ra_ir.svp64.kernel import Kernel
from ra_ir.svp64.multiply import multiplication
from ra_ir.svp64.simulator import run


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("words", "base_words"),
    [(1, 1), (2, 1), (3, 1), (4, 1), (5, 1), (7, 2), (10, 2), (13, 4), (23, 8), (47, 24)],
)
def test_a_kernel_gives_the_product(algorithm, words, base_words, factors):
    function = multiplication(algorithm, words, base_words)
    for a, b in factors(words):
        assert run(function, [a, b]) == [a * b]


@pytest.mark.parametrize("allocator", ["irc", "optimal"])
@pytest.mark.parametrize("machine", isa.MACHINES)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_allocated_kernel_gives_the_product(algorithm, machine, allocator, factors):
    function = multiplication(algorithm, 6, 4, machine)
    result = ra_opt.allocate(function, allocator, time_limit=0.5, z3="off")
    assert result.checked
    for a, b in factors(6):
        assert run(function, [a, b], result.allocation) == [a * b]


def test_a_kernel_that_spills_gives_the_product(factors):
    function = multiplication("toom2", 32, 16, "svp64-strict")
    result = ra_opt.allocate(function, "irc", z3="off")
    assert result.spills
    for a, b in factors(32):
        assert run(function, [a, b], result.allocation) == [a * b]


def test_a_kernel_that_outgrows_the_stack_says_so():
    result = ra_opt.allocate(multiplication("toom2", 80, 40), "irc")
    assert result.status is Status.INFEASIBLE
    assert "there are 128 (--stack-slots gives more)" in result.reason


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_only_the_factors_are_loaded_and_only_the_product_is_stored(algorithm):
    instructions = multiplication(algorithm, 64, 16).blocks[0].instructions[1:-1]
    moved = {
        name: sum(isa.length_of(each) for each in instructions if each.opcode == name)
        for name in ("ld", "std")
    }
    assert moved == {"ld": 128, "std": 128}
    assert max(map(isa.length_of, instructions)) <= WIDEST


@pytest.mark.parametrize(("algorithm", "words", "products"), [("toom2", 16, 3), ("toom3", 24, 5)])
def test_toom_cook_saves_multiplications(algorithm, words, products):
    instructions = multiplication(algorithm, words, 8).blocks[0].instructions
    assert sum(isa.length_of(each) for each in instructions if each.opcode == "maddedu") <= products * 9 * 9


@pytest.mark.parametrize("seed", range(60))
def test_sums_and_differences_of_any_size_and_sign(seed):
    draw, kernel = random.Random(seed), Kernel("k")
    arithmetic, sizes = Arithmetic(kernel), [draw.randint(1, 3) for _ in range(3)]
    inputs = [draw.choice((0, 1, -1, draw.getrandbits(200))) % (1 << BITS * size) for size in sizes]
    pool = [(Number.unsigned(kernel.argument("a", size)), value) for size, value in zip(sizes, inputs)]
    for _ in range(6):
        (x, a), (y, b) = draw.choices(pool, k=2)
        shift, sign = draw.randint(0, len(x)), draw.choice((1, -1))
        operate = arithmetic.add if sign > 0 else arithmetic.subtract
        pool.append((operate(x, y, shift), a + sign * (b << BITS * shift)))
    expected = []
    for number, value in pool[3:]:
        assert number.least <= value <= number.most
        arithmetic.store(kernel.argument("out", register=20 + len(expected)), number.words)
        expected.append(value % (1 << BITS * len(number)))
    assert run(kernel.build(), inputs) == expected


def test_a_kernel_that_all_but_fills_the_stack_has_an_allocation_at_once():
    result = ra_opt.allocate(multiplication("schoolbook", 64, 8, "svp64-strict"), time_limit=0)
    assert result.status is Status.FEASIBLE
    assert result.stack_slots <= 128
