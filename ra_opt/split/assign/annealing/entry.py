"""The way into the compiled code.

Numba keeps that code on disk, so it is compiled once for each installation. That takes longer than most time
limits, so a search leaves it to another process.
"""

import fcntl
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from ra_opt.split.assign.annealing import steps
from ra_opt.split.assign.annealing.state import STATE, Array

SOURCES = "state", "grid", "routes", "fit", "clusters", "ripping", "steps"
SIGNATURE = numba.typeof(np.zeros(0, STATE)), numba.float64, numba.int64


def _dispatcher() -> Any:
    # To see whether its cache is stale, Numba looks only at this file and at what the function captures.
    digest = sha256(b"".join(Path(__file__).with_stem(each).read_bytes() for each in SOURCES)).digest()
    version = int.from_bytes(digest[:7])

    def anneal(state: Array, temperature: float, work: int) -> int:
        steps.run(state[0], temperature, work)
        return version

    dispatcher: Any = numba.njit(anneal)
    with suppress(RuntimeError):  # No folder can be written.
        dispatcher.enable_caching()
    return dispatcher


anneal = _dispatcher()


class _NotOnDisk(Exception):
    pass


class _Refusal(event.Listener):
    def on_start(self, _: object) -> None:
        raise _NotOnDisk

    def on_end(self, _: object) -> None:
        pass


def load() -> bool:
    """Whether `anneal` is ready. If it is not on disk, another process is set to compile it."""
    try:
        with event.install_listener("numba:compile", _Refusal()):
            anneal.compile(SIGNATURE)
    except _NotOnDisk:
        _compiler()
        return False
    return True


@cache
def _compiler() -> subprocess.Popen[bytes]:
    """It has a session of its own, so that it finishes even if the search ends first."""
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-P", "-c", f"import {__name__} as entry; entry.build()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment, start_new_session=True
    )


def build() -> None:
    """Make `anneal` ready, however long that takes. Of several processes, only one compiles."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        anneal.compile(SIGNATURE)
