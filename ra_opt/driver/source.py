"""What an input file holds, once it is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ra_ir.function import Function
from ra_opt.driver.graph_problem import GraphProblem
from ra_opt.driver.job import Given, Refusal
from ra_opt.options import GREEDY, REGALLOC2

if TYPE_CHECKING:
    from ra_ir.assembly.module import AssemblyFile
    from ra_ir.llvm.module import Module
    from ra_ir.llvm.recorded import PluginModule

Content = Function | GraphProblem | Refusal


@dataclass(frozen=True)
class Source:
    """One input file, read."""

    file: str | None
    contents: tuple[Content, ...]
    baselines: Mapping[tuple[str, str], Given] = field(default_factory=dict)
    """The allocations of LLVM, of regalloc2 or of the user, by allocator and function."""
    module: "Module | PluginModule | None" = None
    """For input that goes through LLVM, the way back there."""
    warnings: tuple[str, ...] = ()
    """What clang and llc warned of, and the options that are ignored. One may have several lines."""
    identities: Mapping[str, str] = field(default_factory=dict)
    """For each function that came through the plugin, what it is known by in any file and under any name."""
    llvm: str | None = None
    """The version of the LLVM that the plugin ran in."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """What else each result says, among its options, of how the functions came about."""
    assembly: "AssemblyFile | None" = None
    """For assembly with symbolic registers, the way back to its text."""

    def greedy(self, function: str) -> Given | None:
        """The compiler's own allocation: regalloc2's, or greedy's if it was read for that or `optimal`."""
        return self.baselines.get((GREEDY, function)) or self.baselines.get((REGALLOC2, function))
