"""Whether a record is of a given function, whichever version of ra-opt stored it."""

from collections.abc import Mapping
from dataclasses import replace

from ra_ir.cost import Objective
from ra_ir.formats.json_form import write_json
from ra_ir.formats.stored import Stored
from ra_ir.function import Function
from ra_opt.batch.store import Key, Record, Store, digest
from ra_opt.driver.graph_problem import GraphProblem
from ra_opt.driver.source import Content


def fingerprint(content: Content) -> str:
    """A graph is named after its file, so its name does not count."""
    if isinstance(content, Function):
        return digest(write_json([Stored(content)]))
    return digest(repr(content.file if isinstance(content, GraphProblem) else content))


class Inputs:
    """The functions and graphs that a batch has read."""

    def __init__(self, store: Store, contents: Mapping[Key, Content]) -> None:
        self.store, self.contents = store, contents
        self.fingerprints = {key: fingerprint(each) for key, each in contents.items()}
        self._retaken: dict[tuple[Key, int], str | None] = {}

    def matches(self, record: Record, key: Key) -> bool:
        """Whether `record` is of the function that is now at `key`."""
        if key not in self.contents:
            return False
        if record.fingerprint == self.fingerprints[key]:
            return True
        if record.is_of_this_version:
            return False
        if isinstance(content := self.contents[key], Function):
            return self._retake(record) == self.fingerprints[key]
        return _matches_version_1(record, content)

    def _retake(self, record: Record) -> str | None:
        """Another version may take fingerprints in another way, but the record holds the function itself."""
        which = record.key, record.serial
        if which not in self._retaken:
            function, _ = self.store.load(record.key)
            self._retaken[which] = fingerprint(function) if function else None
        return self._retaken[which]


def _matches_version_1(record: Record, content: Content) -> bool:
    """There the fingerprint covers options and versions too. A graph's rows may name another objective."""
    row = record.results[0]
    text = repr(replace(content, name=row.function))
    rest = [*(row.options[name] for name in ("model", "seed", "deterministic")), row.versions]
    return any(record.fingerprint == digest([text, objective, *rest]) for objective in Objective)
