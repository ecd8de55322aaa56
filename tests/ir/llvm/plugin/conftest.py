import subprocess
from dataclasses import replace
from itertools import count

import pytest

from benchmarks.toolchain import run
from ra_heuristic import ALLOCATORS
from ra_ir.cost import Prices
from ra_ir.errors import Unsupported
from ra_ir.llvm import plugin
from ra_ir.llvm.toolchain.plugin_cache import build_plugin


class Builder:
    """Compiles one file through the plugin, with LLVM's verifier on."""

    def __init__(self, llvm, folder):
        self.llvm, self.folder, self.numbers = llvm, folder, count()

    def command(self, source, target, *flags):
        """Each has an output of its own, which `self.output` names."""
        self.target, self.output = target, self.folder / f"{next(self.numbers)}.o"
        if isinstance(source, str):
            (path := self.output.with_suffix(".c")).write_text(source)
            source = path
        words = "-O2", f"--target={target}-linux-gnu", "-mllvm", "-verify-machineinstrs", *flags
        return [self.llvm.tool("clang"), *words, "-c", str(source), "-o", str(self.output)]

    def compile(self, source, target, *flags, choose=None):
        loading = f"-fplugin={build_plugin(self.llvm)}"
        done = plugin.run(self.command(source, target, loading, *flags), choose)
        assert done.process.returncode == 0, done.process.stderr.decode()
        return done

    def allocate(self, source, target, *flags):
        """Gives the names of the functions that were left to LLVM."""
        done = self.compile(source, target, *flags, choose=self.crowded)
        assert not done.failures
        return [each.name for each in done.records if each.fingerprint not in done.applied]

    @staticmethod
    def crowded(record):
        """An allocation with few integer registers, which has edits wherever there can be any."""
        try:
            function = record.function
        except Unsupported:
            return None
        classes = {
            each.cls for block in function.blocks for one in block.instructions for each in one.operands
        }
        fixed = {start for cls in classes if len(cls.starts) < 5 for start in cls.starts}
        free = [unit for unit in function.machine.banks[0].units if unit not in function.unusable | fixed]
        saved = [unit for unit in free if unit in function.machine.callee_saved]
        kept = {*saved[:2], *[unit for unit in free if unit not in saved][-3:]}
        function = replace(function, reserved=function.reserved | set(free) - kept)
        return ALLOCATORS["linear-scan"].run(Prices(function))

    def link(self, driver="clang-19"):
        program = self.output.with_suffix("")
        run(
            driver, f"--target={self.target}-linux-gnu", "-static", "-fuse-ld=lld", self.output, "-o", program
        )
        return program

    def execute(self, *words, driver="clang-19"):
        emulator = f"qemu-{self.target.replace('powerpc', 'ppc')}"
        command = [emulator, self.link(driver), *words]
        return subprocess.run(command, capture_output=True, text=True, cwd=self.folder, timeout=60)


@pytest.fixture
def each_llvm(plugin_llvm, qemu, tmp_path):
    return Builder(plugin_llvm, tmp_path)


@pytest.fixture
def newest(newest_llvm, qemu, tmp_path):
    return Builder(newest_llvm, tmp_path)
