"""From a file to a module: which LLVM serves it, and whether through the plugin or through MIR text."""

import platform
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ra_ir import limits
from ra_ir.errors import InputError
from ra_ir.formats.stored import located, read_file
from ra_ir.llvm import plugin
from ra_ir.llvm.mir.document import LLVM_VERSION, find_triple, parse_file
from ra_ir.llvm.module import Module
from ra_ir.llvm.recorded import PluginModule, Recording
from ra_ir.llvm.target.specs import target_for
from ra_ir.llvm.toolchain import tools
from ra_ir.llvm.toolchain.installation import Llvm
from ra_ir.llvm.toolchain.plugin_cache import NoHeaders, build_plugin


class _Input(NamedTuple):
    """IR or MIR, with all that llc needs to know of it."""

    text: str
    triple: str
    llvm: Llvm
    llc_flags: list[str]
    warnings: list[str]


def open_module(
    path: str | Path,
    target: str | None = None,
    cflags: Sequence[str] = (),
    language: str | None = None,
    llvm: Llvm | None = None,
) -> Module:
    """Read a `.mir`, `.ll`, `.bc`, `.c` or `.cpp` file through MIR text. Only the first needs no LLVM.

    `target` is a triple, for input that names none. `language` stands in for the suffix.
    """
    language, llvm = language or Path(path).suffix.lower().removeprefix("."), llvm or Llvm(LLVM_VERSION)
    with located(str(path)):
        if llvm.version != LLVM_VERSION:
            raise InputError(f"MIR text is read and written only for LLVM {LLVM_VERSION}, not for {llvm}")
        return _through_mir(str(path), _read(Path(path), language, target, cflags, llvm), language == "mir")


def open_with_plugin(
    path: str | Path, target: str | None, cflags: Sequence[str], language: str, llvm: Llvm | None
) -> PluginModule | Module:
    """Read a `.ll`, `.bc`, `.c` or `.cpp` file. Where the plugin cannot be had, MIR text may still serve."""
    with located(str(path)):
        given = _read(Path(path), language, target, cflags, llvm)
        given.llvm.tool("llc")
        try:
            build_plugin(given.llvm)
        except InputError as error:
            if given.llvm.version != LLVM_VERSION or not target_for(given.triple).allocator_pass:
                raise
            if not isinstance(error, NoHeaders):
                given.warnings.append(f"it goes through MIR text, for lack of the plugin: {error}")
            return _through_mir(str(path), given)
        return PluginModule(str(path), *given)


def add_source_lines(module: PluginModule, cflags: Sequence[str], language: str) -> None:
    """C and C++ are compiled once more, with debug information. IR has its own, or none."""
    if language not in tools.LANGUAGES:
        return module.survey()
    path, triple, flags = Path(module.file), module.triple, [*cflags, "-g", "-gdwarf-5"]
    try:
        ir, _ = tools.compile_source(
            module.llvm, path, language, triple, target_for(triple), flags, lambda _: None
        )
    except InputError as error:
        return module.warnings.append(f"there are no source lines, since with -g, {error.cause}")
    return module.survey(ir)


def open_collected(path: Path) -> Recording:
    """Read what `ra-opt cc --collect` has stored."""
    with located(str(path)):
        try:
            limits.require("bytes in a file", path.stat().st_size, limits.FILE_BYTES)
            return Recording(str(path), plugin.load(path.read_bytes()))
        except OSError as error:
            raise InputError(error.strerror or "it cannot be read") from None


def _through_mir(file: str, given: _Input, is_mir: bool = False) -> Module:
    if not target_for(given.triple).allocator_pass:
        raise InputError(f"{given.triple} needs the plugin: MIR text is not read for it")
    return Module(file, given.text, is_mir, given.triple, given.llvm, given.llc_flags, given.warnings)


def _read(path: Path, language: str, target: str | None, cflags: Sequence[str], llvm: Llvm | None) -> _Input:
    if language not in ("mir", "ll", "bc", *tools.LANGUAGES):
        raise InputError("LLVM's input must be .mir, .ll, .bc, .c or .cpp")
    if not path.is_file():
        raise InputError("there is no such file")
    limits.require("bytes in a file", path.stat().st_size, limits.FILE_BYTES)
    if target and "-" not in target:
        target += "-linux-gnu"
    warnings: list[str] = []
    flags: list[str] = []
    if language in tools.LANGUAGES:
        target, llvm = target or f"{platform.machine().lower()}-linux-gnu", llvm or tools.default_llvm()
        spec = target_for(target)
        text, flags = tools.compile_source(llvm, path, language, target, spec, cflags, warnings.append)
    else:
        text = tools.disassemble(path, llvm) if language == "bc" else read_file(path)
        warnings += ["--cflags is ignored, as this is no C"] if cflags else []
    limits.require("bytes of IR", len(text), limits.FILE_BYTES)
    if (triple := find_triple(text) or target) is None:
        if language == "mir":
            parse_file(text)  # That it is no MIR at all is the likelier cause.
        raise InputError("it names no target triple; give one with --target")
    if target_for(triple) is not target_for(target or triple):
        raise InputError(f"it is for {triple}, which --target {target} cannot change")
    return _Input(text, triple, llvm or tools.llvm_for(text), flags, warnings)
