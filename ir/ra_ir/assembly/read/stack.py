"""Follows the stack pointer, and whatever is computed from it by adding constants.

ra-opt puts its frame on top of the user's, right under the stack pointer of the entry. All that the user
keeps on the stack moves down with it, so only the distance to the caller's part changes. A *depth* is an
address less the entry's stack pointer, as the user wrote it: the caller's part has depths from 0 up.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ra_ir.assembly.dialects.base import Dialect, Motion
from ra_ir.assembly.read.control import Node, target_of
from ra_ir.assembly.read.dataflow import agreed, solve_forward
from ra_ir.assembly.read.routines import Program, Routine
from ra_ir.assembly.read.steps import Step
from ra_ir.assembly.source.decoding import Variable
from ra_ir.errors import Unsupported

ALIGNMENT = 16

Depths = dict[Variable, int]


@dataclass
class Stack:
    before: dict[Step, Depths] = field(default_factory=dict)
    """The variables whose depth is known."""
    reaches_up: set[Step] = field(default_factory=set)
    """The steps that address the caller's part."""
    users: set[Step] = field(default_factory=set)
    """Those that name the stack pointer, or push or pop."""
    has_frame_pointer: bool = False
    keeps_alignment: bool = False
    """Whether the routine may count on how the stack is aligned, so that a frame must not change that."""
    obstacle: Unsupported | None = None
    """Why no frame can be added, if none can."""
    lost: list[tuple[int, Variable, Step]] = field(default_factory=list)
    """Pointers into the caller's part of no one depth in a block, which matter if they are live there."""

    def forbid(self, step: Step, cause: str) -> None:
        self.obstacle = self.obstacle or step.statement.refusal(f"no frame can be added, since {cause}")


def follow_stack(program: Program, routine: Routine, nodes: list[Node], blocks: list[list[Step]]) -> Stack:
    dialect = program.dialect
    stack, pointer = Stack(), dialect.stack_pointer

    def run(block: int, depths: Depths) -> Depths:
        for step in blocks[block]:
            stack.before[step], depths = depths, _after(dialect, step, depths)
        return depths

    start: Depths = {pointer: 0}
    entries = solve_forward([node.successors for node in nodes], start, run, agreed)
    for number, (node, block) in enumerate(zip(nodes, blocks)):
        leaving = run(number, entries[number])
        for step in block:
            for cause in _obstacles(dialect, routine, stack, step, node.exits and step is block[-1]):
                stack.forbid(step, f"{step.statement.quoted()} {cause}")
        if node.exits and leaving.get(pointer) != 0:
            stack.forbid(block[-1], "the stack pointer is not known to be back where it began")
        for each in node.successors:
            gone = leaving.keys() - entries[each].keys() - {pointer}
            stack.lost += [(each, variable, block[-1]) for variable in gone if leaving[variable] >= 0]
    stack.keeps_alignment = routine.is_fragment or not dialect.return_address_bytes or _aligns(program, stack)
    return stack


def _aligns(program: Program, stack: Stack) -> bool:
    """A function that only pushes, pops and reads its arguments leaves it to ra-opt to align its calls."""
    pointer = program.dialect.stack_pointer
    if any(depths.keys() != {pointer} for depths in stack.before.values()):
        return True
    movers = stack.users - stack.reaches_up
    for step in movers:
        motion = step.decoded.motion if step.decoded else Motion()
        is_push = motion.push and pointer not in step.variables(False)
        if not (is_push or (motion.sum and motion.sum.target == pointer)):
            return True
    calls = {step: step.decoded for step in stack.before if step.is_call and step.decoded}
    if len({stack.before[step][pointer] % ALIGNMENT for step in calls}) > 1:
        return True
    # A helper of the same file may expect the stack just as it gets it.
    return bool(movers) and any(target_of(program, each) in program.functions for each in calls.values())


def _after(dialect: Dialect, step: Step, depths: Depths) -> Depths:
    motion, pointer = step.decoded.motion if step.decoded else None, dialect.stack_pointer
    gone = {*step.variables(True), *step.clobbers}
    found: Depths = {}
    if step.decoded and motion:
        variable = step.decoded.variable
        if (total := motion.sum) and variable(total.source) in depths:
            found[variable(total.target)] = depths[variable(total.source)] + total.amount
        if (address := motion.address) and address.step and variable(address.base) in depths:
            found[variable(address.base)] = depths[variable(address.base)] + address.step
        if motion.push and pointer in depths and pointer not in gone:
            found[pointer] = depths[pointer] + motion.push
        gone |= {pointer} if motion.sum and motion.sum.target == pointer else set()
    if not found and gone.isdisjoint(depths):
        return depths
    return {each: depth for each, depth in depths.items() if each not in gone} | found


def _obstacles(dialect: Dialect, routine: Routine, stack: Stack, step: Step, exits: bool) -> Iterator[str]:
    depths, pointer, decoded = stack.before[step], dialect.stack_pointer, step.decoded
    read, understood = set(step.variables(False)), set[Variable]()
    if decoded:
        motion = decoded.motion
        if motion.push or pointer in read or pointer in step.variables(True) or decoded.text == "leave":
            stack.users.add(step)
        if motion.push > 0 and depths.get(pointer, -1) >= 0:
            yield "pops what the caller has pushed"
        if motion.sum:
            understood.add(decoded.variable(motion.sum.source))
            sets_up = decoded.variable(motion.sum.target) == dialect.frame_pointer
            stack.has_frame_pointer |= sets_up and motion.sum.source == pointer
            if motion.sum.target == pointer and _after(dialect, step, depths).get(pointer, 0) > 0:
                yield "moves the stack pointer into the caller's frame"
        elif (address := motion.address) and (base := decoded.variable(address.base)) in depths:
            named = [each.unit for each in dialect.tokens(decoded.text)].count(address.base)
            if named == 1 or (motion.transfer and motion.transfer.is_load):
                understood.add(base)
            if address.offset is None:
                yield "has an offset that is not known here"
            elif depths[base] + address.offset >= 0:
                stack.reaches_up.add(step)
                if address.indexed or address.step or exits or decoded.text.startswith("lea"):
                    yield "reaches the caller's frame in a way that cannot be adjusted"
            elif motion.transfer and depths[base] + address.offset + motion.transfer.size > 0:
                yield "lies partly in the caller's frame"
            elif routine.is_fragment and depths[base] + address.offset < depths.get(pointer, 0) + min(
                address.step, 0
            ):
                yield "uses memory below the stack pointer"
        if pointer in step.variables(True):
            understood.add(pointer)
        if re.fullmatch(dialect.comparison, decoded.text):  # As with the end of a buffer, which moves too.
            understood |= read - ({decoded.variable(motion.address.base)} if motion.address else set())
        if re.fullmatch(r"(pac|aut)i[ab]sp", decoded.text):
            understood.add(pointer)
    if step.is_call or exits:
        understood.add(dialect.frame_pointer)  # A helper is given it along with all that is written.
    if any(depths.get(each, -1) >= 0 for each in read - understood):
        yield "may take the address of something in the caller's frame"
