"""Moving operands: a *cluster* of operands that are in line is shifted as one, and pushes others aside.

Operands that it hits may then move in the same way, so that two clusters can change places.
Only the starts change here. `steps` finds out what that costs.
"""

import math

from ra_opt.split.assign.annealing.fit import DISPLACED, best_shift, clear_planes, drop, lift
from ra_opt.split.assign.annealing.grid import around
from ra_opt.split.assign.annealing.state import (
    APART,
    BOTH_READ,
    HIT,
    MOST_CELLS,
    MOVED,
    TIED,
    Record,
    State,
    below,
    chance,
    compiled,
)

MOST_LANES, MOST_CLUSTERS = 600, 4
"""For one cluster and for one step. Larger steps take long, and are hardly ever accepted."""
ALIGNING, NUDGING = 0.5, 0.05
"""How often a cluster is brought into line with a neighbour, or shifted by one or two, and not fitted."""
WHOLE = 0.4
"""How often it takes in all that is in line with it, and not only a part that is near in time."""
PUSHING = 0.2
"""How often one or two of the clusters that it hits move as well."""


@compiled
def _breaks(state: State, one: Record, rule: Record) -> bool:
    other = state.operands[rule.other]
    if one.start == other.start and rule.kind != BOTH_READ:
        return bool(rule.kind == APART)
    above = around(state, other.start - one.start)
    if rule.kind == TIED or one.width <= above <= state.size - other.width:
        return bool(rule.kind == TIED)
    for offset in range(other.width if rule.kind == BOTH_READ else 0):
        own = around(state, above + offset)
        if own < one.width:
            first, second = state.lanes[one.lanes + own], state.lanes[other.lanes + offset]
            if min(first, second) >= 0 and state.pins[first].net != state.pins[second].net:
                return True
    return bool(rule.kind != BOTH_READ)


@compiled
def _enlist(state: State, index: int) -> None:
    state.operands[index].moved = True
    state.lists[MOVED, state.moved] = index
    state.moved += 1


@compiled
def _gather(state: State, seed: int, first: int, last: int, glue: float) -> bool:
    """List the cluster of `seed` between two cells. Each lane in line binds with a chance of `glue`.

    With no glue, it is a lane at the borders of blocks, wherever it keeps its register from one to the next.
    """
    operands = state.operands
    done, most = state.moved, MOST_LANES
    _enlist(state, seed)
    while done < state.moved:
        one = operands[state.lists[MOVED, done]]
        done += 1
        state.work += 1 + (one.rules[1] - one.rules[0]) // 8
        most = most - one.width
        if most < 0:
            return False
        for at in range(one.rules[0], one.rules[1]):
            if state.rules[at].kind == TIED and not operands[state.rules[at].other].moved:
                _enlist(state, state.rules[at].other)
        for at in range(one.affinities[0], one.affinities[1]):
            affinity = state.affinities[at]
            other = operands[affinity.other]
            in_line = other.start == around(state, one.start + affinity.distance)
            if in_line and not other.moved:
                near = first <= other.cell <= last
                binds = near and chance(state) * min(one.copy, other.copy) <= glue * affinity.weight
                if binds if glue else other.at_border:
                    _enlist(state, affinity.other)
    return True


@compiled
def _move_cluster(state: State, seed: int, first: int, last: int, glue: float, shift: int) -> bool:
    """Shift it by `shift`, or to where it fits best if that is 0."""
    begin = state.moved
    if not _gather(state, seed, first, last, glue):
        return False
    low, high = lift(state, begin)
    if not shift:
        shift = best_shift(state, begin, low, high)
    drop(state, begin, low, high, shift)
    return bool(state.operands[seed].moved)


@compiled
def _reach(state: State) -> int:
    """How far from its seed a cluster may go, in cells."""
    draw = chance(state)
    return 0 if draw < 0.25 else MOST_CELLS if draw < 0.5 else below(state, 8 << below(state, 5))


@compiled
def _aligning_shift(state: State, one: Record) -> int:
    """One that brings an operand into line with a neighbour, or 0."""
    count = one.affinities[1] - one.affinities[0]
    for _ in range(min(count, 4)):
        affinity = state.affinities[one.affinities[0] + below(state, count)]
        above = around(state, state.operands[affinity.other].start - one.start)
        shift = around(state, above - affinity.distance)
        if shift and state.allowed[one.cls, one.start + shift]:
            return shift
    return 0


@compiled
def _lost_affinity(state: State) -> float:
    lost = 0.0
    for at in range(state.moved):
        one = state.operands[state.lists[MOVED, at]]
        for each in range(one.affinities[0], one.affinities[1]):
            affinity = state.affinities[each]
            other = state.operands[affinity.other]
            was = other.previous == around(state, one.previous + affinity.distance)
            stays = other.start == around(state, one.start + affinity.distance)
            lost += (was - stays) * affinity.weight * (0.5 if other.moved else 1.0)
    return lost


@compiled
def _move_all(state: State, seed: int, first: int, last: int, glue: float, shift: int) -> bool:
    """Move a cluster, then each with which a rule is broken, and perhaps some that were hit."""
    operands = state.operands
    pushes = 1 + below(state, 2) if chance(state) < PUSHING else 0
    checked, pushed, left = 0, 0, float(MOST_CLUSTERS)
    alone = operands[seed].at_border and chance(state) < 0.5
    while left > 0:
        left -= 1 / 8 if alone else 1
        if not _move_cluster(state, seed, first, last, 0.0 if alone else glue, shift):
            return False
        if not checked and chance(state) < 0.5:
            first, last = 0, MOST_CELLS
        seed, shift = -1, 0
        while seed < 0 and checked < state.moved:
            one = operands[state.lists[MOVED, checked]]
            for at in range(one.rules[0], one.rules[1]):
                if _breaks(state, one, state.rules[at]):
                    seed = state.rules[at].other
                    if operands[seed].moved:
                        return False
            checked += seed < 0
        while seed < 0 and pushes and pushed < state.hit:
            if not operands[state.lists[HIT, pushed]].moved:
                seed, pushes = state.lists[HIT, pushed], pushes - 1
            pushed += 1
        if seed < 0:
            return True
        alone = operands[seed].at_border
    return False


@compiled
def move_operands(state: State, seed: int) -> float:
    """Move the cluster of `seed`. Return about what that costs, or infinity if a rule is broken."""
    operand, draw, shift = state.operands[seed], chance(state), 0
    if draw < ALIGNING:
        shift = _aligning_shift(state, operand)
    elif draw < ALIGNING + NUDGING:
        shift = around(state, (1 + below(state, 2)) * (2 * below(state, 2) - 1))
        if not state.allowed[operand.cls, operand.start + shift]:
            return math.inf
    first, last, glue = 0, MOST_CELLS, 1.0
    if chance(state) > WHOLE:
        first, last = (operand.cell & -2) - _reach(state), (operand.cell | 1) + _reach(state)
        glue = 0.5 ** max(0, below(state, 6) - 1)
    state.hit, state.first_word, state.last_word = 0, MOST_CELLS, -1
    legal = _move_all(state, seed, first, last, glue, shift)
    displaced = clear_planes(state)
    return DISPLACED * displaced * operand.copy + _lost_affinity(state) if legal else math.inf
