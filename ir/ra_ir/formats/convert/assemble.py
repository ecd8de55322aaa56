"""From a function's draft to the prepared function, and its allocation if it has one."""

from dataclasses import replace

from ra_ir import limits
from ra_ir.analysis.flow import reverse_postorder
from ra_ir.analysis.liveness import defined_lanes
from ra_ir.check.verifier import prepare
from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.convert import frequencies, unbounded
from ra_ir.formats.convert.allocation import assemble_allocation, is_allocated
from ra_ir.formats.convert.frame import with_frame
from ra_ir.formats.convert.names import Namespace, checked_bits, with_bits
from ra_ir.formats.convert.renaming import Position, build_ssa, renumber_values
from ra_ir.formats.convert.value_classes import operand_index, use_pair, value_classes
from ra_ir.formats.stored import Stored, located
from ra_ir.function import (
    UNDEFINED,
    Apart,
    Block,
    Edge,
    Function,
    Instruction,
    Lane,
    Operand,
    PartialClobber,
    Remat,
    Value,
)
from ra_ir.machine import STACK, Machine, slot_class


def assemble(stated: draft.Function, machine: Machine) -> Stored:
    with located(line=stated.line):
        if any(bank.unbounded for bank in machine.banks):
            # How many units are enough is known only once the function is.
            names = Namespace(unbounded.largest(machine))
            machine = unbounded.fitted(machine, _assemble(stated, names).function, names.mentioned)
        return _assemble(stated, Namespace(machine))


def _assemble(stated: draft.Function, names: Namespace) -> Stored:
    for cls in stated.classes:
        with located(line=cls.line):
            names.add_class(cls.name, names.make_class(cls))
    assembler = _Assembler(stated, names)
    as_written = assembler.function()
    in_ssa = build_ssa(as_written, assembler.copies)
    function = prepare(in_ssa) if in_ssa is as_written else renumber_values(prepare(in_ssa))
    copied = [lane for block in as_written.blocks for lane in block.parameters]
    for block, index in sorted(assembler.copies):
        copied += defined_lanes(as_written.blocks[block].instructions[index])
    function = replace(function, copied=tuple(dict.fromkeys(as_written.value_of[lane] for lane in copied)))
    if not is_allocated(stated):
        return Stored(function)
    return Stored(function, assemble_allocation(stated, function, assembler.copies, names))


class _Assembler:
    def __init__(self, stated: draft.Function, names: Namespace) -> None:
        self.stated, self.names = stated, names
        self.size = sum(len(block.instructions) for block in stated.blocks) - 1
        limits.require("instructions in a function", self.size, limits.INSTRUCTIONS)
        self.classes = value_classes(stated, names)
        self.values: dict[str, Value] = {}
        self.numbers: dict[str, int] = {}
        self.copies: set[Position] = set()

    def function(self) -> Function:
        stated = self.stated
        if not stated.blocks:
            raise InputError(f"function {stated.name} has no blocks")
        self.add_values()
        for number, block in enumerate(stated.blocks):
            if self.numbers.setdefault(block.name, number) != number:
                raise InputError(f"there are two blocks named {block.name}", line=block.line)
        blocks = tuple(self.block(number, block) for number, block in enumerate(stated.blocks))
        reached = set(reverse_postorder([[edge.target for edge in block.edges] for block in blocks]))
        for number, block in enumerate(stated.blocks):
            if number not in reached:
                raise InputError(f"no path of edges (`->`) leads to block {block.name}", line=block.line)
        size = self.size if stated.input_size is None else stated.input_size
        if size < 0:
            raise InputError("the input's size cannot be negative")
        values, reserved = tuple(self.values.values()), self.names.units(stated.reserved)
        function = Function(stated.name, self.names.machine, values, blocks, reserved, size)
        if stated.frame:
            function = with_frame(function, stated.frame, self.names)
        return frequencies.estimate(function)

    def add_values(self) -> None:
        start = 0
        for name, cls in self.classes.items():
            self.values[name] = Value(name, cls.bank, range(start, start + cls.width), cls.bits)
            start += cls.width
        limits.require("lanes in a function", start, limits.LANES)
        for value in self.stated.values:
            if made := value.remat:
                with located(line=value.line):
                    cls = self.classes[value.name] if value.cls is None else self.names.cls(value.cls)
                    clobbers = self.names.units(made.clobbers)
                plain = draft.plain(made, draft.REMAT_ATTRIBUTES)
                remat = Remat(made.opcode, cls, tuple(made.attributes), clobbers=clobbers, **plain)
                self.values[value.name] = replace(self.values[value.name], remat=remat)

    def block(self, number: int, stated: draft.Block) -> Block:
        line = stated.line
        try:
            frequency = frequencies.rounded(stated.frequency)
            parameters = [lane for each in stated.parameters for lane in self.parameter(each)]
            _require_distinct(parameters, f"block {stated.name}")
            instructions, edges = [], []
            for index, instruction in enumerate(stated.instructions):
                line = instruction.line
                instructions.append(self.instruction(instruction))
                if instruction.is_copy and _is_plain_copy(instructions[-1]):
                    self.copies.add((number, index))
                    for operand in instructions[-1].operands:
                        self.names.require_choice(operand.cls, "the end of a copy")
            if len(instructions) <= (number == 0) or (number, len(instructions) - 1) in self.copies:
                raise InputError(f"block {stated.name} must end with a terminator, such as `jump` or `ret`")
            for edge in stated.edges:
                line = edge.line
                edges.append(self.edge(edge))
        except InputError as error:
            place = "" if line else f"in function {self.stated.name}, block {stated.name}: "
            raise InputError(place + error.cause, line=line) from None
        code = tuple(instructions), tuple(edges), tuple(parameters)
        return Block(stated.name, *code, frequency, stated.line, removable=stated.removable)

    def parameter(self, stated: draft.Operand) -> tuple[Lane, ...]:
        if stated != draft.Operand(stated.parts, cls=stated.cls, bits=stated.bits) or None in stated.parts:
            raise InputError("a block parameter has a name and perhaps a class, but no location or flag")
        parameter = self.operand(stated, is_def=True)
        if parameter.slot is not None:
            raise InputError(
                "a block parameter cannot be fixed in a slot: say that on each operand that needs it"
            )
        self.names.require_choice(parameter.cls, "a block parameter")
        return parameter.lanes

    def instruction(self, stated: draft.Instruction) -> Instruction:
        operands = []
        for each in stated.operands:
            tied = None if each.tied is None else operand_index(stated, each.tied, use=True)
            operands.append(self.operand(each, each.is_def, tied))
        if stated.is_copy and len(operands) == 2 and stated.operands[1].parts == [None]:
            operands[1] = Operand(False, (UNDEFINED,) * len(operands[0].lanes), operands[0].cls)
        _require_distinct([lane for each in operands if each.is_def for lane in each.lanes], stated.opcode)
        partial = stated.partial_clobber
        return Instruction(
            stated.opcode,
            tuple(operands),
            tuple(stated.attributes),
            self.names.units(stated.clobbers),
            PartialClobber(self.names.units(partial.registers), checked_bits(partial.bits))
            if partial
            else None,
            tuple(
                Apart(
                    operand_index(stated, each.first), operand_index(stated, each.second), each.or_same_start
                )
                for each in stated.apart
            ),
            tuple(frozenset(operand_index(stated, one) for one in each) for each in stated.stack_sets),
            line=stated.line,
            commutes=tuple(use_pair(stated, each) for each in stated.commutes),
            **draft.plain(stated, draft.INSTRUCTION_ATTRIBUTES),
        )

    def operand(self, stated: draft.Operand, is_def: bool, tied: int | None = None) -> Operand:
        slots = self.names.slots(stated.cls)
        cls = None if stated.cls is None or slots else self.names.cls(stated.cls)
        lanes = self.lanes(stated.parts, cls.width if cls else len(slots) if slots else 1)
        if slots and (len(slots) != len(lanes) or stated.slot is not None):
            raise InputError(f"an operand of {len(lanes)} units cannot be in {stated.cls}")
        named = [self.values[name] for name in draft.value_names(stated.parts)]
        if cls is None and stated.whole is not None:
            cls = self.classes[stated.whole]
        elif cls is None:
            cls = self.names.default_class(
                named[0].bank if named else self.names.machine.banks[0], len(lanes)
            )
        for value in named:
            if is_def and value.remat:
                raise InputError(f"%{value.name} is a constant, and cannot be assigned")
            if value.bank.name != cls.bank.name:
                raise InputError(f"%{value.name} is in bank {value.bank.name}, but {cls.name} is not")
        if len(lanes) != cls.width:
            what = "an operand" if stated.whole is None else f"%{stated.whole}"
            raise InputError(f"{what} fills {len(lanes)} units, but {cls.name} takes {cls.width}")
        cls, plain = with_bits(cls, stated.bits), draft.plain(stated, draft.OPERAND_ATTRIBUTES)
        if (slot := slots[0] - STACK if slots else stated.slot) is not None:
            cls = slot_class(cls, slot)
            plain |= {"slot": slot, "stack_price": stated.stack_price or 0}
        return Operand(is_def, lanes, cls, tied=tied, **plain)

    def lanes(self, parts: list[draft.Part], width: int = 1) -> tuple[Lane, ...]:
        """The lanes that `parts` name. A lone `_` stands for as many as the `width` that is wanted."""
        if parts == [None]:
            return (UNDEFINED,) * width
        lanes: list[Lane] = []
        for part in parts:
            lanes += (UNDEFINED,) if part is None else self.part(part)
            limits.require("lanes in an operand", len(lanes), limits.UNITS)
        if not lanes:
            raise InputError("an operand must have a lane")
        return tuple(lanes)

    def part(self, part: str | draft.Lanes) -> range:
        name = part if isinstance(part, str) else part.value
        if name not in self.values:
            raise InputError(f"%{name} is used but never defined")
        lanes = self.values[name].lanes
        if isinstance(part, str):
            return lanes
        if not 0 <= part.first <= part.last < len(lanes):
            raise InputError(f"%{name} has lanes 0..{len(lanes) - 1}, and not {part.first}..{part.last}")
        return lanes[part.first : part.last + 1]

    def edge(self, stated: draft.Edge) -> Edge:
        if stated.target not in self.numbers:
            raise InputError(f"there is no block named {stated.target}")
        target = self.numbers[stated.target]
        if target == 0:
            raise InputError(f"no edge may lead to {stated.target}, the first block: put a `jump` before it")
        parameters = self.stated.blocks[target].parameters
        if len(parameters) != len(stated.arguments):
            wanted, given = len(parameters), len(stated.arguments)
            raise InputError(f"block {stated.target} takes {wanted} arguments, but gets {given}")
        arguments: list[Lane] = []
        for parameter, parts in zip(parameters, stated.arguments):
            width = len(self.lanes(parameter.parts))
            lanes = self.lanes(parts, width)
            if len(lanes) != width:
                raise InputError(
                    f"{len(lanes)} lanes are passed to a parameter of {stated.target} with {width}"
                )
            arguments += lanes
        frequency, clobbers = frequencies.rounded(stated.frequency), self.names.units(stated.clobbers)
        return Edge(target, tuple(arguments), frequency, clobbers, stated.splittable)


def _is_plain_copy(copy: Instruction) -> bool:
    """Whether a `copy` can be looked through. One between banks is an ordinary instruction."""
    if [operand.is_def for operand in copy.operands] != [True, False]:
        raise InputError("a copy has one def and one use, as in `%a = copy %b`")
    target, source = copy.operands
    if target.cls.bank.name != source.cls.bank.name:
        return False
    if len(target.lanes) != len(source.lanes):
        raise InputError(f"a copy cannot put {len(source.lanes)} lanes into {len(target.lanes)}")
    if target.slot is not None or source.slot is not None:
        raise InputError("the end of a copy cannot be fixed in a slot: say that on the operand that needs it")
    if copy.attributes or copy.clobbers or copy.partial_clobber or copy.has_forms:
        raise InputError('a copy has no attributes or clobbers; an ordinary instruction is written "copy"')
    return True


def _require_distinct(lanes: list[Lane], definer: str) -> None:
    if len(set(lanes) - {UNDEFINED}) != len(lanes) - lanes.count(UNDEFINED):
        raise InputError(f"`{definer}` defines the same value twice")
