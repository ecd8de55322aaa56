"""The frame for z3: which placement is chosen, what that rules out, and what the saves cost there."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise

from ra_ir.frame_prices import FramePrices
from ra_ir.machine import STACK, Unit
from ra_opt.smt.formula import PricedFormula
from ra_opt.smt.script import all_of, any_of, implies, negated


def add_frame(
    formula: PricedFormula,
    frame: FramePrices,
    written: Mapping[Unit, str],
    uses: Iterable[tuple[int, Unit, str]],
) -> None:
    """Each of `uses` is a block, a unit, and the condition under which the one uses the other."""
    chosen = {placement: formula.variable() for placement in frame.placements}
    formula.require(any_of(chosen.values()))
    for block, unit, condition in uses:
        if unit >= STACK or unit in frame.callee_saved:
            for placement, name in chosen.items():
                if block not in placement.blocks or (unit >= STACK and placement.is_bare):
                    formula.require(implies(name, negated(condition)))
    for placement, name in chosen.items():
        formula.charge(name, formula.scale * placement.cost)
    for bank, price in frame.save_price.items():
        used = Counter(each for unit, each in written.items() if unit in bank.units)
        always, width = frame.always[bank], frame.width[bank]
        stores = [formula.variable() for _ in range(0, len(used), width)]
        for earlier, later in pairwise(stores):
            formula.require(implies(later, earlier))
        unused = Counter({negated(each): width for each in stores})
        if 0 < frame.scratch[bank] == used.total():
            unused[negated(formula.name(all_of(used)))] += 1
        formula.require_sum(used + unused, unused.total() + -always % width)
        for placement, name in chosen.items():
            discount = 0
            if placement.is_bare and bank == frame.aligning:
                is_odd = "true" if always % 2 else "false"
                for each in used:
                    is_odd = formula.name(f"(xor {is_odd} {each})")
                formula.require(implies(name, is_odd))
                discount = max(0, -placement.cost)
            for each in stores:
                formula.charge(all_of((name, each)), formula.scale * (placement.weight * price - discount))
                discount = 0
