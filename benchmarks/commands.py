"""The time and memory of whole `ra-opt` commands, as a user starts them."""

import argparse
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import records
from benchmarks.memory import mebibytes, python_peaks
from benchmarks.toolchain import RA_OPT, build_ir, run
from ra_reports.render import Table

HELP_REPEATS = 5


def measure_speed(arguments: argparse.Namespace) -> bool:
    helps = sorted((_timed("--help") for _ in range(HELP_REPEATS)), key=lambda each: each["seconds"])
    command = f"--help (median of {HELP_REPEATS})"
    records.store(arguments.out, "speed", "help", {"command": command, **helps[HELP_REPEATS // 2]})
    options = "--allocators", "irc", "--jobs", "1", "--z3", arguments.z3
    for target in arguments.targets:
        record = _timed("compare", *_inputs(arguments, target), *options)
        record["command"] = f"compare {' '.join(options)} on {_describe(arguments, target)}"
        records.store(arguments.out, "speed", f"irc-{target}-z3-{arguments.z3}", record)
    return True


def measure_batch(arguments: argparse.Namespace) -> bool:
    options = "--allocators", ",".join(arguments.allocators), "--time-limit", f"{arguments.time_limit:g}"
    for target in arguments.targets:
        inputs, seconds = _inputs(arguments, target), []
        for jobs in "1", "2":
            with tempfile.TemporaryDirectory() as scratch:
                seconds.append(
                    _timed("batch", *inputs, "--out", scratch, "--jobs", jobs, *options)["seconds"]
                )
        command = f"batch {' '.join(options)} on {_describe(arguments, target)}"
        records.store(arguments.out, "batch", target, {"command": command, "seconds": seconds})
    return True


def _inputs(arguments: argparse.Namespace, target: str) -> list[Path]:
    return [build_ir(arguments.out, target, program) for program in arguments.programs]


def _describe(arguments: argparse.Namespace, target: str) -> str:
    return f"{target} ({', '.join(arguments.programs)})"


def _timed(*arguments: str | Path) -> records.Record:
    with python_peaks() as peaks:
        started = time.monotonic()
        run(*RA_OPT, *arguments)
        seconds = time.monotonic() - started
    return {"seconds": seconds, "bytes": sum(peaks.values())}


def speed_tables(stored: Sequence[records.Record]) -> Iterator[Table]:
    rows = [
        [each["command"], f"{each['seconds']:.2f}", mebibytes(each["bytes"]) if each["bytes"] else "-"]
        for each in stored
    ]
    yield Table("Whole commands", ("ra-opt", "seconds", "MiB, summed over its processes"), rows)


def batch_tables(stored: Sequence[records.Record]) -> Iterator[Table]:
    rows = []
    for each in stored:
        one, two = each["seconds"]
        rows.append([each["command"], f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"])
    yield Table("One job against two", ("ra-opt", "seconds with one", "with two", "speed-up"), rows)
