"""Runs a command that has loaded the plugin, and answers the plugin for each function.

The plugin connects once for each function, and the compiler waits meanwhile. Connections are served one at a
time, so threads and processes of one command simply take turns.
"""

import os
import socket
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from io import BufferedRWPair
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, NamedTuple

import msgspec

from ra_ir.allocation import Allocation
from ra_ir.errors import RaError, Unsupported
from ra_ir.llvm.plugin.record import Record, registers_of

Choose = Callable[[Record], Allocation | None]

SURVEY_OPTION = "-experimental-debug-variable-locations=false"
"""LLVM's option for a `survey`. With it, variables name their registers on every target."""

_SUSPECTS = 3
"""How many functions are blamed in turn for a compiler that fails, before all are declined."""
_LONG_PATH = 80
"""The path of a socket has at most 107 bytes."""


class Compilation(NamedTuple):
    process: subprocess.CompletedProcess[bytes]
    records: list[Record]
    """Of every function. Those that LLVM allocated have that allocation."""
    applied: dict[str, Allocation]
    """By fingerprint, what was read back from the code that a plan made. It has been checked."""
    failures: dict[str, str]
    """By fingerprint, why a chosen allocation was not applied."""


def run(
    command: Sequence[str], choose: Choose | None = None, stdin: bytes | None = None, cwd: Path | None = None
) -> Compilation:
    """Compile with the allocation that `choose` gives for each function, or else with LLVM's.

    If one turns out wrong once it is applied, or LLVM fails on it, the command runs again without it.
    """
    session = _Session(command, choose, stdin, cwd)
    for suspects in range(_SUSPECTS, -1, -1):
        done = session.compile_until_checked()
        if not done.process.returncode or not session.planned:
            break
        # LLVM finishes each function before it starts the next.
        blamed = session.planned[-1:] if suspects else session.planned
        plain = _Session(command, None, stdin, cwd).compile() if suspects in (_SUSPECTS, 0) else None
        if plain and plain.process.returncode:
            return plain
        session.failures |= dict.fromkeys(
            blamed, f"LLVM failed after it was applied: {_complaint(done.process)}"
        )
        if plain and not suspects:
            return plain._replace(failures=session.failures)
    return done


def survey(command: Sequence[str], stdin: bytes | None = None) -> dict[tuple[str, str], str]:
    """What a command with debug information says of each function's source, by module and name.

    Its output must be thrown away. If it fails, the functions that it did not reach are missing.
    """
    session = _Survey(command, None, stdin, None)
    session.answers = {}
    session.compile()
    return session.answers


def socket_folder() -> TemporaryDirectory[str]:
    """A temporary folder whose path is short enough for a socket."""
    return TemporaryDirectory(dir=None if len(os.fsencode(gettempdir())) < _LONG_PATH else "/tmp")


def _complaint(process: subprocess.CompletedProcess[bytes]) -> str:
    lines = process.stderr.decode(errors="replace").splitlines()
    telling = (line for word in ("Bad machine code", "Assertion", "error") for line in lines if word in line)
    return next(telling, f"it ended with status {process.returncode}").strip("* ")[:300]


def _spillable_classes(triple: str, tables: str) -> list[str]:
    """LLVM has no spill for some tuples of integer registers, and may crash if it is asked for one."""
    try:
        machine = registers_of(triple, tables).machine
    except Unsupported:
        return []
    spillable = (cls for cls in machine.classes if cls.bank.spillable)
    return [cls.name for cls in spillable if cls.width == 1 or cls.bank is not machine.banks[0]]


class _Session:
    def __init__(
        self, command: Sequence[str], choose: Choose | None, stdin: bytes | None, cwd: Path | None
    ) -> None:
        self.command, self.choose, self.stdin, self.cwd = command, choose, stdin, cwd
        self.tables: dict[object, str] = {}
        self.chosen: dict[object, Allocation | None] = {}
        self.failures: dict[str, str] = {}

    def compile_until_checked(self) -> Compilation:
        done = self.compile()
        while not self.failures.keys().isdisjoint(self.planned):
            done = self.compile()
        return done

    def compile(self) -> Compilation:
        self.records: list[Record] = []
        self.applied: dict[str, Allocation] = {}
        self.planned: list[str] = []
        # The listener closes first, so that a compiler which is left waiting by an exception ends.
        with (
            socket_folder() as folder,
            ThreadPoolExecutor(1) as pool,
            socket.socket(socket.AF_UNIX) as listener,
        ):
            listener.bind(path := os.path.join(folder, "socket"))
            listener.listen(socket.SOMAXCONN)
            environment = os.environ | {"RA_OPT_SOCKET": path}
            if self.choose:  # The files that clang leaves after a crash would not show it without ra-opt.
                environment["CLANG_CRASH_DIAGNOSTICS_DIR"] = folder
            process = pool.submit(
                subprocess.run,
                self.command,
                input=self.stdin,
                capture_output=True,
                cwd=self.cwd,
                env=environment,
            )
            process.add_done_callback(lambda _: _wake(path))
            while not process.done():
                with (
                    suppress(ConnectionError),
                    listener.accept()[0] as connection,
                    connection.makefile("rwb") as stream,
                ):
                    self.serve(_Channel(stream))
        if not process.result().returncode:
            for unread in set(self.planned) - self.applied.keys():
                self.failures.setdefault(unread, "with these options, LLVM does not list the applied code")
        return Compilation(process.result(), self.records, self.applied, self.failures)

    def serve(self, channel: "_Channel") -> None:
        heading = msgspec.json.decode(channel.read())
        has_variables, triple = heading.pop("has_variables"), heading["triple"]
        features = tuple(heading.pop("features"))
        if (subtarget := (triple, heading["version"], heading.pop("processor"), features)) not in self.tables:
            self.tables[subtarget] = channel.ask({"request": "tables"})
        classes = _spillable_classes(triple, self.tables[subtarget])
        description = channel.ask({"request": "function", "classes": classes})
        record = Record(**heading, features=features, tables=self.tables[subtarget], description=description)
        self.records.append(record)
        if not (self.choose and self.apply(record, channel, has_variables)):
            self.records[-1] = replace(record, allocated=channel.ask({"request": "decline"}))

    def apply(self, record: Record, channel: "_Channel", has_variables: bool) -> bool:
        """Whether the plugin was asked to change the function."""
        from ra_ir.check.checker import check
        from ra_ir.llvm.plugin.plan import make_plan, provenance

        assert self.choose
        if (asked := (record.source, record.name, record.fingerprint)) not in self.chosen:
            self.chosen[asked] = self.choose(record)
        if (allocation := self.chosen[asked]) is None or record.fingerprint in self.failures:
            return False
        count = len(self.planned)
        try:
            check(record.function, allocation)
            self.planned.append(record.fingerprint)
            variables = msgspec.json.decode(channel.ask({"request": "variables"})) if has_variables else []
            listing = channel.ask(plan := make_plan(record.lifted, allocation, variables))
            self.applied[record.fingerprint] = record.read_back(listing, True, provenance(plan))
        except ConnectionError:
            raise
        except RaError as error:
            self.failures[record.fingerprint] = str(error)
        except Exception as bug:  # Whatever goes wrong in ra-opt, the build must go on.
            self.failures[record.fingerprint] = f"{type(bug).__name__}: {bug}, which is a bug"
        return len(self.planned) > count


class _Survey(_Session):
    answers: dict[tuple[str, str], str]

    def serve(self, channel: "_Channel") -> None:
        heading = msgspec.json.decode(channel.read())
        if heading["has_variables"]:
            self.answers[heading["source"], heading["name"]] = channel.ask({"request": "source"})
        else:
            channel.ask({"request": "decline"})


class _Channel(NamedTuple):
    stream: BufferedRWPair

    def read(self) -> str:
        if not (line := self.stream.readline()).endswith(b"\n"):
            raise ConnectionError
        return line.decode()

    def ask(self, request: dict[str, Any]) -> str:
        self.stream.write(msgspec.json.encode(request) + b"\n")
        self.stream.flush()
        return self.read()


def _wake(path: str) -> None:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as waker:
        waker.connect(path)
