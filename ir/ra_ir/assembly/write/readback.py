"""The allocation that an allocated file holds, whether ra-opt wrote it or anyone else.

The file must have the input's instructions and labels, in the same order. Whatever else it has must be a
copy, a load or store on the stack, a change of the stack pointer, or a jump. Blocks are paired by their
labels, and instructions by walking along both routines. The result is unchecked, but `saves` has made sure of
all that the checker does not see.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from ra_ir.allocation import Allocation, BlockAllocation
from ra_ir.assembly.dialects.base import Address, Control, Motion
from ra_ir.assembly.read.control import target_of
from ra_ir.assembly.read.reader import Reading
from ra_ir.assembly.read.routines import DATA, Program, Routine
from ra_ir.assembly.read.stack import ALIGNMENT
from ra_ir.assembly.read.steps import Step
from ra_ir.assembly.source.decoding import Decoded, fill
from ra_ir.assembly.source.statements import Kind, Statement
from ra_ir.assembly.write.saves import Cell, Event, Move, Run, Shift, follow_saves
from ra_ir.machine import Location, Unit

Position = int | str
"""An index into the routine's statements, or the name of another function."""


@dataclass
class Match:
    """An instruction of the input with the file's registers, which must assemble to what the file has."""

    text: str
    found: Decoded
    is_exact: bool
    """False for a branch, whose target is compared apart."""


@dataclass
class ReadBack:
    allocation: Allocation
    matches: dict[Statement, Match] = field(default_factory=dict)


def read_back(
    ours: Program, reading: Reading, theirs: Program, routine: Routine, decoded: Mapping[Statement, Decoded]
) -> ReadBack:
    """Raises `InputError`, at a line of the allocated file, if that is not the same program."""
    return _Walker(ours, reading, theirs, routine, decoded).run()


class _Walker:
    def __init__(
        self,
        ours: Program,
        reading: Reading,
        theirs: Program,
        routine: Routine,
        decoded: Mapping[Statement, Decoded],
    ) -> None:
        self.ours, self.reading, self.theirs, self.decoded = ours, reading, theirs, decoded
        self.dialect, self.stack, self.statements = ours.dialect, reading.stack, routine.statements
        self.labels = {
            theirs.label_names[each]: at
            for at, each in enumerate(self.statements)
            if each.kind is Kind.LABEL and (routine.is_fragment or each.text not in theirs.entries)
        }
        self.starts = {
            self.labels[node.name]: number
            for number, node in enumerate(reading.nodes)
            if node.label and node.name in self.labels
        }
        self.at: Position = 0
        self.shift = 0
        """How far the file's stack pointer is below the input's."""
        self.anchor: int | None = None
        """The depth of a frame pointer that the file has set up, and the input has not."""
        self.anchored: Statement | None = None
        """An instruction that relies on that."""
        self.frame: tuple[int, Statement] | None = None
        """The shift under which the input's own frame is used."""
        self.cells: list[tuple[Cell, Statement]] = []
        self.matches: dict[Statement, Match] = {}
        self.flags_are_dead = not routine.is_fragment
        self.after_flags = {
            step
            for node, block in zip(reading.nodes, reading.blocks)
            if node.exits and not routine.is_fragment
            for step in takewhile(lambda each: not (each.decoded and each.decoded.reads_flags), block[::-1])
        }
        """The steps from which on nothing reads the flags."""

    @property
    def here(self) -> Statement:
        return self.statements[min(self.at, len(self.statements) - 1) if isinstance(self.at, int) else -1]

    def run(self) -> ReadBack:
        nodes = self.reading.nodes
        if missing := [node for node in nodes if node.label and node.name not in self.labels]:
            raise self.statements[0].fault(f"it lacks the input's label {missing[0].name}")
        entries: dict[int, tuple[Position, int, int | None]] = {0: (1, 0, None)}
        is_anchor_lost = False
        bodies: dict[int, list[list[Event]]] = {}
        edges: dict[int, list[list[Event]]] = {}
        pending = [0]
        while pending:
            number = pending.pop()
            self.at, self.shift, self.anchor = entries[number]
            self.flags_are_dead &= number == 0
            bodies[number] = [self.advance(step, number) for _, step in self.reading.placed(number)]
            edges[number], leaving, state = [], self.departures(number), (self.shift, self.anchor)
            for target, self.at in zip(nodes[number].successors, leaving):
                self.shift, self.anchor = state
                self.flags_are_dead &= nodes[number].control is None
                edges[number].append(self.reach(target, self.reading.blocks[number][-1]))
                pending += [target] * (target not in entries)
                if entries.setdefault(target, (self.at, self.shift, self.anchor))[1] != self.shift:
                    raise self.here.fault("the stack pointer differs from path to path here")
                is_anchor_lost |= entries[target][2] not in (None, self.anchor)
        if is_anchor_lost and self.anchored:
            raise self.anchored.fault("the frame pointer differs from path to path")
        self.check_cells()
        edits = follow_saves(self.dialect, self.reading, bodies, edges)
        blocks = []
        for number, block in enumerate(self.reading.function.blocks):
            operands = [each[-1].locations for each in bodies[number] if isinstance(each[-1], Run)]
            before = [edits(each) for each in bodies[number]]
            if number == 0:
                operands.insert(0, tuple(each.cls.starts for each in block.instructions[0].operands))
                before.insert(0, ())
            blocks.append(BlockAllocation(tuple(operands), tuple(before), tuple(map(edits, edges[number]))))
        return ReadBack(Allocation(tuple(blocks)), self.matches)

    def departures(self, number: int) -> list[Position]:
        """Where each edge of a block starts, once its terminator has been matched."""
        node = self.reading.nodes[number]
        if node.control is Control.INDIRECT:
            return [self.labels[self.reading.nodes[each].name] for each in node.successors]
        if node.control is not Control.BRANCH:
            return [self.at]
        match = self.matches[node.code[-1].statement]
        ways = [self.destination(match.found), self.at]
        return ways[::-1] if self.is_inverted(node.code[-1], match.found) else ways

    def destination(self, jump: Decoded) -> Position:
        name = target_of(self.theirs, jump)
        return self.labels.get(name, name)

    def is_inverted(self, wanted: Decoded, found: Decoded) -> bool:
        return self.dialect.inverse(wanted.statement.word) == found.statement.word

    def next_instruction(self) -> Decoded | None:
        """Skip what does nothing, and follow jumps. None at a block's label, or outside the routine."""
        for _ in range(len(self.statements) + 1):
            if not isinstance(self.at, int) or self.at >= len(self.statements) or self.at in self.starts:
                return None
            found = self.decoded.get(self.here)
            if self.here.kind is Kind.DIRECTIVE and DATA.fullmatch(self.here.word):
                raise self.here.fault(f"{self.here.quoted()} is run as an instruction")
            if found and found.control is Control.JUMP and isinstance(self.destination(found), int):
                self.at = self.destination(found)
            elif found and not re.fullmatch(self.dialect.landing_pad, found.text):
                return found
            else:
                self.at += 1
        raise self.here.fault("this loop is not in the input")

    def reach(self, target: int, step: Step) -> list[Event]:
        """The edits up to the label of a block. One without a label starts at once."""
        events: list[Event] = []
        node, visited = self.reading.nodes[target], set[Position]()
        while node.label and (found := self.next_instruction()):
            events += self.extra(found, step, f"goes on to {node.name}", visited)
        if node.label:
            if not isinstance(self.at, int) or self.starts.get(self.at) != target:
                raise self.here.fault(
                    f"it gets here where the input, at line {step.statement.line}, goes on to {node.name}"
                )
            self.at += 1
        return events

    def advance(self, step: Step, block: int) -> list[Event]:
        """The edits before an instruction of the input, and then that instruction."""
        node, events, visited = self.reading.nodes[block], list[Event](), set[Position]()
        exits = node.exits and step is self.reading.blocks[block][-1]
        wanted = f"has {step.statement.quoted()}" if step.decoded else "leaves"
        locations = tuple(role.starts for role in step.roles)
        place = self.here
        self.flags_are_dead |= step in self.after_flags
        while step.decoded or exits:
            found, place = self.next_instruction(), self.here
            if found and node.leaves_to and found.control is Control.JUMP:
                self.at, found = self.destination(found), None
            if found is None:
                if not step.decoded and self.at == (node.leaves_to or len(self.statements)):
                    break
                raise place.fault(f"it gets here where the input, at line {step.statement.line}, {wanted}")
            if step.decoded and (units := self.match(step, step.decoded, found)) is not None:
                locations = self.locations(step, units, place)
                self.at = self.at + 1 if isinstance(self.at, int) else self.at
                break
            events += self.extra(found, step, wanted, visited)
        self.flags_are_dead &= not step.decoded
        self.check_stack(step, place, exits)
        defs = (unit for role, at in zip(step.roles, locations) if role.is_def for unit in at)
        self.anchor = None if self.dialect.frame_pointer in (*defs, *step.writes) else self.anchor
        return [*events, Run(step, locations, place, exits, self.depth(step))]

    def depth(self, step: Step) -> int | None:
        """Where the file's stack pointer is."""
        depth = self.stack.before[step].get(self.dialect.stack_pointer)
        return None if depth is None else depth - self.shift

    def check_stack(self, step: Step, place: Statement, exits: bool) -> None:
        depth = self.depth(step)
        if exits and self.shift:
            raise place.fault(f"it leaves with the stack pointer {self.shift} bytes from where it should be")
        aligned = depth is not None and (depth - self.dialect.return_address_bytes) % ALIGNMENT == 0
        is_skewed = self.stack.keeps_alignment and self.shift % ALIGNMENT
        if step.is_call and (is_skewed or not (self.stack.keeps_alignment or aligned)):
            raise place.fault("the stack is not aligned at this call")
        uses_frame = not exits and any(each in self.stack.before[step] for each in step.variables(False))
        if (
            step in self.stack.users
            or uses_frame
            or step in self.stack.reaches_up
            or (step.is_call and self.stack.users)
        ):
            self.frame = self.frame or (self.shift, place)
            if self.frame[0] != self.shift or is_skewed or self.shift < 0:
                raise place.fault("the input's own frame must move as a whole, by a multiple of 16 bytes")
        if self.shift and self.stack.obstacle:
            raise place.fault(f"it has a frame, but in the input, at {self.stack.obstacle}")

    def match(self, step: Step, wanted: Decoded, found: Decoded) -> dict[int, Unit] | None:
        """The register for each symbolic token, if `found` looks like `wanted`."""
        statement = wanted.statement
        is_inverted = wanted.control is Control.BRANCH and self.is_inverted(wanted, found)
        if found.statement.is_added or len(found.tokens) != len(wanted.tokens):
            return None
        if (
            not is_inverted
            and found.statement.word != statement.word
            and found.text.split()[:1] != wanted.text.split()[:1]
        ):
            return None
        units = {}
        for at, (one, other) in enumerate(zip(wanted.tokens, found.tokens)):
            if other.unit is None or one.view != other.view or one.unit not in (None, other.unit):
                return None
            if one.name:
                if other.unit == self.dialect.stack_pointer:
                    return None
                units[at] = other.unit
        text, expected = fill(statement.text, wanted.tokens, units, self.dialect), wanted.motion.address
        if expected and self.shift and step in self.stack.reaches_up:
            expected = expected._replace(offset=(expected.offset or 0) + self.shift)
            text = self.dialect.with_offset(text, expected.offset or 0, self.shift, statement.intel)
        if self.could_be_extra(found) and _outline(wanted.motion, expected) != _outline(
            found.motion, found.motion.address
        ):
            return None
        if is_inverted:
            text = found.statement.word + text[len(statement.word) :]
        self.matches[statement] = Match(text, found, wanted.control is not Control.BRANCH)
        return units

    def could_be_extra(self, found: Decoded) -> bool:
        motion = found.motion
        return bool(
            motion.copy or motion.transfer or (motion.sum and motion.sum.target == self.dialect.stack_pointer)
        )

    def locations(self, step: Step, units: Mapping[int, Unit], place: Statement) -> tuple[Location, ...]:
        for tokens in (each for role in step.roles for each in role.tokens):
            if len({units[at] for at in tokens}) > 1:
                raise place.fault(f"{place.quoted()} must name one register twice, as the input does")
        return tuple(
            tuple(units[each[0]] for each in role.tokens) if role.tokens else role.starts
            for role in step.roles
        )

    def extra(self, found: Decoded, step: Step, wanted: str, visited: set[Position]) -> list[Event]:
        """What an instruction does that the input does not have."""
        place = found.statement
        if self.at in visited or not isinstance(self.at, int):
            raise place.fault("this loop is not in the input")
        visited.add(self.at)
        self.at += 1
        events = None
        if not found.probes and all(each.view != "high" for each in found.tokens):
            events = self.between_registers(found, step) or self.transfer(found, step)
        if not events:
            raise place.fault(
                f"{place.quoted()} is no copy, spill or reload, "
                f"and the input, at line {step.statement.line}, {wanted}"
            )
        for each in events:
            if (
                isinstance(each, Move)
                and each.target == self.dialect.frame_pointer
                and each.source is not None
            ):
                self.anchor = None
        return events

    def points_to(self, base: Unit, step: Step, place: Statement) -> int | None:
        """The depth in the file of the stack pointer or the frame pointer, where that is known."""
        if base != self.dialect.frame_pointer:
            return self.depth(step) if base == self.dialect.stack_pointer else None
        if self.anchor is not None:
            self.anchored = place
            return self.anchor
        depths = self.stack.before[step]
        is_known = self.stack.has_frame_pointer and base in depths
        return depths[base] - self.frame[0] if is_known and self.frame else None

    def between_registers(self, found: Decoded, step: Step) -> list[Event]:
        """A copy, a change of the stack pointer, or a pointer that is made from it."""
        place, motion, pointer = found.statement, found.motion, self.dialect.stack_pointer
        if motion.copy and pointer not in motion.copy[:2]:
            return [Move(motion.copy.target, motion.copy.source, motion.copy.bits, place)]
        if not motion.sum or pointer not in motion.sum[:2]:
            return []
        depth, start = self.depth(step), self.points_to(motion.sum.source, step, place)
        if depth is None or start is None:
            return []
        target, reached = motion.sum.target, start + motion.sum.amount
        if target != pointer:
            self.anchor = reached if target == self.dialect.frame_pointer else self.anchor
            return [Move(target, None, 64, place)]
        if re.match("(add|sub)q", found.text) and not self.flags_are_dead:
            raise place.fault(f"{place.quoted()} destroys the flags, which may be live here")
        self.shift += depth - reached
        popped = [Move(motion.sum.source, Cell(start, 8), 64, place)] * (found.text == "leave")
        return [*popped, Shift(reached)]

    def transfer(self, found: Decoded, step: Step) -> list[Event]:
        """A load or a store on the stack."""
        place, motion, pointer = found.statement, found.motion, self.dialect.stack_pointer
        address, depth = motion.address, self.depth(step)
        base, offset = address[:2] if address else (pointer, min(motion.push, 0))
        change = address.step if address else motion.push
        if not motion.transfer or offset is None or (address and address.indexed) or ":" in found.text:
            return []
        if (start := self.points_to(base, step, place)) is None or (change and base != pointer):
            return []
        if self.dialect.name == "aarch64" and base == pointer and start % ALIGNMENT:
            raise place.fault(f"{place.quoted()} needs the stack pointer aligned to 16 bytes")
        self.shift -= change
        size, events = motion.transfer.bits // 8, list[Event]()
        for at, unit in enumerate(motion.transfer.units):
            cell = Cell(start + offset + at * size, size)
            self.cells.append((cell, place))
            if depth is not None and cell.start < depth + min(change, 0) - self.dialect.red_zone:
                raise place.fault(f"{place.quoted()} is below the stack pointer")
            target, source = (unit, cell) if motion.transfer.is_load else (cell, unit)
            events.append(Move(target, source, motion.transfer.bits, place))
        return events + [Shift(start + change)] * bool(change)

    def check_cells(self) -> None:
        top = -self.dialect.red_zone if self.reading.routine.is_fragment else 0
        for cell, place in self.cells:
            if cell.start + cell.size > top or (self.frame and cell.start < -self.frame[0]):
                raise place.fault(f"{place.quoted()} is in memory that belongs to the input or its caller")


def _outline(motion: Motion, address: Address | None) -> tuple[object, ...]:
    """What tells an instruction from an edit that has as many registers."""
    return (
        motion.copy and motion.copy.bits,
        motion.sum and motion.sum.amount,
        address and address[1:],
        motion.transfer and motion.transfer.is_load,
        motion.push,
    )
