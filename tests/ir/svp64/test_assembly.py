"""The emitted text, and the processor that runs it."""

import random
from dataclasses import replace

import pytest

import ra_opt
from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.check.checker import check
from ra_ir.errors import IllegalAllocation, InputError
from ra_ir.formats.text import read_text
from ra_ir.machine import STACK
from ra_ir.svp64.assembly import write_assembly
from ra_ir.svp64.elements import from_words
from ra_ir.svp64.kernel import Kernel
from ra_ir.svp64.processor import run_assembly
from ra_ir.svp64.simulator import run

A, B = from_words([3, 2**64 - 1, 5, 2**63]), 2**64 - 3


def row(low, high="r12", machine="svp64"):
    """Four words times one, with the results where the test wants them."""
    (stored,) = read_text(f"""
        machine {machine}
        allocated function row(%a:r6..r9@r6..r9, %b:r5@r5) {{
          const %zero = li 0
            remat {high} <- %zero
          %low:gpr*4@{low}, %high@{high} = maddedu %a@r6..r9, %b@r5, %zero@{high}
          ret %low:{low}@{low}, %high:{high}@{high}
        }}
    """)
    return stored.function, stored.allocation


def product_of(function, allocation):
    low, high = run(function, [A, B], allocation)
    return high << 256 | low


def test_the_text_of_a_kernel():
    assert write_assembly(*row("r40..r43")) == (
        "row:\n"
        "    # input: 4 words from r6\n"
        "    # input: 1 word from r5\n"
        "    # output: 4 words from r40\n"
        "    # output: 1 word from r12\n"
        "    # not in the cost: 1 setvl, and no frame\n"
        "    addi 12, 0, 0                   # remat\n"
        "    setvl 0, 0, 4, 0, 1, 1\n"
        "    sv.maddedu *40, *6, 5, 12\n"
        "    blr\n"
    )


def test_a_result_on_top_of_its_vector_is_right_and_only_the_strict_machine_forbids_it():
    check(*row("r6..r9"))
    assert product_of(*row("r6..r9")) == A * B
    with pytest.raises(IllegalAllocation, match="must not overlap"):
        check(*row("r6..r9", machine="svp64-strict"))


@pytest.mark.parametrize("low", ["r8..r11", "r4..r7"], ids=["ahead of the vector", "over the scalar"])
def test_a_bad_overlap_gives_a_wrong_product(low):
    assert product_of(*row(low)) != A * B
    with pytest.raises(IllegalAllocation, match="must not overlap"):
        check(*row(low))


@pytest.mark.parametrize(("low", "high"), [("r41..r44", "r12"), ("r40..r43", "r64")])
def test_what_extra2_cannot_reach_does_not_run(low, high):
    with pytest.raises(IllegalAllocation, match=r"`sv\.maddedu` cannot reach"):
        product_of(*row(low, high))


def with_edits(edits, first=20, words=16):
    """A kernel that does nothing but these edits, and returns the range that it was given."""
    kernel = Kernel("edits")
    kernel.constant(-2)
    kernel.result(kernel.argument("a", words, first), first)
    function = kernel.build()
    operands = (tuple(range(first, first + words)), function.machine.banks[2].location(129, 1))
    zero = kernel.constant(-2).lanes[0]
    edits = tuple(each if each.source else replace(each, constant=zero) for each in edits)
    return function, Allocation((BlockAllocation((operands, operands), ((), edits), ()),))


def copies(targets, distance):
    return [Edit((target,), (target + distance,)) for target in targets]


@pytest.mark.parametrize(
    ("edits", "lines"),
    [
        (copies([20, 21, 22], 1), ["sv.or *20, *21, *21"]),
        (copies([23, 22, 21], -1), ["sv.or/mrr *21, *20, *20"]),
        (copies([22, 21, 20], 8), ["sv.or *20, *28, *28"]),
        (copies([21, 22, 21], 8), ["sv.or *21, *29, *29", "or 21, 29, 29"]),
        (copies([20, 22], 12), ["sv.or 20, 32, 32", "sv.or 22, 34, 34"]),
        ([Edit((20,)), Edit((21,))], ["sv.addi *20, 0, -2"]),
        (copies([STACK + 2, STACK + 1], 20 - STACK), ["addi 1, 1, -32", "sv.std *21, 8(1)", "addi 1, 1, 32"]),
    ],
)
def test_neighbouring_edits_become_one_vector_move(edits, lines):
    code = (line.partition("#")[0].strip() for line in write_assembly(*with_edits(edits)).splitlines()[1:-1])
    assert [line for line in code if line and not line.startswith("setvl")] == lines


def test_no_vector_is_longer_than_64():
    function, allocation = with_edits(copies(range(20, 120), 1), words=101)
    assert run(function, [2**6400], allocation) == [2**6336 + 2**6400]


@pytest.mark.parametrize("seed", range(100))
def test_merged_edits_do_what_the_edits_do_one_by_one(seed):
    draw = random.Random(seed)
    edits = copies(range(STACK, STACK + 16), 20 - STACK)
    for _ in range(6):
        target, source = draw.choice([(20, 20), (20, 20), (20, STACK), (STACK, 20), (20, None)])
        start, distance = draw.randint(4, 8), draw.randint(-3, 3)
        for offset in range(start, start + draw.randint(1, 4))[:: draw.choice((1, -1))]:
            edits.append(Edit((target + offset,), (source + offset + distance,) if source else ()))
    units = {20 + index: index + 1 for index in range(16)}
    argument = from_words(list(units.values()))
    for edit in edits:
        units[edit.target[0]] = units[edit.source[0]] if edit.source else 2**64 - 2
    function, allocation = with_edits(edits)
    assert run(function, [argument], allocation) == [from_words([units[20 + index] for index in range(16)])]


HEADER = "k:\n# input: 2 words from r4\n# output: 2 words from r4\n"


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("sv.addi *4, 0, 9", [1, 2]),
        ("setvl 0,0,2,0,1,1\nsv.addi *4, 0, 9", [9, 9]),
        ("setvl 0,0,2,0,1,1\nsv.addi 4, 4, 9", [10, 2]),
        ("setvl 0,0,2,0,1,1\nsv.or *5, *4, *4\nor 4, 6, 6", [1, 1]),
        ("SETVL 0,0,2,0,1,1\r\n\tsv.or/mrr *r5, *r4, *r4\r\nor 4, 6, 6", [2, 1]),
    ],
)
def test_elements_run_in_order_up_to_the_vector_length(code, result):
    assert run_assembly(f"{HEADER}{code}\nblr", [from_words([1, 2])]) == [from_words(result)]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("mulld 4, 4, 4", "line 4: the simulator has no instruction `mulld`"),
        ("adde 4, 4", "line 4: `adde` takes 3 operands, not 2"),
        ("adde 4, 4, x", "line 4: `x` is no register"),
        ("adde 4, 4, 32", "line 4: `adde` cannot reach `32`"),
        ("addi 4, 4, 40000", "line 4: `addi` takes a number from -32768 to 32767"),
        ("setvl 0,0,65,0,1,1", "line 4: .* for N up to 64"),
        ("setvl 0,0,2,0,1,1\nsv.or *127, *4, *4", r"line 5: `sv.or` cannot reach `\*127`"),
        ("std 4, -8(1)", "line 4: `std` at .* no word of an input, an output or the frame"),
        ("addi 1, 1, -16\nld 4, 0(1)", "line 5: `ld` at"),
        ("# output: 4 words from r126", "line 4: there cannot be 4 words from r126"),
        ("", "does not end with `blr`"),
    ],
)
def test_text_that_cannot_run_is_named(code, message):
    with pytest.raises(InputError, match=message):
        run_assembly(HEADER + code, [1])


def test_a_kernel_that_follows_a_pointer_is_written_but_not_simulated():
    kernel = Kernel("follow")
    kernel.result(kernel.load(kernel.load(kernel.argument("p"), 1), 1))
    function = kernel.build()
    allocation = ra_opt.allocate(function, "irc").allocation
    assert write_assembly(function, allocation).count("    ld ") == 2
    with pytest.raises(InputError, match="must address an argument"):
        run(function, [0], allocation)
