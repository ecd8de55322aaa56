"""The relaxation whose optimum bounds the `split` space.

Variables, for each station: how many registers of each pool hold the lane (`count`), whether any does
(`resident`), and how many slots do (`stacked`). For each link: how many registers of each pool hold the lane
all the way to each end (`holds`), whether it is in some register all the way (`stays`), and how often it is
spilled (`spills`).

Objective: each register that holds the lane at a link's end, but not all the way, was written in the link,
and costs a copy. If the lane does not stay, one such write was a reload, and costs the difference more.
Spills, jumps on split edges, operands on the stack and callee-saved registers have their prices.

Why it is a bound: read any legal allocation off at the stations and links. What you read satisfies every
constraint here, and the objective counts each of its edits at most once, at no more than its price. What is
relaxed: registers of one pool have no names; a lane that stays may move at any time within its link; scratch
registers and cycles are free; and the lanes of a range need not be adjacent.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ra_ir.function import UNDEFINED, Lane
from ra_ir.machine import EditKind
from ra_opt.cpsat.split.capacity import Capacities
from ra_opt.cpsat.split.duplicates import useful_copies
from ra_opt.cpsat.split.network import Demand, Link, Mask, Network, Station
from ra_opt.cpsat.split.pools import Pools
from ra_opt.cpsat.split.program import ONE, ZERO, Owner, Program, Variable
from ra_opt.search import Budget


@dataclass(slots=True)
class State:
    count: dict[Mask, Variable]
    resident: Variable
    stacked: Variable = ZERO


class Hold(NamedTuple):
    end: Station
    source: Mask
    target: Mask
    copies: Variable


@dataclass(slots=True)
class Passage:
    holds: list[Hold]
    stays: Variable = ONE
    spills: Variable = ZERO


class Rates(NamedTuple):
    """The least that one lane's edits cost, before weighting. Wide moves make these fractions."""

    write: float
    fetch: float
    """A write into a register when none holds the lane."""
    spill: float


class Relaxation:
    def __init__(self, network: Network, budget: Budget, traces: Iterable[Collection[Lane]] = ()) -> None:
        """`traces` are the lanes of each trace that will be added."""
        self.network, self.prices, self.function = network, network.prices, network.function
        self.program = Program()
        self.pools = Pools(network)
        self.capacities = Capacities(network, self.pools.counted, self.program)
        self.state: dict[Station, State] = {}
        self.passage: dict[Link, Passage] = {}
        self.on_stack: dict[tuple[int, int, int], Variable] = {}
        """For each operand that may be on the stack, by block, instruction and position, whether it is."""
        self._jumps: dict[tuple[int, int], Variable] = {}
        self._rates: dict[Lane, Rates] = {}
        self._counted = useful_copies(network, traces)
        self._leaving = self._lanes_that_may_leave()
        self.add_stack_operands()
        for station in budget.during(network.stations):
            self.focus(station)
            self.add_station(station)
        for link in budget.during(network.links):
            self.focus(link)
            self.add_link(link)
        for station in network.stations:
            self.add_demands(station)
        self.capacities.add_rows(budget)

    def focus(self, part: Station | Link) -> None:
        """Make `part` the owner of the next variables."""
        if isinstance(part, Station):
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
        for link in network.links:
            if link.lost or capacities.is_tight(link.ends[0].bank, link.points):
                pending.add(link.lane)
            for end in link.ends:
                if end.lane != link.lane:
                    neighbours[end.lane].add(link.lane)
                    neighbours[link.lane].add(end.lane)
        constants = network.liveness.constants
        pending -= constants
        for station in network.stations:
            if not station.bank.spillable or station.lane in pending or station.lane == UNDEFINED:
                continue
            rates = self.rates(station.lane)
            pressed = station.lane not in constants and (
                rates.write > rates.spill
                or capacities.is_tight(station.bank, range(station.point, station.point + 1))
                or (not station.is_def and all(map(capacities.is_counted, self.pools.at[station])))
            )
            if pressed or any(each.operand.stack_price is not None for each in station.demands):
                pending.add(station.lane)
        found = set()
        while pending:
            found.add(lane := pending.pop())
            pending |= set() if lane in constants else neighbours[lane] - found
        return {lane for lane in found if self.function.value_of[lane].bank.spillable}

    def rates(self, lane: Lane) -> Rates:
        if lane not in self._rates:
            value = self.function.value_of[lane]
            copy, spill, reload = (
                min(
                    (self.prices.move(kind, value.bank, move.width) / move.width for move in value.bank.moves
                     if move.kind is kind),
                    default=float("inf"),
                )
                for kind in (EditKind.COPY, EditKind.SPILL, EditKind.RELOAD)
            )  # fmt: skip
            fetch = min(reload, self.prices.remat(lane)) if value.remat else reload
            self._rates[lane] = Rates(min(copy, fetch), fetch, spill)
        return self._rates[lane]

    def may_be_absent(self, lane: Lane) -> bool:
        """Whether the model follows the lane's being in no register."""
        if lane in self.network.liveness.constants:
            return lane in self._leaving or self.rates(lane).fetch > self.rates(lane).write
        return lane in self._leaving

    def add_stack_operands(self) -> None:
        program = self.program
        for number, block in enumerate(self.function.blocks if self.prices.stack_slots != 0 else ()):
            for index, instruction in enumerate(block.instructions):
                chosen: dict[int, Variable] = {}
                program.owner = Owner(-1, number, number, number)
                for position, operand in enumerate(instruction.operands):
                    if operand.stack_price is not None:
                        cost = self.prices.block_weight(number) * self.prices.stack_operand(operand)
                        chosen[position] = self.on_stack[number, index, position] = program.variable(1, cost)
                pairs = [
                    ([chosen.get(position, ZERO)], [chosen.get(operand.tied, ZERO)])
                    for position, operand in enumerate(instruction.operands)
                    if chosen and operand.tied is not None
                ]
                forms = {each: program.variable() for each in instruction.stack_sets}
                program.at_most(forms.values(), (), 1)
                for position, variable in chosen.items() if forms else ():
                    pairs.append(([variable], [form for each, form in forms.items() if position in each]))
                for one, other in pairs:
                    program.at_most(one, other)
                    program.at_most(other, one)

    def operand_on_stack(self, demand: Demand) -> Variable:
        return self.on_stack.get((demand.block, demand.index, demand.position), ZERO)

    def add_station(self, station: Station) -> None:
        program, lane, pools = self.program, station.lane, self.pools.at[station]
        counted = station in self._counted and not station.is_def
        constant, absent = lane in self.network.liveness.constants, self.may_be_absent(lane)
        in_register = any(self.operand_on_stack(each) == ZERO for each in station.demands)
        if in_register or not (absent or constant or station.demands):
            resident = ONE
        else:
            resident = program.variable() if absent or not constant or len(pools) == 1 else ZERO
        if len(pools) == 1 and not counted:
            count = {pools[0]: resident}
        else:
            count = {pool: program.variable(self._most(station, pool) if counted else 1) for pool in pools}
            program.at_most([resident], count.values())
        state = self.state[station] = State(count, resident)
        for pool, variable in count.items():
            self.capacities.occupy(pool, range(station.point, station.point + 1), variable, whole=True)
        if station.is_def:
            state.stacked = self.operand_on_stack(station.demands[0])
            program.at_most([*count.values(), state.stacked], (), 1)
            program.at_most((), [resident, state.stacked], -1)
        elif lane in self._leaving and not self._follows_in_block(station):
            state.stacked = program.variable(self._counted[station] if counted else 1)
            if not constant:
                program.at_most((), [resident, state.stacked], -1)

    def _most(self, station: Station, pool: Mask) -> int:
        useful = self._counted[station]
        return min(useful, pool.bit_count()) if self.capacities.is_counted(pool) else useful

    def _follows_in_block(self, station: Station) -> bool:
        """Whether any spill before `station` could as well come earlier in its block, at the same price."""
        if station.is_def or len(station.inward) != 1 or station.point == self.network.entry[station.block]:
            return False
        start = station.inward[0].start
        if start is None or start in self._counted or station.lane in self.network.liveness.constants:
            return False
        return (
            start.block == station.block
            and not start.is_def
            and start.point != self.network.entry[start.block]
        )

    def add_demands(self, station: Station) -> None:
        state = self.state[station]
        for demand in () if station.is_def else station.demands:
            on_stack = self.operand_on_stack(demand)
            suitable = [variable for pool, variable in state.count.items() if pool & demand.units]
            if len(suitable) < len(state.count) or not suitable:
                self.program.at_most((), [*suitable, on_stack], -1)
            self.program.at_most((), [state.resident, on_stack], -1)
            self.program.at_most([on_stack], [state.stacked])

    def add_link(self, link: Link) -> None:
        if self._follows_in_block(link.ends[0]) and link.start:
            self.state[link.ends[0]].stacked = self.state[link.start].stacked
        fixed = link.weight is None or not link.ends[0].bank.copyable
        passage = self.passage[link] = Passage(self.add_holds(link, fixed))
        if fixed:
            self.add_fixed_link(link)
            self.add_occupancy(link, passage, whole=[hold.copies for hold in passage.holds])
            return
        assert link.weight is not None
        fetches = self.add_fetches(link, passage) if self.may_be_absent(link.lane) else []
        if link.lane in self._leaving:
            self.add_spills(link, passage, fetches)
        elif link.lost and link.lane not in self.network.liveness.constants:
            self.program.at_most([ONE], self.survivors(link))
        self.add_occupancy(link, passage, self._registers_needed(link, passage))
        if link.edge is not None and self.prices.jump_cost(link.block, link.edge):
            self.add_jump(link, link.edge, passage)

    def add_holds(self, link: Link, fixed: bool) -> list[Hold]:
        program, holds = self.program, []
        price = 0 if fixed else int((link.weight or 0) * self.rates(link.lane).write)
        before = self.state[link.start].count if link.start else {}
        for end in link.ends:
            for target, after in self.state[end].count.items():
                sources = [source for source in before if source & target & ~link.lost]
                if len(sources) == 1 and (fixed or self._undisturbed(link, sources[0], after)):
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
        for source, variable in before.items():
            program.at_most([hold.copies for hold in holds if hold.source == source], [variable])
        return holds

    def _undisturbed(self, link: Link, source: Mask, after: Variable) -> bool:
        """Whether the lane is surely in this pool at the start, and nothing can gain by its leaving."""
        return (
            link.start is not None
            and self.state[link.start].count[source] == ONE
            and len(link.ends) == 1 == len(self.state[link.ends[0]].count)
            and link.ends[0] not in self._counted
            and not self.capacities.is_counted(source & link.ends[0].usable)
            and not self.capacities.is_tight(link.start.bank, link.points)
        )

    def writes(self, link: Link, within: Mask = -1) -> tuple[list[Variable], list[Variable]]:
        """How many registers of the pools that meet `within` are written, as a difference of two sums."""
        counts = [each for end in link.ends for pool, each in self.state[end].count.items() if pool & within]
        return counts, [hold.copies for hold in self.passage[link].holds if hold.target & within]

    def survivors(self, link: Link) -> list[Variable]:
        before = self.state[link.start].count if link.start else {}
        return [variable for pool, variable in before.items() if pool & ~link.lost]

    def add_fixed_link(self, link: Link) -> None:
        before = self.state[link.start] if link.start else State({}, ZERO)
        after = [self.state[end] for end in link.ends]
        self.program.at_most([state.stacked for state in after], [before.stacked])
        for state in after if self.may_be_absent(link.lane) else ():
            self.program.at_most([state.resident], [before.resident])

    def add_fetches(self, link: Link, passage: Passage) -> list[Variable]:
        """Price the first write of a lane that does not stay. Return what says that an end is resident."""
        assert link.weight is not None
        program, rates = self.program, self.rates(link.lane)
        resident = [self.state[end].resident for end in link.ends]
        counts, held = self.writes(link)
        if link.start is None:
            passage.stays = ZERO
        elif (
            len(held) == 1 and counts == resident and not self.capacities.is_counted(passage.holds[0].target)
        ):
            passage.stays = held[0]  # Within its one pool, the lane has no reason to move.
            if list(self.state[link.start].count.values()) != [self.state[link.start].resident]:
                program.at_most(held, [self.state[link.start].resident])
        else:
            passage.stays = program.variable()
            program.at_most([passage.stays], [self.state[link.start].resident])
            if link.lost:
                program.at_most([passage.stays], self.survivors(link))
        surcharge = int(link.weight * rates.fetch) - int(link.weight * rates.write)
        if len(resident) == 1:
            plus, minus = resident, [passage.stays]
        else:
            plus, minus = [program.variable()], []
            for each in resident:
                program.at_most([each], [*plus, passage.stays])
        program.charge(surcharge, plus, minus)
        program.at_most(plus + held, minus + counts)
        return resident

    def add_spills(self, link: Link, passage: Passage, resident: list[Variable]) -> None:
        assert link.weight is not None
        program, rates = self.program, self.rates(link.lane)
        before = self.state[link.start] if link.start else State({}, ZERO)
        after = [self.state[end].stacked for end in link.ends]
        constant = link.lane in self.network.liveness.constants
        several = link.start in self._counted or len(after) > 1
        if after != [before.stacked]:
            most = max(1, sum(program.upper[each] for each in after)) if several else 1
            passage.spills = program.variable(most, int(link.weight * rates.spill))
            program.at_most(after, [before.stacked, passage.spills])
            if not (several or constant) and link.ends[0].point != self.network.entry[link.ends[0].block]:
                program.at_most([before.stacked, passage.spills], after)
        if not constant:
            program.at_most([ONE], [before.stacked, passage.spills, passage.stays])
            if link.lost:
                program.at_most([ONE], [before.stacked, *self.survivors(link)])
        if passage.spills != ZERO and (several or constant):
            # A spill needs the lane in a register, if only for a moment.
            borrowed = program.variable(1, int(link.weight * rates.fetch))
            sources = [before.resident, borrowed, *resident]
            program.only_if([passage.spills], [], sources)
            others = [
                each for end, each in zip(link.ends, resident) if not (constant and end.lane == link.lane)
            ]
            if others and (constant or len(after) > 1):
                program.at_most([ONE] * len(others), [*others, before.stacked, *sources * len(others)])

    def _registers_needed(self, link: Link, passage: Passage) -> list[Variable]:
        """How many registers the lane takes between the stations, where that is counted."""
        held = [hold.copies for hold in passage.holds]
        if not self.capacities.is_tight(link.ends[0].bank, link.points):
            return []
        if not self.may_be_absent(link.lane) and link.lane in self.network.liveness.constants:
            return held
        if passage.stays in held or passage.stays == ZERO:
            return held
        if sum(self.program.upper[each] for each in held) <= 1:
            return [passage.stays]
        needed = self.program.variable(sum(self.program.upper[each] for each in held))
        self.program.at_most(held, [needed])
        self.program.at_most([passage.stays], [needed])
        return [needed]

    def add_occupancy(self, link: Link, passage: Passage, whole: Iterable[Variable]) -> None:
        if link.points:
            for hold in passage.holds:
                self.capacities.occupy(hold.source & hold.target, link.points, hold.copies, whole=False)
            for variable in whole:
                self.capacities.occupy_bank(link.ends[0].bank, link.points, variable)

    def add_jump(self, link: Link, edge: int, passage: Passage) -> None:
        program = self.program
        if (link.block, edge) not in self._jumps:
            program.owner = Owner(-1, link.block, link.block, link.ends[0].block)
            self._jumps[link.block, edge] = program.variable(1, self.prices.jump_cost(link.block, edge))
        jump = self._jumps[link.block, edge]
        program.only_if([passage.spills], [], [jump])
        for end in link.ends:
            state, holds = self.state[end], [hold for hold in passage.holds if hold.end is end]
            for pool, count in state.count.items():
                held = [hold.copies for hold in holds if hold.target == pool]
                program.only_if([count], held, [jump])
                if program.upper[count] > 1 and len(state.count) > 1:
                    others = [each for each in state.count.values() if each != count]
                    program.at_most([state.resident], [*others, *held, jump])
            if list(state.count.values()) != [state.resident]:
                program.at_most([state.resident], [*(hold.copies for hold in holds), jump])
            if (
                program.upper[passage.spills] > 1
                and link.start
                and end.lane not in self.network.liveness.constants
            ):
                program.at_most([ONE], [state.resident, self.state[link.start].stacked, jump])
