"""The registers and slots that there are, and which lanes are in them at one point of the pass."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from ra_heuristic.colouring.geometry import BankGeometry
from ra_ir.analysis.liveness import Liveness
from ra_ir.cost import Prices
from ra_ir.errors import GaveUp
from ra_ir.function import Lane
from ra_ir.machine import STACK, Location, RegisterClass, Unit
from ra_ir.masks import Mask, mask_of, units_of


class RegisterMasks:
    """A function's registers as masks. Banks go by their names."""

    def __init__(self, prices: Prices) -> None:
        self.function = function = prices.function
        self.banks = {bank.name: BankGeometry(bank) for bank in function.machine.banks}
        self.usable = {name: bank.all & ~mask_of(function.unusable) for name, bank in self.banks.items()}
        self.unpaid = mask_of(prices.unit_costs)
        """The units that have a price, and are not yet in use."""
        self.mask = cache(mask_of)
        self._starts: dict[RegisterClass, Mask] = {}

    def starts(self, cls: RegisterClass) -> Mask:
        if cls not in self._starts:
            self._starts[cls] = mask_of(self.function.starts(cls))
        return self._starts[cls]

    def take(self, location: Location) -> Mask:
        """Note that a location is in use, and return its register units."""
        units = mask_of(location) if location[0] < STACK else 0
        self.unpaid &= ~units
        return units


class SlotPool:
    """A lane keeps one slot, from its first spill until the pass has left all blocks in which it is live.

    Only in the block of its def can it give the slot back earlier, as no other block has been told of it.
    """

    def __init__(self, prices: Prices, liveness: Liveness, order: Sequence[int]) -> None:
        self.function, self.limit = prices.function, prices.stack_slots
        self.owner: dict[Unit, Lane | None] = {}
        """Each slot that is taken. None stands for an operand of the instruction in hand."""
        self._taken: Mask = 0
        self._slot: dict[Lane, Unit] = {}
        self._operands: list[Unit] = []
        self._last_block = dict(liveness.defined_in)
        self._on_last_edges: set[Lane] = set()
        for number in order:
            # A parameter's slot is written on each edge into its block.
            leaving = liveness.live_out[number].union(
                *(liveness.live_in[edge.target] for edge in self.function.blocks[number].edges)
            )
            self._last_block.update(dict.fromkeys(liveness.live_in[number] | leaving, number))
            self._on_last_edges -= liveness.live_in[number]
            self._on_last_edges |= leaving
        self._ending: dict[int | None, list[Lane]] = defaultdict(list)

    def of(self, lane: Lane) -> Unit:
        if lane not in self._slot:
            if not self.function.value_of[lane].bank.spillable or self.limit == 0:
                raise GaveUp(
                    f"found no register for {self.function.spell_lane(lane)}, which cannot be spilled"
                )
            self.claim(lane, self._first_fit(1))
        return self._slot[lane]

    def claim(self, lane: Lane, slot: Unit) -> Unit:
        self._slot[lane], self.owner[slot] = slot, lane
        self._taken |= 1 << slot - STACK
        if self.function.value_of[lane].remat is None:
            self._ending[self._last_block[lane]].append(lane)
        return slot

    def for_operand(self, width: int) -> Unit:
        """The start of a run of slots, which is taken until `release_operands`."""
        start = self._first_fit(width)
        self._operands += range(start, start + width)
        self.owner.update(dict.fromkeys(range(start, start + width)))
        self._taken |= (1 << width) - 1 << start - STACK
        return start

    def release_operands(self) -> None:
        while self._operands:
            self._release(self._operands.pop())

    def release_if_finished(self, lane: Lane, block: int) -> None:
        """`lane` has had its last use in `block`."""
        if lane in self._slot and self._last_block[lane] == block and lane not in self._on_last_edges:
            self._release(self._slot.pop(lane))

    def leave_block(self, block: int) -> None:
        for lane in self._ending.pop(block, ()):
            if lane in self._slot:
                self._release(self._slot.pop(lane))

    def lacks(self, slots: int) -> bool:
        """Whether so many more would leave none to spare for a parallel copy."""
        return self.limit is not None and len(self.owner) + slots >= self.limit

    def give_back(self, lane: Lane) -> None:
        self._release(self._slot.pop(lane))

    def _release(self, slot: Unit) -> None:
        del self.owner[slot]
        self._taken &= ~(1 << slot - STACK)

    def _first_fit(self, width: int) -> Unit:
        starts = -1
        for offset in range(width):
            starts &= ~self._taken >> offset
        first = next(units_of(starts))
        if self.limit is not None and first + width > self.limit:
            raise GaveUp(f"its spills take more than {self.limit} stack slots (--stack-slots gives more)")
        return STACK + first


class Locations:
    """Each live lane is in a register, in its slot, or in both."""

    def __init__(self, slots: SlotPool) -> None:
        self.slots = slots
        self.register: dict[Lane, Unit] = {}
        self.held: dict[Unit, Lane] = {}
        self.occupied: Mask = 0
        self.slot: dict[Lane, Unit] = {}
        self.next_use: dict[Lane, int] = {}
        """As an index into the block, which is past its end for a lane that only later blocks use."""

    def __contains__(self, unit: object) -> bool:
        """Whether a unit's content has to be kept."""
        return unit in self.held or unit in self.slots.owner

    def copy(self) -> "Locations":
        other = Locations(self.slots)
        other.register, other.held, other.slot = dict(self.register), dict(self.held), dict(self.slot)
        other.occupied = self.occupied
        return other

    def enter_register(self, lane: Lane, unit: Unit) -> None:
        self.register[lane], self.held[unit] = unit, lane
        self.occupied |= 1 << unit

    def leave_register(self, lane: Lane) -> None:
        unit = self.register.pop(lane)
        del self.held[unit]
        self.occupied ^= 1 << unit

    def enter_slot(self, lane: Lane) -> Unit:
        self.slot[lane] = self.slots.of(lane)
        return self.slot[lane]

    def forget(self, lane: Lane) -> None:
        if lane in self.register:
            self.leave_register(lane)
        self.slot.pop(lane, None)
        self.next_use.pop(lane, None)
