"""Building the programs, and running them under qemu."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ra_ir.errors import InputError, RaError

HERE = Path(__file__).parent
RA_OPT = sys.executable, "-m", "ra_opt"
TARGETS = ("riscv64", "aarch64", "x86_64")
LIBRARIES = ("image", "sprintf", "truetype", "xxhash", "huffman")
CORPUS = (*LIBRARIES, "csmith3", "csmith7")
LUA = "lua"
WASM = "wasm"
LUA_FLAGS = ("--target=x86_64-linux-gnu", "-O2", "-std=gnu99", "-DLUA_USE_LINUX")
WITHOUT_SIMD = ("-DSTBI_NO_SIMD", "-DXXH_VECTOR=0")
COUNT_HEADERS = ("-mllvm", "-system-headers-coverage")
"""The libraries are system headers, which clang otherwise neither instruments nor gives a profile."""


class ToolFailed(RaError):
    """A tool is missing, or it or the program under test failed."""


class TooSlow(ToolFailed):
    """A program did not end in the time that it was given."""


@dataclass(frozen=True)
class Execution:
    output: bytes
    counts: dict[str, int]
    """Of instructions, loads and stores, those of the C library included."""


def run(
    *command: str | Path,
    env: dict[str, str] | None = None,
    cwd: Path | None = None,
    seconds: float | None = None,
    allowed: int = 0,
) -> subprocess.CompletedProcess[bytes]:
    """`allowed` is an exit status that is no failure either."""
    name = Path(command[0]).name
    if (program := shutil.which(command[0])) is None:
        raise ToolFailed(f"{name} is missing; benchmarks/README.md lists what to install")
    try:
        done = subprocess.run([program, *command[1:]], capture_output=True, env=env, cwd=cwd, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise TooSlow(f"{name} did not end in {seconds:g} s") from None
    if done.returncode not in (0, allowed):
        complaint = done.stderr.decode(errors="replace").strip()[-400:]
        raise ToolFailed(f"{name} ended with status {done.returncode}: {complaint}")
    return done


def build_ir(out: Path, target: str, program: str, profile: bool = False, inline: bool = True) -> Path:
    """The program's LLVM IR, which is made once for each output folder."""
    folder = out / "ir" / (target + "-profile" * profile + "-no-inline" * (not inline))
    if not (folder / f"{program}.ll").exists():
        folder.mkdir(parents=True, exist_ok=True)
        flags = [] if inline else ["-fno-inline"]
        if profile:
            flags += [f"-fprofile-instr-use={_collect_profile(folder, target, program)}", *COUNT_HEADERS]
        _compile(target, folder, program, flags)
    return folder / f"{program}.ll"


def build_wasm(out: Path, program: str) -> Path:
    """The program as a module of WebAssembly, which is made once for each output folder."""
    module = out / "ir" / WASM / f"{program}.wasm"
    if not module.exists():
        module.parent.mkdir(parents=True, exist_ok=True)
        _compile("wasm32", module.parent, program, [])
    return module


def build_lua_ir(out: Path, sources: Path | None) -> list[Path]:
    """The IR of each file of Lua's interpreter, which is made once for each output folder."""
    folder = out / "ir" / LUA
    if not folder.exists():
        if sources is None or not (sources / "lvm.c").exists():
            raise InputError("--lua must name the folder of Lua's sources; see benchmarks/README.md")
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        for file in sorted(set(sources.resolve().glob("l*.c")) - {sources.resolve() / "ltests.c"}):
            run("clang-19", *LUA_FLAGS, "-S", "-emit-llvm", file, "-o", draft / f"{file.stem}.ll")
        draft.rename(folder)
    return sorted(folder.glob("*.ll"))


def _compile(target: str, folder: Path, program: str, flags: list[str]) -> None:
    script = (HERE / "programs" / "build").resolve()
    run("bash", script, target, ".", program, cwd=folder, env=os.environ | {"CFLAGS": " ".join(flags)})


def _collect_profile(folder: Path, target: str, program: str) -> str:
    """Debian has a profile runtime for the host alone, so count there, on the source, not on IR.

    Such counts apply to each function whose source is the same for the target. For another target than the
    host, the host's own SIMD code is switched off, so that the portable code is what gets counted.
    """
    host, name = platform.machine(), f"{program}.profdata"
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["-fprofile-instr-generate", *COUNT_HEADERS, *(WITHOUT_SIMD if target != host else ())]
        _compile(host, Path(scratch), program, flags)
        binary, raw = Path(scratch, "program"), Path(scratch, "counts.profraw")
        run("clang-19", "-fprofile-instr-generate", Path(scratch, f"{program}.ll"), "-lm", "-o", binary)
        run(binary, env={"LLVM_PROFILE_FILE": str(raw)})
        run("llvm-profdata-19", "merge", raw, "-o", folder / name)
    return name


def stock_assembly(ir: Path) -> Path:
    """What llc makes of the program in one go, with no part for ra-opt."""
    assembly = ir.with_suffix(".s")
    if not assembly.exists():
        run("llc-19", "-O2", "-relocation-model=pic", ir, "-o", assembly)
    return assembly


def execute(out: Path, target: str, assembly: Path, seconds: float = 120) -> Execution:
    """Counts depend on the environment and on the length of the program's path, so both are fixed."""
    plugin = (out / "count.so").resolve()
    if not plugin.exists():
        run("clang-19", "-O2", "-shared", "-fPIC", HERE / "count.c", "-o", plugin)
    with tempfile.TemporaryDirectory() as scratch:
        link = f"--target={target}-linux-gnu", "-static", "-fuse-ld=lld"
        run("clang-19", *link, assembly, "-lm", "-o", Path(scratch, "program"))
        done = run(
            f"qemu-{target}", "-plugin", plugin, "./program", env={}, cwd=Path(scratch), seconds=seconds
        )
    counts = map(int, done.stderr.splitlines()[-1].split())
    return Execution(done.stdout, dict(zip(("instructions", "loads", "stores"), counts, strict=True)))
