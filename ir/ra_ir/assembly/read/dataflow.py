"""The iteration that the analyses of a routine share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ra_ir.analysis.flow import reverse_postorder

State = TypeVar("State")
Key = TypeVar("Key")


def solve_forward(
    successors: Sequence[Sequence[int]],
    start: State,
    run: Callable[[int, State], State],
    meet: Callable[[State, State], State],
) -> dict[int, State]:
    """The state at the entry of each block. Neither `run` nor `meet` may change its arguments."""
    order, entries, pending = reverse_postorder(successors), {0: start}, {0}
    while pending:
        for block in (each for each in order if each in pending):
            pending.remove(block)
            leaving = run(block, entries[block])
            for each in successors[block]:
                met = meet(entries[each], leaving) if each in entries else leaving
                if each not in entries or met != entries[each]:
                    entries[each] = met
                    pending.add(each)
    return entries


def agreed(one: dict[Key, int], other: dict[Key, int]) -> dict[Key, int]:
    return {key: value for key, value in one.items() if key in other and other[key] == value}
