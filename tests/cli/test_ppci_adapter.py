"""The worked adapter in `examples/`, on what ppci really does."""

import io
import runpy

import pytest

from ra_ir.check.checker import check
from ra_ir.formats.matching import match_allocation
from ra_ir.formats.text import read_text

pytest.importorskip("ppci.api")

AWKWARD = """
void nop(void); int eight(int, int, int, int, int, int, int, int);
int on_the_stack(int a, int b, int c, int d, int e, int f, int g, int h) { return eight(h,g,f,e,d,c,b,a); }
int undefined(int a) { int x; if (a) x = 2; nop(); if (a) return x; return 0; }
double soft_float(double a, double b) { return a * b + a; }
void endless(int *p) { for (;;) *p += 1; }
"""


@pytest.fixture(scope="module")
def record(examples):
    return runpy.run_path(str(examples / "ppci_adapter.py"))["record"]


def test_ppci_loses_by_a_reload_in_the_loop(record, examples, cli, tmp_path):
    with (examples / "ppci_mix.c").open() as source:
        before, after = record(source)
    (tmp_path / "before.ra").write_text(before)
    (tmp_path / "after.ra").write_text(after)
    given = cli("check before.ra after.ra --json --jobs 1").rows[0]
    assert (given["checked"], given["z3"]) == (True, "same")
    assert given["spills"] > 0 and given["cost"] - given["lower_bound"] > 150

    lost = "\n".join(line for line in after.splitlines() if not line.strip().startswith("spill"))
    (tmp_path / "after.ra").write_text(lost)
    assert cli("check before.ra after.ra --jobs 1").status == 1


def test_awkward_functions_are_checked(record):
    before, after = map(read_text, record(io.StringIO(AWKWARD)))
    assert len(before) == len(after) == 4
    for ours, theirs in zip(before, after):
        matched = match_allocation(ours.function, theirs)
        check(matched.function, matched.allocation)
    calls = [each for each in before[2].function.blocks[0].instructions if each.clobbers]
    assert [[operand.cls.name for operand in each.operands] for each in calls] == [["x10", "x12", "x13"]] * 2
