"""The peak memory of processes."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

POLL_SECONDS = 0.25


def high_water_mark(pid: int) -> int:
    """The most bytes that a process has held, or 0 if it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(encoding="utf-8"))
    return int(found[1]) << 10 if found else 0


@contextmanager
def python_peaks() -> Iterator[dict[int, int]]:
    """The most bytes that each Python descendant has held, by process id. LLVM's tools are left out.

    Linux keeps each process's high-water mark, so polling misses only the last moments of one that ends.
    """
    peaks: dict[int, int] = {}
    done = threading.Event()

    def poll() -> None:
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, OSError):
                if child.name().startswith("python") and (peak := high_water_mark(child.pid)):
                    peaks[child.pid] = peak

    def watch() -> None:
        while not done.wait(POLL_SECONDS):
            poll()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
        poll()


def mebibytes(count: int) -> str:
    return f"{count / (1 << 20):,.1f}"
