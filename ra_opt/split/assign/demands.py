"""The checker's rules of data flow, run backwards: what must hold at a point, for what follows to be legal.

A *demand* says which lanes each unit must hold, and how many low bits of each. An edit that writes no
demanded unit is dead.
"""

from collections.abc import Callable

from ra_ir.allocation import BlockAllocation, Edit
from ra_ir.function import UNDEFINED, Edge, Function, Instruction, Lane
from ra_ir.machine import STACK, Location, Unit

Content = dict[Lane, int]
"""It is replaced, never changed."""
Demand = dict[Unit, Content]


class Misfit(Exception):
    """A region cannot be cut out, or its new allocation does not fit the rest."""


def add(demand: Demand, unit: Unit, content: Content) -> None:
    known = demand.get(unit)
    if known is None or known == content:
        demand[unit] = content
    else:
        demand[unit] = known | {lane: max(bits, known.get(lane, 0)) for lane, bits in content.items()}


def union(first: Demand, second: Demand) -> Demand:
    both = dict(first)
    for unit, content in second.items():
        if both.get(unit) is not content:
            add(both, unit, content)
    return both


def before_binding(function: Function, edge: Edge, demand: Demand) -> Demand:
    """The `demand` at the start of an edge's target, with arguments in the place of parameters."""
    if not edge.arguments:
        return dict(demand)
    arguments = dict(zip(function.blocks[edge.target].parameters, edge.arguments))
    result: Demand = {}
    for unit, content in demand.items():
        if arguments.keys().isdisjoint(content):
            result[unit] = content
            continue
        for lane, bits in content.items():
            if (argument := arguments.get(lane, lane)) != UNDEFINED:
                add(result, unit, {argument: min(bits, function.value_of[argument].bits)})
    return result


def undo_edits(function: Function, edits: tuple[Edit, ...], demand: Demand) -> tuple[Edit, ...]:
    """Take `demand` back to before `edits`, and return those that are not dead."""
    live = []
    for edit in reversed(edits):
        contents = [demand.pop(unit, {}) for unit in edit.target]
        if not any(contents):
            continue
        live.append(edit)
        if edit.constant is not None:
            remat = function.value_of[edit.constant].remat
            if contents[0].keys() != {edit.constant} or (remat and not remat.clobbers.isdisjoint(demand)):
                raise Misfit
        for unit, content in zip(edit.source, contents):
            if content:
                if max(content.values()) > edit.bits:
                    raise Misfit
                if unit < STACK and any(unit not in function.value_of[lane].bank.units for lane in content):
                    raise Misfit
                add(demand, unit, content)
    return tuple(reversed(live))


def undo_instruction(
    function: Function, instruction: Instruction, locations: tuple[Location, ...], demand: Demand
) -> None:
    for operand, location in zip(instruction.operands, locations):
        if operand.is_def:
            for lane, unit in zip(operand.lanes, location):
                if (content := demand.pop(unit, None)) and (len(content) > 1 or lane not in content):
                    raise Misfit
    if instruction.clobbers and not demand.keys().isdisjoint(instruction.clobbers):
        raise Misfit
    partial = instruction.partial_clobber
    if partial and any(max(demand[unit].values()) > partial.bits for unit in partial.units & demand.keys()):
        raise Misfit
    for operand, location in zip(instruction.operands, locations):
        if not operand.is_def:
            for lane, unit in zip(operand.lanes, location):
                if lane != UNDEFINED:
                    add(demand, unit, {lane: min(operand.cls.bits, function.value_of[lane].bits)})


def undo_block(
    function: Function, number: int, placed: BlockAllocation, demand_at: Callable[[int], Demand]
) -> tuple[Demand, BlockAllocation]:
    """The demand at a block's start, given those of its successors, and `placed` without its dead edits."""
    block = function.blocks[number]
    demand: Demand = {}
    edges = []
    for edge, edits in zip(block.edges, placed.edges):
        leaving = before_binding(function, edge, demand_at(edge.target))
        edges.append(edits and undo_edits(function, edits, leaving))
        if edge.clobbers and not edge.clobbers.isdisjoint(leaving):
            raise Misfit
        demand = union(demand, leaving) if demand else leaving
    before = list(placed.before)
    for index in reversed(range(len(before))):
        undo_instruction(function, block.instructions[index], placed.operands[index], demand)
        if before[index]:
            before[index] = undo_edits(function, before[index], demand)
    if number == 0 and (demand or before[0]):
        raise Misfit
    return demand, BlockAllocation(placed.operands, tuple(before), tuple(edges))
