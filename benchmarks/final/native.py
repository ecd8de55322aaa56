"""Running time on this machine, from paired, interleaved runs."""

import resource
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.toolchain import ToolFailed, run

SECONDS = 0.3
"""In each round, the two builds take turns until the stock one has run for so long."""


def time_ratios(
    ours: Sequence[Path], stock: Sequence[Path], words: Sequence[Path], rounds: int
) -> list[float]:
    """Our processor time over the stock build's, for each round.

    Each round links both anew, with the functions in another order, so that no one layout decides.
    """
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        programs = Path(scratch, "a"), Path(scratch, "b")
        for seed in range(1, rounds + 1):
            for program, objects in zip(programs, (ours, stock)):
                shuffled = f"-Wl,--shuffle-sections=.text*={seed}"
                run("clang-19", "-static", "-fuse-ld=lld", shuffled, *objects, "-lm", "-o", program)
            times: dict[Path, list[float]] = {program: [] for program in programs}
            outputs = set()
            while sum(times[programs[1]]) < SECONDS:
                for program in programs[:: 1 if (seed + len(times[programs[0]])) % 2 else -1]:
                    before = _seconds_of_children()
                    outputs.add(run(program, *words, env={}).stdout)
                    times[program].append(_seconds_of_children() - before)
            if len(outputs) > 1:
                raise ToolFailed(f"{ours[0].name} does not print what the stock build prints")
            ratios.append(median(a / b for a, b in zip(*times.values())))
    return ratios


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
