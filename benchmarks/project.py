"""Lua, built by its own makefile: stock, collected for a batch, and with the batch's allocations."""

import argparse
import json
import resource
import shlex
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks import records
from benchmarks.toolchain import RA_OPT, ToolFailed, run
from ra_ir.errors import InputError
from ra_ir.llvm.toolchain.installation import Llvm, find_llvm
from ra_ir.llvm.toolchain.plugin_cache import build_plugin
from ra_ir.result import Result
from ra_opt.options import GREEDY, OPTIMAL
from ra_reports.render import Table
from ra_reports.standings import Comparison, Total

MAKE_VARIABLES = "CFLAGS=-O2 -std=gnu99 -DLUA_USE_LINUX", "MYLDFLAGS=-Wl,-E", "MYLIBS=-ldl"
"""The makefile's own flags ask for the host's processor and for readline."""


def measure_project(arguments: argparse.Namespace) -> bool:
    if not (arguments.lua / "makefile").exists():
        raise InputError("--lua must name the folder of Lua's sources; see benchmarks/README.md")
    return all([_measure(arguments, find_llvm(each)) for each in arguments.llvm])  # noqa: C419


def _measure(arguments: argparse.Namespace, llvm: Llvm) -> bool:
    folder = (arguments.out / "lua" / str(llvm.version)).resolve()
    shutil.rmtree(folder, ignore_errors=True)
    tree, collected, night, log = (folder / each for each in ("tree", "collected", "night", "log.jsonl"))
    shutil.copytree(arguments.lua, tree)
    build_plugin(llvm)

    def make(*launcher: str | Path) -> dict[str, float]:
        run("make", "clean", cwd=tree)
        compiler = shlex.join(map(str, [*launcher, llvm.tool("clang")]))
        wall, processor = time.monotonic(), _processor_seconds()
        run("make", f"-j{arguments.jobs}", f"CC={compiler}", *MAKE_VARIABLES, cwd=tree)
        return {"wall": time.monotonic() - wall, "processor": _processor_seconds() - processor}

    seconds = {"stock": make(), "collect": make(*RA_OPT, "cc", "--collect", collected, "--")}
    options = "--time-limit", str(arguments.time_limit), "--z3", "off", "--jobs", str(arguments.jobs)
    run(
        *RA_OPT,
        "batch",
        collected,
        "--out",
        night,
        "--allocators",
        f"{GREEDY},{OPTIMAL}",
        *options,
        allowed=1,
    )
    seconds["reuse"] = make(*RA_OPT, "cc", "--reuse", night, "--log", log, "--")
    rows, reused, failure = _rows(night / "results.jsonl"), _rows(log), None
    try:
        run(tree / "lua", "-e", "_U=true", "all.lua", cwd=tree / "testes", seconds=600)
        if _costs([each for each in rows if each["allocator"] == OPTIMAL]) != _costs(reused):
            raise ToolFailed("the build's costs are not the batch's")
        if not all(each["reused"] for each in reused if each["checked"]):
            raise ToolFailed("the build did not find every function in the batch")
    except ToolFailed as fault:
        failure = str(fault)
        print(f"FAILED Lua with {llvm}: {fault}", file=sys.stderr)
    record = {"llvm": llvm.version, "time_limit": arguments.time_limit, "jobs": arguments.jobs}
    record |= {"seconds": seconds, "rows": rows, "failure": failure}
    record |= {"left": [each["function"] for each in reused if not each["checked"]]}
    records.store(arguments.out, "project", f"lua-{llvm.version}", record)
    return failure is None


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _rows(path: Path) -> list[records.Record]:
    return list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))


def _costs(rows: Sequence[records.Record]) -> list[tuple[str, float]]:
    return sorted((each["function"], each["cost"]) for each in rows if each["checked"])


def project_tables(stored: Sequence[records.Record]) -> Iterator[Table]:
    times, gaps = [], []
    for each in stored:
        seconds, llvm = each["seconds"], str(each["llvm"])
        for clock in "wall", "processor":
            stock = seconds["stock"][clock]
            ratios = (f"{seconds[build][clock] / stock:.2f}" for build in ("collect", "reuse"))
            verdict = each["failure"] or "pass"
            times.append([llvm, clock, f"{stock:.1f}", *ratios, ", ".join(each["left"]), verdict])
        standings = list(Comparison(map(Result.from_json, each["rows"])).widest(GREEDY).values())
        alone, total = [Total.of([one]) for one in standings if one.cost], Total.of(standings)
        shares = (
            sum(one.proved for one in standings) / len(standings),
            sum(one.cost == one.bound for one in standings) / len(standings),
        )
        ranges = (
            (median(one.least_gap for one in alone), median(one.gap for one in alone)),
            (total.least_gap, total.gap),
        )
        cells = [*(f"{one:.1%}" for one in shares), *(f"{low:.1%} to {high:.1%}" for low, high in ranges)]
        worst = f"{max(one.least_gap for one in alone):.1%}"
        gaps.append([llvm, f"{each['time_limit']:g}", str(len(standings)), *cells, worst])
    heads = "LLVM", "time", "stock, s", "--collect ÷ stock", "--reuse ÷ stock", "left to LLVM", "Lua's tests"
    yield Table("Lua under make", heads, times)
    heads = "LLVM", "limit, s", "functions", "proved", "greedy is optimal", "median gap", "total gap"
    yield Table("Greedy's gap on Lua", (*heads, "widest certain gap"), gaps)
