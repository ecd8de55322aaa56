"""Cuts that give back to the relaxation a little of what register names know. Each holds for every allocation."""

from collections import defaultdict
from dataclasses import dataclass

from ra_ir.function import Lane
from ra_opt.cpsat.split.capacity import Occupant, crowds
from ra_opt.cpsat.split.model import Relaxation
from ra_opt.cpsat.split.network import Link, Mask, Point, Station
from ra_opt.cpsat.split.program import ONE, ZERO, Variable


@dataclass(frozen=True)
class Trace:
    """Follows one unit through some lanes of a web that overlaps itself.

    In a loop that reads the old `i` after it has made the next, the two cannot have one register, though the
    edge wants them to; pools do not see that. So take a unit that holds the parameter `anchor` at its
    block's entry, whichever that is, and mark where it holds a lane. A mark appears only where a unit is
    written, goes only where a copy is dropped, and is on one lane at a time.
    """

    anchor: Lane
    lanes: frozenset[Lane]
    on_stack: bool = False


@dataclass(frozen=True)
class Leg:
    """A lane is in one named register at a station, and in another at a later one in the same block."""

    start: tuple[Lane, Point]
    end: tuple[Lane, Point]
    source: Mask
    target: Mask


@dataclass(frozen=True)
class Cycle:
    """Each lane goes to the register that another leaves, at times that overlap. That takes one more move."""

    legs: tuple[Leg, ...]


def add_trace(model: Relaxation, trace: Trace) -> None:
    network = model.network
    anchor = next(each for each in network.stations_of[trace.anchor] if each.point == network.entry[each.block])
    links = [link for lane in sorted(trace.lanes) for each in network.stations_of[lane] for link in each.outward]
    state, program = model.state[anchor], model.program
    if trace.on_stack:
        if state.stacked != ZERO:
            mark = _mark_slot(model, anchor, links)
            program.only_if([state.stacked], [], [mark])
            program.at_most([ONE], [state.resident, mark])
        return
    for pool, count in state.count.items():
        if pool.bit_count() > 1:
            mark = _mark_register(model, anchor, links, pool)
            program.only_if([count], [], [mark])
            program.at_most([state.resident], [mark, *(each for each in state.count.values() if each != count)])


def _mark_register(model: Relaxation, anchor: Station, links: list[Link], pool: Mask) -> Variable:
    program = model.program
    marks: dict[Station, Variable] = {}
    occupants: list[Occupant] = []

    def counts(station: Station) -> list[Variable]:
        return [count for units, count in model.state[station].count.items() if units & pool]

    def mark(station: Station) -> Variable:
        if station not in marks:
            marks[station] = program.variable() if counts(station) else ZERO
            program.at_most([marks[station]], counts(station))
            occupants.append((range(station.point, station.point + 1), marks[station]))
        return marks[station]

    for link in links:
        assert link.start is not None
        holds = [hold for hold in model.passage[link].holds if hold.source & hold.target & pool]
        carried = []
        for end in link.ends:
            held = [hold.count for hold in holds if hold.end is end]
            carried.append(program.variable() if held else ZERO)
            program.at_most(carried[-1:], held)
            program.at_most(carried[-1:], [mark(end)])
            program.at_most([mark(end), *held], [carried[-1], *counts(end)])
        program.at_most(carried, [mark(link.start)])
        program.at_most([mark(link.start), *(hold.count for hold in holds)], [*carried, *counts(link.start)])
        occupants += ((link.points, each) for each in carried if link.points)
    return _one_at_a_time(model, occupants, mark(anchor))


def _mark_slot(model: Relaxation, anchor: Station, links: list[Link]) -> Variable:
    program = model.program
    marks: dict[Station, Variable] = {}
    occupants: list[Occupant] = []

    def mark(station: Station) -> Variable:
        if station not in marks:
            marks[station] = program.variable()
            program.at_most([marks[station]], [model.state[station].stacked])
            occupants.append((range(station.point, station.point + 1), marks[station]))
        return marks[station]

    for link in links:
        assert link.start is not None
        before, spills = model.state[link.start].stacked, model.passage[link].spills
        after = [mark(end) for end in link.ends]
        program.at_most(after, [mark(link.start), spills])
        stacked = [model.state[end].stacked for end in link.ends]
        program.at_most([mark(link.start), *stacked], [*after, before, spills])
        if link.points:
            carried = program.variable()
            program.at_most(after, [carried, spills])
            program.at_most([mark(link.start), *stacked], [carried, before, spills])
            occupants.append((link.points, carried))
    return _one_at_a_time(model, occupants, mark(anchor))


def _one_at_a_time(model: Relaxation, occupants: list[Occupant], exists: Variable) -> Variable:
    for _, terms in crowds(occupants):
        terms[exists] = terms.get(exists, 0) - 1
        model.program.add(terms, 0)
    return exists


def add_cycles(model: Relaxation, cycles: list[Cycle]) -> None:
    """With one write each, the first would destroy a lane that has no other copy."""
    program = model.program
    hidden: dict[Link, Variable] = {}
    """Writes to scratch space, which no station sees."""
    for cycle in cycles:
        terms: dict[Variable, int] = defaultdict(int)
        for leg in cycle.legs:
            start, end = model.network.station(*leg.start), model.network.station(*leg.end)
            if leg.source not in model.state[start].count or leg.target not in model.state[end].count:
                break
            for pool, count in model.state[start].count.items():
                terms[count] += 2 if pool == leg.source else -1
            terms[model.state[end].count[leg.target]] += 2
            for link in route(start, end):
                if link.weight is not None and link not in hidden:
                    rates = model.rates(link.lane)
                    hidden[link] = program.variable(1, int(link.weight * min(rates.write, rates.spill)))
                counts, held = model.writes(link)
                for variable in (*counts, hidden.get(link, ZERO), ONE):
                    terms[variable] -= 1
                for variable in (*held, model.passage[link].stays):
                    terms[variable] += 1
        else:
            program.add(terms, 3 * len(cycle.legs) - 1)


def route(start: Station, end: Station) -> list[Link]:
    """The links from `start` to `end`, with no branch or join between the two."""
    for link in start.outward:
        links = [link]
        while end not in links[-1].ends:
            onward = [each for station in links[-1].ends if station.lane == start.lane for each in station.outward]
            if len(onward) != 1 or onward[0].block != link.block or onward[0].start is start:
                break
            links.append(onward[0])
        else:
            return links
    raise AssertionError("no route")
