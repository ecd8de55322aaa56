"""An allocation as the plan that the plugin applies.

A plan lists all blocks in their order, and all their instructions with every operand. A register is a `Reg`,
and any other operand is spelt as the plugin spelt it. An instruction also names the line of the input that it
is, if that line is `kept`, or else the constant that it copies. `DBG_VALUE` stands for any debug instruction,
and names one of those that the plugin has listed.
"""

import re
from typing import Any

from ra_ir.allocation import Allocation
from ra_ir.llvm.mir.syntax import MirBlock, MirInstruction
from ra_ir.llvm.plugin.variables import Debug, DebugWriter
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.llvm.write.writer import Writer

_SLOT_ACCESS = re.compile(r"\((load|store) \(s(\d+)\) \w+ (%stack\.\d+)\)")
"""The plugin's own listing gives no sizes, so this finds only the accesses that are new."""


def make_plan(lifted: LiftedFunction, allocation: Allocation, variables: list[list[Any]]) -> dict[str, Any]:
    debug = [Debug(*each) for each in variables]
    writer = DebugWriter(lifted, allocation, debug) if debug else Writer(lifted, allocation)
    blocks, tables = writer.run()
    operations = (origin.operation for block in lifted.origins for origin in block)
    return {
        "request": "apply",
        "kept": [each.line for operation in operations for each in operation.instructions],
        "slots": [(f"%stack.{number}", size, alignment) for number, size, alignment in writer.slots()],
        "spilled_classes": sorted(writer.spilled_classes),
        "blocks": list(map(_block, blocks)),
        "jump_tables": [table["blocks"] for table in tables],
    }


def provenance(plan: dict[str, Any]) -> list[tuple[str, bool]]:
    """For each instruction of a plan, its opcode and whether it stands for one of the input."""
    kept = set(plan["kept"])
    return [(opcode, line in kept) for block in plan["blocks"] for opcode, _, line, _ in block["code"]]


def _block(block: MirBlock) -> dict[str, Any]:
    return {
        "name": f"%bb.{block.number}",
        "is_landing_pad": block.is_landing_pad,
        "is_asm_target": block.is_asm_target,
        "successors": [(f"%bb.{number}", weight) for number, weight in (block.successors or {}).items()],
        "live_ins": block.live_ins,
        "code": list(map(_instruction, block.instructions)),
    }


def _instruction(instruction: MirInstruction) -> tuple[Any, ...]:
    return (
        instruction.opcode,
        instruction.operands,
        instruction.line or 0,
        [(kind, int(bits), slot) for kind, bits, slot in _SLOT_ACCESS.findall(instruction.memory)],
    )
