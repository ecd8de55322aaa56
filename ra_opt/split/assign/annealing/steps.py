"""The inner loop: change something, route anew what that disturbs, and keep the result or take it back."""

import math

from ra_opt.split.assign.annealing.clusters import move_operands
from ra_opt.split.assign.annealing.grid import (
    mark,
)
from ra_opt.split.assign.annealing.ripping import rip_around, rip_moved, set_pins, trade_fetch
from ra_opt.split.assign.annealing.routes import hold, lay, reroute, rip
from ra_opt.split.assign.annealing.state import (
    BUSY,
    FETCH,
    FIRM,
    GAP,
    MOVED,
    RIPPED,
    UNROUTED,
    State,
    below,
    chance,
    compiled,
)

TRADING, REROUTING = 0.1, 0.3
"""How often a step trades one reload for another, or only finds new routes. The rest move operands."""
FOCUS, BY_WIDTH = 0.6, 0.3
"""How often those begin at a route that costs something, and how often the others prefer wide operands."""
DOUBT = 2
"""A move is not routed if its estimate is over what may be accepted by more than so many copies."""
CONSTANTS_FIRST, NEW_DUPLICATES, OLD_DUPLICATES = 0.3, 0.25, 0.92
"""How often these may take a register before the lanes that are copied have theirs."""
DETOUR_PULL = 0.3
"""What is left of a lane's affinity while it makes a detour in any case."""


@compiled
def _route_ripped(state: State, allowance: float, fetched: int) -> bool:
    """Holds come first, and constants last. Give up as soon as the cost must rise by over `allowance`."""
    pins, ripped = state.pins, state.lists[RIPPED]
    count, draw, owed = state.ripped, chance(state), 0.0
    late, backwards, turn = chance(state) < 0.5, chance(state) < 0.5, below(state, state.ripped)
    constants_first = chance(state) < CONSTANTS_FIRST
    for stage in range(3):
        for each in range(count):
            at = turn + (count - 1 - each if backwards else each)
            at -= count if at >= count else 0
            index = ripped[at]
            if state.routes[index].hops != UNROUTED:
                continue
            net, saved = state.nets[pins[index].net], state.saved[at]
            least = min(net.copy, net.fetch)
            if stage == 0 and index != fetched and (constants_first or not net.is_constant):
                was_duplicate = saved.hops == 0 and saved.cells[0] <= pins[index - 1].cell
                if not hold(
                    state,
                    index,
                    net.is_constant or draw < NEW_DUPLICATES or (was_duplicate and draw < OLD_DUPLICATES),
                ):
                    owed += 0.0 if net.is_constant else least
            elif stage == 1 and not net.is_constant:
                owed -= least if index != fetched else 0.0
                if (
                    index == fetched
                    or pins[index - 1].unit != pins[index].unit
                    or not hold(state, index, False)
                ):
                    reroute(state, index, late, index == fetched)
            elif stage == 2 and (index == fetched or not hold(state, index, True)):
                reroute(state, index, late, index == fetched)
            if state.change + owed > allowance:
                return False
    return bool(state.change <= allowance)


@compiled
def _pull(hops: int) -> float:
    """How much it matters to a route that its ends are in line."""
    return 0.0 if hops == FETCH else DETOUR_PULL if hops > 1 else 1.0


@compiled
def _finish(state: State, keep: bool, pinned: bool) -> None:
    """End a step. Its pins have been moved only if it is `pinned`."""
    ripped = state.lists[RIPPED]
    for at in range(state.ripped):
        index, saved = ripped[at], state.saved[at]
        if not keep:
            lay(state, state.nets[state.pins[index].net], state.routes[index], False)
        elif saved.hops == 0:
            mark(state, FIRM, saved.units[0], saved.cells[0], saved.cells[1], False)
    if pinned:
        set_pins(state, FIRM if keep else BUSY, not keep)
    for at in range(state.ripped):
        index = ripped[at]
        route = state.routes[index]
        state.pins[index].ripped = False
        if not keep:
            state.routes[index] = state.saved[at]
            lay(state, state.nets[state.pins[index].net], route, True)
            continue
        pin = state.pins[index]
        gain = (_pull(route.hops) - _pull(state.saved[at].hops)) * state.nets[pin.net].copy
        for side in range(2 if gain and pin.affinities[0] >= 0 else 0):
            state.affinities[pin.affinities[side]].weight += gain
        if route.hops == 0:
            mark(state, FIRM, route.units[0], route.cells[0], route.cells[1], True)
        for hop in range(route.hops + 1):
            if route.units[hop] == GAP:
                for moment in range(route.cells[hop] >> 1, route.cells[hop + 1] >> 1):
                    state.waiting[moment] = index
                continue
            owner = state.owner[route.units[hop]][route.cells[hop] : route.cells[hop + 1]]
            for cell in range(len(owner)):
                owner[cell] = index
    for at in range(state.moved):
        operand = state.operands[state.lists[MOVED, at]]
        operand.start = operand.previous = operand.start if keep else operand.previous
        operand.moved = False
    state.moved = state.ripped = 0


@compiled
def _costly_pin(state: State, reloaded: bool) -> int:
    """One at random that is `reloaded`, or else has moves or makes a constant anew. -1 if none turns up."""
    for _ in range(100):
        index = below(state, state.pin_count)
        hops = state.routes[index].hops
        if hops > 0 and not reloaded:
            return index
        if hops == FETCH:
            net = state.nets[state.pins[index].net]
            if index > net.first and reloaded != net.is_constant:
                return index
    return -1


@compiled
def _seed(state: State) -> int:
    """An operand to move: one that costs something, or a wide one, or any."""
    index = _costly_pin(state, False) if chance(state) < FOCUS else -1
    if index >= 0:
        return int(state.pins[index - below(state, 2)].operand)
    if chance(state) < BY_WIDTH:
        return int(state.pins[below(state, state.pin_count)].operand)
    return below(state, state.operand_count)


@compiled
def run(state: State, temperature: float, work: int) -> None:
    """Take steps until so much work is done. The first call routes all that has no route.

    The temperature is in copies of the block where a step begins, so that hot and cold blocks freeze alike.
    """
    for index in range(0 if state.work else state.pin_count):
        if state.routes[index].hops == UNROUTED:
            rip(state, index)
    until = state.work + work
    while state.ripped or state.work < until:
        state.change, state.work = 0.0, state.work + 4
        draw, allowance = chance(state), -temperature * math.log(chance(state))
        fetched, pinned, hopeful = -1, False, True
        if state.ripped:
            allowance = math.inf
        elif draw < TRADING + REROUTING:
            index = _costly_pin(state, draw < TRADING)
            if index < 0:
                continue
            allowance *= state.nets[state.pins[index].net].copy
            if draw < TRADING:
                fetched = trade_fetch(state, index)
            else:
                rip_around(state, index)
        else:
            seed = _seed(state)
            allowance *= state.operands[seed].copy
            pinned = hopeful = move_operands(state, seed) <= allowance + DOUBT * state.operands[seed].copy
            if pinned:
                rip_moved(state)
        _finish(state, hopeful and _route_ripped(state, allowance, fetched), pinned)
