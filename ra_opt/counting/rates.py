"""The least price of moving one lane, which a wide move can make a fraction."""

from fractions import Fraction
from typing import NamedTuple

from ra_ir.cost import Prices
from ra_ir.machine import Bank, EditKind


class LeastPrices(NamedTuple):
    spill: Fraction
    reload: Fraction
    write: Fraction
    """For any move into a register: a copy, a reload, or half a swap."""

    @staticmethod
    def of(prices: Prices, bank: Bank) -> "LeastPrices":
        def least(*kinds: EditKind) -> Fraction:
            moves = (move for move in bank.moves if move.kind in kinds)
            rates = (Fraction(prices.move(move.kind, bank, move.width), move.written) for move in moves)
            return min(rates, default=Fraction(0))

        return LeastPrices(
            least(EditKind.SPILL),
            least(EditKind.RELOAD),
            least(EditKind.COPY, EditKind.RELOAD, EditKind.SWAP),
        )


def weighted(rate: Fraction, weight: int) -> int:
    """Their product, rounded down."""
    return rate.numerator * weight // rate.denominator
