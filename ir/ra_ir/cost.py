"""The one cost function, and the prices behind it.

Costs are integers, in which `ONCE` stands for one unit of cost for each call of the function. Allocators
steer by the same `Prices`, but a reported cost always comes from `cost`, run on the finished allocation.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from ra_ir.allocation import Allocation, Edit
from ra_ir.check.rules import form_taken
from ra_ir.frame_prices import FramePrices
from ra_ir.function import ONCE, EdgeSite, Form, Frame, Function, Instruction, Lane, Operand
from ra_ir.machine import Bank, EditKind, Location, Unit, on_stack


class Objective(StrEnum):
    SPEED = "speed"
    """The machine's prices, times frequency."""
    INSTRUCTIONS = "instructions"
    """1 for each added instruction, times frequency."""
    SIZE = "size"
    """1 for each added instruction."""
    REGISTERS = "registers"
    """1 for each register unit in use. The stack is out of bounds, and edits are free."""


@dataclass(frozen=True)
class Prices:
    """What things cost in one function under one objective. A cost is a price times a weight."""

    function: Function
    objective: Objective = Objective.SPEED
    divisor: int = 1
    """Each weight is divided by this and rounded down, for a solver whose integers would overflow."""
    registers: Mapping[Unit, int] | None = field(default=None, hash=False, kw_only=True)
    """What it costs to write each register, for a solver that is to use this in place of the frame."""

    @cached_property
    def stack_slots(self) -> int | None:
        """How many slots an allocation may use, or None for any number."""
        return 0 if self.objective is Objective.REGISTERS else self.function.machine.stack_slots

    def block_weight(self, block: int) -> int:
        return self._weight(self.function.blocks[block].frequency)

    def edge_weight(self, source: int, index: int) -> int:
        """The weight of the place where an edge's edits really run."""
        edge = self.function.blocks[source].edges[index]
        site = self.function.edge_site(source, index)
        if site is EdgeSite.TARGET:
            return self.block_weight(edge.target)
        return self.block_weight(source) if site is EdgeSite.SOURCE else self._weight(edge.frequency)

    def jump_cost(self, source: int, index: int) -> int:
        """What an edge costs for having any edit at all, or for one in the removable block that it leaves."""
        function = self.function
        if function.edge_site(source, index) is not EdgeSite.NEW_BLOCK and not function.is_removable(source):
            return 0
        return self._price(self.function.machine.jump_price) * self.edge_weight(source, index)

    def move(self, kind: EditKind, bank: Bank, width: int = 1) -> int:
        """The price of a move that the bank has."""
        move = bank.move(kind, width)
        assert move is not None
        return self._price(move.price)

    def least_to_move(self, kind: EditKind, bank: Bank, lanes: int) -> int:
        """The price of the cheapest series of moves that carries so many adjacent lanes."""
        moves = [(move.width, self._price(move.price)) for move in bank.moves if move.kind is kind]
        if len(moves) == 1:
            return moves[0][1] * lanes
        least = [0]
        for done in range(1, lanes + 1):
            least.append(min(least[done - width] + price for width, price in moves if width <= done))
        return least[lanes]

    def remat(self, constant: Lane) -> int:
        remat = self.function.value_of[constant].remat
        assert remat is not None
        price = self.function.machine.remat_price if remat.price is None else remat.price
        return self._price(price, remat.length)

    def stack_operand(self, operand: Operand) -> int:
        """The price of an operand on the stack. It adds no instruction, so only `speed` counts it."""
        return (operand.stack_price or 0) if self.objective is Objective.SPEED else 0

    def form(self, form: Form) -> int:
        """The price of a three-address form. It adds no instruction either."""
        return form.price if self.objective is Objective.SPEED else 0

    def operands(
        self, instruction: Instruction, locations: tuple[Location, ...]
    ) -> Iterator[tuple[str, int]]:
        """What an instruction pays for having its operands in `locations`, each with its price."""
        if instruction.untied_price or (instruction.commutes and any(map(on_stack, locations))):
            form = form_taken(self.function, instruction, locations)
            instruction = form.instruction
            if form.price:
                yield "untied", self.form(form)
        for operand, location in zip(instruction.operands, locations):
            if on_stack(location):
                yield "stack operand", self.stack_operand(operand)

    def edit(self, edit: Edit) -> int:
        if edit.constant is not None:
            return self.remat(edit.constant)
        return self.move(edit.kind, self.function.machine.bank_of[edit.register[0]], edit.width)

    @cached_property
    def unit_costs(self) -> dict[Unit, int]:
        """What it costs to write a unit at all, for each unit where that is not free.

        A callee-saved register is saved and restored. One that the input itself writes, as a call does the
        return address, is saved under every allocation, and so is not counted. Where there is a `frame`,
        this is only a guide for heuristics: the average price at the entry.
        """
        function = self.function
        if self.registers is not None:
            return {unit: cost // self.divisor for unit, cost in self.registers.items()}
        if self.objective is Objective.REGISTERS:
            return {unit: ONCE for unit in function.machine.bank_of if unit not in function.unusable}
        return self._frame.unit_costs(self.block_weight(0))

    @cached_property
    def frame(self) -> FramePrices | None:
        """None if `unit_costs` says all that there is to say."""
        is_priced = self.registers is None and self.objective is not Objective.REGISTERS
        return self._frame if is_priced and not self._frame.is_linear else None

    @cached_property
    def _underestimate(self) -> tuple["Prices", int]:
        costs, excess = self._frame.underestimate()
        return replace(self, registers={unit: cost * self.divisor for unit, cost in costs.items()}), excess

    def linearised(self) -> tuple["Prices", int]:
        """Prices with no `frame`, and the most by which a cost under them can be above that under these."""
        return self._underestimate if self.frame else (self, 0)

    @cached_property
    def _frame(self) -> FramePrices:
        frame = self.function.frame or Frame()
        adjustment = self._price(frame.adjustment, (1 if frame.no_return else 2) * bool(frame.adjustment))
        frame = replace(frame, price=self._price(frame.price, frame.length), adjustment=adjustment)
        weight = replace(self, divisor=1).block_weight
        return FramePrices(self.function, frame, weight, self._save, self.divisor)

    def _save(self, bank: Bank) -> int:
        is_restored = not (self.function.frame and self.function.frame.no_return)
        return self.move(EditKind.SPILL, bank) + is_restored * self.move(EditKind.RELOAD, bank)

    def _weight(self, frequency: int) -> int:
        return (ONCE if self.objective is Objective.SIZE else frequency) // self.divisor

    def _price(self, price: int, instructions: int = 1) -> int:
        if self.objective is Objective.SPEED:
            return price
        return 0 if self.objective is Objective.REGISTERS else instructions


@dataclass(frozen=True)
class Charge:
    """One item of an allocation's cost."""

    what: str
    """The kind of an edit, or `jump`, `stack operand`, `untied`, `register` or `frame`."""
    cost: int
    block: int
    instruction: int | None = None
    edge: int | None = None
    edit: Edit | None = None
    unit: Unit | None = None

    @property
    def is_local(self) -> bool:
        """Whether it is for something that stands in its block, and not for the function as a whole."""
        return self.what not in ("register", "frame")


def charges(prices: Prices, allocation: Allocation) -> Iterator[Charge]:
    """Everything that a checked allocation pays for, in program order, and then its registers."""
    for number, (block, placed) in enumerate(zip(prices.function.blocks, allocation.blocks)):
        weight = prices.block_weight(number)
        for index, instruction in enumerate(block.instructions):
            for edit in placed.before[index]:
                yield Charge(edit.kind, weight * prices.edit(edit), number, index, edit=edit)
            for what, price in prices.operands(instruction, placed.operands[index]):
                yield Charge(what, weight * price, number, index)
        for index, edits in enumerate(placed.edges):
            for edit in edits:
                amount = prices.edge_weight(number, index) * prices.edit(edit)
                yield Charge(edit.kind, amount, number, edge=index, edit=edit)
            is_kept = edits or (block.removable and _has_edits(prices.function, allocation, number))
            if is_kept and (jump := prices.jump_cost(number, index)):
                yield Charge("jump", jump, number, edge=index)
    written = written_units(prices.function, allocation)
    if (frame := prices.frame) is None:
        for unit in sorted(prices.unit_costs.keys() & written):
            yield Charge("register", prices.unit_costs[unit], 0, unit=unit)
        return
    placement = frame.placement(frame.uses(allocation), written)
    for unit, share in frame.shares(placement, written):
        yield Charge("register", share, placement.block, unit=unit)
    if placement.cost > 0:
        yield Charge("frame", placement.cost, placement.block)


def _has_edits(function: Function, allocation: Allocation, block: int) -> bool:
    """Those of the only edge into a block stand in that block."""
    (source, index), *others = function.predecessors[block]
    return any(allocation.blocks[block].before) or (
        not others and bool(allocation.blocks[source].edges[index])
    )


def cost(prices: Prices, allocation: Allocation) -> int:
    return sum(charge.cost for charge in charges(prices, allocation))


def written_units(function: Function, allocation: Allocation) -> set[Unit]:
    written = {unit for edit in allocation.edits() for unit in edit.target}
    for block, placed in zip(function.blocks, allocation.blocks):
        for instruction, locations in zip(block.instructions, placed.operands):
            written.update(*(at for operand, at in zip(instruction.operands, locations) if operand.is_def))
    return written
