"""What a kernel takes and gives, and the memory in which a simulator hands that over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ra_ir.errors import InputError
from ra_ir.function import Function, Operand
from ra_ir.svp64 import isa
from ra_ir.svp64.elements import BITS, BYTES, ONES, from_words, to_words

Code = TypeVar("Code")


@dataclass(frozen=True)
class Port:
    """A number in the registers from `register` or, if `in_memory`, at the address that it holds on entry."""

    register: int
    words: int
    in_memory: bool = False

    @property
    def registers(self) -> range:
        return range(self.register, self.register + self.words)

    @property
    def addresses(self) -> range:
        """Each register points into a region of its own."""
        start = (self.register + 1) << 32
        return range(start, start + self.words * BYTES, BYTES)

    def __str__(self) -> str:
        count = f"{self.words} word{'s' * (self.words != 1)}"
        return f"{count} {'at' if self.in_memory else 'from'} r{self.register}"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


def signature(function: Function) -> Signature:
    """An argument that is loaded from points to an input, one that is stored to, to an output.

    Every other argument is an input itself. Results in registers come before outputs in memory.
    """
    first, *body, last = function.blocks[0].instructions
    arguments = {each.lanes: port for each in first.operands if (port := _in_registers(function, each))}
    extents: dict[str, dict[Port, int]] = {"ld": {}, "std": {}}
    for index, instruction in enumerate(body, 1):
        if instruction.opcode in extents:
            operands = isa.by_role(instruction)
            pointer, offset = arguments.get(operands[isa.RA].lanes), isa.immediate_of(instruction) or 0
            if pointer is None or offset < 0:
                where = function.spell_instruction(0, index)
                raise InputError(
                    f"{where} must address an argument, at an offset of 0 or more, to be simulated"
                )
            extent = extents[instruction.opcode]
            extent[pointer] = max(extent.get(pointer, 0), offset // BYTES + isa.length_of(instruction))
    loaded, stored = extents.values()
    ports = arguments.values()
    inputs = [
        Port(each.register, loaded[each], True) if each in loaded else each
        for each in ports
        if each in loaded or each not in stored
    ]
    outputs = [port for each in last.operands if (port := _in_registers(function, each))]
    outputs += [Port(each.register, stored[each], True) for each in ports if each in stored]
    if not outputs:
        raise InputError(f"{function.name} returns nothing and stores nothing")
    return Signature(tuple(inputs), tuple(outputs))


def _in_registers(function: Function, operand: Operand) -> Port | None:
    if operand.cls.bank.name != isa.REGISTERS:
        return None
    if len(operand.cls.starts) != 1:
        raise InputError(f"the arguments and results of {function.name} must be in fixed registers")
    return Port(operand.cls.starts[0], operand.cls.width)


def choose_kernel(kernels: Mapping[str, Code], name: str | None) -> Code:
    """The kernel of that name or, with no name, the only one."""
    if name is None and len(kernels) == 1:
        return next(iter(kernels.values()))
    if name is None or name not in kernels:
        raise InputError(f"choose a kernel with --function, from {', '.join(kernels)}")
    return kernels[name]


class State:
    """The registers and memory of one call."""

    def __init__(self, signature: Signature, arguments: Sequence[int]) -> None:
        if len(arguments) != len(signature.inputs):
            wanted = "; ".join(map(str, signature.inputs)) or "none"
            raise InputError(
                f"the kernel takes {len(signature.inputs)} arguments ({wanted}), not {len(arguments)}"
            )
        self.signature = signature
        # Junk, so that code which reads a register before writing it goes wrong.
        self.registers = [0x9E3779B97F4A7C15 * (number + 1) & ONES for number in range(isa.FILE)]
        self.memory: dict[int, int] = {}
        for port in (*signature.outputs, *signature.inputs):
            if port.in_memory:
                self.registers[port.register] = port.addresses.start
                self.memory.update(dict.fromkeys(port.addresses, 0))
        for position, (port, number) in enumerate(zip(signature.inputs, arguments), 1):
            if not -(1 << BITS * port.words - 1) <= number < 1 << BITS * port.words:
                raise InputError(f"argument {position} does not fit in its {port}")
            words = to_words(number, port.words)
            if port.in_memory:
                self.memory.update(zip(port.addresses, words))
            else:
                self.registers[port.register : port.register + port.words] = words

    def outputs(self) -> list[int]:
        return [
            from_words(
                [self.memory[address] for address in port.addresses]
                if port.in_memory
                else [self.registers[number] for number in port.registers]
            )
            for port in self.signature.outputs
        ]
