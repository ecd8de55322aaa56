"""From a parallel copy to machine moves.

A move is *ready* when its target holds nothing that is still needed and has no other holder. Moves out of
registers go first, since they free registers. Cycles are broken next, and moves from slot to slot follow,
while the targets of reloads and materialisations are still free to serve as scratch. When no register is
free, one is emptied into a spare slot and filled again at the end.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import count
from typing import NamedTuple

from ra_ir.allocation import Edit
from ra_ir.cost import Prices
from ra_ir.errors import GaveUp
from ra_ir.function import Lane
from ra_ir.machine import STACK, WHOLE, Bank, EditKind, Unit


class Transfer(NamedTuple):
    target: Unit
    source: Unit | None
    """None for a constant that is to be materialised."""
    lane: Lane
    group: int = 0
    """Only transfers of one group are merged into a wide move."""


class _Item(NamedTuple):
    """Something that is being moved: the first content of a unit, or a constant."""

    origin: Unit | None
    constant: Lane | None = None


class Sequencer:
    """Sequences the parallel copies of one allocation, and remembers which registers it has paid for."""

    def __init__(self, prices: Prices, written: Iterable[Unit], swapping: bool = False) -> None:
        """With `swapping`, a cycle of registers is resolved by swaps where the bank has them and they pay."""
        self.prices, self.swapping = prices, swapping
        self.written = set(written)

    def sequence(self, transfers: Sequence[Transfer], live: Container[Unit], weight: int) -> list[Edit]:
        """Moves that make all `transfers` at once, and keep what the other units of `live` hold.

        Raises `GaveUp` where there is neither a register nor a slot to spare.
        """
        moving = [each for each in transfers if each.target != each.source]
        if not moving:
            return []
        if len(moving) == 1 and (edit := self._single_edit(moving[0], transfers)):
            self.written.add(moving[0].target)
            return [edit]
        return _Sequencing(self, transfers, live, weight).run()

    def _single_edit(self, only: Transfer, transfers: Sequence[Transfer]) -> Edit | None:
        """The edit for the `only` transfer that moves anything, unless that needs a scratch register."""
        function, (target, source, lane, _) = self.prices.function, only
        if source is None:
            remat = function.value_of[lane].remat
            return Edit((target,), constant=lane) if remat and target in function.starts(remat.cls) else None
        if min(source, target) >= STACK:
            return None
        bits = max(function.value_of[each.lane].bits for each in transfers if each.source == source)
        return Edit((target,), (source,), bits=bits)


def _no_room(bank: Bank) -> GaveUp:
    return GaveUp(f"a parallel copy in bank {bank.name} has neither a register nor a slot to spare")


class _Sequencing:
    def __init__(
        self, owner: Sequencer, transfers: Sequence[Transfer], live: Container[Unit], weight: int
    ) -> None:
        self.owner, self.prices, self.function = owner, owner.prices, owner.prices.function
        self.live, self.weight = live, weight
        self.pending: dict[Unit, _Item] = {}
        self.content: dict[Unit, _Item] = {}
        self.holders: dict[_Item, list[Unit]] = defaultdict(list)
        self.bank: dict[_Item, Bank] = {}
        self.bits: dict[_Item, int] = {}
        self.group = {each.target: each.group for each in transfers}
        self.edits: list[Edit] = []
        for target, source, lane, _ in transfers:
            item, value = _Item(source, lane if source is None else None), self.function.value_of[lane]
            self.bank[item], self.bits[item] = value.bank, max(value.bits, self.bits.get(item, 0))
            if source is not None and source not in self.content:
                self.hold(source, item)
            if target != source:
                self.pending[target] = item
        self.wanted = Counter(self.pending.values())

    def run(self) -> list[Edit]:
        while self.pending:
            if not (self.empty_registers() or self.break_cycle()):
                self.fetch()
        return self.widened()

    def empty_registers(self) -> bool:
        before = len(self.pending)
        for target, item in list(self.pending.items()):
            if self.register_of(item) is not None and self.is_free(target):
                self.fill(target, item)
        return len(self.pending) < before

    def break_cycle(self) -> bool:
        # Slots come first, so that where a register wants the item too, the walk goes on through that.
        waiting = {item: target for target, item in sorted(self.pending.items(), reverse=True)}
        seen: set[Unit] = set()
        for unit in self.pending:
            path = []
            while unit not in seen and not self.is_free(unit):
                seen.add(unit)
                path.append(unit)
                unit = waiting[self.content[unit]]
            if unit in path:
                self.park(path[path.index(unit) :])
                return True
        return False

    def park(self, cycle: list[Unit]) -> None:
        """Move what one unit of a cycle holds out of the way."""
        unit = min(cycle)
        item = self.content[unit]
        bank = self.bank[item]
        scratch = self.free_register(bank, bank.units)
        if self.owner.swapping and bank.swappable and max(cycle) < STACK and self.swaps_pay(cycle, scratch):
            self.rotate(cycle)
            return
        if scratch is None:
            # Parking in a slot what is bound for a slot would only put off the need for a register.
            bystanders = [
                each for each in bank.units if each not in cycle and each not in self.function.unusable
            ]
            if unit >= STACK or (max(cycle) >= STACK and any(not self.is_free(each) for each in bystanders)):
                scratch = self.evict(bank, bystanders)
            else:
                scratch = self.free_slot(bank)
        self.fill(scratch, item)
        self.release(unit)

    def swaps_pay(self, cycle: list[Unit], scratch: Unit | None) -> bool:
        prices, bank = self.prices, self.bank[self.content[cycle[0]]]
        if scratch is None and not (bank.spillable and prices.stack_slots != 0):
            return True
        ends = (EditKind.SPILL, EditKind.RELOAD) if scratch is None else (EditKind.COPY, EditKind.COPY)
        parking = self.weight * sum(prices.move(kind, bank) for kind in ends)
        if scratch is not None and scratch not in self.owner.written:
            parking += prices.unit_costs.get(scratch, 0)
        dearer = prices.move(EditKind.SWAP, bank) - prices.move(EditKind.COPY, bank)
        return self.weight * dearer * (len(cycle) - 1) <= parking

    def rotate(self, cycle: list[Unit]) -> None:
        """Each unit of `cycle` is to get what the one before it holds."""
        items = [self.content[unit] for unit in cycle]
        bits = max(self.bits[item] for item in items)
        self.edits += (Edit.swap(cycle[0], unit, bits) for unit in cycle[1:])
        for unit, item in zip([*cycle[1:], cycle[0]], items):
            self.record(unit, item)

    def fetch(self) -> None:
        """Make one of the ready moves whose item is in no register."""
        ready = [(target, item) for target, item in self.pending.items() if self.is_free(target)]
        direct = [(target, item) for target, item in ready if target in self.entrances(item)]
        enters = {item for target, item in self.pending.items() if target in self.entrances(item)}
        indirect = [pair for pair in ready if pair[1] not in enters]
        if indirect or not direct:
            target, item = (indirect or ready)[0]
            bank, units = self.bank[item], self.entrances(item)
            scratch = self.free_register(bank, units)
            self.fill(self.evict(bank, units) if scratch is None else scratch, item)
            if target in self.pending:
                if not self.is_free(target):
                    raise _no_room(bank)
                self.fill(target, item)
        elif len(direct) == len(self.pending):
            for target, item in direct:
                self.fill(target, item)
        else:
            self.fill(*max(direct, key=lambda pair: (pair[1].origin in self.pending, self.wanted[pair[1]])))

    def entrances(self, item: _Item) -> Sequence[Unit]:
        """The registers that `item` can be brought into when it is in none."""
        remat = None if item.constant is None else self.function.value_of[item.constant].remat
        return self.function.starts(remat.cls) if remat else self.bank[item].units

    def register_of(self, item: _Item) -> Unit | None:
        return next((unit for unit in self.holders[item] if unit < STACK), None)

    def is_final(self, unit: Unit) -> bool:
        """Whether `unit` holds what it has to hold at the end."""
        return unit not in self.pending and (unit in self.group or unit in self.live)

    def is_free(self, unit: Unit) -> bool:
        """Whether `unit` can be written without losing anything, or making it costlier to get."""
        if self.is_final(unit):
            return False
        item = self.content.get(unit)
        if item is None or not self.wanted[item] or item.constant is not None:
            return True
        return any(other != unit and (other < STACK or unit >= STACK) for other in self.holders[item])

    def free_register(self, bank: Bank, units: Sequence[Unit]) -> Unit | None:
        """The cheapest of `units` to use as scratch, unless going through the stack is cheaper still."""
        prices, _ = self.prices.linearised()

        def price(unit: Unit) -> int:
            return 0 if unit in self.owner.written else prices.unit_costs.get(unit, 0)

        free = (unit for unit in units if unit not in self.function.unusable and self.is_free(unit))
        in_frame = self.function.machine.callee_saved if self.function.frame else ()
        best = min(free, key=lambda unit: (price(unit), unit in in_frame), default=None)
        if best is not None and price(best) and bank.spillable and prices.stack_slots is None:
            detour = prices.move(EditKind.SPILL, bank) + prices.move(EditKind.RELOAD, bank)
            paid = any(not price(unit) and unit not in self.function.unusable for unit in units)
            if paid and price(best) > self.weight * detour:
                return None
        return best

    def free_slot(self, bank: Bank) -> Unit:
        slot = next(unit for unit in count(STACK) if self.is_free(unit) and unit not in self.pending)
        if self.prices.stack_slots is not None and slot >= STACK + self.prices.stack_slots:
            slot = next((unit for unit in self.pending if unit >= STACK and self.is_free(unit)), -1)
        if slot < 0 or not bank.spillable:
            raise _no_room(bank)
        return slot

    def evict(self, bank: Bank, units: Sequence[Unit]) -> Unit:
        """Empty one of `units` into a slot. If its content was final, it is fetched back later."""
        usable = [unit for unit in units if unit not in self.function.unusable and not self.is_free(unit)]
        if not usable:
            raise GaveUp(f"a parallel copy has no register of bank {bank.name} to go through")
        victim, slot = usable[0], self.free_slot(bank)
        if self.is_final(victim):
            if victim not in self.content or self.content[victim].constant is not None:
                self.release(victim)
                item = _Item(-1 - len(self.edits))
                self.bank[item] = bank
                self.hold(victim, item)
            self.bits[self.content[victim]] = WHOLE
            self.pending[victim] = self.content[victim]
            self.wanted[self.content[victim]] += 1
        self.fill(slot, self.content[victim])
        self.release(victim)
        return victim

    def fill(self, target: Unit, item: _Item) -> None:
        source = min(self.holders[item], default=None)
        if item.constant is not None and target in self.entrances(item):
            copy = self.prices.move(EditKind.COPY, self.bank[item])
            if source is None or source >= STACK or self.prices.remat(item.constant) <= copy:
                source = None
        if source is None:
            self.edits.append(Edit((target,), constant=item.constant))
        else:
            self.edits.append(Edit((target,), (source,), bits=self.bits[item]))
        self.record(target, item)

    def record(self, target: Unit, item: _Item) -> None:
        self.owner.written.add(target)
        self.release(target)
        self.hold(target, item)
        if self.pending.get(target) == item:
            del self.pending[target]
            self.wanted[item] -= 1

    def hold(self, unit: Unit, item: _Item) -> None:
        self.content[unit] = item
        self.holders[item].append(unit)

    def release(self, unit: Unit) -> None:
        if unit in self.content:
            self.holders[self.content.pop(unit)].remove(unit)

    def widened(self) -> list[Edit]:
        """The edits, with runs of them merged where the machine has a wide move that costs no more."""
        if all(move.width == 1 for bank in self.bank.values() for move in bank.moves):
            return self.edits
        merged, index = [], 0
        while index < len(self.edits):
            bank = self.function.machine.bank_of[self.edits[index].register[0]]
            widths = sorted((move.width for move in bank.moves), reverse=True)
            wide = (self.merge(self.edits[index : index + width], bank) for width in widths)
            merged.append(next((edit for edit in wide if edit), self.edits[index]))
            index += merged[-1].width
        return merged

    def merge(self, edits: list[Edit], bank: Bank) -> Edit | None:
        kind, width = edits[0].kind, len(edits)
        if (
            kind is EditKind.SWAP
            or any(edit.kind is not kind for edit in edits)
            or bank.move(kind, width) is None
        ):
            return None
        if self.prices.move(kind, bank, width) > width * self.prices.move(kind, bank):
            return None
        if len({self.group.get(edit.target[0]) for edit in edits}) > 1:
            return None
        target, source = zip(*sorted((edit.target[0], edit.source[0]) for edit in edits))
        for end in (target, source):
            if end != tuple(range(end[0], end[0] + width)):
                return None
            if end[0] < STACK and ((end[0] - bank.units.start) % width or end[-1] not in bank.units):
                return None
        return Edit(target, source, bits=max(edit.bits for edit in edits))
