"""From results to an output file, whose suffix names its format."""

from collections.abc import Sequence
from pathlib import Path

from ra_ir.errors import InputError, Unsupported
from ra_ir.formats.json_form import write_json
from ra_ir.formats.stored import Stored
from ra_ir.formats.text import write_text
from ra_ir.function import Function
from ra_ir.result import Result
from ra_ir.svp64.assembly import overhead, write_assembly
from ra_ir.svp64.isa import is_svp64
from ra_opt.driver.files import draft_of, require_writable, write_whole
from ra_opt.driver.graph_problem import GraphProblem
from ra_opt.driver.source import Source
from ra_opt.options import BASELINES

OWN_WRITERS = {".ra": write_text, ".json": write_json}
LLVM_SUFFIXES = (".mir", ".s", ".o")


class Output:
    def __init__(self, source: Source, path: str) -> None:
        """Raise `InputError` at once if no allocation of `source` could be written there."""
        self.source, self.path, self.suffix = source, path, Path(path).suffix.lower()
        self.functions = {each.name: each for each in source.contents if isinstance(each, Function)}
        self.graph = next((each for each in source.contents if isinstance(each, GraphProblem)), None)
        self.notes: list[str] = []
        """What the user should know of the written file, such as what its costs leave out."""
        possible = [*OWN_WRITERS]
        if self.graph:
            possible = [".ra"]
        elif source.module:
            possible += LLVM_SUFFIXES
        elif source.assembly or all(is_svp64(each.machine) for each in self.functions.values()):
            possible.append(".s")
        if self.suffix not in possible:
            raise InputError(f"{source.file} can be written only as {', '.join(possible)}", path)
        require_writable(path)
        if source.assembly and Path(path).exists() and Path(path).samefile(source.assembly.file):
            raise InputError("this is the input, whose names would be lost", path)
        if source.module and self.through_llvm:
            source.module.require_resumable()

    @property
    def through_llvm(self) -> bool:
        return self.source.module is not None and self.suffix in LLVM_SUFFIXES

    def write(self, results: Sequence[Result]) -> None:
        """`results` has at most one for each function. LLVM allocates any function that has none."""
        if self.graph and results[0].colouring is not None:
            write_whole(self.path, self.graph.file.write_colouring(results[0].colouring))
            return
        module, allocators = self.source.module, {each.allocator for each in results}
        if module and self.through_llvm and len(allocators) == 1 and allocators <= BASELINES.keys():
            with draft_of(self.path) as draft:
                module.write_baseline(BASELINES[allocators.pop()], draft)
            return
        allocations = {}
        for each in results:
            if each.allocation is None:
                raise Unsupported(f"{self.path} was not written: {each.function}: {each.reason}")
            allocations[each.function] = each.allocation
        if module and self.through_llvm:
            with draft_of(self.path) as draft:
                module.write(allocations, draft)
        elif self.suffix in OWN_WRITERS:
            stored = [Stored(self.functions[name], each) for name, each in allocations.items()]
            write_whole(self.path, OWN_WRITERS[self.suffix](stored))
        elif self.source.assembly:
            write_whole(self.path, self.source.assembly.allocated_text(allocations))
            self.notes += self.source.assembly.advice(allocations)
        else:
            kernels = (write_assembly(self.functions[name], each) for name, each in allocations.items())
            write_whole(self.path, "\n".join(kernels))
            for name, allocation in allocations.items():
                self.notes.append(f"not in the cost of {name}: {overhead(self.functions[name], allocation)}")
