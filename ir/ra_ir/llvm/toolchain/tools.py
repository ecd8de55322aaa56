"""From a user's file to IR, by clang or llvm-dis, and the command with which llc takes it from there."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ra_ir.errors import InputError
from ra_ir.llvm.target.specs import Target
from ra_ir.llvm.toolchain.cflags import for_clang, for_llc
from ra_ir.llvm.toolchain.installation import VERSIONS, Llvm, Warn, installed

LANGUAGES = {"c": "c", "cpp": "c++"}
"""Our names for what clang compiles, and its own."""

_LATER_WORDS = re.compile(
    r"\b(captures\(|icmp samesign\b|dead_on_return\b|errnomem:|nocreateundeforpoison\b)"
)
_RUST_RELEASES = {87: 20, 91: 21, 95: 22}
"""The first release 1.N of rustc with each LLVM. Its IR names only its own version."""


def default_llvm() -> Llvm:
    """The oldest that is installed, so that installing another changes no result."""
    return next(iter(installed("llc")), Llvm(VERSIONS[0]))


def llvm_for(ir: str) -> Llvm:
    """The oldest LLVM that can read this IR. One that names no producer, but is recent, gets the newest."""
    producer = _producer(ir)
    if producer is None and _LATER_WORDS.search(ir):
        return next(reversed(installed("llc")), default_llvm())
    return next(iter(installed("llc", least=producer or 0)), None) or default_llvm()


def compile_source(
    llvm: Llvm, path: Path, language: str, triple: str, target: Target, cflags: Sequence[str], warn: Warn
) -> tuple[str, list[str]]:
    """The IR, and the options with which llc must finish it."""
    kept, ignored = for_clang(cflags)
    flags = ["-O2", f"--target={triple}", *target.clang_flags, *kept, "-S", "-emit-llvm"]
    flags += ["-x", LANGUAGES[language], str(path.absolute())]
    ir = llvm.run("clang", flags, warn=lambda said: warn(f"clang says:\n{said}")).decode(errors="replace")
    plan: list[str] = []
    if kept:
        llvm.run("clang", ["-###", *flags], warn=plan.append)
    command = next((line for said in plan for line in said.splitlines() if '"-cc1"' in line), "")
    llc_flags, lost = for_llc(shlex.split(command))
    if ignored:
        warn(f"of --cflags, these are ignored: {', '.join(ignored)}")
    if lost:
        warn(f"of --cflags, these do not reach llc, which makes the code: {', '.join(lost)}")
    return ir, llc_flags


def disassemble(path: Path, llvm: Llvm | None) -> str:
    """Unless an LLVM is given, bitcode that is too new for the default one goes to a later one."""
    reader = llvm or default_llvm()
    try:
        return reader.run("llvm-dis", [str(path.absolute())]).decode(errors="replace")
    except InputError as error:
        producer = re.search(r"Producer: 'LLVM(\d+)", error.cause)
        if not producer or (version := int(producer[1])) <= reader.version:
            raise
    if llvm is None and (later := installed("llvm-dis", least=version)):
        return disassemble(path, later[0])
    raise InputError(f"this bitcode is {_too_new(version, reader)}")


def llc_options(triple: str) -> list[str]:
    return ["-O2", "-relocation-model=pic", f"-mtriple={triple}"]


def llc(llvm: Llvm, target: Target, triple: str, language: str, text: str, *flags: str, warn: Warn) -> bytes:
    arguments = [*llc_options(triple), *target.llc_flags, *flags, "-x", language]
    try:
        return llvm.run("llc", arguments, text.encode(), lambda said: warn(f"llc says:\n{said}"))
    except InputError as error:
        raise explained(error, llvm, text) from None


def explained(error: InputError, llvm: Llvm, ir: str) -> InputError:
    """llc's complaint, after its likely cause if that is the version of the IR."""
    producer = _producer(ir)
    is_later = (
        producer > llvm.version if producer else llvm.version < VERSIONS[-1] and _LATER_WORDS.search(ir)
    )
    if is_later and re.search(r"<stdin>:\d+:\d+: ", error.cause):
        return InputError(f"this IR is {_too_new(producer, llvm)}\n{error}")
    return error


def _too_new(version: int | None, reader: Llvm) -> str:
    origin = f"LLVM {version}" if version else "a later version of LLVM"
    return f"from {origin}, which LLVM {reader.version} cannot read; install that, and name it with --llvm"


def _producer(ir: str) -> int | None:
    """IR carries no version, but it may name the compiler that made it."""
    if rust := re.search(r'!"rustc version 1\.(\d+)', ir):
        return max((llvm for first, llvm in _RUST_RELEASES.items() if first <= int(rust[1])), default=None)
    clang = re.search(r'!"[^"\n]*(?:clang|flang|LLVM) version (\d+)', ir)
    return int(clang[1]) if clang else None
