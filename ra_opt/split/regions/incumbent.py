"""An allocation that is changed a few blocks at a time, with the demand and the cost of each block."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ra_ir.allocation import BlockAllocation
from ra_ir.cost import Prices
from ra_ir.frame_prices import Use
from ra_ir.function import EdgeSite
from ra_ir.machine import Unit
from ra_opt.split.assign.demands import Demand, Misfit, undo_block, union
from ra_opt.split.regions.chunks import ranks


@dataclass(frozen=True)
class _Account:
    """What one block pays for."""

    cost: int = 0
    registers: frozenset[Unit] = frozenset()
    """Those that it writes, of the registers that have a price."""
    uses: frozenset[Use] = frozenset()
    """Those of the frame."""


class Incumbent:
    """It has no dead edits, and none on an edge that is the only way into a block: those are in the block."""

    def __init__(self, prices: Prices, blocks: Sequence[BlockAllocation]) -> None:
        self.prices, self.function = prices, prices.function
        self._rank = ranks(self.function)
        self.blocks = list(blocks)
        self.demands: list[Demand] = [{} for _ in blocks]
        """At the start of each block. After changes, it may ask for more than is read."""
        self.accounts = [_Account()] * len(blocks)
        self.writers: Counter[Unit] = Counter()
        """For each register that has a price, how many blocks write it."""
        self.cost = self._for_registers = 0
        self.visited = 0
        """How many instructions have been analysed, as a measure of work."""
        self.change(dict(enumerate(blocks)), at_any_cost=True)

    def change(self, changes: dict[int, BlockAllocation], at_any_cost: bool = False) -> int:
        """Replace some blocks, if that gains anything, and return the gain. May raise `Misfit`."""
        blocks, demands = self._settle(self._sunk(changes))
        accounts = {
            number: self._account(number, placed)
            for number, placed in blocks.items()
            if number in changes or placed != self.blocks[number]
        }
        writers, gain = self.writers.copy(), 0
        for number, account in accounts.items():
            gain += self.accounts[number].cost - account.cost
            writers.subtract(self.accounts[number].registers)
            writers.update(account.registers)
        for_registers = self._cost_of_registers(+writers, accounts)
        gain += self._for_registers - for_registers
        if gain <= 0 and not at_any_cost:
            return 0
        for number, account in accounts.items():
            self.blocks[number], self.accounts[number] = blocks[number], account
        for number, demand in demands.items():
            self.demands[number] = demand
        self.writers, self.cost, self._for_registers = writers, self.cost - gain, for_registers
        return gain

    def _cost_of_registers(self, written: Collection[Unit], changed: dict[int, _Account]) -> int:
        if (frame := self.prices.frame) is None:
            return sum(self.prices.unit_costs[unit] for unit in written)
        accounts = (changed.get(number, each) for number, each in enumerate(self.accounts))
        return frame.cost(set[Use]().union(*(each.uses for each in accounts)), written)

    def share(self, number: int) -> float:
        """A block's cost, with its share of the registers that it writes."""
        account, prices = self.accounts[number], self.prices.unit_costs
        return account.cost + sum(prices[unit] / self.writers[unit] ** 2 for unit in account.registers)

    def unpaid(self, region: Iterable[int]) -> dict[Unit, int]:
        """The price of each register that no block outside `region` writes."""
        inside = Counter(unit for number in region for unit in self.accounts[number].registers)
        return {
            unit: cost for unit, cost in self.prices.unit_costs.items() if self.writers[unit] == inside[unit]
        }

    def _sunk(self, changes: dict[int, BlockAllocation]) -> dict[int, BlockAllocation]:
        """`changes`, with the edits of an edge moved into a target that has no other way in."""
        changes = dict(changes)
        for number in [number for number, placed in changes.items() if any(placed.edges)]:
            edges = list(changes[number].edges)
            for index, edge in enumerate(self.function.blocks[number].edges):
                if edges[index] and self.function.edge_site(number, index) is EdgeSite.TARGET:
                    target = changes.get(edge.target, self.blocks[edge.target])
                    first, *rest = target.before
                    changes[edge.target] = replace(target, before=(edges[index] + first, *rest))
                    edges[index] = ()
            changes[number] = replace(changes[number], edges=tuple(edges))
        return changes

    def _settle(
        self, changes: dict[int, BlockAllocation]
    ) -> tuple[dict[int, BlockAllocation], dict[int, Demand]]:
        """The blocks and demands that differ once `changes` are made, as far back as they reach.

        Demands first only grow, and then only shrink, so that both iterations end.
        """
        demands: dict[int, Demand] = {number: {} for number in changes}
        blocks: dict[int, BlockAllocation] = {}
        exact: dict[int, Demand] = {}

        def demand_at(number: int) -> Demand:
            return demands[number] if number in demands else self.demands[number]

        def revise(number: int, growing: bool) -> bool:
            placed = changes.get(number, self.blocks[number])
            self.visited += len(placed.before) + len(placed.edges)
            exact[number], blocks[number] = undo_block(self.function, number, placed, demand_at)
            old = demand_at(number)
            demands[number] = union(old, exact[number]) if growing and old else exact[number]
            return demands[number] != old

        sources = {source for number in changes for source, _ in self.function.predecessors[number]}
        self._iterate(sources.union(changes), lambda number: revise(number, growing=True))
        loose = {number for number, demand in exact.items() if demand != demands[number]}
        self._iterate(loose, lambda number: revise(number, growing=False))
        return blocks, demands

    def _iterate(self, pending: set[int], revise: Callable[[int], bool]) -> None:
        """Revise blocks in passes from last to first, and the predecessors of each that changes."""
        while pending:
            heap = sorted((-self._rank[number], number) for number in pending)
            while heap:
                _, number = heapq.heappop(heap)
                pending.remove(number)
                for source, _ in self.function.predecessors[number] if revise(number) else ():
                    if source not in pending and self._rank[source] < self._rank[number]:
                        heapq.heappush(heap, (-self._rank[source], source))
                    pending.add(source)

    def _account(self, number: int, placed: BlockAllocation) -> _Account:
        prices = self.prices
        price = sum(prices.edit(edit) for edits in placed.before for edit in edits)
        written = {unit for edit in placed.edits() for unit in edit.target}
        for instruction, locations in zip(self.function.blocks[number].instructions, placed.operands):
            price += sum(each for _, each in prices.operands(instruction, locations))
            for operand, location in zip(instruction.operands, locations):
                if operand.is_def:
                    written.update(location)
        cost = price * prices.block_weight(number)
        for index, edits in enumerate(placed.edges):
            if edits or (self.function.is_removable(number) and placed.before[0]):
                if self.function.edge_site(number, index) is EdgeSite.NONE:
                    raise Misfit
                cost += prices.edge_weight(number, index) * sum(map(prices.edit, edits))
                cost += prices.jump_cost(number, index)
        uses = prices.frame.uses_in(number, placed) if prices.frame else ()
        return _Account(cost, frozenset(written.intersection(prices.unit_costs)), frozenset(uses))
