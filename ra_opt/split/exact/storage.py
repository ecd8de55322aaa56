"""The registers and slots that the exact model names, and which of them nothing tells apart.

A bounded stack is named slot by slot. On an unbounded one, each lane has a *home*, a slot of its own, and
each web has a few *shared* slots, through which its lanes pass to parameters and tied defs.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

from scipy.cluster.hierarchy import DisjointSet

from ra_ir.analysis.loosening import loosened
from ra_ir.cost import Prices
from ra_ir.function import UNDEFINED, Function, Instruction, Lane, Operand
from ra_ir.machine import STACK, Bank, EditKind, Unit
from ra_opt.split.exact.demands import Demands
from ra_opt.split.model.symmetry import interchangeable


class NamedUnits:
    def __init__(self, demands: Demands, ceiling: int | None, slots: int | None, depth: int) -> None:
        """Allocations cost at most `ceiling`. If `slots` is None, a parameter is in `depth` shared slots."""
        self.demands, self.prices, self.function = demands, demands.prices, demands.function
        self.bounded, self.depth = slots is not None, depth
        self.interchangeable: list[list[Unit]] = []
        self.registers = {bank.name: self._registers(bank, ceiling) for bank in self.function.machine.banks}
        self._unnamed = count(STACK)
        self.slots = self.new_slots(slots or 0)
        self.home: dict[Lane, Unit] = {}
        self.shared: dict[Lane, list[Unit]] = {}
        operands = [operand for each in demands.instructions for operand in each.operands]
        if slots is None:
            self._name_slots_by_web()
        elif not tells_slots_apart(self.function):
            self.interchangeable.append(self.slots)
        reads = len(operands) + 2 * sum(len(point) for block in demands.at for point in block)
        reads += sum(len(demands.passed(edge)) for block in self.function.blocks for edge in block.edges)
        self.complete = self.bounded or depth >= reads
        """Whether no home has to stand for shared slots that have no name."""
        spare = len(self.slots) - self.function.fixed_slots
        self.is_ample = spare >= reads and not _has_adjacent_slots(self.function)
        """Whether no allocation has a use for more slots than are named."""

    def new_slots(self, number: int) -> list[Unit]:
        return list(islice(self._unnamed, number))

    def slots_of(self, lane: Lane) -> list[Unit]:
        if not self.function.value_of[lane].bank.spillable:
            return []
        return self.slots if self.bounded else [*self.shared[lane], self.home[lane]]

    def units_of(self, lane: Lane) -> list[Unit]:
        return self.registers[self.function.value_of[lane].bank.name] + self.slots_of(lane)

    def _registers(self, bank: Bank, ceiling: int | None) -> list[Unit]:
        """The usable ones. Of interchangeable ones that cost something, only as many as can be paid for."""
        classes, instructions = interchangeable(self.prices, bank), self.demands.instructions
        # An undefined use names a register without writing it, and so without paying.
        unpaid = max(sum(UNDEFINED in each.lanes for each in one.operands) for one in instructions)
        linear, excess = self.prices.linearised()
        for units in (each for each in classes if len(each) > 1):
            if (price := linear.unit_costs.get(units[0])) and ceiling is not None:
                del units[(ceiling + excess) // price + unpaid :]
            self.interchangeable.append(units)
        return sorted(unit for units in classes for unit in units)

    def _name_slots_by_web(self) -> None:
        demands, wanted = self.demands, Counter[Lane]()
        webs = DisjointSet(range(len(demands.family)))
        for lane, family in enumerate(demands.family):
            webs.merge(lane, family)
        for number, block in enumerate(self.function.blocks):
            for item in demands.at[number][0]:
                wanted[item.lane] += self.depth * (item.lane in block.parameters)
            for edge in block.edges:
                for item, source in demands.passed(edge).items():
                    webs.merge(item.lane, source.lane)
        forms = (form.instruction for each in demands.instructions for form in each.forms)
        for lanes in (lanes for each in forms for lanes in _needing_a_shared_slot(each)):
            webs.merge(lanes[0], lanes[-1])
            wanted[lanes[0]] += 1
        for lanes in map(sorted, webs.subsets()):
            shared = self.new_slots(sum(wanted[lane] for lane in lanes))
            self.interchangeable.append(shared)
            self.shared.update(dict.fromkeys(lanes, shared))
            self.home.update(zip(lanes, self.new_slots(len(lanes))))


def tells_slots_apart(function: Function) -> bool:
    """Whether all slots need names."""
    has_swaps = any(value.bank.swappable for value in function.values)
    return has_swaps or bool(function.fixed_slots) or _has_adjacent_slots(function)


def _has_adjacent_slots(function: Function) -> bool:
    """Whether it can matter which slots are next to each other."""
    wide = (len(each.lanes) > 1 for each in _stack_operands(function))
    return any(move.width > 1 for value in function.values for move in value.bank.moves) or any(wide)


def least_cost_beyond(prices: Prices, slots: int) -> float:
    """A bound on the allocations that do not fit in so many slots.

    Past those of fixed operands, slots that nothing touches can be squeezed out. So such an allocation
    touches more, and it pays for those that no operand accounts for.
    """
    function = prices.function
    if prices.stack_slots is not None and slots >= prices.stack_slots:
        return math.inf
    operands = sum(len(each.lanes) for each in _stack_operands(function) if each.slot is None)
    moved = max(0, slots + 1 - function.fixed_slots - operands)
    weights = [prices.block_weight(number) for number in range(len(function.blocks))]
    weights += (prices.edge_weight(*edge) for edges in function.predecessors for edge in edges)
    costs = (
        min(weights) * moved * prices.move(move.kind, bank, move.width) // move.width
        for bank in {value.bank for value in function.values}
        for move in bank.moves
        if move.kind in (EditKind.SPILL, EditKind.RELOAD)
    )
    return min(costs, default=math.inf if moved else 0)


def _stack_operands(function: Function) -> Iterator[Operand]:
    instructions = (loosened(each) for block in function.blocks for each in block.instructions)
    return (operand for each in instructions for operand in each.operands if operand.stack_price is not None)


def _needing_a_shared_slot(instruction: Instruction) -> Iterator[list[Lane]]:
    """The lanes of each tie that may be on the stack, and each lane that may have to be in two slots."""
    stackable = {
        index: each for index, each in enumerate(instruction.operands) if each.stack_price is not None
    }
    for operand in stackable.values():
        tied = operand.lanes + stackable[operand.tied].lanes if operand.tied in stackable else ()
        if lanes := [lane for lane in tied if lane != UNDEFINED]:
            yield lanes
    for apart in instruction.apart:
        if apart.first in stackable and apart.second in stackable:
            (lane,) = stackable[apart.first].lanes
            if lane != UNDEFINED and (lane,) == stackable[apart.second].lanes:
                yield [lane]
