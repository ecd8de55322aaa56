"""A batch that runs again, after something has changed, loses no result and counts none twice."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from support.processes import PATIENCE, start

RELEASE = Path(__file__).with_name("release_batch")
"""Three inputs, and the records that version 0.1.0 wrote for them, with `@FOLDER@` for its folder."""
TRIANGLE = (RELEASE / "triangle.col").read_text()
BATCH = "batch --out out --jobs 1"


def rows(folder="out"):
    return [json.loads(line) for line in Path(folder, "results.jsonl").read_text().splitlines()]


def table(found, *keys):
    named = {(row["function"], row["allocator"]): tuple(row[key] for key in keys) for row in found}
    assert len(named) == len(found)
    return named


def of(allocator, found):
    return sorted((row for row in found if row["allocator"] == allocator), key=lambda row: row["function"])


@pytest.fixture
def release(cli):
    """The rows of the release's folder, which is now `out`. A record is named after its absolute key."""
    Path("out/records").mkdir(parents=True)
    for path in RELEASE.glob("*.*"):
        shutil.copy(path, ".")
    for path in RELEASE.glob("records/*"):
        text = path.read_text().replace("@FOLDER@", json.dumps(str(Path.cwd()))[1:-1])
        name = hashlib.sha256(json.dumps(json.loads(text)["key"]).encode()).hexdigest()[:32]
        Path(f"out/records/{name}.json").write_text(text)
    outcome = cli("report out --json")
    assert (outcome.status, len(outcome.rows), "5 of 5 functions" in outcome.err) == (0, 9, True)
    return outcome.rows


def test_another_allocator_joins_the_stored_optima(cli):
    cli(f"{BATCH} sample.ra")
    before = rows()
    assert cli(f"{BATCH} sample.ra --allocators linear-scan --time-limit 0").status == 0
    assert (len(rows()), all(row in rows() for row in before)) == (9, True)
    assert [row["lower_bound"] for row in of("linear-scan", rows())] == [0, 2.5, 3]
    assert "0 to do" in cli(f"{BATCH} sample.ra --allocators optimal,linear-scan --z3 off").err
    assert not Path("out/set-aside").exists()


def test_an_optimum_joins_a_stored_heuristic_and_then_another_space(cli):
    line = f"{BATCH} sample.ra --function rare_call --allocators"

    def figures():
        return [(row["allocator"], row["space"], row["cost"], row["lower_bound"]) for row in rows()]

    cli(f"{line} irc")
    cli(f"{line} optimal")
    assert figures() == [("irc", "split", 207, 2.5), ("optimal", "split", 2.5, 2.5)]
    cli(f"{line} optimal --space graph")
    both = [("irc", "graph", 207, 207), ("optimal", "split", 2.5, 2.5), ("optimal", "graph", 207, 207)]
    assert figures() == both
    assert "0 to do" in cli(f"{line} irc,optimal").err


def test_failures_are_kept_too(cli):
    cli(f"{BATCH} impossible.ra")
    before = rows()
    cli(f"{BATCH} impossible.ra --allocators linear-scan")
    assert "infeasible" in {row["status"] for row in before}
    assert all(row in rows() for row in before)


def test_another_objective_sets_results_aside(cli):
    cli(f"{BATCH} sample.ra")
    before = rows()
    Path("impossible.ra").unlink()
    outcome = cli(f"{BATCH} . --objective size --allocators irc")
    assert (
        "3 functions are set aside in out/set-aside/1: they were made with another --objective" in outcome.err
    )
    assert (rows("out/set-aside/1"), {row["objective"] for row in rows()}) == (before, {"size"})
    assert len(cli("report out/set-aside/1 --json").rows) == 6
    assert "0 to do, 3 done" in cli(f"{BATCH} . --objective size --allocators irc").err


def test_a_renamed_input_keeps_its_results_and_counts_once(cli):
    Path("triangle.col").write_text(TRIANGLE)
    cli(f"{BATCH} sample.ra triangle.col")
    before = sorted(row["seconds"] for row in rows())
    Path("sample.ra").rename("new.ra")
    Path("triangle.col").rename("clique.col")
    assert "0 to do, 4 done" in cli(f"{BATCH} new.ra clique.col").err
    found = cli("report out --json --html page.html").rows
    assert {row["file"] for row in found} == {"new.ra", "clique.col"}
    assert sorted(row["seconds"] for row in found) == before


def test_a_renamed_and_edited_input_counts_once(cli):
    cli(f"{BATCH} sample.ra --allocators irc")
    Path("new.ra").write_text(Path("sample.ra").read_text().replace("nothing(", "little("))
    Path("sample.ra").unlink()
    assert "1 to do, 2 done" in cli(f"{BATCH} new.ra --allocators irc").err
    assert [row["function"] for row in of("irc", rows())] == ["little", "rare_call", "swap"]
    assert [row["function"] for row in rows("out/set-aside/1")] == ["nothing"]


def test_two_inputs_swap_names(cli):
    one, other = Path("one.col"), Path("other.col")
    one.write_text(TRIANGLE)
    other.write_text("p edge 2 1\ne 1 2\n")
    cli(f"{BATCH} one.col other.col --allocators irc")
    other.write_text(TRIANGLE)
    one.write_text("p edge 2 1\ne 1 2\n")
    assert "0 to do" in cli(f"{BATCH} one.col other.col --allocators irc").err
    assert table(rows(), "cost") == {("one", "irc"): (2,), ("other", "irc"): (3,)}


def test_a_deleted_input_keeps_its_results(cli):
    Path("triangle.col").write_text(TRIANGLE)
    cli(f"{BATCH} sample.ra --allocators irc")
    Path("sample.ra").unlink()
    assert "files that are gone" in cli(f"{BATCH} triangle.col --allocators irc").err
    assert len(rows()) == 4


def test_files_of_one_relative_name_stay_apart(cli, tmp_path, monkeypatch):
    for name, text in ("a", TRIANGLE), ("b", "p edge 2 1\ne 1 2\n"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        Path("g.col").write_text(text)
        cli("batch g.col --out ../out --allocators irc")
    found = cli("report ../out --json").rows
    assert [(Path(row["file"]).parent.name, row["cost"]) for row in found] == [("a", 3), ("b", 2)]


def test_a_changed_llc_redoes_its_rows_alone(cli, llvm, examples):
    """The new llc has the version of the old one, but runs the basic allocator in place of greedy."""
    shutil.copy(examples / "rare_call.c", ".")
    line = f"{BATCH} rare_call.c --target riscv64 --allocators llvm-greedy,llvm-basic,irc --z3 off"
    cli(line)
    before = rows()
    assert "0 to do" in cli(line).err
    Path("bin").mkdir()
    wrapper = Path("bin/llc-19")
    wrapper.write_text(
        f"#!{sys.executable}\nimport os, sys\n"
        f"os.execv({shutil.which('llc-19')!r}, [each.replace('c=greedy', 'c=basic') for each in sys.argv])\n"
    )
    wrapper.chmod(0o755)
    with start(
        line, env=os.environ | {"PATH": f"{wrapper.parent.resolve()}:{os.environ['PATH']}"}
    ) as process:
        assert "out/set-aside/1: llc now gives another allocation" in process.communicate(timeout=PATIENCE)[1]
    [greedy], [basic] = of("llvm-greedy", rows()), of("llvm-basic", before)
    assert greedy["cost"] == basic["cost"] != of("llvm-greedy", before)[0]["cost"]
    assert (of("irc", rows()), rows("out/set-aside/1")) == (of("irc", before), before)


@pytest.mark.parametrize("allocators", ["linear-scan", "irc,optimal,linear-scan"])
def test_the_releases_folder_takes_another_allocator_and_keeps_every_row(cli, release, allocators):
    outcome = cli(f"{BATCH} sample.ra triangle.col --allocators {allocators}")
    assert (outcome.status, "4 functions are set aside in out/set-aside/1" in outcome.err) == (0, True)
    keys = "space", "status", "cost", "lower_bound", "z3"
    assert table(release, *keys).items() <= table(rows(), *keys).items()
    assert len(of("linear-scan", rows())) == 4
    assert all(row in rows("out/set-aside/1") or row in rows() for row in release)
    assert "0 to do" in cli(f"{BATCH} sample.ra triangle.col --allocators {allocators}").err


def test_the_releases_allocation_is_the_start_but_its_bound_is_not_trusted(cli, release):
    """With no time to search, the heuristics alone do not reach 2.5. The release's graph was renamed."""
    Path("triangle.col").rename("clique.col")
    cli(f"{BATCH} sample.ra clique.col --time-limit 0")
    found = table(rows(), "status", "cost", "lower_bound")
    assert found["rare_call", "optimal"][1] == 2.5
    assert (found["clique", "optimal"], len(found)) == (("feasible", 3, 0), 9)
    fresh = cli("allocate sample.ra --function rare_call --time-limit 0 --json")
    assert fresh.rows[0]["cost"] > 2.5


def test_the_releases_false_optimum_is_corrected(cli, release):
    key = "odd3_245", "optimal"
    assert table(release, "status", "cost")[key] == ("optimal", 1_002_000_000)
    assert cli(f"{BATCH} false_optimal.ra --objective instructions --allocators optimal").status == 0
    assert table(rows(), "status", "cost")[key] == ("optimal", 1_001_999_999.999)


def test_a_stored_allocation_that_is_illegal_is_no_start(cli, release):
    """With its copies taken out, the stored swap costs nothing."""
    [path] = (each for each in Path("out/records").iterdir() if '"swap"' in each.read_text())
    without_edits = json.loads(
        path.read_text(), object_hook=lambda node: {key: node[key] for key in node if key != "before"}
    )
    assert without_edits != json.loads(path.read_text())
    path.write_text(json.dumps(without_edits))
    assert cli(f"{BATCH} sample.ra --function swap").status == 0
    assert table(rows(), "status", "cost")["swap", "optimal"] == ("optimal", 3)


def test_the_releases_records_get_their_causes_from_the_stored_allocations(cli, release):
    outcome = cli("report out --html page.html")
    assert (outcome.status, "reloads placed too hot" in outcome.out) == (0, True)
    assert "not analysed" not in outcome.out and "prices: copy" in " ".join(outcome.out.split())
    assert "reloads placed too hot" in Path("page.html").read_text()
