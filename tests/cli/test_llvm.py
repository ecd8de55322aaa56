"""The commands on input that goes through LLVM."""

import os
import subprocess
from pathlib import Path

import pytest

import ra_opt

SOURCE = """
long step(long);
long twice(long a, long b) { return step(b) + step(a) * SCALE; }
"""
SETJMP = """
int setjmp(void *) __attribute__((returns_twice));
int guarded(void *buffer) { return setjmp(buffer) ? 1 : 2; }
"""
C = "prog.c --target riscv64-linux-gnu --cflags -DSCALE=3"


@pytest.fixture(autouse=True)
def program(cli, llvm):
    Path("prog.c").write_text(SOURCE)


@pytest.mark.parametrize("allocator", ["optimal", "llvm-basic"])
def test_each_output_format(cli, allocator):
    for suffix, sign in {"s": b"twice:", "o": b"\x7fELF", "mir": b"liveins", "ra": b"function twice"}.items():
        assert cli(f"allocate {C} --allocator {allocator} -o out.{suffix}").status == 0
        assert sign in Path(f"out.{suffix}").read_bytes()


def test_baselines_meet_the_split_bound_and_check_agrees(cli):
    greedy, optimal = cli(f"compare {C} --allocators llvm-greedy,optimal --json").rows
    assert (greedy["space"], greedy["checked"], greedy["z3"]) == ("split", True, "same")
    assert greedy["cost"] >= greedy["lower_bound"] == optimal["cost"] > 0
    for suffix in "mir", "json":
        cli(f"allocate {C} --allocator llvm-greedy -o greedy.{suffix}")
        [row] = cli(f"check {C} greedy.{suffix} --json").rows
        assert (row["cost"], row["lower_bound"]) == (greedy["cost"], optimal["cost"])


def test_an_unsupported_function_needs_the_fallback(cli):
    Path("prog.c").write_text(SOURCE + SETJMP)
    outcome = cli(f"allocate {C} -o out.s")
    assert (outcome.status, os.path.exists("out.s")) == (1, False)
    assert "--fallback llvm" in outcome.err

    outcome = cli(f"allocate {C} -o out.s --fallback llvm --json")
    assert (outcome.status, [row["status"] for row in outcome.rows]) == (0, ["optimal", "unsupported"])
    assert "guarded:" in Path("out.s").read_text()

    outcome = cli(f"compare {C} --function guarded --allocators llvm-greedy --json")
    assert (outcome.status, outcome.rows[0]["checked"], outcome.rows[0]["space"]) == (0, False, None)

    with pytest.warns(UserWarning, match="guarded is unsupported"):
        assert len(ra_opt.load("prog.c", target="riscv64-linux-gnu", cflags=["-DSCALE=3"])) == 1


def test_a_folder_offers_its_c_files_only_with_a_target(cli):
    def names(options):
        return {row["function"] for row in cli(f"compare . --allocators irc --json {options}").rows}

    assert names("--target riscv64-linux-gnu --cflags -DSCALE=3") - names("") == {"twice"}


def test_a_baseline_is_one_more_row_against_the_same_search(cli):
    line = f"compare {C} --allocators llvm-basic,optimal --baseline mine=-regalloc=basic --z3 off --json"
    basic, optimal, mine = cli(line).rows
    assert (mine["allocator"], mine["options"]["baseline"]) == ("mine", ["-regalloc=basic"])
    assert (mine["cost"], mine["lower_bound"]) == (basic["cost"], optimal["cost"])


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--baseline mine=-no-such-option", "Unknown command line argument '-no-such-option'"),
        ("--baseline irc=-O1", "irc is an allocator already"),
        ("--baseline mine", "is not a name, `=` and options"),
        ("--baseline a=-O1 --baseline a=-O3", "two baselines are called a"),
        ("--llvm 18", "ra-opt works with LLVM 19 to 22, not 18"),
        ("--llvm nowhere", "a folder that has bin/llc; not nowhere"),
    ],
)
def test_a_bad_choice_of_llvm_is_named(cli, option, complaint):
    outcome = cli(f"compare {C} {option}")
    assert (outcome.status, outcome.out) == (2, "")
    assert complaint in outcome.err


THROWS = """
struct Guard { ~Guard(); };
long step(long);
long guarded(long a) { Guard guard; try { return step(a) + a; } catch (int) { return -a; } }
"""


def test_cpp_with_exceptions_is_judged_and_written(cli, plugin_llvm):
    Path("prog.cxx").write_text(THROWS)
    line = f"prog.cxx --llvm {plugin_llvm.version} --time-limit 0.2 --z3 off --jobs 1 --json"
    [row] = cli(f"allocate {line} -o prog.s").rows
    assert (row["checked"], row["start"]) == (True, "llvm-greedy")
    assert row["options"]["llvm"].startswith(f"{plugin_llvm.version}.")
    assert "gcc_except_table" in Path("prog.s").read_text()


@pytest.mark.parametrize("form", ["-S -o prog.ll", "-c -o prog.bc"])
def test_ir_goes_to_an_llvm_that_can_read_it(cli, newest_llvm, form):
    Path("prog.c").write_text("long first(long *all) { return *all; }")
    subprocess.run([newest_llvm.tool("clang"), "-O2", "-emit-llvm", "prog.c", *form.split()], check=True)
    line = f"compare {form.split()[-1]} --allocators llvm-greedy --z3 off --json"
    assert cli(line).rows[0]["options"]["llvm"].startswith(f"{newest_llvm.version}.")
    assert f"from LLVM {newest_llvm.version}, which LLVM 19 cannot read" in cli(f"{line} --llvm 19").err
