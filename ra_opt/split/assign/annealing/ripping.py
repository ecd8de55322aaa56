"""What a step rips up: the routes that it must find anew, and those that might gain by it."""

from ra_opt.split.assign.annealing.grid import (
    around,
    has,
    highest_bit,
    last_taken,
    lowest_bit,
    mark,
    next_taken,
)
from ra_opt.split.assign.annealing.routes import rip, rip_at
from ra_opt.split.assign.annealing.state import (
    BUSY,
    CLOBBERED,
    FETCH,
    FIRM,
    GAP,
    MOVED,
    State,
    below,
    chance,
    compiled,
)

WIDELY = 0.7
"""How often the routes around the registers that operands leave are found anew."""


@compiled
def set_pins(state: State, plane: int, back: bool) -> None:
    """Take the pins of the moved operands to their new starts, or `back`."""
    pins = state.pins
    for on in (False, True):
        for at in range(state.moved):
            operand = state.operands[state.lists[MOVED, at]]
            start, cell = operand.previous if on == back else operand.start, operand.cell
            for offset in range(operand.width):
                index = state.lanes[operand.lanes + offset]
                if index >= 0:
                    pins[index].unit = around(state, start + offset)
                    mark(state, plane, pins[index].unit, cell, cell + 1, on)
                    # Another operand may have read the same lane from the register that was left.
                    net = state.nets[pins[index].net]
                    for side in (-1, 1):
                        other = index + side
                        while on and net.first <= other < net.stop and pins[other].cell == cell:
                            if not state.operands[pins[other].operand].moved:
                                mark(state, plane, pins[other].unit, cell, cell + 1, True)
                                if plane == FIRM:
                                    state.owner[pins[other].unit, cell] = other
                            other += side
                    if on and plane == FIRM:
                        state.owner[pins[index].unit, cell] = index


@compiled
def _rip_neighbours(state: State, unit: int, cell: int, only_copies: bool) -> None:
    """Those before and after a cell in its register, which might gain by its being free."""
    rip_at(state, unit, last_taken(state, CLOBBERED, unit, cell), only_copies)
    rip_at(state, unit, next_taken(state, CLOBBERED, unit, cell + 1), only_copies)


@compiled
def _rip_own(state: State, index: int, target: int) -> None:
    """Rip up the routes to and from a pin, and one that could be held from it once it is in `target`."""
    pins, cell, unit = state.pins, state.pins[index].cell, state.pins[index].unit
    net, first, stop = state.nets[pins[index].net], index, index + 1
    while first > net.first and pins[first - 1].cell == cell:
        first -= 1
    while stop < net.stop and pins[stop - 1].cell == cell:
        stop += 1
    for other in range(first, stop):
        if state.routes[other].hops != FETCH or net.is_constant or pins[other - 1].cell == cell:
            rip(state, other)
    if has(state, BUSY, unit, cell + 1) and pins[state.owner[unit, cell + 1]].net == pins[index].net:
        rip(state, state.owner[unit, cell + 1])
    if stop < net.stop and state.routes[stop].hops > 0:
        rip(state, stop)
    later = next_taken(state, net.plane, target, cell + 1)
    if has(state, BUSY, target, later) and pins[state.owner[target, later]].net == pins[index].net:
        rip_at(state, target, later, True)


@compiled
def rip_moved(state: State) -> None:
    """Rip up the routes to and from the moved operands, and those in their way, and move their pins."""
    widely = chance(state) < WIDELY
    for at in range(state.moved):
        operand = state.operands[state.lists[MOVED, at]]
        cell = operand.cell
        if state.routes[state.waiting[cell >> 1]].hops > 1:
            rip(state, state.waiting[cell >> 1])
        for offset in range(operand.width):
            index = state.lanes[operand.lanes + offset]
            if index < 0:
                continue
            _rip_own(state, index, around(state, operand.start + offset))
            rip_at(state, around(state, operand.start + offset), cell, False)
        for each in range(operand.affinities[0], operand.affinities[1]):
            affinity = state.affinities[each]
            if affinity.price:
                other = state.operands[affinity.other]
                change = (operand.previous == other.previous) - (operand.start == other.start)
                state.change += change * affinity.price * (0.5 if other.moved else 1.0)
    for at in range(state.moved if widely else 0):
        operand = state.operands[state.lists[MOVED, at]]
        for offset in range(operand.width):
            _rip_neighbours(state, around(state, operand.previous + offset), operand.cell, True)
    set_pins(state, BUSY, False)


@compiled
def rip_around(state: State, index: int) -> None:
    """Rip up one route with moves, and some that are in its way."""
    route = state.saved[state.ripped]
    rip(state, index)
    for each in range(index - 1, index + 1):
        if chance(state) < 0.5:
            _rip_neighbours(state, state.pins[each].unit, state.pins[each].cell, False)
    for hop in range(route.hops + 1):
        if route.units[hop] != GAP:
            _rip_neighbours(state, route.units[hop], min(route.cells[hop], state.pins[index].cell), True)


@compiled
def trade_fetch(state: State, index: int) -> int:
    """Rip up a fetch. Return a pin to fetch instead, whose route passes where the bank is full, or -1."""
    pins = state.pins
    since, until = pins[index - 1].cell + 1, pins[index].cell
    first, last = until, -1
    for word in range(since >> 6, (until >> 6) + 1):
        full = -1 << max(0, since - 64 * word)
        if until >> 6 == word:
            full &= ~(-1 << (until & 63))
        for unit in range(state.size):
            full &= state.grid[BUSY, word, unit] | state.grid[CLOBBERED, word, unit]
        if full:
            first, last = min(first, 64 * word + lowest_bit(full)), 64 * word + highest_bit(full)
    rip(state, index)
    if last < 0:
        if since >= until or chance(state) < 0.5:
            return -1
        first = last = since + below(state, until - since)
    for attempt in range(30):
        unit = below(state, state.size) if attempt else pins[index - below(state, 2)].unit
        if has(state, BUSY, unit, first) and pins[state.owner[unit, first]].cell > last:
            other = state.owner[unit, first]
            if not attempt or state.routes[other].hops > 0 or chance(state) < 0.5:
                rip_around(state, other)
                return int(other)
    return -1
