"""What each arithmetic instruction does to one element.

A step takes RA, RB and a carry, and gives RT and the carry into the next element. For an addition that is the
carry bit. For a multiply, divide or shift it is a whole word, in the register that is both RC and RS.
"""

from collections.abc import Callable

BITS = 64
BYTES = BITS // 8
ONES = (1 << BITS) - 1

Step = Callable[[int, int, int], tuple[int, int]]


def adde(a: int, b: int, carry: int) -> tuple[int, int]:
    total = a + b + carry
    return total & ONES, total >> BITS


def subfe(a: int, b: int, carry: int) -> tuple[int, int]:
    return adde(a ^ ONES, b, carry)


def maddedu(a: int, b: int, c: int) -> tuple[int, int]:
    total = a * b + c
    return total & ONES, total >> BITS


def divmod2du(a: int, b: int, c: int) -> tuple[int, int]:
    return divmod(c << BITS | a, b) if c < b else (ONES, 0)


def dsld(a: int, b: int, c: int) -> tuple[int, int]:
    count = b % BITS
    return (a << count & ONES) | (c & ((1 << count) - 1)), a >> (BITS - count)


def dsrd(a: int, b: int, c: int) -> tuple[int, int]:
    count = b % BITS
    return a >> count | (c & ~(ONES >> count)), a << (BITS - count) & ONES


def sradi(a: int, count: int, _: int) -> tuple[int, int]:
    """The carry says whether a negative word lost any ones."""
    return signed(a) >> count & ONES, int(signed(a) < 0 and a % (1 << count) != 0)


def addi(a: int, immediate: int, carry: int) -> tuple[int, int]:
    return (a + immediate) & ONES, carry


def bitwise(operate: Callable[[int, int], int]) -> Step:
    return lambda a, b, carry: (operate(a, b), carry)


def signed(word: int) -> int:
    """The low word of a number, in two's complement."""
    return (word & ONES) - (word & 1 << BITS - 1) * 2


def to_words(number: int, count: int) -> list[int]:
    """The low words of a number, least significant first."""
    return [number >> (BITS * index) & ONES for index in range(count)]


def from_words(words: list[int]) -> int:
    return sum(word << (BITS * index) for index, word in enumerate(words))
