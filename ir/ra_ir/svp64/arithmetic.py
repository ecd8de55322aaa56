"""Arithmetic on integers of any size and sign, on top of the kernel builder.

Each number knows the least and the most that it can be, and has just the words that this takes, in two's
complement if it can be negative. No operand is ever padded: a zero beside a range would force a copy of the
range. Instead an addition is cut where an addend ends, and a scalar stands for the words that are missing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from ra_ir.svp64.elements import BITS
from ra_ir.svp64.kernel import Carry, Kernel, Repeated, Words

WIDEST = 22
"""The most words in one operation. Wherever two such ranges lie in r14 to r127, a third still fits."""


@dataclass(frozen=True)
class Number:
    words: Words
    least: int
    most: int

    @staticmethod
    def unsigned(words: Words) -> "Number":
        return Number(words, 0, (1 << BITS * len(words)) - 1)

    @property
    def signed(self) -> bool:
        return self.least < 0

    def __len__(self) -> int:
        return len(self.words)


def words_for(least: int, most: int) -> int:
    bits = max((~least).bit_length(), most.bit_length()) + 1 if least < 0 else most.bit_length()
    return -(-bits // BITS)


def pieces(start: int, stop: int) -> Iterator[slice]:
    """The fewest slices, of like and even widths, that are not too wide for one operation."""
    if start < stop:
        count = -(-(stop - start) // WIDEST)
        width = -(-(stop - start) // (2 * count)) * 2
        yield from (slice(first, min(first + width, stop)) for first in range(start, stop, width))


class Arithmetic:
    """Where a method takes `most`, the caller vouches that the result is from 0 to that."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        # A sum that cannot overflow leaves the carry clear, and a difference that cannot borrow leaves it
        # set. The next one starts from that, with no instruction to clear or set it.
        self._known_carry: dict[bool, Carry] = {}

    def load(self, address: Words, count: int) -> Words:
        kernel = self.kernel
        return kernel.concat(*(kernel.load(address, at.stop - at.start, at.start) for at in pieces(0, count)))

    def store(self, address: Words, words: Words) -> None:
        for at in pieces(0, len(words)):
            self.kernel.store(address, words[at], at.start)

    def add(self, a: Number, b: Number, shift: int = 0, most: int | None = None) -> Number:
        """a + b, with `b` moved up by `shift` words, of which `a` has at least as many."""
        scale = 1 << BITS * shift
        bounds = (a.least + b.least * scale, a.most + b.most * scale) if most is None else (0, most)
        return self._combine(a, b, shift, *bounds, subtract=False)

    def subtract(self, a: Number, b: Number, shift: int = 0, most: int | None = None) -> Number:
        """a - b, with `b` moved up by `shift` words, of which `a` has at least as many."""
        scale = 1 << BITS * shift
        bounds = (a.least - b.most * scale, a.most - b.least * scale) if most is None else (0, most)
        return self._combine(a, b, shift, *bounds, subtract=True)

    def divide(self, a: Number, divisor: int) -> Number:
        """The quotient of a number that is not negative. A power of two is a shift."""
        kernel, done, rest = self.kernel, [], self.kernel.constant(0)
        for at in reversed(list(pieces(0, len(a)))):
            if divisor.bit_count() == 1:
                words, rest = kernel.shift_right(a.words[at], divisor.bit_length() - 1, rest)
            else:
                words, rest = kernel.divide(a.words[at], divisor, rest)
            done.append(words)
        most = a.most // divisor
        return Number(kernel.concat(*reversed(done))[: words_for(0, most)], 0, most)

    def schoolbook(self, a: Number, b: Number) -> Number:
        """The product of numbers that are not negative: one row for each word of the shorter."""
        if len(a) < len(b):
            a, b = b, a
        kernel, most = self.kernel, a.most * b.most
        total = kernel.concat()
        for row, word in enumerate(b.words):
            carry = self._start_carry(False) if row else None
            done, high = [total[:row]], kernel.constant(0)
            for at in pieces(0, len(a)):
                words, high = kernel.multiply(a.words[at], word, high)
                if carry:
                    words, carry = kernel.add(total[row:][at], words, carry)
                done.append(words)
            if row + len(a) < words_for(0, most):
                if carry:
                    high, carry = kernel.add_carry(high, carry)
                done.append(high)
            if carry:
                self._known_carry = {False: carry}
            total = kernel.concat(*done)
        return Number(total[: words_for(0, most)], 0, most)

    def _combine(self, a: Number, b: Number, shift: int, least: int, most: int, subtract: bool) -> Number:
        kernel, width = self.kernel, words_for(least, most)
        low, x, y = a.words[:shift], a.words[shift:width], b.words[: max(width - shift, 0)]
        overlap = bool(y) and (bool(x) or a.signed or subtract)
        if not overlap and len(low) + len(x) + len(y) == width:
            return Number(kernel.concat(low, x, y), least, most)
        x_fill, y_fill = self._fill(a, width), self._fill(b, width - shift)
        done, carry = [low], self._start_carry(subtract)
        for start, stop in pairwise(sorted({0, len(x), len(y), width - shift})):
            # With both addends at their end, each further word is an operation of its own.
            each_word = (slice(word, word + 1) for word in range(start, stop))
            for at in pieces(start, stop) if x[start:] or y[start:] else each_word:
                words, carry = self._step(x[at] or x_fill, y[at] or y_fill, carry, subtract)
                done.append(words)
        if least >= 0 and not (a.signed or b.signed) and len(a) <= width and len(b) <= width - shift:
            self._known_carry = {subtract: carry}
        return Number(kernel.concat(*done), least, most)

    def _fill(self, number: Number, width: int) -> Repeated | None:
        """What extends a number to `width` words, or None for zeros."""
        if not number.signed or len(number) >= width:
            return None
        return self.kernel.repeat(self.kernel.sign(number.words))

    def _step(
        self, x: Words | Repeated | None, y: Words | Repeated | None, carry: Carry, subtract: bool
    ) -> tuple[Words, Carry]:
        kernel = self.kernel
        if not subtract and not (x and y) and not isinstance(only := x or y, Repeated):
            return kernel.add_carry(only or 0, carry)
        operate = kernel.subtract if subtract else kernel.add
        return operate(x or kernel.repeat(0), y or kernel.repeat(0), carry)

    def _start_carry(self, value: bool) -> Carry:
        known, self._known_carry = self._known_carry.get(value), {}
        if known and known == self.kernel.latest_carry:
            return known
        return self.kernel.set_carry() if value else self.kernel.clear_carry()
