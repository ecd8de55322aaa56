"""Simulated annealing on where ranges start, with each displaced lane routed anew: place and route.

Colouring gives ranges their registers once, and pays for each collision with copies. This last stage of
register assignment wins most of those back. `layout` and `tables` turn an allocation into the arrays of
`state`, `steps` is the inner loop, and `readback` makes an allocation again. Importing this imports Numba.
"""

from contextlib import suppress

from ra_ir.allocation import Allocation
from ra_ir.errors import GaveUp
from ra_ir.machine import Bank
from ra_opt.split.assign.annealing.entry import anneal
from ra_opt.split.assign.annealing.layout import Layout
from ra_opt.split.assign.annealing.readback import Readback
from ra_opt.split.assign.annealing.tables import initial_state
from ra_opt.split.assign.intervals import Reloads
from ra_opt.split.model.network import Network

COLDEST, QUENCH = 0.12, 0.03
"""Temperatures, in copies: the one to which a run cools, and the one with which it ends."""
QUENCH_FROM = 0.96
SURCHARGE, SURCHARGE_UNTIL = 1.5, 0.9
"""Reloads count for more until near the end of a run, since one that has come in is hard to get rid of."""


class Annealer:
    """Of the registers of one bank."""

    def __init__(
        self, network: Network, bank: Bank, allocation: Allocation, reloads: Reloads | None, seed: int
    ) -> None:
        """`reloads` are taken in the place of those of `allocation`. May raise `GaveUp`."""
        self.layout = Layout(network, bank, allocation)
        self.state = initial_state(self.layout, self.layout.reloads() if reloads is None else reloads, seed)
        self.pins = int(self.state["pin_count"][0])

    def run(self, hottest: float, progress: float, work: int) -> None:
        """Do some work, at the temperature of a run whose `progress` goes from 0 to 1."""
        self.state["surcharge"] = SURCHARGE if progress < SURCHARGE_UNTIL else 1
        anneal(
            self.state, hottest * (COLDEST / hottest) ** progress if progress < QUENCH_FROM else QUENCH, work
        )

    def allocation(self) -> Allocation | None:
        """None if it does not fit the stack, or a parallel copy finds nothing to spare."""
        starts = self.state["operands"]["start"][0, : len(self.layout.operands)]
        with suppress(GaveUp):
            return Readback(self.layout, starts, self.state["routes"][0, : self.pins]).allocation()
        return None
