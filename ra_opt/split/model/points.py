"""The variables that say where each lane is at each program point. `relaxation` adds the segments."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from ra_ir import limits
from ra_ir.function import UNDEFINED, Lane
from ra_ir.machine import Bank, EditKind
from ra_ir.masks import Mask
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.program import ONE, ZERO, Owner, Program, Variable
from ra_opt.split.model.capacity import Capacities
from ra_opt.split.model.contraction import contract
from ra_opt.split.model.duplicates import finer_pools, repeats, useful_copies
from ra_opt.split.model.network import Network, ProgramPoint, Requirement, Segment
from ra_opt.split.model.pools import Pools, partition
from ra_opt.split.model.refinement import Refinement

Rate = int | Fraction


@dataclass(slots=True)
class PointVariables:
    count: dict[Mask, Variable]
    resident: Variable
    stacked: Variable = ZERO
    ample: Variable | None = None
    """Whether the lane is resident or in two slots, so that it can serve several ends with no reload."""


class Rates(NamedTuple):
    """The least that one lane's edits cost, before weighting. Wide moves make these fractions."""

    write: Rate
    fetch: Rate
    """A write into a register when none holds the lane."""
    spill: Rate
    remake: Rate
    """What a constant costs beyond a fetch, where a reload would be cheaper but no slot holds it."""


class PointModel:
    def __init__(self, network: Network, budget: Budget, refinement: Refinement) -> None:
        self.network, self.prices, self.function = network, network.prices, network.function
        self.program = Program()
        self.pools = Pools(network, refinement)
        self._counted = useful_copies(network, refinement)
        self._finer = finer_pools(self._counted, self.pools, refinement)
        self.capacities = Capacities(network, self.pools.counted, self.program, refinement.told_apart)
        self.state: dict[ProgramPoint, PointVariables] = {}
        self.on_stack: dict[tuple[int, int, int], Variable] = {}
        """For each operand that may be on the stack, by block, instruction and position, whether it is."""
        self.taken: dict[tuple[int, int], list[Variable]] = {}
        """For each alternative of an instruction that has several forms, whether it is taken."""
        self._sums: dict[tuple[Variable, ...], Variable] = {}
        self._rates: dict[Lane, Rates] = {}
        self._leaving = self._lanes_that_may_leave()
        self._merged = contract(network, self._kind) if refinement.contracted else {}
        self.add_stack_operands()
        self.add_alternatives()
        for point in budget.during(network.points):
            if (first := self._merged.get(point, point)) is point:
                self.focus(point)
                self.add_point(point)
            self.state[point] = self.state[first]
            for pool, variable in self.state[point].count.items():
                self.capacities.occupy(pool, range(point.instant, point.instant + 1), variable, whole=True)

    def _kind(self, point: ProgramPoint) -> Hashable:
        """What decides which variables a point without operands has."""
        return self.pools.at[point], self._counted.get(point)

    def focus(self, part: ProgramPoint | Segment) -> None:
        """Make `part` the owner of the next variables."""
        if isinstance(part, ProgramPoint):
            self.program.owner = Owner(part.lane, part.block, part.block, part.block)
        else:
            self.program.owner = Owner(part.lane, (part.start or part).block, part.block, part.ends[0].block)

    def _lanes_that_may_leave(self) -> set[Lane]:
        """The webs that can gain by the stack. Any other does as well in a register that nothing counts."""
        network, capacities = self.network, self.capacities
        if self.prices.stack_slots == 0:
            return set()
        neighbours: dict[Lane, set[Lane]] = defaultdict(set)
        pending = set()
        for segment in network.segments:
            if segment.lost or capacities.is_tight(segment.ends[0].bank, segment.instants):
                pending.add(segment.lane)
            for end in segment.ends:
                if end.lane != segment.lane:
                    neighbours[end.lane].add(segment.lane)
                    neighbours[segment.lane].add(end.lane)
        constants = network.liveness.constants
        pending -= constants
        pending |= {lane for lane in constants if self.rates(lane).remake}
        for point in network.points:
            if not point.bank.spillable or point.lane in pending or point.lane == UNDEFINED:
                continue
            rates = self.rates(point.lane)
            pressed = point.lane not in constants and (
                rates.write > rates.spill
                or capacities.is_tight(point.bank, range(point.instant, point.instant + 1))
                or (not point.is_def and all(map(capacities.is_counted, self.pools.at[point])))
            )
            if pressed or any(each.operand.stack_price is not None for each in point.requirements):
                pending.add(point.lane)
        found = set()
        while pending:
            found.add(lane := pending.pop())
            pending |= set() if lane in constants else neighbours[lane] - found
        return {lane for lane in found if self.function.value_of[lane].bank.spillable}

    def rates(self, lane: Lane) -> Rates:
        if lane not in self._rates:
            value = self.function.value_of[lane]
            copy, spill, reload = (
                self._rate(kind, value.bank) for kind in (EditKind.COPY, EditKind.SPILL, EditKind.RELOAD)
            )
            copy = min(copy, self._rate(EditKind.SWAP, value.bank))
            made = self.prices.remat(lane) if value.remat else reload
            fetch = min(reload, made)
            self._rates[lane] = Rates(min(copy, fetch), fetch, spill, made - fetch if value.remat else 0)
        return self._rates[lane]

    def _rate(self, kind: EditKind, bank: Bank) -> Rate:
        """The least price of a move for each lane. A move that the bank lacks has one above the limit."""
        prices = {
            each.written: self.prices.move(kind, bank, each.width) for each in bank.moves if each.kind is kind
        }
        rates = (
            Fraction(price, width) if price % width else price // width for width, price in prices.items()
        )
        return min(rates, default=limits.PRICE + 1)

    def may_use_stack(self, lane: Lane) -> bool:
        return lane in self._leaving

    def may_be_absent(self, lane: Lane) -> bool:
        """Whether the model follows the lane's being in no register."""
        if lane in self.network.liveness.constants:
            rates = self.rates(lane)
            return lane in self._leaving or rates.fetch + rates.remake > rates.write
        return lane in self._leaving

    def add_stack_operands(self) -> None:
        program = self.program
        for number, block in enumerate(self.function.blocks if self.prices.stack_slots != 0 else ()):
            for index, instruction in enumerate(block.instructions):
                if instruction.has_forms:
                    continue
                chosen: dict[int, Variable] = {}
                for position, operand in enumerate(instruction.operands):
                    if operand.stack_price is not None:
                        program.owner = Owner(operand.lanes[0], number, number, number)
                        cost = self.prices.block_weight(number) * self.prices.stack_operand(operand)
                        chosen[position] = self.on_stack[number, index, position] = program.variable(1, cost)
                pairs = [
                    ([chosen.get(position, ZERO)], [chosen.get(operand.tied, ZERO)])
                    for position, operand in enumerate(instruction.operands)
                    if chosen and operand.tied is not None
                ]
                program.owner = Owner(-1, number, number, number)
                forms = {each: program.variable() for each in instruction.stack_sets}
                program.at_most(forms.values(), (), 1)
                for position, variable in chosen.items() if forms else ():
                    pairs.append(([variable], [form for each, form in forms.items() if position in each]))
                for one, other in pairs:
                    program.at_most(one, other)
                    program.at_most(other, one)

    def add_alternatives(self) -> None:
        program = self.program
        for (block, index), ways in self.network.alternatives.items():
            operands = self.function.blocks[block].instructions[index].operands
            # Ties in registers put all the lanes in one web.
            tied = (operands[at].lanes[0] for each in ways if not each.stacked for at, _ in each.ties)
            program.owner = Owner(next(tied, -1), block, block, block)
            taken = [program.variable(1, self.prices.block_weight(block) * each.price) for each in ways]
            self.taken[block, index] = taken
            program.at_most(taken, [ONE])
            program.at_most([ONE], taken)
            for position in range(len(operands)):
                stacked = (variable for variable, each in zip(taken, ways) if position in each.stacked)
                self.on_stack[block, index, position] = self._any(tuple(stacked))

    def _any(self, exclusive: tuple[Variable, ...]) -> Variable:
        """The sum of some alternatives of one instruction."""
        if len(exclusive) < 2:
            return exclusive[0] if exclusive else ZERO
        if exclusive not in self._sums:
            self._sums[exclusive] = total = self.program.variable()
            self.program.at_most([total], exclusive)
            self.program.at_most(exclusive, [total])
        return self._sums[exclusive]

    def tied(self, segment: Segment, end: ProgramPoint, on_stack: bool) -> list[Variable]:
        """The alternatives in which an optional end has a register of the segment's lane, or a slot."""
        own = end.requirements[0]
        ways, taken = self.network.alternatives[own.block, own.index], self.taken[own.block, own.index]
        return [taken[at] for at in segment.optional[end] if (own.position in ways[at].stacked) == on_stack]

    def slots_arriving(self, segment: Segment, end: ProgramPoint) -> list[Variable]:
        """How many of the slots at one of a segment's ends it has to fill, as a sum."""
        return self.tied(segment, end, True) if end in segment.optional else [self.state[end].stacked]

    def operand_on_stack(self, requirement: Requirement) -> Variable:
        return self.on_stack.get((requirement.block, requirement.index, requirement.position), ZERO)

    def add_point(self, point: ProgramPoint) -> None:
        program, lane, pools = self.program, point.lane, self.pools.at[point]
        counted = point in self._counted and not point.is_def
        constant, absent = lane in self.network.liveness.constants, self.may_be_absent(lane)
        in_register = any(self.operand_on_stack(each) == ZERO for each in point.requirements)
        if in_register or not (absent or constant or point.requirements):
            resident = ONE
        else:
            resident = program.variable() if absent or not constant or len(pools) == 1 else ZERO
        if len(pools) == 1 and not counted:
            count = {pools[0]: resident}
        else:
            count = {pool: program.variable(self._most(point, pool) if counted else 1) for pool in pools}
            program.at_most([resident], count.values())
        state = self.state[point] = PointVariables(count, resident)
        if point.is_def:
            state.stacked = self.operand_on_stack(point.requirements[0])
            program.at_most([*count.values(), state.stacked], (), 1)
            program.at_most((), [resident, state.stacked], -1)
        elif lane in self._leaving and not self._follows_in_block(point):
            state.stacked = program.variable(self._counted[point] if counted else 1)
            if not constant:
                program.at_most((), [resident, state.stacked], -1)
                if resident != ONE and program.upper[state.stacked] > 1:
                    state.ample = program.variable()
                    program.at_most([state.ample], [resident, resident, state.stacked], -1)

    def _most(self, point: ProgramPoint, pool: Mask) -> int:
        useful, parts = self._counted[point], len(partition(pool, tuple(sorted(self._finer.get(point, ())))))
        return min(useful * parts, pool.bit_count() + (0 if self.capacities.is_counted(pool) else useful))

    def _follows_in_block(self, point: ProgramPoint) -> bool:
        """Whether any spill before `point` could as well come earlier in its block, at the same price."""
        if point.is_def or len(point.inward) != 1 or point.instant == self.network.entry[point.block]:
            return False
        if point in self._merged:
            return False
        start = point.inward[0].start
        if start is None or start in self._counted or point.lane in self.network.liveness.constants:
            return False
        return (
            start.block == point.block
            and not start.is_def
            and start.instant != self.network.entry[start.block]
        )

    def add_requirements(self, point: ProgramPoint) -> None:
        state = self.state[point]
        if point in self._counted and (copies := min(repeats(point), self._counted[point])) > 1:
            self.program.at_most((), state.count.values(), -copies)
        for requirement in point.requirements:
            for units in sorted(requirement.narrower):
                site = requirement.block, requirement.index
                masks = (each.units[requirement.position] for each in self.network.alternatives[site])
                confined = [taken for taken, own in zip(self.taken[site], masks) if own and not own & ~units]
                self.program.at_most(confined, [count for pool, count in state.count.items() if pool & units])
        for requirement in () if point.is_def else point.requirements:
            on_stack = self.operand_on_stack(requirement)
            suitable = [variable for pool, variable in state.count.items() if pool & requirement.units]
            if len(suitable) < len(state.count) or not suitable:
                self.program.at_most((), [*suitable, on_stack], -1)
            self.program.at_most((), [state.resident, on_stack], -1)
            self.program.at_most([on_stack], [state.stacked])
