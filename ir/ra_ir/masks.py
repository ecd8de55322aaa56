"""Sets of units, as integers with one bit for each."""

from collections.abc import Iterable, Iterator

Mask = int


def mask_of(units: Iterable[int]) -> Mask:
    return sum(1 << unit for unit in set(units))


def units_of(mask: Mask) -> Iterator[int]:
    """Lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
