"""The user's command, run with the plugin loaded. Its messages are held back, as it may run twice."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from ra_ir.allocation import Allocation
from ra_ir.errors import InputError
from ra_ir.llvm import plugin
from ra_ir.llvm.toolchain.installation import VERSIONS, Llvm, find_llvm
from ra_ir.llvm.toolchain.plugin_cache import build_plugin
from ra_opt.cc.command import Command


class Compiler:
    def __init__(self, command: Command, llvm: str | Path | None) -> None:
        """`llvm` says where the compiler's headers are, if not beside it."""
        name, own = command.words[0], Llvm(command.version, command.prefix)
        if own.version < VERSIONS[0]:
            raise InputError(f"{name} is from LLVM {own.version}; {VERSIONS[0]} to {VERSIONS[-1]} is needed")
        chosen = own if llvm is None else find_llvm(llvm)
        if chosen.version != own.version:
            raise InputError(f"{name} is from LLVM {own.version}, but --llvm names {chosen}")
        options = ["-load", str(build_plugin(chosen))]
        self._words = command.with_options(options + ["-fcolor-diagnostics"] * _would_colour(command))
        self._input = sys.stdin.buffer.read() if command.reads_standard_input else None
        os.environ["CCACHE_DISABLE"] = "1"  # A hit would bring back another run's registers.

    def run(self, choose: Callable[[plugin.Record], Allocation | None] | None = None) -> plugin.Compilation:
        return plugin.run(self._words, choose, self._input)


def finish(compilation: plugin.Compilation) -> int:
    """Print what the compiler printed, and return its exit status as a shell would give it."""
    process = compilation.process
    for stream, printed in (sys.stderr, process.stderr), (sys.stdout, process.stdout):
        stream.buffer.write(printed)
        stream.flush()
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _would_colour(command: Command) -> bool:
    """clang writes to a pipe here, and so cannot see the terminal for itself."""
    is_plain = os.environ.get("TERM", "dumb") == "dumb" or os.environ.get("NO_COLOR")
    refuses = {"-fno-color-diagnostics", "-fno-diagnostics-color", "-fdiagnostics-color=never"}
    return sys.stderr.isatty() and not is_plain and refuses.isdisjoint(command.words)
