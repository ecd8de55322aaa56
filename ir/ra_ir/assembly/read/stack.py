"""Follows the stack pointer, and whatever is computed from it by adding constants.

ra-opt puts its frame on top of the user's, right under the stack pointer of the entry. All that the user
keeps on the stack moves down with it, so only the distance to the caller's part changes. A *depth* is an
address less the entry's stack pointer, as the user wrote it: the caller's part has depths from 0 up.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ra_ir.assembly.dialects.base import Dialect
from ra_ir.assembly.read.control import Node
from ra_ir.assembly.read.dataflow import agreed, solve_forward
from ra_ir.assembly.read.routines import Routine
from ra_ir.assembly.read.steps import Step
from ra_ir.assembly.source.decoding import Variable
from ra_ir.errors import Unsupported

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
    obstacle: Unsupported | None = None
    """Why no frame can be added, if none can."""
    lost: list[tuple[int, Variable, Step]] = field(default_factory=list)
    """Pointers into the caller's part of no one depth in a block, which matter if they are live there."""

    def forbid(self, step: Step, cause: str) -> None:
        self.obstacle = self.obstacle or step.statement.refusal(f"no frame can be added, since {cause}")


def follow_stack(dialect: Dialect, routine: Routine, nodes: list[Node], blocks: list[list[Step]]) -> Stack:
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
    return stack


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
            elif routine.is_fragment and depths[base] + address.offset < depths.get(pointer, 0) + min(
                address.step, 0
            ):
                yield "uses memory below the stack pointer"
        if pointer in step.variables(True):
            understood.add(pointer)
        if re.fullmatch(r"(pac|aut)i[ab]sp", decoded.text):
            understood.add(pointer)
    if step.is_call or exits:
        understood.add(dialect.frame_pointer)  # A helper is given it along with all that is written.
    if any(depths.get(each, -1) >= 0 for each in read - understood):
        yield "may take the address of something in the caller's frame"
