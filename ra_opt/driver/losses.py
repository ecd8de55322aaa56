"""Where one allocation pays more than another, and where less: in which blocks, and for which values."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ra_ir.allocation import Allocation
from ra_ir.amounts import from_thousandths, total
from ra_ir.cost import Prices
from ra_reports.attribution import Item, itemise

WHOLE_FUNCTION = "(registers used)"
"""Stands for a block or a value in the cost of using a register at all, such as saving a callee-saved one."""
JUMPS = "(jumps on split edges)"
NO_VALUE = "(no value)"


@dataclass(frozen=True)
class Loss:
    """What is paid for a block, or for a value, in each call; and what the better allocation pays there."""

    name: str
    cost: float
    best_cost: float


def losses(prices: Prices, allocation: Allocation, best: Allocation) -> tuple[list[Loss], list[Loss]]:
    """The blocks, and then the values, for which the two pay differently, worst first.

    Each list adds up to the difference in cost, so it ends with those for which `best` pays more.
    """
    function, sides = prices.function, (itemise(prices, allocation), itemise(prices, best))

    def block(item: Item) -> str:
        """An edge's edits count towards its source."""
        return function.blocks[item.charge.block].name if item.charge.is_local else WHOLE_FUNCTION

    def value(item: Item) -> str:
        if item.lanes:
            return f"%{function.value_of[item.lanes[0]].name}"
        return WHOLE_FUNCTION if not item.charge.is_local else JUMPS if item.kind == "jump" else NO_VALUE

    def by(name_of: Callable[[Item], str]) -> list[Loss]:
        paid, best_paid = Counter[str](), Counter[str]()
        for amounts, items in zip((paid, best_paid), sides):
            for item in items:
                amounts[name_of(item)] += item.charge.cost
        names = [name for name in paid | best_paid if paid[name] != best_paid[name]]
        names.sort(key=lambda name: best_paid[name] - paid[name])
        return [Loss(name, from_thousandths(paid[name]), from_thousandths(best_paid[name])) for name in names]

    return by(block), by(value)


def abridged(found: Sequence[Loss], most: int) -> list[Loss]:
    """The largest losses and gains, with one more entry for the rest of each, so that they still add up."""
    short: list[Loss] = []
    for group in (
        [each for each in found if each.cost > each.best_cost],
        [each for each in reversed(found) if each.cost < each.best_cost],
    ):
        if len(rest := group[most:]) > 1:
            sums = total(each.cost for each in rest), total(each.best_cost for each in rest)
            rest = [Loss(f"({len(rest)} more)", *sums)]
        short += group[:most] + rest
    return short
