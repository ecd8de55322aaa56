"""What `optimal` proves, and what it costs against greedy or regalloc2.

Nothing is run, and z3 is off. There is one record for each set and setting.
"""

import argparse
import hashlib
import pickle
import platform
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

import ra_ir
from benchmarks import records
from benchmarks.memory import python_peaks
from benchmarks.toolchain import LIBRARIES, LUA, WASM, build_ir, build_lua_ir, build_wasm
from ra_ir.errors import InputError, RaError
from ra_ir.result import Result, Status
from ra_opt.driver.files import draft_of
from ra_opt.driver.inputs import Source, read_side_by_side
from ra_opt.driver.job import Job
from ra_opt.driver.pipeline import run_locally
from ra_opt.driver.planning import plan
from ra_opt.options import GREEDY, OPTIMAL, REGALLOC2, Options, Reading, Z3Check
from ra_reports.render import number

KIND = "proofs"
ALLOCATORS = OPTIMAL, GREEDY


def measure_proofs(arguments: argparse.Namespace) -> bool:
    """Whether no row is an error. Bad arguments for any set are refused before the first search."""
    carried = {name: _settled_before(arguments, name) for name in arguments.sets}
    files = {name: ir_of(arguments, name) for name in arguments.sets}
    passed = [_measure(arguments, name, files[name], carried[name]) for name in arguments.sets]
    return all(passed)


def _measure(
    arguments: argparse.Namespace, name: str, files: Sequence[Path], carried: Sequence[records.Record]
) -> bool:
    options = Options(time_limit=arguments.time_limit, z3=Z3Check.OFF)
    done = {(row["file"], row["function"]) for row in carried}
    # A target keeps Cranelift from the extensions of this processor, which clang does not use either.
    reading, baseline = (
        (Reading(target=platform.machine()), REGALLOC2) if name == WASM else (Reading(), GREEDY)
    )
    programs = {
        job: file.stem
        for file, source in _read(files, reading, arguments.jobs)
        for job in plan(source, (OPTIMAL, baseline), options)
        if (file.stem, job.problem.name) not in done
    }
    rows, searched = list(carried), defaultdict[str, dict[str, list[Result]]](dict)
    with python_peaks() as peaks:
        for job, results in run_locally(list(programs), arguments.jobs, arguments.joining):
            rows += (each.to_json() | {"file": programs[job]} for each in results)
            searched[programs[job]][job.problem.name] = results
            _tell_if_unproved(job, *results)
    setting = {key: getattr(arguments, key) for key in ("time_limit", "jobs", "joining", "unproved_of")}
    record = {"set": name, **setting, "rows": rows, "peak_worker": max(peaks.values(), default=0)}
    records.store(arguments.out, KIND, _record_name(name, arguments.time_limit, arguments.joining), record)
    if not carried:
        results_file(arguments.out, name, arguments.time_limit).write_bytes(pickle.dumps(dict(searched)))
    return all(row["status"] != Status.ERROR for row in rows)


def results_file(out: Path, name: str, time_limit: float) -> Path:
    """Where the rows of a whole run are kept with their allocations, by file and function."""
    return out / KIND / f"{name}-{time_limit:g}s.pickle"


def _tell_if_unproved(job: Job, ours: Result, theirs: Result) -> None:
    if ours.status is not Status.OPTIMAL:
        costs = f"cost {number(ours.cost)}, bound {number(ours.lower_bound)}"
        costs += f", {theirs.allocator} {number(theirs.cost)}"
        ending = f"{ours.reason or ours.stopped}, {ours.seconds:.1f} s"
        print(f"{ours.function} ({job.size}): {costs}; {ending}", file=sys.stderr)


def _record_name(name: str, time_limit: float, joining: bool) -> str:
    return f"{name}-{time_limit:g}s{'-joining' if joining else ''}"


def _settled_before(arguments: argparse.Namespace, name: str) -> list[records.Record]:
    """The rows of each function that the shorter run proved, or came close to. They are kept."""
    if (shorter := arguments.unproved_of) is None:
        return []
    if shorter >= arguments.time_limit:
        raise InputError("--unproved-of must be shorter than --time-limit")
    widest = arguments.wider_than / 100
    for record in records.load(arguments.out, KIND):
        if (record["set"], record["time_limit"], record["joining"]) == (name, shorter, arguments.joining):
            searches = (row for row in record["rows"] if row["allocator"] == OPTIMAL)
            close = (row for row in searches if _is_within(row, widest))
            kept = {(row["file"], row["function"]) for row in close}
            return [row for row in record["rows"] if (row["file"], row["function"]) in kept]
    raise InputError(f"it has no run of {_record_name(name, shorter, arguments.joining)}", str(arguments.out))


def _is_within(row: records.Record, gap: float) -> bool:
    return bool(row["checked"] and (row["lower_bound"] or 0) >= (1 - gap) * row["cost"])


def ir_of(arguments: argparse.Namespace, name: str) -> list[Path]:
    if name == LUA:
        return build_lua_ir(arguments.out, arguments.lua)
    if name == WASM:
        return [build_wasm(arguments.out, each) for each in arguments.programs if each in LIBRARIES]
    return [build_ir(arguments.out, name, program) for program in arguments.programs]


def _read(files: Sequence[Path], reading: Reading, processes: int) -> Iterator[tuple[Path, Source]]:
    """Each file with its compiler's allocations. That is kept beside it, until it or `ra_ir` changes."""
    kept = {file: file.with_suffix(f".{_digest(file.read_bytes(), _reader())}.pickle") for file in files}
    unread = [file for file in files if not kept[file].exists()]
    with closing(read_side_by_side(unread, reading, ALLOCATORS, processes)) as outcomes:
        for file, outcome in outcomes:
            if isinstance(outcome, RaError):
                raise outcome
            for stale in file.parent.glob(f"{file.stem}.*.pickle"):
                stale.unlink()
            with draft_of(kept[file]) as draft:
                draft.write_bytes(pickle.dumps(outcome))
    return ((file, pickle.loads(kept[file].read_bytes())) for file in files)


@cache
def _reader() -> bytes:
    paths = sorted(Path(ra_ir.__file__).parent.rglob("*"))
    return b"".join(each.read_bytes() for each in paths if each.suffix in (".py", ".json", ".machine"))


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
