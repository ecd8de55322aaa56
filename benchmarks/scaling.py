"""How time and memory grow when a function gets ten times longer at the same pressure."""

import argparse
import gc
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from benchmarks import records
from benchmarks.memory import mebibytes
from ra_heuristic import ALLOCATORS
from ra_ir.checker import check
from ra_ir.cost import Prices
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.stored import Stored
from ra_ir.formats.text import read_text, write_text
from ra_opt.collector import collect_seldom
from ra_reports.render import Table
from tests.support.scale import long_function

SHAPES = ("loops", "straight")


def measure_scaling(arguments: argparse.Namespace) -> bool:
    collect_seldom()  # As every process of ra-opt does.
    for shape in arguments.shapes:
        sizes = arguments.size, 10 * arguments.size
        small, large = (_measure_steps(size, shape == "loops", arguments.repeats) for size in sizes)
        steps = {step: [small[step], large[step]] for step in small}
        records.store(arguments.out, "scaling", shape, {"shape": shape, "sizes": sizes, "steps": steps})
    return True


def _measure_steps(size: int, loops: bool, repeats: int) -> dict[str, records.Record]:
    function = long_function(size, loops=loops)
    text, json = write_text([Stored(function, None)]), write_json([Stored(function, None)])
    allocation = ALLOCATORS["linear-scan"].run(Prices(function))
    # `replace` gives a function without the analyses that an earlier step has cached on it.
    steps: dict[str, Callable[[], object]] = {
        "reading .ra": lambda: read_text(text),
        "reading JSON": lambda: read_json(json),
        "irc": lambda: ALLOCATORS["irc"].run(Prices(replace(function))),
        "linear-scan": lambda: ALLOCATORS["linear-scan"].run(Prices(replace(function))),
        "checker": lambda: check(replace(function), allocation),
    }
    return {
        name: {"seconds": min(_cpu_seconds(step) for _ in range(repeats)), "bytes": _peak_bytes(step)}
        for name, step in steps.items()
    }


def _cpu_seconds(step: Callable[[], object]) -> float:
    gc.collect()
    started = time.process_time()
    step()
    return time.process_time() - started


def _peak_bytes(step: Callable[[], object]) -> int:
    """What the step itself allocates. The size of the process would hide growth behind the interpreter's."""
    gc.collect()
    tracemalloc.start()
    try:
        step()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def scaling_tables(stored: Sequence[records.Record]) -> Iterator[Table]:
    for record in stored:
        rows = [
            [
                step,
                *(f"{small['seconds']:.3f}", f"{large['seconds']:.3f}"),
                f"{large['seconds'] / small['seconds']:.1f}",
                *(mebibytes(small["bytes"]), mebibytes(large["bytes"])),
                f"{large['bytes'] / small['bytes']:.1f}",
            ]
            for step, (small, large) in record["steps"].items()
        ]
        first, second = (f"{size:,}" for size in record["sizes"])
        headers = (
            "step",
            f"CPU s at {first}",
            f"at {second}",
            "ratio",
            f"MiB at {first}",
            f"at {second}",
            "ratio",
        )
        yield Table(f"Ten times the instructions: {record['shape']}", headers, rows)
