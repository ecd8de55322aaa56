"""From a user's file to IR, by clang or llvm-dis, and from IR or MIR onwards, by llc."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ra_ir.errors import InputError
from ra_ir.llvm.mir.document import LLVM_VERSION
from ra_ir.llvm.target.specs import Target
from ra_ir.llvm.toolchain.cflags import for_clang, for_llc
from ra_ir.llvm.toolchain.installation import Llvm, Warn

FOR_MIR = Llvm(LLVM_VERSION)
_LATER_WORDS = re.compile(
    r"\b(captures\(|icmp samesign\b|dead_on_return\b|errnomem:|nocreateundeforpoison\b)"
)


def compile_c(
    path: Path, triple: str, target: Target, cflags: Sequence[str], warn: Warn
) -> tuple[str, list[str]]:
    """The IR, and the options with which llc must finish it."""
    kept, ignored = for_clang(cflags)
    flags = ["-O2", f"--target={triple}", *target.clang_flags, *kept, "-S", "-emit-llvm"]
    flags += ["-x", "c", str(path.absolute())]
    ir = FOR_MIR.run("clang", flags, warn=lambda said: warn(f"clang says:\n{said}")).decode(errors="replace")
    plan: list[str] = []
    if kept:
        FOR_MIR.run("clang", ["-###", *flags], warn=plan.append)
    command = next((line for said in plan for line in said.splitlines() if '"-cc1"' in line), "")
    llc_flags, lost = for_llc(shlex.split(command))
    if ignored:
        warn(f"of --cflags, these are ignored: {', '.join(ignored)}")
    if lost:
        warn(f"of --cflags, these do not reach llc, which makes the code: {', '.join(lost)}")
    return ir, llc_flags


def llc(target: Target, triple: str, language: str, text: str, *flags: str, warn: Warn) -> bytes:
    common = ["-O2", "-relocation-model=pic", f"-mtriple={triple}", *target.llc_flags]
    try:
        arguments = [*common, *flags, "-x", language]
        return FOR_MIR.run("llc", arguments, text.encode(), lambda said: warn(f"llc says:\n{said}"))
    except InputError as error:
        if re.search(r"<stdin>:\d+:\d+: ", error.cause) and (later := _later_version(text)):
            raise InputError(f"this IR is from {later}; only LLVM {LLVM_VERSION} is read\n{error}") from None
        raise


def disassemble(path: Path) -> str:
    try:
        return FOR_MIR.run("llvm-dis", [str(path.absolute())]).decode(errors="replace")
    except InputError as error:
        producer = re.search(r"Producer: 'LLVM(\d+)", error.cause)
        if producer and int(producer[1]) > LLVM_VERSION:
            cause = f"this bitcode is from LLVM {producer[1]}; only LLVM {LLVM_VERSION} is read"
            raise InputError(cause) from None
        raise


def _later_version(ir: str) -> str | None:
    """IR carries no version, but it may name its producer, or use a word that LLVM has only learnt since."""
    producer = re.search(r'!"[^"\n]*(?:clang|flang|LLVM) version (\d+)', ir)
    if producer and int(producer[1]) > LLVM_VERSION:
        return f"LLVM {producer[1]}"
    return "a later version of LLVM" if _LATER_WORDS.search(ir) else None
