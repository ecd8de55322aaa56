"""Which copy of a lane is which, in a web that holds several at once, worked out exactly.

A solution only counts copies, and `routing` guesses which of them each segment takes. Where the guess makes
a web overlap itself, CP-SAT gives each copy of that web a *label*, which stands for some one unit. A label is
on one lane at a time, and each copy that the solution holds through a segment should keep its label.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ra_ir.masks import Mask
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.cpsat import solve
from ra_opt.solvers.cpsat_model import HUGE, SatModel, total
from ra_opt.split.model.capacity import Occupant, maximal_cliques
from ra_opt.split.model.network import ProgramPoint, Segment
from ra_opt.split.model.relaxation import Relaxation

SLOTS: Mask = 0
"""The pool of the stack."""
LARGEST = 12_000
"""The most labels times copies for which it is worth asking."""
SECONDS = 0.4
Copy = tuple[Mask, int]
"""A pool, and which of a point's copies in it."""


class _Way(NamedTuple):
    """A way in which copies can be held through a segment."""

    end: ProgramPoint
    source: Mask
    target: Mask


@dataclass
class Labelling:
    missed: dict[tuple[int, bool], int | None] = field(default_factory=dict)
    """For each web that was tried, in registers or on the stack, what `add` returned."""
    pools: set[tuple[ProgramPoint, Mask]] = field(default_factory=set)
    """Those whose copies have labels."""
    held: dict[tuple[Segment, ProgramPoint, Copy], Copy] = field(default_factory=dict)
    """For a copy at a segment's end, the one at its start with the same label, if it is held."""

    def add(
        self, model: Relaxation, values: Sequence[int], lanes: Collection[int], on_stack: bool, budget: Budget
    ) -> int | None:
        """Label the copies of `lanes` in registers or in slots. Return the weight of the holds missed.

        None means that no labelling was found in time.
        """
        points = [point for lane in sorted(lanes) for point in model.network.points_of[lane]]
        counts = {
            (point, pool): values[count]
            for point in points
            for pool, count in (
                {SLOTS: model.state[point].stacked} if on_stack else model.state[point].count
            ).items()
            if values[count]
        }
        holds = [
            (segment, ways, least)
            for point in points
            for segment in point.outward
            for ways, least in _holds(model, values, segment, on_stack, counts)
            if ways
        ]
        spans = [(range(point.instant, point.instant + 1), count) for (point, _), count in counts.items()]
        spans += [(segment.instants, least) for segment, _, least in holds if segment.instants]
        cliques = maximal_cliques([(span, 1 + index) for index, (span, _) in enumerate(spans)])
        labels = range(
            1 + max((sum(spans[each - 1][1] for each in terms) for _, terms in cliques), default=0)
        )
        if len(labels) * len(counts) > LARGEST:
            return None
        cp, objective = SatModel(), []
        has = {place: [cp.boolean() for _ in labels] for place in counts}
        occupants: list[list[Occupant]] = [[] for _ in labels]
        for (point, pool), literals in has.items():
            cp.linear([(each, 1) for each in literals], (counts[point, pool],) * 2)
            for own, literal in zip(occupants, literals):
                own.append((range(point.instant, point.instant + 1), literal))
        keeps: dict[Segment, dict[_Way, list[int]]] = defaultdict(dict)
        for segment, ways, least in holds:
            assert segment.start is not None
            for way in ways:
                keeps[segment][way] = [cp.boolean() for _ in labels]
                for own, keep, *ends in zip(
                    occupants, keeps[segment][way], has[segment.start, way.source], has[way.end, way.target]
                ):
                    own += [(segment.instants, keep)] if segment.instants else []
                    for each in ends:
                        cp.clause(~keep, each)
            missed = cp.integer((0, 0 if segment.weight is None else least))
            cp.linear(
                [(missed, 1), *((each, 1) for way in ways for each in keeps[segment][way])], (least, HUGE)
            )
            objective.append((missed, 1 + (segment.weight or 0)))
        for own in occupants:
            for _, terms in maximal_cliques(own):
                cp.at_most_one(terms)
        cp.minimise(objective)
        if (
            found := solve(cp.cp, budget, SECONDS, linearization_level=0, cp_model_probing_level=0).values
        ) is None:
            return None

        def copy(point: ProgramPoint | None, pool: Mask, label: int) -> Copy:
            assert point is not None
            return pool, sum(found[each] for each in has[point, pool][:label])

        self.pools.update(counts)
        for segment, kept in keeps.items():
            for (end, source, target), literals in kept.items():
                for label in (label for label in labels if found[literals[label]]):
                    self.held[segment, end, copy(end, target, label)] = copy(segment.start, source, label)
        return total(found, objective)


def _holds(
    model: Relaxation,
    values: Sequence[int],
    segment: Segment,
    on_stack: bool,
    counts: dict[tuple[ProgramPoint, Mask], int],
) -> Iterator[tuple[list[_Way], int]]:
    """Ways through a segment, and how many copies the solution holds in those ways together."""
    across = model.across[segment]
    if not on_stack:
        for end, source, target, copies in across.holds:
            if values[copies] and (end, target) in counts:
                yield [_Way(end, source, target)], values[copies]
    elif (segment.start, SLOTS) in counts:
        arriving = {
            end: sum(values[each] for each in model.slots_arriving(segment, end)) for end in segment.ends
        }
        ends = [end for end in segment.ends if (end, SLOTS) in counts and arriving[end]]
        least = max(0, sum(counts[end, SLOTS] for end in ends) - values[across.spills])
        yield [_Way(end, SLOTS, SLOTS) for end in ends], least
