"""The largest input that is accepted. Anything past a limit is refused before work is done on it."""

from ra_ir.errors import InputError

FILE_BYTES = 256 << 20
INSTRUCTIONS = 200_000
LANES = 1_000_000
UNITS = 16_384
STACK_SLOTS = 1_000_000
FREQUENCY = 1_000_000_000
"""Times that a block or an edge runs for each call."""
PRICE = 10_000
FORM_STACK_OPERANDS = 6
"""Operands that may be on the stack, in an instruction that commutes or has a three-address form."""
SAVE_POINTS = 64
GRAPH_NODES = 1_000_000


def require(what: str, count: int, limit: int, line: int | None = None) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} is past the limit of {limit:,}", line=line)
