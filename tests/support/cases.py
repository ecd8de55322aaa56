"""The numbered random cases that both the quick tests and the long run draw on."""

from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import partial
from random import Random

from ra_ir import limits
from ra_ir.analysis.feasibility import require_feasible
from ra_ir.check.verifier import verify
from ra_ir.cost import Objective, Prices
from ra_ir.errors import Infeasible
from ra_ir.function import ONCE
from ra_ir.machine import Bank
from support.generate import TINY, random_function, ranged_function, tight_function
from support.machines import RARE
from support.properties import Depth

OBJECTIVES = (*[Objective.SPEED] * 4, Objective.INSTRUCTIONS, Objective.SIZE, Objective.REGISTERS)
LARGER = {"blocks": (4, 10), "instructions": (1, 6)}
SMALL = TINY | {"registers": (2, 3), "blocks": (1, 4), "instructions": (1, 2)}
SMALL_WITH_RANGES = SMALL | {"registers": (3, 6), "blocks": (1, 3), "instructions": (1, 3)}
SHAPES = {
    "any": random_function,
    "scalar": partial(random_function, ranges=False, wide_moves=False),
    "ranges": ranged_function,
    "rare": partial(random_function, **RARE),
    "tight-rare": lambda seed, **_: tight_function(Random(seed), f"tight{seed}", **RARE),
    **{name.replace("_", "-"): partial(random_function, **{name: True}) for name in RARE},
}


def usual_depth(seed):
    """Solvers and proofs take many times longer than heuristics, so only some cases get them."""
    if seed % 10:
        return Depth.HEURISTICS
    return Depth.OPTIMISERS if seed % 40 else Depth.PROOFS


def case(seed, depth, extreme=False, shape="any"):
    """The prices of a random function whose size suits `depth`."""
    draw = SHAPES[shape]
    if depth >= Depth.PROOFS:
        small = SMALL_WITH_RANGES if shape == "ranges" and seed % 2 else SMALL
        function = draw(seed, **(TINY if depth is Depth.PROOFS else small))
        if seed % 3 == 0 and function.machine.stack_slots is None:
            # Brute force over the `split` space is exact only for a bounded stack.
            function = replace(function, machine=replace(function.machine, stack_slots=2))
    else:
        function = draw(seed, **(LARGER if seed % 23 == 0 else {}))
    function = with_extreme_costs(function, Random(seed)) if extreme else function
    return Prices(function, OBJECTIVES[seed % len(OBJECTIVES)])


def tight_case(seed):
    """The prices of a tight function. One that is plainly infeasible is too easy, and is drawn again."""
    rng = Random(seed)
    while True:
        with suppress(Infeasible):
            function = tight_function(rng, f"tight{seed}")
            require_feasible(prices := Prices(function, OBJECTIVES[seed % len(OBJECTIVES)]))
            return prices


def with_extreme_costs(function, rng):
    """`function` with its frequencies and prices drawn anew: small, near their limits, or between."""

    def draw(limit):
        return rng.choice((rng.randint(0, 3), limit - rng.randint(0, 3), round(limit ** rng.random())))

    banks = {
        bank.name: replace(bank, moves=tuple(replace(each, price=draw(limits.PRICE)) for each in bank.moves))
        for bank in function.machine.banks
    }

    def redrawn(item):
        if isinstance(item, tuple):
            return tuple(map(redrawn, item))
        if isinstance(item, Bank):
            return banks[item.name]
        if not is_dataclass(item):
            return item
        changes = {each.name: redrawn(getattr(item, each.name)) for each in fields(item)}
        for name, value in changes.items():
            if value is not None and name.endswith(("price", "frequency")):
                changes[name] = draw(limits.FREQUENCY * ONCE if name == "frequency" else limits.PRICE)
        return replace(item, **changes)

    verify(function := redrawn(function))
    return function
