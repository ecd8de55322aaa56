"""`allocate`, `compare` and `check`, as scripts see them."""

import io
import os
import subprocess
import sys
from functools import partial
from itertools import count
from pathlib import Path

import pytest

KEYS = """file function instructions allocator space objective status reason cost lower_bound copies spills
reloads remats registers stack_slots checked fallback start stopped z3 seconds options versions
causes machine prices"""


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_allocate_prints_a_row_for_each_function_in_input_order(cli):
    outcome = cli("allocate sample.ra --json --jobs 2")
    assert outcome.status == 0
    assert list(outcome.rows[0]) == KEYS.split()
    assert pick(outcome.rows, "function", "space", "status", "cost", "lower_bound", "checked", "z3") == [
        ("swap", "split", "optimal", 3, 3, True, "same"),
        ("rare_call", "split", "optimal", 2.5, 2.5, True, "same"),
        ("nothing", "split", "optimal", 0, 0, True, "same"),
    ]
    assert pick(outcome.rows, "copies", "spills", "reloads", "stack_slots")[:2] == [
        (3, 0, 0, 0),
        (0, 1, 1, 1),
    ]


def test_compare_shows_irc_beside_both_optima(cli):
    rows = cli("compare sample.ra --function rare_call --json").rows
    assert pick(rows, "allocator", "space", "lower_bound") == [
        ("irc", "graph", 207),
        ("optimal", "graph", 207),
        ("optimal", "split", 2.5),
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--space split", [("split", 2.5), ("split", 2.5), ("split", 2.5)]),
        ("--space graph", [("graph", 207), ("split", None), ("graph", 207)]),
        ("--model starts", [("graph", 207), ("split", None), ("graph", 207)]),
    ],
)
def test_each_row_has_the_bound_of_its_own_space(cli, options, expected):
    outcome = cli(
        f"compare sample.ra --function rare_call --json --allocators irc,linear-scan,optimal {options}"
    )
    assert outcome.status == 0
    assert pick(outcome.rows, "space", "lower_bound") == expected


def test_with_no_time_the_heuristic_still_answers(cli):
    [row] = cli("allocate sample.ra --function rare_call --time-limit 0 --json").rows
    assert (row["status"], row["checked"], row["z3"], row["lower_bound"]) == ("feasible", True, "same", 2.5)


@pytest.mark.parametrize("level", ["off", "same", "optimal"])
def test_z3_confirms_what_was_asked(cli, level):
    assert {row["z3"] for row in cli(f"allocate sample.ra --z3 {level} --json").rows} == {level}


@pytest.mark.parametrize("allocator", ["optimal", "irc", "linear-scan"])
def test_an_infeasible_function_gets_a_reason_and_no_output(cli, allocator):
    outcome = cli(f"allocate impossible.ra --allocator {allocator} -o out.ra --json")
    assert outcome.status == 1
    assert pick(outcome.rows, "checked") == [(True,), (False,)]
    assert outcome.rows[1]["status"] == "infeasible"
    assert "`mix`" in outcome.rows[1]["reason"]
    assert sorted(os.listdir()) == ["impossible.ra", "sample.ra"]


def test_functions_that_are_not_chosen_get_irc_in_an_output(cli):
    assert pick(cli("allocate sample.ra --max-instructions 1 --json").rows, "function") == [
        ("swap",),
        ("nothing",),
    ]
    rows = cli("allocate sample.ra --function swap -o out.ra --json").rows
    assert [row["allocator"] for row in rows] == ["optimal", "irc", "irc"]


@pytest.mark.parametrize("suffix", ["ra", "json"])
def test_check_accepts_what_allocate_wrote(cli, suffix):
    assert cli(f"allocate sample.ra -o out.{suffix}").status == 0
    outcome = cli(f"check sample.ra out.{suffix} --json")
    assert outcome.status == 0
    assert pick(outcome.rows, "status", "cost") == [("optimal", 3), ("optimal", 2.5), ("optimal", 0)]


def test_check_says_where_an_allocation_loses(cli):
    cli("allocate sample.ra --space graph -o out.ra")
    [row] = cli("check sample.ra out.ra --function rare_call --json").rows
    assert (row["status"], row["cost"], row["lower_bound"], row["best_cost"]) == ("feasible", 207, 2.5, 2.5)
    assert row["blocks"][0] == {"name": "loop", "cost": 200, "best_cost": 0}
    assert row["values"] == [{"name": "%n", "cost": 207, "best_cost": 2.5}]
    assert "Where it loses, by value" in cli("check sample.ra out.ra").out


def test_check_names_what_an_illegal_allocation_holds_instead(cli):
    Path("bad.ra").write_text(
        "machine tiny {\n bank gpr = r0..r2\n}\n"
        "function swap(%a:r0@r0, %b:r1@r1) {\n copy r0 <- r1\n copy r1 <- r0\n ret %b:r0@r0, %a:r1@r1\n}\n"
    )
    outcome = cli("check sample.ra bad.ra --json")
    assert outcome.status == 1
    assert "expects %a in r1, which holds %b" in outcome.rows[0]["reason"]
    assert "bad.ra has no allocation of it" in outcome.rows[1]["reason"]


def test_check_fails_an_allocation_of_another_program(cli):
    cli("allocate sample.ra --allocator irc -o out.ra")
    Path("out.ra").write_text(Path("out.ra").read_text().replace(" use ", " abuse "))
    outcome = cli("check sample.ra out.ra --time-limit 0 --json")
    assert (outcome.status, [row["checked"] for row in outcome.rows]) == (1, [True, False, True])
    assert "not the same program" in outcome.err


def test_the_gate_fails_above_its_percentage(cli):
    assert cli("compare sample.ra --space split --fail-above 99").status == 0
    outcome = cli("compare sample.ra --space split --allocators irc --fail-above 50")
    assert outcome.status == 1
    assert "more than 50%" in outcome.err


def test_a_gate_without_a_bound_does_not_pass(cli):
    assert cli("compare sample.ra --space graph --allocators linear-scan --fail-above 100").status == 1


def test_compare_writes_tables_and_a_page(cli):
    assert "rare\\_call" in cli("compare sample.ra --format latex --html page.html").out
    assert "rare_call" in Path("page.html").read_text(encoding="utf-8")


def test_a_folder_is_searched_and_each_file_read_once(cli):
    rows = cli("compare . sample.ra --allocators irc --json").rows
    assert [row["function"] for row in rows] == ["fine", "crowded", "swap", "rare_call", "nothing"]


def test_machine_and_stack_can_be_overridden(cli):
    assert (
        cli("allocate sample.ra --function rare_call --stack-slots 0 --json").rows[0]["status"]
        == "infeasible"
    )
    Path("roomy.machine").write_text("machine roomy {\n bank gpr = r0..r3\n}\n")
    assert (
        cli("allocate sample.ra --function rare_call --machine roomy.machine --json").rows[0]["cost"] == 0.1
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("allocate missing.ra", "missing.ra: no such file"),
        ("allocate notes.txt", "--input-format"),
        ("allocate notes.txt --input-format ra", "notes.txt:1"),
        ("allocate sample.ra --function nope", "no function named nope"),
        ("allocate sample.ra --allocator nope", "there is no allocator 'nope'"),
        ("allocate sample.ra --allocator llvm-greedy", "LLVM allocates only"),
        ("allocate sample.ra --trace", "add --allocator irc"),
        ("allocate sample.ra --registers 2", "for graph files"),
        ("check sample.ra sample.ra", "has no locations"),
        ("allocate sample.ra -o out.o", "only as .ra, .json"),
        ("allocate sample.ra -o nowhere/out.ra", "cannot be written"),
        ("allocate . -o out.ra", "one input file"),
        ("allocate sample.ra --time-limit nan", "time limit"),
        ("allocate sample.ra --jobs 0", "above 0"),
        ("allocate sample.ra --model starts --space split", "graph space"),
        ("compare empty", "no input files"),
        ("check sample.ra notes.txt", "suffix"),
        ("report empty", "not the folder of a batch"),
    ],
)
def test_bad_input_is_named(cli, line, words):
    Path("notes.txt").write_text("hello\n")
    Path("empty").mkdir()
    outcome = cli(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err


def test_a_message_spells_out_control_characters(cli):
    Path("coloured.ra").write_text("\x1b[32m")
    assert cli("compare coloured.ra").err.endswith("but found `\\x1b`\n")


def test_a_name_that_the_locale_lacks_is_spelt_out(cli, monkeypatch):
    Path("accent.ra").write_text("machine arm32\nfunction zoë() {\nret\n}", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    assert cli("allocate accent.ra --allocator irc").status == 0
    assert b"zo\\xeb" in sys.stdout.buffer.getvalue()


def test_help_loads_no_solver_and_no_reader():
    script = "import sys; from ra_opt.cli import MODULES, _parser; _parser(MODULES); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"ortools", "z3", "tabulate", "distributed", "ra_ir.llvm", "ra_opt.api"} & set(loaded.split())


def test_stats_stay_out_of_json(cli):
    assert "Pressure" in cli("compare sample.ra --allocators irc --stats").out
    outcome = cli("compare sample.ra --allocators irc --stats --json")
    assert (len(outcome.rows), "Pressure" in outcome.err) == (3, True)


def test_ranges_in_the_split_space_cost_no_more_than_the_graph_optimum(cli, examples):
    kernel = examples / "svp64_multiply.ra"
    command = f"allocate {kernel} --deterministic --time-limit 0.5 --json"  # The split space stays open.
    [graph], [split] = cli(command).rows, cli(f"{command} --space split").rows
    assert (graph["space"], graph["status"], split["space"]) == ("graph", "optimal", "split")
    assert split["lower_bound"] <= split["cost"] <= graph["cost"]


def test_a_log_gets_no_progress_bar(cli, monkeypatch):
    """A clock that leaps makes the run look long enough for any bar to be due."""
    monkeypatch.setattr("tqdm.std.time", partial(next, count(step=60)))
    assert cli("compare sample.ra --allocators irc").err == ""
