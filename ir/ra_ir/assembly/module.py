"""A file of assembly: its functions, and the way from their allocations to the same file with registers."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ra_ir.allocation import Allocation
from ra_ir.assembly.dialects import dialect_for
from ra_ir.assembly.read.reader import Reading, read_routine
from ra_ir.assembly.read.routines import Program, Routine
from ra_ir.assembly.source.assembler import Assembler
from ra_ir.assembly.source.decoding import Decoded, decode
from ra_ir.assembly.source.expansion import Listing, make_listing, preprocess
from ra_ir.assembly.source.statements import Statement, changed
from ra_ir.assembly.write.readback import Match, read_back
from ra_ir.assembly.write.writer import edit_changes
from ra_ir.check.checker import check
from ra_ir.errors import IllegalAllocation, InputError, Unsupported
from ra_ir.formats.stored import located, read_file
from ra_ir.llvm.toolchain.installation import VERSIONS, Llvm, installed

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
            self.listing = self._listing(path)
            self.program = Program(self.assembler.dialect, self.listing.statements)
            self.readings: dict[str, Reading] = {}
            self.refusals: list[tuple[str, int, str]] = []
            """The name and size of each routine that cannot be read, and the line and cause."""
            self._read(
                [each for each in self.program.routines if any(map(self.program.has_names, each.statements))]
            )

    def _listing(self, path: Path) -> Listing:
        if path.suffix == ".S":
            return make_listing(self.assembler, *preprocess(self.assembler, path, self.cflags))
        return make_listing(self.assembler, read_file(path))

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

    def allocated_text(self, allocations: Mapping[str, Allocation]) -> str:
        """The file with these allocations in it, once that has been read back and checked."""
        changes = []
        for name, reading in self.readings.items():
            try:
                changes += edit_changes(self.program, self.listing.text, reading, allocations[name])
            except Unsupported as refusal:
                raise Unsupported(f"{self.file}: {name}: {refusal}") from None
        text = changed(self.listing.text, changes)
        name = ""
        try:
            for name, found in self._read_back(make_listing(self.assembler, text)).items():
                if isinstance(found, InputError):
                    raise found
                check(self.readings[name].function, found)
        except (InputError, IllegalAllocation) as fault:
            cause = fault.cause if isinstance(fault, InputError) else fault
            place = ": ".join(filter(None, (self.file, name)))
            raise Unsupported(f"{place}: the allocated code fails its check: {cause}") from None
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
