"""Holding each parallel copy of a solution against its true price, and cutting off the underpriced."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

from ra_ir.allocation import Edit
from ra_ir.cost import Objective
from ra_ir.machine import STACK, Unit
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.cpsat_model import FALSE, HUGE, TRUE, Literal, holds, total
from ra_opt.split.exact.model import ExactModel
from ra_opt.split.exact.parallel_copy import CopyVariables, Group, is_constant
from ra_opt.split.exact.shortest import ShortestEdits
from ra_opt.split.exact.state import places
from ra_opt.split.exact.wide_edits import WideEdits


class SolvedCopy:
    """One parallel copy in one solution."""

    def __init__(self, model: ExactModel, copy: CopyVariables, values: Sequence[int], budget: Budget) -> None:
        self.model, self.copy, self.values, self.budget = model, copy, values, budget
        self.before, self.after = places(copy.before, values), places(copy.after, values)
        self.unpaid = {unit for unit, literal in model.paid.items() if not holds(values, literal)}
        self.has_saved, self.has_slots = holds(values, copy.has_saved), holds(values, copy.has_slots)
        self.edits = self.edits_for(list(copy.traffic))
        """The cheapest that do it, or None if none do."""

    def is_settled(self, group: Group) -> bool:
        return all(self.after[item] <= self.before[item] for item in group)

    def edits_for(self, groups: Sequence[Group]) -> list[Edit] | None:
        if all(map(self.is_settled, groups)):
            return []
        storage, banks = self.model.storage, {self.copy.traffic[group].bank.name for group in groups}
        units = [unit for bank in banks for unit in storage.registers[bank] if unit not in self.unpaid]
        slots = storage.slots if storage.bounded else None
        slots = slots if self.has_slots else []
        if not self.has_saved:
            units = [each for each in units if each not in storage.function.machine.callee_saved]
        is_wide = any(self.copy.traffic[group].bank.has_wide_moves for group in groups)
        search = WideEdits if is_wide else ShortestEdits
        shortest = search(self.model.prices, groups, self.before, self.after, units, slots)
        return shortest.find(
            self.budget,
            cheapest=self.copy.weight > 0 and self.model.prices.objective is not Objective.REGISTERS,
        )

    def price(self, edits: list[Edit] | None) -> float:
        return inf if edits is None else sum(map(self.model.prices.edit, edits))

    def is_underpriced(self, groups: Sequence[Group], edits: list[Edit] | None) -> bool:
        if edits is None:
            return True
        terms = [term for term in self.copy.price(groups) if term[0] < len(self.values)]
        return self.copy.weight > 0 and self.price(edits) > total(self.values, terms)

    def core(self) -> tuple[list[Group], list[Edit] | None]:
        """Few groups whose edits are underpriced even with all others out of the way, and those edits."""
        groups, edits = list(self.copy.traffic), self.edits
        settled = [group for group in groups if self.is_settled(group)]
        for dropped in [settled, *([group] for group in groups)]:
            fewer = [group for group in groups if group not in dropped]
            if len(fewer) < len(groups) and self.is_underpriced(fewer, found := self.edits_for(fewer)):
                groups, edits = fewer, found
        return groups, edits


class Cuts:
    def __init__(self, model: ExactModel) -> None:
        self.model = model
        self.crowds: set[tuple[Group, ...]] = set()

    def separate(self, solved: SolvedCopy) -> bool:
        """Cut off `solved` if it is underpriced, and its like in every other parallel copy."""
        if holds(solved.values, solved.copy.surplus):
            return False
        if not solved.is_underpriced(list(solved.copy.traffic), solved.edits):
            return False
        groups, edits = solved.core()
        is_simple = all(
            _has_one_lane(each) and not solved.copy.traffic[each].bank.has_wide_moves for each in groups
        )
        for copy in self.model.copies.values():
            if copy.touched and all(group in copy.traffic for group in groups):
                self._add_true_price(copy, solved, groups, edits)
                if tuple(groups) not in self.crowds and is_simple:
                    self._add_spare_unit(copy, groups)
                    self._add_first_edit(copy, groups)
        self.crowds.add(tuple(groups))
        return True

    def _add_true_price(
        self, copy: CopyVariables, solved: SolvedCopy, groups: list[Group], edits: list[Edit] | None
    ) -> None:
        """With no more to start from and no less to reach than in `solved`, the groups cost no less."""
        model, items = self.model, [item for group in groups for item in group]
        banks = {copy.traffic[group].bank.name for group in groups}
        alike = [copy.after[item].at(unit) for item in items for unit in sorted(solved.after[item])]
        for item in items:
            alike += [
                ~each for unit, each in copy.before[item].units.items() if unit not in solved.before[item]
            ]
        alike += [
            ~model.paid[unit]
            for unit in sorted(solved.unpaid)
            if model.function.machine.bank_of[unit].name in banks
        ]
        alike += [~copy.surplus] + [~copy.has_saved] * (not solved.has_saved)
        alike += [~copy.has_slots] * (not solved.has_slots)
        if edits is None:
            model.clause(*(~each for each in alike))
        elif copy.weight and FALSE not in alike:
            price = int(solved.price(edits))
            copy.surcharges.append((model.integer((0, price)), 1))
            model.add_surcharge(copy.surcharges[-1][0], price, copy.weight)
            model.linear(copy.price(groups), (price, HUGE), alike)

    def _add_spare_unit(self, copy: CopyVariables, groups: list[Group]) -> None:
        """To move at all, the groups must visit one more unit than they fill. So too for registers alone."""
        model, traffic = self.model, [copy.traffic[group] for group in groups]
        visits: dict[Unit, list[Literal]] = {}
        for group, each in zip(groups, traffic):
            for literals in (each.written, *(copy.before[item].units for item in group)):
                for unit, literal in literals.items():
                    visits.setdefault(unit, []).append(literal)
        visited = {unit: model.exactly_when_any(literals) for unit, literals in visits.items()}
        writes = [(unit, literal) for each in traffic for unit, literal in each.written.items()]
        terms = [(literal, 1) for unit, literal in visited.items() if unit < STACK]
        terms += [(each.stays, -1) for each in traffic]
        model.linear([*terms, (~model.any_of(each for unit, each in writes if unit < STACK), 1)], (1, HUGE))
        lasting = {model.demands.family[group[0].lane] for group in groups if not is_constant(model, group)}
        terms = [(literal, 1) for literal in visited.values()]
        model.linear([*terms, (~model.any_of(each for _, each in writes), 1)], (len(lasting) + 1, HUGE))

    def _add_first_edit(self, copy: CopyVariables, groups: list[Group]) -> None:
        """The first edit of the groups overwrites no last copy, and spills only what was in a register."""
        model, spare, first = self.model, defaultdict(list), []
        for item in (group[-1] for group in groups if not is_constant(model, group)):
            doubled, units = model.boolean(), copy.before[item].units
            model.linear([(literal, 1) for literal in units.values()], (2, HUGE), [doubled])
            for unit, literal in units.items():
                spare[unit].append((~literal, doubled))
        for group in groups:
            in_register = model.exactly_when_any(copy.before[item].in_register for item in group)
            for unit, written in copy.traffic[group].written.items():
                first.append(model.only_if_all(written, in_register if unit >= STACK else TRUE))
                for either in spare[unit]:
                    model.clause(~first[-1], *either)
        writes = (literal for group in groups for literal in copy.traffic[group].written.values())
        model.clause(~model.any_of(writes), *first)


def _has_one_lane(group: Group) -> bool:
    return group[0].lane == group[-1].lane
