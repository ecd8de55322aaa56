"""The interference graph, which IRC and the CP-SAT model of the `graph` space both colour.

A *node* is an operand, or the *home* of a piece of a value: where that piece stays between its def and its
uses. A *colouring* gives each node a *start*: a register unit, a stack slot, or, for the home of a constant,
`NOWHERE`. The rest of the graph relates starts by their difference. Interference forbids some differences,
a tie forces one, and an affinity wants one and prices every other. Differences in a bank that wraps count
modulo its size.

`builder` makes the graph of a function, and `realise` turns a colouring into an allocation.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from ra_ir.cost import Prices
from ra_ir.function import Lane
from ra_ir.machine import STACK, Bank, Location, Unit

NOWHERE: Unit = -1
"""The start of a constant's home when the constant is materialised at each use."""

Colouring = Sequence[Unit]

OVERLAP = frozenset({0})
"""The one forbidden difference between two nodes of a single lane each."""


class NodeRole(Enum):
    USE = auto()
    DEF = auto()
    HOME = auto()


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    role: NodeRole
    bank: Bank
    lanes: tuple[int, ...]
    """What each unit holds. Two nodes may share a unit where these are equal, or one is `UNDEFINED`."""
    starts: tuple[Unit, ...]
    """The registers that it may start at, best first, without those that are clobbered under it."""
    stack_cost: int | None = None
    """The cost of being on the stack, beyond what its affinities charge. None where it cannot be."""
    may_remat: bool = False
    """Whether its start may be `NOWHERE`."""

    @property
    def width(self) -> int:
        return len(self.lanes)

    def location(self, start: Unit) -> Location:
        return () if start == NOWHERE else self.bank.location(start, len(self.lanes))


@dataclass(frozen=True, slots=True)
class Affinity:
    """Lanes that pass from one node to another in a parallel copy, for free if they stay in the same units.

    The costs are for these lanes on their own, weighted. A parallel copy may cost less than the sum of its
    affinities where several carry the same lane, which is then fetched once. It may cost more where its
    moves form a cycle or need a scratch register, or where a constant cannot be made in its target.
    """

    source: int | None
    """None where a constant is materialised in its home."""
    target: int
    source_offset: int = 0
    target_offset: int = 0
    width: int = 1
    copy: int = 0
    spill: int = 0
    reload: int = 0
    remat: int = 0
    parallel_copy: int | None = None

    @property
    def difference(self) -> int:
        """The wanted start of the target, less that of the source."""
        return self.source_offset - self.target_offset

    @property
    def ends(self) -> set[int]:
        return {self.target} if self.source is None else {self.source, self.target}

    def starts_in(self, colouring: Colouring) -> tuple[Unit, Unit]:
        return NOWHERE if self.source is None else colouring[self.source], colouring[self.target]


class Tie(NamedTuple):
    first: int
    second: int
    difference: int = 0
    """The start of the second, less that of the first."""


class StackForms(NamedTuple):
    """Of these operands, those on the stack are none, or exactly one of the sets."""

    nodes: tuple[int, ...]
    sets: tuple[frozenset[int], ...]

    def allow(self, colouring: Colouring) -> bool:
        stacked = frozenset(node for node in self.nodes if colouring[node] >= STACK)
        return not stacked or stacked in self.sets


@dataclass(frozen=True, slots=True)
class ParallelCopy:
    """One parallel copy: before an instruction, where there are up to two in a row, or on an edge."""

    block: int
    index: int
    """The instruction that it comes before, or the edge that it is on."""
    on_edge: bool
    weight: int
    jump: int
    """What it costs for having any move at all."""
    affinities: range
    live: tuple[int, ...]
    """The nodes that hold something once it is done."""


@dataclass(frozen=True)
class Graph:
    """A graph that comes from a file has no function, and so no prices, parallel copies or points."""

    nodes: Sequence[Node]
    interference: Sequence[dict[int, frozenset[int]]]
    """For each node and neighbour, the forbidden values of the neighbour's start less the node's."""
    affinities: Sequence[Affinity] = ()
    ties: Sequence[Tie] = ()
    stack_forms: Sequence[StackForms] = ()
    unit_costs: dict[Unit, int] = field(default_factory=dict)
    """What it costs to use a unit at all."""
    stack_slots: int | None = None
    parallel_copies: Sequence[ParallelCopy] = ()
    """In program order within each block."""
    points: Sequence[tuple[int, ...]] = ()
    """Sets of nodes that hold their lanes at the same time, where pressure is measured."""
    prices: Prices | None = None
    operands: Sequence[Sequence[tuple[int, ...]]] = ()
    """For each block and instruction, the node of each operand."""
    constants: dict[int, Lane] = field(default_factory=dict)
    """A constant has a lane of the graph's own for each of its homes. This gives the function's lane."""
    count_costs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """For some banks, what each further unit in use costs. Their `unit_costs` are then only a guide."""

    @cached_property
    def affinities_of(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.nodes]
        for number, each in enumerate(self.affinities):
            found[each.target].append(number)
            if each.source is not None and each.source != each.target:
                found[each.source].append(number)
        return found

    def clash(self, first: int, first_start: Unit, second: int, second_start: Unit) -> bool:
        """Whether two nodes interfere at these starts."""
        forbidden = self.interference[first].get(second)
        if not forbidden or NOWHERE in (first_start, second_start):
            return False
        if first_start < STACK and self.nodes[first].bank is not self.nodes[second].bank:
            return False
        return any(self.shifted(first, first_start, each) == second_start for each in forbidden)

    def shifted(self, node: int, start: Unit, difference: int) -> Unit:
        """`start` plus `difference`, going round the node's bank if that wraps."""
        return self.nodes[node].bank.add(start, difference)

    def units_held(self, nodes: Iterable[int], colouring: Colouring) -> set[Unit]:
        """The units in which `nodes` hold something. An undefined lane names a unit, but holds nothing."""
        held: set[Unit] = set()
        for number in nodes:
            node, start = self.nodes[number], colouring[number]
            if len(node.lanes) > 1:
                held.update(unit for lane, unit in zip(node.lanes, node.location(start)) if lane >= 0)
            elif node.lanes[0] >= 0 and start != NOWHERE:
                held.add(start)
        return held

    def affinity_cost(self, affinity: Affinity, source: Unit, target: Unit) -> int:
        """What an affinity costs, on its own, between these starts."""
        if target == NOWHERE:
            return 0
        if source == NOWHERE:
            return affinity.remat + (affinity.spill if target >= STACK else 0)
        if self.shifted(affinity.target, source, affinity.difference) == target:
            return 0
        if source < STACK:
            return affinity.copy if target < STACK else affinity.spill
        return affinity.reload + (affinity.spill if target >= STACK else 0)

    def plain_cost(self, colouring: Colouring) -> int:
        """The sum over affinities, nodes and units: a file's cost, and an estimate of a function's."""
        total = sum(self.affinity_cost(each, *each.starts_in(colouring)) for each in self.affinities)
        total += sum(node.stack_cost or 0 for node, start in zip(self.nodes, colouring) if start >= STACK)
        used = {unit for node, start in zip(self.nodes, colouring) for unit in node.location(start)}
        return total + sum(self.unit_costs.get(unit, 0) for unit in used)

    def faults(self, colouring: Colouring) -> Iterator[str]:
        """Each way in which `colouring` is not one of this graph."""
        for number, (node, start) in enumerate(zip(self.nodes, colouring, strict=True)):
            if start >= STACK:
                room = self.stack_slots is None or start + node.width <= STACK + self.stack_slots
                allowed = room and node.stack_cost is not None
            else:
                allowed = node.may_remat if start == NOWHERE else start in node.starts
            if not allowed:
                yield f"{node.name} cannot start at {start}"
            for other in self.interference[number]:
                if other > number and self.clash(number, start, other, colouring[other]):
                    yield f"{node.name} and {self.nodes[other].name} interfere"
        for first, second, difference in self.ties:
            if self.shifted(first, colouring[first], difference) != colouring[second]:
                yield f"{self.nodes[first].name} and {self.nodes[second].name} are tied"
        for forms in self.stack_forms:
            if not forms.allow(colouring):
                stacked = sorted(self.nodes[node].name for node in forms.nodes if colouring[node] >= STACK)
                yield f"no form has just {stacked} on the stack"
