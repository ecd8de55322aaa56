"""regalloc2's log: what its words mean here, and what is refused."""

from pathlib import Path

import pytest

import ra_opt
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import IllegalAllocation, InputError
from ra_ir.formats.machines import load_machine, read_machine
from ra_ir.regalloc2.reader import read_log

X86 = load_machine("cranelift-x86_64")
FOUR = read_machine("machine four {\nbank int = r0..r4\nreserved r4\n}")


@pytest.fixture(scope="module")
def log(examples):
    return (examples / "checksum.regalloc2").read_text(encoding="utf-8")


def read(text, machine=X86):
    return read_log(text.split("\n"), machine, "f.log")


def straight(*instructions):
    lines = [f"inst{number}: {each}" for number, each in enumerate([*instructions, "ret"])]
    [stored] = read("\n".join(["=== REGALLOC RESULTS ===", "block0: [succs [] preds []]", *lines]), FOUR)
    check(stored.function, stored.allocation)
    return stored.function.blocks[0].instructions[1:]


def test_a_function_has_its_name_its_mnemonics_and_its_cost(log):
    [stored] = read(log)
    function = stored.function
    check(function, stored.allocation)
    assert (function.name, function.size) == ("checksum", 24)
    assert [each.opcode for each in function.blocks[1].instructions] == ["movl", "movq", "testq", "jz"]
    assert [each.frequency // 1000 for each in function.blocks] == [1, 10, 10, 10, 10, 10, 1, 1, 1]
    # Three spills and a copy; in the loop two spills, four reloads and two copies; five saved registers.
    assert cost(Prices(function), stored.allocation) == (16 + 10 * (10 + 80 + 2) + 5 * 25) * 1000


def test_a_lost_move_is_caught(log):
    [stored] = read(log.replace("inst13-pre: move stack2 -> p1i", "inst13-pre: move stack1 -> p1i"))
    with pytest.raises(IllegalAllocation, match=r"`subl` .* expects %v205 in rcx"):
        check(stored.function, stored.allocation)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(
            "[INFO  regalloc2::ion::dump]", "12:00 \x1b[32mINFO\x1b[0m regalloc2::ion::dump:"
        ),
        lambda text: text.replace("[INFO  regalloc2::ion::dump] ", "").replace("  ", "\t"),
        lambda text: text.replace("\n", "\n[TRACE regalloc2::checker] inst3: op\n\n"),
    ],
    ids=["crlf", "another logger", "no prefix", "other modules"],
)
def test_the_logger_does_not_matter(log, change):
    assert read(change(log)) == read(log)


def test_functions_have_distinct_names_and_trampolines_are_left_out(log):
    bare = "\n".join(line for line in log.split("\n") if "regalloc2" in line) + "\n"
    others = (
        log.replace("function[1]::checksum", name)
        for name in ("function[2]::checksum", "function[3]", "trampoline")
    )
    functions = [each.function for each in read("".join([log, *others, bare]))]
    assert [each.name for each in functions] == [
        *("function[1]::checksum", "function[2]::checksum", "function[3]", "function4")
    ]
    assert [each.opcode for each in functions[-1].blocks[1].instructions] == ["op", "op", "op", "br"]


def test_a_cold_block_is_emitted_last(log):
    lines = log.split("\n")
    call = next(index for index, line in enumerate(lines) if "emitting: call" in line)
    assert read(
        "\n".join([*lines[:call], *lines[call + 2 : -2], *lines[call : call + 2], *lines[-2:]])
    ) == read(log)


def test_each_constraint():
    first, second, third, _ = straight(
        "op Def: v1i limit(0..=1) [p1i], Def: v2i stack [stack0], Def@Early: v3i any [p2i]",
        "op Fixed: p4i [p4i], Use: v1i reg [p1i], Use@Late: v2i any [stack0], Def: v4i reuse(1) [p1i]",
        "op Use: v3i fixed(p2i) [p2i], Def: v5i reg [p3i] [clobber: p0i, p2i, p7f]",
    )
    assert [(each.cls.starts, each.stack_price, each.early) for each in first.operands] == [
        ((0, 1), None, False),
        ((), 0, False),
        ((0, 1, 2, 3, 4), 5, True),
    ]
    assert [(each.late, each.stack_price, each.tied) for each in second.operands] == [
        (False, None, None),
        (True, 20, None),
        (False, None, 0),
    ]
    assert (third.clobbers, [each.cls.starts for each in third.operands]) == ({0, 2}, [(2,), (1, 3, 4)])


def test_a_loop_may_start_at_the_entry_and_a_branch_may_define_a_value():
    [stored] = read(
        """=== REGALLOC RESULTS ===
        block0: [succs [1, 2] preds [1]]
          inst0: br Def: v1i fixed(p0i) [p0i]
        block1: [succs [0] preds [0]]
          inst1: br
        block2: [succs [] preds [0]]
          inst2-pre: move p0i -> p1i
          inst2: ret Use: v1i fixed(p1i) [p1i]""",
        FOUR,
    )
    review = ra_opt.check(stored.function, stored.allocation, jobs=1)
    assert (review.result.cost, review.result.lower_bound) == (1, 1)


def test_a_call_on_aarch64_does_not_pay_for_saving_v8():
    text = Path(__file__).with_name("aarch64.regalloc2").read_text(encoding="utf-8")
    [stored] = read(text, machine := load_machine("cranelift-aarch64"))
    check(stored.function, stored.allocation)
    [call] = (each for block in stored.function.blocks for each in block.instructions if each.clobbers)
    v8 = machine.unit_names.index("v8")
    assert v8 in call.destroys(stored.function.values[0].bits) and v8 in Prices(stored.function).unit_costs
    with pytest.raises(InputError, match="has only 16 registers: is it for another target"):
        read(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("move p1i -> stack2", "remat v1 -> p1i", r"f.log:\d+: .* a note that is not known: `remat v1"),
        ("v227i reg [p0i]", "v227i pair [p0i]", "an operand that is not known.* log of regalloc2 0.15"),
        ("inst1: op", "inst1: call", "a line that is not known"),
        ("inst4: op", "inst9: op", "what follows inst3 is out of order.* several threads"),
        ("inst23: ret", "inst23: op", "block8 does not end with its one `br` or `ret`"),
        ("succs [8]", "succs [9]", "from block7 to block8 is listed at only one end"),
        ("v221 to v205", "v221 to v204", "gives v205 of block1 no argument"),
        ("v228i reuse(0)", "v228i reuse(7)", "reuses operand 7"),
        ("v227i reg", "v227v reg", "has the class `vector`"),
        ("=== REGALLOC RESULTS ===", "", "the log starts within a function"),
    ],
)
def test_a_log_that_differs_is_refused(log, old, new, message):
    with pytest.raises(InputError, match=message):
        read(log.replace(old, new, 1))
