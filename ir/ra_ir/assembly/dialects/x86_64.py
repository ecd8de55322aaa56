"""x86-64 under the System V ABI, in AT&T or Intel syntax. Canonical text is AT&T's."""

import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

from ra_ir.assembly.dialects.base import (
    NAME,
    Address,
    Control,
    Copy,
    Dialect,
    Motion,
    Style,
    Sum,
    Token,
    Transfer,
    before_base,
    opposites,
)
from ra_ir.machine import Bank, Unit

_RCX, _RBP, _VECTORS, _MASKS = 1, 5, 16, 48
_VECTOR_VIEWS = {128: "xmm", 256: "ymm", 512: "zmm"}
_JUMPS = opposites("jpe jpo") | opposites(
    *(
        f"j{each} jn{each}"
        for each in ["e", "z", "a", "ae", "b", "be", "c", "g", "ge", "l", "le", "o", "p", "s"]
    )
)
_MOVE = r"mov[ql]|v?mov(?:[au]p[sd]|dq[au]\d*)|kmov[bwdq]"
_MEMORY = r"(?:^|(?<=[ *]))([^ *]*?)\((?=[%,])(%\w+)?(,%\w+)?(?:,\d)?\)"


class X8664(Dialect):
    name = "x86_64"
    comments = r"#.*|//.*|^[ \t]*/(?!\*).*"
    symbolic = rf"(r|[xyz]mm|k){NAME}([dwb]?)"
    forms = "r<a> r<a>d r<a>w r<a>b xmm<a> ymm<a> zmm<a> k<a>"
    views = (
        {"r": ("gpr", 64), "rd": ("gpr", 32), "rw": ("gpr", 16), "rb": ("gpr", 8), "high": ("gpr", 16)}
        | {view: ("vector", bits) for bits, view in _VECTOR_VIEWS.items()}
        | {"k": ("mask", 64)}
    )
    whole_views: ClassVar = {"gpr": "r", "vector": "xmm", "mask": "k"}
    abi: ClassVar = {
        "arguments": "rdi rsi rdx rcx r8 r9 xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7",
        "variadic": "rax",
        "results": "rax rdx xmm0 xmm1",
        "system": "rax rdi rsi rdx r10 r8 r9",
        "system clobbers": "rcx r11",
        "tail targets": "r11 r10 rax rcx rdx rsi rdi r8 r9",
        "frame pointer": "rbp",
    }
    stack_pointer = 4
    red_zone = 128
    return_address_bytes = 8
    largest_frame = reach = 1 << 30
    controls: ClassVar = {
        Control.CALL: r"(notrack )?callq .*",
        Control.RETURN: r"(rep )?retq",
        Control.JUMP: r"jmp [^*].*",
        Control.INDIRECT: r"(notrack )?jmpq \*.*",
        Control.BRANCH: r"j(?!mp)\w+ .*",
    }
    saving = r"(push|[vk]?mov|xchg|v?pinsr).*"
    comparison = r"cmpq .*"
    landing_pad = r"endbr64"
    system_call = r"syscall"
    trap = r"ud2|int3|hlt"
    refused = (
        r"INT|INTO|SYS.*|IRET.*|ENTER|LOOP.*|F?X(SAVE|RSTOR).*|XBEGIN.*|VM[A-Z]*CALL|VMFUNC|ENCL.|GETSEC|"
        r"(PUSH|POP)(16.*|F16|2.*|P.*|[FG]S.*)|POP64rmm|.*_PREFIX|AESENCWIDE.*|AESDECWIDE.*|ENCODEKEY.*|"
        r"V4F.*|VP4.*|VP2INTERSECT.*|XCRYPT.*|XSHA.*|XSTORE|MONTMUL|CMPXCHG\d+rr"
    )
    harmless = (
        r"NOOP.*|[LMS]FENCE|PAUSE|TRAP|INT3|HLT|WAIT|SERIALIZE|XEND|XABORT|CL[ID]|ST[ID]|F.*|.*_F|MMX.*"
    )
    merging = r"BS[FR]\d+r[rm]|L(AR|SL)\d+r[rm]"
    inserting = (
        r"V?(CVT(U?SI(64)?2S[SD]|SS2SD|SD2SS)|(SQRT|RCP|RSQRT|ROUND|RNDSCALE)S[SD]|PINSR|INSERT|"
        r"MOV(S[SD]Z?rr|[HL]+P)|P?UNPCK|P?GATHER).*"
    )
    idioms = r"(XOR|SUB|SBB)\d+rr(_REV)?|V?(P?XOR|PSUB[BWDQ]|PCMP(EQ|GT)|P?ANDN)\w*rr|KXN?OR[BWDQ](rr|kk)"

    def names(self) -> Iterator[tuple[str, Unit, str]]:
        for unit, stem in enumerate(("ax", "cx", "dx", "bx", "sp", "bp", "si", "di")):
            yield from ((f"r{stem}", unit, "r"), (f"e{stem}", unit, "rd"), (stem, unit, "rw"))
            yield f"{stem.removesuffix('x')}l", unit, "rb"
            if stem.endswith("x"):
                yield f"{stem[0]}h", unit, "high"
        for unit in range(8, 16):
            yield from ((f"r{unit}{suffix}", unit, f"r{suffix}") for suffix in ("", "d", "w", "b"))
        for view in (*_VECTOR_VIEWS.values(), "k"):
            yield from ((f"{view}{at}", unit, view) for at, unit in enumerate(self.bank(view).units))

    def is_register(self, text: str, start: int, intel: bool) -> bool:
        return intel or text[start - 1 : start] == "%"

    def probes(self, bank: Bank, tokens: Sequence[Token]) -> Iterator[Sequence[Unit]]:
        """None for which an instruction has a form of its own, as many have for `rax` and `xmm0`."""
        units: Sequence[Unit] = bank.units[1:16]
        if bank.name == "gpr":
            units = (3, 2, 1, 6, 7) if _has_high_byte(tokens) else bank.units[8:]
        taken = {each.unit for each in tokens}
        yield [unit for unit in units if unit not in taken]

    def demanded(self, text: str, tokens: Sequence[Token], intel: bool) -> dict[Unit, int]:
        """A shift's count is `cl`, and the third operand of a few SSE instructions is `xmm0`."""
        if re.match(r"(?i)(s[ah][lr]|r[oc][lr]|sh[lr]d)[bwlq]?\s.*,", text):
            unit, view = _RCX, "rb"
        elif re.match(r"(?i)(blendvp[sd]|pblendvb|sha256rnds2)\s.*,.*,", re.sub(r"\(.*\)", "", text)):
            unit, view = _VECTORS, "xmm"
        else:
            return {}
        operand = range(text.rindex(","), len(text)) if intel else range(text.index(","))
        found = [at for at, each in enumerate(tokens) if each.start in operand and each.view == view]
        return {unit: found[0]} if found else {}

    def narrowed(self, starts: tuple[Unit, ...], view: str, tokens: Sequence[Token]) -> tuple[Unit, ...]:
        """`ah` and its like cannot be encoded in an instruction with a REX prefix."""
        if not _has_high_byte(tokens):
            return starts
        return tuple(unit for unit in starts if unit < (4 if view == "rb" else 8))

    def unlisted(self, text: str) -> list[Unit]:
        return [_RCX] if re.match(r"rep\w* (?!ret)", text) else []

    def probe_text(self, text: str) -> str:
        """GNU's assembler takes `movsx` from 32 bits in Intel syntax, and LLVM's does not."""
        return re.sub(r"(?i)^movsx(?=\s+r\w+\s*,\s*(e[a-z]{2}\b|r\d+d\b|dword\b))", "movsxd", text)

    def motion(self, text: str) -> Motion:
        if match := re.fullmatch(r"(add|sub)q \$(-?\d+), (%\w+)", text):
            unit, amount = self.unit(match[3]), int(match[2])
            return Motion(sum=Sum(unit, unit, -amount if match[1] == "sub" else amount))
        if match := re.fullmatch(r"leaq (-?\d+)?\((%r\w+)\), (%\w+)", text):
            return Motion(sum=Sum(self.unit(match[3]), self.unit(match[2]), int(match[1] or 0)))
        if text == "leave":
            return Motion(sum=Sum(self.stack_pointer, _RBP, 8))
        if match := re.fullmatch(rf"({_MOVE}) (%\w+), (%\w+)", text):
            ends, bits = (self.unit(match[3]), self.unit(match[2])), self._bits(match[1], match[2])
            if not bits or bits != self._bits(match[1], match[3]):
                return Motion()
            return Motion(Copy(*ends, bits), Sum(*ends, 0) if match[1] == "movq" else None)
        address = transfer = None
        if (match := re.search(_MEMORY, text)) and match[2]:
            offset = int(match[1] or 0) if re.fullmatch(r"(-?\d+)?", match[1]) else None
            address = Address(self.unit(match[2]), offset, bool(match[3]))
        if match := re.match(r"(push|pop)f?q(?: (%\w+)$)?", text):
            if match[2]:
                transfer = Transfer(match[1] == "pop", (self.unit(match[2]),), 64)
            return Motion(address=address, transfer=transfer, push=8 if match[1] == "pop" else -8)
        if address and (match := re.fullmatch(rf"({_MOVE}) (?:(%\w+), \S+|\S+, (%\w+))", text)):
            register = match[2] or match[3]
            if bits := self._bits(match[1], register):
                transfer = Transfer(not match[2], (self.unit(register),), bits)
        return Motion(address=address, transfer=transfer)

    def _bits(self, mnemonic: str, register: str) -> int:
        """How many bits a move carries, or 0 if the register is not of the move's own bank."""
        bank, bits = self.views.get(self.registers.get(register[1:], (0, ""))[1], ("", 0))
        if mnemonic.startswith("k"):
            return 8 << "bwdq".index(mnemonic[-1]) if bank == "mask" else 0
        return bits if bank == ("gpr" if len(mnemonic) == 4 else "vector") else 0

    def with_offset(self, text: str, offset: int, change: int, intel: bool) -> str:
        return f" + {change}]".join(text.rsplit("]", 1)) if intel else before_base(text, offset)

    def inverse(self, mnemonic: str) -> str | None:
        return _JUMPS.get(mnemonic)

    def moved_bits(self, unit: Unit, bits: int) -> int:
        return next(each for each in _VECTOR_VIEWS if each >= bits) if _VECTORS <= unit < _MASKS else 64

    def write_copy(self, target: Unit, source: Unit, bits: int, style: Style) -> str:
        ends = (self._operand(unit, bits, style) for unit in (source, target))
        return _instruction(self._move(target, "movaps", style), *ends, style=style)

    def write_transfer(self, transfer: Transfer, base: Unit, offset: int, style: Style) -> str:
        [unit] = transfer.units
        ends = self._operand(unit, transfer.bits, style), self._memory(base, offset, style)
        mnemonic = self._move(unit, "movups", style)
        return _instruction(mnemonic, *(ends[::-1] if transfer.is_load else ends), style=style)

    def write_adjustment(self, amount: int, style: Style) -> str:
        ends = self._memory(self.stack_pointer, amount, style), self._operand(self.stack_pointer, 64, style)
        return _instruction("lea" if style.intel else "leaq", *ends, style=style)

    def write_jump(self, label: str) -> str:
        return f"jmp {label}"

    def _move(self, unit: Unit, vector: str, style: Style) -> str:
        if unit < _VECTORS:
            return "mov" if style.intel else "movq"
        return "kmovq" if unit >= _MASKS else f"v{vector}" if style.vex else vector

    def _operand(self, unit: Unit, bits: int, style: Style) -> str:
        view = _VECTOR_VIEWS[bits] if _VECTORS <= unit < _MASKS else None
        return ("" if style.intel else "%") + self.spell(unit, view)

    def _memory(self, base: Unit, offset: int, style: Style) -> str:
        if style.intel:
            return f"[{self.spell(base)} {'-' if offset < 0 else '+'} {abs(offset)}]"
        return f"{offset}(%{self.spell(base)})"


def _has_high_byte(tokens: Sequence[Token]) -> bool:
    return any(each.view == "high" for each in tokens)


def _instruction(mnemonic: str, *operands: str, style: Style) -> str:
    return f"{mnemonic} {', '.join(reversed(operands) if style.intel else operands)}"
