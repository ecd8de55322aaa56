"""Running LLVM's own programs: clang and llc, of the one version whose tables are shipped."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ra_ir.errors import InputError
from ra_ir.llvm.document import LLVM_VERSION
from ra_ir.llvm.targets import Target

_PACKAGES = {"clang": "clang", "llc": "llvm", "llvm-dis": "llvm"}


@cache
def find_tool(name: str) -> str:
    advice = f"install it with `apt-get install {_PACKAGES[name]}-{LLVM_VERSION}`"
    if (path := shutil.which(f"{name}-{LLVM_VERSION}")) is not None:
        return path
    if (path := shutil.which(name)) is None:
        raise InputError(f"{name}-{LLVM_VERSION} is needed, and is not on the PATH; {advice}")
    banner = subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout
    version = match[1] if (match := re.search(r"version (\d+)", banner)) else "an unknown version"
    if version != str(LLVM_VERSION):
        raise InputError(f"{name} is from LLVM {version}, but LLVM {LLVM_VERSION} is needed; {advice}")
    return path


def run_tool(name: str, arguments: Sequence[str], given: bytes = b"") -> bytes:
    """What a tool prints. If it fails, the error quotes it, without any stack dump."""
    done = subprocess.run(
        [find_tool(name), *arguments, "-o", "-"], input=given, capture_output=True, check=False
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").partition("PLEASE submit")[0].strip()
        said = said[max(said.find("*** Bad machine code"), 0) :]
        said = said or f"it ended with status {done.returncode}, and gave no reason"
        raise InputError(f"{name} failed: " + "\n".join(line[:300] for line in said.splitlines()[:12]))
    return done.stdout


def compile_c(path: Path, triple: str, target: Target, cflags: Sequence[str]) -> str:
    flags = ["-O2", f"--target={triple}", *target.clang_flags, *cflags, "-S", "-emit-llvm"]
    return run_tool("clang", [*flags, "-x", "c", str(path.absolute())]).decode()


def llc(target: Target, triple: str, language: str, text: str, *flags: str) -> bytes:
    common = ["-O2", "-relocation-model=pic", f"-mtriple={triple}", *target.llc_flags]
    return run_tool("llc", [*common, *flags, "-x", language], text.encode())
