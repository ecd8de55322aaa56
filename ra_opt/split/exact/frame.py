"""The frame in the exact model: one placement is chosen, and prices the registers that are paid for."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

from ra_ir.frame_prices import FramePrices, Use
from ra_ir.machine import STACK, Unit
from ra_opt.solvers.cpsat_model import HUGE, TRUE, Literal, SatModel, spans


class FrameChoice:
    def __init__(self, model: SatModel, frame: FramePrices, paid: Mapping[Unit, Literal]) -> None:
        self.model, self.frame = model, frame
        self.chosen = {placement: model.boolean() for placement in frame.placements}
        model.clause(*self.chosen.values())
        model.at_most_one(self.chosen.values())
        self.objective = [(chosen, placement.cost) for placement, chosen in self.chosen.items()]
        for placement, chosen in self.chosen.items():
            for bank, price in frame.save_price.items():
                used = [(literal, 1) for unit, literal in paid.items() if unit in bank.units]
                saves = [model.boolean() for _ in range(frame.saves(bank, len(used)))]
                for earlier, later in pairwise(saves):
                    model.clause(~later, earlier)
                if placement.is_bare and bank == frame.aligning:
                    odd = (count for count in range(len(used) + 1) if frame.is_aligned_by(count))
                    model.linear(used, spans([*odd, -1]), [chosen])
                room = [(each, -frame.width[bank]) for each in saves]
                if 0 < frame.scratch[bank] == len(used):
                    room.append((uses_all := model.boolean(), -1))
                    model.linear(used, (len(used), HUGE), [uses_all])
                model.linear(used + room, (-HUGE, frame.spare(bank)), [chosen])
                self.objective += [(each, placement.weight * price) for each in saves]
        self._allowed: dict[Use, Literal] = {}

    def allows(self, use: Use) -> Literal:
        if use not in self._allowed:
            others = [chosen for placement, chosen in self.chosen.items() if not placement.allows(use)]
            self._allowed[use] = ~self.model.boolean() if others else TRUE
            self.model.clause(self._allowed[use], *others)
            for chosen in others:
                self.model.clause(~chosen, ~self._allowed[use])
        return self._allowed[use]

    def require(self, block: int, uses: Iterable[Mapping[Unit, Literal]]) -> None:
        """Each literal says that the block uses a unit, which may take the frame."""
        for unit, literal in (item for each in uses for item in each.items()):
            if unit >= STACK or unit in self.frame.callee_saved:
                self.model.clause(~literal, self.allows(Use(block, unit >= STACK)))
