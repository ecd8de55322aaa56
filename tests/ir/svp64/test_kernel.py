"""The builder: what its operations compute, their order, and what it refuses."""

import random

import pytest

import ra_opt
from ra_ir.errors import Infeasible, InputError
from ra_ir.formats.stored import Stored
from ra_ir.formats.text import read_text, write_text
from ra_ir.svp64 import isa
from ra_ir.svp64.kernel import Kernel
from ra_ir.svp64.simulator import run

SIZE = 1 << 192


def signed(number):
    return number - SIZE * (number >= SIZE // 2)


def opcodes(kernel):
    return [each.opcode for each in kernel.build().blocks[0].instructions[1:-1]]


OPERATIONS = {
    "add": (lambda k, a, b: k.add(a, b)[0], lambda a, b: a + b),
    "add with carry": (lambda k, a, b: k.add(a, b, k.set_carry())[0], lambda a, b: a + b + 1),
    "add a sign": (lambda k, a, b: k.add(a, k.repeat(k.sign(b)))[0], lambda a, b: a - (signed(b) < 0)),
    "subtract": (lambda k, a, b: k.subtract(a, b)[0], lambda a, b: a - b),
    "negate": (lambda k, a, b: k.subtract(k.repeat(0), a)[0], lambda a, b: -a),
    "add a carry": (lambda k, a, b: k.add_carry(a, k.add(a, b)[1])[0], lambda a, b: a + (a + b) // SIZE),
    "add an immediate": (lambda k, a, b: k.add_immediate(a[0], -5), lambda a, b: (a - 5) % 2**64),
    "multiply": (lambda k, a, b: k.multiply(a, b[2], 9)[0], lambda a, b: a * (b >> 128) + 9),
    "high word": (lambda k, a, b: k.multiply(a, 1000)[1], lambda a, b: a * 1000 // SIZE),
    "divide": (lambda k, a, b: k.divide(a, 7, 3)[0], lambda a, b: (3 * SIZE + a) // 7),
    "remainder": (lambda k, a, b: k.divide(a, 7)[1], lambda a, b: a % 7),
    "shift left": (lambda k, a, b: k.shift_left(a, b[0])[0], lambda a, b: a << b % 64),
    "shift right": (lambda k, a, b: k.shift_right(a, 13)[0], lambda a, b: a >> 13),
    "shift with sign": (lambda k, a, b: k.shift_right_arithmetic(a, 13)[0], lambda a, b: signed(a) >> 13),
    "concat and split": (
        lambda k, a, b: k.concat(*k.copy(a).split(1, 2)[::-1]),
        lambda a, b: a >> 64 | a << 128,
    ),
    "constants": (lambda k, a, b: k.concat(-1, 0, 0), lambda a, b: 2**64 - 1),
    "and": (lambda k, a, b: a & b, lambda a, b: a & b),
    "or a constant": (lambda k, a, b: (7 << 130 | 9) | a, lambda a, b: a | 7 << 130 | 9),
    "xor and not": (lambda k, a, b: ~(a ^ b), lambda a, b: ~(a ^ b)),
    "add a wide constant": (lambda k, a, b: k.add(a, 3**120)[0], lambda a, b: a + 3**120),
    "subtract from -1": (lambda k, a, b: k.subtract(-1, a)[0], lambda a, b: -1 - a),
    "multiply a constant": (lambda k, a, b: k.multiply(3**120, b[0])[0], lambda a, b: 3**120 * (b % 2**64)),
    "a carry as a word": (lambda k, a, b: k.carry_word(k.add(a, b)[1]), lambda a, b: (a + b) // SIZE),
    "select by a carry": (lambda k, a, b: k.select(k.subtract(a, b)[1], a, b), max),
    "select by a mask": (lambda k, a, b: k.select(b, a, 5), lambda a, b: a & b | 5 & ~b),
    "select a constant": (
        lambda k, a, b: k.select(k.sign(a), -(2**150), 5),
        lambda a, b: -(2**150) if signed(a) < 0 else 5,
    ),
    "declared": (lambda k, a, b: k.declare("andc", "RT = RA & ~RB")(a, b), lambda a, b: a & ~b),
    "declared with a carry": (
        lambda k, a, b: k.declare("subfze", "RT = (RA ^ 0xffffffffffffffff) + CA")(a, k.set_carry())[0],
        lambda a, b: -a,
    ),
    "declared with RC": (
        lambda k, a, b: k.declare("madd", "RT = RA * RB + RC")(a, 10, b[0])[0],
        lambda a, b: a * 10 + b % 2**64,
    ),
    "declared with an immediate": (
        lambda k, a, b: k.declare("xori", "RT = RA ^ IMM")(a, 0xFFFF),
        lambda a, b: a ^ 0xFFFF * (1 + 2**64 + 2**128),
    ),
    "stack slots": (lambda k, a, b: k.load_slots(k.store_slots(b)), lambda a, b: b),
}


@pytest.mark.parametrize("machine", isa.MACHINES)
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_before_and_after_allocation(name, machine, factors):
    build, expect = OPERATIONS[name]
    kernel = Kernel("k", machine)
    kernel.result(build(kernel, kernel.argument("a", 3), kernel.argument("b", 3)))
    function = kernel.build()
    assert read_text(write_text([Stored(function)]))[0].function == function
    allocation = ra_opt.allocate(function, "irc", z3="off").allocation
    assert allocation
    for a, b in factors(3):
        assert run(function, [a, b]) == run(function, [a, b], allocation) == [expect(a, b) % SIZE]


def test_a_valid_order_is_kept():
    kernel = Kernel("k")
    a = kernel.argument("a", 2)
    carry = kernel.clear_carry()
    kernel.multiply(a, 3)
    kernel.add(a, a, carry)
    kernel.sign(a)
    kernel.subtract(a, a)
    assert opcodes(kernel) == ["clear_carry", "maddedu", "adde", "sradi", "set_carry", "subfe"]


def test_interleaved_carries_are_taken_apart():
    kernel = Kernel("k")
    a, b = kernel.argument("a", 2), kernel.argument("b", 2)
    low_sum, carry = kernel.add(a[0], b[0])
    low_difference, borrow = kernel.subtract(a[0], b[0])
    kernel.result(kernel.concat(low_sum, kernel.add(a[1], b[1], carry)[0]))
    kernel.result(kernel.concat(low_difference, kernel.subtract(a[1], b[1], borrow)[0]))
    assert opcodes(kernel) == ["clear_carry", "adde", "adde", "set_carry", "subfe", "subfe"]
    assert run(kernel.build(), [2**64 + 1, 2**64 - 1]) == [2**65, 2]


def test_a_carry_waits_for_the_chain_that_feeds_it():
    kernel = Kernel("k")
    a = kernel.argument("a", 2)
    carry = kernel.clear_carry()
    kernel.add(a, kernel.multiply(kernel.subtract(a, a)[0], 3)[0], carry)
    assert opcodes(kernel) == ["set_carry", "subfe", "clear_carry", "maddedu", "adde"]


def test_a_load_of_older_memory_goes_before_the_store():
    kernel = Kernel("k")
    pointer = kernel.argument("p")
    kernel.store(pointer, 7)
    kernel.result(kernel.load(pointer, 1, memory=kernel.input_memory))
    kernel.result(kernel.load(pointer, 1))
    assert opcodes(kernel) == ["ld", "std", "ld"]
    assert run(kernel.build(), [5]) == [5, 7, 7]


def test_a_carry_that_is_read_twice_is_a_cycle():
    kernel = Kernel("k")
    a, carry = kernel.argument("a"), kernel.set_carry()
    kernel.add(a, a, carry)
    kernel.subtract(a, a, carry)
    with pytest.raises(Infeasible, match=r"`adde` \(operation 2, line \d+\) before `subfe` \(operation 3"):
        kernel.build()


def test_a_carry_that_must_outlive_another_is_a_cycle():
    kernel = Kernel("k")
    a = kernel.argument("a")
    total, carry = kernel.add(a, a)
    kernel.add(kernel.subtract(total, a)[0], a, carry)
    with pytest.raises(
        Infeasible, match=r"from `clear_carry`.* before the carries from `set_carry`.*one carry bit"
    ):
        kernel.build()


@pytest.mark.parametrize("seed", range(40))
def test_any_order_that_is_found_keeps_each_carry_alone(seed):
    draw, kernel = random.Random(seed), Kernel("k")
    words, carries = [kernel.argument("a")], []
    for _ in range(8):
        carry = carries.pop(draw.randrange(len(carries))) if carries and draw.random() < 0.5 else None
        total, carry = kernel.add(draw.choice(words), words[0], carry)
        words.append(total)
        carries.append(carry)
    try:
        instructions = kernel.build().blocks[0].instructions[1:-1]
    except Infeasible as error:
        assert "one carry bit" in str(error)
        return
    held = None
    for instruction in instructions:
        if instruction.opcode == "adde":
            assert instruction.operands[-1].lanes == held
        held = instruction.operands[instruction.opcode == "adde"].lanes


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda k, a: k.add(a, a[0]), "the addends have 4 and 1 words"),
        (lambda k, a: k.multiply(a, a), "needs a width of 1 for RB, not 4"),
        (lambda k, a: k.load(a[0], 65), "from 1 to 64 words, not 65"),
        (lambda k, a: k.multiply(a[:0], 3), "from 1 to 64 words, not 0"),
        (lambda k, a: k.load(a[0], 1, offset=4096), "a multiple of 8 from -32768 to 32760"),
        (lambda k, a: k.add(a, 1 << 256), "has 5 words, and does not fit in 4"),
        (lambda k, a: k.declare("adde", "RT = RA"), "has a meaning already"),
        (lambda k, a: k.declare("f", "RA + 1"), "a meaning is one line"),
        (lambda k, a: k.declare("f", "RT = RA +"), "no Python expression"),
        (lambda k, a: k.declare("f", "RT = RA ** RB"), r"cannot have `RA \*\* RB`"),
        (lambda k, a: k.declare("f", "RT = open(RA)"), r"cannot have `open\(RA\)`"),
        (lambda k, a: k.declare("f", "RT = RA + RC"), "must read RA, RB and RC"),
        (lambda k, a: k.declare("f", "RT = RA + RB")(a), "takes RA, RB, and not 1 sources"),
        (lambda k, a: k.loop(a, lambda: None), "a count must be one word, not 4"),
        (lambda k, a: k.loop(3, lambda b: b[:2], a), "expected 4 words in the state"),
        (lambda k, a: k.branch(a, lambda: a), "expected a state of 1 items"),
        (lambda k, a: k.shift_left(a, 64), "0 to 63 bits, not 64"),
        (lambda k, a: a.split(1, 2), r"4 words cannot be split into \[1, 2\]"),
        (lambda k, a: k.argument("b", 8), "no free range of 8 registers from r7"),
        (lambda k, a: k.argument("b", 2, register=6), "no free range of 2 registers from r6"),
        (lambda k, a: k.result(a, register=125), "no free range of 4 registers from r125"),
        (lambda k, a: k.add(k.add(a, a), a), "expected Words, not tuple"),
        (lambda k, a: k.add(a, a, 0), "expected Carry, not int"),
        (lambda k, a: Kernel("other").result(a), "a value of kernel k is used in kernel other"),
        (lambda k, a: Kernel("other", "arm32"), "needs an SVP64 machine"),
    ],
)
def test_misuse_is_named(misuse, message):
    kernel = Kernel("k")
    with pytest.raises(InputError, match=message):
        misuse(kernel, kernel.argument("a", 4))


def test_the_last_range_of_the_file_is_usable():
    kernel = Kernel("k")
    kernel.result(kernel.argument("a", 4), register=124)
    function = kernel.build()
    assert run(function, [2**255], ra_opt.allocate(function, "irc").allocation) == [2**255]
