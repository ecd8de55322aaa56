"""Pairs the blocks and instructions of allocated MIR with those of the input.

The input's instructions must all be there, in their order. What lies between them must be edits. MIR that
cannot be put in these terms raises `Unsupported`, with the line at fault.
"""

from collections.abc import Iterable
from itertools import chain, compress
from typing import NamedTuple

from msgspec.structs import replace

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.analysis.flow import reverse_postorder
from ra_ir.check.checker import State, run_edit, run_instruction
from ra_ir.errors import IllegalAllocation, Unsupported
from ra_ir.function import UNDEFINED
from ra_ir.llvm.mir.document import MirFunction
from ra_ir.llvm.mir.syntax import BLOCK, MirInstruction, MirOperand, format_instruction
from ra_ir.llvm.read.control import Control
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.llvm.readback.clobbers import Clobber, Clobbers
from ra_ir.llvm.readback.exchanges import Readings, with_exchanged_uses
from ra_ir.llvm.readback.matching import Match, Matcher
from ra_ir.llvm.readback.scratch import SCRATCH
from ra_ir.llvm.readback.sequences import read_edits, without
from ra_ir.llvm.readback.stack import SLOT
from ra_ir.machine import STACK, WHOLE


class _Body(NamedTuple):
    """One of their blocks, and what each instruction before its terminators can be taken for."""

    instructions: list[MirInstruction]
    terminators: list[MirInstruction]
    as_edits: list[list[Edit] | None]
    options: list[dict[int, list[Match]]]
    absorbed: dict[int, list[Edit]]

    @property
    def has_ties(self) -> bool:
        """Whether it can be read in more than one way."""
        return any(
            len(matches) + (edits is not None and at in later) > 1
            for edits, here, later in zip(self.as_edits, self.options, self.options[1:])
            for at, matches in here.items()
        )


class Pairing:
    def __init__(
        self,
        lifted: LiftedFunction,
        allocated: MirFunction,
        theirs: Control,
        provenance: Iterable[tuple[str, bool]],
    ) -> None:
        self.lifted, self.function = lifted, lifted.function
        self.ours, self.theirs = lifted.control, theirs
        is_virtual = any(name[0] == "%" for name in theirs.register_names)
        for instruction in (each for block in theirs.blocks if is_virtual for each in block.instructions):
            if virtual := next((each for _, each in instruction.registers() if each.is_virtual), None):
                raise Unsupported(f"line {instruction.line}: {virtual.name} has no register")
        self.matcher = Matcher(lifted, allocated, theirs)
        moves = (
            each
            for block in theirs.blocks
            for each in block.instructions
            if each.opcode in self.matcher.spills
        )
        is_folded = (is_ours for opcode, is_ours in provenance if opcode in self.matcher.spills)
        self.folded_moves = {each.line for each in compress(moves, is_folded)}
        """The lines known to be no edits. Only later uses could tell a folded move from a spill beside it."""
        self.clobbers = Clobbers(lifted.registers, theirs, allocated.word("tracksRegLiveness") == "true")
        self.counterpart = self.pair_blocks()
        """For each of our blocks, theirs."""
        self.original = {theirs: ours for ours, theirs in enumerate(self.counterpart)}

    def pair_blocks(self) -> list[int]:
        """By position, as llc renumbers blocks; or by number, where an allocator has added some."""
        if self.theirs.successors == self.ours.successors:
            return list(range(len(self.ours.blocks)))
        if missing := [block.number for block in self.ours.blocks if block.number not in self.theirs.index]:
            raise Unsupported(f"it has no block bb.{missing[0]}")
        return [self.theirs.index[block.number] for block in self.ours.blocks]

    def run(self) -> Allocation:
        """The allocation, with a `Clobber` among its edits for whatever else is destroyed."""
        if self.counterpart[0] != 0:
            raise Unsupported("it starts with another block")
        tables = [[self.follow(each)[0] for each in table] for table in self.theirs.tables]
        if tables != self.ours.tables:
            raise Unsupported("its jump tables lead elsewhere")
        placed, guesses, readings = {}, {0: State()}, Readings()
        self.bodies = [self.body(block) for block in range(len(self.ours.blocks))]
        self.has_ties = any(each.has_ties for each in self.bodies)
        for block in reverse_postorder(self.ours.successors):
            state = guesses.pop(block)
            ways = dict(map(self.follow, self.theirs.successors[self.counterpart[block]]))
            if sorted(ways) != sorted(self.ours.successors[block]) or len(ways) != len(
                self.theirs.successors[self.counterpart[block]]
            ):
                raise Unsupported(f"{self.function.blocks[block].name} has other successors")
            matches, lost = self.align(block, state)
            edges = self.function.blocks[block].edges
            locations, before, others = zip(*matches)
            readings |= {(block, at): each for at, each in enumerate(others) if each}
            placed[block] = BlockAllocation(
                locations, before, tuple((*lost, *ways[edge.target]) for edge in edges)
            )
            for edge in edges:
                if edge.target not in placed:
                    arriving = guesses[edge.target] = dict(state)
                    self.guess(ways[edge.target], arriving)
                    bound = list(zip(self.function.blocks[edge.target].parameters, edge.arguments))
                    for unit, content in arriving.items():
                        arriving[unit] = content | {to: WHOLE for to, lane in bound if lane in content}
        allocation = Allocation(tuple(placed[block] for block in range(len(placed))))
        return with_exchanged_uses(self.function, allocation, readings)

    def guess(self, edits: Iterable[Edit], state: State) -> None:
        for edit in edits if self.has_ties else ():
            if not isinstance(edit, Clobber):
                run_edit(self.function, edit, state)

    def follow(self, block: int) -> tuple[int, tuple[Edit, ...]]:
        """Our block that one of theirs is or, if added on an edge, leads to; and the edits on the way."""
        edits: list[Edit] = []
        for _ in self.theirs.blocks:
            if block in self.original:
                return self.original[block], tuple(edits)
            body, _ = self.theirs.split(self.theirs.blocks[block])
            branches, onward = _exit(self.theirs, block)
            if branches or onward is None or self.theirs.successors[block] != [onward]:
                break
            edits += self.clobbers.at_start(self.theirs.blocks[block])
            body = [each for each in body if not each.is_debug]
            as_edits, absorbed = read_edits(self.matcher, body)
            for instruction, found in zip(body, as_edits):
                if found is None:
                    raise _stray(instruction, "a move")
                edits += [*found, *self.clobbers.after_edits(instruction, found)]
            edits = list(without(edits, chain(*absorbed.values())))
            block = onward
        raise Unsupported(f"bb.{self.theirs.blocks[block].number} is new, but does not lie on an edge")

    def body(self, block: int) -> _Body:
        body, terminators = self.theirs.split(self.theirs.blocks[self.counterpart[block]])
        body = [
            self.with_our_blocks(each) if each.opcode == "INLINEASM_BR" else each
            for each in body
            if not each.is_debug
        ]
        as_edits, absorbed = read_edits(self.matcher, body)
        as_edits = [None if each.line in self.folded_moves else edits for each, edits in zip(body, as_edits)]
        return _Body(body, terminators, as_edits, self.options(block, body, as_edits), absorbed)

    def align(self, block: int, state: State) -> tuple[list[Match], list[Edit]]:
        """Each instruction's registers and the edits before it, and the clobbers after the last.

        `state` is a guess that settles ties. It stays empty in a function that has none.
        """
        body, terminators, as_edits, options, absorbed = self.bodies[block]
        paid: list[Edit] = []
        wanted, matches = self.function.blocks[block].instructions, []
        if block == 0:
            matches.append(Match(tuple(each.cls.starts for each in wanted[0].operands)))
            if self.has_ties:
                run_instruction(self.function, wanted[0], matches[0].locations, state)
        waiting = self.clobbers.at_start(self.theirs.blocks[self.counterpart[block]])
        for position, edits in enumerate(as_edits):
            at = len(matches)
            candidates = options[position][at]
            match = (
                candidates[0] if candidates and (edits is None or at not in options[position + 1]) else None
            )
            if len(candidates) > bool(match):
                match = next((each for each in candidates if self.fits(block, at, each, state)), match)
            taken = match.edits if match else edits or ()
            self.guess(taken, state)
            waiting += taken
            if match:
                if self.has_ties:
                    run_instruction(self.function, wanted[at], match.locations, state)
                matches.append(match._replace(edits=tuple(waiting)))
                waiting = self.clobbered_by(block, at, match, [body[position]])
            else:
                waiting += self.clobbers.after_edits(body[position], taken)
                paid += absorbed.get(position, ())
        last = self.terminators(block)
        lost = self.clobbered_by(block, len(matches), last, terminators)
        matches.append(last._replace(edits=(*waiting, *last.edits)))
        return [each._replace(edits=without(each.edits, paid)) for each in matches] if paid else matches, lost

    def clobbered_by(self, block: int, at: int, match: Match, found: list[MirInstruction]) -> list[Edit]:
        """What is lost after `found`, which stands for one of our instructions and must read all it needs."""
        wanted = self.function.blocks[block].instructions[at]
        read, written = self.clobbers.read_by(found), set(wanted.clobbers)
        for operand, location in zip(wanted.operands, match.locations):
            for lane, unit in zip(operand.lanes, location):
                if operand.is_def:
                    written.add(unit)
                elif lane != UNDEFINED and SCRATCH < unit < STACK and unit not in read:
                    raise IllegalAllocation(
                        f"line {found[0].line}: {found[0].opcode} needs {self.function.spell_lane(lane)} in "
                        f"{self.function.machine.spell((unit,))}, but the operand is `undef` or missing"
                    )
        return [lost for each in found for lost in self.clobbers.after(each, written)]

    def options(
        self, block: int, body: list[MirInstruction], as_edits: list[list[Edit] | None]
    ) -> list[dict[int, list[Match]]]:
        """For each position in `body`, our instructions with which the rest can begin, and their matches."""
        first = int(block == 0)
        options: list[dict[int, list[Match]]] = [{len(self.function.blocks[block].instructions) - 1: []}]
        for instruction, edits in zip(reversed(body), reversed(as_edits)):
            here: dict[int, list[Match]] = {at: [] for at in options[-1] if edits is not None}
            for at in (later - 1 for later in options[-1] if later > first):
                if matches := list(self.matcher.matches(block, at, [instruction])):
                    here[at] = matches
            if not here:
                at = max(options[-1]) - 1
                other = f" or {self.function.spell_instruction(block, at)}" if at >= first else ""
                raise _stray(instruction, f"a move{other}")
            options.append(here)
        if first not in options[-1]:
            raise Unsupported(f"{self.function.spell_instruction(block, min(options[-1]) - 1)} is missing")
        return options[::-1]

    def fits(self, block: int, at: int, match: Match, state: State) -> bool:
        """Whether each use would find its lane."""
        operands = zip(self.function.blocks[block].instructions[at].operands, match.locations)
        reads = (pair for each, units in operands if not each.is_def for pair in zip(each.lanes, units))
        return all(
            lane == UNDEFINED or unit == SCRATCH or lane in state.get(unit, ()) for lane, unit in reads
        )

    def with_our_blocks(self, branch: MirInstruction) -> MirInstruction:
        def ours(operand: MirOperand) -> MirOperand:
            match = isinstance(operand, str) and BLOCK.fullmatch(operand)
            if not match or int(match[1]) not in self.theirs.index:
                return operand
            number = self.ours.blocks[self.follow(self.theirs.index[int(match[1])])[0]].number
            return f"%bb.{number}{match[0][match.end(1) :]}"

        return replace(branch, operands=tuple(map(ours, branch.operands)))

    def terminators(self, block: int) -> Match:
        branches, onward = _exit(self.ours, block)
        found, their_onward = _exit(self.theirs, self.counterpart[block])
        found = list(map(self.with_our_blocks, found))
        at = len(self.function.blocks[block].instructions) - 1
        goes_on_alike = onward == (None if their_onward is None else self.follow(their_onward)[0])
        if goes_on_alike and len(found) == len(branches):
            for match in self.matcher.matches(block, at, found):
                return match
        raise Unsupported(f"{self.function.blocks[block].name} does not end as it does in the input")


def _stray(instruction: MirInstruction, expected: str) -> Unsupported:
    text = format_instruction(replace(instruction, trailers=(), memory="")).replace(SLOT, "%stack.")
    return Unsupported(f"line {instruction.line}: found `{text}`, but expected {expected}")


def _exit(control: Control, block: int) -> tuple[list[MirInstruction], int | None]:
    """A block's terminators but for a final jump, and the block to which it goes if none is taken."""
    branches = control.split(control.blocks[block])[1]
    if branches and branches[-1].opcode == control.facts.target.jump and branches[-1].targets():
        return branches[:-1], control.index.get(branches[-1].targets()[0])
    falls = block + 1 in control.successors[block] and control.falls_into(block, block + 1)
    return branches, block + 1 if falls else None
