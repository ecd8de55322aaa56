"""Second opinions from z3, which shares no logic with the checker, the graph builder or the CP-SAT models."""

from enum import StrEnum


class Verdict(StrEnum):
    """What z3 confirmed. Where it refutes a claim, an error is raised."""

    SAME = "same"
    OPTIMAL = "optimal"
    UNKNOWN = "unknown"
    """The time ran out, which is no pass."""
