"""One input file, taken through MIR text: its functions, and the ways back to assembly."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ra_ir.allocation import Allocation
from ra_ir.check.checker import check
from ra_ir.errors import IllegalAllocation, InputError, Unsupported
from ra_ir.formats.stored import located, read_file
from ra_ir.llvm.mir.document import MirFile, MirFunction, parse_file
from ra_ir.llvm.read.reader import LiftedFunction, read_function, size_of
from ra_ir.llvm.readback import read_allocation
from ra_ir.llvm.readback.copy_passes import after_copy_passes
from ra_ir.llvm.resume import stack_guard
from ra_ir.llvm.resume.asm_goto import with_block_addresses, with_block_numbers
from ra_ir.llvm.resume.local_block import pin_local_block
from ra_ir.llvm.resume.obstacles import find_obstacle
from ra_ir.llvm.target.facts import facts_for
from ra_ir.llvm.target.function_facts import infer_facts
from ra_ir.llvm.target.specs import target_for
from ra_ir.llvm.toolchain import tools
from ra_ir.llvm.toolchain.installation import Llvm
from ra_ir.llvm.write.text import write_function

BASELINES = ("greedy", "basic", "pbqp")
FILE_TYPES = {".s": "asm", ".o": "obj"}
OUT_OF_REGISTERS = re.compile(r"more registers than available|ran out of registers|no registers from class")


class RefusedFunction(NamedTuple):
    """A function that the IR cannot express."""

    name: str
    size: int
    reason: str


class Module:
    def __init__(
        self,
        file: str,
        text: str,
        is_mir: bool,
        triple: str,
        llvm: Llvm,
        llc_flags: Sequence[str] = (),
        warnings: Sequence[str] = (),
    ) -> None:
        self.file, self._ir, self._llc_flags = file, None if is_mir else text, tuple(llc_flags)
        self.warnings = list(warnings)
        """What the user should be told, each once. Running llc again may add more."""
        given = parse_file(text) if is_mir else None
        self.triple, self._target, self.llvm = triple, target_for(triple), llvm
        if not self._target.allocator_pass:
            raise InputError(f"{self._target.name} works only through the plugin, and not as the text of MIR")
        stop = f"-stop-before={self._target.allocator_pass}"
        self._mir = given or parse_file(self._llc("ir", text, stop).decode())
        self._lifted: dict[str, LiftedFunction] = {}
        self._obstacle: str | None = None
        """Why llc cannot take the module up again from MIR, if it cannot."""
        refusals = []
        for function in self._mir.functions:
            try:
                if obstacle := find_obstacle(function, self._mir.heading(function), self._target.name):
                    self._obstacle = f"LLVM cannot finish {function.name} from MIR: {obstacle.reason}"
                    if not obstacle.may_judge:
                        raise Unsupported(obstacle.reason)
                facts, frame = facts_for(self._target.name), self._mir.frame(function, triple)
                own = infer_facts(facts, frame)
                self._lifted[function.name] = read_function(function, facts, own)
            except Unsupported as reason:
                refusals.append(RefusedFunction(function.name, size_of(function.blocks()), str(reason)))
        self.functions = tuple(lifted.function for lifted in self._lifted.values())
        self.refusals = tuple(refusals)

    def require_resumable(self) -> None:
        """Raise `InputError` if llc would not make the right program from this module's MIR."""
        if self._obstacle:
            raise InputError(self._obstacle, self.file)
        if self._ir is None and (guarded := next(filter(stack_guard.needs_order, self._mir.functions), None)):
            reason = "MIR does not say which variables its stack protector guards; give the .c or .ll file"
            raise InputError(f"LLVM cannot finish {guarded.name} from MIR: {reason}", self.file)

    def write(self, allocations: Mapping[str, Allocation], path: str | Path) -> None:
        """Check `allocations`, and write `.mir`, `.s` or `.o`. LLVM allocates functions that have none."""
        if unknown := sorted(allocations.keys() - self._lifted.keys()):
            raise InputError(f"it has no function {unknown[0]} to allocate", self.file)
        functions = []
        for function in self._mir.functions:
            if (allocation := allocations.get(function.name)) is not None:
                check(self._lifted[function.name].function, allocation)
                function = write_function(self._lifted[function.name], allocation)
            functions.append(function)
        self._finish(MirFile(self._mir.module, tuple(functions)), Path(path))

    def write_baseline(self, name: str, path: str | Path) -> None:
        """Send one of LLVM's own allocations down the same path as `write`, so that both can be compared."""
        self._finish(self._allocated_by(name), Path(path))

    def baseline(self, name: str, flags: Sequence[str] = ()) -> dict[str, Allocation | str]:
        """The allocation that `write_baseline` writes, not checked yet, or why the IR cannot express it."""
        try:
            found = self._read_back(self._allocated_by(name, flags).functions)
        except InputError as error:
            if not OUT_OF_REGISTERS.search(error.cause):
                raise
            found = self._baseline_in_parts(name, flags, [each.mir for each in self._lifted.values()])
        return {
            name: each if isinstance(each, str) else after_copy_passes(self._lifted[name].function, each)
            for name, each in found.items()
        }

    def _baseline_in_parts(
        self, name: str, flags: Sequence[str], functions: Sequence[MirFunction]
    ) -> dict[str, Allocation | str]:
        """llc gives up on a whole module for one function, and does not name it. So halve the module."""
        try:
            names = {each.name for each in functions}
            allocated = self._allocated_by(name, flags, MirFile(self._mir.module, tuple(functions)))
            return self._read_back([each for each in allocated.functions if each.name in names])
        except InputError as error:
            if len(functions) < 2:
                return {each.name: error.cause.partition("\n")[0] for each in functions}
        first, second = functions[: len(functions) // 2], functions[len(functions) // 2 :]
        return self._baseline_in_parts(name, flags, first) | self._baseline_in_parts(name, flags, second)

    def read_allocated(self, path: str | Path) -> dict[str, Allocation | str]:
        """Each function's allocation in a MIR file, not checked yet, or why the IR cannot express it."""
        with located(str(path)):
            allocated = parse_file(read_file(path))
            if allocated.triple and target_for(allocated.triple) is not self._target:
                raise InputError(f"it is for {allocated.triple}, but {self.file} is for {self.triple}")
            return self._read_back(list(map(with_block_numbers, allocated.functions)))

    def _read_back(self, functions: Sequence[MirFunction]) -> dict[str, Allocation | str]:
        found: dict[str, Allocation | str] = {each.name: each.reason for each in self.refusals}
        for function in functions:
            if function.name in self._lifted:
                try:
                    found[function.name] = read_allocation(self._lifted[function.name], function)
                except (Unsupported, IllegalAllocation) as reason:
                    found[function.name] = str(reason)
        return found

    def _allocated_by(self, name: str, further: Sequence[str] = (), part: MirFile | None = None) -> MirFile:
        if name not in BASELINES:
            raise InputError(f"LLVM's allocators are {', '.join(BASELINES)}, not {name}")
        flags = ["-stop-after=stack-slot-coloring", f"-regalloc={name}", *further]
        if self._ir is not None and not part:  # Greedy does a little differently when it starts from MIR.
            return parse_file(self._llc("ir", self._ir, *flags).decode())
        if self._obstacle and not part:
            raise InputError(self._obstacle, self.file)
        start = f"-start-after={self._target.pass_before_allocator}"
        return parse_file(self._llc("mir", (part or self._mir).text(), start, *flags).decode())

    def _finish(self, mir: MirFile, path: Path) -> None:
        suffix = path.suffix.lower()
        if suffix not in (".mir", *FILE_TYPES):
            raise InputError("LLVM's output must be .mir, .s or .o", str(path))
        self.require_resumable()
        with located(self.file):
            functions, flags = self._with_guarded_order(mir.functions)
            functions = [with_block_addresses(pin_local_block(each)) for each in functions]
            text = MirFile(mir.module, tuple(functions)).text()
        output = text.encode()
        if suffix in FILE_TYPES:
            # llc resumes before its allocator, which finds nothing to do but resets state for later passes.
            flags += [f"-start-before={self._target.allocator_pass}", "-verify-machineinstrs"]
            output = self._llc("mir", text, *flags, f"-filetype={FILE_TYPES[suffix]}")
        elif further := [*self._llc_flags, *flags]:
            self._warn(f"to finish its MIR, llc also needs {' '.join(further)}")
        try:
            path.write_bytes(output)
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", str(path)) from None

    def _with_guarded_order(self, functions: Sequence[MirFunction]) -> tuple[list[MirFunction], list[str]]:
        """The functions with their variables as a stack protector needs them, and llc's options for that."""
        guarded = {each.name for each in functions if stack_guard.needs_order(each)}
        if not guarded or self._ir is None:
            return list(functions), []
        straight = parse_file(self._llc("ir", self._ir, "-stop-after=prologepilog").decode())
        frames = {each.name: each for each in straight.functions if each.name in guarded}
        ordered = [
            stack_guard.in_order_of(each, frames[each.name]) if each.name in frames else each
            for each in functions
        ]
        return ordered, [stack_guard.KEEP_ORDER]

    def _llc(self, language: str, text: str, *flags: str) -> bytes:
        with located(self.file):
            flags = (*self._llc_flags, *flags)
            return tools.llc(self.llvm, self._target, self.triple, language, text, *flags, warn=self._warn)

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
