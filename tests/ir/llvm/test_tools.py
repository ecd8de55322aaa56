"""Finding and running LLVM's programs."""

import pytest

from ra_ir.errors import InputError
from ra_ir.llvm import open_module
from ra_ir.llvm.toolchain.installation import Llvm, find_tool

REALIGNED = """
long many(long, long, long, long, long, long, long, long, long, long *);
long f(long n) { _Alignas(64) long a[8]; return many(1, 2, 3, 4, 5, 6, 7, 8, n, a) + n; }
"""


@pytest.fixture
def empty_path(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))
    find_tool.cache_clear()
    yield folder
    find_tool.cache_clear()


def test_mir_needs_no_tool_but_assembly_does(empty_path, examples, allocate, tmp_path):
    module = open_module(examples / "hash_round.mir")
    module.write(allocate(module), tmp_path / "out.mir")
    assert "%0" not in (tmp_path / "out.mir").read_text().partition("body:")[2]
    with pytest.raises(InputError, match=r"llc-19 is needed.*apt-get install llvm-19"):
        module.write(allocate(module), tmp_path / "out.s")
    with pytest.raises(InputError, match=r"clang-19 is needed.*apt-get install clang-19"):
        open_module(examples / "hash_round.c", "riscv64")


def test_another_version_is_named(empty_path, examples):
    (empty_path / "clang").write_text("#!/bin/sh\necho 'clang version 17.0.6'\n")
    (empty_path / "clang").chmod(0o755)
    with pytest.raises(InputError, match="clang is from LLVM 17, but LLVM 19 is needed"):
        open_module(examples / "hash_round.c", "riscv64")


def test_a_complaint_is_passed_on(from_c):
    with pytest.raises(InputError, match=r"(?s)prog.c: clang failed: .*undeclared identifier 'y'"):
        from_c("int f(void) { return y; }", "riscv64")


def test_the_examples_come_from_their_c(llvm, examples):
    for path in examples.glob("*.mir"):
        assert open_module(path.with_suffix(".c"), "riscv64").functions == open_module(path).functions


def test_bitcode_is_read(llvm, examples, tmp_path):
    flags = ["-O2", "--target=riscv64-linux-gnu", "-c", "-emit-llvm", str(examples / "rare_call.c")]
    (tmp_path / "prog.bc").write_bytes(Llvm(19).run("clang", flags))
    assert open_module(tmp_path / "prog.bc").functions == open_module(examples / "rare_call.mir").functions


@pytest.mark.parametrize(
    ("target", "flag", "reserved"),
    [
        ("riscv64", "-march=rv64gc", {"x8"}),
        ("riscv64", "-march=rv64gcv", {"x8", "x9"}),
        ("riscv64", "-ffixed-x20", {"x8", "x20"}),
        ("aarch64", "-ffixed-x18", {"fp", "x18"}),
    ],
)
def test_reserved_registers_follow_the_frame_and_the_flags(
    from_c, allocate, tmp_path, target, flag, reserved
):
    module = from_c(REALIGNED, target, flag)
    [function] = module.functions
    assert {function.machine.unit_names[unit] for unit in function.reserved} == reserved
    module.write(allocate(module), tmp_path / "verified.s")
