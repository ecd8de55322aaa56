"""The bytes of code that ra-opt's allocations make, against those of a stock build of the same IR."""

import argparse
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks import records
from benchmarks.toolchain import build_ir, run
from ra_opt.driver.inputs import read_source
from ra_opt.driver.outputs import Output
from ra_opt.driver.pipeline import run_locally
from ra_opt.driver.planning import plan
from ra_opt.options import OPTIMAL, Options, Reading
from ra_reports.render import Table


def measure_text_size(arguments: argparse.Namespace) -> bool:
    for target in arguments.targets:
        for path in (
            *(build_ir(arguments.out, target, each) for each in arguments.programs),
            *arguments.sources,
        ):
            with tempfile.TemporaryDirectory() as scratch:
                _measure(arguments, target, path, Path(scratch, "code.o"))
    return True


def _measure(arguments: argparse.Namespace, target: str, path: Path, code: Path) -> None:
    source = read_source(path, Reading(target=f"{target}-linux-gnu"), [OPTIMAL])
    assert source.module is not None
    source.module.write_baseline("greedy", code)
    shared = {"target": target, "program": path.stem, "is_further": path in arguments.sources}
    shared |= {"time_limit": arguments.time_limit, "stock": text_bytes(code)}
    for objective in arguments.objectives:
        jobs = plan(
            source, [OPTIMAL], Options(objective=objective, time_limit=arguments.time_limit, z3="off")
        )
        results = [each for _, own in run_locally(jobs, arguments.jobs, joining=False) for each in own]
        Output(source, str(code)).write([each for each in results if each.checked])
        record = shared | {"objective": objective, "ours": text_bytes(code)}
        name = f"{target}-{objective}-{arguments.time_limit:g}s-{path.stem}"
        records.store(arguments.out, "text-size", name, record)


def text_bytes(code: Path) -> int:
    sections = run("llvm-size-19", "-A", code).stdout.decode()
    return sum(map(int, re.findall(r"^\.text\S*\s+(\d+)", sections, re.MULTILINE)))


def text_size_tables(stored: Sequence[records.Record]) -> Iterator[Table]:
    groups = defaultdict(list)
    for each in stored:
        groups[each["is_further"], each["objective"], each["time_limit"], each["target"]].append(each)
    rows = []
    for (is_further, objective, limit, target), programs in sorted(groups.items()):
        ratios = {each["program"]: each["ours"] / each["stock"] for each in programs}
        worst = max(ratios, key=ratios.__getitem__)
        changes = f"{geometric_mean(ratios.values()) - 1:+.1%}", f"{ratios[worst] - 1:+.1%} ({worst})"
        count = f"{len(programs)} {'further' if is_further else 'of the corpus'}"
        rows.append([count, objective, f"{limit:g} s", target, *changes])
    heads = "programs", "objective", "limit", "target", "geometric mean", "worst"
    yield Table("Text size against a stock build", heads, rows)
