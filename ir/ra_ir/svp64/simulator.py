"""Running a kernel. Before allocation each lane has a word of its own; after it, the assembly runs."""

from collections.abc import Sequence

from ra_ir.allocation import Allocation
from ra_ir.errors import IllegalAllocation, InputError
from ra_ir.formats.stored import located
from ra_ir.function import UNDEFINED, Function, Instruction, Lane
from ra_ir.svp64 import isa
from ra_ir.svp64.assembly import write_assembly
from ra_ir.svp64.conform import require_kernel
from ra_ir.svp64.constants import word_of
from ra_ir.svp64.elements import BYTES
from ra_ir.svp64.processor import run_assembly
from ra_ir.svp64.signature import State, signature


def run(function: Function, arguments: Sequence[int], allocation: Allocation | None = None) -> list[int]:
    """The kernel's outputs. The allocation is not checked first, so an illegal one shows what it does."""
    require_kernel(function)
    state = State(signature(function), arguments)
    if allocation is None:
        return _run_unallocated(function, state)
    text = write_assembly(function, allocation)
    try:
        return run_assembly(text, arguments)
    except InputError as error:
        _run_unallocated(function, state)  # If this fails too, the allocation is not to blame.
        line = text.splitlines()[(error.line or 1) - 1].strip()
        raise IllegalAllocation(f"its assembly fails at `{line}`: {error.cause}") from None


def _run_unallocated(function: Function, state: State) -> list[int]:
    words: dict[Lane, int] = {value.lanes[0]: word_of(value) for value in function.values if value.remat}
    block = function.blocks[0]
    first, *body, last = block.instructions
    for operand in first.operands:
        in_registers = operand.cls.bank.name == isa.REGISTERS
        words.update(zip(operand.lanes, state.registers[operand.cls.starts[0] :] if in_registers else [0]))

    def read(lanes: Sequence[Lane]) -> list[int]:
        return [0 if lane == UNDEFINED else words[lane] for lane in lanes]

    while True:
        for instruction in body:
            uses = [read(each.lanes) for each in instruction.operands if not each.is_def]
            with located(line=instruction.line):
                for operand, result in zip(instruction.operands, _results(instruction, uses, state)):
                    words.update(zip(operand.lanes, result))
        if not block.edges:
            break
        state.count(len(block.instructions))
        holds = last.opcode == isa.JUMP or any(read(last.operands[0].lanes)) == (
            last.opcode == isa.IF_NONZERO
        )
        edge = block.edges[0 if holds else 1]
        block = function.blocks[edge.target]
        words.update(zip(block.parameters, read(edge.arguments)))
        *body, last = block.instructions
    for operand in last.operands:
        if operand.cls.bank.name == isa.REGISTERS:
            for register, word in enumerate(read(operand.lanes), operand.cls.starts[0]):
                state.registers[register] = word
    return state.outputs()


def _results(instruction: Instruction, uses: list[list[int]], state: State) -> list[list[int]]:
    """The words of each def."""
    operation, length = isa.operation_of(instruction), isa.length_of(instruction)
    immediate = isa.immediate_of(instruction) or 0
    read = dict(zip(operation.uses, uses))
    if operation.step:
        a, b = (each * (length // len(each)) for each in (read[isa.RA], read.get(isa.RB, [immediate])))
        (carry,) = read.get(isa.RC) or read.get(isa.CA, [0])
        result = [0] * length
        for element in range(length)[:: -1 if operation.backwards else 1]:
            result[element], carry = operation.step(a[element], b[element], carry)
        return [result, [carry]][: len(operation.defs)]
    if isa.TOKEN in read:
        start = read[isa.RA][0] + immediate
        addresses = range(start, start + length * BYTES, BYTES)
        if instruction.opcode == "ld":
            return [[state.load(address) for address in addresses]]
        for address, word in zip(addresses, read[isa.DATA]):
            state.store(address, word)
        return [[0]]
    # What is left moves words to or from the stack, or gives the carry a value.
    return uses or [[int(instruction.opcode == "set_carry")]]
