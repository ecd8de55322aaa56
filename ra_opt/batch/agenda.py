"""What a batch still has to do: whatever is missing or changed and, given more room, whatever is unproved.

A stored row is kept, or is improved on, or is set aside before anything takes its place.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ra_heuristic import ALLOCATORS
from ra_ir.errors import InputError, RaError
from ra_ir.formats.matching import match_allocation
from ra_ir.formats.stored import Stored
from ra_ir.function import Function
from ra_ir.result import Result, Space, Status
from ra_opt.batch.fingerprints import Inputs
from ra_opt.batch.renames import find_renames, is_gone
from ra_opt.batch.reuse import Reusable
from ra_opt.batch.store import Key, Record, Store, digest, source_digest
from ra_opt.driver.job import Given, Job, name_of
from ra_opt.driver.planning import plan
from ra_opt.driver.source import Content, Source
from ra_opt.options import OPTIMAL, Choice, Options, Z3Check
from ra_opt.smt import Verdict
from ra_reports.causes import explained

DECISIVE_OPTIONS = "objective", "model", "seed", "deterministic"
"""Results that differ in one of these answer another question, or could not be repeated."""

CHANGED = "the function has changed, or its file no longer has it"
RENAMED = "the file was renamed, and the new one lacks the function or has results of its own"
OTHER_VERSION = "another version of ra-opt or of a solver made them, so their bounds are proved again"
OTHER_BASELINE = "llc now gives another allocation"
OTHER_GIVEN = "`check` was given another allocation under the same name"


class Agenda:
    def __init__(
        self,
        store: Store,
        allocators: Sequence[str],
        options: Options,
        choice: Choice,
        tell: Callable[[str], None],
    ) -> None:
        self.store, self.options, self.choice, self.tell = store, options, choice, tell
        self.allocators = list(dict.fromkeys(allocators))
        self.keys: list[Key] = []
        """Every function that was asked for, done or not, in input order."""
        self.jobs: dict[Job, dict[Key, str | None]] = {}
        """What is left. One job serves all equal functions: each one's key, with the name of its file."""
        self._inputs = Inputs(store, {})
        self._identities: dict[Key, str] = {}
        self._files: dict[str, str | None] = {}
        """For each file's absolute path, its name as the user gave it."""
        self._reusable = Reusable(store.folder)

    def baselines(self) -> list[str]:
        """The allocators for which llc runs as the inputs are read. Another version's rows are all redone."""
        old = (each for each in self.store.records.values() if not each.is_of_this_version)
        wanted = {*self.allocators, *(row.allocator for each in old for row in each.results)}
        return sorted(wanted)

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
        self.store.save(key, "", None, [row], {})
        self.keys.append(key)

    def add_sources(self, read: Mapping[Path, Source]) -> None:
        """Call it once, with every file that could be read."""
        store, sources = self.store, {str(path.resolve()): source for path, source in read.items()}
        contents = {(file, each.name): each for file, source in sources.items() for each in source.contents}
        self._inputs = Inputs(store, contents)
        self._files = {file: source.file for file, source in sources.items()}
        self._identities = {
            (file, name): each for file in sources for name, each in sources[file].identities.items()
        }
        for key in [key for key in store.records if not key[1] and key not in self.keys]:
            if key[0] in sources or is_gone(key[0]):
                store.remove(key)  # It only says that the file could not be read.
        self._follow_renames(sources)
        planned = {
            (file, job.problem.name): job
            for file, source in sources.items()
            for job in plan(source, self.allocators, self.options, self.choice)
        }
        self._set_aside_what_is_outdated(planned, sources)
        self.keys += planned
        self._copy_from_equal_functions(planned)
        shared: dict[str, Job] = {}
        for key, job in planned.items():
            if record := store.records.get(key):
                if record.is_of_this_version:
                    job = self._what_is_left(job, record)
                else:
                    job = self._renewal(job, record, sources[key[0]])
            if job.allocators:
                self.jobs.setdefault(shared.setdefault(self._question(key, job), job), {})[key] = job.file
                continue
            self._follow_source(key)
            if key in self._identities and self._identities[key] not in self._reusable:
                self._reusable.keep(self._identities[key], self._load(key))
        if gone := sorted({file for file, _ in store.records.keys() - set(self.keys) if is_gone(file)}):
            self.tell(f"the folder also keeps the results of files that are gone: {_some_of(gone)}")

    def save(self, job: Job, results: Sequence[Result]) -> None:
        places, digests = {name: place for place, name in enumerate(self.allocators)}, _baseline_digests(job)
        rows = sorted(results, key=lambda each: places.get(each.allocator, -1))
        if identity := self._identities.get(next(iter(self.jobs[job]))):
            self._reusable.keep(identity, rows)
        for place, (key, file) in enumerate(self.jobs[job].items()):
            record = self.store.records.get(key)
            baselines = {**(record.baselines if record else {}), **digests}
            self._save(key, self._copies(rows, file, key) if place else rows, baselines)

    def asked_for(self, key: Key) -> tuple[Content, list[Result]]:
        """A function with the stored rows of the allocators that were named, and their allocations."""
        content, stored = self._inputs.contents[key], self._load(key)
        rows = [
            replace(row, file=self._files[key[0]])
            for name in self.allocators
            for row in stored
            if row.allocator == name
        ]
        if len(searches := [row for row in rows if row.allocator == OPTIMAL]) > 1:
            rows = [row for row in rows if row not in searches or row.space is self.options.space]
        is_part = len(rows) < len(stored)
        return content, explained(content, rows) if is_part and isinstance(content, Function) else rows

    def _save(self, key: Key, rows: Sequence[Result], baselines: Mapping[str, str]) -> None:
        content = self._inputs.contents[key]
        function = content if isinstance(content, Function) else None
        self.store.save(key, self._inputs.fingerprints[key], function, rows, baselines)

    def _copies(self, rows: Sequence[Result], file: str | None, key: Key) -> list[Result]:
        """An equal function's rows, with this one's names and source lines."""
        content = self._inputs.contents[key]
        copies = [replace(each, file=file, function=key[1], seconds=0.0) for each in rows]
        return explained(content, copies) if isinstance(content, Function) else copies

    def _follow_source(self, key: Key) -> None:
        """An unchanged function may stand on other lines than when it was stored."""
        function, record = self._inputs.contents[key], self.store.records.get(key)
        if record and isinstance(function, Function) and source_digest(function) not in (None, record.source):
            self._save(key, explained(function, self._load(key)), record.baselines)

    def _copy_from_equal_functions(self, planned: Mapping[Key, Job]) -> None:
        """A function that is new in one file, such as an inline one, may have been done for another."""
        records = self.store.records
        keys = [key for key in planned if isinstance(self._inputs.contents[key], Function)]
        done = {
            self._identity(key): key for key in keys if key in records and records[key].is_of_this_version
        }
        for key in keys:
            twin = done.get(self._identity(key))
            if twin and key not in records and not _changed_baselines(planned[key], records[twin]):
                self._save(
                    key, self._copies(self._load(twin), planned[key].file, key), records[twin].baselines
                )

    def _identity(self, key: Key) -> str:
        """Where this is equal, an allocation of one function is one of the other."""
        return self._identities.get(key) or self._inputs.fingerprints[key]

    def _question(self, key: Key, job: Job) -> str:
        """Jobs that agree in this have the same function, the same work to do, and the same to start from."""
        known = [[(row.allocator, row.space, row.cost) for row in rows] for rows in (job.earlier, job.kept)]
        work = [name_of(each) for each in job.allocators], job.spaces, _baseline_digests(job)
        return digest([self._identity(key), work, known])

    def _follow_renames(self, sources: Mapping[str, Source]) -> None:
        renames = find_renames(self._inputs)
        self._set_aside(renames.leftovers, RENAMED)
        displaced = [key for key in renames.moves.values() if key in self.store.records]
        # Where two files have swapped names, each record moves from its copy.
        copies = self._set_aside(displaced, CHANGED)
        for old, new in renames.moves.items():
            origin = copies if copies and old in copies.records else self.store
            self.store.adopt(origin, old, new, sources[new[0]].file)
            if origin is self.store:
                self.store.remove(old)
        if files := sorted({file for file, _ in renames.moves}):
            self.tell(f"stored results now go by the new name of {_some_of(files)}")

    def _set_aside_what_is_outdated(self, planned: Mapping[Key, Job], files: Collection[str]) -> None:
        by_reason: dict[str, list[Key]] = defaultdict(list)
        for key, record in self.store.records.items():
            if key[0] in files and (reason := self._why_outdated(record, planned.get(key))):
                by_reason[reason].append(key)
        for reason, keys in by_reason.items():
            self._set_aside(keys, reason, still_needed=reason in (OTHER_VERSION, OTHER_BASELINE, OTHER_GIVEN))

    def _why_outdated(self, record: Record, job: Job | None) -> str | None:
        if job is None:
            return None if self._inputs.matches(record, record.key) else CHANGED
        then = record.results[0].options
        if changed := [name for name in DECISIVE_OPTIONS if then[name] != getattr(job.options, name)]:
            return f"they were made with another --{changed[0]}"
        if not record.is_of_this_version:
            return OTHER_VERSION  # Even if the function reads the same: a reader may have been repaired.
        if not self._inputs.matches(record, record.key):
            return CHANGED
        others = _changed_baselines(job, record)
        rows = (row for row in record.results if row.allocator in others)
        if any(row.allocator != OPTIMAL and not row.is_baseline for row in rows):
            return OTHER_GIVEN
        return OTHER_BASELINE if others else None

    def _set_aside(self, keys: Sequence[Key], reason: str, still_needed: bool = False) -> Store | None:
        if not keys:
            return None
        copies = self.store.copy_aside(keys)
        count = f"{len(keys)} function{'s' * (len(keys) > 1)}"
        self.tell(f"the stored results of {count} are set aside in {copies.folder}: {reason}")
        for key in () if still_needed else keys:
            self.store.remove(key)
        return copies

    def _what_is_left(self, job: Job, record: Record) -> Job:
        """The job without the allocators whose rows stand. Rows that were not asked for always do."""
        spaces, changed = [*job.searched_spaces(), None], _changed_baselines(job, record)
        spaces += [Space.GRAPH] if job.prefers_a_proof else []

        def is_asked(row: Result) -> bool:
            return row.allocator in self.allocators and (row.allocator != OPTIMAL or row.space in spaces)

        def is_due(row: Result) -> bool:
            return is_asked(row) and (row.allocator in changed or self._may_improve(row))

        done = {row.allocator for row in record.results if is_asked(row) and not is_due(row)}
        job = replace(job, allocators=tuple(each for each in job.allocators if name_of(each) not in done))
        if not job.allocators:
            return job
        rows = self._load(record.key)
        kept = tuple(row for row in rows if not is_due(row))
        return replace(job, earlier=tuple(filter(is_due, rows)), kept=kept)

    def _may_improve(self, row: Result) -> bool:
        then, now, checks = row.options, self.options, list(Z3Check)
        if row.status is Status.ERROR or checks.index(now.z3) > checks.index(then["z3"]):
            return True
        unproved = row.allocator == OPTIMAL and row.status in (Status.FEASIBLE, Status.TIMEOUT)
        more_room = now.time_limit > then["time_limit"] or now.memory_limit > then["memory_limit"]
        return more_room and (unproved or row.z3 == Verdict.UNKNOWN)

    def _renewal(self, job: Job, record: Record, source: Source) -> Job:
        """The job with every allocator and space that the record has. Searches start from its allocations."""
        searches = tuple(row for row in self._load(record.key) if row.allocator == OPTIMAL)
        spaces = [row.space for row in searches if row.space]
        spaces += job.searched_spaces() if OPTIMAL in self.allocators else ()
        spaces = [] if job.prefers_a_proof and len(searches) < 2 else spaces
        # A baseline of the user's runs only when it is asked for, as its options are not read from a record.
        # Nor is an allocation that `check` was given.
        stored = (row.allocator for row in record.results if _can_be_run(row))
        allocators = dict.fromkeys([*stored, *self.allocators])
        alone = replace(source, contents=(self._inputs.contents[record.key],))
        [job] = plan(alone, list(allocators), self.options)
        return replace(job, earlier=searches, spaces=tuple(dict.fromkeys(spaces)))

    def _load(self, key: Key) -> list[Result]:
        """The stored rows, with their allocations in terms of the function as it has now been read."""
        record = self.store.records[key]
        is_same = record.is_of_this_version and record.fingerprint == self._inputs.fingerprints[key]
        if is_same and (found := self.store.load_quickly(key)):
            return found
        (stored, rows), function = self.store.load(key), self._inputs.contents[key]

        def translated(row: Result) -> Result:
            if stored is None or row.allocation is None or stored == function:
                return row
            if isinstance(function, Function):
                with suppress(InputError):
                    matched = match_allocation(function, Stored(stored, row.allocation))
                    return replace(row, allocation=matched.allocation)
            return replace(row, allocation=None)

        return list(map(translated, rows))


def _can_be_run(row: Result) -> bool:
    return "baseline" not in row.options and (row.is_baseline or row.allocator in (OPTIMAL, *ALLOCATORS))


def _baseline_digests(job: Job) -> dict[str, str]:
    """llc is known by what it does, which its version does not tell: it may be patched, or wrapped.

    A search depends on llc too, for its start.
    """
    given = {each.name: each for each in job.allocators if isinstance(each, Given)}
    if job.greedy and OPTIMAL in job.allocators:
        given[OPTIMAL] = job.greedy
    return {
        name: digest(repr(each.solution) + " ".join(each.llvm_flags or ())) for name, each in given.items()
    }


def _changed_baselines(job: Job, record: Record) -> set[str]:
    return {name for name, now in _baseline_digests(job).items() if record.baselines.get(name, now) != now}


def _some_of(files: Sequence[str]) -> str:
    return files[0] if len(files) == 1 else f"{files[0]} and {len(files) - 1} more"
