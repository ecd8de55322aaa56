"""The webs of an allocation, and what it takes to give one of them another register.

A *web* is a set of writes and reads of one register that are joined by data flow or by ties. Renaming a whole
web, to a register that no interfering web has, leaves every read with the writes that reached it before.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.check.rules import form_taken, separations
from ra_ir.function import UNDEFINED, Function, Instruction
from ra_ir.machine import STACK, EditKind, Location, RegisterClass, Unit
from ra_ir.masks import Mask, mask_of, units_of

Web = int


@dataclass
class Step:
    """An instruction, an edit, or the clobbers of an edge. An edit's operands are its target and source."""

    what: Instruction | Edit | None
    locations: Sequence[Location] = ()
    reads: list[tuple[Unit, int]] = field(default_factory=list)
    """Registers whose content matters, each with its mention."""
    writes: list[tuple[Unit, int]] = field(default_factory=list)
    clobbers: Mask = 0
    cuts: Mask = 0
    """The registers of a partial clobber."""
    mentions: list[int | None] = field(default_factory=list)
    """For each operand that is one register, a number for this naming of it."""


class Segment(NamedTuple):
    """A block, or an edge that does something."""

    steps: list[Step]
    successors: list[int]
    block: int
    edge: int | None = None


class Webs:
    def __init__(self, function: Function, allocation: Allocation) -> None:
        self.function, self.allocation = function, allocation
        self.unit: list[Unit] = []
        """This and the next lists are indexed by mention. A web is known by one of its mentions."""
        self.allowed: list[Mask] = []
        self.order: list[tuple[Unit, ...]] = []
        """The registers of its smallest class, best first."""
        self._parent: list[int] = []
        self._masks: dict[object, Mask] = {}
        self._apart: list[tuple[int, int]] = []
        self.segments = self._segments()
        self._ends = self._join()
        self.web_of = list(map(self._find, range(len(self.unit))))
        for mention, web in enumerate(self.web_of):
            self.allowed[web] &= self.allowed[mention]
            if 0 < len(self.order[mention]) < (len(self.order[web]) or STACK):
                self.order[web] = self.order[mention]
        self.conflicts: dict[Web, set[Web]] = {web: set() for web in self.web_of}
        self._interfere()

    def of(self, step: Step) -> list[Web | None]:
        return [None if each is None else self.web_of[each] for each in step.mentions]

    def is_pinned(self, web: Web) -> bool:
        """Whether it can have only its own register, as for a fixed operand or a lane of a range."""
        return self.allowed[web] == 1 << self.unit[web]

    def crossing(self) -> set[Web]:
        """The webs that are live from one segment into another."""
        return {self.web_of[mention] for end in self._ends for mention in end.values()}

    def renamed(self, unit: Sequence[Unit]) -> Allocation:
        """With each web in its `unit`, and without the copies that then have nothing to do."""
        blocks: list[BlockAllocation] = []
        for segment in self.segments:
            operands, before, edits = [], [], list[Edit]()
            for step in segment.steps:
                new = [
                    old if web is None else (unit[web],) for old, web in zip(step.locations, self.of(step))
                ]
                if isinstance(step.what, Instruction):
                    operands.append(tuple(new))
                    before.append(tuple(edits))
                    edits = []
                elif step.what and new[0] != new[1]:
                    edits.append(replace(step.what, target=new[0], source=new[1]))
            if segment.edge is None:
                placed = self.allocation.blocks[segment.block]
                blocks.append(replace(placed, operands=tuple(operands), before=tuple(before)))
            else:
                edges = list(blocks[segment.block].edges)
                edges[segment.edge] = tuple(edits)
                blocks[segment.block] = replace(blocks[segment.block], edges=tuple(edges))
        return replace(self.allocation, blocks=tuple(blocks))

    def _segments(self) -> list[Segment]:
        pairs, segments = list(zip(self.function.blocks, self.allocation.blocks)), []
        for number, (block, placed) in enumerate(pairs):
            steps: list[Step] = []
            for instruction, locations, edits in zip(block.instructions, placed.operands, placed.before):
                steps += *map(self._edit, edits), self._instruction(instruction, locations)
            segments.append(Segment(steps, [edge.target for edge in block.edges], number))
        for number, (block, placed) in enumerate(pairs):
            for index, (edge, edits) in enumerate(zip(block.edges, placed.edges)):
                if edits or edge.clobbers:
                    segments[number].successors[index] = len(segments)
                    steps = [Step(None, clobbers=self._mask(edge.clobbers)), *map(self._edit, edits)]
                    segments.append(Segment(steps, [edge.target], number, index))
        return segments

    def _mask(self, units: frozenset[Unit] | tuple[Unit, ...] | range) -> Mask:
        if units not in self._masks:
            self._masks[units] = mask_of(units)
        return self._masks[units]

    def _mention(self, unit: Unit, allowed: Mask, order: tuple[Unit, ...] = ()) -> int:
        self.unit.append(unit)
        self.allowed.append(allowed)
        self.order.append(order)
        self._parent.append(len(self._parent))
        return self._parent[-1]

    def _add(self, step: Step, location: Location, cls: RegisterClass | None) -> list[tuple[Unit, int]]:
        """Mention the registers of the next operand. Those of a range stay where they are."""
        if len(location) != 1 or location[0] >= STACK:
            step.mentions.append(None)
            return [(unit, self._mention(unit, 1 << unit)) for unit in location if unit < STACK]
        order = self.function.starts(cls) if cls else ()
        allowed = self._mask(order or self.function.machine.bank_of[location[0]].units)
        step.mentions.append(
            mention := self._mention(location[0], allowed & ~self._mask(self.function.unusable), order)
        )
        return [(location[0], mention)]

    def _edit(self, edit: Edit) -> Step:
        remat = None if edit.constant is None else self.function.value_of[edit.constant].remat
        step = Step(edit, (edit.target, edit.source), clobbers=self._mask(remat.clobbers) if remat else 0)
        step.writes = self._add(step, edit.target, remat.cls if remat else None)
        step.reads = self._add(step, edit.source, None)
        return step

    def _instruction(self, instruction: Instruction, locations: tuple[Location, ...]) -> Step:
        rules = form_taken(self.function, instruction, locations).instruction
        step, named = Step(instruction, locations, clobbers=self._mask(rules.clobbers)), []
        step.cuts = self._mask(rules.partial_clobber.units) if rules.partial_clobber else 0
        for operand, location in zip(rules.operands, locations):
            named.append(self._add(step, location, operand.cls))
            if operand.is_def:
                step.writes += named[-1]
            else:
                step.reads += (each for each, lane in zip(named[-1], operand.lanes) if lane != UNDEFINED)
            for _, mention in named[-1] if operand.late else ():
                self.allowed[mention] &= ~self._mask(rules.destroys(operand.cls.bits))
        for operand, own in zip(rules.operands, named):
            for (_, one), (_, other) in zip(own, () if operand.tied is None else named[operand.tied]):
                self._unite(one, other)
        for first, second, _ in separations(rules):
            self._apart += ((one, other) for _, one in named[first] for _, other in named[second])
        return step

    def _find(self, mention: int) -> int:
        while (parent := self._parent[mention]) != mention:
            self._parent[mention] = self._parent[parent]
            mention = parent
        return mention

    def _unite(self, one: int, other: int) -> None:
        low, high = sorted((self._find(one), self._find(other)))
        self._parent[high] = low

    def _live_in(self) -> list[Mask]:
        used, lost = [], []
        for segment in self.segments:
            live = written = 0
            for step in reversed(segment.steps):
                gone = step.clobbers | mask_of(unit for unit, _ in step.writes)
                live, written = live & ~gone | mask_of(unit for unit, _ in step.reads), written | gone
            used.append(live)
            lost.append(written)
        live_in, known = list(used), None
        while live_in != known:
            known = list(live_in)
            for index in reversed(range(len(live_in))):
                for each in self.segments[index].successors:
                    live_in[index] |= live_in[each] & ~lost[index]
        return live_in

    def _join(self) -> list[dict[Unit, int]]:
        """Unite the mentions of each web. Gives the mention of each live register at each segment's end."""
        starts = [{unit: self._mention(unit, -1) for unit in units_of(live)} for live in self._live_in()]
        ends = []
        for segment, start in zip(self.segments, starts):
            live: dict[Unit, int] = {}
            for unit, mention in (
                each for successor in segment.successors for each in starts[successor].items()
            ):
                self._unite(live.setdefault(unit, mention), mention)
            ends.append(dict(live))
            for step in reversed(segment.steps):
                for unit, mention in step.writes:
                    self._unite(live.pop(unit, mention), mention)
                if step.clobbers:
                    live = {unit: each for unit, each in live.items() if not step.clobbers >> unit & 1}
                for unit, mention in step.reads:
                    self._unite(live.setdefault(unit, mention), mention)
            for unit, mention in live.items():
                self._unite(start[unit], mention)
        return ends

    def _interfere(self) -> None:
        web_of, conflicts = self.web_of, self.conflicts
        for segment, end in zip(self.segments, self._ends):
            live = {unit: web_of[mention] for unit, mention in end.items()}
            for step in reversed(segment.steps):
                for unit, _ in step.writes:
                    live.pop(unit, None)
                is_copy = isinstance(step.what, Edit) and step.what.kind is EditKind.COPY
                spared = self.of(step)[1] if is_copy else None  # It may share a register with its copy.
                for _, mention in step.writes:
                    conflicts[web_of[mention]].update(each for each in live.values() if each != spared)
                if step.clobbers or step.cuts:
                    live = {unit: web for unit, web in live.items() if not step.clobbers >> unit & 1}
                    for unit, web in live.items():
                        self.allowed[web] &= ~step.clobbers & ~(0 if step.cuts >> unit & 1 else step.cuts)
                live.update((unit, web_of[mention]) for unit, mention in step.reads)
        for one, other in self._apart:
            if self.unit[one] == self.unit[other]:  # They may share a start, and keep it.
                self.allowed[web_of[one]] = self.allowed[web_of[other]] = 1 << self.unit[one]
            else:
                conflicts[web_of[one]].add(web_of[other])
        for web, others in conflicts.items():
            for other in others:
                conflicts[other].add(web)

    def steps(self) -> Iterator[tuple[Segment, Step]]:
        return ((segment, step) for segment in self.segments for step in segment.steps)
