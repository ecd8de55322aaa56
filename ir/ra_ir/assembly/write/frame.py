"""The frame that ra-opt adds: saved registers at the top, slots below them, and its unwind directives."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ra_ir.assembly.dialects.base import Dialect, Style, Transfer
from ra_ir.assembly.read.frame import saves_by_pushing
from ra_ir.assembly.read.reader import Reading
from ra_ir.assembly.read.stack import ALIGNMENT
from ra_ir.assembly.source.statements import Statement
from ra_ir.machine import Unit

_PAIR_REACH = 504


@dataclass(frozen=True)
class Frame:
    dialect: Dialect
    size: int
    saves: Mapping[Unit, int]
    slots: Mapping[Unit, int]
    """Like the saves, by their offsets from the frame's bottom."""
    pushes: bool

    def prologue(self, style: Style, unwind: bool) -> Iterator[tuple[str, str]]:
        """Each line, with the word for its comment."""
        dialect, done = self.dialect, 0

        def grown(size: int) -> list[tuple[str, str]]:
            return [(f".cfi_def_cfa_offset {size + dialect.return_address_bytes}", "")] * unwind

        for unit in self.saves if self.pushes else ():
            done += 8
            yield _push("push", dialect.spell(unit), style), "save"
            yield from grown(done)
        if done < self.size:
            yield dialect.write_adjustment(done - self.size, style), "frame"
            yield from grown(self.size)
        yield from ((line, "save") for line in self._transfers(False, style))
        for unit, offset in self.saves.items() if unwind else ():
            distance = offset - self.size - dialect.return_address_bytes
            yield f".cfi_offset {unwind_name(dialect, unit, style)}, {distance}", ""

    def epilogue(self, style: Style, unwind: bool) -> Iterator[tuple[str, str]]:
        dialect, left = self.dialect, 8 * len(self.saves) * self.pushes

        def shrunk(size: int) -> list[tuple[str, str]]:
            pointer = unwind_name(dialect, dialect.stack_pointer, style)
            return [(f".cfi_def_cfa {pointer}, {size + dialect.return_address_bytes}", "")] * unwind

        yield from [(".cfi_remember_state", "")] * unwind
        yield from ((line, "restore") for line in self._transfers(True, style))
        if left < self.size:
            yield dialect.write_adjustment(self.size - left, style), "frame"
            yield from shrunk(left)
        for unit in reversed(list(self.saves)) if self.pushes else ():
            left -= 8
            yield _push("pop", dialect.spell(unit), style), "restore"
            yield from shrunk(left)
        yield from (
            (f".cfi_restore {unwind_name(dialect, unit, style)}", "") for unit in self.saves if unwind
        )

    def _transfers(self, is_load: bool, style: Style) -> Iterator[str]:
        dialect = self.dialect
        waiting = [] if self.pushes else sorted(self.saves, key=self.saves.__getitem__)
        while waiting:
            banks = {dialect.machine.bank_of[unit].name for unit in waiting[:2]}
            pairs = len(banks) == 1 and banks <= dialect.paired and self.saves[waiting[0]] <= _PAIR_REACH
            units, waiting = waiting[: 1 + pairs], waiting[1 + pairs :]
            transfer = Transfer(is_load, tuple(units), 64)
            yield dialect.write_transfer(transfer, dialect.stack_pointer, self.saves[units[0]], style)

    def shifted(self, directive: Statement) -> str | None:
        """One of the user's unwind directives, if this frame changes it."""
        head, comma, amount = directive.rest.rpartition(",")
        sign = {".cfi_def_cfa_offset": 1, ".cfi_def_cfa": 1, ".cfi_offset": -1, ".cfi_val_offset": -1}
        if directive.word not in sign:
            return None
        change, amount = sign[directive.word] * self.size, amount.strip()
        total = (
            int(amount) + change if re.fullmatch(r"-?(0|[1-9]\d{0,9})", amount) else f"({amount}){change:+}"
        )
        return f"{directive.text[: len(directive.word)]} {head}{comma}{' ' * len(comma)}{total}"


def _push(mnemonic: str, register: str, style: Style) -> str:
    return f"{mnemonic} {register}" if style.intel else f"{mnemonic}q %{register}"


def unwind_name(dialect: Dialect, unit: Unit, style: Style) -> str:
    name = re.sub("^v", "d", dialect.spell(unit))
    return f"%{name}" if dialect.name == "x86_64" and not style.intel else name


def lay_out(dialect: Dialect, reading: Reading, saved: list[Unit], slot_bytes: Mapping[Unit, int]) -> Frame:
    is_fragment, pointer = reading.routine.is_fragment, dialect.stack_pointer
    calls = [step for block in reading.blocks for step in block if step.is_call]
    # The saves come first where their instructions have a short reach.
    pushes = saves_by_pushing(dialect, reading.routine)
    saves, slots, size = {}, {}, 0
    if not pushes:
        saves = {unit: 8 * at for at, unit in enumerate(saved)}
        size = 8 * len(saved)
    for slot in sorted(slot_bytes, key=lambda each: (-slot_bytes[each], each)):
        slots[slot] = size = size + -size % min(slot_bytes[slot], ALIGNMENT)
        size += slot_bytes[slot]
    size += 8 * len(saved) * pushes + (dialect.red_zone if is_fragment and size else 0)
    if reading.stack.keeps_alignment:
        size += -size % ALIGNMENT
    elif calls:  # The user has left the stack to ra-opt, which then aligns it for calls.
        size += -(size + dialect.return_address_bytes - reading.stack.before[calls[0]][pointer]) % ALIGNMENT
    if pushes:
        saves = {unit: size - 8 * (at + 1) for at, unit in enumerate(saved)}
    return Frame(dialect, size, saves, slots, pushes)
