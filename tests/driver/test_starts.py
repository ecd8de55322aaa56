"""A search starts from the best allocation known, so at a limit of 0 it loses to none of them."""

import json
import os
import shutil
from pathlib import Path

import pytest

import ra_opt
from ra_ir.errors import InputError
from ra_opt.driver.job import Given
from support.processes import PATIENCE, start
from support.scale import long_function

AT_ONCE = "--time-limit 0 --z3 off --jobs 1 --json"
TUPLES = """
#include <arm_neon.h>
void swap(float *p) { float32x4x2_t v = vld2q_f32(p), w = {v.val[1], v.val[0]}; vst2q_f32(p, w); }
"""


@pytest.fixture
def greedy(cli, llvm, examples):
    """Greedy's cost for `in.mir`, on which it beats irc."""
    shutil.copy(examples / "rare_call.mir", "in.mir")
    greedy, irc = cli(f"compare in.mir --allocators llvm-greedy,irc {AT_ONCE}").rows
    assert greedy["cost"] < irc["cost"]
    return greedy["cost"]


@pytest.mark.parametrize("command", ["allocate -o out.s", "compare", "batch --out out"])
def test_each_command_starts_from_greedy_unasked(cli, greedy, command):
    outcome = cli(f"{command} in.mir {AT_ONCE}")
    row = outcome.rows[-1]
    assert (row["allocator"], row["cost"], row["start"]) == ("optimal", greedy, "llvm-greedy")
    assert "greedy" not in outcome.err


def test_a_loaded_function_brings_greedys_allocation_along(greedy):
    row = ra_opt.allocate(ra_opt.load("in.mir")[0], time_limit=0, z3="off")
    assert (row.cost, row.start) == (greedy, "llvm-greedy")


def test_check_starts_from_the_cheaper_of_the_users_and_greedys(cli, greedy):
    for allocator, expected in ("irc", "llvm-greedy"), ("llvm-greedy", "given"):
        cli(f"allocate in.mir --allocator {allocator} -o theirs.json --z3 off")
        [row] = cli(f"check in.mir theirs.json {AT_ONCE}").rows
        assert (row["best_cost"], row["start"]) == (greedy, expected)


def test_the_graph_space_cannot_start_from_greedy_and_an_output_says_what_it_loses(cli, greedy):
    outcome = cli(f"allocate in.mir --space graph -o out.s {AT_ONCE}")
    assert (outcome.status, outcome.rows[0]["start"], outcome.rows[0]["cost"] > greedy) == (0, "irc", True)
    assert "in out.s, 1 of 1 functions cost more than with LLVM's greedy" in outcome.err


@pytest.mark.parametrize("option", ["--stack-slots 0", "--objective registers"])
def test_greedy_is_no_start_where_it_may_not_use_the_stack(cli, llvm, option):
    """Thirteen values live across a call, which is more than the callee-saved registers hold."""
    names = [f"v{each}" for each in range(13)]
    loads, stores = "".join(f"long {e} = *p;" for e in names), "".join(f"*p = {e};" for e in names)
    Path("in.c").write_text(f"void g(void); void f(volatile long *p) {{ {loads} g(); {stores} }}")
    [row] = cli(f"allocate in.c --target riscv64 {option} {AT_ONCE}").rows
    assert (row["status"], row["start"], row["stopped"]) == ("infeasible", None, "proved")


def test_mir_needs_no_llc(cli, examples):
    line = f"allocate {examples / 'rare_call.mir'} -o out.mir {AT_ONCE}"
    with start(line, env=os.environ | {"PATH": ""}) as process:
        out, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode, errors, json.loads(out)["start"]) == (0, "", "irc")


def test_an_llc_that_fails_is_an_error_only_if_greedy_was_asked_for(cli, greedy, monkeypatch):
    def fail(*_):
        raise InputError("llc failed")

    monkeypatch.setattr("ra_ir.llvm.module.Module.baseline", fail)
    outcome = cli(f"allocate in.mir {AT_ONCE}")
    assert (outcome.status, "no search can start from greedy's allocation" in outcome.err) == (0, True)
    assert cli("allocate in.mir --allocator llvm-greedy").status == 2


def test_llvms_tuples_default_to_the_split_space(cli, llvm):
    Path("neon.c").write_text(TUPLES)
    [function] = ra_opt.load("neon.c", target="aarch64", cflags=["-ffreestanding"])
    ours, theirs = ra_opt.compare(function, ["optimal", "llvm-greedy"], time_limit=0, z3="off")
    assert (function.has_ranges, ours.space, ours.cost) == (True, "split", theirs.cost)


def test_any_row_of_the_space_is_a_start_wherever_it_is_listed(rare_call):
    best = ra_opt.allocate(rare_call, z3="off").allocation

    def irc(_):
        return best

    graph, _ = ra_opt.compare(rare_call, ["optimal", irc], space="graph", time_limit=0, z3="off")
    split, _ = ra_opt.compare(rare_call, ["optimal", irc], time_limit=0, z3="off")
    assert (graph.cost, split.cost, split.start) == (207, 2.5, "irc")


def test_a_batch_goes_on_from_its_stored_allocation(cli):
    line = "batch sample.ra --function rare_call --allocators optimal --out out --json --time-limit"
    [first], [second] = cli(f"{line} 0").rows, cli(f"{line} 60").rows
    assert (first["stopped"], second["start"], second["stopped"]) == ("time", "optimal", "proved")
    assert cli("report out --json").rows == [second]


def test_a_large_function_gets_one_quick_pass_and_irc_only_within_the_limit():
    function, options = long_function(320, pressure=12, registers=8), {"z3": "off", "deterministic": True}
    cut_short, irc = (
        ra_opt.allocate(function, each, time_limit=0.01, **options) for each in ("optimal", "irc")
    )
    assert (cut_short.start, cut_short.stopped, cut_short.cost > irc.cost) == ("one-pass", "time", True)
    assert cut_short.lower_bound > 0
    beside, _ = ra_opt.compare(function, ["optimal", "irc"], space="split", time_limit=0, **options)
    assert beside.start == "irc" and beside.cost <= irc.cost  # Breaking ties may drop a copy.


def test_a_stored_search_that_lacked_greedys_allocation_takes_it_up(cli, greedy, monkeypatch):
    line = f"batch in.mir --allocators optimal --out out {AT_ONCE}"
    with monkeypatch.context() as patch:
        patch.setattr("ra_opt.driver.inputs.Source.greedy", lambda *_: Given("llvm-greedy", "llc is missing"))
        [first] = cli(line).rows
    [second] = cli(line).rows
    assert (first["cost"] > greedy, second["cost"], second["start"]) == (True, greedy, "llvm-greedy")
    assert "0 to do" in cli(line).err
