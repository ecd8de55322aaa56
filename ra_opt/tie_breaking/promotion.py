"""Moves what a slot holds into a callee-saved register that is still unused.

A save with its restore often costs just what a spill with its reload does. It is the shorter code: on x86-64,
a push and a pop take two to four bytes, and two moves through a slot about ten.
"""

from collections.abc import Iterator
from dataclasses import replace

from ra_ir.allocation import Allocation, Edit
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import IllegalAllocation
from ra_ir.function import Instruction
from ra_ir.machine import EditKind, Location, Unit
from ra_opt.tie_breaking.recolouring import coalesce
from ra_opt.tie_breaking.webs import Webs

MOST_INSTRUCTIONS = 1500
"""Each trial goes through the whole function. This is for all of them together, and a few are always made."""
LEAST_TRIALS = 2


def promote(prices: Prices, allocation: Allocation) -> Allocation:
    """Keep each promotion that, with its copies coalesced, is legal and costs no more."""
    if not allocation.slots() or prices.unit_costs.keys() <= allocation.registers():
        return allocation
    least, trials = (
        cost(prices, allocation),
        max(LEAST_TRIALS, MOST_INSTRUCTIONS // (prices.function.size + 1)),
    )
    for slot, registers in list(_candidates(prices, allocation))[:trials]:
        used = allocation.registers()
        if (register := next((each for each in registers if each not in used), None)) is None:
            continue
        try:
            check(prices.function, found := _substituted(allocation, slot, register))
        except IllegalAllocation:
            continue
        if (amount := cost(prices, found := coalesce(prices, found))) <= least:
            allocation, least = found, amount
    return allocation


def _candidates(prices: Prices, allocation: Allocation) -> Iterator[tuple[Unit, list[Unit]]]:
    """The slots that might pay for a register, the likeliest first, each with the registers to try."""
    webs, machine = Webs(prices.function, allocation), prices.function.machine
    savings, orders = dict.fromkeys(sorted(allocation.slots()), 0), {}
    for segment, step in webs.steps():
        block, edge, named = segment.block, segment.edge, webs.of(step)
        weight = prices.block_weight(block) if edge is None else prices.edge_weight(block, edge)
        if isinstance(step.what, Instruction):
            for operand, location in zip(step.what.operands, step.locations):
                if location[0] in savings:
                    savings[location[0]] += weight * prices.stack_operand(operand)
        elif step.what and (slot := max(step.what.target + step.what.source)) in savings:
            bank, web = machine.bank_of[step.what.register[0]], named[0] if named[1] is None else named[1]
            if web is not None and bank.copyable:
                copy = prices.move(EditKind.COPY, bank) if webs.is_pinned(web) else 0
                savings[slot] += weight * (prices.edit(step.what) - copy)
                orders[slot] = [each for each in bank.units if each in prices.unit_costs]
    for slot in sorted(orders, key=lambda slot: -savings[slot]):
        if savings[slot]:
            yield slot, orders[slot]


def _substituted(allocation: Allocation, slot: Unit, register: Unit) -> Allocation:
    def moved(location: Location) -> Location:
        return (register,) if location == (slot,) else location

    def edits(places: tuple[tuple[Edit, ...], ...]) -> tuple[tuple[Edit, ...], ...]:
        return tuple(
            tuple(replace(each, target=moved(each.target), source=moved(each.source)) for each in place)
            for place in places
        )

    return Allocation(
        tuple(
            replace(
                block,
                operands=tuple(tuple(map(moved, each)) for each in block.operands),
                before=edits(block.before),
                edges=edits(block.edges),
            )
            for block in allocation.blocks
        )
    )
