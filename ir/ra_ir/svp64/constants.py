"""Constants of one word: what they are worth, and the instructions that make them."""

from collections.abc import Iterator
from dataclasses import replace

from ra_ir.errors import InputError
from ra_ir.function import Remat, Value
from ra_ir.machine import Machine
from ra_ir.svp64 import isa
from ra_ir.svp64.elements import BITS, ONES, signed

SHORT, LONG = "li", "li64"
"""The opcodes of a constant that fits an immediate, and of any word."""
WORDS = range(-(1 << BITS - 1), 1 << BITS)
_HALVES = range(-(1 << 31), 1 << 31)

Recipe = list[tuple[str, str]]
"""Mnemonics, each with its immediates. The first reads zero, and each other the result of the one before."""


def remat_of(machine: Machine, word: int) -> Remat:
    number, cls = signed(word), isa.operand_class(machine, isa.RT, 1)
    if number in isa.IMMEDIATES:
        return Remat(SHORT, cls, (str(number),))
    return priced(machine, Remat(LONG, cls, (hex(word & ONES),)), word)


def priced(machine: Machine, remat: Remat, word: int) -> Remat:
    """`remat` with its true length and, unless it states a price, the machine's for each instruction."""
    length = len(recipe(word))
    return replace(
        remat, length=length, price=machine.remat_price * length if remat.price is None else remat.price
    )


def word_of(value: Value) -> int:
    remat = value.remat
    if remat is None or remat.opcode not in (SHORT, LONG) or len(remat.attributes) != 1:
        raise InputError(f"the constant %{value.name} must be `{SHORT}` or `{LONG}`, and one number")
    if remat.opcode == LONG:
        return isa.read_immediate(LONG, remat.attributes[0], WORDS) & ONES
    try:
        return isa.read_immediate(SHORT, remat.attributes[0], isa.IMMEDIATES) & ONES
    except InputError as error:
        raise InputError(f"{error.cause}: `{LONG}` takes any word") from None


def recipe(word: int) -> Recipe:
    """The shortest of the usual sequences. None has more than five instructions, or changes the carry."""
    return min(_recipes(word & ONES), key=len)


def _recipes(word: int) -> Iterator[Recipe]:
    number = signed(word)
    if number in _HALVES:
        yield _half(number)
        return
    trailing, leading = (word & -word).bit_length() - 1, BITS - word.bit_length()
    if number >> trailing in _HALVES:
        yield [*_half(number >> trailing), ("rldicr", f"{trailing}, {BITS - 1 - trailing}")]
    if (filled := word - (1 << word.bit_length())) in _HALVES:
        yield [*_half(filled), ("rldicl", f"0, {leading}")]
    yield [*_half(number >> 32), ("rldicr", "32, 31"), *_or("oris", word >> 16), *_or("ori", word)]


def _half(number: int) -> Recipe:
    if number in isa.IMMEDIATES:
        return [("addi", str(number))]
    return [("addis", str(number >> 16)), *_or("ori", number)]


def _or(mnemonic: str, bits: int) -> Recipe:
    return [(mnemonic, str(bits & 0xFFFF))] if bits & 0xFFFF else []
