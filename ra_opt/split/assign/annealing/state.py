"""The arrays on which annealing works, for the registers of one bank, and how its inner loop is compiled.

Time is counted in *cells*. An instruction reads in an even cell and writes in the next, and moves are made
just before an even cell. Each block begins with a cell that nothing passes, and one for what is live into it.

A *pin* is one lane of an operand. A lane that is in a register at a block's entry or exit has an operand of
its own there. A *net* is all pins of one lane in one block, in order. Each pin but a def has a *route*, by
which the lane gets there. Registers count from the first of the bank.

The modules that `entry.SOURCES` names are compiled by Numba, and keep to the Python that it knows.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any
State = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])

MOST_PINS, MOST_CELLS, MOST_UNITS = 200_000, 50_000, 256
MOST_HOPS = 11
FETCH, UNROUTED = -1, -2
"""In the place of a count of hops: a reload or rematerialisation, and a def or a route that is ripped up."""
GAP = -1
"""In the place of a register of a route, where none is free. That makes it a fetch, if it is not mended."""
APART, APART_OR_SAME, BOTH_READ, TIED = range(4)
"""The rules between two operands. Two that are both read may overlap where they have the same lanes."""
BUSY, FIRM, LIFTED, DROPPED, SHAPE, CLOBBERED = range(6)
"""The planes of the grid. `FIRM` has the pins and the routes without a move, which are costly to displace.
The next three serve `fit`. From `CLOBBERED` on there is one for each width of lane."""


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


PIN = _record(cell="i8", unit="i8", operand="i8", net="i8", affinities=("i8", 2), is_def="?", ripped="?")
"""`affinities` are the two entries for its operand and that of the pin before, or -1."""
ROUTE = _record(hops="i8", units=("i4", MOST_HOPS + 1), cells=("i4", MOST_HOPS + 2))
"""The lane is in `units[i]` from `cells[i]` until just before `cells[i + 1]`, for i from 0 to `hops`."""
NET = _record(
    copy="f8", fetch="f8", spill="f8", first="i8", stop="i8", fetches="i8", plane="i8", is_constant="?"
)
"""Prices times the weight of the block. The spill is paid once, if there are any fetches."""
OPERAND = _record(
    copy="f8",
    cell="i8",
    width="i8",
    start="i8",
    previous="i8",
    cls="i8",
    lanes="i8",
    rules=("i8", 2),
    affinities=("i8", 2),
    at_border="?",
    moved="?",
)
"""`previous` is its start before the present step. `lanes`, `rules` and `affinities` say where its own are
in those arrays."""
RULE = _record(other="i8", kind="i8")
AFFINITY = _record(weight="f8", price="f8", other="i8", distance="i8")
"""Moves of this `weight` are saved if `other` starts at `distance` above. Along an edge of the control-flow
graph no route pays for them, so they have a `price`."""
_WORDS = MOST_CELLS // 64 + 1
STATE = _record(
    pins=(PIN, MOST_PINS),
    routes=(ROUTE, MOST_PINS),
    nets=(NET, MOST_PINS),
    operands=(OPERAND, MOST_PINS // 2),
    lanes=("i8", MOST_PINS),  # The pin of each lane of each operand, or -1 if its content does not matter.
    rules=(RULE, 4 * MOST_PINS),
    affinities=(AFFINITY, 2 * MOST_PINS),
    allowed=("u1", (1024, 2 * MOST_UNITS)),  # By class and start. Each row is written out twice.
    pin_count="i8",
    operand_count="i8",
    size="i8",  # Of the bank.
    wraps="?",
    grid=("i8", (CLOBBERED + 8, _WORDS, MOST_UNITS)),  # By plane, word and register, a bit for each cell.
    owner=("i4", (MOST_UNITS, MOST_CELLS)),  # For a busy cell, the pin that is there or whose route is.
    source=("i2", (MOST_CELLS // 2, MOST_UNITS)),  # Whence a register is copied before an instruction, or -1.
    waiting=("i8", MOST_CELLS // 2),  # For each instruction, a pin whose route has had a gap there.
    random="u8",
    surcharge="f8",  # A reload counts so many times its price, so that early steps do not add any.
    work="i8",
    # The rest is for one step.
    change="f8",  # Of the cost.
    lists=("i8", (3, MOST_PINS)),  # The operands that are moved, the pins ripped up, and the operands hit.
    moved="i8",
    ripped="i8",
    hit="i8",
    saved=(ROUTE, MOST_PINS),  # The former routes of those pins.
    scores=("i8", (2 + _WORDS, 2 * MOST_UNITS)),
    first_word="i8",
    last_word="i8",
)
"""One record of a fixed size, which takes up memory only where it is used. So compiled code passes a single
pointer around. With an argument for each array it is slower to run and to compile."""
MOVED, RIPPED, HIT = range(3)
"""The rows of `lists`."""


def compiled(function: _Function) -> _Function:
    """For functions that only compiled code calls. They allocate nothing, so no references are counted."""
    options = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return register_jitable(**options)(function)


@compiled
def chance(state: State) -> float:
    """A number above 0 and below 1, by xorshift."""
    bits = state.random
    bits ^= bits << np.uint64(13)
    bits ^= bits >> np.uint64(7)
    bits ^= bits << np.uint64(17)
    state.random = bits
    return (np.int64(bits >> np.uint64(12)) + 0.5) / 2.0**52


@compiled
def below(state: State, stop: int) -> int:
    return int(chance(state) * stop)
