"""The relaxation whose optimum bounds the `split` space.

Variables, for each program point: how many registers of each pool hold the lane (`count`), whether any does
(`resident`), and how many slots do (`stacked`). For each segment: how many registers of each pool hold the
lane all the way to each end (`holds`), whether it is in some register all the way (`stays`), and how often it
is spilled (`spills`).

Objective: each register that holds the lane at a segment's end, but not all the way, was written in the
segment, and costs a copy. If the lane does not stay, one such write was a reload, and costs the difference
more. Spills, jumps on split edges, operands on the stack and callee-saved registers have their prices. So do
a forced detour through another register, a fetch only to spill, and making a constant that no slot holds.

Why it is a bound: read any legal allocation off at the points and segments. What you read satisfies every
constraint here, and the objective counts each of its edits at most once, at no more than its price. What is
relaxed: registers of one pool have no names; a lane that stays may move at any time within its segment;
scratch registers and cycles are free; and only `adjacency` knows that the lanes of a range are adjacent.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ra_ir.function import UNDEFINED
from ra_ir.masks import Mask
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.program import ONE, ZERO, Owner, Variable
from ra_opt.split.model.frame import FrameModel
from ra_opt.split.model.network import Network, ProgramPoint, Requirement, Segment
from ra_opt.split.model.points import PointModel, PointVariables
from ra_opt.split.model.refinement import Refinement


class Hold(NamedTuple):
    end: ProgramPoint
    source: Mask
    target: Mask
    copies: Variable


@dataclass(slots=True)
class SegmentVariables:
    holds: list[Hold]
    stays: Variable = ONE
    spills: Variable = ZERO
    occupied: Sequence[Variable] = ()
    """How many registers of its bank are counted between the points."""


class Relaxation(PointModel):
    def __init__(self, network: Network, budget: Budget, refinement: Refinement) -> None:
        super().__init__(network, budget, refinement)
        self.across: dict[Segment, SegmentVariables] = {}
        self._remade: dict[Segment, Variable] = {}
        self.reloads: dict[Segment, tuple[list[Variable], list[Variable]]] = defaultdict(lambda: ([], []))
        """How many reloads or rematerialisations a segment pays for, as a difference of two sums."""
        self.unseen_writes: dict[Segment, list[Variable]] = defaultdict(list)
        """The writes that a segment pays for, though they leave the lane in no register at its ends."""
        self.jumps: dict[tuple[int, int | None], Variable] = {}
        self._tied: dict[tuple[ProgramPoint, Mask], list[Variable]] = defaultdict(list)
        """For a pool of an optional end, the holds that may bring its register."""
        for segment in budget.during(network.segments):
            if self._is_contracted(segment):
                self.add_contracted_segment(segment)
            else:
                self.focus(segment)
                self.add_segment(segment)
        for point in network.points:
            self.add_requirements(point)
        for (end, pool), held in self._tied.items():
            self.program.at_most(held, [self.state[end].count[pool]])
        for point, use in self.capacities.late_uses:
            self.add_late_use(point, use)
        self.capacities.add_rows(budget)
        if self.capacities.frame:
            self.keep_slots_in_frame(self.capacities.frame)

    def keep_slots_in_frame(self, frame: FrameModel) -> None:
        """Where the frame has no slots, nothing is spilled, reloaded or used from the stack."""
        program, constants = self.program, self.network.liveness.constants

        def rule_out(variable: Variable, absent: list[Variable]) -> None:
            if absent and (most := program.upper[variable]):
                program.at_most([variable, *absent * most], (), most)

        for segment, across in self.across.items():
            if segment.lane in self._leaving and (absent := frame.slotless(segment.block)):
                rule_out(across.spills, absent)
                if segment.lane not in constants:
                    program.at_most(absent, [across.stays])
                elif segment.start:
                    rule_out(self.state[segment.start].stacked, absent)
        for (block, index, position), on_stack in self.on_stack.items():
            operand = self.function.blocks[block].instructions[index].operands[position]
            if operand.is_def or max(operand.lanes) != UNDEFINED:
                rule_out(on_stack, frame.slotless(block))

    def _is_contracted(self, segment: Segment) -> bool:
        if segment.start not in self._merged or segment.lost or len(segment.ends) > 1:
            return False
        return self._merged[segment.start] is self._merged.get(segment.ends[0])

    def add_contracted_segment(self, segment: Segment) -> None:
        state = self.state[end := segment.ends[0]]
        holds = [Hold(end, pool, pool, count) for pool, count in state.count.items()]
        stays = state.resident if self.may_be_absent(segment.lane) else ONE
        across = self.across[segment] = SegmentVariables(holds, stays)
        self.add_occupancy(segment, across, list(state.count.values()))

    def add_segment(self, segment: Segment) -> None:
        if self._follows_in_block(segment.ends[0]) and segment.start:
            self.state[segment.ends[0]].stacked = self.state[segment.start].stacked
        fixed = segment.weight is None or not segment.ends[0].bank.copyable
        across = self.across[segment] = SegmentVariables(self.add_holds(segment, fixed))
        if fixed:
            self.add_fixed_segment(segment)
            self.add_supply(segment)
            self.add_occupancy(segment, across, whole=[hold.copies for hold in across.holds])
            return
        assert segment.weight is not None
        fetches = self.add_fetches(segment, across) if self.may_be_absent(segment.lane) else []
        plus, minus = map(list, self.reloads[segment]) if fetches else ([], [])
        if segment.lane in self._leaving:
            self.add_spills(segment, across, fetches)
            self.add_supply(segment)
        elif segment.lost and segment.lane not in self.network.liveness.constants:
            self.program.at_most([ONE], self.survivors(segment))
        if fetches:
            self.add_remake(segment, plus, minus, across.spills)
        self.add_detour(segment, across)
        self.add_occupancy(segment, across, self._registers_needed(segment, across))
        if (edge := self.network.jump_of(segment)) is not None:
            self.add_jump(segment, edge, across)

    def add_holds(self, segment: Segment, fixed: bool) -> list[Hold]:
        program, holds = self.program, []
        price = 0 if fixed else int((segment.weight or 0) * self.rates(segment.lane).write)
        before = self.state[segment.start].count if segment.start else {}
        for end in segment.ends:
            if end in segment.optional:
                holds += self.add_optional_holds(segment, end, before)
                continue
            for target, after in self.state[end].count.items():
                sources = [source for source in before if source & target & ~segment.lost]
                if len(sources) == 1 and (fixed or self._undisturbed(segment, sources[0], after)):
                    holds.append(Hold(end, sources[0], target, after))
                    continue
                parts = [
                    Hold(
                        end,
                        each,
                        target,
                        program.variable(min(program.upper[before[each]], program.upper[after])),
                    )
                    for each in sources
                ]
                program.charge(price, [after], [hold.copies for hold in parts])
                if fixed:
                    program.at_most([after], [hold.copies for hold in parts])
                holds += parts
        exact = segment.start is None or segment.start.is_def or segment.start in self._counted
        for source, variable in before.items():
            taken = [hold.copies for hold in holds if hold.source == source]
            # A count that stops at 1 may stand for a copy in each of the pools that the end tells apart.
            for together in [taken] if exact else [[each] for each in taken]:
                program.at_most(together, [variable])
        return holds

    def add_optional_holds(
        self, segment: Segment, end: ProgramPoint, before: dict[Mask, Variable]
    ) -> list[Hold]:
        """A def takes a register of the segment's lane if the alternative that is taken ties it so."""
        tied = self.tied(segment, end, on_stack=False)
        ways = [(source, target) for target in self.state[end].count for source in before if source & target]
        if len(ways) == 1 == len(tied):
            held = tied
        else:
            held = [self.program.variable() for _ in ways if tied]
            self.program.at_most(held, tied)
            self.program.at_most(tied, held)
        for (_, target), variable in zip(ways, held):
            self._tied[end, target].append(variable)
        return [Hold(end, source, target, variable) for (source, target), variable in zip(ways, held)]

    def _undisturbed(self, segment: Segment, source: Mask, after: Variable) -> bool:
        """Whether the lane is surely in this pool at the start, and nothing can gain by its leaving."""
        return (
            segment.start is not None
            and self.state[segment.start].count[source] == ONE
            and len(segment.ends) == 1 == len(self.state[segment.ends[0]].count)
            and segment.ends[0] not in self._counted
            and not self.capacities.is_counted(source & segment.ends[0].usable)
            and not self.capacities.is_tight(segment.start.bank, segment.instants)
        )

    def writes(self, segment: Segment, within: Mask = -1) -> tuple[list[Variable], list[Variable]]:
        """How many registers of the pools that meet `within` are written, as a difference of two sums."""
        counts = [
            each for end in segment.ends for pool, each in self.state[end].count.items() if pool & within
        ]
        return counts, [hold.copies for hold in self.across[segment].holds if hold.target & within]

    def survivors(self, segment: Segment) -> list[Variable]:
        before = self.state[segment.start].count if segment.start else {}
        return [variable for pool, variable in before.items() if pool & ~segment.lost]

    def add_fixed_segment(self, segment: Segment) -> None:
        before = self.state[segment.start] if segment.start else PointVariables({}, ZERO)
        slots = [each for end in segment.ends for each in self.slots_arriving(segment, end)]
        self.program.at_most(slots, [before.stacked])
        for end in segment.ends if self.may_be_absent(segment.lane) else ():
            resident = (
                self.tied(segment, end, False) if end in segment.optional else [self.state[end].resident]
            )
            self.program.at_most(resident, [before.resident])

    def add_fetches(self, segment: Segment, across: SegmentVariables) -> list[Variable]:
        """Price the first write of a lane that does not stay. Return what says that an end is resident."""
        assert segment.weight is not None
        program, rates = self.program, self.rates(segment.lane)
        resident = [self.state[end].resident for end in segment.ends]
        counts, held = self.writes(segment)
        if segment.start is None:
            across.stays = ZERO
        elif len(held) == 1 and counts == resident and not self.capacities.is_counted(across.holds[0].target):
            across.stays = held[0]  # Within its one pool, the lane has no reason to move.
            if list(self.state[segment.start].count.values()) != [self.state[segment.start].resident]:
                program.at_most(held, [self.state[segment.start].resident])
        else:
            across.stays = program.variable()
            program.at_most([across.stays], [self.state[segment.start].resident])
            if segment.lost:
                program.at_most([across.stays], self.survivors(segment))
        surcharge = int(segment.weight * rates.fetch) - int(segment.weight * rates.write)
        if len(resident) == 1:
            plus, minus = resident, [across.stays]
        else:
            plus, minus = [program.variable()], []
            for each in resident:
                program.at_most([each], [*plus, across.stays])
        program.charge(surcharge, plus, minus)
        self.reloads[segment] = list(plus), minus
        program.at_most(plus + held, minus + counts)
        return resident

    def add_remake(
        self, segment: Segment, plus: list[Variable], minus: list[Variable], spills: Variable = ZERO
    ) -> None:
        """Where `plus - minus` fetches an expensive constant from no slot, it pays the rest of its price.

        The slot may also be one that the segment's own `spills` fill from a register at its start.
        """
        if price := int((segment.weight or 0) * self.rates(segment.lane).remake):
            if segment not in self._remade:
                self._remade[segment] = self.program.variable(1, price)
            before = self.state[segment.start] if segment.start else PointVariables({}, ZERO)
            for needed in (ZERO,) if spills == ZERO else (spills, before.resident):
                self.program.at_most(plus, [*minus, before.stacked, self._remade[segment], needed])

    def add_spills(self, segment: Segment, across: SegmentVariables, resident: list[Variable]) -> None:
        assert segment.weight is not None
        program, rates = self.program, self.rates(segment.lane)
        before = self.state[segment.start] if segment.start else PointVariables({}, ZERO)
        after = [self.state[end].stacked for end in segment.ends]
        constant = segment.lane in self.network.liveness.constants
        several = (segment.start or segment.ends[0]) in self._counted or len(after) > 1
        if after != [before.stacked]:
            most = max(1, sum(program.upper[each] for each in after)) if several else 1
            across.spills = program.variable(most, int(segment.weight * rates.spill))
            program.at_most(after, [before.stacked, across.spills])
            if (
                not (several or constant)
                and segment.ends[0].instant != self.network.entry[segment.ends[0].block]
            ):
                program.at_most([before.stacked, across.spills], after)
        if not constant:
            program.at_most([ONE], [before.stacked, across.spills, across.stays])
            if segment.lost:
                program.at_most([ONE], [before.stacked, *self.survivors(segment)])
        if across.spills != ZERO and (several or constant):
            # A spill needs the lane in a register, if only for a moment.
            borrowed = program.variable(1, int(segment.weight * rates.fetch))
            self.reloads[segment][0].append(borrowed)
            self.unseen_writes[segment].append(borrowed)
            self.add_remake(segment, [borrowed], [])
            sources = [before.resident, borrowed, *resident]
            program.only_if([across.spills], [], sources)
            others = [
                each
                for end, each in zip(segment.ends, resident)
                if not (constant and end.lane == segment.lane)
            ]
            if others and (constant or len(after) > 1):
                program.at_most([ONE] * len(others), [*others, before.stacked, *sources * len(others)])

    def add_supply(self, segment: Segment) -> None:
        """A lane that is in just one slot needs a reload before it can be in a register or in two places.

        Integer solutions meet this anyway. Without it, the LP fills many slots from a sliver of a register.
        """
        if segment.start is None or (before := self.state[segment.start].ample) is None:
            return
        plus, minus = self.reloads[segment]
        ends = [self.state[end] for end in segment.ends if end not in segment.optional]
        for end in ends[:1]:
            needed = ONE if len(ends) > 1 else end.resident if end.ample is None else end.ample
            self.program.at_most([needed, *minus], [before, *plus])
        for point in segment.optional if ends else ():
            self.program.at_most(
                [*self.tied(segment, point, False), *self.tied(segment, point, True)], [before]
            )

    def add_detour(self, segment: Segment, across: SegmentVariables) -> None:
        """A lane that must leave one fixed register before the next is free goes through a third."""
        start, end, network = segment.start, segment.ends[0], self.network
        if start is None or len(segment.ends) > 1 or segment.lane in network.liveness.constants:
            return
        before, after, detour = self.state[start].count, self.state[end].count, None
        for target, count in after.items():
            if taken := network.taken_at(target, segment.instants):
                until = range(segment.instants.start, taken[-1] + 1)
                direct = [each for pool, each in before.items() if not network.taken_at(pool, until)]
                if len(direct) < len(before):
                    price = int((segment.weight or 0) * self.rates(segment.lane).write)
                    if detour is None:
                        self.unseen_writes[segment].append(detour := self.program.variable(1, price))
                    others = [each for pool, each in after.items() if pool != target]
                    self.program.at_most([across.stays, count], [ONE, detour, *direct, *others])

    def _registers_needed(self, segment: Segment, across: SegmentVariables) -> list[Variable]:
        """How many registers the lane takes between the points, where that is counted."""
        held = [hold.copies for hold in across.holds]
        if not self.capacities.is_tight(segment.ends[0].bank, segment.instants):
            return []
        if not self.may_be_absent(segment.lane) and segment.lane in self.network.liveness.constants:
            return held
        if across.stays in held or across.stays == ZERO:
            return held
        if sum(self.program.upper[each] for each in held) <= 1:
            self.program.at_most(held, [across.stays])
            return [across.stays]
        needed = self.program.variable(sum(self.program.upper[each] for each in held))
        self.program.at_most(held, [needed])
        self.program.at_most([across.stays], [needed])
        return [needed]

    def add_occupancy(self, segment: Segment, across: SegmentVariables, whole: list[Variable]) -> None:
        if segment.instants:
            across.occupied = whole
            for hold in across.holds:
                self.capacities.occupy(hold.source & hold.target, segment.instants, hold.copies, whole=False)
            for variable in whole:
                self.capacities.occupy_bank(segment.ends[0].bank, segment.instants, variable)

    def add_late_use(self, point: ProgramPoint, use: Requirement) -> None:
        """Its register is counted where the defs are written, unless the lane is counted there anyway."""
        written = range(point.instant + 1, point.instant + 2)
        if self.capacities.is_tight(point.bank, written):
            counted = [self.operand_on_stack(use)]
            for segment in point.outward:
                counted += self.across[segment].occupied if written.start in segment.instants else ()
                for end in segment.ends:
                    if end.instant == written.start and not end.is_def:
                        counted += self.state[end].count.values()
            self.focus(point)
            taken = ONE if counted == [ZERO] else self.program.variable()
            self.program.at_most([ONE], [taken, *counted])
            self.capacities.occupy_bank(point.bank, written, taken)

    def add_jump(self, segment: Segment, edge: int, across: SegmentVariables) -> None:
        program = self.program
        if (segment.block, edge) not in self.jumps:
            program.owner = Owner(-1, segment.block, segment.block, segment.ends[0].block)
            self.jumps[segment.block, edge] = program.variable(1, self.prices.jump_cost(segment.block, edge))
        jump = self.jumps[segment.block, edge]
        program.only_if([across.spills], [], [jump])
        for end in segment.ends:
            state, holds = self.state[end], [hold for hold in across.holds if hold.end is end]
            for pool, count in state.count.items():
                held = [hold.copies for hold in holds if hold.target == pool]
                program.only_if([count], held, [jump])
                if program.upper[count] > 1 and len(state.count) > 1:
                    others = [each for each in state.count.values() if each != count]
                    program.at_most([state.resident], [*others, *held, jump])
            if list(state.count.values()) != [state.resident]:
                program.at_most([state.resident], [*(hold.copies for hold in holds), jump])
            if (
                program.upper[across.spills] > 1
                and segment.start
                and end.lane not in self.network.liveness.constants
            ):
                program.at_most([ONE], [state.resident, self.state[segment.start].stacked, jump])
