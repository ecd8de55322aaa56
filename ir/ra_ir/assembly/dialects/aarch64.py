"""AArch64, under AAPCS64."""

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
    opposites,
)
from ra_ir.machine import Bank, Unit

_VECTORS = 31
_CONDITIONS = opposites("eq ne", "cs cc", "hs lo", "mi pl", "vs vc", "hi ls", "ge lt", "gt le")
_TESTS = opposites("cbz cbnz", "tbz tbnz")


class AArch64(Dialect):
    name = "aarch64"
    comment = "//"
    comments = r"//.*|^[ \t]*#.*"
    features = "+all"
    symbolic = rf"([xwvqdshb]){NAME}()"
    forms = "x<a> w<a> v<a> q<a> d<a> s<a> h<a> b<a>"
    views: ClassVar = {"x": ("gpr", 64), "w": ("gpr", 32), "v": ("fpr", 128)} | {
        view: ("fpr", 8 << at) for at, view in enumerate("bhsdq")
    }
    whole_views: ClassVar = {"gpr": "x", "fpr": "v"}
    abi: ClassVar = {
        "arguments": "x0 x1 x2 x3 x4 x5 x6 x7 x8 v0 v1 v2 v3 v4 v5 v6 v7",
        "results": "x0 x1 v0 v1 v2 v3",
        "system": "x0 x1 x2 x3 x4 x5 x8",
        "tail targets": "x16 x17",  # Only a jump through these may land on `bti c`.
        "link": "x30",
        "frame pointer": "x29",
    }
    stack_pointer = -2
    paired = frozenset(whole_views)
    largest_frame = 4080
    reach = 32760
    controls: ClassVar = {
        Control.CALL: r"blr? .*",
        Control.RETURN: r"ret( .*)?",
        Control.JUMP: r"b .*",
        Control.BRANCH: r"(bc?\.\w+|[ct]bn?z) .*",
        Control.INDIRECT: r"br .*",
    }
    saving = r"(st|f?mov|dup).*"
    comparison = r"c?cmp .*"
    landing_pad = r"bti.*"
    system_call = r"svc .*"
    trap = r"(brk|udf|hlt) .*"
    exclusive = r"lda?x[rp].*", r"stl?x[rp].*|clrex.*"
    refused = r"SYSL.*|HVC|SMC|DCPS\d|DRPS|TSTART|MSRpstatesvcr.*|PAC.*171615|AUT.*171615|CHKFEAT"
    merging = r"FMOVXDHighr"
    inserting = r"INSvi.*|LD[1-4]i\d.*|BFM[WX]ri|S[LR]Iv.*|FMOVXDHighr"
    idioms = r"(EOR|SUB|CMEQ|BIC)v\d+i\d+|(EOR|SUBS?)[WX]rs|SBCS?[WX]r"

    def names(self) -> Iterator[tuple[str, Unit, str]]:
        for view, (bank, _) in self.views.items():
            for number, unit in enumerate(self.banks[bank].units):
                yield f"{view}{number}", unit, view
        yield from (("fp", 29, "x"), ("lr", 30, "x"), ("ip0", 16, "x"), ("ip1", 17, "x"))
        yield from (("sp", self.stack_pointer, "x"), ("wsp", self.stack_pointer, "w"))

    def probes(self, bank: Bank, tokens: Sequence[Token]) -> Iterator[Sequence[Unit]]:
        """In a row, as a tuple needs. A pair of general registers starts at an even one."""
        count = sum(each.name is not None and self.bank(each.view) is bank for each in tokens)
        return (bank.units[at : at + count] for at in range(0, 28 - count, 2 if bank.name == "gpr" else 1))

    def unlisted(self, text: str) -> list[Unit]:
        """`hint` has no operands in the tables, but some of its numbers sign or authenticate a register."""
        hint = re.fullmatch(r"hint #(\d+)", text)
        number = int(hint[1]) if hint else 0
        return [30] if number == 7 or 24 <= number < 32 else [16, 17] if 8 <= number < 16 else []

    def motion(self, text: str) -> Motion:
        if match := re.fullmatch(r"(add|sub) (x\d+|sp), (x\d+|sp), #(\d+)(, lsl #12)?", text):
            amount = int(match[4]) << (12 if match[5] else 0)
            amount = -amount if match[1] == "sub" else amount
            return Motion(sum=Sum(self.unit(match[2]), self.unit(match[3]), amount))
        if match := re.fullmatch(r"mov (x\d+|sp), (x\d+|sp)", text):
            ends = self.unit(match[1]), self.unit(match[2])
            return Motion(None if self.stack_pointer in ends else Copy(*ends, 64), Sum(*ends, 0))
        if match := re.fullmatch(r"f?mov (([wsdv])\d+)(\.(8|16)b)?, (\2\d+)(?(3)\3)", text):
            bits = 8 * int(match[4]) if match[4] else self.views[match[2]][1]
            return Motion(Copy(self.unit(match[1]), self.unit(match[5]), bits))
        if not (match := re.search(r"\[(x\d+|sp)(?:, ([^\]]*))?\](!|, #(-?\d+)|, x\d+)?$", text)):
            return Motion()
        inner, after = match[2] or "#0", match[3] or ""
        number = int(inner[1:]) if re.fullmatch(r"#-?\d+", inner) else None
        indexed = inner[0] in "xw" or after.startswith(", x")
        step = (number or 0) if after == "!" else int(match[4] or 0)
        address = Address(self.unit(match[1]), 0 if indexed else number, indexed, step)
        plain = re.match(r"(ld|st)(?:u?r (([xwsdq])\d+)|p (([xwsdq])\d+), (\w\d+)), \[", text)
        if not plain:
            return Motion(address=address)
        units = tuple(self.unit(each) for each in plain.group(2, 4, 6) if each)
        transfer = Transfer(plain[1] == "ld", units, self.views[plain[3] or plain[5]][1])
        return Motion(address=address, transfer=transfer)

    def with_offset(self, text: str, offset: int, change: int, intel: bool) -> str:
        return re.sub(r"\[\s*([A-Za-z_]\w*)[^\[]*\]$", rf"[\1, #{offset}]", text)

    def inverse(self, mnemonic: str) -> str | None:
        if match := re.fullmatch(r"(bc\.|b\.?)(\w\w)", mnemonic):
            return match[1] + _CONDITIONS[match[2]] if match[2] in _CONDITIONS else None
        return _TESTS.get(mnemonic)

    def moved_bits(self, unit: Unit, bits: int) -> int:
        return 128 if unit >= _VECTORS and bits > 64 else 64

    def write_copy(self, target: Unit, source: Unit, bits: int, style: Style) -> str:
        shape = ".16b" if target >= _VECTORS else ""
        return f"mov {self.spell(target)}{shape}, {self.spell(source)}{shape}"

    def write_transfer(self, transfer: Transfer, base: Unit, offset: int, style: Style) -> str:
        view = "x" if transfer.units[0] < _VECTORS else "q" if transfer.bits > 64 else "d"
        mnemonic = ("ld" if transfer.is_load else "st") + ("p" if len(transfer.units) > 1 else "r")
        registers = ", ".join(self.spell(unit, view) for unit in transfer.units)
        return f"{mnemonic} {registers}, [{self.spell(base)}, #{offset}]"

    def write_adjustment(self, amount: int, style: Style) -> str:
        return f"{'add' if amount > 0 else 'sub'} sp, sp, #{abs(amount)}"

    def write_jump(self, label: str) -> str:
        return f"b {label}"
