"""From paths to functions: find the files, tell their formats, and call the readers."""

import time
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ra_ir.errors import InputError, RaError
from ra_ir.formats.graphs import read_appel_george, read_dimacs
from ra_ir.formats.json_form import read_json
from ra_ir.formats.machines import load_machine, with_stack_slots
from ra_ir.formats.stored import read_file
from ra_ir.formats.text import read_text
from ra_ir.function import Function
from ra_opt.driver.graph_problem import GraphProblem
from ra_opt.driver.job import Given, Refusal
from ra_opt.driver.workers.pool import side_by_side
from ra_opt.driver.workers.worker import Fault, Parent, Worker
from ra_opt.options import BASELINES, GREEDY, OPTIMAL, SUFFIXES, Options, Reading

if TYPE_CHECKING:
    from ra_ir.llvm.module import Module

Content = Function | GraphProblem | Refusal

OWN_FORMATS = {"ra": read_text, "json": read_json}
_FORMATS = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}


@dataclass(frozen=True)
class Source:
    """One input file, read."""

    file: str | None
    contents: tuple[Content, ...]
    baselines: Mapping[tuple[str, str], Given] = field(default_factory=dict)
    """LLVM's own allocations, by allocator and function."""
    module: "Module | None" = None
    """For input that goes through LLVM, the way back there."""
    warnings: tuple[str, ...] = ()
    """What clang and llc warned of, and the options that are ignored. One may have several lines."""
    identities: Mapping[str, str] = field(default_factory=dict)
    """For each function that came through the plugin, what it is known by in any file and under any name."""

    def greedy(self, function: str) -> Given | None:
        """None unless the file goes through LLVM, and was read for `optimal` or for greedy itself."""
        return self.baselines.get((GREEDY, function))


def find_files(paths: Iterable[str | Path], reading: Reading) -> list[Path]:
    """Each file once, with folders searched in depth and in the order of names."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = list(_search(path, reading)) if path.is_dir() else [path]
        if not files:
            raise InputError("no input files in this folder", str(path))
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _search(folder: Path, reading: Reading) -> Iterator[Path]:
    if reading.input_format:
        wanted = {"", *SUFFIXES[reading.input_format]}
    else:
        # C cannot be compiled without a target, and often just lies beside the IR that was made from it.
        left_out = () if reading.target else ("c", "cpp")
        wanted = {suffix for suffix, name in _FORMATS.items() if name not in left_out}
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in wanted and not hidden and not path.is_dir():
            yield path


def format_of(path: Path, reading: Reading) -> str:
    if not path.exists():
        raise InputError("no such file or folder", str(path))
    if name := reading.input_format or _FORMATS.get(path.suffix.lower()):
        return name
    known = ", ".join(_FORMATS)
    raise InputError(f"its suffix is none of {known}: name its format with --input-format", str(path))


def read_side_by_side(
    files: Sequence[Path], reading: Reading, allocators: Collection[str], processes: int | None
) -> Generator[tuple[Path, Source | RaError], None, None]:
    """Read in workers, where a file can do no harm to the others. The sources have no `module`."""

    def read(path: Path, worker: Worker) -> Source | RaError:
        try:
            return worker.call(_read_in_worker, path, reading, allocators, gibibytes=Options.memory_limit)
        except Fault as fault:
            return InputError(f"its reader {fault}", str(path))
        except RaError as error:
            return error

    largest_first = sorted(files, key=lambda path: -path.stat().st_size if path.is_file() else 0)
    return side_by_side(read, largest_first, processes)


def _read_in_worker(_: Parent, path: Path, reading: Reading, allocators: Collection[str]) -> Source:
    return replace(read_source(path, reading, allocators), module=None)


def read_source(path: Path, reading: Reading, allocators: Collection[object] = ()) -> Source:
    """Read a file, and run on it those of `allocators` that are LLVM's. `optimal` starts from greedy."""
    name, file = format_of(path, reading), str(path)
    if name in OWN_FORMATS:
        machine = load_machine(reading.machine) if reading.machine else None
        stored = OWN_FORMATS[name](read_file(path), file, machine, reading.stack_slots)
        return Source(file, tuple(each.function for each in stored))
    if name == "dimacs":
        return Source(file, (GraphProblem(path.stem, read_dimacs(read_file(path), file, reading.registers)),))
    if name == "appel-george":
        graph = read_appel_george(read_file(path), file)
        if reading.registers not in (None, graph.registers):
            raise InputError(f"it states {graph.registers} registers, which --registers cannot change", file)
        return Source(file, (GraphProblem(path.name, graph),))
    return _read_with_llvm(path, name, reading, allocators)


def _read_with_llvm(path: Path, language: str, reading: Reading, allocators: Collection[object]) -> Source:
    from ra_ir.llvm.opening import open_module
    from ra_ir.llvm.toolchain.installation import find_llvm

    llvm = None if reading.llvm is None else find_llvm(reading.llvm)
    file, module = str(path), open_module(path, reading.target, reading.cflags, language, llvm)
    if reading.machine and any(each.machine.name != reading.machine for each in module.functions):
        raise InputError(f"it is for {module.triple}, which --machine cannot change", file)
    functions = [
        replace(each, machine=with_stack_slots(each.machine, reading.stack_slots))
        for each in module.functions
    ]
    contents: tuple[Content, ...] = (*functions, *(Refusal(*each) for each in module.refusals))
    baselines = {}
    for allocator in *BASELINES, *reading.baselines:
        if allocator not in allocators and not (allocator == GREEDY and OPTIMAL in allocators):
            continue
        started = time.monotonic()
        flags = tuple(each for each in reading.baselines.get(allocator, ()) if each != "-mllvm")
        try:
            found = module.baseline(BASELINES.get(allocator, BASELINES[GREEDY]), flags)
        except InputError as error:
            if allocator in allocators:
                raise
            found = {each.name: error.cause for each in contents}
            if module.llvm.has("llc"):  # MIR can be read where there is no LLVM.
                module.warnings.append(f"no search can start from greedy's allocation: {error.cause}")
        # LLVM allocates a whole module at once, so each function is charged its share of the time, by size.
        pace = (time.monotonic() - started) / max(1, sum(each.size for each in contents))
        for each in contents:
            outcome = found.get(each.name, "LLVM's output lacks it")
            baselines[allocator, each.name] = Given(allocator, outcome, pace * each.size, flags)
    return Source(file, contents, baselines, module, tuple(module.warnings))
