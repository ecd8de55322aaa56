"""Frames are priced as LLVM builds them, which shows in the final code."""

import re
from pathlib import Path

import pytest

import ra_opt
from ra_ir.cost import Prices, cost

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
