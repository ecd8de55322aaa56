"""A batch's folder.

`records/` is the truth. It has one file for each function, with its results and allocations, and each is
replaced whole or not at all. `results.jsonl` is a copy of their rows, in the order in which they ended.
It is made afresh whenever a batch starts, so a line that a kill or a full disk cut short does no harm.
`set-aside/1`, `set-aside/2` and so on are folders of the same form, with records that had to make way.
`reuse/` is what `ra-opt cc --reuse` reads.

Version 1 of a record lacks `baselines`, and its fingerprint covers the options and versions too.
"""

import fcntl
import hashlib
import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from ra_ir.allocation import Allocation
from ra_ir.amounts import dump_json, load_json
from ra_ir.errors import InputError
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.stored import Stored
from ra_ir.function import Function
from ra_ir.result import Result
from ra_ir.source_map import SourceMap
from ra_opt.batch import reuse
from ra_opt.driver.files import DRAFT_PREFIX, write_whole
from ra_opt.driver.pipeline import versions

VERSION = 2
SET_ASIDE = "set-aside"

Key = tuple[str, str]
"""A file's absolute path, and the name of a function in it."""


@dataclass(frozen=True)
class Record:
    key: Key
    serial: int
    fingerprint: str
    """Of the function."""
    results: tuple[Result, ...]
    """Without their allocations, which `Store.load` fetches."""
    baselines: Mapping[str, str]
    """A digest of what each of LLVM's allocators gave and, for `optimal`, of what it had from greedy."""
    source: str | None = None
    """A digest of the function's source map, if it has one."""

    @property
    def is_of_this_version(self) -> bool:
        """Of ra-opt and its solvers. The row of a file that could not be read is of every version."""
        return not self.key[1] or all(each.versions == versions() for each in self.results)


class _Numbered(msgspec.Struct):
    numbered: tuple[Allocation | None, ...] = ()
    """A record's allocations once more, with numbers for units and lanes, and without their function."""
    allocations: tuple[msgspec.Raw, ...] = ()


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
            for pattern in f"{DRAFT_PREFIX}*", f"records/{DRAFT_PREFIX}*", f"{reuse.FOLDER}/{DRAFT_PREFIX}*":
                for draft in Path(folder).glob(pattern):
                    draft.unlink()
            store = cls(folder)
            store.rewrite_rows()
            yield store

    def save(
        self,
        key: Key,
        fingerprint: str,
        function: Function | None,
        results: Sequence[Result],
        baselines: Mapping[str, str],
    ) -> None:
        self._serial += 1
        stored = [Stored(function, each.allocation) for each in results] if function else []
        known = self._documents(key, fingerprint)
        content = {
            "version": VERSION,
            "key": key,
            "serial": self._serial,
            "fingerprint": fingerprint,
            "results": [each.to_json() for each in results],
            "baselines": baselines,
            "allocations": [json.loads(known.get(each.allocation) or write_json([each])) for each in stored],
            "numbered": msgspec.to_builtins([each.allocation for each in stored]),
            "colourings": [each.colouring for each in results],
            "source": msgspec.to_builtins(function and function.source),
        }
        self._write(content)
        self._append(_lines(results))

    def adopt(self, origin: "Store", old: Key, new: Key, file: str | None) -> None:
        """Copy a record of `origin` to another key. `file` is the new name as the user gave it."""
        content = load_json(origin._path(old).read_bytes())
        rows = [row | {"file": file, "function": new[1]} for row in content["results"]]
        self._write(content | {"key": new, "results": rows})

    def copy_aside(self, keys: Iterable[Key]) -> "Store":
        """A new folder with a copy of these records."""
        folders = (self.folder / SET_ASIDE / str(number) for number in count(1))
        folder = next(each for each in folders if not each.exists())
        (folder / "records").mkdir(parents=True)
        for path in map(self._path, keys):
            write_whole(folder / "records" / path.name, path.read_text(encoding="utf-8"))
        copies = Store(folder)
        copies.rewrite_rows()
        return copies

    def results(self, keys: Iterable[Key]) -> list[Result]:
        """The rows of these records. Files that were given by one relative path get their absolute ones."""
        records = [self.records[key] for key in keys]
        names = {(each.results[0].file, each.key[0]) for each in records}
        uses = Counter(given for given, _ in names)
        return [
            row if uses[row.file] <= 1 else replace(row, file=each.key[0])
            for each in records
            for row in each.results
        ]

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
        source = msgspec.convert(content.get("source"), SourceMap | None)
        return replace(stored[0].function, source=source), tuple(allocated)

    def load_quickly(self, key: Key) -> list[Result] | None:
        """The results of `load`, for a caller that has the very function. None for an older record."""
        rows, numbered = self.records[key].results, self._numbered(key).numbered
        return [replace(row, allocation=each) for row, each in zip(rows, numbered)] if numbered else None

    def _numbered(self, key: Key) -> _Numbered:
        try:
            return msgspec.json.decode(self._path(key).read_bytes(), type=_Numbered)
        except msgspec.DecodeError:
            return _Numbered()

    def _documents(self, key: Key, fingerprint: str) -> dict[Allocation | None, bytes]:
        """The JSON form of each allocation that the same function already has, which is slow to make."""
        record = self.records.get(key)
        if not (record and record.fingerprint == fingerprint and record.is_of_this_version):
            return {}
        found = self._numbered(key)
        return dict(zip(found.numbered, map(bytes, found.allocations)))

    def remove(self, key: Key) -> None:
        self._path(key).unlink()
        del self.records[key]

    def rewrite_rows(self, leave_out: Collection[Key] = ()) -> None:
        write_whole(self.rows, _lines(self.results(key for key in self.records if key not in leave_out)))

    def _write(self, content: Mapping[str, Any]) -> None:
        record = _record(content)
        # Only the results hold amounts, and the allocations are too bulky for `dump_json`.
        rest = json.dumps({key: content[key] for key in content if key != "results"}, separators=(",", ":"))
        write_whole(self._path(record.key), f'{rest[:-1]},"results":{dump_json(content["results"])}}}')
        self.records.pop(record.key, None)
        self.records[record.key] = record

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


def is_stored_in(folder: str | Path, file: Path) -> bool:
    """Whether `file` is one of the batch's own, and so no input."""
    own = "records", SET_ASIDE, reuse.FOLDER
    return any(file.resolve().is_relative_to(Path(folder, each).resolve()) for each in own)


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def source_digest(function: Function) -> str | None:
    return digest(msgspec.to_builtins(function.source)) if function.source else None


def _lines(results: Sequence[Result]) -> str:
    return "".join(dump_json(each.to_json()) + "\n" for each in results)


def _record(content: Mapping[str, Any]) -> Record:
    (file, name), results = content["key"], tuple(map(Result.from_json, content["results"]))
    baselines = content.get("baselines", {})
    source = content.get("source") and digest(content["source"])
    return Record((file, name), int(content["serial"]), content["fingerprint"], results, baselines, source)


def _read_record(path: Path) -> Record:
    try:
        content = load_json(path.read_bytes())
        if content["version"] not in range(1, VERSION + 1):
            raise InputError(
                f"it is of version {content['version']}, and this ra-opt reads 1 to {VERSION}", str(path)
            )
        return _record(content)
    except (ValueError, KeyError, TypeError):
        raise InputError("this record is damaged: delete it, and the batch will redo it", str(path)) from None
