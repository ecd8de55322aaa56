"""One bit for each register and cell, in several planes."""

from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from ra_opt.split.assign.annealing.state import BUSY, State, compiled


@compiled
def around(state: State, position: int) -> int:
    """A position that is less than one turn outside the bank, taken round it."""
    return int(position + state.size * ((position < 0) - (position >= state.size)))


@compiled
def lowest_bit(bits: int) -> int:
    return int(trailing_zeros(bits))  # type: ignore[call-arg]


@compiled
def highest_bit(bits: int) -> int:
    return int(63 - leading_zeros(bits))  # type: ignore[call-arg]


@compiled
def has(state: State, plane: int, unit: int, cell: int) -> bool:
    return bool(state.grid[plane, cell >> 6, unit] >> (cell & 63) & 1)


@compiled
def mark(state: State, plane: int, unit: int, first: int, stop: int, on: bool) -> None:
    """Set or clear the cells from `first` until just before `stop`."""
    while first < stop:
        word = first >> 6
        bits = -1 << (first & 63)
        if stop >> 6 == word:
            bits &= ~(-1 << (stop & 63))
        state.grid[plane, word, unit] = (
            state.grid[plane, word, unit] | bits if on else state.grid[plane, word, unit] & ~bits
        )
        first = (word + 1) << 6


@compiled
def next_taken(state: State, clobbered: int, unit: int, cell: int) -> int:
    """The first cell from `cell` on that is busy or clobbered. The end of a block is both."""
    word = cell >> 6
    bits = (state.grid[BUSY, word, unit] | state.grid[clobbered, word, unit]) & -1 << (cell & 63)
    while not bits:
        word += 1
        bits = state.grid[BUSY, word, unit] | state.grid[clobbered, word, unit]
    return 64 * word + lowest_bit(bits)


@compiled
def last_taken(state: State, clobbered: int, unit: int, cell: int) -> int:
    """The last such cell before `cell`."""
    word = cell >> 6
    bits = (state.grid[BUSY, word, unit] | state.grid[clobbered, word, unit]) & ~(-1 << (cell & 63))
    while not bits:
        word -= 1
        bits = state.grid[BUSY, word, unit] | state.grid[clobbered, word, unit]
    return 64 * word + highest_bit(bits)
