"""An allocated kernel as assembly in Libre-SOC's syntax.

`*4` is the vector from r4, `sv.` marks a prefixed instruction, and `setvl` comes wherever the vector length
must change. Stack slot k is at 8k(r1), in a frame of the kernel's own. Comments at the top give the
signature and the declared opcodes, so that the simulator can call the text.
"""

import re
from collections.abc import Iterator, Sequence

from ra_ir.allocation import Allocation, Edit
from ra_ir.errors import InputError, Unsupported
from ra_ir.function import ONCE, EdgeSite, Function, Instruction
from ra_ir.machine import STACK, EditKind, Location
from ra_ir.svp64 import isa
from ra_ir.svp64.conform import require_kernel
from ra_ir.svp64.constants import recipe, word_of
from ra_ir.svp64.elements import BYTES
from ra_ir.svp64.signature import signature
from ra_ir.svp64.vector_length import UNSET, Line, Section, with_setvl

_CARRY_FROM = {"clear_carry": "addic 0, 0, 0", "set_carry": "subfc 0, 0, 0"}
_BRANCHES = {isa.IF_NONZERO: "bne", isa.IF_ZERO: "beq"}
_OPPOSITE = {"bne": "beq", "beq": "bne"}
_STACK_POINTER = (1,)
_FRAME_ALIGNMENT = 16


def write_assembly(function: Function, allocation: Allocation) -> str:
    code = _Code(function, allocation)
    comments = (*_comments(function), f"# not in the cost: {code.overhead()}")
    return "".join(f"{line}\n" for line in (f"{code.name}:", *map(_indented, comments), *code.lines()))


def overhead(function: Function, allocation: Allocation) -> str:
    """What the assembly has that neither the kernel nor its cost counts, in words."""
    return _Code(function, allocation).overhead()


class _Code:
    def __init__(self, function: Function, allocation: Allocation) -> None:
        require_kernel(function)
        slots = max(allocation.slots(), default=STACK - 1) + 1 - STACK
        self.frame = -(-slots * BYTES // _FRAME_ALIGNMENT) * _FRAME_ALIGNMENT
        if self.frame not in isa.IMMEDIATES:
            raise Unsupported(
                f"{function.name} has {slots} stack slots, which is more than an offset reaches"
            )
        self.name = re.sub(r"[^\w.$]|^\.(?=[lL])", "_", function.name)
        self.sections = _sections(function, allocation)
        self.texts = with_setvl(self.sections)

    def overhead(self) -> str:
        counts = [sum(line.startswith("setvl ") for line in each) for each in self.texts]
        runs = sum(count * section.frequency for count, section in zip(counts, self.sections)) / ONCE
        estimate = "" if runs == sum(counts) else f" (about {runs:,.0f} run for each call)"
        frame = f"2 addi for a frame of {self.frame} bytes" if self.frame else "no frame"
        return f"{sum(counts)} setvl{estimate}, and {frame}"

    def lines(self) -> Iterator[str]:
        endings = [self._ending(number) for number in range(len(self.sections))]
        targets = {line.split()[-1] for ending in endings for line in ending}
        if self.frame:
            yield _indented(f"addi 1, 1, {-self.frame}")
        for number, (text, ending) in enumerate(zip(self.texts, endings)):
            if self._label(number) in targets:
                yield f"{self._label(number)}:"
            yield from map(_indented, (*text, *ending))

    def _label(self, section: int) -> str:
        return f".L{self.name}_{section}"

    def _ending(self, number: int) -> list[str]:
        section, following = self.sections[number], number + 1
        if not section.successors:
            return [f"addi 1, 1, {self.frame}", "blr"] if self.frame else ["blr"]
        first, last = section.successors[0], section.successors[-1]
        if section.branch and first == following:
            return [f"{_OPPOSITE[section.branch]} {self._label(last)}"]
        branch = [f"{section.branch} {self._label(first)}"] if section.branch else []
        return branch if last == following else [*branch, f"b {self._label(last)}"]


def _indented(line: str) -> str:
    return f"    {line}"


def _sections(function: Function, allocation: Allocation) -> list[Section]:
    """One for each block, and then one for each edge whose edits need a block of their own."""
    sections = [Section(each.frequency, [], [edge.target for edge in each.edges]) for each in function.blocks]
    for number, (block, placed) in enumerate(zip(function.blocks, allocation.blocks)):
        writer = _Writer(function, sections[number])
        for instruction, locations, edits in zip(block.instructions, placed.operands, placed.before):
            writer.edits(edits)
            if isa.is_operation(instruction):
                writer.operation(instruction, locations)
        if branch := _BRANCHES.get(block.instructions[-1].opcode):
            writer.emit("cmpi", [placed.operands[-1][0]], "0, 1, {}, 0")
            sections[number].branch = branch
    for number, (block, placed) in enumerate(zip(function.blocks, allocation.blocks)):
        for index, (edge, edits) in enumerate(zip(block.edges, placed.edges)):
            own, site = Section(edge.frequency, [], [edge.target]), function.edge_site(number, index)
            _Writer(function, own).edits(edits)
            if site is EdgeSite.TARGET:
                sections[edge.target].lines[:0] = own.lines
            elif site is EdgeSite.SOURCE:
                sections[number].lines += own.lines
            elif edits:
                sections[number].successors[index] = len(sections)
                sections.append(own)
    return sections


def _comments(function: Function) -> list[str]:
    instructions = (each for block in function.blocks for each in block.instructions)
    meanings = {each.opcode: isa.meaning_in(each.attributes) for each in instructions}
    declared = [f"# opcode {opcode}: {meaning}" for opcode, meaning in meanings.items() if meaning]
    try:
        ports = signature(function)
    except InputError as error:
        # What the simulator cannot call, such as a kernel that follows a pointer, is still good code.
        return [f"# no signature: {' '.join(error.cause.split())}", *declared]
    inputs, outputs = (
        (f"# input: {each}" for each in ports.inputs),
        (f"# output: {each}" for each in ports.outputs),
    )
    return [*inputs, *outputs, *declared]


def _runs(edits: Sequence[Edit]) -> Iterator[list[Edit]]:
    """The edits, in groups of neighbours that each step one unit on from the last, all up or all down."""
    run: list[Edit] = []
    for edit in edits:
        step = _step(run[-1], edit) if run else None
        if run and (not step or len(run) == isa.LONGEST or (len(run) > 1 and step != _step(*run[:2]))):
            yield run
            run = []
        run.append(edit)
    if run:
        yield run


def _step(first: Edit, second: Edit) -> int | None:
    if first.kind is not second.kind or first.constant != second.constant:
        return None
    steps = {
        later - earlier for earlier, later in zip(first.target + first.source, second.target + second.source)
    }
    return steps.pop() if steps in ({1}, {-1}) else None


class _Writer:
    def __init__(self, function: Function, section: Section) -> None:
        self.function, self.lines = function, section.lines

    def edits(self, edits: Sequence[Edit]) -> None:
        for run in _runs(edits):
            self.run(run)

    def run(self, run: list[Edit]) -> None:
        """One vector edit, whose elements run in the order of the edits wherever that order matters."""
        first = run[0]
        target = tuple(sorted(unit for edit in run for unit in edit.target))
        source = tuple(sorted(unit for edit in run for unit in edit.source))
        if first.constant is not None:
            (mnemonic, immediate), *rest = recipe(word_of(self.function.value_of[first.constant]))
            self.emit(mnemonic, [target], f"{{}}, 0, {immediate}", note=first.kind)
            for mnemonic, immediates in rest:
                self.emit(mnemonic, [target], f"{{0}}, {{0}}, {immediates}", note=first.kind)
        elif first.kind is EditKind.COPY:
            backwards = first.target[0] != target[0] and not set(source).isdisjoint(target)
            self.emit("or", [target, source], "{0}, {1}, {1}", backwards, first.kind)
        elif first.kind is EditKind.SPILL:
            self.access("std", source, _STACK_POINTER, (target[0] - STACK) * BYTES, first.kind)
        elif first.kind is EditKind.SWAP:
            raise Unsupported("SVP64 has no instruction that swaps two registers")
        else:
            self.access("ld", target, _STACK_POINTER, (source[0] - STACK) * BYTES, first.kind)

    def operation(self, instruction: Instruction, locations: tuple[Location, ...]) -> None:
        opcode, operation = instruction.opcode, isa.operation_of(instruction)
        at, immediate = dict(zip(operation.roles, locations)), isa.immediate_of(instruction)
        if operation.step:
            registers = [at[role] for role in (isa.RT, isa.RA, isa.RB, isa.RC) if role in at]
            fields = ["{}"] * len(registers) + ([] if immediate is None else [str(immediate)])
            self.emit(opcode, registers, ", ".join(fields), operation.backwards)
        elif opcode in _CARRY_FROM:
            self.lines.append(Line(_CARRY_FROM[opcode]))
        else:
            mnemonic, words = ("ld", at[isa.RT]) if isa.RT in at else ("std", at[isa.DATA])
            if immediate is None:
                self.access(mnemonic, words, _STACK_POINTER, (at[isa.SLOTS][0] - STACK) * BYTES)
            else:
                self.access(mnemonic, words, at[isa.RA], immediate)

    def access(self, mnemonic: str, words: Location, address: Location, offset: int, note: str = "") -> None:
        self.emit(mnemonic, [words, address], f"{{}}, {offset}({{}})", note=note)

    def emit(
        self, mnemonic: str, registers: list[Location], form: str, backwards: bool = False, note: str = ""
    ) -> None:
        length = len(registers[0])
        prefixed = length > 1 or any(each[0] >= isa.UNPREFIXED for each in registers)
        if prefixed:
            mnemonic = f"sv.{mnemonic}{'/mrr' if backwards and length > 1 else ''}"
        line = f"{mnemonic} " + form.format(*(f"{'*' * (len(each) > 1)}{each[0]}" for each in registers))
        self.lines.append(Line(f"{line:<32}# {note}" if note else line, length if prefixed else UNSET))
