"""Which use a def is tied to, where an instruction commutes and the solution would do with either.

The relaxation does not see that one choice makes a web overlap itself, as when a sum is made in the register
of its addend and must then go round a loop. A cut would teach it that, but takes a round to build.
"""

from ra_opt.split.assign.bundles import Coalescer
from ra_opt.split.assign.intervals import IntervalAffinity, Intervals, LiveInterval
from ra_opt.split.model.alternatives import Alternative

_UNBREAKABLE = 1 << 200


def choose_ties(plan: Intervals) -> None:
    """Coalesce all else first. Then move each tie to the use whose bundle its def can join, if need be."""
    rivals = {site: found for site in plan.optional_ties if (found := _rivals(plan, site))}
    if not rivals:
        return
    undecided = {plan.optional_ties[site] for site in rivals}
    affinities = [each for each in plan.affinities if each.first.bank == each.second.bank]
    affinities += (
        IntervalAffinity(*tie, _UNBREAKABLE) for at, tie in enumerate(plan.ties) if at not in undecided
    )
    coalescer = Coalescer(plan.intervals, affinities, plan.network.instant_count)

    def merit(use: LiveInterval, written: LiveInterval) -> int:
        one, other = coalescer.bundle_of[use], coalescer.bundle_of[written]
        return 2 if one is other else int(one.can_join(other))

    for site in sorted(rivals, key=lambda each: -plan.network.prices.block_weight(each[0])):
        own, written = plan.ties[plan.optional_ties[site]]
        best, taken = own, plan.taken[site]
        for number, use in rivals[site]:
            if plan.pool_of[use] & plan.pool_of[written] and merit(use, written) > merit(best, written):
                best, taken = use, number
        if best is not own:
            ways = plan.network.alternatives[site]
            plan.operand_intervals[*site, _tied_use(ways[plan.taken[site]]), 0] = own
            plan.ties[plan.optional_ties[site]], plan.taken[site] = (best, written), taken
        coalescer.merge(IntervalAffinity(best, written, 0))


def _rivals(plan: Intervals, site: tuple[int, int]) -> list[tuple[int, LiveInterval]]:
    """The alternatives that differ from the one taken only in their one tie, each with the use's interval."""
    ways = plan.network.alternatives[site]
    own = ways[plan.taken[site]]
    return [
        (number, use)
        for number, each in enumerate(ways)
        if len(own.ties) == 1 == len(each.ties) and not own.apart
        if (each.stacked, each.price, each.units, each.apart)
        == (frozenset(), own.price, own.units, own.apart)
        if (use := plan.operand_intervals.get((*site, _tied_use(each), 0)))
    ]


def _tied_use(alternative: Alternative) -> int:
    return min(alternative.ties)[1]
