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


def abbreviate(name: str, longest: int) -> str:
    """A demangled name without as many template arguments as must go, and then without its parameters."""
    found = 1
    while len(name) > longest and found:
        name, found = re.subn(r"(?<!operator)(?<!operator<)<[^<>]*>", "‹…›", name)
    if len(name) > longest:
        name = re.sub(r"\((?:[^()]|\([^()]*\))+\)(?=[ a-z&]*$)", "(…)", name)
    name = name.replace("‹…›", "<…>")
    return name if len(name) <= longest else f"…{name[1 - longest :]}"
