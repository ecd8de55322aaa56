"""Runs `llvm-mc`, and lays its complaints at the user's lines."""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ra_ir.assembly.dialects.base import Dialect
from ra_ir.assembly.source.statements import Statement
from ra_ir.errors import InputError
from ra_ir.llvm.toolchain.installation import Llvm, require_success

_PATIENCE = 30
"""Seconds. A repetition can ask for any amount of work."""


@dataclass(frozen=True)
class Assembler:
    llvm: Llvm
    triple: str
    dialect: Dialect
    folders: tuple[Path, ...]
    """Where included files are looked for."""

    def run(self, script: Sequence[tuple[str, Statement]], *flags: str) -> str:
        """Each line of `script` comes with the statement that it stands for."""
        command = [self.llvm.tool("llvm-mc"), f"-triple={self.triple}", f"-mattr={self.dialect.features}"]
        given = "".join(f"{line}\n" for line, _ in script).encode(errors="replace")
        try:
            done = subprocess.run([*command, *flags], input=given, capture_output=True, timeout=_PATIENCE)
        except subprocess.TimeoutExpired:
            raise InputError(f"the assembler did not get through it in {_PATIENCE} s") from None
        said = done.stderr.decode(errors="replace")
        if done.returncode and (error := re.search(r"error: (.*)", said)):
            place = re.search(
                r"^<stdin>:(\d+):", said[said.rfind("\n", 0, error.start()) + 1 :], re.MULTILINE
            )
            if place:
                statement = script[min(int(place[1]), len(script)) - 1][1]
                raise statement.fault(f"the assembler rejects {statement.quoted()}: {error[1]}")
        require_success("llvm-mc", done.returncode, done.stderr)
        return done.stdout.decode(errors="replace")
