"""`ra-opt kernel`, `ra-opt run` and the kernel benchmark."""

import subprocess
import sys

import pytest

from ra_opt.cli import main

A, B = 2**320 - 1, 3**200


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    assert run("kernel toom2 --words 5 --base-words 3 -o k.ra") == (0, "", "")
    return run


def test_a_kernel_runs_before_allocation(command):
    assert command(f"run k.ra {A} {B:#x}") == (0, f"{A * B}\n", "")
    assert command("run k.ra 016 -1 --hex") == (0, f"{16 * A:#x}\n", "")


@pytest.mark.parametrize("output", ["out.ra", "out.json", "out.s"])
def test_a_kernel_runs_after_allocation(command, output):
    assert command(f"allocate k.ra --allocator irc --machine svp64-strict -o {output}")[0] == 0
    assert command(f"run {output} {A} {B}") == (0, f"{A * B}\n", "")


def test_writing_assembly_says_what_the_cost_leaves_out(command, tmp_path):
    error = command("allocate k.ra --allocator irc -o out.s")[2]
    count = (tmp_path / "out.s").read_text().count("    setvl ")
    assert count and f"not in the cost of toom2_5: {count} setvl, and no frame" in error


def test_an_illegal_allocation_shows_its_wrong_result_and_its_fault(command, tmp_path):
    (tmp_path / "bad.ra").write_text("""
        machine svp64
        allocated function next(%a:r4..r5@r4..r5) {
          %b:gpr*2@r5..r6 = addi %a@r4..r5, 1
          ret %b:r5..r6@r5..r6
        }
    """)
    status, out, error = command("run bad.ra 0x70000000000000001 --hex")
    assert (status, out) == (1, "0x30000000000000002\n")
    assert "must not overlap" in error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kernel toom3 --words 0 -o new.ra", "from 1 to 256 words, not 0"),
        ("kernel toom3 --words 1000000000 -o new.ra", "from 1 to 256 words"),
        ("kernel toom3 --words 8 --base-words 0 -o new.ra", "at least 1 word"),
        ("kernel toom3 --words 8 --machine arm32 -o new.ra", "needs an SVP64 machine"),
        ("kernel toom3 --words 8 --stack-slots -1 -o new.ra", "cannot be negative"),
        ("kernel toom3 --words 8 -o new.s", "written as .ra or .json"),
        ("run k.ra 1", "takes 2 arguments (5 words at r4; 5 words at r5), not 1"),
        (f"run k.ra 1 {A + 1}", "argument 2 does not fit in its 5 words"),
        ("run k.ra 1 two", "`two` is no whole number"),
        ("run k.ra 1 2 --function other", "choose a kernel with --function, from toom2_5"),
        ("run missing.ra 1 2", "missing.ra: No such file"),
        ("run k.mir 1 2", "a .ra, .json or .s file"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(command, tmp_path, line, message):
    status, out, error = command(line)
    assert (status, out) == (2, "")
    assert message in error
    assert [each.name for each in tmp_path.iterdir()] == ["k.ra"]


@pytest.mark.parametrize(
    ("mode", "last_line"),
    [("table --reference-limit 1", "- small, proved: 1"), ("sweep --allocators irc", "- irc: right: 2")],
)
def test_the_benchmark_runs(examples, mode, last_line):
    script = examples.parent / "benchmarks" / "kernels.py"
    line = [sys.executable, script, *mode.split(), "--algorithms", "schoolbook", "--words", "2"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[2].startswith("| schoolbook | 2 |  | svp64 | 9 |")
    assert done.stdout.splitlines()[-1] == last_line
