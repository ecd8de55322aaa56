"""One parallel copy of the exact model, as a relaxation: what is written where, but not in which order.

Each write pays for a copy or a spill. Lanes that did not stay in registers throughout pay the difference to
a reload or a materialisation. `cuts` adds what cycles and scratch units cost beyond that.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations

from ra_ir.function import Lane
from ra_ir.machine import STACK, Bank, EditKind, Unit
from ra_opt.solvers.cpsat_model import FALSE, HUGE, TRUE, Literal
from ra_opt.split.exact.demands import Item
from ra_opt.split.exact.state import NOWHERE, State, StateModel
from ra_opt.split.exact.wide_moves import price_of_edits

Group = tuple[Item, ...]
"""The items of one family and bank. An edit carries items of one group only. Most groups have one item."""


@dataclass
class Traffic:
    """What a parallel copy does with one group."""

    bank: Bank
    written: dict[Unit, Literal] = field(default_factory=dict)
    """Whether the group is written to a unit, for good or for a while."""
    stays: Literal = FALSE
    """Whether some register holds it at every moment."""
    fetched: dict[Lane | None, Literal] = field(default_factory=dict)
    """Whether each constant of the group is materialised and, under None, whether it is reloaded."""
    price: list[tuple[Literal, int]] = field(default_factory=list)
    """In a bank with wide moves, this gives way to one price for all groups."""


class CopyVariables:
    def __init__(
        self, model: StateModel, before: State, items: Iterable[Item], weight: int, jump: int
    ) -> None:
        self.model, self.weight, self.jump = model, weight, jump
        self.before = {item: before.get(item, NOWHERE) for item in sorted(items)}
        self.after: State = {}
        self.has_saved = self.has_slots = TRUE
        """Whether the frame lets it use callee-saved registers, and slots."""
        self.traffic: dict[Group, Traffic] = {}
        self.surcharges: list[tuple[int, int]] = []
        """What cuts add to the price, as terms."""
        self._shared_prices: dict[Bank, list[tuple[int, int]]] = {}
        groups: dict[tuple[Lane, str], list[Item]] = defaultdict(list)
        for item in self.before:
            groups[model.demands.family[item.lane], model.function.value_of[item.lane].bank.name].append(item)
        for group in map(tuple, groups.values()):
            self.traffic[group] = self._writes(group)
        writers: dict[Unit, list[Literal]] = defaultdict(list)
        for traffic in self.traffic.values():
            for unit, literal in traffic.written.items():
                writers[unit].append(literal)
        self.touched = {unit: model.exactly_when_any(literals) for unit, literals in writers.items()}
        self.surplus = FALSE
        """Whether lanes that share a slot with no name are in their several homes instead."""
        if not self.touched:
            self.after = self.before
            return
        for group in self.traffic:
            self._add_holdings(group)
        self._add_surplus()
        for group in self.traffic:
            self._add_moves(group)
        model.add_capacity(self.after)
        self._add_room_to_move()
        self._add_costs()

    def _affords(self, price: int) -> bool:
        return self.model.ceiling is None or self.jump + self.weight * price <= self.model.ceiling

    def _affords_move(self, kind: EditKind, bank: Bank) -> bool:
        moves = (each for each in bank.moves if each.kind is kind)
        return any(self._affords(self.model.prices.move(kind, bank, each.width)) for each in moves)

    def _fetch_prices(self, group: Group, bank: Bank) -> dict[Lane | None, int]:
        """The price of materialising each constant of the group and, under None, that of a reload."""
        model = self.model
        prices: dict[Lane | None, int] = {
            item.lane: model.prices.remat(item.lane)
            for item in group
            if model.function.value_of[item.lane].remat
        }
        prices = {source: price for source, price in prices.items() if self._affords(price)}
        if model.storage.slots_of(group[0].lane) and self._affords_move(EditKind.RELOAD, bank):
            prices[None] = model.prices.move(EditKind.RELOAD, bank)
        return prices

    def _writes(self, group: Group) -> Traffic:
        model = self.model
        traffic = Traffic(bank := model.function.value_of[group[0].lane].bank)
        if bank.copyable:
            copy = model.prices.move(EditKind.COPY, bank)
            moves = any(self._affords_move(kind, bank) for kind in (EditKind.COPY, EditKind.SWAP))
            if moves or self._fetch_prices(group, bank):
                traffic.written = {unit: model.boolean() for unit in model.storage.registers[bank.name]}
                traffic.price = [(literal, copy) for literal in traffic.written.values()]
        if self._affords_move(EditKind.SPILL, bank):
            spill = model.prices.move(EditKind.SPILL, bank)
            for slot in sorted({slot for item in group for slot in model.storage.slots_of(item.lane)}):
                traffic.written[slot] = model.boolean()
                traffic.price.append((traffic.written[slot], spill))
        return traffic

    def _add_holdings(self, group: Group) -> None:
        model, written = self.model, self.traffic[group].written
        for item in group:
            before = self.before[item]
            units = (
                each for each in model.storage.units_of(item.lane) if each in written or each in before.units
            )
            self.after[item] = model.holding(units)
            model.require_held(item, before)
            model.require_held(item, self.after[item])

    def _add_surplus(self) -> None:
        model, home = self.model, self.model.storage.home
        if not model.storage.complete:
            self.surplus = model.exactly_when_any(
                model.only_if_all(state[one].at(home[one.lane]), state[other].at(home[other.lane]))
                for group in self.traffic
                for one, other in _pairs_of_lanes(group)
                if model.demands.may_share(one, other)
                for state in (self.before, self.after)
            )
            model.surpluses += [self.surplus] if self.surplus != FALSE else []

    def _add_moves(self, group: Group) -> None:
        """An item is in a unit afterwards if it was written there, or was there and nothing was written."""
        model, traffic = self.model, self.traffic[group]
        fetched = traffic.fetched = self._add_fetches(group)
        traffic.stays = model.boolean()
        model.clause(~traffic.stays, *(self.before[item].in_register for item in group))
        for item in group:
            before, after = self.before[item], self.after[item]
            ways = fetched.get(None, FALSE), fetched.get(item.lane, FALSE)
            model.clause(~after.in_register, traffic.stays, *ways)
            for unit, literal in after.units.items():
                written = self._written(group, item, unit)
                model.clause(~literal, written, before.at(unit))
                if unit in before.units and self.touched.get(unit, written) != written:
                    model.clause(~literal, written, ~self.touched[unit])
                if len(group) > 1:
                    model.clause(~literal, before.in_register, *before.in_slots, ways[1])
            if len(group) > 1:
                model.clause(~after.in_register, before.in_register, *ways)
        for one, other in _pairs_of_lanes(group):
            self._add_sharing(one, other)

    def _written(self, group: Group, item: Item, unit: Unit) -> Literal:
        model, written, home = self.model, self.traffic[group].written, self.model.storage.home
        if self.surplus == FALSE or unit != home[item.lane]:
            return written.get(unit, FALSE)
        partners = (each for each in group if model.demands.may_share(item, each))
        any_home = model.exactly_when_any(written.get(home[each.lane], FALSE) for each in partners)
        return model.exactly_when_any([written.get(unit, FALSE), model.only_if_all(self.surplus, any_home)])

    def _add_fetches(self, group: Group) -> dict[Lane | None, Literal]:
        """Whether each constant of the group is materialised and, under None, whether it is reloaded."""
        model, traffic = self.model, self.traffic[group]
        in_register = [self.before[item].in_register for item in group]
        in_slots = [literal for item in group for literal in self.before[item].in_slots]
        spills = [literal for unit, literal in traffic.written.items() if unit >= STACK]
        prices = self._fetch_prices(group, traffic.bank)
        fetched = {source: model.boolean() for source in prices}
        discounts: dict[Unit, list[Literal]] = defaultdict(list)
        for source, literal in fetched.items():
            targets = [unit for unit in traffic.written if unit < STACK]
            if source is not None and (remat := model.function.value_of[source].remat):
                targets = [unit for unit in targets if unit in remat.cls.starts]
                flags = (each.at(unit) for unit in remat.clobbers for each in self.after.values())
                model.implies_all(literal, [~flag for flag in flags])
            else:
                model.clause(~literal, *in_slots, *spills)
                model.clause(
                    ~literal, *in_slots, *in_register, *(fetched[k] for k in fetched if k is not None)
                )
            model.clause(~literal, *(traffic.written[unit] for unit in targets))
            difference = prices[source] - model.prices.move(EditKind.COPY, traffic.bank)
            if difference >= 0:
                traffic.price.append((literal, difference))
                continue
            for unit in targets:  # It is cheaper than a copy, so it may well fill several registers.
                discounts[unit].append(model.only_if_all(literal, traffic.written[unit]))
                traffic.price.append((discounts[unit][-1], difference))
                for item in (item for item in group if len(group) > 1 and item.lane != source):
                    supply = [*self.before[item].in_slots, *spills] if source is None else []
                    model.clause(~discounts[unit][-1], ~self.after[item].at(unit), *supply)
            overwritten = model.boolean()  # It is not the last write of any register, and so comes on top.
            traffic.price.append((overwritten, prices[source]))
            model.clause(~literal, overwritten, *(discounts[unit][-1] for unit in targets))
        for literals in discounts.values():
            model.at_most_one(literals)
        for spill in spills:
            model.clause(~spill, *in_register, *fetched.values())
        return fetched

    def _add_sharing(self, one: Item, other: Item) -> None:
        """No edit brings two lanes together."""
        model, before, after = self.model, self.before, self.after
        together = []
        if model.demands.may_share(one, other):
            both = (
                model.only_if_all(each, before[other].at(unit)) for unit, each in before[one].units.items()
            )
            together = [model.exactly_when_any(both), self.surplus]
        for unit, literal in after[one].units.items():
            model.clause(~literal, ~after[other].at(unit), *together)

    def _add_room_to_move(self) -> None:
        """But for a swap, a unit is written only while all that must survive is in other units."""
        model, storage = self.model, self.model.storage
        for name, registers in storage.registers.items():
            groups = {group: each for group, each in self.traffic.items() if each.bank.name == name}
            if any(each.bank.swappable for each in groups.values()):
                continue
            free = sum(unit not in model.paid for unit in registers)
            if len(groups) >= free and (touched := [self.touched[u] for u in registers if u in self.touched]):
                terms = [(each.stays, 1) for each in groups.values()] + [(model.any_of(touched), 1)]
                terms += [(model.paid[unit], -1) for unit in registers if unit in model.paid]
                model.linear(terms, (-HUGE, free))
            units = len(registers) + len(storage.slots)
            if storage.bounded and len(groups) >= units:
                writes = model.any_of(
                    literal for each in groups.values() for literal in each.written.values()
                )
                model.linear([(writes, 1), *((self._lasts(group), 1) for group in groups)], (-HUGE, units))

    def _lasts(self, group: Group) -> Literal:
        """Whether some unit holds it at every moment. So does a constant that is kept and not made anew."""
        model, fetched = self.model, self.traffic[group].fetched
        if not is_constant(model, group):
            return TRUE
        lasts = model.boolean()
        for item in group:
            for held in self.after[item].units.values():
                model.clause(~held, fetched.get(item.lane, FALSE), lasts)
        return lasts

    def _add_costs(self) -> None:
        model = self.model
        model.writes.append({unit: [literal] for unit, literal in self.touched.items()})
        for unit in self.touched.keys() & model.paid.keys():
            model.clause(~self.touched[unit], model.paid[unit])
        for bank in dict.fromkeys(each.bank for each in self.traffic.values() if each.bank.has_wide_moves):
            groups = [(each.written, each.fetched) for each in self.traffic.values() if each.bank == bank]
            self._shared_prices[bank] = price_of_edits(model, bank, groups)
        model.objective += [(each, self.weight * price) for each, price in self.price(list(self.traffic))]
        if self.jump:
            model.objective.append((model.any_of(self.touched.values()), self.jump))

    def price(self, groups: Sequence[Group]) -> list[tuple[int, int]]:
        """What the model charges for the edits of `groups`, before the weight, as terms.

        That takes in all other groups with which they may share a wide move.
        """
        traffic = [self.traffic[group] for group in groups]
        shared = (
            terms for bank, terms in self._shared_prices.items() if any(t.bank == bank for t in traffic)
        )
        own = (each.price for each in traffic if not each.bank.has_wide_moves)
        return list(chain(*own, *shared, self.surcharges))


def is_constant(model: StateModel, group: Group) -> bool:
    return all(model.function.value_of[item.lane].remat for item in group)


def _pairs_of_lanes(group: Group) -> list[tuple[Item, Item]]:
    return [(one, other) for one, other in combinations(group, 2) if one.lane != other.lane]
