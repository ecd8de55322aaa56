"""The `split` space for CP-SAT, with a Boolean for each item, named unit and program point.

Instructions and edges are stated exactly. Each parallel copy is a relaxation, which `cuts` tightens.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ra_ir.analysis.liveness import used_lanes
from ra_ir.analysis.loosening import loosened
from ra_ir.check.rules import separations
from ra_ir.frame_prices import Use
from ra_ir.function import UNDEFINED, EdgeSite, Instruction, Lane, Operand
from ra_ir.machine import WHOLE, Location, Unit, on_stack
from ra_opt.solvers.cpsat_model import FALSE, HUGE, TRUE, Literal
from ra_opt.split.exact.demands import Item
from ra_opt.split.exact.parallel_copy import CopyVariables
from ra_opt.split.exact.state import NOWHERE, Holding, State, StateModel
from ra_opt.split.exact.storage import NamedUnits

Choice = dict[Location, Literal]
"""Where an operand is."""


class Site(NamedTuple):
    """Where a parallel copy is: before an instruction of a block, or on one of its edges."""

    block: int
    position: int
    on_edge: bool


class ExactModel(StateModel):
    def __init__(self, storage: NamedUnits, ceiling: int | None) -> None:
        """It is empty until `build` has run. It may leave out allocations that cost more than `ceiling`."""
        super().__init__(storage, ceiling)
        self.entries: dict[int, State] = {0: {}}
        self.copies: dict[Site, CopyVariables] = {}
        self.operands: dict[tuple[int, int], list[Choice]] = {}
        self.arrivals: dict[tuple[int, int], State] = {}
        """The state in which each instruction reads its operands."""

    def build(self) -> Iterator[None]:
        """Add all variables and constraints, with a pause after each step."""
        for number in self.demands.order[1:]:
            self._add_entry(number)
            yield
        for number in self.demands.order:
            block, state = self.function.blocks[number], self.entries[number]
            for index in range(len(block.instructions)):
                if self._has_copy_before(number, index):
                    items, weight = self.demands.at[number][index], self.prices.block_weight(number)
                    state = self._add_copy(Site(number, index, False), state, items, weight, 0)
                state = self._add_instruction(number, index, state)
                yield
            for index in range(len(block.edges)):
                self._add_edge(number, index, state)
                yield
        for units in self.storage.interchangeable:
            self._add_order_of_first_writes(units)
            yield

    def _has_copy_before(self, number: int, index: int) -> bool:
        """Edits are as well off after an instruction that touches nothing movable, or on a jump's edge."""
        block, bank_of = self.function.blocks[number], self.function.machine.bank_of
        instruction = block.instructions[index]
        if index == len(block.instructions) - 1:
            return not block.edges or self.function.edge_site(number, 0) is not EdgeSite.SOURCE
        destroys = any(bank_of[unit].moves for unit in instruction.destroys(WHOLE))
        return (number, index) != (0, 0) and (destroys or bool(instruction.operands))

    def _add_copy(self, site: Site, state: State, items: set[Item], weight: int, jump: int) -> State:
        copy = self.copies[site] = CopyVariables(self, state, items, weight, jump)
        if self.frame:
            block = site.block
            if site.on_edge and self.function.edge_site(block, site.position) is EdgeSite.TARGET:
                block = self.function.blocks[block].edges[site.position].target
            copy.has_saved, copy.has_slots = (self.frame.allows(Use(block, each)) for each in (False, True))
            self.frame.require(block, [copy.touched, *(each.units for each in copy.before.values())])
        return copy.after

    def _add_entry(self, number: int) -> None:
        storage, parameters = self.storage, self.function.blocks[number].parameters
        state = self.entries[number] = {}
        for item in sorted(self.demands.at[number][0]):
            state[item] = holding = self.holding(storage.units_of(item.lane))
            self.require_held(item, holding)
            if item.lane in parameters and item.lane in storage.home and storage.slots_of(item.lane):
                home = storage.home[item.lane]
                # A parameter arrives in its home only in place of one more shared slot than those named.
                shared = [(holding.at(slot), 1) for slot in storage.shared[item.lane]]
                self.linear([] if storage.complete else shared, (storage.depth, HUGE), [holding.at(home)])
                self.surpluses.append(holding.at(home))
        self.add_capacity(state)

    def _add_edge(self, number: int, index: int, state: State) -> None:
        edge, site = self.function.blocks[number].edges[index], self.function.edge_site(number, index)
        passed, home = self.demands.passed(edge), self.storage.home
        items = set(passed.values())
        if edge.clobbers:
            state = {item: self.part_of(each, edge.clobbers) for item, each in state.items() if item in items}
        # Where nothing is bound, the target's first parallel copy does as well as one just before it.
        binds = edge.arguments and not self.function.is_removable(edge.target)
        if site is not EdgeSite.NONE and (site is not EdgeSite.TARGET or binds):
            weight, jump = self.prices.edge_weight(number, index), self.prices.jump_cost(number, index)
            state = self._add_copy(Site(number, index, True), state, items, weight, jump)
        for item, source in passed.items():
            arriving, leaving = self.entries[edge.target][item], state.get(source, NOWHERE)
            self.clause(~arriving.in_register, leaving.in_register)
            for unit, literal in arriving.units.items():
                self.clause(~literal, leaving.at(home[source.lane] if unit == home.get(item.lane) else unit))

    def _add_instruction(self, number: int, index: int, state: State) -> State:
        instruction = self.function.blocks[number].instructions[index]
        choices = self.operands[number, index] = self._choose_locations(instruction)
        self.arrivals[number, index] = state
        self._add_forms(instruction, choices, self.prices.block_weight(number))
        defined: dict[Lane, Holding] = {}
        writes: dict[Unit, list[Literal]] = defaultdict(list)
        for operand, choice in zip(instruction.operands, choices):
            for offset, lane in enumerate(operand.lanes):
                units = {location[offset]: literal for location, literal in choice.items()}
                in_register = ~self._on_stack(choice)
                if operand.is_def:
                    defined[lane] = Holding(units, in_register)
                    for unit, literal in units.items():
                        writes[unit].append(literal)
                elif lane != UNDEFINED:
                    holding = state.get(self.demands.item(lane, operand.cls.bits), NOWHERE)
                    self.clause(~in_register, holding.in_register)
                    for unit, literal in units.items():
                        self.clause(~literal, holding.at(unit))
        wanted = sorted(self.demands.at[number][index + 1])
        survivors = self._survivors(instruction, {item: state[item] for item in wanted if item in state})
        self.add_capacity(survivors, writes)
        self.writes.append(writes)
        if self.frame:
            written = ({unit: each} for unit, literals in writes.items() for each in literals)
            self.frame.require(number, [*written, *(each.units for each in state.values())])
        return survivors | {item: defined[item.lane] for item in wanted if item.lane in defined}

    def _survivors(self, instruction: Instruction, state: State) -> State:
        """An item that is not read has no use for a unit that is destroyed, so it keeps its variables."""
        read, survivors = used_lanes(instruction), {}
        for item, holding in state.items():
            lost = instruction.destroys(item.bits)
            if item.lane in read:
                survivors[item] = self.part_of(holding, lost)
            else:
                self.implies_all(TRUE, [~literal for unit, literal in holding.units.items() if unit in lost])
                units = {unit: literal for unit, literal in holding.units.items() if unit not in lost}
                survivors[item] = Holding(units, holding.in_register)
        return survivors

    def _choose_locations(self, instruction: Instruction) -> list[Choice]:
        """A def that is tied in every form has the variables of its use."""
        operands, choices = loosened(instruction).operands, {}
        slots: dict[int, list[Location]] = defaultdict(list)
        for form in instruction.forms if instruction.has_forms else ():
            for index, operand in enumerate(own := form.instruction.operands):
                if operand.tied is not None and operands[index].tied is None:
                    shared = self._slots_for([operand, own[operand.tied]])
                    slots[index] += shared
                    slots[operand.tied] += shared
        tied_to = {operand.tied: operand for operand in operands}
        for index, operand in enumerate(operands):
            if operand.tied is None:
                together = [operand, tied_to[index]] if index in tied_to else [operand]
                locations = self._registers_for(instruction, together) + self._slots_for(together)
                locations = list(dict.fromkeys(locations + slots[index]))
                choices[index] = {each: TRUE if len(locations) == 1 else self.boolean() for each in locations}
                self.clause(*choices[index].values())
                self.at_most_one(choices[index].values())
        return [choices[index if each.tied is None else each.tied] for index, each in enumerate(operands)]

    def _registers_for(self, instruction: Instruction, operands: list[Operand]) -> list[Location]:
        cls = operands[0].cls
        allowed = set(self.storage.registers[cls.bank.name])
        if operands[0].late:
            allowed -= instruction.destroys(cls.bits)
        starts = (start for start in dict.fromkeys(cls.starts) if start in operands[-1].cls.starts)
        return [at for start in starts if allowed.issuperset(at := cls.bank.location(start, cls.width))]

    def _slots_for(self, operands: list[Operand]) -> list[Location]:
        storage, width = self.storage, operands[0].cls.width
        if any(operand.stack_price is None for operand in operands):
            return []
        if storage.bounded:
            starts = range(len(storage.slots) - width + 1)
            allowed = (k for k in starts if all(each.slot in (None, k) for each in operands))
            return [tuple(storage.slots[k : k + width]) for k in allowed]
        lane = max(operand.lanes[0] for operand in operands)
        if lane == UNDEFINED:
            return [tuple(storage.new_slots(1))]
        return [(slot,) for slot in (storage.shared[lane] if len(operands) > 1 else storage.slots_of(lane))]

    def _on_stack(self, choice: Choice) -> Literal:
        stacked = [literal for location, literal in choice.items() if on_stack(location)]
        return TRUE if len(stacked) == len(choice) else self.exactly_when_any(stacked)

    def _add_forms(self, instruction: Instruction, choices: list[Choice], weight: int) -> None:
        """The `choices` meet the rules that all forms have in common. Each form adds its own."""
        forms = instruction.forms
        literals = [self.boolean() if len(forms) > 1 else TRUE for _ in forms]
        self.clause(*literals)
        self.at_most_one(literals)
        for form, taken in zip(forms, literals):
            if form.price:
                self.objective.append((taken, weight * self.prices.form(form)))
            if len(forms) > 1:
                self._add_classes_and_ties(form.instruction, choices, taken)
            self._add_separations(form.instruction, choices, taken)
            self._add_stack_operands(form.instruction, choices, weight, taken)

    def _add_classes_and_ties(self, instruction: Instruction, choices: list[Choice], taken: Literal) -> None:
        for operand, choice in zip(instruction.operands, choices):
            for location, literal in choice.items():
                if (
                    operand.stack_price is None
                    if on_stack(location)
                    else location[0] not in operand.cls.start_set
                ):
                    self.clause(~taken, ~literal)
                elif operand.tied is not None:
                    self.clause(~taken, ~literal, choices[operand.tied].get(location, FALSE))

    def _add_separations(self, instruction: Instruction, choices: list[Choice], taken: Literal) -> None:
        for first, second, or_same_start in separations(instruction):
            covering: dict[Unit, list[Location]] = defaultdict(list)
            for location in choices[second]:
                for unit in location:
                    covering[unit].append(location)
            for one, literal in choices[first].items():
                for other in dict.fromkeys(other for unit in one for other in covering[unit]):
                    if not (or_same_start and one[0] == other[0]):
                        self.clause(~taken, ~literal, ~choices[second][other])

    def _add_stack_operands(
        self, instruction: Instruction, choices: list[Choice], weight: int, taken: Literal
    ) -> None:
        stacked = [self._on_stack(choice) for choice in choices]
        for operand, literal in zip(instruction.operands, stacked):
            if literal != FALSE:
                paid = literal if taken == TRUE else ~self.exactly_when_any([~taken, ~literal])
                self.objective.append((paid, weight * self.prices.stack_operand(operand)))
        if instruction.stack_sets:
            forms = (
                self.only_if_all(*(each if index in form else ~each for index, each in enumerate(stacked)))
                for form in (frozenset[int](), *instruction.stack_sets)
            )
            self.clause(~taken, *forms)

    def _add_order_of_first_writes(self, units: list[Unit]) -> None:
        """Of interchangeable units, none is written before the one before it. That loses only renamings."""
        written = dict.fromkeys(units, FALSE)
        for writes in self.writes:
            for unit, following in pairwise(units):
                if written[unit] != TRUE and writes.get(unit):
                    written[unit] = self.exactly_when_any([written[unit], *writes[unit]])
                for literal in writes.get(following, ()):
                    self.clause(~literal, written[unit])
        for unit, following in pairwise(units):
            if unit in self.paid:
                self.clause(~self.paid[following], self.paid[unit])
