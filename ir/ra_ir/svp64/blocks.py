"""A kernel while it is being built: its values and blocks, and from those the function."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ra_ir import limits
from ra_ir.analysis.liveness import Liveness
from ra_ir.check.verifier import prepare, verify
from ra_ir.function import ONCE, Block, Edge, Function, Instruction, Lane, Operand, Remat, Value
from ra_ir.machine import Machine
from ra_ir.svp64 import isa
from ra_ir.svp64.ordering import in_order

Lanes = tuple[Lane, ...]


@dataclass
class OpenBlock:
    name: str
    frequency: int
    parameters: Lanes = ()
    instructions: list[Instruction] = field(default_factory=list)
    edges: list[tuple["OpenBlock", Lanes, int]] = field(default_factory=list)
    """Each with its arguments and its frequency."""


def scaled(frequency: int, factor: float) -> int:
    return min(max(round(frequency * factor), 1), limits.FREQUENCY * ONCE)


class Blocks:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.values: list[Value] = []
        self._names: set[str] = set()
        self._blocks = [OpenBlock("entry", ONCE)]

    @property
    def current(self) -> OpenBlock:
        return self._blocks[-1]

    def new_value(
        self, name: str, width: int, bank: str = isa.REGISTERS, remat: Remat | None = None
    ) -> Lanes:
        while name in self._names:
            name = f"{name}{len(self.values)}"
        self._names.add(name)
        start = self.values[-1].lanes.stop if self.values else 0
        self.values.append(
            Value(name, isa.bank(self.machine, bank), range(start, start + width), remat=remat)
        )
        return tuple(self.values[-1].lanes)

    def add(self, instruction: Instruction) -> None:
        self.current.instructions.append(replace(instruction, line=_callers_line()))

    def jump(self, target: OpenBlock, arguments: Lanes) -> None:
        self.add(Instruction(isa.JUMP))
        self.current.edges = [(target, arguments, self.current.frequency)]

    def branch(self, opcode: str, word: Lanes, *edges: tuple[OpenBlock, Lanes, int]) -> None:
        self.add(Instruction(opcode, (Operand(False, word, isa.operand_class(self.machine, isa.RA, 1)),)))
        self.current.edges = list(edges)

    def enter(self, block: OpenBlock) -> None:
        block.name += str(len(self._blocks))
        self._blocks.append(block)

    def function(self, name: str, first: Instruction, last: Instruction) -> Function:
        """With `first` at the entry, `last` ending the current block, and each block in a valid order."""
        numbers = {each.name: number for number, each in enumerate(self._blocks)}
        blocks: list[Block] = []
        for each in self._blocks:
            instructions = [first] * (not blocks) + each.instructions + [last] * (each is self.current)
            edges = (Edge(numbers[target.name], lanes, runs) for target, lanes, runs in each.edges)
            blocks.append(
                Block(each.name, tuple(instructions), tuple(edges), each.parameters, each.frequency)
            )
        function = Function(name, self.machine, tuple(self.values), tuple(blocks))
        verify(function)
        liveness = Liveness(function)
        ordered = (self._in_order(function, liveness, number) for number in range(len(blocks)))
        return prepare(replace(function, blocks=tuple(ordered)))

    def _in_order(self, function: Function, liveness: Liveness, number: int) -> Block:
        """A carry that is live into or out of the block is given a def or a use at that end."""
        carry = isa.operand_class(self.machine, isa.CA, 1)

        def carries(lanes: Iterable[Lane], is_def: bool) -> tuple[Operand, ...]:
            held = (lane for lane in sorted(lanes) if function.value_of[lane].bank == carry.bank)
            return tuple(Operand(is_def, (lane,), carry) for lane in held)

        block = function.blocks[number]
        *body, last = block.instructions
        first = Instruction(block.name, carries(liveness.live_in[number], True)) if number else body.pop(0)
        leaving = carries(liveness.live_out[number], False)
        end = replace(last, operands=leaving, clobbers=frozenset(carry.bank.units if leaving else ()))
        ordered = in_order([first, *body, end], carry.bank, isa.bank(self.machine, isa.MEMORY))
        return replace(block, instructions=(*ordered[number > 0 : -1], last))


def _callers_line() -> int | None:
    """The line of the kernel's own source that is adding an operation."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_lineno if frame else None
