"""Variables that follow the register of each use backwards, and charge a write wherever one ends in nothing.

For a use, `held` says at each point and over each stretch whether its register already holds the lane that it
will read. Going backwards, that ends in one of two ways. Either the register is written, or it is found to be
that of another use or of the def, which the use then *inherits*. So the traces in a stretch are in different
registers, and each that ends there is a write of its own. To inherit fixes a `Difference`.

Read any allocation off in this way. It has at least those writes, and those that the relaxation charges for
its own reasons, so it has the greater of the two numbers. Only the excess is charged here.
"""

from collections import defaultdict
from typing import NamedTuple

from ra_ir.function import Lane
from ra_ir.masks import Mask
from ra_ir.wraparound import wrap
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.program import ONE, ZERO, Variable
from ra_opt.split.model.adjacency.stretches import OperandAt, Stretch, Stretches
from ra_opt.split.model.network import ProgramPoint, Requirement, Segment
from ra_opt.split.model.relaxation import Relaxation


class Difference(NamedTuple):
    """Both operands are in registers, and the second starts so many units after the first."""

    first: OperandAt
    second: OperandAt
    units: int


class Presence(NamedTuple):
    """The register at an offset of an operand holds a lane at some instants, and is one of some units."""

    operand: OperandAt
    offset: int
    lane: Lane
    instants: Mask
    units: Mask


Fact = Difference | Presence


class Traces:
    def __init__(self, model: Relaxation, budget: Budget) -> None:
        """May raise `OutOfTime`."""
        self.model, self.program, self.stretches = model, model.program, Stretches(model.network)
        self.facts: dict[Fact, Variable] = {}
        self.heirs: dict[Fact, list[Variable]] = defaultdict(list)
        """The variables that imply each difference."""
        self._uses: dict[ProgramPoint, list[Requirement]] = defaultdict(list)
        """Those whose traces can come to each point, all in one order."""
        for point, uses in list(self.stretches.operands.items()):
            for use in () if point.is_def else uses:
                self._reach(point, use)
        self._held: dict[tuple[ProgramPoint, Requirement], Variable] = {}
        self._arrivals: dict[ProgramPoint, dict[Requirement, list[Variable]]] = defaultdict(dict)
        self._add_points()
        self._add_stretches(budget)
        for point in budget.during(self._uses):
            self._add_inheritance(point)

    def difference(self, first: OperandAt, second: OperandAt, units: int, modulus: int) -> Difference:
        """The one name for it. It has a variable from now on."""
        if second < first:
            first, second, units = second, first, -units
        if (found := Difference(first, second, wrap(units, modulus))) not in self.facts:
            self.facts[found] = self.program.variable()
        return found

    def _reach(self, origin: ProgramPoint, use: Requirement) -> None:
        seen, pending = {origin}, [origin]
        while pending:
            self._uses[point := pending.pop()].append(use)
            for stretch in () if point.is_def else self.stretches.inward(point):
                if stretch.start and stretch.start not in seen:
                    seen.add(stretch.start)
                    pending.append(stretch.start)

    def _add_points(self) -> None:
        for point, uses in self._uses.items():
            self.model.focus(point)
            own = self.stretches.operands.get(point, [])
            for use in uses:
                if point.is_def or use in own[:1]:
                    self._held[point, use] = ZERO if point.is_def else ONE
                else:
                    self._held[point, use] = held = self.program.variable()
                    self._note(use, point.lane, 1 << point.instant, point.usable, held)

    def _note(self, use: Requirement, lane: Lane, instants: Mask, units: Mask, variable: Variable) -> None:
        presence = Presence(OperandAt.of(use), use.offset, lane, instants, units)
        if presence in self.facts:
            either = self.program.variable()
            self.program.at_most([self.facts[presence]], [either])
            self.program.at_most([variable], [either])
            variable = either
        self.facts[presence] = variable

    def _add_stretches(self, budget: Budget) -> None:
        by_segment: dict[Segment, list[Stretch]] = defaultdict(list)
        for point in self._uses:
            for stretch in () if point.is_def else self.stretches.inward(point):
                by_segment[stretch.segments[-1]].append(stretch)
        for segment, stretches in budget.during(by_segment.items()):
            self.model.focus(segment)
            ending = [pair for stretch in stretches for pair in self._add_stretch(stretch)]
            if ending:
                self._add_writes(stretches[0], [each for each, _ in ending], [each for _, each in ending])

    def _add_stretch(self, stretch: Stretch) -> list[tuple[Variable, Variable]]:
        """For each trace that can be written in it, whether it is held at the end, and all the way."""
        program, start, found = self.program, stretch.start, []
        stays = {self.model.across[each].stays for each in stretch.edited} - {ONE}
        own = self.stretches.operands.get(stretch.end, [])
        deferred = self._is_as_well_written_later(stretch)
        for use in self._uses[stretch.end]:
            held = through = self._held[stretch.end, use]
            if stretch.edited and (use in own or not deferred):
                through = program.variable() if start else ZERO
                program.at_most([through], [held])
                found.append((held, through))
            if start:
                for each in stays:
                    program.at_most([through], [each])
                self._note(use, start.lane, stretch.instants, stretch.units, through)
                self._arrivals[start].setdefault(use, []).append(through)
        return found

    def _is_as_well_written_later(self, stretch: Stretch) -> bool:
        """Whether the writes for later uses can all be charged to the next stretch, at the same price."""
        onward = stretch.end.outward
        if len(onward) != 1 or len(stretch.end.inward) != 1 or stretch.start is None or not stretch.edited:
            return False
        same_price = all(
            (each.block, each.edge, each.weight) == (onward[0].block, None, onward[0].weight)
            for each in (onward[0], stretch.edited[0])
        )
        plus, minus = self._charged_writes(stretch)
        return same_price and sorted(plus) == sorted(minus)

    def _charged_writes(self, stretch: Stretch) -> tuple[list[Variable], list[Variable]]:
        """The writes that the rest of the relaxation pays for, as a difference of two sums."""
        plus, minus = [], []
        for segment in stretch.edited:
            counts, held = self.model.writes(segment)
            plus += counts + self.model.unseen_writes.get(segment, [])
            minus += held
        return plus, minus

    def _add_writes(self, stretch: Stretch, held: list[Variable], through: list[Variable]) -> None:
        model, segment = self.model, stretch.edited[0]
        excess = self.program.variable(
            len(held), int((segment.weight or 0) * model.rates(segment.lane).write)
        )
        plus, minus = self._charged_writes(stretch)
        self.program.at_most(held + minus, [*through, *plus, excess])
        if (jump := model.jumps.get((segment.block, segment.edge))) is not None:
            for one, other in zip(held, through):
                self.program.at_most([one], [other, jump])

    def _add_inheritance(self, point: ProgramPoint) -> None:
        """A trace that arrives goes on, unless an operand there or an earlier trace has its unit."""
        program, own, uses = self.program, self.stretches.operands.get(point, []), self._uses[point]
        self.model.focus(point)
        heirs_of: dict[Requirement, list[Variable]] = defaultdict(list)
        for rank, use in enumerate(uses):
            arrivals = self._arrivals[point].get(use, [])
            if use in own:
                sources, arrivals = own[: own.index(use)], [ONE]
            else:
                others = uses[:rank] if len(point.outward) > 1 and not point.is_def else []
                sources = own + [each for each in others if each not in own]
            ways = [self._held[point, use]]
            for source in sources:
                is_only_way = point.is_def and len(arrivals) == 1
                ways.append(heir := arrivals[0] if is_only_way else program.variable())
                self._inherit(use, source, heir, point.bank.modulus)
                if source not in own:
                    program.at_most([heir], [self._held[point, source]])
                elif use not in own:
                    heirs_of[source].append(heir)
            for each in arrivals:
                program.at_most([each], ways)
            program.at_most(ways, arrivals)
        for heirs in heirs_of.values() if len(point.outward) == 1 else ():
            program.at_most(heirs, (), 1)

    def _inherit(self, use: Requirement, source: Requirement, heir: Variable, modulus: int) -> None:
        first, second = OperandAt.of(source), OperandAt.of(use)
        if first == second or not source.units & use.units:
            self.program.at_most([heir])
        else:
            difference = self.difference(first, second, source.offset - use.offset, modulus)
            self.heirs[difference].append(heir)
            self.program.at_most([heir], [self.facts[difference]])
