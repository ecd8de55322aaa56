"""The price of a function's final machine code, after the prologue, copy propagation and block placement.

An instruction costs 1, but a spill or a save costs 5 and a reload or a restore 20, as in the cost function.
So does a load of a stack argument or of a constant, since an allocation decides how often those run. Each is
weighted by its block's frequency, which is solved from the final branch probabilities.
"""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.toolchain import ToolFailed
from ra_ir.allocation import Allocation
from ra_ir.llvm import plugin
from ra_ir.llvm.mir.document import MirFunction, parse_file
from ra_ir.llvm.mir.syntax import MirInstruction
from ra_ir.llvm.read.frequency import block_frequencies, probabilities
from ra_ir.llvm.toolchain.installation import Llvm
from ra_ir.llvm.toolchain.plugin_cache import build_plugin
from ra_ir.machine import DEFAULT_MOVES

COPY, SPILL, RELOAD = (each.price for each in DEFAULT_MOVES)
NO_CODE = ("CFI_INSTRUCTION", "KILL", "IMPLICIT_DEF", "EH_LABEL", "MEMBARRIER", "JUMP_TABLE_DEBUG_INFO")
MOVES = ("MOV", "VMOV", "SD", "LD", "FS", "FL", "ST")
"""How the opcodes begin that only load or store. Any other that names a slot has the access folded in."""


def compile_with(ir: Path, allocations: Mapping[str, Allocation], *flags: str) -> bytes:
    """What llc writes. Greedy allocates the functions that have no allocation."""
    llvm = Llvm(19)
    command = [llvm.tool("llc"), f"-load={build_plugin(llvm)}", "-O2", "-relocation-model=pic", *flags]
    done = plugin.run([*command, str(ir), "-o", "-"], lambda each: allocations.get(each.name))
    if done.process.returncode or done.failures:
        raise ToolFailed(f"llc failed on {ir}: {done.failures or done.process.stderr.decode()[-400:]}")
    return done.process.stdout


def final_functions(ir: Path, allocations: Mapping[str, Allocation]) -> dict[str, MirFunction]:
    text = compile_with(ir, allocations, "-stop-after=unpack-mi-bundles").decode()
    return {each.name: each for each in parse_file(text).functions}


def final_price(function: MirFunction) -> float:
    slots = {
        f"%{kind}.{each['id']}"
        for kind, key in (("stack", "stack"), ("fixed-stack", "fixedStack"))
        for each in function.entries(key)
        if each.get("type") == "spill-slot" or each.get("isImmutable") == "true"
    }
    blocks = function.blocks()
    index = {block.number: at for at, block in enumerate(blocks, 1)}
    chances = [probabilities({index[to]: p for to, p in (each.successors or {}).items()}) for each in blocks]
    runs = block_frequencies([{1: 1.0}, *chances])[1:]
    return sum(
        times * _price(each, slots) for times, block in zip(runs, blocks) for each in block.instructions
    )


def _price(instruction: MirInstruction, slots: set[str]) -> int:
    opcode = instruction.opcode
    if opcode in NO_CODE or instruction.is_debug:
        return 0
    if opcode in ("PUSH64r", "POP64r") and instruction.flags:
        register = instruction.operands[0]
        is_padding = "undef" in register.flags or register.name in ("$rax", "$rcx")
        return COPY if is_padding else SPILL if opcode == "PUSH64r" else RELOAD
    words = instruction.memory.replace(",", " ").replace(")", " ").replace("(", " ").split()
    if slots.isdisjoint(words) and not {"constant-pool", "got"}.intersection(words):
        return COPY
    return SPILL * ("store" in words) + RELOAD * ("load" in words) + COPY * (not opcode.startswith(MOVES))
