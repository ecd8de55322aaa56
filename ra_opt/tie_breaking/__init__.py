"""Chooses among allocations of equal cost as a compiler would: for short code, and each class's own order.

The search stops at any allocation of the least cost, with registers in no useful order. `break_ties` improves
that one, and proves nothing. `webs` finds what can be renamed. `promotion` trades slots for callee-saved
registers, `folding` drops the spills and reloads that a stack operand can stand for, and `recolouring`
renames.
"""

from ra_ir.allocation import Allocation
from ra_ir.cost import Prices, cost
from ra_opt.tie_breaking.folding import fold
from ra_opt.tie_breaking.promotion import promote
from ra_opt.tie_breaking.recolouring import recolour

SECONDS_PER_LANE = 1e-4
"""About what it takes for each lane of each operand, where no more than 32 registers are in use."""


def expected_seconds(allocation: Allocation) -> float:
    lanes = sum(
        len(each) for block in allocation.blocks for locations in block.operands for each in locations
    )
    return SECONDS_PER_LANE * lanes * max(1, len(allocation.registers()) / 32)


def break_ties(prices: Prices, allocation: Allocation) -> Allocation:
    """An allocation of the `split` space that costs no more than this checked one. It is not checked yet."""
    least = cost(prices, allocation)
    for improve in promote, fold, recolour:
        if (amount := cost(prices, found := improve(prices, allocation))) <= least:
            allocation, least = found, amount
    return allocation
