"""Anything cheaper? z3 shows that no allocation in a move space costs less than a claimed optimum.

Each space has an encoding that admits all its allocations, at no more than their cost. So where the encoding
has no solution below the claim, the claim holds. A solution is only a suspect: it counts once it has been
sequenced, checked and costed. Otherwise the encoding is tightened to rule it out, and z3 is asked again.
"""

import time
from dataclasses import replace

from ra_ir.amounts import from_thousandths
from ra_ir.cost import Prices, cost
from ra_ir.fixed_slots import without_fixed_slots
from ra_ir.result import Space
from ra_opt.smt import Cheaper, Verdict
from ra_opt.smt.graph_space import cheaper_colouring
from ra_opt.smt.script import Z3Timeout
from ra_opt.smt.split_witness import cheaper_allocation


def confirm_optimal(prices: Prices, space: Space, claimed_cost: int | None, seconds: float) -> Verdict:
    """`OPTIMAL` if nothing in `space` costs less, or `UNKNOWN` if the time runs out. Raises `Cheaper`.

    A claimed cost of None says that the space holds no allocation at all.
    """
    if claimed_cost == 0:
        return Verdict.OPTIMAL
    search = cheaper_colouring if space is Space.GRAPH else cheaper_allocation
    # The encoding of a graph knows no frame, so it can confirm a claim only through an underestimate.
    encoded, excess = prices.linearised() if space is Space.GRAPH else (prices, 0)
    if space is Space.GRAPH and prices.function.fixed_slots:
        encoded = replace(encoded, function=without_fixed_slots(encoded.function))
    limit = None if claimed_cost is None else claimed_cost + excess
    try:
        allocation = search(encoded, limit, time.monotonic() + seconds)
    except Z3Timeout:
        return Verdict.UNKNOWN
    if allocation is None:
        return Verdict.OPTIMAL
    if space is Space.GRAPH and prices.function.fixed_slots:
        return Verdict.UNKNOWN  # A colouring's cost leaves out the moves to and from those slots.
    amount = cost(prices, allocation)
    if encoded is not prices and claimed_cost is not None and amount >= claimed_cost:
        return Verdict.UNKNOWN
    claim = "there is none" if claimed_cost is None else f"the least cost is {from_thousandths(claimed_cost)}"
    raise Cheaper(
        f"{prices.function.name}: z3 found an allocation in the {space} space that costs "
        f"{from_thousandths(amount)}, against the claim that {claim}",
        allocation,
        amount,
    )
