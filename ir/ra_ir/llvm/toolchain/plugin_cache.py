"""The plugin, compiled once for each LLVM against its headers, and kept in the user's cache."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ra_ir.errors import InputError
from ra_ir.llvm.toolchain.installation import VERSIONS, Llvm, require_success

SOURCES = Path(__file__).parent.parent / "plugin"
_BINARIES = "bin/llvm-config", "bin/llc", "bin/clang", "lib/libLLVM*.so", "lib/libLLVMCodeGen.a"
"""If LLVM is built again from other headers, one of these changes."""


class NoHeaders(InputError):
    """This LLVM is installed without what it takes to compile against it."""


@cache
def build_plugin(llvm: Llvm) -> Path:
    """The shared library. Of several processes that need it at once, one compiles it and the others wait."""
    if not llvm.has("llvm-config"):
        raise _no_headers(llvm)
    prefix = Path(llvm.tool("llvm-config")).resolve().parents[1]
    files = sorted(each for each in SOURCES.rglob("*") if each.suffix in (".cpp", ".h"))
    binaries = sorted(each for pattern in _BINARIES for each in prefix.glob(pattern) if each.exists())
    sources = _digest([bytes(prefix), *map(Path.read_bytes, files)])
    built = _digest(f"{each.st_size} {each.st_mtime_ns}".encode() for each in map(os.stat, binaries))
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    library = home / "ra-opt" / f"llvm-{llvm.version}-{sources}" / f"{built}.so"
    if library.exists():
        return library
    flags = compiler_flags(llvm)
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with library.with_name("lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                _compile(llvm, flags, [each for each in files if each.suffix == ".cpp"], library)
    except OSError as error:
        cause = f"the plugin cannot be kept here: {error.strerror}; set XDG_CACHE_HOME to another folder"
        raise InputError(cause, str(library.parent)) from None
    return library


def compiler_flags(llvm: Llvm) -> list[str]:
    """LLVM's own, which say whether it has RTTI and which C++ library it uses, and its use of assertions."""
    command = [llvm.tool("llvm-config"), "--version", "--includedir", "--assertion-mode", "--cxxflags"]
    done = subprocess.run(command, capture_output=True, check=False)
    require_success("llvm-config", done.returncode, done.stderr)
    version, headers, assertions, flags = os.fsdecode(done.stdout).splitlines()
    if not version.startswith(f"{llvm.version}.") or not Path(headers, "llvm", "Pass.h").exists():
        raise _no_headers(llvm)
    return [*shlex.split(flags), "-UNDEBUG" if assertions == "ON" else "-DNDEBUG"]


def _compile(llvm: Llvm, flags: list[str], files: list[Path], library: Path) -> None:
    # Not $CXX, which under make may be ra-opt itself. A clang that is being worked on comes last.
    compilers = map(shutil.which, (f"clang++-{llvm.version}", "c++", "clang++"))
    compiler = next(filter(None, compilers), None) or llvm.tool("clang++")
    draft = library.with_name("draft")
    # As one translation unit, the files read LLVM's headers once, which is most of the time.
    unit = b"".join(b'#include "%s"\n' % bytes(each) for each in files)
    command = [compiler, *flags, "-O1", "-w", "-shared", "-fPIC", "-x", "c++", "-", "-o", str(draft)]
    done = subprocess.run(command, input=unit, capture_output=True, check=False)
    try:
        require_success(Path(compiler).name, done.returncode, done.stderr)
    except InputError as error:
        note = "" if llvm.version in VERSIONS else f" (it is written for {VERSIONS[0]} to {VERSIONS[-1]})"
        raise InputError(f"the plugin does not compile for {llvm}{note}: {error.cause}") from None
    for outdated in library.parent.glob("*.so"):
        outdated.unlink()
    draft.replace(library)


def _no_headers(llvm: Llvm) -> NoHeaders:
    advice = f"install them with `apt-get install llvm-{llvm.version}-dev`"
    if llvm.prefix and llvm.prefix != Path(f"/usr/lib/llvm-{llvm.version}"):
        advice = "build or install its targets llvm-config and llvm-headers"
    return NoHeaders(f"the headers of {llvm} are needed; {advice}")


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]
