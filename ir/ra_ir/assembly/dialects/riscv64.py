"""RV64 with the LP64D ABI. Vector registers pass through as they are written."""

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

_FLOATS = 32
_BRANCHES = opposites(
    *("beq bne", "blt bge", "bltu bgeu", "bgt ble", "bgtu bleu"),
    *("beqz bnez", "bltz bgez", "bgtz blez", "c.beqz c.bnez"),
)
_EXTENSIONS = (
    "m a f d v zba zbb zbc zbs zbkb zbkc zbkx zk zks zfh zfa zicond zicbom zicbop zicboz zihintpause "
    "zihintntl zabha zawrs zvbb zvbc zvfh zvkg zvkned zvknhb zvksed zvksh"
)


def _series(prefix: str, first: int, last: int) -> str:
    return " ".join(f"{prefix}{number}" for number in range(first, last + 1))


class Riscv64(Dialect):
    name = "riscv64"
    # Without the compressed instructions, whose opcodes depend on the registers.
    features = ",".join(f"+{each}" for each in _EXTENSIONS.split())
    symbolic = rf"([xf]){NAME}()"
    forms = "x<a> f<a>"
    views: ClassVar = {"x": ("gpr", 64), "f": ("fpr", 64)}
    whole_views: ClassVar = {"gpr": "x", "fpr": "f"}
    abi: ClassVar = {
        "arguments": f"{_series('a', 0, 7)} {_series('fa', 0, 7)}",
        "results": "a0 a1 fa0 fa1",
        "system": _series("a", 0, 7),
        "tail targets": f"{_series('t', 1, 6)} {_series('a', 0, 7)}",
        "link": "ra",
        "frame pointer": "s0",
    }
    stack_pointer = 2
    largest_frame = reach = 2032
    controls: ClassVar = {
        Control.CALL: r"(call|jal|jalr) [^,]*",
        Control.RETURN: r"ret",
        Control.JUMP: r"(j|tail) .*",
        Control.BRANCH: r"b(eq|ne|lt|ge|gt|le)[uz]? .*",
        Control.INDIRECT: r"jr \w+",
    }
    saving = r"(f?sd|[fv]?mv).*"
    comparison = r"(b(eq|ne|lt|ge)|slt)u? .*"
    system_call = r"ecall"
    trap = r"unimp|ebreak"
    exclusive = r"lr\..*", r"sc\..*"
    refused = r"(C_)?JALR?|PseudoJump|PseudoCALLReg|PseudoTLSDESCCall|[MSD]RET"
    idioms = r"XOR|SUB"

    def names(self) -> Iterator[tuple[str, Unit, str]]:
        later = f"s0 s1 {_series('a', 0, 7)} {_series('s', 2, 11)}".split()
        integers = ["zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", *later, *_series("t", 3, 6).split()]
        floats = [f"f{each}" for each in (*_series("t", 0, 7).split(), *later, *_series("t", 8, 11).split())]
        for view, first, names in ("x", 0, integers), ("f", _FLOATS, floats):
            for number, name in enumerate(names):
                yield from ((name, first + number, view), (f"{view}{number}", first + number, view))
        yield "fp", 8, "x"

    def probes(self, bank: Bank, tokens: Sequence[Token]) -> Iterator[Sequence[Unit]]:
        taken = {each.unit for each in tokens}
        yield [unit for unit in bank.units[8:] if unit not in taken]

    def probe_text(self, text: str) -> str:
        compressed = text.lower().startswith("c.")
        return f".option push; .option rvc; {text}; .option pop" if compressed else text

    def motion(self, text: str) -> Motion:
        if match := re.fullmatch(r"addi (\w+), (\w+), (-?\d+)", text):
            return Motion(sum=Sum(self.unit(match[1]), self.unit(match[2]), int(match[3])))
        if match := re.fullmatch(r"(mv|fmv\.[sd]) (\w+), (\w+)", text):
            ends = self.unit(match[2]), self.unit(match[3])
            return Motion(
                Copy(*ends, 32 if match[1] == "fmv.s" else 64), Sum(*ends, 0) if match[1] == "mv" else None
            )
        if not (match := re.search(r" (\S*)\((\w+)\)(, v0.t|, \w+)*$", text)):
            return Motion()
        if match[2] not in self.registers:
            return Motion()
        offset = int(match[1] or 0) if re.fullmatch(r"(-?\d+)?", match[1]) else None
        plain = re.match(r"f?([ls])d (\w+),", text)
        transfer = Transfer(plain[1] == "l", (self.unit(plain[2]),), 64) if plain else None
        return Motion(address=Address(self.unit(match[2]), offset), transfer=transfer)

    def with_offset(self, text: str, offset: int, change: int, intel: bool) -> str:
        return before_base(text, offset)

    def inverse(self, mnemonic: str) -> str | None:
        return _BRANCHES.get(mnemonic)

    def write_copy(self, target: Unit, source: Unit, bits: int, style: Style) -> str:
        return f"{'mv' if target < _FLOATS else 'fmv.d'} {self.spell(target)}, {self.spell(source)}"

    def write_transfer(self, transfer: Transfer, base: Unit, offset: int, style: Style) -> str:
        [unit] = transfer.units
        mnemonic = ("f" if unit >= _FLOATS else "") + ("ld" if transfer.is_load else "sd")
        return f"{mnemonic} {self.spell(unit)}, {offset}({self.spell(base)})"

    def write_adjustment(self, amount: int, style: Style) -> str:
        return f"addi sp, sp, {amount}"

    def write_jump(self, label: str) -> str:
        return f"j {label}"
