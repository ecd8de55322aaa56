"""Allocated programs pass LLVM's verifier, and print under qemu what the stock build prints."""

from pathlib import Path

import pytest

import ra_opt
from benchmarks.toolchain import TARGETS, build_ir, execute, run, stock_assembly
from ra_ir.checker import check
from ra_ir.llvm import open_module
from ra_ir.machine import on_stack

MIXED = Path(__file__).with_name("mixed.c")


@pytest.fixture(scope="module")
def out(qemu, tmp_path_factory):
    return tmp_path_factory.mktemp("programs")


def assert_runs(out, target, module, *allocations):
    expected = execute(out, target, stock_assembly(Path(module.file))).output
    assert expected
    for each in allocations:
        module.write(each, out / "allocated.s")
        assert execute(out, target, out / "allocated.s").output == expected


@pytest.mark.parametrize("target", TARGETS)
def test_a_program_of_the_corpus(corpus_tools, out, allocate, target):
    module = open_module(build_ir(out, target, "huffman"))
    assert not module.refusals
    assert_runs(out, target, module, allocate(module))


@pytest.mark.parametrize("target", TARGETS)
def test_rare_constructs(corpus_tools, out, allocate, target):
    module = open_module(build_ir(out, target, "edge"))
    assert [(each.name, "setjmp" in each.reason) for each in module.refusals] == [("sj", True)]
    assert_runs(out, target, module, allocate(module, "linear-scan"))


def test_tuples(corpus_tools, out, allocate):
    module = open_module(build_ir(out, "aarch64", "neon"))
    assert any(each.has_ranges for each in module.functions) and not module.refusals
    assert_runs(out, "aarch64", module, allocate(module), module.baseline("greedy"))


@pytest.mark.parametrize(
    ("target", "flags"),
    [("riscv64", "-O2 -g"), ("aarch64", "-Os -fstack-protector-all"), ("x86_64", "-O3 -mavx2")],
)
def test_every_kind_of_edit(out, allocate, target, flags):
    """Greedy's allocation is read back and written again, for it splits and folds as no heuristic does."""
    ir = out / f"mixed-{target}.ll"
    run(
        "clang-19",
        *flags.split(),
        "-fwrapv",
        f"--target={target}-linux-gnu",
        "-S",
        "-emit-llvm",
        MIXED,
        "-o",
        ir,
    )
    module = open_module(ir)
    assert not module.refusals
    ours = allocate(module)
    [switch] = (each for each in module.functions if each.name == "interpret")
    ours["interpret"] = ra_opt.allocate(switch, time_limit=0.3, deterministic=True, z3="off").allocation
    greedy = module.baseline("greedy")
    assert_runs(out, target, module, ours, greedy)

    places = (at for block in greedy["widths"].blocks for each in block.operands for at in each)
    assert any(map(on_stack, places)) == (target != "aarch64")  # RISC-V folds a reload into an extension.
    module.write(ours, out / "ours.mir")
    written = module.read_allocated(out / "ours.mir")
    for function in module.functions:
        check(function, written[function.name])
