"""What a file holds, and what all its readers share."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ra_ir import limits
from ra_ir.allocation import Allocation
from ra_ir.errors import InputError
from ra_ir.function import Function

FIRST_VERSION, LATEST_VERSION = 1, 2
"""Of text, JSON and machine files. What states no version has the meaning of the first."""


@dataclass(frozen=True)
class Stored:
    """A function, and perhaps an allocation of it, which no one has checked yet."""

    function: Function
    allocation: Allocation | None = None


def checked_version(version: int) -> int:
    if not FIRST_VERSION <= version <= LATEST_VERSION:
        known = f"{FIRST_VERSION} to {LATEST_VERSION}"
        raise InputError(f"this is version {version} of the format, and this ra-opt reads versions {known}")
    return version


@contextmanager
def located(file: str | None = None, line: int | None = None) -> Iterator[None]:
    """Give a place to any `InputError` that does not know its own."""
    try:
        yield
    except InputError as error:
        if error.file is not None:
            raise
        raise InputError(error.cause, file, error.line or line) from None


def _escape_byte(error: UnicodeError) -> tuple[str, int]:
    """Spell a byte that is not UTF-8 as LLVM does: its strings keep their bytes, and comments do no harm."""
    assert isinstance(error, UnicodeDecodeError)
    return f"\\{error.object[error.start]:02X}", error.start + 1


codecs.register_error("ra_ir.escape", _escape_byte)


def read_file(path: str | Path) -> str:
    with located(str(path)):
        try:
            limits.require("bytes in a file", Path(path).stat().st_size, limits.FILE_BYTES)
            return Path(path).read_text(encoding="utf-8-sig", errors="ra_ir.escape")
        except OSError as error:
            raise InputError(error.strerror or "it cannot be read") from None
