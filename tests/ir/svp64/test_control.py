"""Loops and branches: in the builder, as text, in assembly and in both simulators."""

import random

import pytest

import ra_opt
from ra_heuristic import ALLOCATORS
from ra_ir.check.checker import check
from ra_ir.cost import Prices
from ra_ir.errors import InputError, Unsupported
from ra_ir.formats.stored import Stored
from ra_ir.formats.text import read_text, write_text
from ra_ir.svp64.arithmetic import Arithmetic, Number
from ra_ir.svp64.assembly import overhead, write_assembly
from ra_ir.svp64.kernel import Kernel
from ra_ir.svp64.processor import run_assembly
from ra_ir.svp64.simulator import run

SIZE = 2**128
DOUBLE = """machine svp64
function dbl(%n:r3, %a:r4..r7) {
  jump -> loop
loop:
  %c:carry = clear_carry
  %a:gpr*4, _:carry = adde %a, %a, %c
  %n = addi %n, -1
  bnez %n -> loop, done
done:
  ret %a:r4..r7
}"""


def allocated(function, allocator="irc"):
    allocation = ALLOCATORS[allocator].run(Prices(function))
    check(function, allocation)
    return allocation


def everywhere(function):
    """A function of the arguments that gives the outputs, if they agree before and after allocation."""
    assert read_text(write_text([Stored(function)]))[0].function == function
    allocations = [allocated(function, name) for name in ("irc", "linear-scan")]

    def call(*arguments):
        outputs = run(function, arguments)
        assert [run(function, arguments, each) for each in allocations] == [outputs] * 2
        return outputs

    return call


def test_a_loop_in_text_sets_its_vector_length_once():
    function = read_text(DOUBLE)[0].function
    assert everywhere(function)(200, 5) == [5 << 200]
    lines = write_assembly(function, ra_opt.allocate(function, z3="off").allocation).splitlines()
    assert [each.split()[0] for each in lines if "#" not in each] == [
        *("dbl:", "setvl", ".Ldbl_1:", "addic", "sv.adde", "addi", "cmpi", "bne", "blr")
    ]


def test_a_loop_with_two_lengths_says_how_often_setvl_runs():
    k = Kernel("k")
    k.result(k.loop(50, lambda a: k.concat(~a[:2], ~a[2:]), k.argument("a", 5)))
    function = k.build()
    assert overhead(function, allocated(function)) == "2 setvl (about 100 run for each call), and no frame"


def test_a_run_that_does_not_end_is_stopped(monkeypatch):
    monkeypatch.setattr("ra_ir.svp64.signature.LONGEST_RUN", 100)
    function = read_text(DOUBLE)[0].function
    for allocation in None, allocated(function):
        with pytest.raises(Unsupported, match="stops after 100 instructions"):
            run(function, [0, 5], allocation)


def long_sum():
    k = Kernel("add_n")
    total, a, b, count = (k.argument(name) for name in ("total", "a", "b", "count"))

    def step(total, a, b, carry):
        words, carry = k.add(k.load(a, 2), k.load(b, 2), carry)
        k.store(total, words)
        return *(k.add_immediate(each, 16) for each in (total, a, b)), carry

    *_, carry = k.loop(count, step, total, a, b, k.clear_carry())
    k.result(k.carry_word(carry))
    return k.build()


@pytest.mark.parametrize("turns", [0, 1, 4])
def test_a_carry_and_pointers_go_round_a_loop(turns):
    a, b = SIZE**turns - 1, 3**300 % SIZE**turns
    assert everywhere(long_sum())(a, b, turns) == list(divmod(a + b, SIZE**turns))


def test_an_address_outside_the_inputs_is_not_blamed_on_the_allocation():
    k = Kernel("k")
    k.result(k.load(k.add_immediate(k.argument("p"), -8), 1))
    function = k.build()
    with pytest.raises(InputError, match=r"`ld` at .* no word of an input"):
        run(function, [1], allocated(function))


def test_euclid_by_subtraction():
    k = Kernel("gcd")

    def step(a, b):
        difference, no_borrow = k.subtract(a, b)
        return k.branch(no_borrow, lambda: (difference, b), lambda: (b, a))

    k.result(k.loop_while(lambda a, b: b, step, k.argument("a", 2), k.argument("b", 2))[0])
    assert everywhere(k.build())(21 << 100, 35 << 100) == [7 << 100]


def test_a_store_on_one_side_of_a_branch():
    k = Kernel("k")
    pointer, flag = k.argument("p"), k.argument("flag")

    def overwrite():
        k.store(pointer, 9)

    k.branch(flag, overwrite)
    k.result(k.load(pointer, 1))
    call = everywhere(k.build())
    assert (call(4, 0), call(4, 2)) == ([4, 4], [9, 9])


def test_arithmetic_takes_no_carry_into_a_loop():
    k = Kernel("k")
    arithmetic, a = Arithmetic(k), Number.unsigned(k.argument("a"))
    twice = arithmetic.add(a, a)
    k.result(k.loop(3, lambda t: arithmetic.add(Number(t, 0, 2**100), a).words, twice.words))
    assert everywhere(k.build())(2**64 - 1) == [5 * (2**64 - 1)]


def random_body(k, draw, depth):
    """A step on three numbers of two words: once for the builder, and once for Python."""
    i, j, _ = order = draw.sample(range(3), 3)
    kind = draw.choice(["add", "mix", "loop", "branch", "both"][: 5 if depth else 2])
    if kind == "add":
        return (
            lambda *s: (k.add(s[i], s[j])[0], s[j], s[order[2]]),
            lambda *s: ((s[i] + s[j]) % SIZE, s[j], s[order[2]]),
        )
    if kind == "mix":
        number = draw.getrandbits(128)
        return (
            lambda *s: (k.concat(s[i][1], s[i][0]), s[j] ^ number, s[order[2]]),
            lambda *s: (s[i] >> 64 | s[i] << 64 & SIZE - 1, s[j] ^ number, s[order[2]]),
        )
    (f, python_f), (g, python_g) = (random_body(k, draw, depth - 1) for _ in range(2))
    if kind == "both":
        return lambda *s: g(*f(*s)), lambda *s: python_g(*python_f(*s))
    if kind == "branch":
        return (
            lambda *s: k.branch(k.subtract(s[i], s[j])[1], lambda: f(*s), lambda: g(*s)),
            lambda *s: (python_f if s[i] >= s[j] else python_g)(*s),
        )

    def repeated(*state):
        for _ in range(state[i] & 3):
            state = python_f(*state)
        return state

    return lambda *s: k.loop(s[i][0] & 3, f, *s), repeated


@pytest.mark.parametrize("seed", range(25))
def test_random_nests_compute_what_python_does(seed):
    draw, k = random.Random(seed), Kernel("k", ("svp64", "svp64-strict")[seed % 2])
    build, expect = random_body(k, draw, 3)
    for each in build(*(k.argument("a", 2, 40 + 2 * index) for index in range(3))):
        k.result(each)
    call = everywhere(k.build())
    for _ in range(3):
        arguments = [draw.getrandbits(128) for _ in range(3)]
        assert call(*arguments) == list(expect(*arguments))


@pytest.mark.parametrize("terminator", ["blt %n", "bnez %a", "bnez %n, 3", "jump"])
def test_a_branch_that_svp64_lacks_is_named(terminator):
    function = read_text(DOUBLE.replace("bnez %n", terminator))[0].function
    with pytest.raises(InputError, match=r"line 8: .* `bnez` or `beqz` of one word"):
        run(function, [1, 1])


def test_a_branch_to_no_label_is_named():
    with pytest.raises(InputError, match="line 3: `b` takes one label"):
        run_assembly("k:\n# output: 1 word from r3\nb .Lgone\nblr", [])
