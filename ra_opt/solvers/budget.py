"""How long a search may go on, and the two ways in which a solver gives up in the middle of a step."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")


class OutOfTime(Exception):
    """A budget ran out in the middle of a step."""


class Overflow(Exception):
    """Costs would pass the solvers' 64 bits, unless they were `factor` times smaller."""

    def __init__(self, factor: int) -> None:
        super().__init__(factor)
        self.factor = factor


@dataclass
class Budget:
    """How long a search may go on, and how it draws random numbers.

    A deterministic budget never reads the clock. It counts the work that solvers report, in units of about
    a second, so that every run stops at the same place.
    """

    seconds: float
    seed: int = 0
    deterministic: bool = False
    started: float = field(default_factory=time.monotonic)
    work: float = 0.0

    @property
    def remaining(self) -> float:
        return self.seconds - (self.work if self.deterministic else time.monotonic() - self.started)

    def left_after(self, seconds: float) -> float:
        """What `remaining` will be when a step of so many seconds must end."""
        return max(0.0, self.remaining - seconds)

    def charge(self, work: float) -> None:
        self.work += work

    @contextmanager
    def holding_back(self, seconds: float) -> Iterator[None]:
        self.seconds -= seconds
        try:
            yield
        finally:
            self.seconds += seconds

    def during(self, items: Iterable[Item]) -> Iterator[Item]:
        """`items`, for work that is of no use unless it is done for them all. May raise `OutOfTime`."""
        for item in items:
            if self.remaining <= 0:
                raise OutOfTime
            yield item
