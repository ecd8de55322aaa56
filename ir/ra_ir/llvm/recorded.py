"""Modules that go through the plugin: one that a build has recorded, and one that llc compiles here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ra_ir.allocation import Allocation
from ra_ir.errors import IllegalAllocation, InputError, Unsupported
from ra_ir.formats.stored import located
from ra_ir.function import Function
from ra_ir.llvm import plugin
from ra_ir.llvm.module import BASELINES, FILE_TYPES, OUT_OF_REGISTERS, RefusedFunction
from ra_ir.llvm.toolchain import tools
from ra_ir.llvm.toolchain.installation import Llvm, require_success
from ra_ir.llvm.toolchain.plugin_cache import build_plugin
from ra_ir.source_map import SourceMap


class Recording:
    """The functions that the plugin has reported, each with LLVM's allocation. It needs no LLVM."""

    def __init__(self, file: str, records: Sequence[plugin.Record]) -> None:
        self.file = file
        self.warnings: list[str] = []
        """What the user should be told, each once. Running llc again may add more."""
        self.records: dict[str, plugin.Record] = {}
        """By name. If one command compiles two functions of one name, the later also names its source."""
        for each in records:
            self.records[f"{each.name} ({each.source})" if each.name in self.records else each.name] = each
        read = [_translate(name, record) for name, record in self.records.items()]
        self.functions = tuple(each for each in read if isinstance(each, Function))
        self.refusals = tuple(each for each in read if isinstance(each, RefusedFunction))

    def baseline(self, name: str, flags: Sequence[str] = ()) -> dict[str, Allocation | str]:
        """LLVM's allocation of each function, not checked yet, or why there is none to show."""
        if flags:
            return dict.fromkeys(self.records, "a collected file has only the allocation of its own build")
        return self._each(
            lambda record: (
                record.baseline()
                if record.allocator == name
                else f"its build used LLVM's {record.allocator} allocator"
            )
        )

    def source_maps(self) -> dict[str, SourceMap]:
        """For each function that has one. A fault in it costs a function its source lines, and no more."""
        found = {}
        for function in self.functions:
            try:
                if source := self.records[function.name].source_map:
                    found[function.name] = source
            except Exception as bug:
                self.warnings.append(_bug(f"find the source lines of {function.name}", bug))
        return found

    def _each(self, read_back: Callable[[plugin.Record], Allocation | str]) -> dict[str, Allocation | str]:
        found: dict[str, Allocation | str] = {each.name: each.reason for each in self.refusals}
        for function in self.functions:
            try:
                found[function.name] = read_back(self.records[function.name])
            except (Unsupported, IllegalAllocation) as reason:
                found[function.name] = str(reason)
            except Exception as bug:
                found[function.name] = _bug("read LLVM's allocation back", bug)
        return found


class PluginModule(Recording):
    """LLVM IR, which llc compiles once to be read, once for each further baseline, and once to be written."""

    def __init__(
        self, file: str, ir: str, triple: str, llvm: Llvm, llc_flags: Sequence[str], warnings: Sequence[str]
    ) -> None:
        self.file, self.triple, self.llvm, self.ir = file, triple, llvm, ir
        self._llc_flags, self.llc_options = llc_flags, [*tools.llc_options(triple), *llc_flags]
        self._command = [llvm.tool("llc"), f"-load={build_plugin(llvm)}", *self.llc_options]
        self._command += ["-x", "ir", "-o", "-"]
        self.warnings = earlier = list(warnings)
        super().__init__(file, self._record([_choosing("greedy")]))
        self.warnings = earlier

    def baseline(self, name: str, flags: Sequence[str] = ()) -> dict[str, Allocation | str]:
        if name == "greedy" and not flags:
            return self._each(plugin.Record.baseline)
        others = {each.name: each for each in self._record([_choosing(name), *flags])}
        return self._each(
            lambda record: (
                record.baseline(others[record.name])
                if record.name in others
                else "with these options, LLVM does not allocate it where the plugin can see"
            )
        )

    def survey(self, ir: str | None = None) -> None:
        """Learn source lines from the module's debug information, or from that of `ir`, which is its twin."""
        if "!DISubprogram" in (ir := ir or self.ir):
            answers = plugin.survey([*self._command, plugin.SURVEY_OPTION, "-filetype=null"], ir.encode())
            for name, each in self.records.items():
                self.records[name] = each.with_survey(answers)

    def with_ir(self, ir: str) -> "PluginModule":
        """Other IR, compiled in the same way."""
        return PluginModule(self.file, ir, self.triple, self.llvm, self._llc_flags, ())

    def extracted(self, name: str) -> str:
        """The IR of one function and what it refers to, without debug information."""
        alone = self.llvm.run("llvm-extract", [f"--func={name}", "-"], self.ir.encode())
        return self.llvm.run("opt", ["-S", "-strip-debug", "-"], alone).decode(errors="replace")

    def require_resumable(self) -> None:
        """Nothing stands in the way: llc never stops half way, as it does for MIR text."""

    def read_allocated(self, path: str | Path) -> dict[str, Allocation | str]:
        raise InputError("allocated MIR can be held only against input that went through MIR", str(path))

    def write(self, allocations: Mapping[str, Allocation], path: str | Path) -> None:
        """Check `allocations`, and write `.s` or `.o`. LLVM allocates the functions that have none."""
        if unknown := sorted(allocations.keys() - {each.name for each in self.functions}):
            raise InputError(f"it has no function {unknown[0]} to allocate", self.file)
        done = plugin.run(
            [*self._command, *_writing(path)], lambda each: allocations.get(each.name), self.ir.encode()
        )
        self._require_success(done)
        for name, record in self.records.items():
            if name in allocations and record.fingerprint not in done.applied:
                reason = done.failures.get(record.fingerprint, "llc made another function the second time")
                raise Unsupported(f"{self.file}: the allocation of {name} could not be applied: {reason}")
        Path(path).write_bytes(done.process.stdout)

    def write_baseline(self, name: str, path: str | Path) -> None:
        done = plugin.run([*self._command, _choosing(name), *_writing(path)], stdin=self.ir.encode())
        self._require_success(done)
        Path(path).write_bytes(done.process.stdout)

    def _record(self, flags: Sequence[str]) -> list[plugin.Record]:
        done = plugin.run([*self._command, *flags, "-filetype=null"], stdin=self.ir.encode())
        errors = [
            each for each in done.process.stderr.decode(errors="replace").splitlines() if "error:" in each
        ]
        # llc goes on after such an error, and the other functions can be judged.
        if not errors or not all(map(OUT_OF_REGISTERS.search, errors)):
            self._require_success(done)
        return done.records

    def _require_success(self, done: plugin.Compilation) -> None:
        with located(self.file):
            try:
                require_success("llc", done.process.returncode, done.process.stderr, self._warn)
            except InputError as error:
                raise tools.explained(error, self.llvm, self.ir) from None

    def _warn(self, said: str) -> None:
        if (warning := f"llc says:\n{said}") not in self.warnings:
            self.warnings.append(warning)


def _bug(task: str, bug: Exception) -> str:
    return f"ra-opt failed to {task}, which is a bug: {type(bug).__name__}: {bug}"


def _translate(name: str, record: plugin.Record) -> Function | RefusedFunction:
    """One function, whatever is wrong with it, must not cost a project the others."""
    try:
        return record.function if name == record.name else replace(record.function, name=name)
    except (Unsupported, InputError) as reason:
        return RefusedFunction(name, record.size, str(reason))
    except Exception as bug:
        return RefusedFunction(name, record.size, _bug("read it", bug))


def _choosing(allocator: str) -> str:
    if allocator not in BASELINES:
        raise InputError(f"LLVM's allocators are {', '.join(BASELINES)}, not {allocator}")
    return f"-regalloc={allocator}"


def _writing(path: str | Path) -> list[str]:
    if (suffix := Path(path).suffix.lower()) not in FILE_TYPES:
        raise InputError("through the plugin, LLVM's output must be .s or .o", str(path))
    return ["-verify-machineinstrs", f"-filetype={FILE_TYPES[suffix]}"]
