"""Second opinions from z3, which shares no logic with the checker, the graph builder or the CP-SAT models."""

from enum import StrEnum

from ra_ir.allocation import Allocation
from ra_ir.errors import Disagreement


class Verdict(StrEnum):
    """What z3 confirmed. Where it refutes a claim, an error is raised."""

    SAME = "same"
    OPTIMAL = "optimal"
    UNKNOWN = "unknown"
    """The time ran out, which is no pass."""


class Cheaper(Disagreement):
    """z3 found a checked allocation below a claimed optimum, or where none was said to exist."""

    def __init__(self, message: str, allocation: Allocation, cost: int) -> None:
        super().__init__(message, allocation, cost)
        self.message, self.allocation, self.cost = message, allocation, cost

    def __str__(self) -> str:
        return self.message
