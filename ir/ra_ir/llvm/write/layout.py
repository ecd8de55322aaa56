"""Finds a place for the edits of each edge, in a new block if need be. LLVM orders blocks again later."""

from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

from msgspec.structs import replace

from ra_ir.allocation import Allocation, BlockAllocation
from ra_ir.function import EdgeSite
from ra_ir.llvm.mir.syntax import BLOCK, CERTAIN, MirBlock, MirInstruction
from ra_ir.llvm.read.reader import LiftedFunction

Code = list[MirInstruction]


class Layout(NamedTuple):
    blocks: list[MirBlock]
    jump_tables: list[dict[str, Any]]


def past_early_exits(lifted: LiftedFunction, allocation: Allocation) -> Allocation:
    """Move what follows an invoke or an `asm goto` onto each of its edges, since control may have left."""
    blocks = list(allocation.blocks)
    for number, line in lifted.control.exit_lines.items():
        block = lifted.control.index[number]
        placed = blocks[block]
        end = 1 + [each.line for each in lifted.function.blocks[block].instructions].index(line)
        before = placed.before[:end] + ((),) * len(placed.before[end:])
        edges = tuple((*chain(*placed.before[end:]), *edits) for edits in placed.edges)
        blocks[block] = BlockAllocation(placed.operands, before, edges)
    return Allocation(tuple(blocks))


def lay_out(
    lifted: LiftedFunction, bodies: Sequence[list[Code]], edges: Mapping[tuple[int, int], Code]
) -> Layout:
    """Each body ends with the block's terminators. `edges` has the code of those that have any."""
    function, control = lifted.function, lifted.control
    bodies, splits = [list(body) for body in bodies], {}
    for (source, at), code in edges.items():
        target, site = control.successors[source][at], function.edge_site(source, at)
        if site is EdgeSite.TARGET:
            bodies[target].insert(0, code)
        elif site is EdgeSite.SOURCE:
            bodies[source].insert(-1, code)
        else:
            splits[source, target] = code
    blocks = [replace(block, instructions=list(chain(*body))) for block, body in zip(control.blocks, bodies)]
    # Only the unwinder may enter a landing pad. So if one edge into it is split, all are.
    for pad in {target for _, target in splits if blocks[target].is_landing_pad}:
        splits = {(source, pad): [] for source, _ in function.predecessors[pad]} | splits
        blocks[pad].label = f"bb.{blocks[pad].number}"
    tables, numbers = [dict(table) for table in lifted.mir.jump_tables], count(max(control.index) + 1)
    between: dict[int, MirBlock] = {}
    appended: dict[object, MirBlock] = {}
    for (source, target), code in sorted(splits.items()):
        old, number = control.blocks[target], next(numbers)
        new = MirBlock(number, f"bb.{number}", {old.number: CERTAIN}, old.live_ins, list(code))
        if control.falls_into(source, target):
            between[source] = new
        else:
            new.instructions.append(MirInstruction(control.facts.target.jump, (f"%bb.{old.number}",)))
            if control.blocks[source].number in control.exit_lines:
                new.label += " (landing-pad)" if old.is_landing_pad else " (inlineasm-br-indirect-target)"
            new = appended.setdefault(tuple(new.instructions) if old.is_landing_pad else number, new)
        _retarget(
            blocks[source], [tables[each] for each in control.tables_of(source)], old.number, new.number
        )
    placed = (each for at, block in enumerate(blocks) for each in (block, between.get(at)) if each)
    return Layout([*placed, *appended.values()], tables)


def _retarget(block: MirBlock, tables: list[dict[str, Any]], old: int, new: int) -> None:
    def renamed(operand: Any) -> Any:
        match = isinstance(operand, str) and BLOCK.fullmatch(operand)
        return f"%bb.{new}" if match and int(match[1]) == old else operand

    block.successors = {new if key == old else key: each for key, each in (block.successors or {}).items()}
    for at, instruction in enumerate(block.instructions):
        if old in instruction.targets():
            block.instructions[at] = replace(instruction, operands=tuple(map(renamed, instruction.operands)))
    for table in tables:
        table["blocks"] = [renamed(each) for each in table["blocks"]]
