"""What one allocator made of one function."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import TYPE_CHECKING, Any, TypedDict

from ra_ir.allocation import Allocation
from ra_ir.amounts import gap
from ra_ir.cost import Objective

if TYPE_CHECKING:
    from ra_ir.graph import Colouring


class Space(StrEnum):
    """A move space: the set of allocations over which a bound holds."""

    GRAPH = "graph"
    SPLIT = "split"


class Status(StrEnum):
    OPTIMAL = "optimal"
    FEASIBLE = "feasible"
    INFEASIBLE = "infeasible"
    TIMEOUT = "timeout"
    UNSUPPORTED = "unsupported"
    ERROR = "error"


class Stopped(StrEnum):
    """Why a search ended."""

    PROVED = "proved"
    """It proved the optimum, or that there is no allocation."""
    TIME = "time"
    FAULT = "fault"


class ResultCause(TypedDict):
    """One cause of a result's loss, with the place and the value that add most to it."""

    cause: str
    loss: float
    """Negative where the best allocation pays more."""
    block: str
    value: str | None
    source: str | None
    """A file and a line, as `file:line`."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """One row of output. Each field but the last two is a key of `--json`.

    `cost` and `lower_bound` are for each call, and are exact: see `ra_ir.amounts`.
    """

    file: str | None = None
    function: str
    instructions: int
    allocator: str
    space: Space | None
    objective: Objective
    status: Status
    reason: str | None = None
    cost: float | None = None
    lower_bound: float | None = None
    copies: int | None = None
    spills: int | None = None
    reloads: int | None = None
    remats: int | None = None
    registers: int | None = None
    stack_slots: int | None = None
    checked: bool = False
    fallback: bool = False
    """Whether the solver failed, so that the allocation is just the best that there was by then."""
    start: str | None = None
    """For a search, the allocator whose result it began from."""
    stopped: Stopped | None = None
    z3: str = "off"
    seconds: float = 0.0
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    versions: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Of ra-opt and its solvers. With `options`, this is what it takes to repeat a run."""
    causes: list[ResultCause] | None = field(default=None, repr=False, compare=False)
    """They add up to what it costs above the cheapest allocation among the function's results."""
    machine: str | None = field(default=None, repr=False, compare=False)
    prices: Mapping[str, list[int]] | None = field(default=None, repr=False, compare=False)
    """For each kind of edit, the machine's prices over its banks and widths."""
    allocation: Allocation | None = field(default=None, repr=False, compare=False)
    colouring: "Colouring | None" = field(default=None, repr=False, compare=False)
    """What a graph from a file has in place of an allocation."""

    @property
    def gap(self) -> float | None:
        """The share of the cost that is not proved necessary."""
        if self.cost is None or self.lower_bound is None:
            return None
        return gap(self.cost, self.lower_bound)

    @property
    def is_baseline(self) -> bool:
        """Whether the allocator is regalloc2 or LLVM's, as it comes or with options of the user's."""
        return self.allocator.startswith(("llvm-", "regalloc2")) or "baseline" in self.options

    def to_json(self) -> dict[str, Any]:
        keys = (each.name for each in fields(self) if each.name not in ("allocation", "colouring"))
        return {key: getattr(self, key) for key in keys}

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> "Result":
        words = {
            "space": row["space"] and Space(row["space"]),
            "objective": Objective(row["objective"]),
            "status": Status(row["status"]),
            "stopped": Stopped(row["stopped"]) if row.get("stopped") else None,
        }
        return cls(**{**row, **words})
