"""`ra-opt check` with folders, several allocations, a gate, a page, an output and a batch folder."""

import shutil
from pathlib import Path

import pytest

MACHINE = "machine m {\n bank gpr = r0..r2\n}\n"
INPUT = MACHINE + "function f(%a:r0) {\n %b = neg %a\n ret %b:r1\n}\n"
BEST = "function f(%a:r0) {\n %b@r1 = neg %a@r0\n ret %b:r1\n}\n"
COPYING = BEST.replace("%b@r1 = neg %a@r0", "%b@r0 = neg %a@r0\n copy r1 <- r0")
SPILLING = COPYING.replace("copy r1 <- r0", "spill slot0 <- r0\n reload r1 <- slot0")
WRONG = BEST.replace("%b@r1", "%b@r2")
QUICK = "--jobs 1 --z3 off"


@pytest.fixture
def check(cli):
    files = {"in/a.ra": INPUT, "in/sub/b.ra": INPUT.replace("ret %b:r1", "ret %b:r1, %a:r2")}
    for name, text in ("v1", SPILLING), ("v2", COPYING), ("bad", WRONG):
        second = text.replace("ret %b:r1", "ret %b:r1, %a:r2").replace("{\n", "{\n copy r2 <- r0\n")
        files |= {f"{name}/a.ra": text, f"{name}/sub/b.ra": second}
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return lambda line: cli(f"check {line} {QUICK}")


def costs(outcome):
    return [(row["allocator"], row["cost"], row["lower_bound"]) for row in outcome.rows]


def test_folders_are_paired_by_path_and_each_allocator_gets_a_total(check):
    outcome = check("in v1 new=v2 --html page.html -o best --fail-above 70")
    assert outcome.status == 1
    assert "v1 is 98.04% from the bound" in outcome.err
    assert "new is" not in outcome.err
    assert "Why new loses" in outcome.out and "values spilled needlessly" in outcome.out
    assert "v1" in Path("page.html").read_text()
    assert costs(check("in best --json")) == [("given", 0, 0), ("given", 1, 1)]


def test_an_illegal_or_missing_allocation_does_not_hide_the_others(check):
    Path("v2/sub/b.ra").unlink()
    outcome = check("in bad v2 v1 --json")
    assert outcome.status == 1
    assert [row["cost"] for row in outcome.rows] == [None, 1, 25, None, None, 26]
    assert "line 3) expects %b in r1" in outcome.rows[0]["reason"]
    assert "there is no file v2/sub/b.*" in outcome.rows[4]["reason"]


def test_a_batch_folder_keeps_the_search_for_later_versions(check, cli):
    assert "functions to search: 2 of 2" in check("in v1 --batch kept").err
    later = check("in v2 --batch kept --json --time-limit 0 -o best")
    assert "functions to search: 0 of 2" in later.err
    assert costs(later) == [("v2", 1, 0), ("v2", 2, 1)]
    assert later.rows[0]["values"] == [{"name": "%b", "cost": 1, "best_cost": 0}]
    assert costs(check("in best --json")) == [("given", 0, 0), ("given", 1, 1)]
    shutil.copy("bad/a.ra", "v2/a.ra")
    changed = check("in v2 --batch kept --json")
    assert (changed.status, [row["checked"] for row in changed.rows]) == (1, [False, True])
    assert "another allocation under the same name" in changed.err
    assert {row["allocator"] for row in cli("report kept --json").rows} == {"v1", "v2", "optimal"}
    assert "0 to do" in cli(f"batch in --out kept --allocators optimal {QUICK}").err


def test_allocations_on_unbounded_banks_share_one_machine(cli):
    text = "machine buffers\nfunction f(%x@cpu90) {\n%y:gpu@gpu50 = op %x@cpu90\nret %y@gpu50\n}"
    Path("in.ra").write_text(text.replace("@cpu90", "").replace("@gpu50", ""))
    Path("irc.ra").write_text(text)
    Path("low.ra").write_text(text.replace("cpu90", "cpu0"))
    outcome = cli(f"check in.ra low.ra irc.ra --objective registers --json {QUICK}")
    assert costs(outcome) == [("low", 2, 2), ("irc.ra", 2, 2)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in v1/a.ra", "must be in a folder too"),
        ("in/sub/b.ra v1", "it has no allocation of in/sub/b.ra"),
        ("in nowhere", "no such file or folder"),
        ("in x=v1 x=v2", "two allocations are called x"),
        ("in optimal=v1", "optimal is an allocator already"),
        ("in v1 -o in", "-o would overwrite"),
        ("in v1 --fail-above -1", "0 or more"),
    ],
)
def test_a_mistake_is_named(check, line, message):
    outcome = check(line)
    assert outcome.status == 2 and message in outcome.err
