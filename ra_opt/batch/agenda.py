"""What a batch still has to do: whatever is missing or changed and, given more room, whatever is unproved."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ra_ir.errors import RaError
from ra_ir.formats.json_form import write_json
from ra_ir.formats.stored import Stored
from ra_ir.function import Function
from ra_ir.result import Result, Status
from ra_opt.batch.store import Key, Store, digest
from ra_opt.inputs import Content, Source
from ra_opt.job import Job
from ra_opt.options import OPTIMAL, Choice, Options
from ra_opt.pipeline import versions
from ra_opt.planning import plan
from ra_opt.smt import Verdict


class Agenda:
    def __init__(self, store: Store, allocators: Sequence[str], options: Options, choice: Choice) -> None:
        self.store, self.allocators, self.options, self.choice = store, allocators, options, choice
        self.keys: list[Key] = []
        """Every function that was asked for, done or not, in input order."""
        self.jobs: dict[Job, tuple[Key, str, Function | None]] = {}
        """What is left, each with what `Store.save` needs beside its results."""

    def add(self, source: Source, path: Path) -> None:
        file = str(path.resolve())
        present = {each.name: each for each in source.contents}
        for key in [key for key in self.store.records if key[0] == file and key[1] not in present]:
            self.store.remove(key)
        chosen = [each for each in source.contents if self.choice.takes(each.name, each.size)]
        marks = {each.name: self._fingerprint(each) for each in chosen}
        undone = {name for name, mark in marks.items() if not self._is_done((file, name), mark)}
        for job in plan(source, self.allocators, self.options, Choice(names=undone)) if undone else ():
            name = job.problem.name
            key, content = (file, name), present[name]
            if key in self.store.records and self.store.records[key].fingerprint == marks[name]:
                job = replace(job, earlier=self.store.load(key)[1])
            self.jobs[job] = key, marks[name], content if isinstance(content, Function) else None
        self.keys += [(file, name) for name in marks]

    def add_bad_file(self, path: Path, error: RaError) -> None:
        """Its row names no function. Older records of the file stay, as the trouble may pass."""
        key = str(path.resolve()), ""
        row = Result(
            file=str(path),
            function="",
            instructions=0,
            allocator=self.allocators[-1],
            space=None,
            objective=self.options.objective,
            status=Status.ERROR,
            reason=str(error),
        )
        self.store.save(key, "", None, [row])
        self.keys.append(key)

    def _fingerprint(self, content: Content) -> str:
        text = write_json([Stored(content)]) if isinstance(content, Function) else repr(content)
        options = self.options
        return digest(
            [text, options.objective, options.model, options.seed, options.deterministic, versions()]
        )

    def _is_done(self, key: Key, fingerprint: str) -> bool:
        record = self.store.records.get(key)
        if record is None or record.fingerprint != fingerprint:
            return False
        same_allocators = {each.allocator for each in record.results} == set(self.allocators)
        return same_allocators and all(map(self._stands, record.results))

    def _stands(self, result: Result) -> bool:
        then, now = result.options, self.options
        if result.status is Status.ERROR or (then["space"], then["z3"]) != (now.space, now.z3):
            return False
        unproved = result.allocator == OPTIMAL and result.status in (Status.FEASIBLE, Status.TIMEOUT)
        more_room = now.time_limit > then["time_limit"] or now.memory_limit > then["memory_limit"]
        return not (more_room and (unproved or result.z3 == Verdict.UNKNOWN))
