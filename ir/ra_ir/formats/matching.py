"""Applying an allocation from one file to the function from another.

The second file is trusted for its locations and edits alone. Classes, clobbers, frequencies and the machine
all come from the first, so an allocator cannot ease its task by changing them. Blocks are paired by following
edges, and values by their defs, so names and the order of blocks may differ. A block that the allocator
added to hold an edge's edits is folded back into that edge.
"""

from dataclasses import replace
from typing import NoReturn

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.analysis.liveness import defined_lanes
from ra_ir.errors import InputError
from ra_ir.formats.convert import unbounded
from ra_ir.formats.convert.allocation import only_location
from ra_ir.formats.convert.assemble import assemble
from ra_ir.formats.convert.describe import describe
from ra_ir.formats.convert.names import Namespace
from ra_ir.formats.stored import Stored
from ra_ir.function import UNDEFINED, Function, Instruction, Lane
from ra_ir.machine import Location, Machine, on_stack


def match_allocation(function: Function, allocated: Stored) -> Stored:
    """`function` with the allocation of `allocated`, unchecked. Raises `InputError` if the programs differ.

    The function that comes back has the line numbers of `allocated`, since that is where a fault would be,
    and its unbounded banks are as large as the allocation needs.
    """
    allocation = stated_allocation(allocated)
    return _Matcher(grown_for(function, allocated.function.machine), allocated.function, allocation).run()


def grown_for(function: Function, machine: Machine) -> Function:
    """`function`, with each unbounded bank at least as large as that of `machine`."""
    if not any(bank.unbounded for bank in function.machine.banks):
        return function
    sizes = {bank.name: len(bank.units) for bank in machine.banks}
    return assemble(describe(Stored(function), True), unbounded.grown(function.machine, sizes)).function


def stated_allocation(stored: Stored) -> Allocation:
    """A function whose operands are all fixed, or that has none, needs neither locations nor edits."""
    if stored.allocation is not None:
        return stored.allocation
    blocks = []
    for block in stored.function.blocks:
        operands = tuple(
            tuple(only_location(one) or () for one in each.operands) for each in block.instructions
        )
        if not all(map(all, operands)):
            raise InputError(
                f"function {stored.function.name} has no locations, so there is nothing to check"
            )
        blocks.append(BlockAllocation(operands, ((),) * len(operands), ((),) * len(block.edges)))
    return Allocation(tuple(blocks))


class _Matcher:
    def __init__(self, ours: Function, theirs: Function, allocation: Allocation) -> None:
        self.ours, self.theirs, self.allocation = ours, theirs, allocation
        self.names = Namespace(ours.machine)
        self.block_names = {block.name for block in ours.blocks}
        self.counterpart = {0: 0}
        """Their block for each of ours."""
        self.lanes: dict[Lane, Lane] = {}
        """Our lane for each of theirs, block parameters aside: those are left to the checker."""

    def differ(self, cause: str, line: int | None) -> NoReturn:
        raise InputError(
            f"function {self.ours.name} is not the same program as the input's: {cause}", line=line
        )

    def run(self) -> Stored:
        self.pair_blocks()
        self.pair_constants()
        counterparts = [
            self.theirs.blocks[self.counterpart[number]] for number in range(len(self.ours.blocks))
        ]
        pairs = [
            pair
            for our, their in zip(self.ours.blocks, counterparts)
            for pair in zip(our.instructions, their.instructions)
        ]
        for our, their in pairs:
            for one, other in zip(our.operands, their.operands):
                if one.is_def:
                    self.lanes.update(pair for pair in zip(other.lanes, one.lanes) if UNDEFINED not in pair)
        defined = {lane for our, _ in pairs for lane in defined_lanes(our)}
        for our, their in pairs:
            self.compare_uses(our, their, defined)
        blocks = []
        for block, counterpart in zip(self.ours.blocks, counterparts):
            lined = (
                replace(our, line=their.line)
                for our, their in zip(block.instructions, counterpart.instructions)
            )
            blocks.append(replace(block, instructions=tuple(lined), line=counterpart.line))
        allocation = Allocation(
            tuple(self.translate(self.counterpart[number]) for number in range(len(blocks)))
        )
        return Stored(replace(self.ours, blocks=tuple(blocks)), allocation)

    def pair_blocks(self) -> None:
        pending = [0]
        while pending:
            number = pending.pop()
            our, their = self.ours.blocks[number], self.theirs.blocks[self.counterpart[number]]
            for one, other in zip(our.instructions[number == 0 :], their.instructions[number == 0 :]):
                if (one.opcode, one.attributes) != (other.opcode, other.attributes):
                    self.differ(f"it has `{_spell(other)}` where that has `{_spell(one)}`", other.line)
            for one, other in zip(our.instructions, their.instructions):
                if _shape(one) != _shape(other):
                    self.differ(
                        f"the operands of `{one.opcode}` differ in number, order or width", other.line
                    )
            if (len(our.instructions), len(our.edges)) != (len(their.instructions), len(their.edges)):
                self.differ(f"block {their.name} has another number of instructions or edges", their.line)
            for index, edge in enumerate(our.edges):
                target, _ = self.follow(self.counterpart[number], index)
                if edge.target not in self.counterpart:
                    pending.append(edge.target)
                if self.counterpart.setdefault(edge.target, target) != target:
                    self.differ(
                        f"an edge from block {their.name} leads elsewhere", their.instructions[-1].line
                    )
        if len(set(self.counterpart.values())) != len(self.counterpart):
            self.differ("two of its blocks have become one", self.theirs.blocks[0].line)

    def follow(self, source: int, index: int) -> tuple[int, tuple[Edit, ...]]:
        """Where an edge of theirs leads, past a block that splits it, and the edits on the way."""
        target = self.theirs.blocks[source].edges[index].target
        edits, block = self.allocation.blocks[source].edges[index], self.theirs.blocks[target]
        if (
            len(self.theirs.blocks) > len(self.ours.blocks)
            and block.name not in self.block_names
            and len(block.instructions) == len(block.edges) == len(self.theirs.predecessors[target]) == 1
            and not block.instructions[0].operands
        ):
            return block.edges[0].target, (*edits, *self.allocation.blocks[target].edits())
        return target, edits

    def pair_constants(self) -> None:
        """By their instruction and, among equal ones, by name."""
        alike: dict[tuple[object, ...], dict[str, Lane]] = {}
        for value in self.ours.values:
            if made := value.remat:
                alike.setdefault((value.bank.name, made.opcode, made.attributes), {})[value.name] = (
                    value.lanes[0]
                )
        for value in self.theirs.values:
            if (made := value.remat) and (
                named := alike.get((value.bank.name, made.opcode, made.attributes))
            ):
                self.lanes[value.lanes[0]] = named.get(value.name, next(iter(named.values())))
            elif made:
                self.differ(f"that has no constant like %{value.name}", self.theirs.blocks[0].line)

    def compare_uses(self, our: Instruction, their: Instruction, defined: set[Lane]) -> None:
        for one, other in zip(our.operands, their.operands):
            for wanted, found in zip(one.lanes, other.lanes):
                if wanted in defined and self.lanes.get(found, wanted) != wanted:
                    names = self.ours.spell_lane(self.lanes[found]), self.ours.spell_lane(wanted)
                    self.differ("`{}` reads {} where that reads {}".format(our.opcode, *names), their.line)

    def translate(self, block: int) -> BlockAllocation:
        placed = self.allocation.blocks[block]
        return BlockAllocation(
            tuple(tuple(map(self.location, locations)) for locations in placed.operands),
            tuple(tuple(map(self.edit, edits)) for edits in placed.before),
            tuple(tuple(map(self.edit, self.follow(block, index)[1])) for index in range(len(placed.edges))),
        )

    def edit(self, edit: Edit) -> Edit:
        constant = None if edit.constant is None else self.lanes[edit.constant]
        return Edit(self.location(edit.target), self.location(edit.source), constant, edit.bits)

    def location(self, location: Location) -> Location:
        if not location or on_stack(location):
            return location
        names = self.theirs.machine.unit_names
        return tuple(unit for each in location for unit in self.names.register(names[each]))


def _spell(instruction: Instruction) -> str:
    return " ".join((instruction.opcode, *instruction.attributes))


def _shape(instruction: Instruction) -> list[tuple[bool, int]]:
    return [(operand.is_def, len(operand.lanes)) for operand in instruction.operands]
