"""A function: a control-flow graph in SSA form that knows no instruction set.

A *value* has one *lane* for each unit it fills. Lanes are numbered through the whole function, and
operands, block parameters and edge arguments all name lanes. So a concatenation is a use that names the
lanes of several values, a spread is such a def, and neither is an instruction. There are no copies: the
allocator decides each one afresh.

Block 0 is the entry, and no edge leads to it. Its first instruction defines the function's arguments and
uses nothing; no edit comes before it. The last instruction of each block is its terminator. What that
defines is there on each of its edges. A *constant* is a value that no instruction defines: the allocator
materialises it where it likes.
"""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

from ra_ir.machine import WHOLE, Bank, Machine, RegisterClass, Unit
from ra_ir.source_map import SourceMap

Lane = int
UNDEFINED: Lane = -1
"""In a use or an edge's argument, a lane whose content does not matter. In a def, one that nothing reads."""

ONCE = 1000
"""The frequency of a block that runs once for each call. Frequencies are integers, rounded by the reader."""


@dataclass(frozen=True)
class Remat:
    """The instruction that materialises a constant of one lane."""

    opcode: str
    cls: RegisterClass
    attributes: tuple[str, ...] = ()
    price: int | None = None
    """None stands for the machine's price."""
    clobbers: frozenset[Unit] = frozenset()
    """Flags that it destroys: each is the only unit of a bank without moves."""
    length: int = 1
    """How many machine instructions it takes."""


@dataclass(frozen=True)
class Value:
    name: str
    bank: Bank
    lanes: range
    bits: int = WHOLE
    """How many low bits of each unit matter."""
    remat: Remat | None = None


@dataclass(frozen=True)
class Operand:
    """A use is read before the instruction writes anything, and a def is written after all clobbers."""

    is_def: bool
    lanes: tuple[Lane, ...]
    cls: RegisterClass
    early: bool = False
    """For a def: it overlaps no use, save the one it is tied to."""
    late: bool = False
    """For a use: it overlaps no def and no clobber."""
    tied: int | None = None
    """For a def: the index of the use that has the same location."""
    stack_price: int | None = None
    """What it costs to have this operand on the stack, or None where it cannot be there."""
    slot: int | None = None
    """The number of the stack slot at which it must start. Its class then has no registers."""


@dataclass(frozen=True)
class Apart:
    """Two operands, by index, share no unit or, with `or_same_start`, may also start at the same one."""

    first: int
    second: int
    or_same_start: bool = False


@dataclass(frozen=True)
class PartialClobber:
    """A clobber that spares the low `bits` of its units, as a call on AArch64 does to v8 to v15."""

    units: frozenset[Unit]
    bits: int


@dataclass(frozen=True)
class Instruction:
    opcode: str
    operands: tuple[Operand, ...] = ()
    attributes: tuple[str, ...] = ()
    """Words that mean nothing to allocation, such as immediates."""
    clobbers: frozenset[Unit] = frozenset()
    partial_clobber: PartialClobber | None = None
    apart: tuple[Apart, ...] = ()
    stack_sets: tuple[frozenset[int], ...] = ()
    """If there are any, the operands on the stack are none, or exactly one of these sets."""
    line: int | None = field(default=None, compare=False)
    commutes: tuple[tuple[int, int], ...] = ()
    """Pairs of uses, by index, of which one may be exchanged."""
    untied_price: int | None = None
    """The price of its three-address form, which has no ties and only registers, or None if it has none."""

    @property
    def has_forms(self) -> bool:
        """Whether it has any other form than the one in which it is written."""
        return bool(self.commutes) or self.untied_price is not None

    @cached_property
    def forms(self) -> tuple["Form", ...]:
        """The first is the one in which it is written, and the three-address forms come last."""
        written = replace(self, commutes=(), untied_price=None)
        forms = [Form(written), *(Form(written._exchanged(*pair), pair) for pair in self.commutes)]
        if self.untied_price is not None:
            forms += [
                Form(each.instruction._untied(), each.exchanged, self.untied_price, True) for each in forms
            ]
        distinct: dict[tuple[Instruction, int], Form] = {}
        for form in forms:
            distinct.setdefault((form.instruction, form.price), form)
        return tuple(distinct.values())

    def _exchanged(self, first: int, second: int) -> "Instruction":
        """Each of two uses keeps its index, its lanes and its bits, and takes the other's rules."""

        def other(index: int) -> int:
            return {first: second, second: first}.get(index, index)

        operands = []
        for index, own in enumerate(self.operands):
            taken = self.operands[other(index)]
            tied = None if own.tied is None else other(own.tied)
            operands.append(
                replace(taken, lanes=own.lanes, cls=replace(taken.cls, bits=own.cls.bits), tied=tied)
            )
        return replace(
            self,
            operands=tuple(operands),
            apart=tuple(
                replace(each, first=other(each.first), second=other(each.second)) for each in self.apart
            ),
            stack_sets=tuple(frozenset(map(other, each)) for each in self.stack_sets),
        )

    def _untied(self) -> "Instruction":
        operands = tuple(replace(each, tied=None, stack_price=None) for each in self.operands)
        return replace(self, operands=operands, stack_sets=())

    @property
    def trim(self) -> PartialClobber | None:
        """Another name for `partial_clobber`, after its keyword in the text form."""
        return self.partial_clobber

    def destroys(self, bits: int) -> frozenset[Unit]:
        """The units in which a lane of so many bits does not survive this instruction, defs aside."""
        return (
            self.clobbers | self.partial_clobber.units
            if self.partial_clobber and bits > self.partial_clobber.bits
            else self.clobbers
        )


@dataclass(frozen=True)
class Form:
    """One way to write an instruction. Forms differ only in what they ask of the operands' locations.

    Every operand keeps its index and its lanes. So data flow is the same in all forms, and the locations of
    an allocation say which form it takes (`ra_ir.check.rules.form_taken`).
    """

    instruction: Instruction
    """With the rules of this form, and no other forms."""
    exchanged: tuple[int, int] | None = None
    price: int = 0
    is_untied: bool = False


@dataclass(frozen=True)
class Edge:
    """Taking an edge clobbers units, then runs its edits, then binds the target's parameters."""

    target: int
    arguments: tuple[Lane, ...] = ()
    frequency: int = ONCE
    clobbers: frozenset[Unit] = frozenset()
    splittable: bool = True


@dataclass(frozen=True)
class Block:
    name: str
    instructions: tuple[Instruction, ...]
    edges: tuple[Edge, ...] = ()
    parameters: tuple[Lane, ...] = ()
    frequency: int = ONCE
    line: int | None = field(default=None, compare=False)
    removable: bool = field(default=False, kw_only=True)
    """Whether it is only a jump, which a later pass removes unless the block has gained an edit."""


@dataclass(frozen=True)
class SavePoint:
    """A block at whose start the prologue may stand, with all the blocks that then run inside the frame."""

    block: int
    blocks: frozenset[int]


@dataclass(frozen=True)
class Frame:
    """How a function's prologue and epilogue are built. `frame_prices` says what that costs."""

    price: int = 0
    """Of setting the frame up and taking it down, saves and restores aside."""
    length: int = 0
    """How many instructions that takes."""
    needed: bool = False
    """Whether there is a frame even if the allocation has no use for one."""
    saves: frozenset[Unit] = frozenset()
    """Reserved registers that it saves, such as a frame pointer."""
    paired: frozenset[str] = frozenset()
    """The banks in which one instruction saves any two registers, at the price of one."""
    adjustment: int = 0
    """The further price of moving the stack pointer down and up again, which only stack slots call for."""
    aligning: str | None = None
    """A bank of which an odd number of registers must be saved, or else alignment calls for that too."""
    save_points: tuple[SavePoint, ...] = ()
    """Besides the function's entry."""
    scratch: bool = False
    """Whether it also saves an unused register of the first bank, if there is one, to reach far slots."""
    no_return: bool = False
    """Whether the function never returns, so that it has no epilogue and restores nothing."""


class EdgeSite(Enum):
    """Where the edits of an edge go in the output."""

    TARGET = auto()
    """At the start of the target, which has no other way in."""
    SOURCE = auto()
    """Before the source's terminator, a plain jump."""
    NEW_BLOCK = auto()
    """In a block of their own, which costs a jump."""
    NONE = auto()
    """Nowhere: the edge can have no edits."""


@dataclass(frozen=True)
class Function:
    name: str
    machine: Machine
    values: tuple[Value, ...]
    """In the order of their lanes, which count from 0 without a gap."""
    blocks: tuple[Block, ...]
    reserved: frozenset[Unit] = frozenset()
    """Units that this function reserves beyond the machine's, such as a frame pointer."""
    input_size: int | None = field(default=None, compare=False)
    """How many instructions the input had, where the reader dropped some, such as copies."""
    omission: str | None = field(default=None, compare=False)
    """What the reader knows that every cost of this function leaves out. Each result repeats it."""
    greedy: object = field(default=None, compare=False, repr=False)
    """From `ra_opt.load`: greedy's allocation, unchecked, or why there is none; or else regalloc2's."""
    source: SourceMap | None = field(default=None, compare=False, repr=False)
    frame: Frame | None = field(default=None, kw_only=True)
    """Without one, each callee-saved register is saved alone, at the entry, and the frame itself is free."""
    copied: tuple[Value, ...] = field(default=(), compare=False, repr=False, kw_only=True)
    """The input's targets of copies and its block parameters, by name, bank and width."""

    @cached_property
    def size(self) -> int:
        if self.input_size is not None:
            return self.input_size
        return sum(len(block.instructions) for block in self.blocks) - 1

    @cached_property
    def value_of(self) -> tuple[Value, ...]:
        """The value that each lane belongs to."""
        return tuple(value for value in self.values for _ in value.lanes)

    @cached_property
    def has_ranges(self) -> bool:
        """Whether any operand is wider than one unit."""
        instructions = (each for block in self.blocks for each in block.instructions)
        return any(len(operand.lanes) > 1 for each in instructions for operand in each.operands)

    @cached_property
    def fixed_slots(self) -> int:
        """How many slots it takes, from the first, to include all in which an operand is fixed."""
        operands = (one for block in self.blocks for each in block.instructions for one in each.operands)
        return max((each.slot + len(each.lanes) for each in operands if each.slot is not None), default=0)

    @cached_property
    def predecessors(self) -> tuple[tuple[tuple[int, int], ...], ...]:
        """For each block, the edges into it, each as a source block and an index into that block's edges."""
        found: list[list[tuple[int, int]]] = [[] for _ in self.blocks]
        for source, block in enumerate(self.blocks):
            for index, edge in enumerate(block.edges):
                found[edge.target].append((source, index))
        return tuple(map(tuple, found))

    @cached_property
    def unusable(self) -> frozenset[Unit]:
        return self.machine.reserved | self.reserved

    @cached_property
    def always_written(self) -> frozenset[Unit]:
        """The units that every allocation writes, as each call does the return address."""
        return frozenset().union(*map(self.always_written_in, range(len(self.blocks))))

    def always_written_in(self, block: int) -> set[Unit]:
        written = set[Unit]().union(*(edge.clobbers for edge in self.blocks[block].edges))
        for instruction in self.blocks[block].instructions:
            written |= instruction.clobbers
            for operand in instruction.operands:
                if operand.is_def and len(operand.cls.starts) == 1 and operand.stack_price is None:
                    written.update(operand.cls.bank.location(operand.cls.starts[0], operand.cls.width))
        return written

    def starts(self, cls: RegisterClass) -> tuple[Unit, ...]:
        """The starts of the members of `cls` that touch no reserved unit, best first."""
        if cls not in self._starts:
            self._starts[cls] = tuple(
                start for start in cls.starts if self.unusable.isdisjoint(cls.bank.location(start, cls.width))
            )
        return self._starts[cls]

    @cached_property
    def _starts(self) -> dict[RegisterClass, tuple[Unit, ...]]:
        return {}

    def edge_site(self, source: int, index: int) -> EdgeSite:
        block = self.blocks[source]
        edge, last = block.edges[index], block.instructions[-1]
        if len(self.predecessors[edge.target]) == 1:
            return EdgeSite.TARGET
        if len(block.edges) == 1 and not (
            last.operands or last.clobbers or last.partial_clobber or edge.clobbers
        ):
            return EdgeSite.SOURCE
        return EdgeSite.NEW_BLOCK if edge.splittable else EdgeSite.NONE

    def is_removable(self, block: int) -> bool:
        """Whether an edit in it costs a jump. A block that is the only way into the next merges with that."""
        return self.blocks[block].removable and self.edge_site(block, 0) is EdgeSite.SOURCE

    def spell_lane(self, lane: Lane) -> str:
        if lane == UNDEFINED:
            return "_"
        value = self.value_of[lane]
        return f"%{value.name}" if len(value.lanes) == 1 else f"%{value.name}[{lane - value.lanes.start}]"

    def spell_instruction(self, block: int, index: int) -> str:
        """Where an instruction is, for a message."""
        instruction = self.blocks[block].instructions[index]
        line = f", line {instruction.line}" if instruction.line else ""
        return f"`{instruction.opcode}` (block {self.blocks[block].name}, instruction {index}{line})"

    def spell_edge(self, source: int, index: int) -> str:
        block = self.blocks[source]
        return f"the edge from {block.name} to {self.blocks[block.edges[index].target].name}"
