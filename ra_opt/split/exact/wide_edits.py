"""The cheapest edits for one parallel copy where a bank has wide moves. All slots have names there."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import chain, combinations, product
from math import lcm
from operator import or_

from ra_ir.machine import Bank, EditKind, Location
from ra_opt.split.exact.shortest import Contents, ShortestEdits, Step, after_step, step_cost
from ra_opt.split.exact.wide_moves import register_locations, slot_locations

MOVES = EditKind.COPY, EditKind.SPILL, EditKind.RELOAD


class WideEdits(ShortestEdits):
    """A wide move serves several groups, so the first group of such a bank has the estimate for them all."""

    @cached_property
    def _groups_of(self) -> dict[Bank, list[int]]:
        found = defaultdict(list)
        for group, bank in enumerate(self.banks):
            if bank.has_wide_moves:
                found[bank].append(group)
        return found

    @cached_property
    def _has_only_dear_swaps(self) -> list[bool]:
        """For each group, whether no move of its bank writes a register for less than a copy does."""
        return [
            all(move.width == 1 for move in bank.moves)
            and costs.get(EditKind.SWAP, 0) >= 2 * costs.get(EditKind.COPY, 0)
            for bank, costs in zip(self.banks, self.move_prices)
        ]

    def _costs(self, bank: Bank, kind: EditKind) -> dict[int, int]:
        """By width."""
        widths = (each.width for each in bank.moves if each.kind is kind)
        return {width: step_cost(self.prices.move(kind, bank, width)) for width in widths}

    @cached_property
    def _wide_moves(self) -> list[tuple[int, int, Location, Location]]:
        """The items that each can carry, its cost, and the indices of its targets and sources."""
        found: list[tuple[int, int, Location, Location]] = []
        for bank, groups in self._groups_of.items():
            carried = sum(self.masks[each] for each in groups)
            for cost in self._costs(bank, EditKind.SWAP).values():
                pairs = combinations(self.bank_registers[groups[0]], 2)
                found += [(carried, cost, pair, pair[::-1]) for pair in pairs]
            for move in (each for each in bank.moves if each.width > 1):
                registers = [
                    tuple(map(self.units.index, at)) for at in register_locations(bank, move, self.units)
                ]
                slots = slot_locations(move, range(self.registers, len(self.units)))
                targets = slots if move.kind is EditKind.SPILL else registers
                sources = slots if move.kind is EditKind.RELOAD else registers
                cost = self._costs(bank, move.kind)[move.width]
                found += [(carried, cost, *ends) for ends in product(targets, sources)]
        return found

    @cached_property
    def _blocks(self) -> list[tuple[object, list[int]]]:
        """The runs of registers that no move straddles and nothing is to end up in, each with its kind."""
        blocks = defaultdict(list)
        for index, unit in enumerate(self.units[: self.registers]):
            bank = self.function.machine.bank_of[unit]
            number, offset = divmod(unit - bank.units.start, lcm(*(each.width for each in bank.moves)))
            blocks[bank.name, number].append((index, (offset, self.kinds[index])))
        found = (tuple(zip(*each)) for each in blocks.values())
        return [(kind, list(indices)) for indices, kind in found if not any(self.goal[k] for k in indices)]

    def _redundant(self, contents: Contents) -> set[int]:
        """Of the empty blocks of one kind, the first does as well as any other."""
        found, seen = set[int](), set()
        for kind, indices in self._blocks:
            if not any(contents[each] for each in indices):
                found.update(indices if kind in seen else ())
                seen.add(kind)
        return found

    def _steps(self, contents: Contents) -> Iterator[tuple[list[int], int, Step]]:
        firsts = [groups[0] for groups in self._groups_of.values()]
        for groups, cost, step in chain(super()._steps(contents), self._wide_steps(contents)):
            yield groups + firsts, cost, step

    def _wide_steps(self, contents: Contents) -> Iterator[tuple[list[int], int, Step]]:
        redundant = self._redundant(contents)
        for carried, cost, targets, sources in self._wide_moves:
            if targets[0] not in redundant and any(moved := tuple(contents[k] & carried for k in sources)):
                step = targets, sources, moved
                adds = any(content & ~contents[each] for each, content in zip(targets, moved))
                if adds and not self.lasting & ~reduce(or_, after_step(contents, step)):
                    yield [], cost, step

    def _estimate(self, group: int, contents: Contents) -> int:
        """Whole moves that fill the missing slots and registers, and that reach what is in a slot alone."""
        if (bank := self.banks[group]) not in self._groups_of or self._has_only_dear_swaps[group]:
            return super()._estimate(group, contents)
        if group != (groups := self._groups_of[bank])[0]:
            return 0
        missing = {index for each in groups for index, want in self.targets[each] if want & ~contents[index]}
        sources = []
        for each in groups:
            if not self.constants[each] and any(index in missing for index, _ in self.targets[each]):
                holders = [index for index, content in enumerate(contents) if content & self.masks[each]]
                sources += holders if len(holders) == 1 and holders[0] >= self.registers else []
        copies, spills, reloads = (self._costs(bank, each) for each in MOVES)
        made = (cost for each in groups for _, cost, _ in self.constants[each])
        halves = (cost // 2 for cost in self._costs(bank, EditKind.SWAP).values())
        write = min(*copies.values(), *reloads.values(), *made, *halves, 1 << 62)
        block = lcm(*copies, *reloads)
        writes = len({(self.units[k] - bank.units.start) // block for k in missing if k < self.registers})
        beyond_a_write = {width: cost - write for width, cost in reloads.items()}
        slots = [each for each in missing if each >= self.registers]
        return write * writes + _least_cover(sources, beyond_a_write) + _least_cover(slots, spills)


def _least_cover(slots: list[int], costs: dict[int, int]) -> int:
    """The least cost of runs, of the widths that have `costs`, that take in all of `slots`."""
    least: list[int] = [0]
    for done, slot in enumerate(slots := sorted(slots)):
        before = (sum(each <= slot - width for each in slots[:done]) for width in costs)
        least.append(min((least[count] + cost for count, cost in zip(before, costs.values())), default=0))
    return least[-1]
