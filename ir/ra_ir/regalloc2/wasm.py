"""WebAssembly, which Cranelift compiles inside the wasmtime package, with regalloc2's log switched on."""

import os
import platform
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from ra_ir import limits
from ra_ir.errors import InputError
from ra_ir.formats.stored import Stored, located
from ra_ir.machine import Machine
from ra_ir.regalloc2.reader import ARCHITECTURES, cranelift_machine, read_log

FILTER = "regalloc2=info,wasmtime_internal_cranelift::compiler=debug,cranelift_codegen::machinst::vcode=trace"
"""The allocations, the names of the functions, and the text of their instructions."""
OLDEST = 51
_SCRIPT = Path(__file__).with_name("compile_module.py")


def wasmtime_version() -> str:
    advice = "install the extra `wasm`, or run: pip install -U wasmtime"
    try:
        version = metadata.version("wasmtime")
    except metadata.PackageNotFoundError:
        raise InputError(f"WebAssembly needs the package wasmtime: {advice}") from None
    if int(version.partition(".")[0]) < OLDEST:
        raise InputError(f"WebAssembly needs wasmtime {OLDEST} or later, not {version}: {advice}")
    return version


def host_machine(target: str | None) -> Machine:
    """A wheel of wasmtime has Cranelift's back end for its own architecture alone."""
    machine = cranelift_machine(f"{platform.machine()}-{platform.system()}")
    if target and f"cranelift-{ARCHITECTURES.get(target.partition('-')[0].lower())}" != machine.name:
        raise InputError(
            f"the package wasmtime compiles only for this {platform.machine()}, not for {target}"
        )
    return machine


def read_wasm(path: Path, machine: Machine, baseline_cpu: bool = False) -> list[Stored]:
    """With `baseline_cpu`, Cranelift uses none of the extensions that this processor has."""
    with located(str(path)), tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        version = wasmtime_version()
        limits.require("bytes in a file", path.stat().st_size, limits.FILE_BYTES)
        system = "apple-darwin" if sys.platform == "darwin" else "unknown-linux-gnu"
        triple = [f"{machine.name.removeprefix('cranelift-')}-{system}"] if baseline_cpu else []
        done = subprocess.run(
            [sys.executable, "-P", str(_SCRIPT), *triple],
            input=path.read_bytes(),
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | {"RUST_LOG": FILTER, "RUST_LOG_STYLE": "never"},
        )
        log.seek(0)
        if done.stdout:
            raise InputError(f"wasmtime refuses it: {done.stdout.decode(errors='replace').strip()}")
        if done.returncode:
            last = [line.strip() for line in log if not line.startswith("[")][-3:]
            raise InputError("\n".join([f"wasmtime {version} ended with status {done.returncode}", *last]))
        try:
            return read_log(log, machine, of_module=True)
        except InputError as error:
            raise InputError(f"with wasmtime {version}, {error.cause}") from None
