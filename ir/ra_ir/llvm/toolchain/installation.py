"""One LLVM: a version whose programs are on the PATH, or a folder that holds a build or an installation."""

import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ra_ir.errors import InputError

VERSIONS = range(19, 23)
"""Those for which the plugin is written. A build of one's own may be later."""

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Llvm:
    version: int
    prefix: Path | None = None
    """The folder above its `bin`, or None to search the PATH."""

    def __str__(self) -> str:
        return f"LLVM {self.version}" + (f" in {self.prefix}" if self.prefix else "")

    def tool(self, name: str) -> str:
        return find_tool(self, name)

    def has(self, name: str) -> bool:
        try:
            return bool(self.tool(name))
        except InputError:
            return False

    def run(self, name: str, arguments: Sequence[str], given: bytes = b"", warn: Warn | None = None) -> bytes:
        """What a tool prints."""
        command = [self.tool(name), *arguments, "-o", "-"]
        done = subprocess.run(command, input=given, capture_output=True, check=False)
        require_success(name, done.returncode, done.stderr, warn)
        return done.stdout


def require_success(name: str, status: int, messages: bytes, warn: Warn | None = None) -> None:
    """If a tool has failed, the error quotes it, without any stack dump."""
    said = messages.decode(errors="replace").partition("PLEASE submit")[0].strip()
    if status:
        said = said[max(said.find("*** Bad machine code"), 0) :]
        lines = (said or f"it ended with status {status}, and gave no reason").splitlines()
        first = next((at for at, line in enumerate(lines) if "error: " in line), 0)
        shown = lines[first if first > 6 else 0 :][:12]  # Many warnings must not crowd out the error.
        raise InputError(f"{name} failed: " + "\n".join(line[:300] for line in shown))
    if said and warn:
        warn(said)


def find_llvm(name: str | int | Path) -> Llvm:
    """`name` is a major version, or the folder of a build or an installation."""
    known = f"{VERSIONS[0]} to {VERSIONS[-1]}"
    if not isinstance(name, Path) and str(name).isdecimal():
        if int(name) not in VERSIONS:
            raise InputError(f"ra-opt works with LLVM {known}, not {name}")
        return Llvm(int(name))
    folder = Path(str(name)).expanduser().resolve()
    prefix = folder.parent if folder.name == "bin" else folder
    programs = (shutil.which(each, path=prefix / "bin") for each in ("llvm-config", "llc", "clang"))
    if (program := next(filter(None, programs), None)) is None:
        raise InputError(f"--llvm takes a version from {known}, or a folder that has bin/llc; not {name}")
    if (version := _version_of(program)) is None or version < VERSIONS[0]:
        raise InputError(f"{program} is from LLVM {version or 'of no known version'}; {known} is needed")
    return Llvm(version, prefix)


def installed(program: str, least: int = VERSIONS[0]) -> list[Llvm]:
    """The versions from `least` on whose `program` is on the PATH, oldest first."""
    return [Llvm(each) for each in VERSIONS if each >= least and Llvm(each).has(program)]


@cache
def find_tool(llvm: Llvm, name: str) -> str:
    numbered = f"{name}-{llvm.version}"
    if llvm.prefix:
        paths = (shutil.which(each, path=llvm.prefix / "bin") for each in (numbered, name))
        if path := next(filter(None, paths), None):
            return path
        raise InputError(f"{name} is needed, and is not in {llvm.prefix / 'bin'}; build or install it there")
    advice = f"install it with `apt-get install {'clang' if name == 'clang' else 'llvm'}-{llvm.version}`"
    if (path := shutil.which(numbered)) is not None:
        return path
    if (path := shutil.which(name)) is None:
        raise InputError(f"{numbered} is needed, and is not on the PATH; {advice}")
    if (version := _version_of(path) or "an unknown version") != llvm.version:
        raise InputError(f"{name} is from LLVM {version}, but LLVM {llvm.version} is needed; {advice}")
    return path


@cache
def _version_of(program: str) -> int | None:
    banner = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    return int(match[1]) if (match := re.search(r"(?:^|version )(\d+)\.", banner)) else None
