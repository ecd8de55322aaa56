"""The names of C++ and Rust functions as their authors wrote them."""

import re
from contextlib import suppress

import pycxxfilt

LONGEST_SYMBOL = 4096
"""The demangler is recursive, so a longer symbol stays as it is."""


def demangle(symbol: str) -> str:
    """Any other name is returned unchanged. Rust's hash is left out."""
    if symbol.startswith(("_Z", "_R")) and len(symbol) <= LONGEST_SYMBOL:
        with suppress(ValueError):
            return re.sub(r"::h[0-9a-f]{16}$", "", pycxxfilt.demangle(symbol) or symbol)
    return symbol
