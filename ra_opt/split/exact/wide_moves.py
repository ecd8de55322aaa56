"""The price of a parallel copy in a bank with wide moves, where one edit may serve several groups.

The edits are counted by kind and target. Each write must be covered by an edit that has its unit among its
targets, and a reload fetches no more groups than it is wide. Which units the sources are is left to `cuts`.
A swap covers a write in each of two registers.
"""

from collections import defaultdict
from collections.abc import Sequence

from ra_ir.function import Lane
from ra_ir.machine import Bank, EditKind, Location, Move, Unit
from ra_opt.solvers.cpsat_model import HUGE, Literal
from ra_opt.split.exact.state import StateModel

Writes = dict[Unit, Literal]
Fetches = dict[Lane | None, Literal]


def register_locations(bank: Bank, move: Move, registers: Sequence[Unit]) -> list[Location]:
    """Those among `registers` that `move` can read or write."""
    aligned = (bank.location(start, move.width) for start in bank.starts(move.width)[:: move.width])
    return [each for each in aligned if set(each).issubset(registers)]


def slot_locations(move: Move, slots: Sequence[Unit]) -> list[Location]:
    return [tuple(slots[k : k + move.width]) for k in range(len(slots) - move.width + 1)]


def price_of_edits(
    model: StateModel, bank: Bank, groups: list[tuple[Writes, Fetches]]
) -> list[tuple[int, int]]:
    """Terms that cost no more than any edits that do so much for each of the bank's `groups`."""
    price: list[tuple[int, int]] = []
    excess: dict[Unit, list[tuple[int, int]]] = defaultdict(list)
    """For each unit, its writes less the edits that cover it."""
    unfetched = [(fetched[None], 1) for _, fetched in groups if None in fetched]
    for written, fetched in groups:
        for unit, literal in written.items():
            excess[unit].append((literal, 1))
        for lane, literal in fetched.items():
            if lane is not None and (remat := model.function.value_of[lane].remat):
                made = {unit: model.only_if_all(literal) for unit in written if unit in remat.cls.starts}
                model.clause(~literal, *made.values())
                price += [(each, model.prices.remat(lane)) for each in made.values()]
                for unit, each in made.items():
                    model.clause(~each, written[unit])
                    excess[unit].append((each, -1))
    for move in bank.moves:
        if move.kind is EditKind.SWAP:
            ends = {unit: model.integer((0, len(groups))) for unit in model.storage.registers[bank.name]}
            swaps = model.integer((0, len(groups) * len(ends)))
            model.linear([(swaps, -2), *((each, 1) for each in ends.values())], (-HUGE, 0))
            price.append((swaps, model.prices.move(move.kind, bank)))
            for unit, count in ends.items():
                excess[unit].append((count, -1))
            continue
        if move.kind is EditKind.SPILL:
            targets = slot_locations(move, model.storage.slots)
        else:
            targets = register_locations(bank, move, model.storage.registers[bank.name])
        for target in targets:
            count = model.integer((0, len(groups)))
            price.append((count, model.prices.move(move.kind, bank, move.width)))
            unfetched += [(count, -move.width)] if move.kind is EditKind.RELOAD else []
            for unit in target:
                excess[unit].append((count, -1))
    for terms in (unfetched, *excess.values()):
        model.linear(terms, (-HUGE, 0))
    return price
