"""Running assembly as the hardware does: element by element, on one register file.

It knows nothing of values or of the allocation, so an output that lands on a live input gives a wrong
result. It takes the instructions that `write_assembly` emits, and refuses what their encodings cannot hold.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from ra_ir.errors import InputError
from ra_ir.formats.stored import located
from ra_ir.svp64 import elements, isa
from ra_ir.svp64.elements import BITS, BYTES, ONES
from ra_ir.svp64.signature import LONGEST_NUMBER, Port, Signature, State, choose_kernel

_PORT = re.compile(r"\s*#\s*(input|output):\s*(\d{1,4}\s+)?words?\s+(at|from)\s+r(\d{1,3})\s*", re.IGNORECASE)
_DECLARATION = re.compile(r"\s*#\s*opcode\s+(\w+):\s*(.*?)\s*", re.IGNORECASE)
_LABEL = re.compile(r"\s*([^\s#:]+):")
_MNEMONIC = re.compile(r"(sv\.)?(\w+)(/mrr)?")
_REGISTER = re.compile(r"(\*?)r?(\d{1,3})")
_STACK_TOP = 1 << 48


class _Form(NamedTuple):
    fields: str
    """r for a register, and i for an immediate."""
    step: elements.Step | None = None
    immediates: range = isa.IMMEDIATES
    extra2: bool = False


def _form_of(operation: isa.Operation) -> _Form:
    registers = sum(role in operation.roles for role in (isa.RT, isa.RA, isa.RB, isa.RC))
    fields = "r" * registers + "i" * (operation.immediate is not None)
    return _Form(fields, operation.step, operation.immediate or isa.IMMEDIATES, operation.extra2)


_FORMS = {
    "setvl": _Form("iiiiii"),
    "cmpi": _Form("iiri"),
    "subfc": _Form("rrr", lambda a, b, _: elements.subfe(a, b, 1)),
    "addic": _Form("rri", lambda a, immediate, _: elements.adde(a, immediate & ONES, 0)),
    "addis": _Form("rri", lambda a, immediate, carry: elements.addi(a, immediate << 16, carry)),
    "ori": _Form("rri", lambda a, immediate, carry: (a | immediate, carry), range(1 << 16)),
    "oris": _Form("rri", lambda a, immediate, carry: (a | immediate << 16, carry), range(1 << 16)),
    "rldicl": _Form("rrii", immediates=range(BITS)),
    "rldicr": _Form("rrii", immediates=range(BITS)),
    "ld": _Form("rir", immediates=isa.OFFSETS),
    "std": _Form("rir", immediates=isa.OFFSETS),
} | {opcode: _form_of(operation) for opcode, operation in isa.OPERATIONS.items() if operation.step}
_BRANCHES = {"b": (False, True), "beq": (True,), "bne": (False,)}
"""The outcomes of the last comparison, equal or not, on which each is taken."""


@dataclass
class _Kernel:
    lines: dict[int, str] = field(default_factory=dict)
    """By their numbers, and without their labels."""
    labels: dict[str, int] = field(default_factory=dict)


def run_assembly(text: str, arguments: Sequence[int], name: str | None = None) -> list[int]:
    """Call a kernel of `text`, by the signature in its comments, and give its outputs."""
    kernel = choose_kernel(_kernels(text), name)
    processor = _Processor(State(_signature(kernel.lines), arguments), _declarations(kernel.lines))
    number = min(kernel.lines)
    while number in kernel.lines:
        mnemonic, *fields = _words(kernel.lines[number])
        if mnemonic == "blr":
            return processor.state.outputs()
        processor.state.count(bool(mnemonic))
        with located(line=number):
            if mnemonic in _BRANCHES:
                if len(fields) != 1 or fields[0] not in kernel.labels:
                    raise InputError(f"`{mnemonic}` takes one label of this kernel, which starts with `.L`")
                if processor.is_equal in _BRANCHES[mnemonic]:
                    number = kernel.labels[fields[0]]
                    continue
            elif mnemonic:
                processor.run(kernel.lines[number])
        number += 1
    raise InputError("the kernel does not end with `blr`")


@lru_cache(maxsize=1 << 12)
def _words(line: str) -> list[str]:
    return re.findall(r"[^\s,()]+", line.partition("#")[0].lower()) or [""]


def _kernels(text: str) -> dict[str, _Kernel]:
    """Under each label that is not local, the lines from there to the next."""
    kernels: dict[str, _Kernel] = {}
    kernel = _Kernel()
    for number, line in enumerate(text.splitlines(), 1):
        label = _LABEL.match(line)
        if label and label[1].lower().startswith(".l"):
            if kernel.labels.setdefault(label[1].lower(), number) != number:
                raise InputError(f"the label {label[1]} stands twice", line=number)
        elif label:
            kernel = kernels[label[1]] = _Kernel()
        kernel.lines[number] = line[label.end() if label else 0 :]
    if not kernels:
        raise InputError("there is no label, such as `multiply:`, for a kernel to start at")
    return kernels


def _signature(lines: dict[int, str]) -> Signature:
    ports: dict[str, list[Port]] = {"input": [], "output": []}
    for number, line in lines.items():
        if found := _PORT.fullmatch(line):
            port = Port(
                int(found[4]), int(found[2] or LONGEST_NUMBER), found[3].lower() == "at", not found[2]
            )
            if not port.words or port.register + (1 if port.in_memory else port.words) > isa.FILE:
                raise InputError(f"there cannot be {port}", line=number)
            ports[found[1].lower()].append(port)
    if not ports["output"]:
        raise InputError("no comment after the label gives an output, as `# output: 8 words at r3` does")
    return Signature(tuple(ports["input"]), tuple(ports["output"]))


def _declarations(lines: dict[int, str]) -> dict[str, _Form]:
    forms = {}
    for number, line in lines.items():
        if found := _DECLARATION.fullmatch(line):
            with located(line=number):
                forms[found[1].lower()] = _form_of(isa.declared(found[1].lower(), found[2]))
    return forms


@dataclass(frozen=True)
class _Register:
    number: int
    is_vector: bool

    def at(self, element: int) -> int:
        return self.number + element * self.is_vector


class _Decoded(NamedTuple):
    opcode: str
    prefixed: bool
    backwards: bool
    registers: list[_Register]
    immediates: list[int]


class _Processor:
    def __init__(self, state: State, declared: dict[str, _Form]) -> None:
        self.state, self.forms = state, _FORMS | declared
        self.state.registers[1] = _STACK_TOP
        self.length = 0
        self.carry = 1
        """Set, as a sum that forgets to clear it should go wrong."""
        self.is_equal = False
        self.decoded: dict[tuple[str, int], _Decoded] = {}
        """By line and vector length, on which it depends whether a vector fits."""

    def decode(self, mnemonic: str, fields: list[str]) -> _Decoded:
        found = _MNEMONIC.fullmatch(mnemonic)
        if not found or found[2] not in self.forms:
            raise InputError(f"the simulator has no instruction `{mnemonic}`")
        prefixed, opcode, backwards = bool(found[1]), found[2], bool(found[3])
        form = self.forms[opcode]
        if len(fields) != len(form.fields):
            raise InputError(f"`{opcode}` takes {len(form.fields)} operands, not {len(fields)}")
        kinds = list(zip(form.fields, fields))
        immediates = [
            isa.read_immediate(opcode, text, form.immediates) for kind, text in kinds if kind == "i"
        ]
        registers = [self.register(opcode, text, prefixed) for kind, text in kinds if kind == "r"]
        return _Decoded(opcode, prefixed, backwards, registers, immediates)

    def run(self, line: str) -> None:
        if (line, self.length) not in self.decoded:
            mnemonic, *fields = _words(line)
            self.decoded[line, self.length] = self.decode(mnemonic, fields)
        opcode, prefixed, backwards, registers, immediates = self.decoded[line, self.length]
        form = self.forms[opcode]
        if opcode == "setvl":
            self.set_length(immediates)
            return
        # The loop over elements ends after the first if the result is a scalar.
        length = 1 if not prefixed else self.length if registers[0].is_vector else min(self.length, 1)
        for element in range(length)[:: -1 if backwards else 1]:
            numbers = [each.at(element) for each in registers]
            if form.step:
                self.compute(opcode, form.step, numbers, immediates)
            elif opcode == "cmpi":
                self.compare(numbers[0], immediates)
            elif opcode in ("rldicl", "rldicr"):
                self.rotate(opcode, numbers, immediates)
            else:
                self.access(opcode, numbers[0], numbers[1], immediates[0] + element * BYTES)

    def set_length(self, fields: list[int]) -> None:
        self.length = fields[2]
        if fields != [0, 0, self.length, 0, 1, 1] or not 1 <= self.length <= isa.LONGEST:
            raise InputError(f"the simulator takes only `setvl 0, 0, N, 0, 1, 1`, for N up to {isa.LONGEST}")

    def register(self, opcode: str, text: str, prefixed: bool) -> _Register:
        found = _REGISTER.fullmatch(text)
        if not found:
            raise InputError(f"`{text}` is no register")
        register, extra2 = _Register(int(found[2]), bool(found[1])), self.forms[opcode].extra2
        if not prefixed:
            fits = not register.is_vector and register.number < isa.UNPREFIXED
        elif register.is_vector:
            fits = register.number + self.length <= isa.FILE and not (extra2 and register.number % 2)
        else:
            fits = register.number < (isa.EXTRA2_SCALARS if extra2 else isa.FILE)
        if not fits:
            raise InputError(f"`{'sv.' * prefixed}{opcode}` cannot reach `{text}`")
        return register

    def compute(self, opcode: str, step: elements.Step, numbers: list[int], immediates: list[int]) -> None:
        file = self.state.registers
        target, *sources = numbers
        a, b, *_ = *(file[number] for number in sources), *immediates, 0
        if opcode in ("addi", "addis") and sources[0] == 0:
            a = 0
        if len(sources) == 3:
            file[target], file[sources[2]] = step(a, b, file[sources[2]])
        else:
            file[target], self.carry = step(a, b, self.carry)

    def compare(self, register: int, fields: list[int]) -> None:
        if fields[:2] != [0, 1]:
            raise InputError("the simulator takes only `cmpi 0, 1, RA, N`")
        self.is_equal = self.state.registers[register] == fields[2] & ONES

    def rotate(self, opcode: str, numbers: list[int], fields: list[int]) -> None:
        """Rotate left, and clear what is left, or right, of a bit. Bits count from the top."""
        file, (target, source), (count, bit) = self.state.registers, numbers, fields
        mask = ONES >> bit if opcode == "rldicl" else ONES ^ ONES >> bit + 1
        file[target] = (file[source] << count | file[source] >> BITS - count) & mask

    def access(self, opcode: str, register: int, base: int, offset: int) -> None:
        file = self.state.registers
        if opcode == "ld":
            file[register] = self.state.load(file[base] + offset)
        else:
            self.state.store(file[base] + offset, file[register], frame=range(file[1], _STACK_TOP))
