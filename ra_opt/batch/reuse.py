"""The cheapest allocation of each function of a batch, under the identity that the plugin gives the function.

A compiler asks for a few functions at a time, so it must find them without reading the batch's records.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ra_ir.allocation import Allocation
from ra_ir.amounts import dump_json, load_json
from ra_ir.errors import InputError
from ra_ir.result import Result, Status
from ra_opt.driver.files import write_whole
from ra_opt.options import OPTIMAL

VERSION = 1
FOLDER = "reuse"


@dataclass(frozen=True)
class _Entry:
    version: int
    result: msgspec.Raw
    allocation: msgspec.Raw


class Reusable:
    def __init__(self, batch: str | Path) -> None:
        self.folder = Path(batch, FOLDER)

    def __contains__(self, identity: str) -> bool:
        return self._path(identity).exists()

    def keep(self, identity: str, results: Sequence[Result]) -> None:
        if usable := [each for each in results if each.allocation and each.status is not Status.ERROR]:
            best = min(usable, key=lambda each: (each.cost, each.allocator != OPTIMAL))
            row, allocation = dump_json(best.to_json()), msgspec.json.encode(best.allocation)
            entry = _Entry(VERSION, msgspec.Raw(row), msgspec.Raw(allocation))
            self.folder.mkdir(exist_ok=True)
            write_whole(self._path(identity), msgspec.json.encode(entry).decode())
        else:
            self._path(identity).unlink(missing_ok=True)

    def load(self, identity: str) -> Result:
        """The stored row, with an allocation that has not been checked."""
        path = self._path(identity)
        try:
            entry = msgspec.json.decode(path.read_bytes(), type=_Entry)
            if entry.version != VERSION:
                cause = f"it is of version {entry.version}, and this ra-opt reads {VERSION}"
                raise InputError(cause, str(path))
            allocation = msgspec.json.decode(entry.allocation, type=Allocation)
            return replace(Result.from_json(load_json(bytes(entry.result))), allocation=allocation)
        except (msgspec.DecodeError, ValueError, KeyError, TypeError):
            raise InputError("it is damaged: delete it, and run the batch again", str(path)) from None

    def _path(self, identity: str) -> Path:
        return self.folder / f"{identity}.json"
