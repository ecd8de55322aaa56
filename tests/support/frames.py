"""A random frame for a random function, and removable blocks where it can have them."""

from dataclasses import replace

from ra_ir.analysis.flow import Flow
from ra_ir.check.frame import frame_fault
from ra_ir.function import Frame, SavePoint
from support.machines import chance


def with_random_frame(function, rng):
    machine, flow = function.machine, Flow(function)
    spillable = [unit for unit, bank in machine.bank_of.items() if bank.spillable]
    saved = frozenset(unit for unit in spillable[1:] if chance(rng, 50))
    blocks = (
        replace(each, removable=len(each.instructions) == len(each.edges) == 1) for each in function.blocks
    )
    function = replace(function, machine=replace(machine, callee_saved=saved), blocks=tuple(blocks))
    points = []
    for save in flow.order[1:]:
        dominated = frozenset(each for each in flow.order if flow.dominates(save, each))
        point = SavePoint(save, rng.choice((dominated, dominated, frozenset({save}))))
        points += [] if frame_fault(function, Frame(save_points=(point,))) else [point]
    frame = Frame(
        price=rng.choice((0, 2, 26)),
        length=rng.choice((0, 2)),
        needed=chance(rng, 50),
        saves=frozenset(unit for unit in spillable if unit in function.unusable and chance(rng, 50)),
        paired=frozenset(bank.name for bank in machine.banks if chance(rng, 40)),
        adjustment=rng.choice((0, 2, 30)),
        save_points=tuple(points),
        no_return=len(function.value_of) % 5 == 0,
    )
    if frame.needed and machine.banks[0].name not in frame.paired and machine.banks[0].spillable:
        frame = replace(frame, aligning=rng.choice((None, machine.banks[0].name)))
    elif frame.needed and machine.banks[0].name in frame.paired:
        frame = replace(frame, scratch=chance(rng, 60))
    return replace(function, frame=frame)
