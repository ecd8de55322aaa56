"""WebAssembly and regalloc2's log as inputs of the commands and of the API."""

import platform
import shutil
from importlib import metadata

import pytest

import ra_opt
from ra_ir.errors import InputError

THROWS = """(module (tag $e (param i32)) (import "m" "f" (func $f (result i32)))
  (func $guarded (param i32) (result i32)
    (block $caught (result i32) (try_table (result i32) (catch $e $caught) (call $f)))
    (i32.add (local.get 0)))
  (func (export "unnamed")))"""


@pytest.fixture
def command(cli, examples, tmp_path):
    for name in "checksum.wat", "checksum.regalloc2":
        shutil.copy(examples / name, tmp_path)
    return cli


def test_a_module_is_judged(command, tmp_path):
    (tmp_path / "m.wasm").write_bytes(pytest.importorskip("wasmtime").wat2wasm(THROWS))
    done = command("compare m.wasm --allocators regalloc2,optimal --json --jobs 1")
    theirs, ours, *_ = done.rows
    assert done.status == 0 and [row["function"] for row in done.rows[::2]] == ["guarded", "function[2]"]
    assert (theirs["allocator"], theirs["checked"], theirs["z3"]) == ("regalloc2", True, "same")
    assert theirs["cost"] >= theirs["lower_bound"] == ours["cost"] > 0
    assert theirs["options"]["frequencies"] == "estimated from loop depth"


def test_a_search_starts_from_regalloc2_and_a_loaded_function_keeps_its_allocation(examples):
    [function] = ra_opt.load(examples / "checksum.regalloc2", target="x86_64-linux-gnu")
    theirs, greedy = ra_opt.compare(function, ["regalloc2", "llvm-greedy"], z3="off", jobs=1)
    assert (theirs.cost, greedy.status) == (1061, "unsupported")
    assert ra_opt.allocate(function, time_limit=0, z3="off", jobs=1).start == "regalloc2"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare checksum.regalloc2", "give --target or --machine"),
        ("compare checksum.regalloc2 --target s390x", "not for s390x: a log can be read with --machine"),
        ("compare checksum.regalloc2 --machine arm32", "arm32 has no such bank"),
        ("compare sample.ra --input-format regalloc2 --target x86_64", "it has no line `=== REGALLOC"),
        ("compare checksum.wat --target riscv64", f"compiles only for this {platform.machine()}"),
        ("compare checksum.wat --machine arm32", "which --machine cannot change"),
        ("allocate sample.ra --allocator regalloc2", "regalloc2 allocates only .wasm"),
        ("allocate checksum.regalloc2 --target x86_64 --allocator llvm-greedy", "LLVM allocates only"),
    ],
)
def test_bad_usage_is_named(command, line, message):
    done = command(line)
    assert done.status == 2 and message in done.err


@pytest.mark.parametrize(
    ("content", "message"), [(b"\0asm\1\0\0\0\1", "wasmtime refuses it"), (b"(module)", "has no function")]
)
def test_a_bad_module_is_named(tmp_path, content, message):
    pytest.importorskip("wasmtime")
    (tmp_path / "m.wasm").write_bytes(content)
    with pytest.raises(InputError, match=f"m.wasm: .*{message}"):
        ra_opt.load(tmp_path / "m.wasm")


def test_without_wasmtime_the_message_says_what_to_install(examples, monkeypatch):
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda _: real("no-such-package"))
    with pytest.raises(InputError, match="install the extra `wasm`"):
        ra_opt.load(examples / "checksum.wat")
