"""What became of the functions of one command: the messages about them, and the rows of the log."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ra_ir.amounts import dump_json, from_thousandths
from ra_ir.cost import Prices, cost
from ra_ir.llvm.plugin import Record
from ra_ir.result import Result, Status

MOST_NAMES = 3


class Outcome(NamedTuple):
    result: Result
    """If it has no allocation, LLVM has allocated the function."""
    reused: bool = False


class Account:
    def __init__(self, outcomes: Sequence[tuple[Record, Outcome]]) -> None:
        self.outcomes = outcomes

    def messages(self, batch: Path | None) -> Iterator[str]:
        """One for each source and cause. There is none if every function has the allocation it was due."""
        names: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for record, (result, reused) in self.outcomes:
            if result.allocation is None:
                level = "note" if result.status is Status.UNSUPPORTED else "warning"
                names[record.source, level, f"left to LLVM: {result.reason}"].append(record.name)
            elif result.fallback and not reused:
                names[record.source, "warning", f"not searched to the end: {result.reason}"].append(
                    record.name
                )
            elif batch and not reused:
                names[record.source, "note", f"allocated afresh: not found in {batch}"].append(record.name)
        for (source, level, what), functions in names.items():
            total = sum(record.source == source for record, _ in self.outcomes)
            listed = ", ".join(functions[:MOST_NAMES]) + (", ..." if len(functions) > MOST_NAMES else "")
            yield f"{source}: {level}: {len(functions)} of {total} functions ({listed}) {what}"

    def append_to(self, log: Path) -> None:
        """In one write, so that the lines of compilers that run side by side do not mix."""
        lines = "".join(dump_json(_row(*each)) + "\n" for each in self.outcomes)
        with log.open("ab", buffering=0) as file:
            file.write(lines.encode())


def _row(record: Record, outcome: Outcome) -> dict[str, object]:
    result = replace(outcome.result, file=record.source, function=record.name)
    if outcome.reused and result.allocation:
        paid = cost(Prices(record.function, result.objective), result.allocation)
        result = replace(result, cost=from_thousandths(paid), seconds=0.0)
    return result.to_json() | {"reused": outcome.reused}
