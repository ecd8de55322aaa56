"""Every parallel copy over a few registers and slots, run on a machine of plain numbers."""

from itertools import product

import pytest

from ra_ir.cost import Prices
from ra_ir.errors import GaveUp
from ra_ir.function import ONCE, Block, Function, Instruction, Value
from ra_ir.machine import DEFAULT_MOVES, STACK, Bank, EditKind, Machine, Move
from ra_ir.sequencer import Sequencer, Transfer


def prices_for(registers, slots=None, moves=DEFAULT_MOVES):
    bank = Bank("r", range(registers), moves)
    machine = Machine("m", tuple(f"r{unit}" for unit in bank.units), (bank,), (), stack_slots=slots)
    return Prices(
        Function("f", machine, (Value("v", bank, range(1)),), (Block("entry", (Instruction("ret"),)),))
    )


def sequence(prices, sources, kept=()):
    """The edits for a copy given as target: source, once they are seen to do it."""
    transfers = [Transfer(target, source, 0) for target, source in sources.items()]
    edits = Sequencer(prices, ()).sequence(transfers, {*sources, *kept}, ONCE)
    content = {}
    for edit in edits:
        assert min(edit.target[0], edit.source[0]) < STACK
        content.update(zip(edit.target, [content.get(unit, unit) for unit in edit.source]))
    assert {unit: content.get(unit, unit) for unit in (*sources, *kept)} == sources | {
        unit: unit for unit in kept
    }
    return edits


@pytest.mark.parametrize(("registers", "slots"), [(1, 3), (2, 2), (3, 2)])
@pytest.mark.parametrize("spare", [None, 0, 1])
def test_every_parallel_copy_is_made_or_refused_for_want_of_room(registers, slots, spare):
    prices = prices_for(registers, None if spare is None else slots + spare)
    units = [*range(registers), *range(STACK, STACK + slots)]
    for chosen in product([None, *units], repeat=len(units)):
        try:
            edits = sequence(
                prices, {unit: source for unit, source in zip(units, chosen) if source is not None}
            )
        except GaveUp:
            assert spare is not None
        else:
            assert spare is None or all(edit.target[0] < STACK + slots + spare for edit in edits)


@pytest.mark.parametrize(
    ("registers", "sources", "kept", "price"),
    [
        (3, {0: 1, 1: 0}, (), 3),
        (3, {0: 1, 1: 0, 2: 0}, (), 3),  # The third target holds a copy anyway.
        (3, {0: 1, 1: 0}, (2,), 26),
        (2, {0: STACK, 1: STACK}, (), 21),  # One reload, and a copy of it.
        (1, {STACK: STACK + 1, 0: STACK + 2}, (), 45),  # The reload's target serves as scratch first.
        (1, {STACK: STACK + 1}, (0,), 50),
        (2, {1: STACK, STACK: 1}, (0,), 51),
    ],
)
def test_price(registers, sources, kept, price):
    prices = prices_for(registers)
    assert sum(map(prices.edit, sequence(prices, sources, kept))) == price


def test_aligned_neighbours_move_together():
    prices = prices_for(8, moves=(*DEFAULT_MOVES, Move(EditKind.COPY, 1, 2)))
    assert len(sequence(prices, {0: 4, 1: 5})) == 1
    assert len(sequence(prices, {1: 4, 2: 5})) == 2
