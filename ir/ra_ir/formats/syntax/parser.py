"""From the text of a function to its draft. Each line is one statement."""

from collections.abc import Iterator

from ra_ir import limits
from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.syntax.attributes import one_of, parse_attribute
from ra_ir.formats.syntax.frame import FRAME_DECLARATIONS, parse_frame
from ra_ir.formats.syntax.machine import parse_class
from ra_ir.formats.syntax.tokens import Line, body
from ra_ir.machine import EditKind

DECLARATIONS = ("value", "const", "class", "reserved", "input-size")


def parse_function(header: Line, rest: Iterator[Line]) -> draft.Function:
    allocated = header.take("allocated")
    header.expect("function")
    function = draft.Function(header.name("the function's name"), allocated, line=header.number)
    arguments = draft.Instruction(draft.ARGUMENTS, opaque=True, line=header.number)
    arguments.operands = header.enclosed(lambda: _operand(header, is_def=True))
    if header.take("as"):
        arguments.opcode = header.name("an opcode")
    _instruction_tail(header, arguments, end="{")
    function.blocks.append(draft.Block(draft.ENTRY, instructions=[arguments], line=header.number))
    parser = _BodyParser(function)
    for line in body(header, rest):
        parser.statement(line)
    parser.require_no_edits()
    return function


class _BodyParser:
    def __init__(self, function: draft.Function) -> None:
        self.function = function
        self.block = function.blocks[0]
        self.begun = False
        """Whether the first block has had its label or any code."""
        self.edits: list[draft.Edit] = []
        self.size = 0

    def statement(self, line: Line) -> None:
        if line.tokens[-1] == ":":
            self.label(line)
        elif line.peek() in DECLARATIONS:
            self.declaration(line)
            return
        elif line.peek() in FRAME_DECLARATIONS and line.peek(1) == "(":
            parse_frame(line, self.function)
            return
        elif "<-" in line.tokens:
            (self.block.edges[-1].edits if self.block.edges else self.edits).append(_edit(line))
        else:
            if line.peek() != "->":
                self.instruction(line)
            if line.take("->"):
                self.require_no_edits()
                self.block.edges += line.listed(lambda: _edge(line))
        self.begun = True

    def require_no_edits(self) -> None:
        if self.edits:
            raise InputError("an edit comes before an instruction, or after an edge", line=self.edits[0].line)

    def declaration(self, line: Line) -> None:
        function = self.function
        if line.take("value"):
            function.values += line.listed(lambda: _value(line))
        elif line.take("const"):
            function.values.append(_constant(line))
        elif line.take("class"):
            function.classes.append(parse_class(line))
        elif line.take("reserved"):
            function.reserved += line.listed(line.register)
        elif line.take("input-size"):
            function.input_size = line.integer("a number of instructions")

    def label(self, line: Line) -> None:
        self.require_no_edits()
        block = draft.Block(line.name("the block's name"), line=line.number)
        if line.peek() == "(":
            block.parameters = line.enclosed(lambda: _operand(line, is_def=False))
        if line.take("freq"):
            block.frequency = line.decimal("a frequency")
        block.removable = line.take("removable")
        line.expect(":")
        if not self.begun:
            block.instructions = self.function.blocks.pop().instructions
        self.function.blocks.append(block)
        self.block = block

    def instruction(self, line: Line) -> None:
        if self.block.edges:
            line.fail(f"block {self.block.name} has ended with its edges, so a label must come next")
        if line.peek() in ("function", "allocated") and line.tokens[-1] == "{":
            line.fail(f"function {self.function.name} is not closed with a `}}` before the next")
        self.size += 1
        limits.require("instructions in a function", self.size, limits.INSTRUCTIONS, line.number)
        defs = []
        if _at_operand(line):
            defs = line.listed(lambda: _operand(line, is_def=True))
            line.expect("=")
        opaque = line.peek().startswith('"')
        instruction = draft.Instruction(line.name("an opcode"), defs, opaque=opaque, line=line.number)
        _instruction_tail(line, instruction, end="->")
        instruction.before, self.edits = self.edits, []
        self.block.instructions.append(instruction)


def _instruction_tail(line: Line, instruction: draft.Instruction, end: str) -> None:
    """What follows the opcode: operands and attributes, and then options."""
    while not line.done and line.peek() != end:
        if _at_operand(line) or line.peek() == "def":
            instruction.operands.append(_operand(line, line.take("def")))
            if line.peek() not in ("", ",", end) and line.peek(1) != "(":
                line.unexpected("`,` (an operand's flags go in parentheses)")
        elif line.peek(1) == "(":
            _option(line, instruction)
        else:
            instruction.attributes.append(line.name("an operand or an attribute"))
        line.take(",")


def _option(line: Line, instruction: draft.Instruction) -> None:
    keyword = line.peek()
    if line.take("clobbers"):
        instruction.clobbers += line.enclosed(line.register)
    elif instruction.partial_clobber is None and line.take("trims"):
        registers = line.enclosed(line.register)
        line.expect("to")
        instruction.partial_clobber = draft.PartialClobber(registers, line.integer("a number of bits"))
    elif line.take("apart") or line.take("apart-or-same"):
        instruction.apart.append(draft.Apart(*_pair(line, keyword), keyword != "apart"))
    elif line.take("commutes"):
        instruction.commutes.append(_pair(line, keyword))
    elif instruction.commuted is None and line.take("commuted"):
        instruction.commuted = _pair(line, keyword)
    elif line.take("stack-set"):
        instruction.stack_sets.append(line.enclosed(lambda: _reference(line)))
    elif not parse_attribute(line, instruction, draft.INSTRUCTION_ATTRIBUTES, option=True):
        options = "clobbers", "trims", "apart", "apart-or-same", "stack-set", "commutes"
        line.unexpected(f"{one_of(*options, *draft.INSTRUCTION_ATTRIBUTES)} before `(`")


def _pair(line: Line, keyword: str) -> tuple[draft.Reference, draft.Reference]:
    pair = line.enclosed(lambda: _reference(line))
    if len(pair) != 2:
        line.fail(f"{keyword} takes two operands")
    return pair[0], pair[1]


def _at_operand(line: Line) -> bool:
    return line.peek() in ("{", "_") or line.peek().startswith("%")


def _operand(line: Line, is_def: bool) -> draft.Operand:
    operand = draft.Operand(_parts(line), is_def)
    while True:
        if operand.cls is None and line.take(":"):
            operand.cls = line.name("a class or a register")
        elif operand.at is None and line.take("@"):
            operand.at = line.name("a location")
        elif line.peek() == "(":
            line.enclosed(lambda: _flag(line, operand))
        else:
            return operand


def _flag(line: Line, operand: draft.Operand) -> None:
    if line.take("tied"):
        operand.tied = _reference(line)
    elif line.take("bits"):
        operand.bits = line.integer("a number of bits")
    elif not parse_attribute(line, operand, draft.OPERAND_ATTRIBUTES):
        line.unexpected(one_of(*draft.OPERAND_ATTRIBUTES, "tied", "bits"))


def _reference(line: Line) -> draft.Reference:
    return line.value() if line.peek().startswith("%") else line.integer("a value, or an operand's index")


def _parts(line: Line) -> list[draft.Part]:
    return line.enclosed(lambda: _part(line), "{", "}") if line.peek() == "{" else [_part(line)]


def _part(line: Line) -> draft.Part:
    if line.take("_"):
        return None
    name = line.value()
    if not line.take("["):
        return name
    ends = Line(line.number, line.name("a lane's number").split("..", 1))
    first = ends.integer("a lane")
    last = first if ends.done else ends.integer("a lane")
    line.expect("]")
    return draft.Lanes(name, first, last)


def _value(line: Line) -> draft.Value:
    operand = _operand(line, is_def=False)
    if operand.whole is None or operand != draft.Operand(operand.parts, cls=operand.cls, bits=operand.bits):
        line.fail("a declaration gives one value, and perhaps its class and its bits")
    return draft.Value(operand.whole, operand.cls, operand.bits, line=line.number)


def _constant(line: Line) -> draft.Value:
    value = _value(line)
    line.expect("=")
    value.remat = draft.Remat(line.name("an opcode"))
    while not line.done:
        if line.peek(1) != "(":
            value.remat.attributes.append(line.name("an attribute, as a constant uses no value"))
        elif line.take("clobbers"):
            value.remat.clobbers += line.enclosed(line.register)
        elif not parse_attribute(line, value.remat, draft.REMAT_ATTRIBUTES, option=True):
            line.unexpected(f"{one_of('clobbers', *draft.REMAT_ATTRIBUTES)} before `(`")
        line.take(",")
    return value


def _edge(line: Line) -> draft.Edge:
    edge = draft.Edge(line.name("a block's name"), line=line.number)
    if line.peek() == "(":
        edge.arguments = line.enclosed(lambda: _parts(line))
    while line.peek() not in ("", ","):
        if line.take("freq"):
            edge.frequency = line.decimal("a frequency")
        elif line.take("clobbers"):
            edge.clobbers += line.enclosed(line.register)
        elif line.take("unsplittable"):
            edge.splittable = False
        else:
            line.unexpected("`,`, freq, clobbers or unsplittable")
    return edge


def _edit(line: Line) -> draft.Edit:
    """But for `swap`, the keyword is for people. An edit's kind follows from its ends."""
    if (kind := next((kind for kind in EditKind if line.take(kind)), None)) is None:
        line.unexpected("copy, spill, reload, remat or swap")
    edit = draft.Edit(line.name("a location"), swap=kind is EditKind.SWAP, line=line.number)
    line.expect("<-")
    if line.peek().startswith("%"):
        edit.constant = line.value()
    else:
        edit.source = line.name("a location or a constant")
    if line.take("bits"):
        edit.bits = line.integer("a number of bits")
    return edit
