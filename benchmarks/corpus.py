"""Allocate whole programs, and run them.

One search serves every figure: its rows are stored, and its allocations become the program that is run. There
is one record for each setting, program and allocator, so runs may be made piecemeal.
"""

import argparse
import sys
from collections.abc import Sequence
from itertools import count, islice, product
from pathlib import Path

from benchmarks import records
from benchmarks.memory import python_peaks
from benchmarks.toolchain import CORPUS, Execution, ToolFailed, build_ir, execute, stock_assembly
from ra_heuristic import ALLOCATORS
from ra_ir.errors import RaError
from ra_ir.llvm.module import Module
from ra_ir.result import Result
from ra_opt.driver.attempt import disagreements
from ra_opt.driver.inputs import read_source
from ra_opt.driver.pipeline import run_locally
from ra_opt.driver.planning import plan, require_known
from ra_opt.options import BASELINES, OPTIMAL, Options, Reading

QUICK_SECONDS = 2
"""Many of csmith's programs never end. One is skipped if its stock build takes longer than this, or fails,
as it may where clang has deleted the endless loop."""


def measure_corpus(arguments: argparse.Namespace) -> bool:
    passed = []
    for target, program in product(arguments.targets, arguments.programs):
        if program != "neon" or target == "aarch64":
            passed.append(_measure(arguments, "corpus" if program in CORPUS else "extra", target, program))
    return all(passed)


def measure_csmith(arguments: argparse.Namespace) -> bool:
    def runs_when_stock(target: str, program: str) -> bool:
        assembly = stock_assembly(build_ir(arguments.out, target, program))
        try:
            execute(arguments.out, target, assembly, QUICK_SECONDS)
        except ToolFailed as fault:
            print(f"skipped {program} on {target}: {fault}", file=sys.stderr)
            return False
        return True

    passed = []
    for target in arguments.targets:
        programs = (f"csmith{seed}" for seed in count(arguments.first_seed))
        for program in islice((each for each in programs if runs_when_stock(target, each)), arguments.count):
            passed.append(_measure(arguments, "csmith", target, program))
    return all(passed)


def _measure(arguments: argparse.Namespace, kind: str, target: str, program: str) -> bool:
    """Whether every allocator's program ran correctly."""
    out, ir = arguments.out, build_ir(arguments.out, target, program, arguments.profile)
    allocators = (
        [OPTIMAL, *ALLOCATORS, *BASELINES] if arguments.allocators == ["all"] else arguments.allocators
    )
    options = {name: getattr(arguments, name) for name in ("space", "objective", "time_limit")}
    setting = f"{ir.parent.name}-{arguments.objective}-{arguments.space}-{arguments.time_limit:g}s"
    folder = out / kind / setting
    folder.mkdir(parents=True, exist_ok=True)

    require_known(allocators)
    source, stock = read_source(ir, Reading(), allocators), execute(out, target, stock_assembly(ir))
    module = source.module
    assert module is not None
    module.write_baseline("greedy", folder / f"{program}.baseline.s")
    baseline = execute(out, target, folder / f"{program}.baseline.s")
    if baseline.output != stock.output:
        raise ToolFailed(f"the baseline of {program} does not print what the stock build prints")
    shared = {"target": target, "program": program, "profile": arguments.profile, "jobs": arguments.jobs}
    shared |= {"stock": stock.counts, "baseline": baseline.counts, **options}

    jobs = plan(source, allocators, Options(z3=arguments.z3, **options))
    with python_peaks() as peaks:
        finished = dict(run_locally(jobs, arguments.jobs, arguments.joining))
    results, failure = [result for job in jobs for result in finished[job]], None
    if refuted := disagreements(results):
        results, failure = [], f"{refuted[0].function}: {refuted[0].reason}"
    passed = True
    for allocator in allocators:
        own = [each for each in results if each.allocator == allocator]
        record = shared | {"allocator": allocator, "rows": [each.to_json() for each in own]}
        record |= {"peak_worker": max(peaks.values(), default=0), "counts": None, "failure": failure}
        if failure is None and allocator not in BASELINES:
            record |= _try_program(out, target, module, own, folder / f"{program}.{allocator}.s", stock)
        if record["failure"]:
            print(f"FAILED {program} on {target} with {allocator}: {record['failure']}", file=sys.stderr)
            passed = False
        records.store(out, kind, f"{setting}/{program}.{allocator}", record)
    return passed


def _try_program(
    out: Path, target: str, module: Module, results: Sequence[Result], assembly: Path, stock: Execution
) -> records.Record:
    """Writing assembly takes the program through LLVM's machine verifier."""
    try:
        module.write({each.function: each.allocation for each in results if each.allocation}, assembly)
        execution = execute(out, target, assembly)
    except RaError as fault:
        return {"failure": str(fault)}
    if execution.output != stock.output:
        return {"failure": "it does not print what the stock build prints"}
    return {"counts": execution.counts}
