"""A batch ends with each function exactly once, whatever stopped it, and redoes nothing."""

import json
import random
import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from ra_opt.batch.store import Store
from support.processes import PATIENCE, save, start, wait_until
from support.scale import long_function

MANY = 24


def lines():
    path = Path("out/results.jsonl")
    return path.read_text().split("\n")[:-1] if path.exists() else []


def rows():
    return [json.loads(line) for line in lines()]


def stamps():
    return {path: path.stat().st_mtime_ns for path in Path("out/records").glob("[!.]*.json")}


def assert_each_once():
    assert sorted(row["function"] for row in rows()) == sorted(f"f{each}" for each in range(MANY))
    assert all(row["checked"] and row["z3"] == "same" for row in rows())


@pytest.fixture
def many(cli):
    functions = (long_function(30 + each, pressure=6, registers=4, seed=each) for each in range(MANY))
    save(Path("many.ra"), [replace(each, name=f"f{number}") for number, each in enumerate(functions)])
    return "batch many.ra --out out --allocators irc"


def test_a_second_run_does_only_what_changed(cli):
    first = cli("batch sample.ra --out out --json")
    assert first.status == 0
    assert sorted(first.out.splitlines()) == sorted(lines())
    before = lines()
    assert "0 to do, 3 done already" in cli("batch ./sample.ra --out out").err
    assert lines() == before

    sample = Path("sample.ra")
    sample.write_text(sample.read_text().replace("ret %a:r0\n", "ret %a:r1\n").replace("swap(", "exchange("))
    assert "2 to do, 1 done already" in cli("batch sample.ra --out out").err
    costs = {row["function"]: row["cost"] for row in rows() if row["allocator"] == "optimal"}
    assert (costs, len(rows())) == ({"exchange": 3, "rare_call": 2.5, "nothing": 1}, 6)
    assert "3 to do" in cli("batch sample.ra --out out --objective size").err


def test_a_longer_limit_takes_up_just_the_unproved(cli):
    cli("batch sample.ra --out out --time-limit 0")
    before = {row["function"]: row["seconds"] for row in rows() if row["allocator"] == "irc"}
    assert "0 to do" in cli("batch sample.ra --out out --time-limit 0").err
    assert "2 to do, 1 done already" in cli("batch sample.ra --out out --time-limit 10").err
    assert [row["status"] for row in rows() if row["allocator"] == "optimal"] == ["optimal"] * 3
    assert {row["function"]: row["seconds"] for row in rows() if row["allocator"] == "irc"} == before
    assert "0 to do" in cli("batch sample.ra --out out --time-limit 20").err


def test_a_search_goes_on_from_its_stored_allocation_and_bound(cli):
    cli("batch sample.ra --out out --allocators optimal --function rare_call")
    cli("batch sample.ra --out out --allocators irc,optimal --function rare_call --time-limit 0")
    assert [(row["allocator"], row["lower_bound"]) for row in rows()] == [("irc", 2.5), ("optimal", 2.5)]
    assert rows()[1]["cost"] == 2.5


def test_one_bad_file_stops_nothing(cli):
    Path("broken.ra").write_text("function {")
    for _ in range(2):
        outcome = cli("batch . --out out --allocators irc")
        assert (outcome.status, "broken.ra:1" in outcome.err) == (2, True)
        assert sorted(row["function"] for row in rows()) == [
            "",
            "crowded",
            "fine",
            "nothing",
            "rare_call",
            "swap",
        ]
    Path("broken.ra").write_text(Path("sample.ra").read_text())
    assert cli("batch . --out out --allocators irc").status == 1
    assert all(row["function"] for row in rows())


def test_report_needs_the_folder_alone(cli):
    cli("batch sample.ra --out out")
    Path("sample.ra").rename("copy.ra")
    outcome = cli("report out --html page.html --json")
    assert (outcome.status, sorted(outcome.out.splitlines())) == (0, sorted(lines()))
    cli("compare copy.ra --space split --html direct.html")
    assert Path("page.html").stat().st_size == pytest.approx(Path("direct.html").stat().st_size, abs=200)


def test_a_folder_that_is_locked_newer_or_damaged_is_refused(cli):
    cli("batch sample.ra --out out --allocators irc")
    with Store.writing("out"):
        assert "another batch" in cli("batch sample.ra --out out").err
    record = next(iter(stamps()))
    record.write_text(record.read_text().replace('"version":2', '"version":3', 1))
    assert "version 3" in cli("report out").err
    record.write_text("{")
    assert "damaged" in cli("report out").err


def test_sigkill_at_random_moments(cli, many):
    chance, finished = random.Random(0), {}
    for goal in 0, 3, 9, 15:
        with start(f"{many} --jobs 2") as process:
            wait_until(lambda: len(stamps()) >= goal or process.poll())  # noqa: B023
            assert not process.poll(), process.stderr.read()
            time.sleep(chance.uniform(0, 0.02 if goal else 0.5))
            process.kill()
        assert finished.items() <= stamps().items()
        finished = stamps()
    assert cli(many).status == 0
    assert finished.items() <= stamps().items()
    assert_each_once()


@pytest.mark.parametrize("room", [500, 6000], ids=["in a record", "in results.jsonl"])
def test_a_full_disk(cli, rare_call, room):
    """Past a limit on the size of files, a write fails half done, as it does on a full disk."""
    save(Path("many.ra"), [replace(rare_call, name=f"f{number}") for number in range(MANY)])
    line = "batch many.ra --out out --allocators irc --jobs 1"
    with start(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))) as process:
        _, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode, "Traceback" in errors) == (2, False)
    finished = stamps()
    assert len(rows()) <= len(finished) < MANY
    assert bool(finished) == (room > 500)
    assert cli(line).status == 0
    assert finished.items() <= stamps().items()
    assert_each_once()


def test_a_cluster_that_loses_a_worker(cli, many, tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    local = cli("batch many.ra --out local --allocators irc --json").rows
    elsewhere = tmp_path_factory.mktemp("worker")
    with ExitStack() as stack:
        cluster = distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        )
        address = stack.enter_context(cluster).scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host=127.0.0.1"]
        command += ["--dashboard-address=127.0.0.1:0", "--no-dashboard", "--no-nanny", "--nthreads=1"]
        workers = [stack.enter_context(subprocess.Popen(command, cwd=elsewhere)) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        cluster.wait_for_workers(2, timeout=PATIENCE)
        process = stack.enter_context(start(f"{many} --scheduler {address} --json"))
        stack.callback(process.kill)
        wait_until(lambda: len(lines()) >= 2 or process.poll() is not None)
        workers[0].kill()
        assert len(lines()) < MANY
        out, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, errors
    assert_each_once()
    assert [json.loads(line) | {"seconds": 0} for line in out.splitlines()] == [
        row | {"seconds": 0} for row in local
    ]


def test_a_function_that_several_files_have_is_done_once(cli):
    def of(file):
        return [(row["function"], row["allocator"], row["cost"]) for row in rows() if row["file"] == file]

    for name in "second.ra", "third.ra":
        Path(name).write_text(Path("sample.ra").read_text())
    first = cli("batch sample.ra second.ra --out out --time-limit 0")
    assert "3 to do, 0 done already, 3 the same as another" in first.err
    later = cli("batch sample.ra second.ra third.ra --out out")
    assert "2 to do, 3 done already, 4 the same as another" in later.err
    assert sorted(of("sample.ra")) == sorted(of("second.ra")) == sorted(of("third.ra"))
    assert ("rare_call", "optimal", 2.5) in of("third.ra")
    assert {row["file"] for row in rows() if row["seconds"]} == {"sample.ra"}
