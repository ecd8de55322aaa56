"""A file of assembly: its functions, and the way from their allocations to the same file with registers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ra_ir.allocation import Allocation
from ra_ir.assembly.dialects import dialect_for
from ra_ir.assembly.read.reader import Reading, read_routine
from ra_ir.assembly.read.routines import Program, Routine
from ra_ir.assembly.source.assembler import Assembler
from ra_ir.assembly.source.decoding import Decoded, decode
from ra_ir.assembly.source.expansion import Listing, changed_places, make_listing, preprocess
from ra_ir.assembly.source.statements import Statement, changed
from ra_ir.assembly.write.readback import Match, read_back
from ra_ir.assembly.write.writer import edit_changes
from ra_ir.check.checker import check
from ra_ir.cost import written_units
from ra_ir.errors import IllegalAllocation, InputError, Unsupported
from ra_ir.formats.stored import located, read_file
from ra_ir.function import Function
from ra_ir.llvm.toolchain.installation import VERSIONS, Llvm, installed
from ra_ir.machine import EditKind
from ra_ir.source_map import Position, SourceFile, SourceMap, md5_of

_NUMERIC = re.compile(r"(?<![\w.<])([0-9])([0-9]*[bfBF])(?![\w.])")


class AssemblyFile:
    """A routine with no symbolic register is not read, and stays as it is."""

    def __init__(
        self, path: Path, triple: str | None, cflags: Sequence[str] = (), llvm: Llvm | None = None
    ) -> None:
        self.file, self.cflags = str(path), cflags
        with located(self.file):
            if triple is None:
                raise InputError("assembly needs --target, such as --target aarch64-linux-gnu")
            usable = [each for each in installed("llvm-mc") if each.version in (VERSIONS[0], VERSIONS[-1])]
            folders = path.parent, Path(), *map(Path, re.findall(r"(?:^|\0)-I\0?([^\0]+)", "\0".join(cflags)))
            llvm = llvm or next(iter(usable), Llvm(VERSIONS[0]))
            self.assembler = Assembler(llvm, triple, dialect_for(triple), folders)
            self.listing = self._listing(path, needs_names=True)
            self._source = SourceFile(self.file, str(Path.cwd()), md5_of(path.read_bytes()))
            self.program = Program(self.assembler.dialect, self.listing.statements)
            self.readings: dict[str, Reading] = {}
            self.refusals: list[tuple[str, int, str]] = []
            """The name and size of each routine that cannot be read, and the line and cause."""
            self._read(
                [each for each in self.program.routines if any(map(self.program.has_names, each.statements))]
            )

    def _listing(self, path: Path, needs_names: bool = False) -> Listing:
        text, places = (
            preprocess(self.assembler, path, self.cflags) if path.suffix == ".S" else (read_file(path), None)
        )
        if needs_names and not re.search(r"<[^<>\s]+>|(?i:\.include)", text):
            return Listing(text, [])  # Such as a compiler's output, in a folder of inputs.
        return make_listing(self.assembler, text, places)

    def _decode(self, program: Program, texts: Mapping[Statement, str]) -> dict[Statement, Decoded]:
        """The assembler never sees the labels, so a reference such as `1b` becomes a symbol, equally long."""
        renamed = {each: _NUMERIC.sub(lambda at: "_" + at[2], texts[each]) for each in texts}
        return decode(self.assembler, program.statements, renamed)

    def _read(self, routines: list[Routine]) -> None:
        decoded = self._decode(
            self.program, {each: each.text for one in routines for each in one.instructions}
        )
        names = set()
        for routine in routines:
            if routine.name in names:
                raise routine.statements[0].fault(f"there are two routines named {routine.name}")
            names.add(routine.name)
            try:
                with located(line=routine.statements[0].line):
                    self.readings[routine.name] = read_routine(self.assembler, self.program, routine, decoded)
            except Unsupported as refusal:
                self.refusals.append((routine.name, len(routine.instructions), str(refusal)))

    def function(self, name: str) -> Function:
        """With the lines and the names that reports show."""
        reading, dialect = self.readings[name], self.assembler.dialect
        function = reading.function
        lines = tuple(
            tuple((Position(0, each.line or 1),) for each in block.instructions) for block in function.blocks
        )
        variables = {each.name: reading.name_of(each) for each in function.values}
        for name in map(dialect.spell, reading.passed_through):
            copied = variables.get(name, name)
            variables[name] = f"{name} ({f'{copied}, and ' * (copied != name)}a possible result)"
        return replace(function, source=SourceMap((self._source,), lines[0][0][0], lines, variables))

    def advice(self, allocations: Mapping[str, Allocation]) -> Iterator[str]:
        """Where a function pays for registers while others hold arguments that it may not need to return."""
        dialect = self.assembler.dialect
        for name, reading in self.readings.items():
            bank_of, allocation = dialect.machine.bank_of, allocations[name]
            paid = {each.register[0] for each in allocation.edits() if each.kind is EditKind.SPILL}
            paid |= written_units(reading.function, allocation) & reading.preserved
            if kept := [each for each in reading.passed_through if bank_of[each] in map(bank_of.get, paid)]:
                yield (
                    f"{name} keeps {', '.join(map(dialect.spell, kept))} to its end, as possible results; "
                    f"to free them, list its results, as in `{dialect.comment} ra-opt: returns none`"
                )

    def allocated_text(self, allocations: Mapping[str, Allocation]) -> str:
        """The file with these allocations in it, once that has been read back and checked."""
        changes = []
        for name, reading in self.readings.items():
            try:
                changes += edit_changes(self.program, self.listing.text, reading, allocations[name])
            except Unsupported as refusal:
                raise Unsupported(f"{self.file}: {name}: {refusal}") from None
        if not changes:
            return self.listing.text
        text, name = changed(self.listing.text, changes), ""
        try:
            written = make_listing(self.assembler, text, changed_places(self.listing, changes))
            for name, found in self._read_back(written).items():
                if isinstance(found, InputError):
                    raise found
                check(self.readings[name].function, found)
        except (InputError, IllegalAllocation) as fault:
            line = fault.line if isinstance(fault, InputError) else None
            lines = {each.line: key for key, at in self.readings.items() for each in at.routine.statements}
            place = ": ".join(filter(None, (self.file, name or lines.get(line or 0))))
            raise Unsupported(f"{place}: the allocated code fails its check: {fault}") from None
        return text

    def read_allocated(self, path: Path) -> dict[str, Allocation | str]:
        """Each function's allocation in another file, unchecked, or why that is not the same program."""
        with located(str(path)):
            found = self._read_back(self._listing(path))
        return {
            name: str(InputError(each.cause, str(path), each.line)) if isinstance(each, InputError) else each
            for name, each in found.items()
        }

    def _read_back(self, listing: Listing) -> dict[str, Allocation | InputError]:
        theirs = Program(self.assembler.dialect, listing.statements)
        if named := next(filter(theirs.has_names, listing.statements), None):
            raise named.fault(f"{named.quoted()} still has a symbolic register")
        routines = [each for each in theirs.routines if each.name in self.readings]
        decoded = self._decode(theirs, {each: each.text for one in routines for each in one.instructions})
        found: dict[str, Allocation | InputError] = {
            name: InputError(f"it has no {name}") for name in self.readings
        }
        matches: dict[Statement, tuple[str, Match]] = {}
        for routine in routines:
            try:
                result = read_back(self.program, self.readings[routine.name], theirs, routine, decoded)
            except InputError as difference:
                found[routine.name] = difference
                continue
            found[routine.name] = result.allocation
            matches |= {statement: (routine.name, each) for statement, each in result.matches.items()}
        try:
            expected = self._decode(self.program, {each: match.text for each, (_, match) in matches.items()})
        except InputError as error:
            raise InputError(
                f"its registers do not fit line {error.line} of the input: {error.cause}"
            ) from None
        for statement, (name, match) in matches.items():
            one, other = (
                text if match.is_exact else text.rpartition(" ")[0]
                for text in (expected[statement].text, match.found.text)
            )
            if one != other:
                place = match.found.statement
                found[name] = place.fault(
                    f"{place.quoted()} is not the input's {statement.quoted()}, at line {statement.line}"
                )
        return found
