"""The registers of a use that no def may overlap are still taken while the defs are written.

Elsewhere the relaxation lets a def take over any register that is not needed after its instruction. That
saves a register which early defs, late uses and the overlap rules of ranges do not let an allocation save.
"""

from collections.abc import Iterator

from ra_ir.analysis.loosening import loosened
from ra_ir.check.rules import separations
from ra_ir.function import UNDEFINED, Instruction
from ra_opt.split.model.network import Network, ProgramPoint, Requirement


def late_uses(network: Network) -> Iterator[tuple[ProgramPoint, Requirement]]:
    """Each point with such a use, and that use. It may be on the stack."""
    found: dict[tuple[int, int], set[int]] = {}
    for point in network.points:
        for each in () if point.is_def else point.requirements:
            if (each.block, each.index) not in found:
                instruction = network.function.blocks[each.block].instructions[each.index]
                found[each.block, each.index] = _clear_of_defs(loosened(instruction))
            if each.position in found[each.block, each.index]:
                yield point, each
                break


def _clear_of_defs(instruction: Instruction) -> set[int]:
    """The uses that share no unit with any def, and have a rule that says so."""
    operands = instruction.operands
    if not instruction.apart and not any(each.early or each.late for each in operands):
        return set()
    apart = {frozenset(pair) for *pair, or_same_start in separations(instruction) if not or_same_start}

    def is_clear(use: int) -> bool:
        """A tied def is where its use is, and two uses with other lanes share no unit."""
        own = operands[use]
        defs = [at for at, each in enumerate(operands) if each.is_def and each.cls.bank == own.cls.bank]
        others = [operands[at].tied for at in defs if frozenset((at, use)) not in apart]
        return len(others) < len(defs) and all(
            tied is not None and {UNDEFINED, *own.lanes}.isdisjoint(operands[tied].lanes) for tied in others
        )

    return {at for at, each in enumerate(operands) if not each.is_def and is_clear(at)}
