"""What one allocator made of one function."""

from dataclasses import dataclass, field
from enum import StrEnum

from ra_ir.allocation import Allocation
from ra_ir.cost import Objective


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


@dataclass(frozen=True, kw_only=True)
class Result:
    """One row of output. Each field but `allocation` is a key of `--json`; costs are for each call."""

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
    z3: str = "off"
    seconds: float = 0.0
    allocation: Allocation | None = field(default=None, repr=False, compare=False)

    @property
    def gap(self) -> float | None:
        """The share of the cost that is not proved necessary."""
        if self.cost is None or self.lower_bound is None:
            return None
        return (self.cost - self.lower_bound) / self.cost if self.cost else 0.0
