import os
from pathlib import Path

import pytest

import ra_opt

# A ring of five has no triangle, and still needs three colours.
RING = "p edge 5 5\ne 1 2\ne 2 3\ne 3 4\ne 4 5\ne 5 1\n"


@pytest.fixture(autouse=True)
def ring(cli):
    Path("ring.col").write_text(RING)


@pytest.mark.parametrize(
    ("option", "expected"), [("", ("registers", 3, 3, 0)), ("--registers 2", ("speed", 1, 2, 1))]
)
def test_fewest_registers_or_fewest_spills(cli, option, expected):
    [row] = cli(f"allocate ring.col {option} --z3 optimal --json -o colours.ra").rows
    assert (row["status"], row["space"], row["z3"]) == ("optimal", "graph", "optimal")
    assert (row["objective"], row["cost"], row["registers"], row["spills"]) == expected
    [checked] = cli(f"check ring.col colours.ra {option} --json").rows
    assert (checked["status"], checked["cost"]) == ("optimal", row["cost"])


def test_the_api_takes_a_graph_by_its_path():
    [result] = ra_opt.compare("ring.col", ["optimal"], registers=2)
    assert (result.cost, len(result.colouring)) == (1, 5)


def test_a_wrong_colouring_is_rejected(cli):
    Path("colours.txt").write_text("1 0\n2 1\n3 0\n4 1\n5 0\n")
    outcome = cli("check ring.col colours.txt")
    assert (outcome.status, "interfere" in outcome.err) == (1, True)


def test_coalescing_files_have_no_suffix(cli):
    # Node 2 wants the colours of both precoloured nodes, and gives up the lighter wish.
    Path("graphs").mkdir()
    Path("graphs/wishes").write_text("3 2\n0 2 5\n1 2 7\n")
    Path("graphs/SOURCE.txt").write_text("not a graph")
    [row] = cli("allocate graphs --input-format appel-george --json").rows
    assert (row["function"], row["status"], row["cost"], row["copies"]) == ("wishes", "optimal", 5, 1)


def test_a_heuristic_that_needs_a_function_is_no_failure_beside_others(cli):
    outcome = cli("compare ring.col --allocators linear-scan,optimal --json")
    assert (outcome.status, [row["status"] for row in outcome.rows]) == (0, ["unsupported", "optimal"])


def test_a_batch_resumes_from_a_stored_colouring(cli):
    cli("batch ring.col --out out --time-limit 0")
    assert [row["status"] for row in cli("batch ring.col --out out --json").rows] == ["optimal"] * 2
    assert cli("report out --html page.html").status == 0


def test_each_step_of_irc_has_a_line_and_a_drawing(cli):
    steps = cli("allocate ring.col --allocator irc --trace --dot steps").err.splitlines()
    assert len(steps) >= 5
    assert sorted(os.listdir("steps")) == [f"ring-{number + 1:04}.dot" for number in range(len(steps))]
