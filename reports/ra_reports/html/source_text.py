"""The text of source lines, from files that are still what the compiler saw."""

from contextlib import suppress
from pathlib import Path

from ra_ir import limits
from ra_ir.source_map import SourceFile, md5_of

LONGEST_LINE = 200


class SourceText:
    def __init__(self) -> None:
        self._lines: dict[SourceFile, list[bytes]] = {}

    def line(self, file: SourceFile, number: int) -> str | None:
        """None if the file is gone or has changed, or if nothing tells whether it has."""
        if file not in self._lines:
            self._lines[file], path = [], Path(file.directory, file.name)
            with suppress(OSError, ValueError):
                is_readable = file.md5 and path.is_file() and path.stat().st_size <= limits.FILE_BYTES
                if is_readable and md5_of(content := path.read_bytes()) == file.md5:
                    self._lines[file] = content.splitlines()
        if not 0 < number <= len(self._lines[file]):
            return None
        return self._lines[file][number - 1].decode("utf-8-sig", "replace").strip()[:LONGEST_LINE]
