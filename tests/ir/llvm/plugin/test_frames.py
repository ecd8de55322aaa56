"""Frames are priced as LLVM builds them, which shows in the final code."""

import re
from pathlib import Path

import pytest

import ra_opt
from ra_ir.cost import Prices, cost
from ra_ir.llvm.write.slot_order import slots_in_order
from ra_ir.machine import STACK
from support.snippets import stored

INPUTS = Path(__file__).parents[1] / "inputs"


def assembly(builder, source, target, objective=None):
    """With the optimum, or without an objective with greedy's allocation."""

    def choose(record):
        return (
            objective and ra_opt.allocate(record.function, objective=objective, jobs=1, z3="off").allocation
        )

    assert not builder.compile(INPUTS / source, target, "-S", choose=choose).failures
    return builder.output.read_text()


def up_to_return(text, function):
    code = re.findall(r"^\t([a-z].*)", text.partition(f"\n{function}:")[2], re.MULTILINE)
    return code[: next(at for at, each in enumerate(code) if each.startswith("ret")) + 1]


@pytest.mark.parametrize("target", ["x86_64", "aarch64", "riscv64"])
def test_greedy_saves_registers_in_the_cold_block(each_llvm, target):
    (record,) = each_llvm.compile(INPUTS / "cold_saves.c", target).records
    assert cost(Prices(record.function), record.baseline()) < 1500


def test_a_hot_path_gets_no_frame_and_a_spill_has_its_size(newest):
    text = assembly(newest, "lookup.c", "riscv64", "speed")
    hot = up_to_return(text, "get")
    assert len(hot) == 6 and not re.search(r"\b(sp|ra)\b", " ".join(hot))
    assert re.findall(r"(\d+)-byte Folded Spill", text) == ["8", "8"]


def test_saves_in_pairs_run_no_more_instructions_than_greedy(newest):
    ours, greedy = (assembly(newest, "pairs.c", "aarch64", each) for each in ("instructions", None))
    for name in "mix", "mix4", "ld4":
        assert 10 < len(up_to_return(ours, name)) <= len(up_to_return(greedy, name))


def test_a_large_frame_saves_a_scratch_register_beside_an_odd_one(newest):
    source = "void g(char *); long f(long a) { char b[300]; g(b); return a; }"
    (record,) = newest.compile(source, "aarch64", "-S").records
    assert re.search(r"stp\tx28, x19", newest.output.read_text())
    assert cost(Prices(record.function), record.baseline()) < 5000  # Saving x19 takes no further store.


def test_a_zero_that_a_branch_has_found_is_not_made_again(newest, tmp_path):
    (source := tmp_path / "zero.c").write_text("""
        int g(void); void h(int); void k(long);
        void f(int *p) { int x = 0; if (*p) x = g() + p[1]; p[2] = x * p[3]; k(0); }""")
    ours, greedy = (assembly(newest, source, "aarch64", each) for each in ("speed", None))
    assert len(re.findall(r"mov\t\w+, [wx]zr", ours)) == len(re.findall(r"mov\t\w+, [wx]zr", greedy)) == 1


def test_slots_that_are_reloaded_together_are_neighbours():
    given = stored("""(%a:r0@r0, %b:r1@r1, %c:r2@r2); spill slot0 <- r0; spill slot1 <- r1
        spill slot2 <- r2
        jump -> hot; hot freq 10:; reload r0 <- slot0; reload r1 <- slot2; ret %a@r0, %c@r1""")
    order = [each - STACK for each in slots_in_order(given.function, given.allocation)]
    assert abs(order.index(0) - order.index(2)) == 1 and len(order) == 3


def test_a_function_that_never_returns_saves_a_register_rather_than_spill(newest, tmp_path):
    (source := tmp_path / "fail.c").write_text(
        "void g(void); _Noreturn void h(long); void f(long a) { g(); h(a); }"
    )
    text = assembly(newest, source, "x86_64", "speed")
    assert "pushq\t%rbx" in text and "Reload" not in text
