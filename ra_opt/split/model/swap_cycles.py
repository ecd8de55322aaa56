"""The rows of a `SwapCycleCut`: a write needs a register that no lane is confined to.

A lane is *confined* to a set of registers in a segment if it stays, and is never in a register outside the
set. At each moment, a register is *spare* only if the confined lanes are fewer than the registers. A segment
that writes into the set must have a moment with a spare register. In a bank that has a swap, it may instead
pay what a swap costs beyond two copies, once for each block or edge.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from ra_ir.cost import Prices
from ra_ir.machine import Bank, EditKind
from ra_ir.masks import Mask
from ra_opt.solvers.program import ONE, ZERO, Owner, Variable
from ra_opt.split.model.network import Segment
from ra_opt.split.model.refinement import SwapCycleCut
from ra_opt.split.model.relaxation import Relaxation


def add_swap_cycles(model: Relaxation, cuts: Iterable[SwapCycleCut]) -> None:
    hidden: dict[Segment, Variable] = {}
    """Writes to scratch space, which no point sees."""
    swaps: dict[SwapCycleCut, list[Variable]] = {}
    segments = _by_place(model) if cuts else {}
    for cut in cuts:
        around = segments.get(place := cut._replace(units=model.network.bank_units[cut.bank]), [])
        if place not in swaps:
            swaps[place] = _swap(model, around)
        confined = [_confined(model, each, cut.units, hidden) for each in around]
        spans = [model.network.moments(each) for each in around]
        spare = _spare_registers(model, cut, spans, confined)
        for segment, span in zip(around, spans):
            if ONE not in (chances := [each for moment, each in spare.items() if moment in span]):
                _require_for_writes(model, segment, cut.units, chances + swaps[place])


def full_while_moving(model: Relaxation, values: Sequence[int]) -> dict[SwapCycleCut, int]:
    """Cuts on whole banks where a solution moves a lane, each with a bit for the moments with no room."""
    found = {}
    for cut, segments in _by_place(model).items():
        staying = [each for each in segments if values[_stays(model, each)]]
        room = sum(values[each] * factor for each, factor in model.capacities.room(cut.units).items())
        if len(staying) >= room:
            load = Counter(moment for each in staying for moment in model.network.moments(each))
            moving = {
                moment
                for each in staying
                if _total(values, *model.writes(each))
                for moment in model.network.moments(each)
            }
            if full := sum(1 << moment for moment in moving if load[moment] >= room):
                found[cut] = full if cut.edge is None else 1 << segments[0].ends[0].instant
    return found


def _swap(model: Relaxation, around: list[Segment]) -> list[Variable]:
    """Whether the segments of one block or edge have a swap, if their bank has one."""
    if not around or not (bank := around[0].ends[0].bank).swappable:
        return []
    model.program.owner = Owner(-1, around[0].block, around[0].block, around[0].block)
    return [model.program.variable(1, (around[0].weight or 0) * _swap_surcharge(model.prices, bank))]


def _swap_surcharge(prices: Prices, bank: Bank) -> int:
    return prices.move(EditKind.SWAP, bank) - 2 * prices.move(EditKind.COPY, bank)


def _total(values: Sequence[int], plus: list[Variable], minus: list[Variable]) -> int:
    return sum(values[each] for each in plus) - sum(values[each] for each in minus)


def _by_place(model: Relaxation) -> dict[SwapCycleCut, list[Segment]]:
    """The segments that can have edits, under the cut on their whole bank in their block or on their edge."""
    found, network = defaultdict(list), model.network
    for segment in network.segments:
        if segment.weight is not None and _needs_a_spare(model.prices, bank := segment.ends[0].bank):
            cut = SwapCycleCut(bank.name, network.bank_units[bank.name], segment.block, segment.edge)
            found[cut].append(segment)
    return found


def _needs_a_spare(prices: Prices, bank: Bank) -> bool:
    """One move that is as wide as a bank that wraps can rotate all its registers. So can cheap swaps."""
    if bank.swappable and _swap_surcharge(prices, bank) <= 0:
        return False
    return bank.copyable and not (bank.wraps and bank.move(EditKind.COPY, len(bank.units)))


def _stays(model: Relaxation, segment: Segment) -> Variable:
    """A constant may be dropped and made again, so it counts only where it is held."""
    across = model.across[segment]
    if segment.lane not in model.network.liveness.constants or model.may_be_absent(segment.lane):
        return across.stays
    return max((each.copies for each in across.holds if model.program.upper[each.copies] == 1), default=ZERO)


def _confined(model: Relaxation, segment: Segment, units: Mask, hidden: dict[Segment, Variable]) -> Variable:
    program, stays = model.program, _stays(model, segment)
    before = model.state[segment.start].count if segment.start else {}
    if stays == ZERO or units == model.network.bank_units[segment.ends[0].bank.name]:
        return stays
    if all(pool & ~units for pool in before):
        return ZERO
    model.focus(segment)
    confined = program.variable()
    inside = [each.copies for each in model.across[segment].holds if not each.source & ~units]
    for held in inside:
        program.only_if([held], [], [confined])
    if segment.lane not in model.network.liveness.constants:
        if segment not in hidden:
            rates = model.rates(segment.lane)
            hidden[segment] = program.variable(1, int((segment.weight or 0) * min(rates.write, rates.spill)))
            model.unseen_writes[segment].append(hidden[segment])
        counts, kept = model.writes(segment, ~units)
        outside = [count for pool, count in before.items() if pool & ~units & ~segment.lost]
        program.at_most([stays, *kept], [confined, hidden[segment], *counts, *outside])
    return confined


def _spare_registers(
    model: Relaxation, cut: SwapCycleCut, spans: list[range], confined: list[Variable]
) -> dict[int, Variable]:
    """A variable for the first of each run of moments at which the same segments are under way."""
    program, room, spare = model.program, model.capacities.room(cut.units), {}
    program.owner = Owner(-1, cut.block, cut.block, cut.block)
    borders = {each for span in spans if span for each in (span[0], span[-1] + 2)}
    for moment, _ in pairwise(sorted(borders)):
        terms = Counter(each for span, each in zip(spans, confined) if moment in span and each != ZERO)
        spare[moment] = ONE if terms.total() < room[ONE] else program.variable()
        if spare[moment] != ONE:
            terms[spare[moment]] += 1
            terms.subtract(room)
            program.add(terms, 0)
    return spare


def _require_for_writes(model: Relaxation, segment: Segment, units: Mask, spare: list[Variable]) -> None:
    holds = model.across[segment].holds
    for end in segment.ends:
        for pool, count in model.state[end].count.items():
            if not pool & ~units:
                held = [each.copies for each in holds if each.end is end and each.target == pool]
                model.program.only_if([count], held, spare)
