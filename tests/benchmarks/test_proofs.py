import pytest

from benchmarks import proofs, records
from benchmarks.__main__ import main
from benchmarks.proof_tables import proof_tables

FUNCTIONS = {
    # size, greedy's cost, cost, bound, stopped, seconds
    "free": (5, 0, 0, 0, "proved", 0),
    "freed": (10, 4, 0, 0, "proved", 1),
    "near": (200, 2000, 1000, 999, "time", 10.5),
    "quitter": (201, 100, 200, 199, "fault", 2),
    "huge": (5000, 8e6, 1e6, 0, "time", 11.7),
    "unread": (20, None, 3, 3, "proved", 1),
}


def test_no_figure_hangs_on_the_costliest_function():
    rows = []
    for name, (size, greedy, cost, bound, stopped, seconds) in FUNCTIONS.items():
        row = {"file": "image", "function": name, "instructions": size}
        row |= {"space": "split", "objective": "speed"}
        row |= {"status": "optimal" if cost == bound else "feasible", "lower_bound": bound, "checked": True}
        rows.append(row | {"allocator": "optimal", "cost": cost, "stopped": stopped, "seconds": seconds})
        rows.append(row | {"allocator": "llvm-greedy", "cost": greedy, "checked": greedy is not None})
    setting = {"set": "lua", "time_limit": 10, "jobs": 2, "joining": False, "unproved_of": None}
    tables = proof_tables([setting | {"rows": rows, "peak_worker": 1 << 20}])
    distances, against, gaps, endings, widest = ([row[2:] for row in table.rows] for table in tables)
    assert distances[0] == ["up to 200", "4", "3 (75.0%)", "4 (100.0%)", "4 (100.0%)", "0.1%"]
    assert distances[-1] == ["all", "6", "3 (50.0%)", "4 (66.7%)", "5 (83.3%)", "100.0%"]
    assert against == [["5", "3 (60.0%)", "1", "-68.8%", "-50.0%", "+100.0%"]]
    # The made-up bound of `quitter` is above greedy's cost. Only it and `near` have a geometric mean.
    assert gaps[0][:6] == ["llvm-greedy", "6", "5 (83.3%)", "1", "2 (33.3%)", "1 (16.7%)"]
    assert gaps[0][6:] == ["68.8% to 75.0%", "0.0% to 0.3%", "100.0%"]
    assert endings == [["0", "3", "1", "1", "1.7", "1.0", "2", "all"]]
    assert [row[0] for row in widest] == ["image: huge", "image: quitter", "image: near"]


def test_a_longer_run_reads_nothing_again_and_searches_only_the_unproved(llvm, tmp_path, monkeypatch, capsys):
    (tmp_path / "ltests.c").write_text("#error")
    (tmp_path / "lvm.c").write_text("void none(void) {}")
    (tmp_path / "lapi.c").write_text("long f(long); long saves(long a) { return f(a) + a; }")
    command = ["proofs", "--out", str(tmp_path / "out"), "--sets", "lua", "--jobs", "1", "--time-limit"]
    assert main([*command, "0"]) == main([*command, "5", "--unproved-of", "0"]) == 2
    assert main([*command, "0", "--lua", str(tmp_path)]) == 0
    [short] = records.load(tmp_path / "out", "proofs")
    for row in short["rows"]:
        row |= {"status": "feasible"} if row["function"] == "saves" else {"seconds": 0.125}
    records.store(tmp_path / "out", "proofs", "lua-0s", short)

    def read_nothing(files, *_):
        yield from (pytest.fail(f"{each} is read again") for each in files)

    monkeypatch.setattr(proofs, "read_side_by_side", read_nothing)
    assert main([*command, "30", "--unproved-of", "0"]) == 0
    _, long = records.load(tmp_path / "out", "proofs")
    rows = {row["function"]: row for row in long["rows"] if row["allocator"] == "optimal"}
    assert (len(long["rows"]), rows["none"]["seconds"], rows["saves"]["status"]) == (4, 0.125, "optimal")
    assert main(["tables", "--out", str(tmp_path / "out")]) == 0
    assert "the unproved of 0 s" in capsys.readouterr().out
