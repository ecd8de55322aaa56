"""Multiplication kernels: schoolbook, and Toom-Cook in 2 by 2, 3 by 2 and 3 by 3 parts.

Toom-Cook reads each factor as a polynomial whose coefficients are its parts. It evaluates both at a few
points, multiplies the values, and interpolates the product's coefficients c0, c1... from those. The value at
-1 is signed. Every step of the interpolation gives a sum of coefficients, and so is not negative: its
weights, as in `most(0, 1, 1)` for c1 + c2, bound it and show what it is.
"""

from collections.abc import Callable

from ra_ir.errors import InputError
from ra_ir.function import Function
from ra_ir.machine import Machine
from ra_ir.svp64 import ALGORITHMS, BASE_WORDS, isa
from ra_ir.svp64.arithmetic import Arithmetic, Number
from ra_ir.svp64.elements import BITS
from ra_ir.svp64.kernel import Kernel, Words

MOST_WORDS = 256


def multiplication(
    algorithm: str, words: int, base_words: int = BASE_WORDS, machine: Machine | str = isa.PLAIN
) -> Function:
    """A kernel that multiplies the numbers at r4 and r5, and stores twice as many words at r3.

    Factors of up to `base_words` words are multiplied by schoolbook.
    """
    if algorithm not in ALGORITHMS:
        raise InputError(f"there is no algorithm {algorithm}: choose from {', '.join(ALGORITHMS)}")
    if not 1 <= words <= MOST_WORDS:
        raise InputError(f"a factor has from 1 to {MOST_WORDS} words, not {words}")
    if base_words < 1:
        raise InputError(f"the base case has at least 1 word, not {base_words}")
    kernel = Kernel(f"{algorithm.replace('.', '_')}_{words}", machine)
    product, a, b = (kernel.argument(name) for name in ("product", "a", "b"))
    toom = _Toom(kernel, ALGORITHMS[algorithm], words if algorithm == "schoolbook" else base_words)
    toom.store(product, toom.multiply(toom.load(a, words), toom.load(b, words)).words)
    return kernel.build()


class _Toom(Arithmetic):
    def __init__(self, kernel: Kernel, parts: tuple[int, int], base_words: int) -> None:
        super().__init__(kernel)
        self.parts, self.base_words = parts, base_words

    def multiply(self, a: Words, b: Words) -> Number:
        if len(a) < len(b):
            a, b = b, a
        if len(b) <= self.base_words:
            return self.schoolbook(Number.unsigned(a), Number.unsigned(b))
        # Two or four words do not make three parts.
        a_parts, b_parts = (2, 2) if len(a) in (2, 4) else self.parts
        size = -(-len(a) // a_parts)
        if len(b) > b_parts * size:
            return self._in_two(b, b_parts * size, a)
        if len(b) <= (b_parts - 1) * size:
            return self._in_two(a, -(-len(a) // 2), b)
        xs, ys = (
            [Number.unsigned(each[at : at + size]) for at in range(0, len(each), size)] for each in (a, b)
        )
        interpolate = {4: self._toom2, 5: self._toom2_5, 6: self._toom3}[a_parts + b_parts]
        total, *coefficients = interpolate(xs, ys, _bounds(xs, ys))
        for power, coefficient in enumerate(coefficients, 1):
            total = self.add(total, coefficient, power * size)
        return total

    def _in_two(self, cut: Words, size: int, other: Words) -> Number:
        """The product of factors that are too unlike in length for the algorithm."""
        return self.add(self.multiply(cut[:size], other), self.multiply(cut[size:], other), size)

    def _toom2(self, xs: list[Number], ys: list[Number], most: Callable[..., int]) -> list[Number]:
        """From the points 0, 1 and infinity."""
        at_1 = self._product(self.add(xs[0], xs[1]), self.add(ys[0], ys[1]), len(xs[0]))
        c0 = self.multiply(xs[0].words, ys[0].words)
        rest = self.subtract(at_1, c0, most=most(0, 1, 1))
        c2 = self.multiply(xs[1].words, ys[1].words)
        return [c0, self.subtract(rest, c2, most=most(0, 1, 0)), c2]

    def _toom2_5(self, xs: list[Number], ys: list[Number], most: Callable[..., int]) -> list[Number]:
        """From the points 0, 1, -1 and infinity."""
        size = len(xs[0])
        (x_1, x_minus_1), (y_1, y_minus_1) = self._at_1_and_minus_1(xs), self._at_1_and_minus_1(ys)
        at_minus_1, at_1 = self._product(x_minus_1, y_minus_1, size), self._product(x_1, y_1, size)
        odd = self.divide(self.subtract(at_1, at_minus_1, most=most(0, 2, 0, 2)), 2)
        even = self.subtract(at_1, odd, most=most(1, 0, 1, 0))
        c0 = self.multiply(xs[0].words, ys[0].words)
        c2 = self.subtract(even, c0, most=most(0, 0, 1, 0))
        c3 = self.multiply(xs[2].words, ys[1].words)
        return [c0, self.subtract(odd, c3, most=most(0, 1, 0, 0)), c2, c3]

    def _toom3(self, xs: list[Number], ys: list[Number], most: Callable[..., int]) -> list[Number]:
        """From the points 0, 1, -1, 2 and infinity."""
        size = len(xs[0])
        (x_1, x_minus_1), (y_1, y_minus_1) = self._at_1_and_minus_1(xs), self._at_1_and_minus_1(ys)
        at_minus_1 = self._product(x_minus_1, y_minus_1, size)
        at_2 = self._product(self._at_2(xs, x_1), self._at_2(ys, y_1), size)
        high = self.divide(self.subtract(at_2, at_minus_1, most=most(0, 3, 3, 9, 15)), 3)
        at_1 = self._product(x_1, y_1, size)
        odd = self.divide(self.subtract(at_1, at_minus_1, most=most(0, 2, 0, 2, 0)), 2)
        c0 = self.multiply(xs[0].words, ys[0].words)
        rest = self.subtract(at_1, c0, most=most(0, 1, 1, 1, 1))
        high = self.divide(self.subtract(high, rest, most=most(0, 0, 0, 2, 4)), 2)
        even = self.subtract(rest, odd, most=most(0, 0, 1, 0, 1))
        c4 = self.multiply(xs[2].words, ys[2].words)
        c2 = self.subtract(even, c4, most=most(0, 0, 1, 0, 0))
        high = self.subtract(high, c4, most=most(0, 0, 0, 1, 1))
        c3 = self.subtract(high, c4, most=most(0, 0, 0, 1, 0))
        return [c0, self.subtract(odd, c3, most=most(0, 1, 0, 0, 0)), c2, c3, c4]

    def _at_1_and_minus_1(self, parts: list[Number]) -> tuple[Number, Number]:
        even = self.add(parts[0], parts[2]) if len(parts) == 3 else parts[0]
        return self.add(even, parts[1]), self.subtract(even, parts[1])

    def _at_2(self, parts: list[Number], at_1: Number) -> Number:
        """p0 + 2 p1 + 4 p2, as 2 (p(1) + p2) - p0."""
        half = self.add(at_1, parts[2])
        most = sum(part.most << power for power, part in enumerate(parts))
        return self.subtract(self.add(half, half), parts[0], most=most)

    def _product(self, x: Number, y: Number, size: int) -> Number:
        """The product of two values, each of `size` words and a small, perhaps signed, word on top."""
        if y.signed and not x.signed:
            x, y = y, x
        if x.signed:
            # The top word is at least -1. With u for 2^(64 size), x y = (x + u) y - u y.
            unit, top = 1 << BITS * size, self.kernel.add_immediate(x.words[size], 1)
            raised = Number(self.kernel.concat(x.words[:size], top), x.least + unit, x.most + unit)
            return self.subtract(self._product(y, raised, size), y, size)
        if size <= self.base_words:
            return self.schoolbook(x, y)
        # The top words are multiplied by schoolbook, and first, so that the recursion may destroy the rest.
        x_top, y_top = (Number(each.words[size:], 0, each.most >> BITS * size) for each in (x, y))
        x_low, y_low = x.words[:size], y.words[:size]
        cross = self.add(self.schoolbook(x, y_top), self.schoolbook(Number.unsigned(y_low), x_top))
        return self.add(self.multiply(x_low, y_low), cross, size)


def _bounds(xs: list[Number], ys: list[Number]) -> Callable[..., int]:
    """A function that gives the most that a weighted sum of the product's coefficients can be."""
    return lambda *weights: sum(
        weights[i + j] * x.most * y.most for i, x in enumerate(xs) for j, y in enumerate(ys)
    )
