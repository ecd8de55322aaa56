"""The cheapest edits for one parallel copy, by A* over the contents of all units."""

import heapq
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import count
from operator import or_

from ra_ir.allocation import Edit
from ra_ir.cost import Prices
from ra_ir.machine import STACK, EditKind, Location, Unit
from ra_opt.solvers.budget import Budget, OutOfTime
from ra_opt.split.exact.demands import Item
from ra_opt.split.exact.parallel_copy import Group
from ra_opt.split.exact.state import Places

Contents = tuple[int, ...]
"""For each unit, its items as a bit mask."""
Step = tuple[Location, Location, Contents]
"""The indices of the targets, those of the sources unless it makes a constant, and what is written."""

SCRATCH: Unit = 2 * STACK
"""Slots from here on are used within one parallel copy, and named when the stack is packed."""
EDITS = 1 << 20
"""A step costs its price times this, plus 1, so that of the cheapest series the shortest is found."""
GREED = 4
"""How many times the estimate counts where the price does not matter. That finds some series much sooner."""
SECONDS_PER_STEP = 1e-5


class ShortestEdits:
    def __init__(
        self,
        prices: Prices,
        groups: Sequence[Group],
        before: Places,
        after: Places,
        registers: Sequence[Unit],
        slots: Sequence[Unit] | None,
    ) -> None:
        """Edits may write `registers` and `slots`, or any slot for None. Only `groups` must survive."""
        self.prices, self.function = prices, prices.function
        self.items = [item for group in groups for item in group]
        named = (unit for item in self.items for unit in before[item] | after[item])
        self.units = sorted({*registers, *(slots or ()), *named})
        self.scratch: list[range] | None = None
        """On an unbounded stack, each group has slots of its own: one for each content that it can have."""
        if slots is None:
            self.scratch = []
            for group in groups:
                contents = sum(1 + len(before[item]) for item in group) if len(group) > 1 else 1
                self.scratch.append(range(len(self.units), len(self.units) + contents))
                self.units += (SCRATCH + index for index in self.scratch[-1])
        self.registers = sum(unit < STACK for unit in self.units)
        self.goal = self._contents(after)
        intact = {
            item: frozenset[Unit]().union(
                *(before[each] for each in group if each.lane == item.lane and each.bits >= item.bits)
            )
            for group in groups
            for item in group
        }
        self.start = self._contents(intact)
        bit = {item: 1 << index for index, item in enumerate(self.items)}
        self.masks = [sum(bit[item] for item in group) for group in groups]
        self.banks = [self.function.value_of[group[0].lane].bank for group in groups]
        self.bank_registers = [
            [index for index, unit in enumerate(self.units) if unit in bank.units] for bank in self.banks
        ]
        self.move_prices = [
            {move.kind: step_cost(prices.move(move.kind, bank)) for move in bank.moves if move.width == 1}
            for bank in self.banks
        ]
        self.constants = [self._constants(group, bit) for group in groups]
        self.targets = [
            [(k, want & mask) for k, want in enumerate(self.goal) if want & mask] for mask in self.masks
        ]
        makeable = reduce(or_, (content for each in self.constants for content, _, _ in each), 0)
        self.lasting = reduce(or_, self.goal, 0) & ~makeable
        entrances = [set(targets) for each in self.constants for _, _, targets in each]
        self.kinds = [
            (self.function.machine.bank_of[unit].name, *(index in each for each in entrances))
            if unit < STACK
            else ()
            for index, unit in enumerate(self.units)
        ]
        """Empty units of one kind are interchangeable, if nothing is to end up in them."""

    def _contents(self, places: Places) -> Contents:
        return tuple(
            sum(1 << index for index, item in enumerate(self.items) if unit in places[item])
            for unit in self.units
        )

    def _constants(self, group: Group, bit: dict[Item, int]) -> list[tuple[int, int, list[int]]]:
        """The content, cost and possible targets of each materialisation that spares the flags."""
        found, needed = [], {unit for unit, want in zip(self.units, self.goal) if want}
        for lane in sorted({item.lane for item in group}):
            if (remat := self.function.value_of[lane].remat) and needed.isdisjoint(remat.clobbers):
                targets = [index for index, unit in enumerate(self.units) if unit in remat.cls.starts]
                content = sum(bit[item] for item in group if item.lane == lane)
                found.append((content, step_cost(self.prices.remat(lane)), targets))
        return found

    def find(self, budget: Budget, cheapest: bool) -> list[Edit] | None:
        """None if no edits will do. Unless `cheapest`, any that do will do. May raise `OutOfTime`."""
        greed = 1 if cheapest else GREED
        if not all(map(self._can_be_filled, range(len(self.units)))):
            return None
        rest = sum(self._estimate(group, self.start) for group in range(len(self.masks)))
        order = count()
        queue = [(greed * rest, rest, next(order), self.start)]
        reached: dict[Contents, tuple[int, Contents, Step | None]] = {self.start: (0, self.start, None)}
        while queue:
            total, rest, _, contents = heapq.heappop(queue)
            if (spent := total - greed * rest) > reached[contents][0]:
                continue
            if not any(want & ~have for want, have in zip(self.goal, contents)):
                return self._edits(reached, contents)
            if budget.remaining <= 0:
                raise OutOfTime
            estimates = [self._estimate(group, contents) for group in range(len(self.masks))]
            owners = [[group for group, mask in enumerate(self.masks) if mask & each] for each in contents]
            for groups, cost, step in self._steps(contents):
                budget.charge(SECONDS_PER_STEP)
                following = after_step(contents, step)
                if following not in reached or spent + cost < reached[following][0]:
                    reached[following] = spent + cost, contents, step
                    changed = set(groups).union(*(owners[target] for target in step[0]))
                    left = rest + sum(self._estimate(each, following) - estimates[each] for each in changed)
                    heapq.heappush(queue, (spent + cost + greed * left, left, next(order), following))
        return None

    def _can_be_filled(self, index: int) -> bool:
        """No edit brings lanes together, or carries those of two groups."""
        want = self.goal[index]
        sources = [content & mask for content in self.start for mask in self.masks if want & mask]
        sources += [content for each in self.constants for content, _, _ in each]
        return any(not want & ~content for content in (self.start[index], *sources))

    def _estimate(self, group: int, contents: Contents) -> int:
        """No more than the edits of one group must still cost."""
        missing = [index for index, want in self.targets[group] if want & ~contents[index]]
        moves, mask = self.move_prices[group], self.masks[group]
        if not missing or not moves:
            return 0
        registers = sum(index < self.registers for index in missing)
        spills = len(missing) - registers
        holders = [index for index, content in enumerate(contents) if content & mask]
        copy, spill = moves[EditKind.COPY], moves.get(EditKind.SPILL, 0)
        # Each way to fill a register: what it costs each time, and what must be paid once beforehand.
        fetches = [(cost, 0) for _, cost, _ in self.constants[group]]
        if spill and self.registers < len(self.units):
            spilled = spills or (holders and holders[-1] >= self.registers)
            fetches.append((moves[EditKind.RELOAD], 0 if spilled else spill))
        fills = registers
        if not holders or holders[0] >= self.registers:
            first, fills = min((cost for cost, _ in fetches), default=0), max(0, registers - 1)
        else:
            first = 0
        return spills * spill + first + min(fills * cost + once for cost, once in [(copy, 0), *fetches])

    def _steps(self, contents: Contents) -> Iterator[tuple[list[int], int, Step]]:
        """Each edit that loses nothing for good and adds to its target, with its groups and cost."""
        once = twice = 0
        for content in contents:
            once, twice = once | content, twice | once & content
        writable = {index for index, content in enumerate(contents) if not content & self.lasting & ~twice}
        writable -= self._redundant(contents)
        for group, mask in enumerate(self.masks):
            moves, registers = self.move_prices[group], self.bank_registers[group]
            ways: list[tuple[int | None, int, int, Sequence[int]]] = [
                (None, *each) for each in self.constants[group]
            ]
            holders = {
                (index < self.registers, each & mask): index
                for index, each in enumerate(contents)
                if each & mask
            }
            for (in_register, content), source in holders.items():
                kinds = (
                    (EditKind.COPY, registers),
                    (EditKind.SPILL, self._slots_for(group, content, contents)),
                )
                for kind, targets in kinds if in_register else ((EditKind.RELOAD, registers),):
                    if kind in moves:
                        ways.append((source, content, moves[kind], targets))
            for origin, content, cost, places in ways:
                for target in places:
                    if target in writable and content & ~contents[target]:
                        yield [group], cost, ((target,), () if origin is None else (origin,), (content,))

    def _redundant(self, contents: Contents) -> set[int]:
        """Of the empty units of one kind, the first does as well as any other."""
        found, seen = set[int](), set()
        for index, content in enumerate(contents):
            if not content and not self.goal[index] and self.units[index] < SCRATCH:
                found.update([index] if self.kinds[index] in seen else ())
                seen.add(self.kinds[index])
        return found

    def _slots_for(self, group: int, content: int, contents: Contents) -> Sequence[int]:
        """Where a spill may pay. With slots to spare, that is where it is wanted, or one safe place."""
        slots = range(self.registers, len(self.units))
        if self.scratch is None:
            return slots
        wanting = [k for k in slots if self.goal[k] & ~contents[k] and not self.goal[k] & ~content]
        if any(not content & ~contents[k] and not self.goal[k] & ~contents[k] for k in slots):
            return wanting
        return wanting + [k for k in self.scratch[group] if not contents[k]][:1]

    def _edits(
        self, reached: dict[Contents, tuple[int, Contents, Step | None]], contents: Contents
    ) -> list[Edit]:
        edits = []
        while step := reached[contents][2]:
            target, source = (tuple(self.units[index] for index in each) for each in step[:2])
            lanes = [item.lane for index, item in enumerate(self.items) if reduce(or_, step[2]) >> index & 1]
            if source:
                edits.append(Edit(target, source, bits=max(self.function.value_of[k].bits for k in lanes)))
            else:
                edits.append(Edit(target, constant=lanes[0]))
            contents = reached[contents][1]
        return edits[::-1]


def after_step(contents: Contents, step: Step) -> Contents:
    changed = list(contents)
    for target, content in zip(step[0], step[2]):
        changed[target] = content
    return tuple(changed)


def step_cost(price: int) -> int:
    return price * EDITS + 1
