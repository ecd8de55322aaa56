"""Source lines and names of variables reach the results, without a change to the code that is made."""

import subprocess
from pathlib import Path

import pytest

from ra_ir.llvm.plugin.source import _paired
from ra_ir.symbols import demangle
from ra_opt.batch.store import Store
from ra_opt.driver.inputs import read_source
from ra_opt.options import Reading

SOURCE = """long step(long);
static long twice(long word) {
    return step(word) ^ 77;
}
long mix(long first, long second) {
    long sum = twice(first);
    return sum * second;
}
"""


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mix.cpp").write_text(SOURCE)


def assert_mapped(function):
    source = function.source
    lines = {tuple(map(source.spell, each)) for block in source.instructions for each in block}
    assert {("mix.cpp:3", "mix.cpp:6"), ("mix.cpp:7",)} <= lines
    assert source.spell(source.start) == "mix.cpp:5"
    assert {"first", "second"} <= set(source.variables.values())


@pytest.mark.parametrize("target", ["x86_64", "riscv64"])
def test_a_source_file_needs_no_debug_option_and_gets_no_debug_information(newest_llvm, target):
    source = read_source(Path("mix.cpp"), Reading(target=target, llvm=newest_llvm.version, source_lines=True))
    assert_mapped(source.contents[0])
    source.module.write_baseline("greedy", "mix.s")
    assert ".loc" not in Path("mix.s").read_text()


def test_a_collected_build_is_a_stock_build_with_source_lines(cli, plugin_llvm):
    line, outputs = (
        f"{plugin_llvm.tool('clang')} -O2 -MD -fstack-usage -c mix.cpp",
        ("mix.o", "mix.d", "mix.su"),
    )
    subprocess.run(line.split(), check=True)
    stock = [Path(each).read_bytes() for each in outputs]
    assert cli(f"cc --collect collected -- {line}").status == 0
    assert [Path(each).read_bytes() for each in outputs] == stock
    assert_mapped(read_source(next(Path("collected").iterdir()), Reading(source_lines=True)).contents[0])


def test_a_batch_follows_a_function_that_moves_in_its_file(cli):
    line = "batch sample.ra --out out --function rare_call --allocators irc,optimal --z3 off --jobs 1 --json"

    def lines(outcome):
        store = Store("out")
        file, number = outcome.rows[0]["causes"][0]["source"].split(":")
        return file, int(number), store.load(*store.records)[0].source.start.line

    file, cause, start = lines(cli(line))
    Path("sample.ra").write_text("\n\n" + Path("sample.ra").read_text())
    again = cli(line)
    assert "0 to do" in again.err
    assert lines(again) == (file, cause + 2, start + 2) and file == "sample.ra"


def test_lines_that_debug_information_has_changed_are_left_out():
    assert _paired(["a", "b", "c"], ["a", "x", "y", "c"]) == [(0, 0), (2, 3)]


def test_symbols_are_demangled_and_other_names_stay():
    names = "_Z3mixll", "_ZN4core3fmt5write17h0123456789abcdefE", "_RNvCs1234_7mycrate3foo", "i", "_Zxx"
    assert list(map(demangle, names)) == ["mix(long, long)", "core::fmt::write", "mycrate::foo", "i", "_Zxx"]
