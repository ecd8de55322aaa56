"""An allocation: a location for each operand, and the edits that move values between them.

Block parameters have no location of their own. A parameter is wherever every edge leaves its argument.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ra_ir.function import Lane
from ra_ir.machine import STACK, WHOLE, EditKind, Location, Unit, on_stack


@dataclass(frozen=True)
class Edit:
    """One machine move, which reads all of `source` and then writes `target`, or a materialisation.

    A swap has two registers as its target, and the same two in the other order as its source.
    """

    target: Location
    source: Location = ()
    constant: Lane | None = None
    """The lane to materialise, where there is no source."""
    bits: int = WHOLE
    """How many low bits of each unit a move carries."""

    @property
    def kind(self) -> EditKind:
        if self.constant is not None:
            return EditKind.REMAT
        if on_stack(self.target):
            return EditKind.SPILL
        if on_stack(self.source):
            return EditKind.RELOAD
        return EditKind.SWAP if len(self.target) == 2 and self.target == self.source[::-1] else EditKind.COPY

    @property
    def width(self) -> int:
        """That of the machine's move."""
        return 1 if self.kind is EditKind.SWAP else len(self.target)

    @staticmethod
    def swap(one: Unit, other: Unit, bits: int = WHOLE) -> "Edit":
        return Edit((one, other), (other, one), bits=bits)

    @property
    def register(self) -> Location:
        """The end that is in registers, which tells the bank."""
        return self.source if on_stack(self.target) and self.source else self.target


@dataclass(frozen=True)
class BlockAllocation:
    operands: tuple[tuple[Location, ...], ...]
    """For each instruction, the location of each operand."""
    before: tuple[tuple[Edit, ...], ...]
    """For each instruction, the edits that run just before it, in order."""
    edges: tuple[tuple[Edit, ...], ...]
    """For each edge out of the block, its edits, in order."""

    def edits(self) -> Iterator[Edit]:
        return (edit for edits in (*self.before, *self.edges) for edit in edits)


@dataclass(frozen=True)
class Allocation:
    blocks: tuple[BlockAllocation, ...]

    def edits(self) -> Iterator[Edit]:
        return (edit for block in self.blocks for edit in block.edits())

    def lanes_edited(self) -> Counter[EditKind]:
        """How many lanes each kind of edit moves or makes, whatever their frequency."""
        counts: Counter[EditKind] = Counter()
        for edit in self.edits():
            counts[edit.kind] += len(edit.target)
        return counts

    def units(self) -> set[Unit]:
        """Every register unit and stack slot that is named."""
        named = {unit for block in self.blocks for each in block.operands for at in each for unit in at}
        return named | {unit for edit in self.edits() for unit in edit.target + edit.source}

    def registers(self) -> set[Unit]:
        return {unit for unit in self.units() if unit < STACK}

    def slots(self) -> set[Unit]:
        return {unit for unit in self.units() if unit >= STACK}
