"""The options of a run, which the command line and the Python API share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from ra_ir import limits
from ra_ir.cost import Objective
from ra_ir.errors import InputError
from ra_ir.result import Space
from ra_ir.symbols import demangle

OPTIMAL = "optimal"
GREEDY = "llvm-greedy"
BASELINES = {GREEDY: "greedy", "llvm-basic": "basic", "llvm-pbqp": "pbqp"}
"""Our names for the allocators of LLVM, and its own."""
REGALLOC2 = "regalloc2"

SUFFIXES: dict[str, tuple[str, ...]] = {
    "ra": (".ra",),
    "json": (".json",),
    "mir": (".mir",),
    "ll": (".ll",),
    "bc": (".bc",),
    "c": (".c",),
    "cpp": (".cpp", ".cc", ".cxx"),
    "assembly": (".s",),
    "collected": (".collected",),
    "wasm": (".wasm", ".wat"),
    "regalloc2": (".regalloc2",),
    "dimacs": (".col",),
    "appel-george": (),
}
"""Each input format, with the suffixes that name it."""

LONGEST_TIME_LIMIT = 1e9
LARGEST_MEMORY_LIMIT = 1e6


class Z3Check(StrEnum):
    OFF = "off"
    SAME = "same"
    """Is the allocated function the same program?"""
    OPTIMAL = "optimal"
    """That, and for a proved result: is nothing cheaper?"""


class Model(StrEnum):
    """The CP-SAT model of the `graph` space."""

    MASTER = "master"
    STARTS = "starts"


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How input files are read."""

    input_format: str | None = None
    machine: str | Path | None = None
    stack_slots: int | None = None
    registers: int | None = None
    """For a graph file."""
    target: str | None = None
    cflags: Sequence[str] = ()
    llvm: str | int | Path | None = None
    """A version, or the folder of a build or an installation."""
    through_mir: bool = False
    """Whether LLVM's input goes through MIR text even where the plugin could be built."""
    source_lines: bool = False
    """Whether functions get their source lines and names of variables, for which C is compiled twice."""
    baselines: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Further allocators, by name: LLVM's, with these options."""

    def __post_init__(self) -> None:
        if isinstance(self.cflags, str):
            raise InputError("cflags must be a list of words, such as ['-O2', '-g']")
        if not isinstance(self.baselines, Mapping) or str in map(type, self.baselines.values()):
            raise InputError("baselines must map each name to a list of words, such as ['-regalloc=basic']")
        if self.input_format not in (None, *SUFFIXES):
            raise InputError(f"the format must be one of {', '.join(SUFFIXES)}, not {self.input_format!r}")
        if self.stack_slots is not None and not 0 <= self.stack_slots <= limits.STACK_SLOTS:
            raise InputError(f"the number of stack slots must be from 0 to {limits.STACK_SLOTS:,}")
        if self.registers is not None and not 1 <= self.registers <= limits.UNITS:
            raise InputError(f"the number of registers must be from 1 to {limits.UNITS:,}")


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Which functions are worked on."""

    names: Collection[str] = ()
    max_instructions: int | None = None

    def takes(self, name: str, size: int) -> bool:
        small = self.max_instructions is None or size <= self.max_instructions
        return small and (not self.names or name in self.names or demangle(name) in self.names)


@dataclass(frozen=True, kw_only=True)
class Options:
    """How functions are allocated."""

    space: Space | None = None
    """None stands for each function's default."""
    objective: Objective = Objective.SPEED
    time_limit: float = 10.0
    """Seconds for each search."""
    memory_limit: float = 4.0
    """GiB for each worker."""
    model: Model = Model.MASTER
    z3: Z3Check = Z3Check.SAME
    seed: int = 0
    deterministic: bool = False

    def __post_init__(self) -> None:
        """Check each option, and turn the words that callers give into members of their enums."""
        for name, kind in ("space", Space), ("objective", Objective), ("model", Model), ("z3", Z3Check):
            word = getattr(self, name)
            if word not in list(kind) and (name, word) != ("space", None):
                raise InputError(f"{name} must be one of {', '.join(kind)}, not {word!r}")
            object.__setattr__(self, name, word and kind(word))
        if not 0 <= self.time_limit <= LONGEST_TIME_LIMIT:
            raise InputError(f"the time limit must be from 0 to {LONGEST_TIME_LIMIT:,.0f} seconds")
        if not 0 < self.memory_limit <= LARGEST_MEMORY_LIMIT:
            raise InputError(f"the memory limit must be above 0 and at most {LARGEST_MEMORY_LIMIT:,.0f} GiB")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"the seed must be from 0 to {2**31 - 1}")
        if self.model is Model.STARTS and self.space is Space.SPLIT:
            raise InputError("`starts` is a model of the graph space, not of split")
