"""The body of a MIR function, as text: blocks, instructions and operands. It knows no target."""

import re
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from ra_ir.errors import InputError

CERTAIN = 1 << 31
"""The probability of an edge that is always taken."""
_DEBUG = frozenset(("DBG_VALUE", "DBG_VALUE_LIST", "DBG_INSTR_REF", "DBG_PHI", "DBG_LABEL"))


class Reg(Struct, frozen=True, array_like=True, cache_hash=True, gc=False):
    """A register operand. Every other operand is just its text."""

    name: str
    """With its sigil: `%5` is virtual and `$x5` is physical."""
    is_def: bool = False
    flags: frozenset[str] = frozenset()
    """Such as `implicit`, `undef` and `early-clobber`."""
    part: str | None = None
    """A sub-register index."""
    cls: str | None = None
    tied_def: int | None = None

    @property
    def is_virtual(self) -> bool:
        return self.name[0] == "%"

    @property
    def is_implicit(self) -> bool:
        return "implicit" in self.flags

    @property
    def is_read(self) -> bool:
        """Whether it is a use whose value matters."""
        return not self.is_def and "undef" not in self.flags


MirOperand = Reg | str
IMPLICIT = frozenset({"implicit"})


class MirInstruction(Struct, frozen=True, gc=False):
    opcode: str
    operands: tuple[MirOperand, ...] = ()
    """In LLVM's order, which starts with the defs that are written left of the opcode."""
    flags: tuple[str, ...] = ()
    trailers: tuple[str, ...] = ()
    """Labels and debug locations, which follow the operands."""
    memory: str = ""
    line: int | None = None

    @property
    def is_debug(self) -> bool:
        return self.opcode in _DEBUG

    def registers(self) -> list[tuple[int, Reg]]:
        return [(index, each) for index, each in enumerate(self.operands) if type(each) is Reg]

    def explicit(self) -> list[MirOperand]:
        return [each for each in self.operands if isinstance(each, str) or "implicit" not in each.flags]

    def targets(self) -> list[int]:
        """The numbers of the blocks that it names."""
        named = (BLOCK.fullmatch(each) for each in self.operands if isinstance(each, str))
        return [int(match[1]) for match in named if match]


class MirBlock(Struct):
    number: int
    label: str
    """The whole label, such as `bb.3 (%ir-block.7)`."""
    successors: dict[int, int] | None = None
    """The probability of each. Where there is no list, LLVM infers one from the instructions."""
    live_ins: list[str] = field(default_factory=list)
    instructions: list[MirInstruction] = field(default_factory=list)
    line: int | None = None
    is_rest: bool = False
    """Whether it was cut off the block before it, and so lists no live-ins."""

    @property
    def is_landing_pad(self) -> bool:
        return "landing-pad" in self.label

    @property
    def is_asm_target(self) -> bool:
        return "inlineasm-br-indirect-target" in self.label

    def live_in_registers(self) -> list[Reg]:
        """The live-ins, without their lane masks."""
        return [Reg(name.partition(":")[0]) for name in self.live_ins]


BLOCK = re.compile(r"%bb\.(\d+)(?:\.[-\w.$]*)?")
_LABEL = re.compile(r'(bb\.(\d+)\b(?:[^":]|"[^"]*")*?)\s*:\s*(.*)')
_LIST = re.compile(r"(successors|liveins)\s*:(.*)")
_LIVE_IN = re.compile(r"\$\w+(?::\w+)?")
_SUCCESSOR = re.compile(BLOCK.pattern + r"(?:\((0[xX][0-9a-fA-F]+|\d+)\))?")
_COMMENT = re.compile(r'("[^"]*"|(?<=[,\s])-?\d+ /\*(?:(?!\*/).)*\*/)|/\*.*?\*/|;.*')
"""Group 1 is what stays: a string, or an immediate with the comment in which llc spells out its meaning."""
_HEAD = re.compile(r'(?:([^="]*?)\s*=\s*)?((?:[a-z][-a-z]*\s+)*)([A-Za-z]\w*)\b\s*(.*)')
_PIECE = re.compile(r'"[^"]*"|/\*.*?\*/|::|[(),]')
_NESTED = re.compile(r'["/]|\([^)]*(?:[(,]|$)')
"""Where this is not found, every comma ends an operand."""
_REGISTER = re.compile(
    r"([-a-z\s]*)(\$(?!noreg\b)\w+|%[-\w$]+)(?:\s*\.\s*([a-z]\w*))?(?:\s*:\s*(\w+))?"
    r"\s*(?:\(\s*tied-def\s+(\d+)\s*\))?"
)
_NOT_REGISTERS = (
    *("%ir.", "%ir-block.", "%subreg.", "%bb."),
    *("%stack.", "%fixed-stack.", "%const.", "%jump-table."),
)
_TRAILERS = (
    *("pre-instr-symbol ", "post-instr-symbol ", "heap-alloc-marker ", "pcsections ", "mmra ", "cfi-type "),
    *("debug-instr-number ", "debug-location "),
)
_FLAG_ORDER = ("internal", "dead", "killed", "undef", "early-clobber", "renamable", "debug-use")


def parse_body(text: str, first_line: int) -> list[MirBlock]:
    blocks: list[MirBlock] = []
    for number, line in enumerate(text.split("\n"), first_line):
        if ";" in line or "/*" in line:
            line = _COMMENT.sub(lambda match: match[1] or " ", line)
        line = line.strip()
        if line.startswith("bb.") and (label := _LABEL.fullmatch(line)):
            blocks.append(MirBlock(int(label[2]), label[1], line=number))
            line = label[3]
        if not line:
            continue
        if not blocks:
            raise InputError("expected a block's label, such as `bb.0:`", line=number)
        if not (line.startswith(("successors", "liveins")) and (listing := _LIST.fullmatch(line))):
            blocks[-1].instructions.append(parse_instruction(line, number))
            continue
        listed = list(filter(None, re.sub(r"/\*.*?\*/|\s", "", listing[2]).split(",")))
        if listing[1] == "successors":
            blocks[-1].successors = (blocks[-1].successors or {}) | _parse_successors(listed, number)
        elif stray := [each for each in listed if not _LIVE_IN.fullmatch(each)]:
            raise InputError(f"`{stray[0][:80]}` is no physical register", line=number)
        else:
            blocks[-1].live_ins += listed
    return blocks


def _parse_successors(listed: list[str], number: int) -> dict[int, int]:
    successors: dict[int, int] = {}
    for each in listed:
        if not (match := _SUCCESSOR.fullmatch(each)):
            raise InputError(f"`{each}` is no successor", line=number)
        weight = int(match[2], 16 if "x" in match[2].lower() else 10) if match[2] else CERTAIN // len(listed)
        successors[int(match[1])] = successors.get(int(match[1]), 0) + min(weight, CERTAIN)
    return successors


def parse_instruction(text: str, line: int | None = None) -> MirInstruction:
    try:
        return replace(_parse_instruction(text), line=line)
    except InputError as error:
        raise InputError(error.cause, line=line) from None


@lru_cache(maxsize=1 << 12)
def _parse_instruction(text: str) -> MirInstruction:
    if text == "}":
        return MirInstruction("BUNDLE")
    if not (head := _HEAD.fullmatch(text)):
        raise InputError(f"`{text[:80]}` is no instruction")
    defs = [_parse_operand(each) for each in head[1].split(",")] if head[1] else []
    if not all(isinstance(each, Reg) for each in defs):
        raise InputError(f"`{head[1][:80]}` is no list of registers")
    pieces, memory = _split_operands(head[4])
    operands: list[MirOperand] = [replace(each, is_def=True) for each in defs if isinstance(each, Reg)]
    trailers = []
    for each in map(_parse_operand, pieces):
        if isinstance(each, str) and each.startswith(_TRAILERS):
            trailers.append(each)
        else:
            operands.append(each)
    return MirInstruction(head[3], tuple(operands), tuple(head[2].split()), tuple(trailers), memory)


def _split_operands(text: str) -> tuple[list[str], str]:
    """The operands, cut at the commas outside brackets, strings and comments, and the memory operands."""
    listed, _, memory = text.partition("::")
    if not _NESTED.search(listed):
        pieces = listed.split(",")
        return pieces if pieces[-1].strip() else pieces[:-1], memory.strip()
    pieces, start, end, depth = [], 0, len(text), 0
    for match in _PIECE.finditer(text):
        if match[0] in "()":
            depth += 1 if match[0] == "(" else -1
        elif depth == 0 and match[0] == ",":
            pieces.append(text[start : match.start()].strip())
            start = match.end()
        elif depth == 0 and match[0] == "::":
            end = match.start()
            break
    if last := text[start:end].strip():
        pieces.append(last)
    return pieces, text[end + 2 :].strip()


@lru_cache(maxsize=1 << 14)
def _parse_operand(text: str) -> MirOperand:
    text = text.strip() if '"' in text else " ".join(text.split())
    if text == "_":
        return "$noreg"
    match = _REGISTER.fullmatch(text)
    if not match or text.startswith(_NOT_REGISTERS):
        return text
    words = set(match[1].split())
    is_def = not words.isdisjoint(("def", "implicit-def"))
    flags = words - {"def", "implicit-def"} | (IMPLICIT if "implicit-def" in words else set())
    return Reg(match[2], is_def, frozenset(flags), match[3], match[4], int(match[5]) if match[5] else None)


def format_instruction(instruction: MirInstruction) -> str:
    operands = instruction.operands
    is_left = [isinstance(each, Reg) and each.is_def and not each.is_implicit for each in operands]
    count = [*is_left, False].index(False)
    left = ", ".join(_format_operand(each, True) for each in operands[:count])
    right = ", ".join((*(_format_operand(each, False) for each in operands[count:]), *instruction.trailers))
    memory = instruction.memory and f":: {instruction.memory}"
    return " ".join(
        filter(None, (left and f"{left} =", *instruction.flags, instruction.opcode, right, memory))
    )


def _format_operand(operand: MirOperand, is_left: bool) -> str:
    if isinstance(operand, str):
        return operand
    if operand.is_implicit:
        words = ["implicit-def" if operand.is_def else "implicit"]
    else:
        words = ["def"] if operand.is_def and not is_left else []
    words += [flag for flag in _FLAG_ORDER if flag in operand.flags]
    part = f".{operand.part}" if operand.part else ""
    tie = "" if operand.tied_def is None else f"(tied-def {operand.tied_def})"
    return " ".join((*words, operand.name + part + tie))


def format_body(blocks: list[MirBlock]) -> str:
    lines = []
    for block in blocks:
        # Even an empty list is written: without one, LLVM takes the block to fall through.
        successors = (f" %bb.{number}(0x{weight:08x})" for number, weight in (block.successors or {}).items())
        lines += [f"  {block.label}:", f"    successors:{','.join(successors)}"]
        if block.live_ins:
            lines.append(f"    liveins: {', '.join(block.live_ins)}")
        lines += ["", *(f"    {format_instruction(each)}" for each in block.instructions), ""]
    return "\n".join(lines)


def spelling(operand: MirOperand) -> str:
    """An operand without its flags and comments."""
    return operand.name if isinstance(operand, Reg) else operand.partition(" /*")[0]
