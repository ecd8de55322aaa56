"""A batch's folder.

`records/` is the truth. It has one file for each function, with its results and allocations, and each is
replaced whole or not at all. `results.jsonl` is a copy of their rows, in the order in which they ended.
It is made afresh whenever a batch starts, so a line that a kill or a full disk cut short does no harm.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ra_ir.errors import InputError
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.stored import Stored
from ra_ir.function import Function
from ra_ir.result import Result
from ra_opt.files import DRAFT_PREFIX, write_whole

VERSION = 1

Key = tuple[str, str]
"""A file's absolute path, and the name of a function in it."""


@dataclass(frozen=True)
class Record:
    key: Key
    serial: int
    fingerprint: str
    """Of all that must be unchanged for the results to hold."""
    results: tuple[Result, ...]
    """Without their allocations, which `Store.load` fetches."""


class Store:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.rows = self.folder / "results.jsonl"
        if not (self.folder / "records").is_dir():
            raise InputError("it is not the folder of a batch", str(folder))
        found = [_read_record(path) for path in self.folder.glob("records/[!.]*.json")]
        self.records = {each.key: each for each in sorted(found, key=lambda each: each.serial)}
        self._serial = max((each.serial for each in found), default=0)

    @classmethod
    @contextmanager
    def writing(cls, folder: str | Path) -> Iterator["Store"]:
        """Make the folder if need be, and keep other batches out of it."""
        Path(folder, "records").mkdir(parents=True, exist_ok=True)
        with Path(folder, ".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError("another batch is writing to it", str(folder)) from None
            for pattern in f"{DRAFT_PREFIX}*", f"records/{DRAFT_PREFIX}*":
                for draft in Path(folder).glob(pattern):
                    draft.unlink()
            store = cls(folder)
            store.rewrite_rows()
            yield store

    def save(self, key: Key, fingerprint: str, function: Function | None, results: Sequence[Result]) -> None:
        self._serial += 1
        stored = [Stored(function, each.allocation) for each in results] if function else []
        content = {
            "version": VERSION,
            "key": key,
            "serial": self._serial,
            "fingerprint": fingerprint,
            "results": [each.to_json() for each in results],
            "allocations": [json.loads(write_json([each])) for each in stored],
            "colourings": [each.colouring for each in results],
        }
        write_whole(self._path(key), json.dumps(content, separators=(",", ":")))
        self.records.pop(key, None)
        bare = tuple(replace(each, allocation=None, colouring=None) for each in results)
        self.records[key] = Record(key, self._serial, fingerprint, bare)
        self._append(_lines(bare))

    def load(self, key: Key) -> tuple[Function | None, tuple[Result, ...]]:
        """A function, and its results with their allocations."""
        path, results = self._path(key), self.records[key].results
        content = json.loads(path.read_bytes())
        stored = [read_json(json.dumps(each), str(path))[0] for each in content["allocations"]]
        if not stored:
            return None, tuple(
                replace(row, colouring=each) for row, each in zip(results, content["colourings"])
            )
        allocated = (replace(row, allocation=each.allocation) for row, each in zip(results, stored))
        return stored[0].function, tuple(allocated)

    def remove(self, key: Key) -> None:
        self._path(key).unlink()
        del self.records[key]

    def rewrite_rows(self, leave_out: Collection[Key] = ()) -> None:
        kept = (record for key, record in self.records.items() if key not in leave_out)
        write_whole(self.rows, "".join(_lines(record.results) for record in kept))

    def _append(self, lines: str) -> None:
        size = self.rows.stat().st_size
        try:
            with self.rows.open("a", encoding="utf-8") as rows:
                rows.write(lines)
        except OSError:
            os.truncate(self.rows, size)
            raise

    def _path(self, key: Key) -> Path:
        return self.folder / "records" / f"{digest(key)[:32]}.json"


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _lines(results: Sequence[Result]) -> str:
    return "".join(json.dumps(each.to_json()) + "\n" for each in results)


def _read_record(path: Path) -> Record:
    try:
        content = json.loads(path.read_bytes())
        if content["version"] != VERSION:
            raise InputError(
                f"it is of version {content['version']}, and this ra-opt reads {VERSION}", str(path)
            )
        (file, name), results = content["key"], tuple(map(Result.from_json, content["results"]))
        return Record((file, name), int(content["serial"]), content["fingerprint"], results)
    except (ValueError, KeyError, TypeError):
        raise InputError("this record is damaged: delete it, and the batch will redo it", str(path)) from None
