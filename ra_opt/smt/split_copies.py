"""The states of the `split` encoding, and the edits that lead from one to the next in a parallel copy."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple

from ra_ir.function import Lane
from ra_ir.machine import STACK, Bank, EditKind, Location, Unit
from ra_opt.smt.formula import PricedFormula
from ra_opt.smt.script import all_of, any_of, implies, negated
from ra_opt.smt.split_needs import Content, Needs

OVERFLOW: Unit = 2 * STACK
State = dict[Content, dict[Unit, str]]
"""For each item that is needed, a variable for each unit that may hold it."""


class Place(NamedTuple):
    block: int
    position: int
    """The index of the instruction that the parallel copy comes before, or of its edge."""
    on_edge: bool


class Storage:
    """The units that an encoding has, and what is done to each anywhere in the function."""

    def __init__(self, formula: PricedFormula, needs: Needs, slots: int) -> None:
        self.formula, self.needs, self.function = formula, needs, needs.function
        limit, slots = formula.prices.stack_slots, self.function.fixed_slots + slots
        self.slots = list(range(STACK, STACK + (slots if limit is None else min(slots, limit))))
        if limit is None or slots < limit:
            self.slots.append(OVERFLOW)
        operands = (
            op for block in self.function.blocks for each in block.instructions for op in each.operands
        )
        wide = any(operand.stack_price is not None and operand.cls.width > 1 for operand in operands)
        self.single_slots = formula.scale == 1 and not (wide or self.function.fixed_slots)
        self.stack_operands = 0
        self.writes: dict[Unit, list[str]] = defaultdict(list)
        self.touches: dict[Unit, list[str]] = defaultdict(list)
        self.block = 0
        """The one whose code is being encoded."""
        self.uses: list[tuple[int, Unit, str]] = []
        """When a block writes a unit, or keeps a lane there."""

    def registers(self, bank: Bank, width: int = 1) -> list[Location]:
        """Where a move of this width can have its end."""
        locations = (bank.location(start, width) for start in bank.starts(width)[::width])
        return [each for each in locations if self.function.unusable.isdisjoint(each)]

    def stack_locations(self, width: int) -> list[Location]:
        slots = self.slots + [OVERFLOW] * (width - 1) * (OVERFLOW in self.slots)
        return [tuple(slots[start : start + width]) for start in range(len(slots) - width + 1)]

    def next_stack_operand(self, width: int) -> list[Location]:
        """Slots that are only ever used singly can be numbered in the order that operands take them."""
        self.stack_operands += 1
        return self.stack_locations(width)[: self.stack_operands if self.single_slots else None]

    def touch(self, location: Location, condition: str, writes: bool) -> None:
        for unit in location:
            self.uses += [(self.block, unit, condition)] if writes else []
            if unit >= STACK:
                self.touches[unit].append(condition)
            elif writes:
                self.writes[unit].append(condition)

    def keep(self, state: State) -> None:
        self.uses += ((self.block, *each) for holders in state.values() for each in holders.items())

    def state(self, items: Iterable[Content]) -> State:
        """New variables. Each item but a constant is somewhere, and a unit holds only what may share it."""
        formula, state = self.formula, {}
        for item in sorted(items):
            value = self.function.value_of[item.lane]
            units = [unit for unit in value.bank.units if unit not in self.function.unusable]
            state[item] = {unit: formula.variable() for unit in units + self.slots * value.bank.spillable}
            if value.remat is None:
                formula.require(any_of(state[item].values()))
            for unit in self.slots * value.bank.spillable:
                self.touches[unit].append(state[item][unit])
        occupants = defaultdict(list)
        for family in self.needs.families(state):
            for unit in state[family[0]].keys() - {OVERFLOW}:
                occupants[unit].append(any_of(state[item][unit] for item in family))
                for one, other in combinations(family, 2):
                    if not self.needs.may_share(one.lane, other.lane):
                        formula.at_most_one((state[one][unit], state[other][unit]))
        for each in occupants.values():
            formula.at_most_one(each)
        return state

    def close(self) -> str:
        """Past the fixed ones, slots are used without a hole. Return whether any without a name is."""
        overflows = self.formula.name(any_of(self.touches[OVERFLOW]))
        for slot in self.slots[self.function.fixed_slots :]:
            self.formula.require(implies(overflows, any_of(self.touches[slot])))
        return overflows


@dataclass
class Form:
    """One kind of edit, with a variable for each source and target that it can have."""

    price: int
    targets: dict[Location, str]
    sources: dict[Location, str]
    constant: Lane | None = None


class ParallelCopyEncoding:
    """`depth` single edits, and then, if all of those are made, one parallel step for any others."""

    def __init__(self, storage: Storage, place: Place, state: State, depth: int) -> None:
        self.storage, self.formula, self.function, self.place = (
            storage,
            storage.formula,
            storage.function,
            place,
        )
        prices = self.formula.prices
        self.weight = prices.edge_weight(*place[:2]) if place.on_edge else prices.block_weight(place.block)
        self.steps: list[list[Form]] = []
        active = []
        for _ in range(depth):
            self.steps.append(forms := list(self.forms(state)))
            active.append(self.choose_edit(forms))
            state = self.run_edit(forms, state)
        self.before, self.after = state, storage.state(state)
        changes = [each for family in storage.needs.families(state) for each in self.move_family(family)]
        self.parallel = self.formula.name(any_of(changes))
        """Whether the parallel step does anything."""
        active.append(self.parallel)
        for earlier, later in pairwise(active):
            self.formula.require(implies(later, earlier))
        if place.on_edge:
            self.formula.charge(active[0], self.formula.scale * prices.jump_cost(*place[:2]), place)

    def charge(self, condition: str, scaled_price: int, payer: Lane | None = None) -> None:
        self.formula.charge(condition, self.weight * scaled_price, self.place, payer)

    def forms(self, state: State) -> Iterator[Form]:
        prices, storage = self.formula.prices, self.storage

        def variables(locations: Iterable[Location]) -> dict[Location, str]:
            return {location: self.formula.variable() for location in locations}

        values = {item.lane: self.function.value_of[item.lane] for item in state}
        for bank in dict.fromkeys(value.bank for value in values.values()):
            for move in bank.moves:
                registers, slots = storage.registers(bank, move.width), storage.stack_locations(move.width)
                if move.kind is EditKind.SWAP:
                    pairs = variables(one + other for one, other in combinations(registers, 2))
                    yield Form(prices.move(move.kind, bank), pairs, {at[::-1]: pairs[at] for at in pairs})
                    continue
                yield Form(
                    prices.move(move.kind, bank, move.width),
                    variables(slots if move.kind is EditKind.SPILL else registers),
                    variables(slots if move.kind is EditKind.RELOAD else registers),
                )
        for lane, value in values.items():
            if value.remat:
                targets = variables((start,) for start in self.function.starts(value.remat.cls))
                yield Form(prices.remat(lane), targets, {}, lane)

    def choose_edit(self, forms: list[Form]) -> str:
        """At most one edit is made. Return whether one is."""
        formula = self.formula
        formula.at_most_one(chosen for form in forms for chosen in form.targets.values())
        for form in forms:
            made = formula.name(any_of(form.targets.values()))
            self.charge(made, formula.scale * form.price)
            if form.constant is None:
                formula.require(f"(= {made} {any_of(form.sources.values())})")
                formula.at_most_one(form.sources.values())
            for location, chosen in form.sources.items():
                formula.require(implies(chosen, negated(form.targets.get(location, "false"))))
                self.storage.touch(location, chosen, writes=False)
            for location, chosen in form.targets.items():
                self.storage.touch(location, chosen, writes=True)
        return formula.name(any_of(chosen for form in forms for chosen in form.targets.values()))

    def run_edit(self, forms: list[Form], before: State) -> State:
        formula, after = self.formula, self.storage.state(before)
        writers: dict[Unit, list[tuple[str, int, int]]] = defaultdict(list)
        lost = defaultdict(list)
        for number, form in enumerate(forms):
            remat = None if form.constant is None else self.function.value_of[form.constant].remat
            for location, chosen in form.targets.items():
                for offset, unit in enumerate(location):
                    writers[unit].append((chosen, number, offset))
                for unit in {*location, *(remat.clobbers if remat else ())} - {OVERFLOW}:
                    lost[unit].append(chosen)
        for item, holders in after.items():
            carried: dict[tuple[int, int], str] = {}
            for unit, held in holders.items():
                ways = [all_of((before[item].get(unit, "false"), negated(any_of(lost[unit]))))]
                for chosen, number, offset in writers[unit]:
                    if (number, offset) not in carried:
                        carried[number, offset] = formula.name(
                            _carries(forms[number], offset, item, before[item])
                        )
                    ways.append(all_of((chosen, carried[number, offset])))
                formula.require(implies(held, *ways))
        return after

    def move_family(self, family: list[Content]) -> list[str]:
        """The parallel step, for items that may share units. Return whether it fills each unit."""
        formula, before, after = self.formula, self.before, self.after
        payer = family[0].lane
        bank = self.function.value_of[payer].bank
        filled = {
            unit: formula.name(
                any_of(
                    all_of((after[item][unit], negated(before[item].get(unit, "false")))) for item in family
                )
            )
            for unit in after[family[0]]
        }
        copy, spill, reload = (
            formula.unit_price(kind, bank) for kind in (EditKind.COPY, EditKind.SPILL, EditKind.RELOAD)
        )
        if copy is None:
            formula.require(negated(any_of(filled.values())))
            return []
        constants = [item.lane for item in family if self.function.value_of[item.lane].remat]
        fetches = [formula.scale * formula.prices.remat(lane) for lane in constants]
        fetches += [] if reload is None else [reload]
        least = min([copy, *fetches])
        for unit, condition in filled.items():
            self.charge(condition, least if unit < STACK else spill or 0, payer)
            self.storage.touch((unit,), condition, writes=True)
        if fetches:
            # The fetch is one of the moves into a register that are paid for above, unless there is none.
            fetched = formula.name(any_of(map(self.fetch, family)))
            stays = any_of(condition for unit, condition in filled.items() if unit < STACK)
            self.charge(fetched, min(fetches) - least, payer)
            self.charge(all_of((fetched, negated(stays))), least, payer)
        else:
            formula.require(negated(any_of(map(self.fetch, family))))
        return list(filled.values())

    def fetch(self, item: Content) -> str:
        """Require that `item` comes from somewhere. Return whether it is moved while in no register."""
        formula, before, after = self.formula, self.before[item], self.after[item]
        moved = any_of(all_of((held, negated(before.get(unit, "false")))) for unit, held in after.items())
        in_register = any_of(held for unit, held in before.items() if unit < STACK)
        fetched = formula.name(all_of((moved, negated(in_register))))
        on_stack = any_of(held for unit, held in before.items() if unit >= STACK)
        remat = self.function.value_of[item.lane].remat
        can_make = "false"
        if remat and self.function.starts(remat.cls):
            flags = (holders.get(unit, "false") for holders in self.after.values() for unit in remat.clobbers)
            can_make = negated(any_of(flags))
        formula.require(implies(fetched, on_stack, can_make))
        return fetched


def _carries(form: Form, offset: int, item: Content, holders: dict[Unit, str]) -> str:
    """Whether an edit of this form writes `item` into the unit at `offset` of its target."""
    if form.constant is not None:
        return "true" if form.constant == item.lane else "false"
    return any_of(all_of((chosen, holders.get(at[offset], "false"))) for at, chosen in form.sources.items())
