"""From paths to functions: find the files, tell their formats, and call the readers."""

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ra_ir.errors import InputError, RaError
from ra_ir.formats.graphs import read_appel_george, read_dimacs
from ra_ir.formats.json_form import read_json
from ra_ir.formats.machines import load_machine
from ra_ir.formats.stored import read_file
from ra_ir.formats.text import read_text
from ra_ir.function import Function
from ra_ir.source_map import Position, SourceFile, SourceMap, md5_of
from ra_opt.driver.graph_problem import GraphProblem
from ra_opt.driver.source import Source
from ra_opt.driver.workers.pool import side_by_side
from ra_opt.driver.workers.worker import Fault, Parent, Worker
from ra_opt.options import SUFFIXES, Options, Reading

OWN_FORMATS = {"ra": read_text, "json": read_json}
_WRITTEN_BY_HAND = "ra", "mir"
"""The formats in which the file itself is the source, so that its lines are those to report."""
_FORMATS = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}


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
        left_out = () if reading.target else ("c", "cpp", "assembly")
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
    return replace(read_source(path, reading, allocators), module=None, assembly=None)


def read_source(path: Path, reading: Reading, allocators: Collection[object] = ()) -> Source:
    """Read a file, and run on it those of `allocators` that are LLVM's. `optimal` starts from greedy."""
    source = _read(path, name := format_of(path, reading), reading, allocators)
    if not reading.source_lines or name not in _WRITTEN_BY_HAND:
        return source
    file = SourceFile(str(path), str(Path.cwd()), md5_of(path.read_bytes()) if path.is_file() else "")
    contents = (
        _with_own_lines(each, file) if isinstance(each, Function) else each for each in source.contents
    )
    return replace(source, contents=tuple(contents))


def _with_own_lines(function: Function, file: SourceFile) -> Function:
    lines = tuple(
        tuple((Position(0, each.line),) if each.line else () for each in block.instructions)
        for block in function.blocks
    )
    start = next((each[0] for block in lines for each in block if each), None)
    return replace(function, source=start and SourceMap((file,), start, lines))


def _read(path: Path, name: str, reading: Reading, allocators: Collection[object]) -> Source:
    file = str(path)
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
    if name in ("wasm", "regalloc2"):
        from ra_opt.driver.regalloc2_inputs import read_with_regalloc2

        return read_with_regalloc2(path, name, reading)
    if name == "assembly":
        from ra_opt.driver.assembly_inputs import read_assembly

        return read_assembly(path, reading)
    from ra_opt.driver.llvm_inputs import read_with_llvm

    return read_with_llvm(path, name, reading, allocators)
