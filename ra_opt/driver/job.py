"""A job: one function, or one graph from a file, with the allocators to run on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from ra_ir.result import Result, Space
from ra_opt.driver.searching.messages import Start
from ra_opt.driver.tracing import Tracer
from ra_opt.driver.workers.worker import Parent
from ra_opt.options import OPTIMAL, Model, Options

GRACE = 1.5
"""Seconds past its time limit at which z3 is killed."""


class Problem(Protocol):
    """What the pipeline needs of the thing it allocates. Methods that take a `Parent` run in a worker."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    @property
    def has_ranges(self) -> bool: ...

    @property
    def widest_space(self) -> Space:
        """The space that holds every legal solution, and so anyone's."""

    def space_of(self, heuristic: str) -> Space: ...

    def checked_cost(self, solution: Any) -> int:
        """Raise `IllegalAllocation` unless the solution is legal."""

    def describe(self, solution: Any) -> dict[str, Any]:
        """The fields of a `Result` that depend on the solution alone."""

    def run_heuristic(self, parent: Parent, heuristic: str, tracer: Tracer | None) -> Any: ...

    def optimise(self, parent: Parent, space: Space, options: Options, start: Start) -> float:
        """Search, and report `Progress` on the way. Return the seconds of the limit that are left."""

    def prove_same(self, parent: Parent, solution: Any, seconds: float) -> str: ...

    def prove_optimal(self, parent: Parent, space: Space, cost: int | None, seconds: float) -> str:
        """A cost of None claims that there is no solution."""


@dataclass(frozen=True)
class Refusal:
    """A function that the reader could not express in the IR."""

    name: str
    size: int
    reason: str


@dataclass(frozen=True)
class Given:
    """An allocation that was made elsewhere, by LLVM or by the user, or the reason why there is none."""

    name: str
    solution: Any
    seconds: float = 0.0
    llvm_flags: tuple[str, ...] | None = None
    """If the allocator is LLVM's, the options that the user gave it."""


def name_of(allocator: str | Given) -> str:
    return allocator if isinstance(allocator, str) else allocator.name


@dataclass(frozen=True, eq=False)
class Job:
    file: str | None
    problem: Problem | Refusal
    allocators: tuple[str | Given, ...]
    options: Options
    both_optima: bool = False
    """Whether a `graph` heuristic is shown beside that optimum too, where `split` is the default."""
    earlier: tuple[Result, ...] = ()
    """What `allocators` found in an earlier run, to go on from. Another version's bounds are not trusted."""
    tracer: Tracer | None = None
    kept: tuple[Result, ...] = ()
    """This version's results of other allocators or spaces. They only share bounds with the new ones."""
    spaces: tuple[Space, ...] = ()
    """Where `optimal` searches, if not where the options say."""
    greedy: Given | None = None
    """The compiler's own allocation, from which a `split` search may start, among `allocators` or not."""
    llvm: str | None = None
    """The version of LLVM, for the rows to name, if the function came through the plugin."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Those of the source."""

    @property
    def size(self) -> int:
        return self.problem.size

    @property
    def prefers_a_proof(self) -> bool:
        """Whether a proved result of the `graph` space is returned in place of an unproved one of `split`."""
        is_open = (
            not (self.spaces or self.options.space or self.greedy) and self.options.model is not Model.STARTS
        )
        return is_open and not isinstance(self.problem, Refusal) and self.problem.has_ranges

    def searched_spaces(self) -> tuple[Space, ...]:
        """The spaces whose optimum is wanted."""
        if isinstance(self.problem, Refusal):
            return ()
        if self.problem.widest_space is Space.GRAPH:
            return (Space.GRAPH,)
        if self.spaces:
            return self.spaces
        if self.options.space:
            return (self.options.space,)
        if self.options.model is Model.STARTS:
            return (Space.GRAPH,)
        heuristics = (each for each in self.allocators if isinstance(each, str) and each != OPTIMAL)
        if (
            self.both_optima
            and not self.prefers_a_proof
            and Space.GRAPH in map(self.problem.space_of, heuristics)
        ):
            return Space.GRAPH, Space.SPLIT
        return (Space.SPLIT,)
