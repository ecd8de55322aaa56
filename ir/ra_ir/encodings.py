"""Which choices of registers make an instruction shorter. No cost depends on them: they only break ties."""

from collections.abc import Iterable
from typing import NamedTuple

from ra_ir.allocation import Edit
from ra_ir.function import Function, Instruction
from ra_ir.masks import Mask


class ShortEncoding(NamedTuple):
    """An instruction is so many bytes shorter if its operands, by index, meet all of these conditions."""

    saving: int
    within: tuple[tuple[int, Mask], ...] = ()
    """Operands, each with the registers that it must be among."""
    same: tuple[int, int] | None = None


class Encodings:
    """Those of a machine whose instructions all have one length. A target may know better."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def of_instruction(self, instruction: Instruction) -> Iterable[ShortEncoding]:
        return ()

    def of_edit(self, edit: Edit) -> Iterable[ShortEncoding]:
        """Operand 0 is its target, and operand 1 its source."""
        return ()
