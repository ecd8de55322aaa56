"""Names for registers that nothing tells apart, with the symmetry among them broken."""

from collections import defaultdict

from ra_ir.cost import Prices
from ra_ir.machine import Bank, Unit
from ra_ir.masks import Mask
from ra_opt.split.model.points import PointModel
from ra_opt.split.model.refinement import NamedRegisters


def interchangeable(prices: Prices, bank: Bank) -> list[list[Unit]]:
    """The usable registers, in classes within which any permutation keeps an allocation and its cost."""
    function = prices.function
    instructions = [each for block in function.blocks for each in block.instructions]
    usable = [unit for unit in bank.units if unit not in function.unusable]
    classes = {operand.cls for each in instructions for operand in each.operands}
    classes |= {value.remat.cls for value in function.values if value.remat}
    has_aligned_moves = any(move.width > 1 for move in bank.moves)
    if has_aligned_moves or any(cls.width > 1 and cls.bank.name == bank.name for cls in classes):
        return [[unit] for unit in usable]
    marks = {frozenset(cls.starts) for cls in classes} | {each.clobbers for each in instructions}
    marks |= {each.partial_clobber.units for each in instructions if each.partial_clobber}
    marks |= {edge.clobbers for block in function.blocks for edge in block.edges}
    marks |= {prices.frame.callee_saved} if prices.frame else set()
    alike: dict[tuple[int, ...], list[Unit]] = defaultdict(list)
    for unit in usable:
        alike[prices.unit_costs.get(unit, 0), *(unit in mark for mark in marks)].append(unit)
    return list(alike.values())


def break_symmetry(model: PointModel, alike: Mask, named: NamedRegisters) -> None:
    """If the n-th anchor is in any of the registers `alike`, it is in one of the first n."""
    first = 0
    for (lane, instant), unit in zip(named.anchors, named.units(alike)):
        first |= unit
        counts = model.state[model.network.point_at(lane, instant)].count
        allowed = [count for pool, count in counts.items() if pool & first]
        later = [count for pool, count in counts.items() if not pool & (first | ~alike)]
        model.program.only_if(later, [], allowed)
