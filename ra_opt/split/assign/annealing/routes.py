"""Rip-up and reroute: how a lane gets from one pin to the next, while all other routes stay as they are.

It is *held* where its register is free all the way back to an earlier pin of its net. If that is not the pin
just before, the lane is in two registers for a while. Otherwise it is copied, through as few registers as
possible, or fetched. Where no register at all is free on its way, it may have a gap, which is priced as a
fetch. The route then keeps its other registers, so that a small change at the gap can save that fetch.
"""

from ra_opt.split.assign.annealing.grid import has, last_taken, mark, next_taken
from ra_opt.split.assign.annealing.state import (
    BUSY,
    FETCH,
    GAP,
    MOST_HOPS,
    RIPPED,
    UNROUTED,
    Record,
    State,
    compiled,
)

FARTHEST_DUPLICATE = 32
"""How many pins of its net a second copy of a lane may be held past."""
SNUG = 20
"""A detour takes the register with the fewest free cells to spare, counted up to so many on each side."""
CANDIDATES = 4
"""It looks no further once so many registers would do."""
LONG_GAP = 0.05
"""What each further cell adds to the price of a gap, in fetches. So steps that shorten one are a gain."""


@compiled
def _closes_cycle(state: State, moment: int, target: int, unit: int) -> bool:
    for _ in range(state.size):
        if unit < 0 or unit == target:
            break
        unit = state.source[moment, unit]
    return unit == target


@compiled
def _gap_price(state: State, net: Record, cells: int) -> float:
    return float(net.fetch * (1 + LONG_GAP * (cells - 2)))


@compiled
def lay(state: State, net: Record, route: Record, on: bool) -> None:
    """Put a route into the grid or take it out, and charge for that. A cycle of moves costs one more."""
    price, is_fetch = 0.0, route.hops == FETCH
    if is_fetch:
        price = net.fetch * (1.0 if net.is_constant else state.surcharge)
    elif route.hops >= 0:
        copies = route.hops
        for hop in range(route.hops + 1):
            unit = route.units[hop]
            if unit == GAP:
                price, is_fetch = (
                    price + _gap_price(state, net, route.cells[hop + 1] - route.cells[hop]),
                    True,
                )
                continue
            mark(state, BUSY, unit, route.cells[hop], route.cells[hop + 1], on)
            if hop:
                moment, origin = route.cells[hop] >> 1, route.units[hop - 1]
                copies += _closes_cycle(state, moment, unit, origin)
                state.source[moment, unit] = origin if on else -1
        price += copies * net.copy
    if is_fetch:
        net.fetches += 1 if on else -1
        price += net.spill * (net.fetches == on)
    state.change += price if on else -price
    state.work += 1


@compiled
def rip(state: State, index: int) -> None:
    """Rip up the route to a pin, and the routes that copy from it on its way."""
    pins = state.pins
    if pins[index].ripped or pins[index].is_def:
        return
    net, route = state.nets[pins[index].net], state.routes[index]
    since = route.cells[0] if route.hops == 0 and not net.is_constant else pins[index].cell + 1
    while True:
        if not pins[index].ripped:
            pins[index].ripped = True
            state.lists[RIPPED, state.ripped], state.saved[state.ripped] = index, state.routes[index]
            state.ripped += 1
            lay(state, net, state.routes[index], False)
            state.routes[index].hops = UNROUTED
        index -= 1
        if index < net.first or pins[index].cell < since:
            return
        if state.routes[index].hops == 0 and not pins[index].ripped:
            since = min(since, state.routes[index].cells[0])


@compiled
def hold(state: State, index: int, may_duplicate: bool) -> bool:
    """Route a pin with no move, if that can be done."""
    pins, pin, route = state.pins, state.pins[index], state.routes[index]
    net = state.nets[pin.net]
    since, earlier = last_taken(state, net.plane, pin.unit, pin.cell), index - 1
    while earlier >= net.first and pins[earlier].cell >= since and pins[earlier].unit != pin.unit:
        earlier -= 1
    if earlier < max(net.first, index - FARTHEST_DUPLICATE) or pins[earlier].cell < since:
        return False
    if not may_duplicate and pins[earlier].cell < pins[index - 1].cell < pin.cell:
        return False
    route.hops, route.units[0] = 0, pin.unit
    route.cells[0], route.cells[1] = min(pins[earlier].cell + 1, pin.cell), pin.cell
    lay(state, net, route, True)
    return True


@compiled
def _duplicate(state: State, index: int) -> int:
    """A register that has the lane at a pin's cell in any case, or -1."""
    pin = state.pins[index]
    if state.pins[index - 1].cell == pin.cell:
        return int(state.pins[index - 1].unit)
    net = state.nets[pin.net]
    for later in range(index + 1, index if net.is_constant else min(net.stop, index + FARTHEST_DUPLICATE)):
        route = state.routes[later]
        if route.hops == 0 and route.cells[0] <= pin.cell and route.cells[0] < route.cells[1]:
            return int(route.units[0])
    return -1


@compiled
def _detour(state: State, plane: int, moment: int, origin: int, goal: int, cell: int) -> int:
    """The register that takes a lane from `moment` to `goal` most snugly, or else the farthest, or `GAP`."""
    best, best_score, wanted = GAP, -(1 << 30), CANDIDATES
    busy, clobbered, both = state.grid[BUSY, moment >> 6], state.grid[plane, moment >> 6], 3 << (moment & 63)
    state.work += 2
    for unit in range(state.size):
        if not (busy[unit] | clobbered[unit]) & both:
            until = next_taken(state, plane, unit, moment) & -2
            if until < goal:
                score = until - goal - (1 << 24)
            else:
                score = max(last_taken(state, plane, unit, moment), origin - SNUG) - min(until, cell + SNUG)
            if score > best_score:
                best, best_score = unit, score
            wanted -= until >= goal
            if not wanted:
                break
    return best


@compiled
def _find_way(state: State, index: int, late: bool) -> bool:
    """Fill in a route by copies from the pin before, with each copy as early or as `late` as it can be."""
    pin, before, route = state.pins[index], state.pins[index - 1], state.routes[index]
    net = state.nets[pin.net]
    goal = last_taken(state, net.plane, pin.unit, pin.cell) + 2 & -2
    unit, until = before.unit, next_taken(state, net.plane, before.unit, before.cell + 1) & -2
    route.hops, route.units[0], route.cells[0] = 0, unit, before.cell + 1
    left = net.fetch * (1.0 if net.is_constant else state.surcharge) + net.spill
    while left > net.copy:
        arrives, previous = until >= goal, unit
        unit = pin.unit if arrives else _detour(state, net.plane, until, before.cell, goal, pin.cell)
        if unit == GAP == previous:
            left -= _gap_price(state, net, 4) - _gap_price(state, net, 2)
        elif route.hops == MOST_HOPS:
            break
        else:
            left -= net.copy + (_gap_price(state, net, 2) + net.spill if unit == GAP else 0.0)
            moment = min(until, pin.cell)
            if not late and unit != GAP:
                free = goal if arrives else last_taken(state, net.plane, unit, until) + 2 & -2
                moment = min(moment, max(free, route.cells[route.hops] + (2 if route.hops else 1) & -2))
            route.hops += 1
            route.units[route.hops], route.cells[route.hops] = unit, moment
        if arrives:
            route.cells[route.hops + 1] = pin.cell
            return True
        until = until + 2 if unit == GAP else next_taken(state, net.plane, unit, until) & -2
    return False


@compiled
def reroute(state: State, index: int, late: bool, by_fetch: bool) -> None:
    """Route a pin that cannot be held."""
    pin, route = state.pins[index], state.routes[index]
    net = state.nets[pin.net]
    by_fetch |= index == net.first or net.fetch + net.spill <= net.copy
    unit = -1 if by_fetch else _duplicate(state, index)
    if unit >= 0:
        route.hops, route.units[0], route.units[1] = 1, unit, pin.unit
        route.cells[0] = route.cells[1] = route.cells[2] = pin.cell
    elif by_fetch or not _find_way(state, index, late):
        route.hops = FETCH
    lay(state, net, route, True)


@compiled
def rip_at(state: State, unit: int, cell: int, only_copies: bool) -> None:
    """Rip up what is in a cell, if anything is. With `only_copies`, leave it if it has no move to lose."""
    if has(state, BUSY, unit, cell):
        index = state.owner[unit, cell]
        net = state.nets[state.pins[index].net]
        if net.is_constant or state.routes[index].hops >= (1 if only_copies else 0):
            rip(state, index)
        if state.pins[index].cell == cell and index + 1 < net.stop and state.routes[index + 1].hops > 0:
            rip(state, index + 1)
