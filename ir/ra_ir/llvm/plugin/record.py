"""One function as the plugin described it, which can be stored, and translated later without LLVM."""

import gzip
import hashlib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from ra_ir.allocation import Allocation
from ra_ir.errors import InputError, Unsupported
from ra_ir.function import Function
from ra_ir.llvm.target.facts import TargetFacts
from ra_ir.llvm.target.specs import target_for
from ra_ir.llvm.target.tables import distil_registers
from ra_ir.source_map import SourceMap

if TYPE_CHECKING:
    from ra_ir.llvm.read.reader import LiftedFunction

FORMAT_VERSION = 1
_SECOND_RUN = (
    "LLVM's allocator computes a value again from live registers, which is no move of ra-opt's, "
    "so its cost is that of a second run without this move"
)


class _Allocated(msgspec.Struct):
    second_run: msgspec.Raw = msgspec.Raw()


@dataclass(frozen=True)
class Record:
    name: str
    source: str
    """The name of its module's source file."""
    triple: str
    version: str
    """LLVM's."""
    allocator: str
    """LLVM's, such as `greedy`."""
    size: int
    features: tuple[str, ...] = field(repr=False)
    tables: str = field(repr=False)
    """The subtarget's registers and classes. This and the next two are the plugin's JSON."""
    description: str = field(repr=False)
    allocated: str | None = field(default=None, repr=False)
    """The code that LLVM's allocator made, unless ra-opt allocated the function."""
    surveyed: str | None = field(default=None, repr=False)
    """What a compilation with debug information said of its source, if there was one."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what is cached."""
        return Record, tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def fingerprint(self) -> str:
        """Where two are equal, an allocation of one function is also one of the other."""
        return _digest(_tables_digest(self.tables) + self.description)

    @cached_property
    def lifted(self) -> "LiftedFunction":
        from ra_ir.llvm.plugin.translation import lift  # Merely to collect records needs no reader.

        facts = registers_of(self.triple, self.tables)
        facts.target.require_features(frozenset(self.features))
        return lift(self.name, facts, msgspec.json.decode(self.description))

    @cached_property
    def function(self) -> Function:
        """Raises `Unsupported` for one that the IR cannot express."""
        function = self.lifted.function
        if not self.recomputes:
            return function
        return replace(function, omission="; ".join(filter(None, (function.omission, _SECOND_RUN))))

    def with_survey(self, answers: Mapping[tuple[str, str], str]) -> "Record":
        """A copy that keeps what is cached, which `replace` would lose."""
        twin = object.__new__(Record)
        vars(twin).update(vars(self), surveyed=answers.get((self.source, self.name)))
        return twin

    @property
    def source_map(self) -> SourceMap | None:
        from ra_ir.llvm.plugin.source import source_map

        if self.surveyed is None:
            return None
        return source_map(
            self.lifted, msgspec.json.decode(self.description)["listing"]["body"], self.surveyed
        )

    @cached_property
    def recomputes(self) -> bool:
        """Whether LLVM's allocator computed a value again from live registers, which the IR cannot do."""
        return bool(self.allocated and msgspec.json.decode(self.allocated, type=_Allocated).second_run)

    def baseline(self, other: "Record | None" = None) -> Allocation:
        """LLVM's allocation, not checked yet: this record's, or the function's under other options."""
        other = other or self
        if other.fingerprint != self.fingerprint:
            raise Unsupported("the options changed the function before its registers were allocated")
        if other.allocated is None:
            raise Unsupported("LLVM's allocator did not finish it")
        if other.recomputes and not self.recomputes:  # The function's rows would not say that it ran twice.
            raise Unsupported("with these options, LLVM computes a value again, which is no move of ra-opt's")
        second = bytes(msgspec.json.decode(other.allocated, type=_Allocated).second_run)
        from ra_ir.llvm.readback.copy_passes import after_copy_passes

        return after_copy_passes(self.function, self.read_back(second.decode() or other.allocated, False))

    def read_back(
        self, listing: str, checked: bool, provenance: Sequence[tuple[str, bool]] = ()
    ) -> Allocation:
        from ra_ir.llvm.plugin.translation import read_back

        return read_back(self.lifted, msgspec.json.decode(listing), checked, provenance)


@lru_cache(maxsize=16)
def registers_of(triple: str, tables: str) -> TargetFacts:
    try:
        target = target_for(triple)
    except InputError as error:
        raise Unsupported(error.cause) from None
    return TargetFacts(target, distil_registers(target, msgspec.json.decode(tables)))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


_tables_digest = lru_cache(maxsize=16)(_digest)


class _Version(msgspec.Struct):
    version: int


class _File(_Version):
    tables: dict[str, str]
    records: list[Record]
    """Each has only the digest of its tables."""


def dump(records: Sequence[Record]) -> bytes:
    """Compressed JSON."""
    tables = {_tables_digest(each.tables): each.tables for each in records}
    short = [replace(each, tables=_tables_digest(each.tables)) for each in records]
    return gzip.compress(msgspec.json.encode(_File(FORMAT_VERSION, tables, short)), compresslevel=1, mtime=0)


def load(data: bytes) -> list[Record]:
    try:
        text = gzip.decompress(data)
        if (version := msgspec.json.decode(text, type=_Version).version) != FORMAT_VERSION:
            raise InputError(
                f"its functions were collected in format {version}, and only {FORMAT_VERSION} is read"
            )
        file = msgspec.json.decode(text, type=_File)
        return [replace(each, tables=file.tables[each.tables]) for each in file.records]
    except (OSError, EOFError, zlib.error, msgspec.DecodeError, KeyError) as error:
        raise InputError(f"it is damaged, or is no file of collected functions ({error})") from None
