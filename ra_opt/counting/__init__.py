"""A lower bound that needs no solver: it counts what no allocation can avoid, in about linear time.

It holds for all that the checker accepts, and so in every move space. docs/regions.md has the argument.
"""

from dataclasses import replace

from ra_ir.analysis.liveness import Liveness
from ra_ir.analysis.loosening import loosen
from ra_ir.analysis.normal_form import partly_undefined
from ra_ir.cost import Prices
from ra_opt.counting.excess import Excess
from ra_opt.counting.paths import Paths
from ra_opt.counting.rates import LeastPrices
from ra_opt.counting.writes import forced_writes, materialisations

__all__ = ["counting_bound"]


def counting_bound(prices: Prices) -> int:
    """What every allocation of a function in normal form costs at least."""
    function = loosen(prices.function)
    prices = prices if function is prices.function else replace(prices, function=function)
    prices, overcharged = prices.linearised()
    paths, sharing = Paths(prices), partly_undefined(function)
    rates = {bank.name: LeastPrices.of(prices, bank) for bank in function.machine.banks}
    written, made = forced_writes(prices, rates, sharing), materialisations(prices, paths)
    # The edit that makes a constant may also be one of its forced writes.
    bound = sum(max(amount, written.pop(lane, 0)) for lane, amount in made.items())
    writes = dict.fromkeys(rates, 0)
    for lane, amount in written.items():
        writes[function.value_of[lane].bank.name] += amount
    excess = Excess(prices, Liveness(function), paths, rates, sharing)
    for_writes = for_excess = 0
    for bank in function.machine.banks:
        alone, beyond_writes = excess.least_costs(bank)
        for_writes += writes[bank.name]
        for_excess += max(alone, beyond_writes + writes[bank.name])
    return bound + max(for_writes, for_excess - overcharged)
