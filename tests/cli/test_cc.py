"""`ra-opt cc` means by each command what the compiler means by it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ra_opt.cc.command import ask_driver

LIBRARY = """
long step(long);
static __attribute__((noinline)) long own(long a) { return step(a) * 3; }
long mix(long a, long b, long c, long d) {
    long sum = own(a);
    for (long i = 0; i < b; i++) sum += __builtin_expect(sum > 90, 0) ? step(sum) - c * d : a * i + c;
    return sum - d;
}
"""
MAIN = """
#include <stdio.h>
long mix(long, long, long, long);
long step(long a) { return a / 2 + 1; }
static __attribute__((noinline)) long own(long a) { return mix(a, 9, a + 1, 2) + a; }
int main(int count, char **words) { printf("%ld\\n", own(count + 4)); }
"""
SETJMP = """
int setjmp(void *) __attribute__((returns_twice));
int guarded(void *buffer) { return setjmp(buffer) ? 1 : 2; }
"""
QUICK = "--allocator irc --z3 off"


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("library.c").write_text(LIBRARY)
    Path("main.c").write_text(MAIN)


@pytest.fixture
def clang(newest_llvm):
    return newest_llvm.tool("clang")


def run(line, given=None):
    words = line.replace("ra-opt", f"{sys.executable} -m ra_opt", 1).split()
    return subprocess.run(words, input=given, capture_output=True, text=True)


def logged(file="log"):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def test_several_sources_are_compiled_and_linked_in_silence(plugin_llvm):
    clang = plugin_llvm.tool("clang")
    Path("options").write_text("-O2 -Werror 'library.c'\n")
    Path("empty.s").write_text('.section .note.GNU-stack,"",@progbits\n')
    run(f"{clang} @options main.c empty.s -o stock")
    done = run(f"ra-opt cc {QUICK} --log log -- {clang} @options main.c empty.s -o ours")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert run("./ours").stdout == run("./stock").stdout != ""
    assert Path("ours").read_bytes() != Path("stock").read_bytes()
    assert [(row["file"], row["checked"]) for row in logged() if row["function"] == "own"] == [
        ("library.c", True),
        ("main.c", True),
    ]


def test_standard_streams_and_side_files_are_the_compilers(clang):
    line, source = f"{clang} -O2 -Wall -S -MD -MF deps -x c - -o -", f"{MAIN}void f(void) {{ int idle; }}"
    stock, dependencies = run(line, source), Path("deps").read_text()
    os.remove("deps")
    ours = run(f"ra-opt cc {QUICK} -- {line}", source)
    assert (ours.returncode, ours.stderr, Path("deps").read_text()) == (0, stock.stderr, dependencies)
    assert (ours.stderr.count("unused variable"), ours.stdout.count("\nmain:")) == (1, 1)


@pytest.mark.parametrize("words", ["-O2 -c -Dsum=1 library.c", "-O2 -c missing.c", "-O2 -E library.c"])
def test_output_and_status_are_the_compilers(clang, words):
    stock, ours = run(f"{clang} {words}"), run(f"ra-opt cc -- {clang} {words}")
    assert (ours.returncode, ours.stdout, ours.stderr) == (stock.returncode, stock.stdout, stock.stderr)


@pytest.mark.parametrize(
    ("words", "compilations", "is_lto"),
    [
        ("-O2 library.c main.c", 2, False),
        ("-Os -S -- library.c", 1, False),
        ("-O1 -save-temps -c library.c", 1, False),
        ("-c library.c", 0, False),
        ("-O2 -O0 -c library.c", 0, False),
        ("-O2 -fsyntax-only library.c", 0, False),
        ("-O2 -S -emit-llvm library.c", 0, False),
        ("-O2 -MM library.c", 0, False),
        ("-O2 -flto=thin -c library.c", 0, True),
        ("-O2 -flto /dev/null", 0, True),
        ("-O2 /dev/null", 0, False),
        ("--version", 0, False),
    ],
)
def test_the_driver_says_what_a_command_does(clang, words, compilations, is_lto):
    command = ask_driver([clang, '-DTEXT="a\\"\n $b"', *words.split()])
    assert len(command.compilations) == compilations
    assert any(each.optimises_at_link_time for each in command.steps) == is_lto


def test_a_function_that_is_left_to_llvm_is_named_and_logged(clang):
    Path("library.c").write_text(LIBRARY + SETJMP)
    done = run(f"ra-opt cc {QUICK} --log log -- {clang} -O2 -c library.c")
    assert (done.returncode, done.stderr.count("\n")) == (0, 1)
    assert "library.c: note: 1 of 3 functions (guarded) left to LLVM" in done.stderr
    assert [row["function"] for row in logged() if not row["checked"]] == ["guarded"]


def test_collect_batch_and_reuse(clang, monkeypatch):
    line = f"{clang} -O2 -c library.c -o"
    run(f"{line} stock.o")
    for output in "first.o", "first.o", "second.o":
        assert run(f"ra-opt cc --collect collected -- {line} {output}").stderr == ""
    assert Path("first.o").read_bytes() == Path("stock.o").read_bytes()

    with monkeypatch.context() as without_llvm:
        without_llvm.setenv("PATH", "")
        batch = run("ra-opt batch collected --out night --allocators llvm-greedy,optimal --z3 off --jobs 1")
    assert "2 to do, 0 done already, 2 the same as another" in batch.stderr
    costs = {(row["function"], row["allocator"]): row["cost"] for row in logged("night/results.jsonl")}
    assert costs["mix", "optimal"] < costs["mix", "llvm-greedy"]

    Path("library.c").write_text(LIBRARY.replace("* 3", "* a"))
    done = run(f"ra-opt cc --reuse night --log log {QUICK} -- {line} ours.o")
    assert "1 of 2 functions (own) allocated afresh" in done.stderr
    assert [(row["function"], row["cost"]) for row in logged() if row["reused"]] == [
        ("mix", costs["mix", "optimal"])
    ]


def test_a_stored_allocation_that_is_wrong_gives_llvms_code_and_a_warning(clang, cli):
    line = f"{clang} -O2 -c library.c -o"
    run(f"ra-opt cc --collect collected -- {line} stock.o")
    cli("batch collected --out night --allocators irc --z3 off --jobs 1")
    damaged, wrong = Path("night/reuse").iterdir()
    damaged.write_text("{")
    entry = json.loads(wrong.read_text())
    for block in entry["allocation"]["blocks"]:
        block["operands"] = [[[0] for _ in each] for each in block["operands"]]
    wrong.write_text(json.dumps(entry))
    done = run(f"ra-opt cc --reuse night -- {line} ours.o")
    assert (done.returncode, done.stderr.count("warning: 1 of 2 functions")) == (0, 2)
    assert Path("ours.o").read_bytes() == Path("stock.o").read_bytes()


def test_a_compiler_that_fails_only_with_the_plugin_still_builds(clang):
    Path("wrapper").write_text(f'#!/bin/sh\n[ "$2" != -load ] || exit 9\nexec {clang} "$@"\n')
    Path("wrapper").chmod(0o755)
    done = run("ra-opt cc -- ./wrapper -O2 -c library.c")
    assert (done.returncode, os.path.exists("library.o")) == (0, True)
    assert "library.c: warning: all functions left to LLVM" in done.stderr


def test_cmake_takes_it_as_its_launcher(clang, cmake):
    project = "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nadd_library(p library.c)\n"
    Path("CMakeLists.txt").write_text(project)
    launcher = ";".join([sys.executable, *f"-m ra_opt cc {QUICK} --log {Path('log').absolute()} --".split()])
    settings = f"-DCMAKE_C_COMPILER={clang} -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER_LAUNCHER={launcher}"
    subprocess.run(["cmake", "-B", "build", *settings.split()], check=True, capture_output=True)
    assert run("cmake --build build").returncode == 0
    assert {row["function"] for row in logged() if row["checked"]} == {"mix", "own"}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("cc", "name the compiler"),
        ("cc -- no-such-compiler -c main.c", "the compiler no-such-compiler is not on the PATH"),
        ("cc --reuse . -- CLANG -O2 -c main.c", "it is not the folder of a batch"),
        ("cc --collect main.c -- CLANG -O2 -c main.c", "main.c: cannot be made a folder"),
        ("cc --llvm 19 -- CLANG -O2 -c main.c", "is from LLVM 22, but --llvm names LLVM 19"),
    ],
)
def test_bad_usage_is_named_before_anything_is_built(cli, clang, line, complaint):
    outcome = cli(line.replace("CLANG", clang))
    assert (outcome.status, complaint in outcome.err, os.path.exists("main.o")) == (2, True, False)
