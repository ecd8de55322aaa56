"""`ra-opt reduce` on the functions of Lua where greedy loses most. `compare` measures each result anew."""

import argparse
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import records
from benchmarks.toolchain import LUA_FLAGS, RA_OPT, run
from ra_ir.amounts import excess
from ra_ir.errors import InputError
from ra_opt.options import GREEDY, OPTIMAL
from ra_reports.render import Table, number

WORST = "ltablib.c:auxsort", "lparser.c:subexpr", "llex.c:read_numeral"


def measure_reduce(arguments: argparse.Namespace) -> bool:
    if not (arguments.lua / "lvm.c").exists():
        raise InputError("--lua must name the folder of Lua's sources; see benchmarks/README.md")
    return all([_measure(arguments.out, arguments.lua, *each.split(":")) for each in arguments.functions])  # noqa: C419


def _measure(out: Path, lua: Path, file: str, function: str) -> bool:
    """Whether the result has at most half the instructions, and still loses by the same cause."""
    (folder := out / "reduced").mkdir(parents=True, exist_ok=True)
    whole, small = folder / f"{Path(file).stem}.ll", folder / f"small-{function}.ll"
    run("clang-19", *LUA_FLAGS, "-S", "-emit-llvm", lua / file, "-o", whole)
    started = time.monotonic()
    before = _rows("reduce", whole, "--function", function, "-o", small)[0]
    seconds = time.monotonic() - started
    after, best = _rows("compare", small, "--allocators", f"{GREEDY},{OPTIMAL}", "--jobs", "1")
    after["best_cost"] = best["cost"]
    record = {"function": function, "before": before, "after": after, "seconds": seconds}
    records.store(out, "reduce", function, record)
    return bool(2 * after["instructions"] <= before["instructions"] and _cause(after) == _cause(before))


def _rows(*words: str | Path) -> list[records.Record]:
    return list(map(json.loads, run(*RA_OPT, *words, "--json").stdout.splitlines()))


def _cause(row: records.Record) -> str:
    return str(row["causes"][0]["cause"]) if row["causes"] else "none"


def reduce_tables(stored: Sequence[records.Record]) -> Iterator[Table]:
    rows = []
    for each in stored:
        sides = each["before"], each["after"]
        causes = " → ".join(dict.fromkeys(map(_cause, sides)))
        sizes = " → ".join(f"{side['instructions']:,}" for side in sides)
        losses = " → ".join(number(excess(side["cost"], side["best_cost"])) for side in sides)
        rows.append([each["function"], causes, sizes, losses, f"{each['seconds']:.0f}"])
    headers = "function", "largest cause", "instructions", "greedy's loss", "seconds"
    yield Table("Functions of Lua, reduced", headers, rows, "ll")
