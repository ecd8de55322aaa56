"""The user's command, run with the plugin loaded. Its messages are held back, as it may run again."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from ra_ir.allocation import Allocation
from ra_ir.errors import InputError, RaError
from ra_ir.llvm import plugin
from ra_ir.llvm.toolchain.installation import VERSIONS, Llvm, find_llvm, require_success
from ra_ir.llvm.toolchain.plugin_cache import build_plugin
from ra_opt.cc.command import Command


class CompilerFailed(RaError):
    """The command failed with the plugin loaded. Only a run without it can tell whose fault that is."""


class Compiler:
    def __init__(self, command: Command, llvm: str | Path | None) -> None:
        """`llvm` says where the compiler's headers are, if not beside it."""
        name, own = command.words[0], Llvm(command.version, command.prefix)
        if own.version < VERSIONS[0]:
            raise InputError(f"{name} is from LLVM {own.version}; {VERSIONS[0]} to {VERSIONS[-1]} is needed")
        chosen = own if llvm is None else find_llvm(llvm)
        if chosen.version != own.version:
            raise InputError(f"{name} is from LLVM {own.version}, but --llvm names {chosen}")
        self._load = ["-load", str(build_plugin(chosen))]
        self.command = command
        self._words = command.with_options(self._load + ["-fcolor-diagnostics"] * _would_colour(command))
        self._input = sys.stdin.buffer.read() if command.reads_standard_input else None
        os.environ["CCACHE_DISABLE"] = "1"  # A hit would bring back another run's registers.

    def run(self, choose: Callable[[plugin.Record], Allocation | None] | None = None) -> plugin.Compilation:
        compilation = plugin.run(self._words, choose, self._input)
        try:
            require_success(self._words[0], compilation.process.returncode, compilation.process.stderr)
        except InputError as error:
            raise CompilerFailed(error.cause) from None
        return compilation

    def survey(self) -> dict[tuple[str, str], str]:
        """Run each compilation with debug information and no output, to learn its source lines.

        The real command must follow, and so overwrite any second file, such as a list of dependencies.
        """
        options = [*self._load, "-debug-info-kind=constructor", "-dwarf-version=5", "-w"]
        options += ["-mllvm", plugin.SURVEY_OPTION, "-emit-codegen-only", "-o", os.devnull]
        answers: dict[tuple[str, str], str] = {}
        for step in self.command.compilations:
            if not Path(step.words[-1]).is_fifo():  # A pipe can be read only once.
                answers |= plugin.survey([*step.without("-emit-obj", "-S"), *options], self._input or b"")
        return answers

    def run_stock(self) -> int:
        """Run the command as it was given, and return its exit status as a shell would."""
        status = subprocess.run(self.command.words, input=self._input, close_fds=False).returncode
        return status if status >= 0 else 128 - status


def print_output(compilation: plugin.Compilation) -> None:
    for stream, printed in (sys.stderr, compilation.process.stderr), (sys.stdout, compilation.process.stdout):
        stream.buffer.write(printed)
        stream.flush()


def _would_colour(command: Command) -> bool:
    """clang writes to a pipe here, and so cannot see the terminal for itself."""
    is_plain = os.environ.get("TERM", "dumb") == "dumb" or os.environ.get("NO_COLOR")
    refuses = {"-fno-color-diagnostics", "-fno-diagnostics-color", "-fdiagnostics-color=never"}
    return sys.stderr.isatty() and not is_plain and refuses.isdisjoint(command.words)
