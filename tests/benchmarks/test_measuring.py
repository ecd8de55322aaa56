import json
import re
import subprocess
import sys

import pytest

import ra_opt
from benchmarks import corpus, records
from benchmarks.__main__ import main
from benchmarks.memory import python_peaks
from benchmarks.side_by_side import FAMILIES, as_assembly, kernel
from benchmarks.toolchain import build_ir, execute

# Each round of the loop runs five instructions: two loads, a store, the count and the branch.
LOOPS = {
    "riscv64": "li a0, {}\n1: ld t1, 0(sp)\nld t2, 0(sp)\nsd t1, 0(sp)\naddi a0, a0, -1\nbnez a0, 1b",
    "aarch64": "mov x9, {}\n1: ldr x1, [sp]\nldr x2, [sp]\nstr x1, [sp]\nsubs x9, x9, 1\nb.ne 1b\nmov x0, 0",
    "x86_64": "mov ${}, %eax\n1: mov (%rsp), %rcx\nmov (%rsp), %rdx\nmov %rcx, (%rsp)\ndec %eax\njnz 1b",
}


@pytest.mark.parametrize("target", LOOPS)
def test_counts_are_exact_on_a_loop_of_known_length(qemu, tmp_path, target):
    def counts(rounds):
        (tmp_path / "loop.s").write_text(f".globl main\nmain:\n{LOOPS[target].format(rounds)}\nret\n")
        return execute(tmp_path, target, tmp_path / "loop.s").counts

    few, many = counts(1000), counts(2000)
    assert {key: many[key] - few[key] for key in few} == {"instructions": 5000, "loads": 2000, "stores": 1000}


def test_the_profile_reaches_each_function_of_the_library(corpus_tools, profiler, tmp_path):
    ir = build_ir(tmp_path, "riscv64", "huffman", profile=True).read_text()
    definitions = re.findall("^define .*", ir, re.MULTILINE)
    assert len(definitions) > 3
    assert all("!prof" in each for each in definitions)


def test_a_run_becomes_tables_and_a_wrong_program_fails_it(corpus_tools, tmp_path, capsys, monkeypatch):
    out = ["--out", str(tmp_path)]
    command = ["corpus", *out, "--programs", "huffman", "--jobs", "1", "--z3", "off", "--allocators"]
    assert main([*command, "irc", "llvm-greedy"]) == 0
    assert main(["tables", *out]) == 0
    tables = capsys.readouterr().out
    assert re.search(r"\| irc +\| +1 \| +1 \| +5 \| +0 \| +0 \|", tables)
    assert re.search(r"\| irc +\| geometric mean of 1 \| +[-+]\d", tables)

    def tampered(out, target, assembly):
        if assembly.name == "huffman.irc.s":
            assembly.write_text(assembly.read_text().replace("total codes", "TOTAL CODES"))
        return execute(out, target, assembly)

    monkeypatch.setattr(corpus, "execute", tampered)
    assert main([*command, "irc"]) == 1
    assert main(["tables", *out]) == 0
    assert "it does not print what the stock build prints" in capsys.readouterr().out


def test_peak_memory_outlasts_the_peak():
    script = "b'x' * (100 << 20); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as child:
        child.stdout.readline()
        with python_peaks() as peaks:
            pass
        child.communicate(b"\n")
    assert 100 << 20 < peaks[child.pid] < 150 << 20


def test_scaling_measures_each_phase(tmp_path):
    assert main(["scaling", "--out", str(tmp_path), "--size=80", "--shapes=loops", "--seconds=0"]) == 0
    (record,) = records.load(tmp_path, "scaling")
    assert len(record["steps"]) == 5
    small, large = record["steps"]["irc"]
    assert large["bytes"] > small["bytes"]


def test_ra_opt_gets_the_registers_that_slothy_gets(llvm, tmp_path):
    family = FAMILIES["spilling"]
    (tmp_path / "kernel.s").write_text(as_assembly(family, kernel(family, 50)))
    [function] = ra_opt.load(tmp_path / "kernel.s", target="aarch64-linux-gnu")
    free = set(function.machine.banks[0].units) - function.unusable - function.machine.callee_saved
    assert (function.size, len(free)) == (50, family.registers + 1)


def test_an_empty_folder_and_another_version_are_refused(tmp_path, capsys):
    assert main(["tables", "--out", str(tmp_path)]) == 2
    assert "nothing has been measured" in capsys.readouterr().err
    (tmp_path / "speed").mkdir()
    (tmp_path / "speed" / "help.json").write_text(json.dumps({"version": 0}))
    assert main(["tables", "--out", str(tmp_path)]) == 2
    assert "help.json: it is no benchmark record" in capsys.readouterr().err
