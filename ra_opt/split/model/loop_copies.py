"""Inequalities that make a loop pay in full for a copy that an interference cut proves necessary.

Suppose that a lane B is defined in a register and reaches the anchor of the cut, while a lane A that comes
from the anchor is still live. With no edit from B's def to the anchor, the anchor is in that one register.
With no edit from the anchor to A either, A is in it too, where B is defined. So some edit lies on one of the
two paths. Every integer solution that has the cut's marks meets this, but the LP gets by with half a copy.

There may be exponentially many paths. So each point has two *potentials*, which are at most the fewest edits
on a path from the anchor to it, and from it to the anchor.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from ra_opt.solvers.program import ONE, ZERO, Variable
from ra_opt.split.model.network import ProgramPoint, Segment
from ra_opt.split.model.relaxation import Relaxation

Step = tuple[Segment, ProgramPoint]
"""A segment, and one of its ends."""


def add_loop_copies(model: Relaxation, anchor: ProgramPoint, segments: list[Segment]) -> None:
    """`segments` are those through which the cut follows the anchor's register."""
    inward: dict[ProgramPoint, list[tuple[ProgramPoint, Step]]] = defaultdict(list)
    outward: dict[ProgramPoint, list[tuple[ProgramPoint, Step]]] = defaultdict(list)
    for segment in segments:
        assert segment.start is not None
        for end in segment.ends:
            inward[end].append((segment.start, (segment, end)))
            outward[segment.start].append((end, (segment, end)))
    after, before = _reached(anchor, outward), _reached(anchor, inward)
    since, until = _potentials(model, anchor, inward, after), _potentials(model, anchor, outward, before)
    defs: dict[int, list[ProgramPoint]] = defaultdict(list)
    for point in before:
        if point.is_def:
            defs[point.block].append(point)
    for start in after:
        for _, step in outward[start]:
            for point in defs[step[0].block]:
                if point.lane != start.lane and point.instant in step[0].instants:
                    made, kept = _edits(model, step)
                    plus, minus = [model.state[point].resident, *kept], [since(start), until(point), *made]
                    model.program.at_most(plus, minus)
        for point in defs[start.block]:
            if point is not start and point.instant == start.instant:
                model.program.at_most([model.state[point].resident], [since(start), until(point)])


def _reached(
    anchor: ProgramPoint, neighbours: dict[ProgramPoint, list[tuple[ProgramPoint, Step]]]
) -> dict[ProgramPoint, None]:
    found, pending = {anchor: None}, [anchor]
    while pending:
        fresh = dict.fromkeys(other for other, _ in neighbours[pending.pop()] if other not in found)
        found |= fresh
        pending += fresh
    return found


def _potentials(
    model: Relaxation,
    anchor: ProgramPoint,
    towards: dict[ProgramPoint, list[tuple[ProgramPoint, Step]]],
    connected: dict[ProgramPoint, None],
) -> Callable[[ProgramPoint], Variable]:
    """Gives a point's potential, which it makes on demand, with those on the way `towards` the anchor."""
    potentials = {anchor: ZERO}

    def potential(wanted: ProgramPoint) -> Variable:
        pending = _made([wanted])
        while pending:
            point = pending.pop()
            for other, step in towards[point]:
                if other in connected:
                    pending += _made([other])
                    made, kept = _edits(model, step)
                    model.program.at_most([potentials[point], *kept], [potentials[other], *made])
        return potentials[wanted]

    def _made(points: Iterable[ProgramPoint]) -> list[ProgramPoint]:
        fresh = [each for each in points if each not in potentials]
        for each in fresh:
            model.focus(each)
            potentials[each] = model.program.variable()
        return fresh

    return potential


def _edits(model: Relaxation, step: Step) -> tuple[list[Variable], list[Variable]]:
    """The spills in a segment and its writes for one end, as a difference of two sums."""
    segment, end = step
    if end in segment.optional:  # A tie that is not taken breaks the path, as an edit does.
        return [ONE], [*model.tied(segment, end, False), *model.tied(segment, end, True)]
    across = model.across[segment]
    held = [hold.copies for hold in across.holds if hold.end is end]
    return [*model.state[end].count.values(), across.spills], held
