"""Constants of 64 bits, declared opcodes in files, and the P-256 example, which needs the former."""

import random
import runpy

import pytest

import ra_opt
from ra_ir.errors import InputError
from ra_ir.formats.text import read_text
from ra_ir.svp64.assembly import write_assembly
from ra_ir.svp64.constants import recipe
from ra_ir.svp64.elements import ONES
from ra_ir.svp64.processor import run_assembly
from ra_ir.svp64.simulator import run


def kernel_of(body):
    text = f"ra 2\nmachine svp64\nfunction k(%a:r4..r5) {{\n{body}\nret %r:r4..r5\n}}"
    return read_text(text, "k.ra")[0].function


def test_each_recipe_makes_its_word():
    draw = random.Random(0)
    for _ in range(600):
        word = draw.getrandbits(draw.randint(0, 64)) << draw.choice((0, draw.randrange(64)))
        word = (word ^ draw.choice((0, ONES, ONES >> draw.randrange(64)))) & ONES
        lines = [f"{name} 3, {3 * bool(index)}, {rest}" for index, (name, rest) in enumerate(recipe(word))]
        assert len(lines) <= 5
        assert run_assembly("\n".join(["k:", "# output: 1 word from r3", *lines, "blr"]), []) == [word]


@pytest.mark.parametrize(
    ("word", "cost"), [(-7, 1), (1 << 20, 1), (1 << 63, 2), (2**32 - 1, 2), (0x123456789ABCDEF1, 5)]
)
def test_a_constant_costs_its_instructions(word, cost):
    function = kernel_of(f"const %k = li64 {word}\n%r:gpr*2 = xor %a, %k")
    result = ra_opt.allocate(function, "irc", z3="off")
    assert result.cost == cost == write_assembly(function, result.allocation).count("# remat")
    assert run(function, [0], result.allocation) == [(word & ONES) * (2**64 + 1)]


def test_a_meaning_is_stated_once_and_travels_with_the_assembly():
    function = kernel_of('%b:gpr*2 = popcntd %a\n%r:gpr*2 = popcntd %b, "RT = bit_count(RA)"')
    assert function.blocks[0].instructions[1].apart
    text = write_assembly(function, ra_opt.allocate(function, "irc", z3="off").allocation)
    assert run(function, [127 << 64 | 7]) == run_assembly(text, [127 << 64 | 7]) == [3 << 64 | 2]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('%b:gpr*2 = f %a, "RT = RA"\n%r:gpr*2 = f %b, "RT = -RA"', "`f` has two meanings"),
        ('%r:gpr*2 = f %a, "RT = RA + RB"', "the operands of `f` are `RT = f RA, RB`"),
        ('%r:gpr*2 = f %a, "RT = 1 // (RA - 1)"', "line 4: .* has no value for 0x1"),
        ('%r:gpr*2 = f %a, "RT = 1 << (RA << 60)"', "a shift by more than 256 bits"),
        ("%r:gpr*2 = f %a", "line 4: .* declare its meaning"),
        ("const %k = li 40000\n%r:gpr*2 = or %a, %k", "`li64` takes any word"),
        ("const %k = li64 0x10000000000000000\n%r:gpr*2 = or %a, %k", "`li64` takes a number from"),
    ],
)
def test_what_has_no_meaning_is_named(body, message):
    with pytest.raises(InputError, match=message):
        run(kernel_of(body), [1])


@pytest.mark.parametrize("allocator", ["irc", "optimal"])
def test_the_p256_example_equals_python(allocator, examples):
    example = runpy.run_path(str(examples / "svp64_p256.py"))
    function, prime, draw = example["montgomery_multiply"](), example["P"], random.Random(1)
    result = ra_opt.allocate(function, allocator, z3="off", jobs=1, deterministic=True)
    assert allocator == "irc" or (result.space, result.status, result.cost) == ("split", "optimal", 16)
    text = write_assembly(function, result.allocation)
    factors = [0, 1, prime - 1, prime - 2**96, 2**255, *(draw.randrange(prime) for _ in range(3))]
    for a in factors:
        for b in factors:
            assert run_assembly(text, [a, b]) == [a * b * pow(2, -256, prime) % prime]
