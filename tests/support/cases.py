"""The numbered random cases that both the quick tests and the long run draw on."""

from dataclasses import replace

from ra_ir.cost import Objective, Prices
from support.generate import TINY, random_function
from support.properties import Depth

OBJECTIVES = (*[Objective.SPEED] * 4, Objective.INSTRUCTIONS, Objective.SIZE, Objective.REGISTERS)
LARGER = {"blocks": (4, 10), "instructions": (1, 6)}


def usual_depth(seed):
    """Solvers and proofs take many times longer than heuristics, so only some cases get them."""
    if seed % 10:
        return Depth.HEURISTICS
    return Depth.OPTIMISERS if seed % 40 else Depth.PROOFS


def case(seed, depth):
    """The prices of a random function whose size suits `depth`."""
    if depth is Depth.PROOFS:
        function = random_function(seed, **TINY)
        if seed % 3 == 0 and function.machine.stack_slots is None:
            # Brute force over the `split` space is exact only for a bounded stack.
            function = replace(function, machine=replace(function.machine, stack_slots=2))
    else:
        function = random_function(seed, **(LARGER if seed % 23 == 0 else {}))
    return Prices(function, OBJECTIVES[seed % len(OBJECTIVES)])
