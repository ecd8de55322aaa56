"""What a compiler's command would do.

No option of the user's is parsed here. Under `-###`, clang's driver lists the programs that it would run,
with every response file, spelling, negation and default resolved.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ra_ir.errors import InputError

_WORD = r'"((?:[^"\\]|\\.)*)"'
_STEP = re.compile(rf"^(?: {_WORD})+$", re.MULTILINE | re.DOTALL)
_COMPILER = re.compile(r"(.*-)?(clang(\+\+)?|g?cc|[cg]\+\+)(-[\d.]+)?")


@dataclass(frozen=True)
class Step:
    """One program that the driver runs: the compiler proper, the assembler or the linker."""

    words: tuple[str, ...]

    def values(self, option: str) -> list[str]:
        return [word for before, word in pairwise(self.words) if before == option]

    def without(self, *options: str) -> list[str]:
        return [each for each in self.words if each not in options]

    @property
    def optimises(self) -> bool:
        levels = [each for each in self.words if re.fullmatch(r"-O(\d*|[szg]|fast)", each)]
        return "-cc1" in self.words[1:2] and levels[-1:] not in ([], ["-O0"])

    @property
    def allocates(self) -> bool:
        """Whether it would run LLVM's greedy allocator, or one that is chosen in its place."""
        return self.optimises and not {"-emit-obj", "-S"}.isdisjoint(self.words)

    @property
    def optimises_at_link_time(self) -> bool:
        """Whether it writes IR for the linker to compile, or is a linker that is told how to compile it."""
        if any(each.startswith("-flto=") for each in self.words):
            return self.optimises and not {"-emit-llvm-bc", "-emit-obj"}.isdisjoint(self.words)
        return any(re.fullmatch(r"-plugin-opt=(O[1-3]|mcpu=.*)", each) for each in self.words)


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    steps: tuple[Step, ...]
    """There are none if the compiler only prints something, as for `--version`, or rejects the command."""
    version: int = 0

    @property
    def compilations(self) -> list[Step]:
        return [each for each in self.steps if each.allocates]

    @property
    def sources(self) -> list[str]:
        return [each.words[-1] for each in self.compilations]

    @property
    def reads_standard_input(self) -> bool:
        return any(each.words[-1] in ("-", "/dev/stdin") and each.words[-2] != "-o" for each in self.steps)

    @property
    def prefix(self) -> Path:
        """Where the compiler itself is installed, whatever links and wrappers lead there."""
        return Path(self.compilations[0].words[0]).resolve().parents[1]

    def with_options(self, options: Sequence[str]) -> list[str]:
        """The command with more options for the compiler proper. The assembler and the linker see none."""
        return _inserted(self.words, [word for each in options for word in ("-Xclang", each)])


def ask_driver(words: Sequence[str]) -> Command:
    if not shutil.which(words[0]):
        raise InputError(f"the compiler {words[0]} is not on the PATH")
    done = subprocess.run(_inserted(words, ["-###"]), stdin=subprocess.DEVNULL, capture_output=True)
    said = os.fsdecode(done.stderr)
    if (version := re.search(r"\bclang version (\d+)", said)) is None:
        if done.returncode == 0 and re.search(r"^ \S", said, re.MULTILINE):
            raise InputError(f"ra-opt allocates inside clang, and {words[0]} is another compiler")
        return Command(tuple(words), ())
    steps = (
        Step(tuple(re.sub(r"(?s)\\(.)", r"\1", each) for each in re.findall(_WORD, line[0], re.DOTALL)))
        for line in _STEP.finditer(said)
    )
    return Command(tuple(words), () if done.returncode else tuple(steps), int(version[1]))


def _inserted(words: Sequence[str], options: Sequence[str]) -> list[str]:
    """Ours follow the compiler's name, where no word of the user's can take them for its value.

    A launcher such as ccache may come before that name.
    """
    named = (
        at for at, each in enumerate(words) if _COMPILER.fullmatch(Path(each).name) and shutil.which(each)
    )
    after = next(named, 0) + 1
    return [*words[:after], *options, *words[after:]]
