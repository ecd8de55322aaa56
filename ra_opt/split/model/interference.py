"""The rows of an `InterferenceCut`, which give the relaxation a little of what register names know."""

from itertools import chain

from ra_ir.masks import Mask
from ra_opt.solvers.program import ONE, ZERO, Variable
from ra_opt.split.model.capacity import Occupant, maximal_cliques
from ra_opt.split.model.loop_copies import add_loop_copies
from ra_opt.split.model.network import ProgramPoint, Segment
from ra_opt.split.model.refinement import InterferenceCut
from ra_opt.split.model.relaxation import Relaxation


def add_interference_cut(model: Relaxation, cut: InterferenceCut) -> None:
    network, program = model.network, model.program
    anchors = [network.entry_point(lane, cut.block) for lane in sorted(cut.anchors)]
    segments = [
        segment for lane in sorted(cut.lanes) for each in network.points_of[lane] for segment in each.outward
    ]
    if cut.on_stack:
        for anchor in anchors:
            if (state := model.state[anchor]).stacked != ZERO:
                mark = _mark_slot(model, anchor, segments)
                program.only_if([state.stacked], [], [mark])
                program.at_most([ONE], [state.resident, mark])
        return
    marks: dict[ProgramPoint, list[Variable]] = {anchor: [] for anchor in anchors}
    for pool in dict.fromkeys(pool for anchor in anchors for pool in model.state[anchor].count):
        followed = [
            (anchor, copy)
            for anchor in anchors
            for copy in range(min(cut.anchors[anchor.lane], pool.bit_count()))
            if pool in model.state[anchor].count
        ]
        counts = [model.state[anchor].count[pool] for anchor, _ in followed]
        points = [anchor for anchor, _ in followed]
        # A single register that every point tells apart is its own mark. That is weaker in the LP, but marks
        # for each of many anchors would make the LP several times as large.
        others = (each for segment in segments for end in segment.ends for each in model.state[end].count)
        is_named = pool.bit_count() == 1 and not any(each & pool and each != pool for each in others)
        found = counts if is_named and len(points) > 2 else _mark_registers(model, points, segments, pool)
        for (anchor, copy), count, mark in zip(followed, counts, found):
            program.at_most([count], [mark] * (program.upper[count] - copy), copy)
            marks[anchor] += [] if copy else [mark]
    for anchor in anchors:
        program.at_most([model.state[anchor].resident], marks[anchor])
        add_loop_copies(model, anchor, segments)


def _mark_registers(
    model: Relaxation, anchors: list[ProgramPoint], segments: list[Segment], pool: Mask
) -> list[Variable]:
    """For each anchor, whether a marked register of `pool` holds it."""
    program = model.program
    marks: dict[ProgramPoint, list[Variable]] = {}
    occupants: list[list[Occupant]] = [[] for _ in anchors]

    written = {
        (each.block, each.instant) for segment in segments if (each := segment.start) and each.is_def
    } | {(end.block, end.instant) for segment in segments for end in segment.ends if end.is_def}

    def is_overwritten(segment: Segment) -> bool:
        """Whether it starts at the read of an instruction that defines one of the lanes."""
        start, instants = segment.start, segment.instants
        return bool(start and start.instant + 1 in instants and (start.block, start.instant + 1) in written)

    def counts(point: ProgramPoint) -> list[Variable]:
        return [count for units, count in model.state[point].count.items() if units & pool]

    def among(registers: list[Variable], instants: range) -> list[Variable]:
        """For each anchor, whether one of so many registers has its mark."""
        found = [program.variable() if registers else ZERO for _ in anchors]
        program.at_most(found, registers)
        for own, mark in zip(occupants, found if instants else ()):
            own.append((instants, mark))
        return found

    def at(point: ProgramPoint) -> list[Variable]:
        if point not in marks:
            model.focus(point)
            marks[point] = among(counts(point), range(point.instant, point.instant + 1))
        return marks[point]

    for segment in segments:
        assert segment.start is not None
        holds = model.across[segment].holds
        carried = []
        for end in segment.ends:
            arriving = [hold for hold in holds if hold.end is end and hold.target & pool]
            held = [hold.copies for hold in arriving]
            model.focus(segment)
            within = [hold.copies for hold in arriving if hold.source & hold.target & pool]
            carried.append(among(within, segment.instants[is_overwritten(segment) :]))
            for before, after in zip(carried[-1], at(end)):
                program.at_most([before], [after])
            program.at_most([*at(end), *held], [*carried[-1], *counts(end)])
        for own, before, *onward in zip(occupants, at(segment.start), *carried):
            program.at_most(onward, [before])
            if is_overwritten(segment):
                # A lane that stays, and has one register as the instruction reads, has it as that writes.
                model.focus(segment)
                own.append((segment.instants[:1], kept := program.variable()))
                program.at_most(onward, [kept])
                program.at_most(
                    [before, model.across[segment].stays], [kept, *model.state[segment.start].count.values()]
                )
        leaving = [*at(segment.start), *(hold.copies for hold in holds if hold.source & pool)]
        program.at_most(leaving, [*chain(*carried), *counts(segment.start)])
    exist = [at(anchor)[index] for index, anchor in enumerate(anchors)]
    return [_one_at_a_time(model, own, mark) for own, mark in zip(occupants, exist)]


def _mark_slot(model: Relaxation, anchor: ProgramPoint, segments: list[Segment]) -> Variable:
    program = model.program
    marks: dict[ProgramPoint, Variable] = {}
    occupants: list[Occupant] = []

    def mark(point: ProgramPoint) -> Variable:
        if point not in marks:
            model.focus(point)
            marks[point] = program.variable()
            program.at_most([marks[point]], [model.state[point].stacked])
            occupants.append((range(point.instant, point.instant + 1), marks[point]))
        return marks[point]

    def arriving(segment: Segment, end: ProgramPoint) -> Variable:
        """The mark of an end, as far as it comes by way of `segment`."""
        if end not in segment.optional:
            return mark(end)
        tied, own, part = model.slots_arriving(segment, end), mark(end), program.variable()
        program.at_most([part], tied)
        program.at_most([part], [own])
        program.at_most([own, *tied], [part, model.state[end].stacked])
        return part

    for segment in segments:
        assert segment.start is not None
        before, spills = model.state[segment.start].stacked, model.across[segment].spills
        after = [arriving(segment, end) for end in segment.ends]
        program.at_most(after, [mark(segment.start), spills])
        stacked = [each for end in segment.ends for each in model.slots_arriving(segment, end)]
        program.at_most([mark(segment.start), *stacked], [*after, before, spills])
        if segment.instants:
            model.focus(segment)
            carried = program.variable()
            program.at_most(after, [carried, spills])
            program.at_most([mark(segment.start), *stacked], [carried, before, spills])
            occupants.append((segment.instants, carried))
    return _one_at_a_time(model, occupants, mark(anchor))


def _one_at_a_time(model: Relaxation, occupants: list[Occupant], exists: Variable) -> Variable:
    for _, terms in maximal_cliques(occupants):
        terms[exists] = terms.get(exists, 0) - 1
        model.program.add(terms, 0)
    return exists
