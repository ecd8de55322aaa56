"""Runs llvm-reduce, and answers its interestingness tests in this process."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ra_ir.llvm.plugin.compilation import socket_folder
from ra_ir.llvm.toolchain.installation import Llvm, require_success

PASSES = (
    *("simplify-conditionals-true", "simplify-conditionals-false", "invokes", "unreachable-basic-blocks"),
    *("basic-blocks", "simplify-cfg", "instructions", "arguments", "simplify-instructions"),
    *("metadata", "global-initializers", "module-data"),
)
"""Those that remove code, and then clutter. The others take many tests, and seldom remove an instruction."""
ROUNDS = 2
_TICK = 0.1
"""Seconds between two looks at whether llvm-reduce has ended."""


def run_llvm_reduce(llvm: Llvm, ir: str, is_interesting: Callable[[str], bool], deadline: float) -> bool:
    """Whether it ended before the `deadline`. Its result is the last candidate that was accepted."""
    with socket_folder() as name, socket.socket(socket.AF_UNIX) as listener:
        folder = Path(name)
        (folder / "input.ll").write_text(ir, encoding="utf-8")
        listener.bind(str(folder / "socket"))
        listener.listen()
        listener.settimeout(_TICK)
        words = "-I", "-S", Path(__file__).with_name("ask.py"), folder / "socket"
        command = [
            llvm.tool("llvm-reduce"),
            f"--test={sys.executable}",
            *(f"--test-arg={each}" for each in words),
        ]
        command += [f"--delta-passes={','.join(PASSES)}", f"--max-pass-iterations={ROUNDS}", "input.ll"]
        with (folder / "log").open("wb") as log:
            environment = os.environ | {"TMPDIR": name}
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder, env=environment
            )
        try:
            while process.poll() is None:
                if time.monotonic() > deadline:
                    return False
                with suppress(TimeoutError, ConnectionError):
                    _answer(listener.accept()[0], is_interesting)
        finally:
            process.kill()
            process.wait()
        last_words = (folder / "log").read_bytes().partition(b"PLEASE submit")[0].splitlines()[-3:]
        require_success("llvm-reduce", process.returncode, b"\n".join(last_words))
    return True


def _answer(connection: socket.socket, is_interesting: Callable[[str], bool]) -> None:
    with connection, connection.makefile("rb") as stream:
        connection.sendall(b"y" if is_interesting(stream.read().decode(errors="replace")) else b"n")
