"""What a searching worker and its parent tell each other. Amounts are in the integers of `ra_ir.cost`."""

import pickle
from dataclasses import dataclass
from typing import Any

from ra_opt.search import Focus


@dataclass(frozen=True)
class Packed:
    """A solution on its way. A search may report dozens, of which the parent unpacks only the last."""

    cost: int
    pickled: bytes

    @classmethod
    def of(cls, solution: object, cost: int) -> "Packed":
        return cls(cost, pickle.dumps(solution))

    def unpack(self) -> Any:
        return pickle.loads(self.pickled)


@dataclass(frozen=True)
class Start:
    """What a worker is given to begin with."""

    best: Packed | None = None
    """The cheapest checked solution that is known."""
    bound: int = 0
    tried: frozenset[str] = frozenset()
    """The allocators that have a checked solution, none of which costs less than `best`."""
    spent: float = 0.0
    """Seconds of the limit that the parent has used."""
    ends: float | None = None
    """Only for a worker that joins a search: when its limit is reached, by `time.monotonic`."""


@dataclass(frozen=True)
class GraphProof:
    """What a search of the `split` space has proved of the `graph` space, on its way."""

    optimum: Packed | str
    """Or why that space has no allocation."""


@dataclass(frozen=True)
class Progress:
    """From a worker: where its search stands."""

    best: Packed | None = None
    """None if there is no new one."""
    bound: int = 0
    start: str | None = None
    """The heuristic that has found the cheapest solution so far."""
    obstacle: str | None = None
    """Why irc found no solution."""
    ends: float | None = None
    """Sent as the solver begins: when its limit is reached, by `time.monotonic`."""
    graph_proof: GraphProof | None = None


@dataclass(frozen=True)
class News:
    """To a worker: what the others have found, and what is left for it to do."""

    best: Packed | None
    """None unless it is cheaper than the worker's own."""
    bound: int
    focus: Focus
