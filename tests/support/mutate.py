"""One random change to an allocation: a location, or an edit."""

from dataclasses import replace

from ra_ir.allocation import Edit
from ra_ir.machine import STACK
from support.machines import NARROW


def mutate(rng, function, allocation):
    while (mutant := _change(rng, function, allocation)) == allocation:
        pass
    return mutant


def _change(rng, function, allocation):
    number = rng.randrange(len(allocation.blocks))
    block = allocation.blocks[number]
    field = rng.choice(("operands", "operands", "before", "before", "edges"))
    lists = list(getattr(block, field))
    if not lists:
        return allocation
    # Lists that hold something have more ways to go wrong.
    [index] = rng.choices(range(len(lists)), [1 + 4 * len(each) for each in lists])
    items = list(lists[index])
    if field != "operands":
        _change_edits(rng, function, items)
    elif items:
        which = rng.randrange(len(items))
        items[which] = _location(rng, function, len(items[which]))
    lists[index] = tuple(items)
    blocks = list(allocation.blocks)
    blocks[number] = replace(block, **{field: tuple(lists)})
    return replace(allocation, blocks=tuple(blocks))


def _change_edits(rng, function, edits):
    how = rng.choice(("add", "drop", "move", "target", "source", "bits")) if edits else "add"
    if how == "add":
        width = rng.choice((1, 1, 1, 2))
        edit = Edit(_location(rng, function, width), _location(rng, function, width))
        if function.values and rng.randrange(4) == 0:
            edit = Edit(edit.target, constant=rng.choice(function.values[:3]).lanes[0])
        elif function.machine.banks[0].swappable and rng.randrange(2):
            edit = Edit.swap(edit.target[0], edit.source[0])
        edits.insert(rng.randint(0, len(edits)), edit)
        return
    index = rng.randrange(len(edits))
    edit = edits.pop(index)
    if how == "move":
        edits.insert(rng.randint(0, len(edits)), edit)
    elif how == "bits":
        edits.insert(index, replace(edit, bits=rng.choice((NARROW // 2, NARROW))))
    elif how != "drop":
        edits.insert(index, replace(edit, **{how: _location(rng, function, len(edit.target))}))


def _location(rng, function, width):
    if rng.randrange(4) == 0:
        return tuple(range(start := STACK + rng.randrange(5), start + width))
    start, bank = rng.choice(list(function.machine.bank_of.items()))
    return bank.location(start, width)
