"""The cheapest allocation that the checker accepts, by shortest paths over every state of a tiny machine.

A state says which lanes each unit holds. Cut at its joins, the blocks with several ways in, a function is a
forest. Each point has a table of the least cost from there on: a row for each state, and a further axis for
each join, whose entry state is tried in every possible way.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations, product
from math import prod
from operator import or_

import numpy as np

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.analysis.flow import Flow
from ra_ir.check.rules import operand_faults
from ra_ir.function import UNDEFINED, EdgeSite
from ra_ir.machine import STACK, WHOLE, EditKind

MOST_STATES = 2500
MOST_CELLS = 1_500_000
NEVER = np.longdouble("inf")
EXACT = 2 ** np.finfo(np.longdouble).nmant
"""The tables count exactly up to here."""


class TooLarge(Exception):
    """Brute force would take more than a few seconds."""


@dataclass
class _Choice:
    """An edit, or a placement of operands. It takes row k to row `rows[k]`, or to -1 where it is illegal."""

    what: object
    cost: int
    writes: frozenset
    rows: np.ndarray


@dataclass
class _Step:
    """Exactly one of the choices is made."""

    place: tuple | None
    choices: list
    then: list


@dataclass
class _Edits(_Step):
    """Any series of choices is made. The states that arrive are the first rows."""

    arriving: int
    jump: int


@dataclass
class _Barred:
    """No unpaid register is written, and none of the blocks names any of the units."""

    unpaid: set
    blocks: set = frozenset()
    units: set = frozenset()


@dataclass
class _Join:
    block: int
    states: list


class SplitSearch:
    """A state has a bit mask for each unit: one bit for each lane and each count of intact bits."""

    def __init__(self, prices, slots):
        self.prices, self.function = prices, prices.function
        function = self.function
        self.slots = range(STACK, STACK + slots)
        self.units = [
            *(unit for unit in function.machine.bank_of if unit not in function.unusable),
            *self.slots,
        ]
        self.column = {unit: column for column, unit in enumerate(self.units)}
        spared_bits = {
            each.partial_clobber.bits
            for block in function.blocks
            for each in block.instructions
            if each.partial_clobber
        }
        self.levels = sorted({*spared_bits, WHOLE})
        if len(self.levels) * len(function.value_of) > 63:
            raise TooLarge
        self.constants = {value.lanes[0]: value.remat for value in function.values if value.remat}
        self.fitting = {
            unit: self.mask(
                lane
                for lane, value in enumerate(function.value_of)
                if unit in value.bank.units or unit >= STACK
            )
            for unit in self.units
        }
        self.live_in = self.liveness()
        self.edits = list(self.every_edit())
        self.after_edits = cache(self.after_edits)
        self.joins = [block for block in Flow(function).order if len(function.predecessors[block]) > 1]
        self.arrivals, self.entries = {}, {}
        self.trees = {0: self.block(0, [(0,) * len(self.units)])}
        for join in self.joins:
            self.entries[join] = self.weakenings(self.arrivals[join], self.live_in[join])
            self.trees[join] = self.block(join, self.entries[join])

    def cheapest(self):
        """The least cost and an allocation that has it, or None."""
        if not all(self.entries.values()):
            return None
        if prod(map(len, self.entries.values())) > MOST_CELLS:
            raise TooLarge
        best = (np.inf,)
        for fee, barred in self.purchases():
            if fee < best[0]:
                total = fee + self.total(barred)
                if total.min() < best[0]:
                    best = total.min(), barred, np.unravel_index(total.argmin(), total.shape)[1:]
        if EXACT < best[0] < NEVER:
            raise TooLarge
        return None if best[0] == np.inf else (int(best[0]), self.allocation(*best[1:]))

    def purchases(self):
        """Each choice of registers to write and of a place for the frame: its cost, and what it rules out."""
        priced, frame = self.prices.unit_costs, self.prices.frame
        for paid in (each for count in range(len(priced) + 1) for each in combinations(priced, count)):
            unpaid = priced.keys() - set(paid)
            if frame is None:
                yield sum(priced[unit] for unit in paid), _Barred(unpaid)
            for placement in frame.placements if frame else ():
                outside = set(range(len(self.function.blocks))) - placement.blocks
                if not placement.is_bare or frame.is_aligned(paid):
                    fee = frame.cost_at(placement, paid)
                    barred = unpaid.union(self.slots if placement.is_bare else ())
                    named = {*frame.callee_saved, *self.slots}
                    yield fee, _Barred(barred, outside, named)

    def is_allowed(self, step, choice, barred):
        if not barred.unpaid.isdisjoint(choice.writes):
            return False
        if not barred.blocks or choice.what is None:
            return True
        kind, number, index = step.place
        block = self.function.blocks[number]
        if kind == "operands":
            placed = zip(block.instructions[index].operands, choice.what)
            named = [unit for op, at in placed for unit, lane in zip(at, op.lanes) if op.is_def or lane >= 0]
        else:
            named = choice.what.target + choice.what.source
        if kind == "edges" and self.function.edge_site(number, index) is EdgeSite.TARGET:
            number = block.edges[index].target
        return number not in barred.blocks or barred.units.isdisjoint(named)

    # The states, forwards.

    def mask(self, lanes):
        count = len(self.levels)
        return sum(((1 << count) - 1) << lane * count for lane in set(lanes) - {UNDEFINED})

    def bit(self, lane, bits):
        return 1 << lane * len(self.levels) + next(k for k, level in enumerate(self.levels) if level >= bits)

    def liveness(self):
        blocks = self.function.blocks
        self.live_in = [frozenset()] * len(blocks)
        while (found := [self.live_before(number, 0) for number in range(len(blocks))]) != self.live_in:
            self.live_in = found
        return found

    def live_on(self, edge):
        bound = dict(zip(self.function.blocks[edge.target].parameters, edge.arguments))
        return frozenset(bound.get(lane, lane) for lane in self.live_in[edge.target]) - {UNDEFINED}

    def live_before(self, number, index):
        block = self.function.blocks[number]
        live = set().union(*map(self.live_on, block.edges))
        for instruction in reversed(block.instructions[index:]):
            live -= {lane for each in instruction.operands if each.is_def for lane in each.lanes}
            live |= {lane for each in instruction.operands if not each.is_def for lane in each.lanes}
        return frozenset(live) - {UNDEFINED}

    def narrower(self, live):
        """A function that drops the dead lanes from a state, or gives None if a live one is lost."""
        keep, needed = self.mask(live), [self.mask([lane]) for lane in live - self.constants.keys()]

        def narrow(contents):
            held = reduce(or_, contents)
            return tuple(each & keep for each in contents) if all(held & lane for lane in needed) else None

        return narrow

    def locations(self, bank, starts, width):
        found = (bank.location(start, width) for start in starts)
        return [location for location in found if all(unit in self.column for unit in location)]

    def every_edit(self):
        for bank in self.function.machine.banks:
            for move in bank.moves:
                registers = self.locations(bank, bank.starts(move.width)[:: move.width], move.width)
                slots = self.locations(bank, self.slots, move.width)
                if move.kind is EditKind.SWAP:
                    yield from (Edit.swap(*one, *other) for one, other in combinations(registers, 2))
                    continue
                targets = slots if move.kind is EditKind.SPILL else registers
                for target, source in product(targets, slots if move.kind is EditKind.RELOAD else registers):
                    if target != source:
                        yield Edit(target, source)
        for lane, remat in self.constants.items():
            yield from (Edit((start,), constant=lane) for start in self.function.starts(remat.cls))

    def after_edits(self, state, live):
        narrow, found = self.narrower(live), []
        for edit in self.edits:
            if edit.constant is None:
                contents = list(state)
                for target, source in zip(edit.target, edit.source):
                    contents[self.column[target]] = state[self.column[source]] & self.fitting[target]
            else:
                contents = self.clobbered(state, self.constants[edit.constant].clobbers)
                contents[self.column[edit.target[0]]] = self.mask([edit.constant])
            found.append(narrow(contents))
        return found

    def clobbered(self, state, units):
        return [0 if unit in units else content for unit, content in zip(self.units, state)]

    def weakenings(self, states, live):
        """Every state that says no more than one of `states`."""
        narrow, found = self.narrower(live), list(states)
        seen = set(found)
        for state in found:
            for column, content in enumerate(state):
                for bit in (1 << k for k in range(content.bit_length()) if content >> k & 1):
                    less = narrow((*state[:column], content ^ bit, *state[column + 1 :]))
                    if less is not None and less not in seen:
                        seen.add(less)
                        found.append(less)
            if len(found) > MOST_STATES:
                raise TooLarge
        return found

    def step(self, place, states, options, live):
        """`options` are (what, cost, writes, effect). Give the step, and the states that it can lead to."""
        narrow, rows, choices = self.narrower(live), {}, []
        for what, cost, writes, effect in options:
            results = (contents and narrow(contents) for contents in map(effect, states))
            targets = [-1 if each is None else rows.setdefault(each, len(rows)) for each in results]
            choices.append(_Choice(what, cost, writes, np.array(targets, int)))
        return _Step(place, choices or [_Choice(None, 0, frozenset(), np.full(len(states), -1))], []), list(
            rows
        )

    def gap(self, place, states, live, weight, jump=0):
        found, rows, targets = list(states), {state: row for row, state in enumerate(states)}, []
        for state in found:
            for following in self.after_edits(state, live):
                if following is not None and following not in rows:
                    rows[following] = len(found)
                    found.append(following)
            targets.append([rows.get(following, -1) for following in self.after_edits(state, live)])
            if len(found) > MOST_STATES:
                raise TooLarge
        columns = np.array(targets, int).reshape(len(found), len(self.edits)).T
        choices = [
            _Choice(edit, weight * self.prices.edit(edit), frozenset(edit.target), column)
            for edit, column in zip(self.edits, columns)
        ]
        return _Edits(place, choices, [], len(states), jump), found

    def block(self, number, states):
        block, weight, steps = self.function.blocks[number], self.prices.block_weight(number), []
        for index, instruction in enumerate(block.instructions):
            if (number, index) != (0, 0) and not self.function.is_removable(number):  # Its edge does as well.
                step, states = self.gap(
                    ("before", number, index), states, self.live_before(number, index), weight
                )
                steps.append(step)
            options = self.placements(instruction, weight)
            step, states = self.step(
                ("operands", number, index), states, options, self.live_before(number, index + 1)
            )
            steps.append(step)
        return _chain(steps, [self.edge(number, index, states) for index in range(len(block.edges))])

    def placements(self, instruction, weight):
        operands = instruction.operands
        places = []
        for index, op in enumerate(operands):
            rules = [op, *(operands[sum(pair) - index] for pair in instruction.commutes if index in pair)]
            starts = (
                at for op in rules for at in (*op.cls.starts, *(() if op.stack_price is None else self.slots))
            )
            places.append(self.locations(op.cls.bank, tuple(dict.fromkeys(starts)), op.cls.width))
        if prod(map(len, places)) > MOST_STATES:
            raise TooLarge
        for locations in product(*places):
            if not any(operand_faults(self.function, instruction, locations)):
                placed = list(zip(operands, locations))
                price = sum(each for _, each in self.prices.operands(instruction, locations))
                writes = frozenset(unit for operand, at in placed if operand.is_def for unit in at)
                yield locations, weight * price, writes, self.effect(instruction, placed)

    def effect(self, instruction, placed):
        lanes = [(op, lane, self.column[unit]) for op, at in placed for lane, unit in zip(op.lanes, at)]
        needs = [
            (column, self.bit(lane, op.cls.bits)) for op, lane, column in lanes if not op.is_def and lane >= 0
        ]
        gives = [(column, self.mask([lane])) for op, lane, column in lanes if op.is_def]
        partial = instruction.partial_clobber
        spared = partial and sum(
            self.bit(lane, level)
            for lane, value in enumerate(self.function.value_of)
            for level in self.levels
            if min(level, value.bits) <= partial.bits
        )

        def run(state):
            if not all(state[column] & bit for column, bit in needs):
                return None
            contents = self.clobbered(state, instruction.clobbers)
            for unit in partial.units & self.column.keys() if partial else ():
                contents[self.column[unit]] &= spared
            for column, content in gives:
                contents[column] = content
            return contents

        return run

    def edge(self, number, index, states):
        edge = self.function.blocks[number].edges[index]
        live, bound = (
            self.live_on(edge),
            list(zip(self.function.blocks[edge.target].parameters, edge.arguments)),
        )
        count = len(self.levels)

        def bind(content):
            passed = (
                self.mask([lane])
                if argument < 0 or content & self.bit(argument, self.function.value_of[lane].bits)
                else (content & self.mask([argument])) >> argument * count << lane * count
                for lane, argument in bound
            )
            return content & ~self.mask(lane for lane, _ in bound) | sum(passed)

        clobber = None, 0, frozenset(), lambda state: self.clobbered(state, edge.clobbers)
        step, states = self.step(None, states, [clobber], live)
        steps = [step]
        site = self.function.edge_site(number, index)
        if site is not EdgeSite.NONE and not (
            site is EdgeSite.TARGET and self.function.is_removable(edge.target)
        ):
            weight, jump = self.prices.edge_weight(number, index), self.prices.jump_cost(number, index)
            step, states = self.gap(("edges", number, index), states, live, weight, jump)
            steps.append(step)
        binding = None, 0, frozenset(), lambda state: list(map(bind, state))
        step, states = self.step(None, states, [binding], self.live_in[edge.target])
        if edge.target not in self.joins:
            return _chain([*steps, step], [self.block(edge.target, states)])
        self.arrivals.setdefault(edge.target, states)
        return _chain([*steps, step], [_Join(edge.target, states)])

    # The costs, backwards.

    def total(self, barred):
        """The least cost for each choice of entry states, without what is barred."""
        total = self.table(self.trees[0], barred, None, {})
        for axis, join in enumerate(self.joins, 1):
            table = self.table(self.trees[join], barred, None, {})
            own = np.arange(len(table)).reshape([-1 if each == axis else 1 for each in range(table.ndim)])
            total = total + np.take_along_axis(table, own, 0)
        return total

    def table(self, step, barred, chosen, kept):
        """The entry states are all, or those `chosen`. Each step's tables are also left in `kept`."""
        if isinstance(step, _Join):
            axis = self.joins.index(step.block)
            entries = self.entries[step.block] if chosen is None else [self.entries[step.block][chosen[axis]]]
            have, need = (
                np.array(each, np.int64).reshape(-1, len(self.units)) for each in (step.states, entries)
            )
            table = np.where((need[None] & ~have[:, None]).any(2), NEVER, 0)
            return table.reshape(len(have), *(len(need) if k == axis else 1 for k in range(len(self.joins))))
        choices = [choice for choice in step.choices if self.is_allowed(step, choice, barred)]
        rows = 1 + max((choice.rows.max(initial=-1) for choice in step.choices), default=-1)
        tables = [self.table(each, barred, chosen, kept) for each in step.then]
        if tables and prod(np.broadcast_shapes(*(table.shape for table in tables))) > MOST_CELLS:
            raise TooLarge
        after = sum(tables) if tables else np.zeros((rows, *(1 for _ in self.joins)), np.longdouble)
        after = np.concatenate([after, np.full((1, *after.shape[1:]), NEVER)])
        if isinstance(step, _Edits):
            table, last = after.copy(), None
            while last is None or (table != last).any():
                last = table.copy()
                for choice in choices:
                    np.minimum(table[:-1], choice.cost + table[choice.rows], out=table[:-1])
            kept[id(step)] = after, table, choices
            return np.minimum(after, step.jump + table)[: step.arriving]
        table = np.full((len(step.choices[0].rows), *after.shape[1:]), NEVER)
        for choice in choices:
            np.minimum(table, choice.cost + after[choice.rows], out=table)
        kept[id(step)] = after, table, choices
        return table

    # One cheapest allocation.

    def allocation(self, barred, chosen):
        kept, made = {}, defaultdict(tuple)
        for tree, row in zip(self.trees.values(), (0, *chosen)):
            self.table(tree, barred, chosen, kept)
            _follow(tree, row, kept, made)
        return Allocation(
            tuple(
                BlockAllocation(
                    tuple(made["operands", number, index] for index in range(len(block.instructions))),
                    tuple(made["before", number, index] for index in range(len(block.instructions))),
                    tuple(made["edges", number, index] for index in range(len(block.edges))),
                )
                for number, block in enumerate(self.function.blocks)
            )
        )


def _chain(steps, last):
    for step, following in zip(steps, [*([each] for each in steps[1:]), last]):
        step.then = following
    return steps[0]


def _follow(step, row, kept, made):
    if isinstance(step, _Join):
        return
    after, table, choices = kept[id(step)]
    after, table = after.ravel(), table.ravel()
    if not isinstance(step, _Edits):
        choice = next(each for each in choices if each.cost + after[each.rows[row]] == table[row])
        made[step.place], row = choice.what, choice.rows[row]
    elif after[row] > step.jump + table[row]:
        # Breadth first, as edits that cost nothing can go round in circles.
        paths, seen = [(row, ())], {row}
        for row, edits in paths:
            if after[row] == table[row]:
                break
            for each in choices:
                if each.cost + table[each.rows[row]] == table[row] and each.rows[row] not in seen:
                    seen.add(each.rows[row])
                    paths.append((each.rows[row], (*edits, each.what)))
        made[step.place] = edits
    for following in step.then:
        _follow(following, row, kept, made)
