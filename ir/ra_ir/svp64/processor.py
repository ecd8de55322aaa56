"""Running assembly as the hardware does: element by element, on one register file.

It knows nothing of values or of the allocation, so an output that lands on a live input gives a wrong
result. It takes the instructions that `write_assembly` emits, and refuses what their encodings cannot hold.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ra_ir.errors import InputError
from ra_ir.formats.stored import located
from ra_ir.svp64 import elements, isa
from ra_ir.svp64.elements import BYTES, ONES
from ra_ir.svp64.signature import Port, Signature, State, choose_kernel

_PORT = re.compile(r"\s*#\s*(input|output):\s*(\d{1,4})\s+words?\s+(at|from)\s+r(\d{1,3})\s*")
_LABEL = re.compile(r"\s*([^\s#:]+):")
_MNEMONIC = re.compile(r"(sv\.)?(\w+)(/mrr)?")
_REGISTER = re.compile(r"(\*?)r?(\d{1,3})")
_STACK_TOP = 1 << 48

_FORMS = {
    "setvl": "iiiiii",
    "or": "rrr",
    "subfc": "rrr",
    "addic": "rri",
    "ld": "rir",
    "std": "rir",
} | {
    opcode: "r" * sum(role in operation.roles for role in (isa.RT, isa.RA, isa.RB, isa.RC))
    + "i" * (operation.immediate is not None)
    for opcode, operation in isa.OPERATIONS.items()
    if operation.step
}
"""The fields of each instruction: r for a register, i for an immediate."""
_STEPS: dict[str, elements.Step] = {
    "or": lambda a, b, carry: (a | b, carry),
    "subfc": lambda a, b, _: elements.subfe(a, b, 1),
    "addic": lambda a, immediate, _: elements.adde(a, immediate & ONES, 0),
} | {opcode: operation.step for opcode, operation in isa.OPERATIONS.items() if operation.step}


def run_assembly(text: str, arguments: Sequence[int], name: str | None = None) -> list[int]:
    """Call a kernel of `text`, by the signature in its comments, and give its outputs."""
    lines = choose_kernel(_kernels(text), name)
    processor = _Processor(State(_signature(lines), arguments))
    for number, line in lines.items():
        mnemonic, *fields = re.findall(r"[^\s,()]+", line.partition("#")[0]) or [""]
        if mnemonic == "blr":
            return processor.state.outputs()
        if mnemonic:
            with located(line=number):
                processor.run(mnemonic, fields)
    raise InputError("the kernel does not end with `blr`")


def _kernels(text: str) -> dict[str, dict[int, str]]:
    """Under each label, the lines from there to the next, by their numbers."""
    kernels: dict[str, dict[int, str]] = {}
    lines: dict[int, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if label := _LABEL.match(line):
            lines = kernels[label[1]] = {}
        lines[number] = line[label.end() if label else 0 :].lower()
    if not kernels:
        raise InputError("there is no label, such as `multiply:`, for a kernel to start at")
    return kernels


def _signature(lines: dict[int, str]) -> Signature:
    ports: dict[str, list[Port]] = {"input": [], "output": []}
    for number, line in lines.items():
        if found := _PORT.fullmatch(line):
            port = Port(int(found[4]), int(found[2]), found[3] == "at")
            if not port.words or port.register + (1 if port.in_memory else port.words) > isa.FILE:
                raise InputError(f"there cannot be {port}", line=number)
            ports[found[1]].append(port)
    if not ports["output"]:
        raise InputError("no comment after the label gives an output, as `# output: 8 words at r3` does")
    return Signature(tuple(ports["input"]), tuple(ports["output"]))


@dataclass(frozen=True)
class _Register:
    number: int
    is_vector: bool

    def at(self, element: int) -> int:
        return self.number + element * self.is_vector


class _Processor:
    def __init__(self, state: State) -> None:
        self.state = state
        self.state.registers[1] = _STACK_TOP
        self.length = 0
        self.carry = 1
        """Set, as a sum that forgets to clear it should go wrong."""

    def run(self, mnemonic: str, fields: list[str]) -> None:
        found = _MNEMONIC.fullmatch(mnemonic)
        if not found or found[2] not in _FORMS:
            raise InputError(f"the simulator has no instruction `{mnemonic}`")
        prefixed, opcode, backwards = bool(found[1]), found[2], bool(found[3])
        if len(fields) != len(_FORMS[opcode]):
            raise InputError(f"`{opcode}` takes {len(_FORMS[opcode])} operands, not {len(fields)}")
        kinds = list(zip(_FORMS[opcode], fields))
        immediates = [_immediate(opcode, field) for kind, field in kinds if kind == "i"]
        registers = [self.register(opcode, field, prefixed) for kind, field in kinds if kind == "r"]
        if opcode == "setvl":
            self.set_length(immediates)
            return
        # The loop over elements ends after the first if the result is a scalar.
        length = 1 if not prefixed else self.length if registers[0].is_vector else min(self.length, 1)
        for element in range(length)[:: -1 if backwards else 1]:
            numbers = [each.at(element) for each in registers]
            if opcode in _STEPS:
                self.compute(opcode, numbers, immediates)
            else:
                self.access(opcode, numbers[0], numbers[1], immediates[0] + element * BYTES)

    def set_length(self, fields: list[int]) -> None:
        self.length = fields[2]
        if fields != [0, 0, self.length, 0, 1, 1] or not 1 <= self.length <= isa.LONGEST:
            raise InputError(f"the simulator takes only `setvl 0, 0, N, 0, 1, 1`, for N up to {isa.LONGEST}")

    def register(self, opcode: str, field: str, prefixed: bool) -> _Register:
        found = _REGISTER.fullmatch(field)
        if not found:
            raise InputError(f"`{field}` is no register")
        register = _Register(int(found[2]), bool(found[1]))
        extra2 = opcode in isa.OPERATIONS and isa.OPERATIONS[opcode].extra2
        if not prefixed:
            fits = not register.is_vector and register.number < isa.UNPREFIXED
        elif register.is_vector:
            fits = register.number + self.length <= isa.FILE and not (extra2 and register.number % 2)
        else:
            fits = register.number < (isa.EXTRA2_SCALARS if extra2 else isa.FILE)
        if not fits:
            raise InputError(f"`{'sv.' * prefixed}{opcode}` cannot reach `{field}`")
        return register

    def compute(self, opcode: str, numbers: list[int], immediates: list[int]) -> None:
        file, step = self.state.registers, _STEPS[opcode]
        target, *sources = numbers
        a, b, *_ = *(file[number] for number in sources), *immediates, 0
        if opcode == "addi" and sources[0] == 0:
            a = 0
        if len(sources) == 3:
            file[target], file[sources[2]] = step(a, b, file[sources[2]])
        else:
            file[target], self.carry = step(a, b, self.carry)

    def access(self, opcode: str, register: int, base: int, offset: int) -> None:
        file, memory = self.state.registers, self.state.memory
        address = file[base] + offset
        if opcode == "ld" and address in memory:
            file[register] = memory[address]
        elif opcode == "std" and (address in memory or file[1] <= address < _STACK_TOP):
            memory[address] = file[register]
        else:
            raise InputError(
                f"`{opcode}` at {address:#x}, which is no word of an input, an output or the frame"
            )


def _immediate(opcode: str, field: str) -> int:
    operation = isa.OPERATIONS.get(opcode)
    return isa.read_immediate(opcode, field, (operation and operation.immediate) or isa.IMMEDIATES)
