"""The peak memory of the processes that this one starts."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

POLL_SECONDS = 0.25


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
                status = Path(f"/proc/{child.pid}/status").read_text(encoding="utf-8")
                if child.name().startswith("python") and (found := re.search(r"VmHWM:\s*(\d+)", status)):
                    peaks[child.pid] = int(found[1]) << 10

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
