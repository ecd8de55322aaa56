"""The steps of a colouring heuristic, in a form that can be printed or drawn."""

from dataclasses import dataclass
from enum import StrEnum


class Action(StrEnum):
    SIMPLIFY = "simplify"
    COALESCE = "coalesce"
    FREEZE = "freeze"
    SPILL = "potential spill"
    SELECT = "select"
    ACTUAL_SPILL = "actual spill"


@dataclass(frozen=True)
class WebState:
    """A node of the graph that is being reduced: one or more of the first graph's nodes, merged."""

    name: str
    starts: int
    """How many starts it could have."""
    squeeze: int
    """The most of those that its neighbours could take."""

    @property
    def score(self) -> int:
        """If this is positive, the web can be coloured whatever its neighbours do."""
        return self.starts - self.squeeze


@dataclass(frozen=True)
class Picture:
    """The webs that are left, by number, with their interference and the moves that may be coalesced."""

    webs: dict[int, WebState]
    interference: tuple[tuple[int, int], ...]
    moves: tuple[tuple[int, int], ...]
    chosen: tuple[int, ...]
