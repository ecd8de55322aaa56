"""`ra-opt reduce`, on a function with one loss and some code that has nothing to do with it."""

import subprocess
from pathlib import Path

import pytest

from ra_opt.reduce import driving

# Greedy keeps the buffer's address in a register, and so has to reload another value in the loop.
SOURCE = """
int first(void *, void *), other(int); void second(int, void *, void *, int);
extern volatile int word;
int looping(void *a, void *b, int n) {
  char buffer[24];
  int last = 0;
  other(other(1));
  while (word < n) {
    int seen = word, next = first(a, buffer);
    second(last, b, buffer, seen);
    last = next;
  }
  return 0;
}
int plain(int a) { return a; }
"""


def test_the_result_is_smaller_keeps_its_loss_and_is_what_llc_compiles(cli, newest_llvm, monkeypatch):
    monkeypatch.setattr(driving, "PASSES", ["instructions"])
    monkeypatch.setattr(driving, "ROUNDS", 1)
    Path("prog.c").write_text(SOURCE)
    options = f"--llvm {newest_llvm.version} --target x86_64-linux-gnu"
    before, after = cli(f"reduce prog.c --function looping -o small.ll --json {options}").rows
    assert after["instructions"] < before["instructions"]
    assert after["causes"][0]["cause"] == before["causes"][0]["cause"]
    assert 4 * (after["cost"] - after["best_cost"]) >= before["cost"] - before["best_cost"] > 0
    assert after["cost"] < 4 * before["cost"]
    text = Path("small.ll").read_text()
    assert "@plain" not in text
    _, *flags = text.split("`")[1].split()
    stock = subprocess.run([newest_llvm.tool("llc"), *flags, "-o", "-"], capture_output=True, text=True)
    assert stock.stdout == Path("small.greedy.s").read_text() != Path("small.optimal.s").read_text()
    outcome = cli(f"reduce prog.c --function plain -o none.ll {options}")
    assert outcome.status == 1 and "is optimal, so there is no loss" in outcome.err
    assert not Path("none.ll").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sample.ra --function f -o small.ll", "takes LLVM IR, C or C++"),
        ("in.ll --function f -o small.s", "must be a .ll file"),
        ("in.ll --function f -o in.ll", "would overwrite"),
        ("in.ll --function f -o small.ll --keep 101", "from 0 to 100"),
    ],
)
def test_a_mistake_is_named(cli, line, message):
    outcome = cli(f"reduce {line}")
    assert outcome.status == 2 and message in outcome.err
