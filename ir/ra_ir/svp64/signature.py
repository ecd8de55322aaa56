"""What a kernel takes and gives, and the memory in which a simulator hands that over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ra_ir.analysis.normal_form import parameter_sources
from ra_ir.errors import InputError, Unsupported
from ra_ir.function import Function, Lane, Operand
from ra_ir.svp64 import isa
from ra_ir.svp64.elements import BITS, BYTES, ONES, from_words, to_words

Code = TypeVar("Code")

LONGEST_NUMBER = 1 << 16
"""The most words at an address whose extent is not known before the run."""
LONGEST_RUN = 250_000
"""The most instructions in one call."""


@dataclass(frozen=True)
class Port:
    """A number in the registers from `register` or, if `in_memory`, at the address that it holds on entry."""

    register: int
    words: int
    in_memory: bool = False
    open_ended: bool = False
    """Whether the kernel steps its pointer. The number then goes on as zeros, up to `words`."""

    @property
    def registers(self) -> range:
        return range(self.register, self.register + self.words)

    @property
    def addresses(self) -> range:
        """Each register points into a region of its own."""
        start = (self.register + 1) << 32
        return range(start, start + self.words * BYTES, BYTES)

    def __str__(self) -> str:
        count = "words" if self.open_ended else f"{self.words} word{'s' * (self.words != 1)}"
        return f"{count} {'at' if self.in_memory else 'from'} r{self.register}"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


def signature(function: Function) -> Signature:
    """An argument that is loaded from points to an input, one that is stored to, to an output.

    Every other argument is an input itself. Results in registers come before outputs in memory.
    """
    first = function.blocks[0].instructions[0]
    arguments = {each.lanes: port for each in first.operands if (port := _in_registers(function, each))}
    loaded, stored = _extents(function, arguments)
    ports = arguments.values()
    inputs = [loaded.get(each, each) for each in ports if each in loaded or each not in stored]
    returns = {
        tuple(port for each in block.instructions[-1].operands if (port := _in_registers(function, each)))
        for block in function.blocks
        if not block.edges
    }
    if len(returns) != 1:
        raise InputError(f"{function.name} must return, and with its results in the same registers each time")
    outputs = [*returns.pop(), *(stored[each] for each in ports if each in stored)]
    if not outputs:
        raise InputError(f"{function.name} returns nothing and stores nothing")
    return Signature(tuple(inputs), tuple(outputs))


def _extents(function: Function, arguments: Mapping[tuple[Lane, ...], Port]) -> list[dict[Port, Port]]:
    """The memory that is loaded through each argument, and the memory that is stored to."""
    extents: dict[str, dict[Port, Port]] = {"ld": {}, "std": {}}
    sources = _address_sources(function)
    for number, block in enumerate(function.blocks):
        for index, instruction in enumerate(block.instructions):
            if instruction.opcode not in extents:
                continue
            address, offset = isa.by_role(instruction)[isa.RA].lanes, isa.immediate_of(instruction) or 0
            pointers = [arguments[(each,)] for each in _origins(address[0], sources) if (each,) in arguments]
            stepped = address not in arguments
            if len(pointers) != 1 or (offset < 0 and not stepped):
                raise InputError(
                    f"{function.spell_instruction(number, index)} must address an argument, at an offset of "
                    "0 or more, to be simulated"
                )
            extent, (pointer,) = extents[instruction.opcode], pointers
            words = LONGEST_NUMBER if stepped else offset // BYTES + isa.length_of(instruction)
            if pointer not in extent or extent[pointer].words < words:
                extent[pointer] = Port(pointer.register, words, True, stepped)
    return list(extents.values())


def _address_sources(function: Function) -> dict[Lane, list[Lane]]:
    """For each block parameter and each sum of one word, the lanes of which one may be a pointer."""
    sources = parameter_sources(function)
    for block in function.blocks:
        for instruction in block.instructions:
            if instruction.opcode in ("addi", "adde") and isa.length_of(instruction) == 1:
                at = isa.by_role(instruction)
                sources[at[isa.RT].lanes[0]] = [at[role].lanes[0] for role in (isa.RA, isa.RB) if role in at]
    return sources


def _origins(lane: Lane, sources: Mapping[Lane, list[Lane]]) -> set[Lane]:
    found, pending = set(), [lane]
    while pending:
        if (lane := pending.pop()) not in found:
            found.add(lane)
            pending += sources.get(lane, ())
    return found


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
        self._regions = [port for port in (*signature.outputs, *signature.inputs) if port.in_memory]
        self._steps = 0
        for port in self._regions:
            self.registers[port.register] = port.addresses.start
        for position, (port, number) in enumerate(zip(signature.inputs, arguments), 1):
            least = 0 if port.open_ended else -(1 << BITS * port.words - 1)
            if number < least or number.bit_length() > BITS * port.words:
                raise InputError(f"argument {position} does not fit in its {port}")
            words = to_words(number, -(-number.bit_length() // BITS) if port.open_ended else port.words)
            if port.in_memory:
                self.memory.update(zip(port.addresses, words))
            else:
                self.registers[port.register : port.register + port.words] = words

    def load(self, address: int) -> int:
        if address not in self.memory:
            self._require_port("ld", address)
        return self.memory.get(address, 0)

    def store(self, address: int, word: int, frame: range = range(0)) -> None:
        if address not in frame:
            self._require_port("std", address)
        self.memory[address] = word

    def count(self, instructions: int) -> None:
        self._steps += instructions
        if self._steps > LONGEST_RUN:
            raise Unsupported(
                f"the simulator stops after {LONGEST_RUN:,} instructions, and the kernel has not returned"
            )

    def outputs(self) -> list[int]:
        return [self._number(port) for port in self.signature.outputs]

    def _number(self, port: Port) -> int:
        if not port.in_memory:
            return from_words([self.registers[number] for number in port.registers])
        addresses = port.addresses
        return sum(word << BITS * addresses.index(at) for at, word in self.memory.items() if at in addresses)

    def _require_port(self, opcode: str, address: int) -> None:
        if not any(address in port.addresses for port in self._regions):
            raise InputError(
                f"`{opcode}` at {address:#x}, which is no word of an input, an output or the frame"
            )
