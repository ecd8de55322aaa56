"""The `split` space for z3: a Boolean for each item, unit and point, true if the unit holds the item there.

Instructions and edges are encoded exactly. Two things make the encoding a relaxation of all that the checker
accepts, and both can be tightened:

- The first edits of a parallel copy are encoded singly. The rest are one parallel step, which pays a move for
  each unit that it fills and a fetch for each item that was in no register, and so misses cycles and scratch.
- The first few stack slots have names. All others are one unit, `OVERFLOW`, which holds any number of items.

Registers that cost something and that nothing tells apart are used in order, which loses only renamings.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise

from ra_ir.cost import Prices
from ra_ir.function import UNDEFINED, EdgeSite, Form, Instruction, Operand
from ra_ir.machine import STACK, Location, Unit
from ra_opt.smt.constraints import kept_apart, variants
from ra_opt.smt.formula import PricedFormula
from ra_opt.smt.frame import add_frame
from ra_opt.smt.script import all_of, any_of, implies, negated
from ra_opt.smt.split_copies import OVERFLOW, ParallelCopyEncoding, Place, State, Storage
from ra_opt.smt.split_needs import Content, Needs

Choice = dict[Location, str]
"""A variable for each location that an operand can have."""


class SplitEncoding:
    def __init__(self, prices: Prices, deadline: float, slots: int, depths: Mapping[Place, int]) -> None:
        self.prices, self.function, self.depths = prices, prices.function, depths
        self.formula = PricedFormula(prices, deadline)
        self.needs = Needs(self.function)
        self.storage = Storage(self.formula, self.needs, slots)
        self.used = {unit: self.formula.variable() for unit in sorted(prices.unit_costs)}
        self.parallel_copies: dict[Place, ParallelCopyEncoding] = {}
        self.operands: dict[tuple[int, int], list[Choice]] = {}
        self.entries: list[State] = [
            self.storage.state(needed[0]) if number else {item: {} for item in needed[0]}
            for number, needed in enumerate(self.needs.before)
        ]
        for number in range(len(self.function.blocks)):
            self.add_block(number)
        self.overflows = self.storage.close()
        """Whether the solution uses slots that have no name."""
        self.add_register_costs()

    def add_block(self, number: int) -> None:
        block, state = self.function.blocks[number], self.entries[number]
        self.storage.block = number
        for index, instruction in enumerate(block.instructions):
            # In a removable block, all edits may as well be on the edge out, which is charged the jump.
            if (number, index) != (0, 0) and not self.function.is_removable(number):
                state = self.add_parallel_copy(Place(number, index, False), state)
            choices = self.operands[number, index] = self.add_operands(instruction, number)
            state = self.add_effect(instruction, choices, state, self.needs.before[number][index + 1])
            if instruction.clobbers:
                self.add_counting_lemma(state)
        for index in range(len(block.edges)):
            self.add_edge(number, index, state)

    def add_parallel_copy(self, place: Place, state: State) -> State:
        copy = ParallelCopyEncoding(self.storage, place, state, self.depths.get(place, 0))
        self.parallel_copies[place] = copy
        if self.prices.frame:
            self.storage.keep(state)
        return copy.after

    def add_operands(self, instruction: Instruction, block: int) -> list[Choice]:
        formula, forms = self.formula, variants(instruction)
        weight = formula.scale * self.prices.block_weight(block)
        choices = [
            self.add_operand(instruction, [rules.operands[order.index(index)] for rules, order, _ in forms])
            for index in range(len(instruction.operands))
        ]
        switches = [formula.variable() for _ in forms] if len(forms) > 1 else ["true"]
        formula.require(any_of(switches))
        for (rules, order, price), taken in zip(forms, switches):
            ordered = [choices[index] for index in order]
            self.add_operand_rules(rules, ordered, taken)
            formula.charge(taken, weight * self.prices.form(Form(rules, price=price)))
            for operand, choice in zip(rules.operands, ordered):
                formula.charge(all_of((taken, on_stack(choice))), weight * self.prices.stack_operand(operand))
        return choices

    def add_operand(self, instruction: Instruction, places: list[Operand]) -> Choice:
        """For an operand that may stand in any of these `places`."""
        operand, cls, formula = places[0], places[0].cls, self.formula
        barred = self.function.unusable | (instruction.destroys(cls.bits) if operand.late else frozenset())
        starts = dict.fromkeys(start for each in places for start in each.cls.starts)
        locations = [at for start in starts if barred.isdisjoint(at := cls.bank.location(start, cls.width))]
        if any(each.stack_price is not None for each in places):
            slots = self.storage.next_stack_operand(cls.width)
            locations += (at for at in slots if operand.slot in (None, at[0] - STACK))
        choice = {location: formula.variable() for location in locations}
        formula.require(any_of(choice.values()))
        formula.at_most_one(choice.values())
        for location, chosen in choice.items():
            self.storage.touch(location, chosen, writes=operand.is_def)
        return choice

    def add_operand_rules(self, instruction: Instruction, choices: list[Choice], taken: str) -> None:
        def require(rule: str) -> None:
            self.formula.require(implies(taken, rule))

        for operand, choice in zip(instruction.operands, choices):
            for (start, *_), chosen in choice.items():
                if operand.stack_price is None if start >= STACK else start not in operand.cls.start_set:
                    require(negated(chosen))
            if operand.tied is not None:
                for location, chosen in choice.items():
                    require(implies(chosen, choices[operand.tied].get(location, "false")))
        for apart in kept_apart(instruction):
            first, second = choices[apart.first], choices[apart.second]
            starts = {location[0]: chosen for location, chosen in second.items()}
            covered = covers([second])
            for location, chosen in first.items():
                overlap = any_of(covered.get(unit, "false") for unit in location)
                excuse = starts.get(location[0], "false") if apart.or_same_start else "false"
                require(implies(chosen, negated(overlap), excuse))
        if instruction.stack_sets:
            stacked = list(map(on_stack, choices))
            forms = (
                all_of(each if index in form else negated(each) for index, each in enumerate(stacked))
                for form in (frozenset(), *instruction.stack_sets)
            )
            require(any_of(forms))

    def add_effect(
        self, instruction: Instruction, choices: list[Choice], before: State, needed: set[Content]
    ) -> State:
        """Uses find their lanes in `before`. Return the state that the instruction leaves."""
        formula, read = self.formula, set()
        given: dict[int, dict[Unit, list[str]]] = {}
        for operand, choice in zip(instruction.operands, choices):
            for offset, lane in enumerate(operand.lanes):
                if operand.is_def:
                    given[lane] = defaultdict(list)
                    for location, chosen in choice.items():
                        given[lane][location[offset]].append(chosen)
                elif lane != UNDEFINED:
                    read.add(item := self.needs.item(lane, operand.cls.bits))
                    for location, chosen in choice.items():
                        formula.require(implies(chosen, before[item].get(location[offset], "false")))
        overwritten = covers(
            choice for operand, choice in zip(instruction.operands, choices) if operand.is_def
        )
        after: State = {}
        for item in sorted(needed):
            if item.lane in given:
                after[item] = {unit: formula.name(any_of(ways)) for unit, ways in given[item.lane].items()}
                continue
            destroyed = instruction.destroys(min(item.bits, self.function.value_of[item.lane].bits))
            after[item] = {}
            for unit, held in before[item].items():
                survives = "false" if unit in destroyed else negated(overwritten.get(unit, "false"))
                if item not in read:
                    # Nothing reads a copy that is lost here, so the edits before may as well forget it.
                    formula.require(implies(held, survives))
                if unit not in destroyed:
                    after[item][unit] = formula.name(all_of((held, survives))) if item in read else held
        return after

    def add_edge(self, number: int, index: int, at_end: State) -> None:
        edge = self.function.blocks[number].edges[index]
        state = {
            item: {unit: held for unit, held in at_end[item].items() if unit not in edge.clobbers}
            for item in sorted(self.needs.on_edge(edge))
        }
        site = self.function.edge_site(number, index)
        if site is not EdgeSite.NONE and not (
            site is EdgeSite.TARGET and self.function.is_removable(edge.target)
        ):
            self.storage.block = edge.target if site is EdgeSite.TARGET else number
            state = self.add_parallel_copy(Place(number, index, True), state)
        for item, supplier in sorted(self.needs.suppliers(edge).items()):
            for unit, held in self.entries[edge.target][item].items():
                self.formula.require(implies(held, state[supplier].get(unit, "false")))

    def add_counting_lemma(self, state: State) -> None:
        """No more families are in priced registers than are paid for. z3 is slow to see that by itself."""
        for bank in self.function.machine.banks:
            priced = [unit for unit in bank.units if unit in self.used]
            terms = Counter(negated(self.used[unit]) for unit in priced)
            for family in self.needs.families(state):
                # Where a lane is undefined, any register holds it without having been written.
                held = (
                    state[item].get(unit, "false")
                    for item in family
                    if self.needs.always_defined(item.lane)
                    for unit in priced
                )
                terms[self.formula.name(any_of(held))] += 1
            self.formula.require_sum(terms, len(priced))

    def add_register_costs(self) -> None:
        formula, costs, used = self.formula, self.prices.unit_costs, self.used
        for unit, paid in used.items():
            formula.require(implies(any_of(self.storage.writes[unit]), paid))
            formula.charge(paid, 0 if self.prices.frame else formula.scale * costs[unit])
        if self.prices.frame:
            add_frame(formula, self.prices.frame, used, self.storage.uses)
        alike = defaultdict(list)
        distinctions = self.distinctions()
        for unit, paid in used.items():
            alike[costs[unit], *(unit in each for each in distinctions)].append(paid)
        for group in alike.values():
            for earlier, later in pairwise(group):
                formula.require(implies(later, earlier))

    def distinctions(self) -> set[frozenset[Unit]]:
        """Sets of units, such that two units that no set separates can be exchanged in any allocation."""
        function = self.function
        instructions = [each for block in function.blocks for each in block.instructions]
        remats = [value.remat for value in function.values if value.remat]
        classes = {operand.cls for each in instructions for operand in each.operands}
        classes.update(remat.cls for remat in remats)
        wide = [cls.bank for cls in classes if cls.width > 1]
        wide += (bank for bank in function.machine.banks if any(move.width > 1 for move in bank.moves))
        return {
            *(frozenset(bank.units) for bank in function.machine.banks),
            *(frozenset(cls.starts) for cls in classes),
            *(each.clobbers for each in instructions),
            *(each.partial_clobber.units for each in instructions if each.partial_clobber),
            *(edge.clobbers for block in function.blocks for edge in block.edges),
            *(frozenset({unit}) for bank in set(wide) for unit in bank.units),
        }


def on_stack(choice: Choice) -> str:
    return any_of(chosen for location, chosen in choice.items() if location[0] >= STACK)


def covers(choices: Iterable[Choice]) -> dict[Unit, str]:
    """For each unit with a name, whether one of these operands takes it."""
    ways = defaultdict(list)
    for choice in choices:
        for location, chosen in choice.items():
            for unit in location:
                ways[unit].append(chosen)
    return {unit: any_of(each) for unit, each in ways.items() if unit != OVERFLOW}
