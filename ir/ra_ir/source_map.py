"""Where a function came from in its author's source. It is for reports alone, and changes no allocation."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class SourceFile(NamedTuple):
    name: str
    """As the compiler or the user named it."""
    directory: str = ""
    """What a relative name is relative to."""
    md5: str = ""
    """Of its content when it was compiled, in hexadecimal, if that is known."""


def md5_of(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


class Position(NamedTuple):
    file: int
    """An index into `SourceMap.files`."""
    line: int


Positions = tuple[Position, ...]
"""Where an instruction was written and, if it was inlined, the function's own line that led there."""


@dataclass(frozen=True)
class SourceMap:
    files: tuple[SourceFile, ...]
    start: Position
    """Where the function begins."""
    instructions: tuple[tuple[Positions, ...], ...]
    """By block and instruction. One that the compiler made up has none."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """For the name of a value, that of the variable which it holds."""

    def near(self, block: int, index: int) -> Positions:
        """An instruction's positions or else a neighbour's, and failing that the function's own."""
        return next(filter(None, self._outwards(block, index)), (self.start,))

    def spell(self, position: Position) -> str:
        return f"{self.files[position.file].name}:{position.line}"

    def _outwards(self, block: int, index: int) -> Iterator[Positions]:
        yield from self.instructions[block][index:]
        yield from reversed(self.instructions[block][:index])
        for earlier in reversed(self.instructions[:block]):
            yield from reversed(earlier)
