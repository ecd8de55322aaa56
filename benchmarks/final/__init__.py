"""The final machine code that the allocations of `proofs` make, against a stock build's.

It is priced, measured in bytes, counted under qemu and, for this machine's own target, timed.
"""

import argparse
import pickle
import platform
import tempfile
from pathlib import Path

from benchmarks import records
from benchmarks.final.native import time_ratios
from benchmarks.final.pricing import compile_with, final_functions, final_price
from benchmarks.proofs import ir_of, results_file
from benchmarks.text_size import text_bytes
from benchmarks.toolchain import HERE, LIBRARIES, LUA, ToolFailed, execute
from ra_ir.allocation import Allocation
from ra_ir.errors import InputError
from ra_ir.result import Result, Status

Searched = dict[str, list[Result]]
"""For each function of a file, the rows of `optimal` and of greedy."""


def measure_final(arguments: argparse.Namespace) -> bool:
    for name in arguments.sets:
        if not (stored := results_file(arguments.out, name, arguments.time_limit)).exists():
            raise InputError(f"`proofs` has not searched {name} for {arguments.time_limit:g} s", str(stored))
        searched: dict[str, Searched] = pickle.loads(stored.read_bytes())
        wanted = (file for file in ir_of(arguments, name) if name == LUA or file.stem in searched)
        files = {file: searched.get(file.stem, {}) for file in wanted}  # Some of Lua's files hold only data.
        programs = {LUA: list(files)} if name == LUA else {f.stem: [f] for f in files if f.stem in LIBRARIES}
        record = {
            "set": name,
            "time_limit": arguments.time_limit,
            "functions": [row for each in files.items() for row in _priced(*each)],
            "programs": [
                _built(arguments, name, program, {file: files[file] for file in own})
                for program, own in programs.items()
            ],
        }
        records.store(arguments.out, "final", f"{name}-{arguments.time_limit:g}s", record)
    return True


def _allocations(searched: Searched) -> dict[str, Allocation]:
    return {name: ours.allocation for name, (ours, _) in searched.items() if ours.allocation}


def _priced(file: Path, searched: Searched) -> list[records.Record]:
    stock, final = final_functions(file, {}), final_functions(file, _allocations(searched))
    return [
        {"name": f"{file.stem}: {name}", "is_proved": ours.status is Status.OPTIMAL}
        | {"cost": greedy.cost, "predicted": greedy.cost - ours.cost}
        | {"stock": final_price(stock[name]), "ours": final_price(final[name])}
        for name, (ours, greedy) in searched.items()
        if ours.cost is not None and greedy.cost is not None
    ]


def _built(
    arguments: argparse.Namespace, name: str, program: str, files: dict[Path, Searched]
) -> records.Record:
    record: records.Record = {"program": program}
    target = "x86_64" if name == LUA else name
    with tempfile.TemporaryDirectory() as scratch:
        builds = {
            side: [Path(scratch, f"{side}-{file.stem}.o") for file in files] for side in ("stock", "ours")
        }
        for side, objects in builds.items():
            for code, (file, searched) in zip(objects, files.items()):
                allocations = _allocations(searched) if side == "ours" else {}
                code.write_bytes(compile_with(file, allocations, "-filetype=obj", "-function-sections"))
            record[side] = {"text": sum(map(text_bytes, objects))}
        if name != LUA:
            stock, ours = (execute(arguments.out, target, objects[0]) for objects in builds.values())
            if stock.output != ours.output:
                raise ToolFailed(f"{program} on {target} does not print what the stock build prints")
            record["stock"] |= stock.counts
            record["ours"] |= ours.counts
        if target == platform.machine() and arguments.rounds:
            words = [(HERE / "programs" / "workload.lua").resolve()] if name == LUA else []
            record["time"] = time_ratios(builds["ours"], builds["stock"], words, arguments.rounds)
    return record
