"""The short encodings of RISC-V and x86-64, told from LLVM's opcodes. A wrong guess can only cost bytes."""

import re
from collections.abc import Iterator

from ra_ir.allocation import Edit
from ra_ir.encodings import Encodings, ShortEncoding
from ra_ir.function import Function, Instruction
from ra_ir.machine import WHOLE, EditKind, on_stack
from ra_ir.masks import Mask, mask_of

_COMPRESSED_ACCESSES = {"LW": 4, "SW": 4, "LD": 8, "SD": 8, "FLD": 8, "FSD": 8}
"""The bytes of each load and store that RISC-V can compress."""


def _named(function: Function, pattern: str) -> Mask:
    names = enumerate(function.machine.unit_names)
    return mask_of(unit for unit, name in names if re.fullmatch(pattern, name))


def _number(word: str) -> int | None:
    return int(word) if re.fullmatch(r"-?\d{1,20}", word) else None


class Riscv(Encodings):
    """The C extension: most of its instructions reach only x8 to x15, or overwrite their first source."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.short = _named(function, r"[xf](8|9|1[0-5])(_d)?")

    def of_instruction(self, instruction: Instruction) -> Iterator[ShortEncoding]:
        opcode, count, words = (
            instruction.opcode.partition("+")[0],
            len(instruction.operands),
            instruction.attributes,
        )
        all_short = tuple((index, self.short) for index in range(count))
        number = _number(words[0]) if len(words) == 1 else None
        is_small = number is not None and -32 <= number < 32
        if count == 3 and opcode in ("ADD", "AND", "OR", "XOR", "ADDW", "SUB", "SUBW"):
            for source in (1,) if opcode.startswith("SUB") else (1, 2):
                yield ShortEncoding(2, () if opcode == "ADD" else all_short, (0, source))
        elif count == 2 and (opcode == "SLLI" or (is_small and opcode in ("ADDI", "ADDIW"))):
            yield ShortEncoding(2, (), (0, 1))
        elif count == 2 and (opcode in ("SRLI", "SRAI") or (is_small and opcode == "ANDI")):
            yield ShortEncoding(2, all_short, (0, 1))
        elif count == 2 and number is not None and (size := _COMPRESSED_ACCESSES.get(opcode)):
            if number in range(0, 32 * size, size):
                yield ShortEncoding(2, all_short)
        elif count == 1 and opcode in ("BEQ", "BNE"):
            yield ShortEncoding(2, all_short)

    def of_edit(self, edit: Edit) -> Iterator[ShortEncoding]:
        remat = None if edit.constant is None else self.function.value_of[edit.constant].remat
        if remat and re.search(r"^ADDI %stack|\+SRLI", " ".join((remat.opcode, *remat.attributes))):
            yield ShortEncoding(2, ((0, self.short),))


class X86(Encodings):
    """The last eight registers of each bank take a REX prefix, unless a 64-bit operation has one anyway."""

    _HAS_PREFIX = re.compile(r"(?!CALL|JMP|TCRETURN|PUSH|MMX).*64(?!_32)|V|INLINEASM|arguments")
    _IMMEDIATE = re.compile(r"(ADD|SUB|AND|OR|XOR|CMP|TEST)\d+ri(32)?")
    """These have a shorter form for the accumulator, unless they take a byte for a wider immediate."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.plain = _named(function, r"r([a-d]x|[sb]p|[sd]i)|zmm[0-7]")
        self.plain_bytes, self.accumulator = _named(function, "r[a-d]x"), _named(function, "rax")
        self.needs_index, self.needs_offset = _named(function, "r12"), _named(function, "rbp|r13")

    def _without_prefix(self, bits: int) -> Mask:
        return self.plain_bytes if bits == 8 else self.plain

    def of_instruction(self, instruction: Instruction) -> Iterator[ShortEncoding]:
        opcode, words = instruction.opcode, instruction.attributes
        operands = [
            (index, each) for index, each in enumerate(instruction.operands) if len(each.cls.starts) > 1
        ]
        if operands and not self._HAS_PREFIX.match(opcode):
            yield ShortEncoding(1, tuple((at, self._without_prefix(each.cls.bits)) for at, each in operands))
        has_immediate = operands and words and self._IMMEDIATE.fullmatch(opcode)
        if has_immediate and (re.search("TEST|8r", opcode) or _number(words[0]) not in range(-128, 128)):
            yield ShortEncoding(1, ((operands[0][0], self.accumulator),))
        if instruction.untied_price is not None:  # `lea` is longer, above all with a scale and no base.
            saving = 4 if opcode.startswith("SHL") and words[0] != "1" else 1
            yield from (ShortEncoding(saving, same=(0, at)) for at, _ in operands[1:])
        integers = self.function.machine.banks[0]
        uses = [at for at, each in operands if not each.is_def and each.cls.bank == integers]
        if uses and len(words) >= 3 and words[0] in ("1", "2", "4", "8"):  # An address whose base varies.
            has_index = words[1] != "$noreg"
            is_first = re.search(r"\dm|mr", opcode) or len(uses) <= has_index
            base = uses[0] if is_first else uses[-1 - has_index]
            longer = (0 if has_index else self.needs_index) | (
                self.needs_offset if words[2 - has_index] == "0" else 0
            )
            if longer:
                yield ShortEncoding(1, ((base, ~longer),))

    def of_edit(self, edit: Edit) -> Iterator[ShortEncoding]:
        bits, is_integer = edit.bits, edit.register[0] in self.function.machine.banks[0].units
        if edit.constant is not None and (remat := self.function.value_of[edit.constant].remat):
            bits = WHOLE if self._HAS_PREFIX.match(remat.opcode) else min(remat.cls.bits, 32)
        elif edit.kind is EditKind.COPY:
            bits = max(bits, 32)
        if bits <= 32 or not is_integer:
            ends = enumerate((edit.target, edit.source))
            yield ShortEncoding(
                1, tuple((at, self._without_prefix(bits)) for at, end in ends if end and not on_stack(end))
            )


ENCODINGS: dict[str, type[Encodings]] = {"riscv64": Riscv, "x86_64": X86}
