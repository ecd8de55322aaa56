"""An order of operations in which each carry and each state of memory is read before it is overwritten.

There is one carry bit and one memory token, and neither can be copied. So beyond "defs before uses", the
operation that replaces a token follows the token's other readers, and one *chain* of carries, from the
operation that starts it to the last that passes it on, ends before the next begins. Among the orders that
allow this, operations stay as near as they can to the written one, so a valid order is kept.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from ra_ir.analysis.liveness import defined_lanes, used_lanes
from ra_ir.errors import Infeasible
from ra_ir.function import Instruction, Lane
from ra_ir.machine import Bank

Needs = Mapping[int, set[int]]
"""For each operation, by its written position, those that must come before it."""


def in_order(instructions: Sequence[Instruction], carry: Bank, memory: Bank) -> list[Instruction]:
    """`instructions`, in which defs precede uses, in a valid order. `Infeasible` names a cycle.

    The first and the last stay where they are.
    """

    def spell(index: int) -> str:
        line = instructions[index].line
        return f"`{instructions[index].opcode}` (operation {index}{f', line {line}' if line else ''})"

    writer = {lane: index for index, each in enumerate(instructions) for lane in defined_lanes(each)}
    needs = {
        index: {writer[lane] for lane in used_lanes(each) if lane in writer}
        for index, each in enumerate(instructions)
    }
    for index in range(1, len(instructions)):
        needs[index].add(0)
    needs[len(instructions) - 1].update(range(len(instructions) - 1))
    for bank in (carry, memory):
        _read_before_replacing(instructions, bank, needs)
    order = _sort(
        needs, spell, "each replaces a carry or memory that the one before reads, or uses its result"
    )

    chains = _chains(instructions, carry, writer)
    starts = _sort(
        _chain_needs(order, needs, chains),
        lambda start: f"the carries from {spell(start)}",
        "there is one carry bit, and each chain of carries uses a result of the one before",
    )
    for earlier, later in pairwise(starts):
        needs[later].add(chains[earlier][-1])
    return [instructions[index] for index in _sort(needs, spell, "there is one carry bit")]


def _token(instruction: Instruction, bank: Bank, is_def: bool) -> Lane | None:
    operands = (each for each in instruction.operands if each.is_def == is_def and each.cls.bank == bank)
    return next((each.lanes[0] for each in operands), None)


def _writes(instruction: Instruction, bank: Bank) -> bool:
    return _token(instruction, bank, is_def=True) is not None or bank.units[0] in instruction.clobbers


def _read_before_replacing(instructions: Sequence[Instruction], bank: Bank, needs: Needs) -> None:
    readers: dict[Lane, set[int]] = defaultdict(set)
    for index, instruction in enumerate(instructions):
        if (token := _token(instruction, bank, is_def=False)) is not None:
            readers[token].add(index)
    for group in readers.values():
        for index in group:
            if _writes(instructions[index], bank):
                needs[index].update(group - {index})


def _chains(
    instructions: Sequence[Instruction], carry: Bank, writer: dict[Lane, int]
) -> dict[int, list[int]]:
    """The operations of each chain of carries, by the first of them."""
    chains: dict[int, list[int]] = defaultdict(list)
    start: dict[int, int] = {}
    for index, instruction in enumerate(instructions):
        if _writes(instruction, carry):
            token = _token(instruction, carry, is_def=False)
            start[index] = index if token is None else start[writer[token]]
            chains[start[index]].append(index)
    return chains


def _chain_needs(order: list[int], needs: Needs, chains: dict[int, list[int]]) -> Needs:
    """For each chain, the other chains that feed it, directly or through operations of no chain."""
    start = {index: first for first, members in chains.items() for index in members}
    feeds: dict[int, set[int]] = {}
    found: dict[int, set[int]] = {first: set() for first in chains}
    for index in order:
        feeds[index] = set().union(*(feeds[each] for each in needs[index]))
        if index in start:
            found[start[index]] |= feeds[index] - {start[index]}
            feeds[index] = {start[index]}
    return found


def _sort(needs: Needs, spell: Callable[[int], str], why: str) -> list[int]:
    sorter = TopologicalSorter(needs)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " before ".join(map(spell, error.args[1]))
        raise Infeasible(f"the operations have no valid order, as it would put {cycle}: {why}") from None
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order
