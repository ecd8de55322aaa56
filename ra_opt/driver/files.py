"""Output files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from ra_ir.errors import InputError

DRAFT_PREFIX = ".ra-opt-draft-"


@contextmanager
def draft_of(path: str | Path) -> Iterator[Path]:
    """A file with the same suffix to write in place of `path`, which it replaces if all goes well."""
    target = Path(path).resolve()
    if target.exists() and not (target.is_file() or target.is_dir()):
        yield Path(path)  # A device or a pipe, such as /dev/stdout, must not be replaced.
        return
    draft = target.with_name(f"{DRAFT_PREFIX}{os.urandom(8).hex()}{Path(path).suffix}")
    try:
        draft.touch()
        try:
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", str(path)) from None


def write_whole(path: str | Path, text: str) -> None:
    with draft_of(path) as draft:
        draft.write_text(text, encoding="utf-8")


def safe_stem(name: str) -> str:
    """A function's name as part of a file's. A mangled one may be too long, and differs most at its end."""
    return quote(name, safe="")[-200:]


def require_writable(path: str | Path) -> None:
    """Fail now, and not after an hour of solving."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError("cannot be written: it is a folder", str(path))
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise InputError("cannot be written: its folder is missing or read-only", str(path))
