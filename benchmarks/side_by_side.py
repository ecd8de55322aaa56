"""ra-opt and SLOTHY on the same files: straight-line AArch64 kernels with symbolic registers.

A kernel loads some values, replaces them one by one, and stores them. Each time is that of a whole command,
from starting Python to the written file, with the tool's own checks of its result.
"""

import argparse
import json
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from random import Random

from benchmarks import records
from benchmarks.toolchain import HERE, RA_OPT, TooSlow, run
from ra_reports.render import Table

_FREE = "x19..x30 v8..v15"
"""SLOTHY may overwrite callee-saved registers, so ra-opt may as well."""
GRACE = 3
"""SLOTHY's limit is for one call of its solver, so it is stopped after this many times the limit."""


@dataclass(frozen=True)
class Family:
    neon: bool
    live: int
    """How many values are live throughout, the address in x0 aside."""
    registers: int
    """How many registers both tools may use for them."""


FAMILIES = {
    "neon": Family(neon=True, live=16, registers=32),
    "scalar": Family(neon=False, live=16, registers=17),
    "spilling": Family(neon=False, live=14, registers=12),
}


@dataclass(frozen=True)
class Operation:
    opcode: str
    result: int | None
    sources: tuple[int, ...] = ()
    offset: int | None = None


def kernel(family: Family, size: int) -> list[Operation]:
    """Values are numbered. `mla` adds to its first source in place."""
    random, live = Random(size), list(range(family.live))
    code = [Operation("ldr", value, offset=16 * value) for value in live]
    for result in range(family.live, size - family.live):
        index, *others = random.sample(range(family.live), 3)
        opcode = random.choice(("add", "sub", "mul", "mla" if family.neon else "madd"))
        sources = [live[each] for each in (index, *others)]
        code.append(Operation(opcode, result, tuple(sources[: 3 if opcode in ("mla", "madd") else 2])))
        live[index] = result
    return code + [Operation("str", None, (value,), 16 * index) for index, value in enumerate(live)]


def as_assembly(family: Family, code: Sequence[Operation]) -> str:
    """To SLOTHY, the directives for ra-opt are comments. It is told the same by its configuration."""
    names: dict[int, str] = {}
    lines = [f"// ra-opt: fragment kernel inputs x0 reserve {' '.join(_reserved(family))} clobbers {_FREE}"]
    for each in code:
        in_place = each.opcode == "mla"
        if each.result is not None:
            names[each.result] = names[each.sources[0]] if in_place else f"a{each.result}"
        operands = [names[value] for value in (each.result, *each.sources[in_place:]) if value is not None]
        if each.offset is not None:
            lines.append(f"{each.opcode} {'q' if family.neon else 'x'}<{operands[0]}>, [x0, #{each.offset}]")
        else:
            form = "v<{}>.4s" if family.neon else "x<{}>"
            lines.append(f"{each.opcode} {', '.join(map(form.format, operands))}")
    return "\n".join([*lines, "// ra-opt: end", ""])


def _reserved(family: Family) -> list[str]:
    return [f"x{number}" for number in range(family.registers + 1, 31)]


def measure_slothy(arguments: argparse.Namespace) -> bool:
    limit = str(arguments.time_limit)
    for name, size in product(arguments.families, arguments.sizes):
        family = FAMILIES[name]
        with tempfile.TemporaryDirectory() as scratch:
            source, output = Path(scratch, "kernel.s"), Path(scratch, "out.s")
            source.write_text(as_assembly(family, kernel(family, size)), encoding="utf-8")
            options = "--target", "aarch64-linux-gnu", "--time-limit", limit, "--json"
            ours = _timed(arguments, output, *RA_OPT, "allocate", source, "-o", output, *options)
            # Spilling makes SLOTHY's model larger, so it is switched on only where it is needed.
            spills = "spills" if family.live > family.registers else "none"
            driver = arguments.python.absolute(), "-I", (HERE / "slothy_driver.py").resolve()
            theirs = _timed(arguments, output, *driver, source, output, limit, spills, *_reserved(family))
        record = {"family": name, "size": size, "ours": ours, "theirs": theirs}
        records.store(arguments.out, "slothy", f"{name}-{size:04}", record)
    return True


def _timed(arguments: argparse.Namespace, output: Path, *command: str | Path) -> records.Record:
    """What a command prints, with its time, and the spills and reloads in the file that it writes."""
    output.unlink(missing_ok=True)
    seconds, started = GRACE * arguments.time_limit, time.monotonic()
    try:
        said = json.loads(run(*command, cwd=output.parent, seconds=seconds).stdout)
    except TooSlow:
        return {"seconds": None, "stopped_after": seconds}
    elapsed, code = time.monotonic() - started, output.read_text(encoding="utf-8") if output.exists() else ""
    spills, reloads = (
        len(re.findall(rf"{each} \w+, \[sp", code)) if code else None for each in ("str", "ldr")
    )
    return dict(said) | {"seconds": elapsed, "spills": spills, "reloads": reloads}


def slothy_tables(stored: Sequence[records.Record]) -> Iterator[Table]:
    rows = []
    for each in sorted(stored, key=lambda each: (each["family"], each["size"])):
        ours, theirs = each["ours"], each["theirs"]
        row = [each["family"], str(each["size"]), f"{ours['seconds']:.2f}", ours["status"], _traffic(ours)]
        if theirs["seconds"] is None:
            row += [f"stopped at {theirs['stopped_after']}", "no answer", "-"]
        else:
            ratio = "-" if theirs["spills"] is None else f"{theirs['seconds'] / ours['seconds']:.1f}"
            row += [f"{theirs['seconds']:.2f}", _traffic(theirs), ratio]
        rows.append(row)
    headers = "ra-opt, s", "status", "spills + reloads", "SLOTHY, s", "spills + reloads", "ratio of times"
    yield Table("Side by side with SLOTHY", ("kernel", "instructions", *headers), rows)


def _traffic(outcome: records.Record) -> str:
    return "no answer" if outcome["spills"] is None else f"{outcome['spills']} + {outcome['reloads']}"
