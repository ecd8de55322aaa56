"""Where a cluster fits best. Its shape is slid over the grid, which scores every shift at once.

Within a step, `LIFTED` has the cells that clusters have left, and `DROPPED` those that they have moved to.
"""

from ra_opt.split.assign.annealing.grid import around, lowest_bit, mark
from ra_opt.split.assign.annealing.state import (
    APART,
    APART_OR_SAME,
    CLOBBERED,
    DROPPED,
    FIRM,
    HIT,
    LIFTED,
    MOST_CELLS,
    MOVED,
    SHAPE,
    State,
    chance,
    compiled,
)

NEVER = 1 << 40
"""The score of a shift that cannot be made."""
COPY = 16
"""The score of one copy."""
DISPLACED = 2
"""About the copies that a lane costs when it must make way: one out, and one back."""
PULL = 1.5
"""Affinities count so many times their weight, since moves also take up registers."""
NOISE = 2
"""Up to so many copies, or four times that, are added to each score at random."""


@compiled
def lift(state: State, begin: int) -> tuple[int, int]:
    """Draw the shape of the operands that are listed from `begin` on. Return its first and last word."""
    pins = state.pins
    first, last = MOST_CELLS, 0
    for at in range(begin, state.moved):
        operand = state.operands[state.lists[MOVED, at]]
        last = max(last, operand.cell)
        first = min(first, operand.cell)
        state.work += operand.width
        for lane in range(operand.lanes, operand.lanes + operand.width):
            index = state.lanes[lane]
            if index >= 0:
                since, route = operand.cell, state.routes[index]
                if route.hops == 0 and state.operands[pins[index - 1].operand].moved:
                    since = route.cells[0]
                    first = min(first, since)
                mark(state, SHAPE, pins[index].unit, since, operand.cell + 1, True)
    state.first_word, state.last_word = min(state.first_word, first >> 6), max(state.last_word, last >> 6)
    for word in range(first >> 6, (last >> 6) + 1):
        for unit in range(state.size):
            state.grid[LIFTED, word, unit] |= state.grid[SHAPE, word, unit]
    return first >> 6, last >> 6


@compiled
def _score_overlaps(state: State, first: int, last: int) -> None:
    """For each shift, score the rows of the shape that would meet something."""
    size, scores, met = state.size, state.scores[0], state.scores[1]
    for word in range(first, last + 1):
        taken = state.scores[2 + word - first]
        for unit in range(size):
            bits = (
                state.grid[FIRM, word, unit] & ~state.grid[LIFTED, word, unit]
                | state.grid[DROPPED, word, unit]
            )
            taken[unit] = taken[size + unit] = (
                bits | state.grid[CLOBBERED, word, unit] & ~state.grid[FIRM, word, unit]
            )
    for unit in range(size):
        rows = 0
        for word in range(first, last + 1):
            bits = state.grid[SHAPE, word, unit]
            if bits:
                taken, keep = state.scores[2 + word - first][unit:], -1 if rows else 0
                for shift in range(size):
                    met[shift] = met[shift] & keep | taken[shift] & bits
                rows += 1
        for shift in range(size if rows else 0):
            scores[shift] += DISPLACED * COPY if met[shift] else 0
        state.work += rows


@compiled
def _score_operands(state: State, begin: int, unit_price: float) -> None:
    """Add what the classes, the rules and the affinities of the cluster say of each shift."""
    scores = state.scores[0]
    size, lowest, highest = state.size, state.size, 0
    for at in range(begin, state.moved):
        one = state.operands[state.lists[MOVED, at]]
        lowest, highest = min(lowest, one.start), max(highest, one.start)
        # A scalar that does not fit stays behind.
        allowed, unfit = state.allowed[one.cls][one.start :], NEVER if one.width > 1 or at == begin else COPY
        for shift in range(size):
            scores[shift] += 0 if allowed[shift] else unfit
        state.work += 2
        for each in range(one.affinities[0], one.affinities[1]):
            affinity = state.affinities[each]
            other = state.operands[affinity.other]
            if not other.moved or other.start != other.previous:
                shift = around(state, around(state, other.start - one.start) - affinity.distance)
                scores[shift] -= int(COPY * min(affinity.weight / unit_price, 1000.0) * PULL)
        for each in range(one.rules[0], one.rules[1]):
            rule = state.rules[each]
            other = state.operands[rule.other]
            if rule.kind <= APART_OR_SAME and (not other.moved or other.start != other.previous):
                price = NEVER if other.moved else COPY * min(other.width, 4)
                same = around(state, other.start - one.start)
                for distance in range(1 - one.width, other.width):
                    scores[around(state, same + distance)] += price if distance or rule.kind == APART else 0
    for shift in range(size - highest, size - lowest if not state.wraps else 0):
        scores[shift] += NEVER


@compiled
def best_shift(state: State, begin: int, first: int, last: int) -> int:
    """The one with the least score, give or take some noise, or 0 if none can be made."""
    for shift in range(state.size):
        state.scores[0, shift] = 0
    _score_overlaps(state, first, last)
    _score_operands(state, begin, state.operands[state.lists[MOVED, begin]].copy)
    noise = COPY * NOISE * 4 ** chance(state)
    best, least, scores = 0, NEVER / 2, state.scores[0]
    for shift in range(1, state.size):
        if scores[shift] < least:
            score = scores[shift] + noise * chance(state)
            if score < least:
                best, least = shift, score
    return best


@compiled
def drop(state: State, begin: int, first: int, last: int, shift: int) -> None:
    """Make the shift, and list an operand for each row in which the shape meets something."""
    kept = begin
    for word in range(first, last + 1):
        for unit in range(state.size):
            bits = state.grid[SHAPE, word, unit]
            if bits:
                target = around(state, unit + shift)
                state.grid[SHAPE, word, unit] = 0
                state.grid[DROPPED, word, target] |= bits
                bits &= state.grid[FIRM, word, target] & ~state.grid[LIFTED, word, target]
                if bits and state.hit < state.pin_count:
                    owner = state.owner[target, 64 * word + lowest_bit(bits)]
                    state.lists[HIT, state.hit] = state.pins[owner].operand
                    state.hit += 1
    for at in range(begin, state.moved):
        operand = state.operands[state.lists[MOVED, at]]
        operand.moved = shift != 0 and state.allowed[operand.cls, operand.start + shift] != 0
        if operand.moved:
            operand.start = around(state, operand.start + shift)
            state.lists[MOVED, kept] = state.lists[MOVED, at]
            kept += 1
    state.moved = kept


@compiled
def clear_planes(state: State) -> int:
    """Return in how many registers the moved operands still meet something."""
    met, count = state.scores[1], 0
    for word in range(state.first_word, state.last_word + 1):
        keep = -1 if word > state.first_word else 0
        firm, lifted, dropped = state.grid[FIRM, word], state.grid[LIFTED, word], state.grid[DROPPED, word]
        for unit in range(state.size):
            met[unit] = met[unit] & keep | dropped[unit] & firm[unit] & ~lifted[unit]
            lifted[unit] = dropped[unit] = 0
    for unit in range(state.size):
        count += met[unit] != 0
    return count
