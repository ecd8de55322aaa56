"""Stock assembly with its temporary registers replaced by names: is it allocated, and does it still run?

| Set | Has names for |
|---|---|
| `leaves` | In leaf functions, each caller-saved register but results and those that instructions fix |
| `squeezed` | The same, with all reserved but two, the arguments and those named, so that frames are needed |
| `callers` | In the other functions, each caller-saved register that carries no argument |

An argument register that gets a name is copied to it on entry. Each program is built with and without
inlining, which leaves few leaf functions. A function that is in both builds counts once, by its worse result.
"""

import argparse
import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import ra_opt
from benchmarks import records
from benchmarks.toolchain import build_ir, execute, stock_assembly
from ra_ir.assembly.dialects import Dialect, dialect_for
from ra_ir.assembly.dialects.base import Style
from ra_ir.assembly.module import AssemblyFile
from ra_ir.assembly.source.statements import Change, changed
from ra_ir.errors import InputError, Unsupported
from ra_reports.render import Table

SETS = ("leaves", "squeezed", "callers")
_FUNCTION = re.compile(r"(?ms)^([\w.$]+):[^\n]*@\1\n(.*?)^\.Lfunc_end\d+:")
_LEAVES = re.compile(r"(?m)^\t(blr?|callq?|jalr?|tail)\t|^\t(b|j\w+)\t[A-Za-z_]|TAILCALL")
_FIXING = {"rcx": r"%cl\b|%ch\b|rep", "rsi": r"rep", "rdi": r"rep"}


def with_names(dialect: Dialect, body: str, kind: str) -> str | None:
    """One function's text for a set, or None if it is not in that set."""
    if bool(_LEAVES.search(body)) != (kind == "callers"):
        return None
    machine = dialect.machine
    free = {unit for bank in dialect.banks.values() for unit in bank.units}
    free -= {*machine.callee_saved, *machine.reserved, *dialect.results}
    free -= set(dialect.arguments) if kind == "callers" else set()
    free -= {dialect.unit(name) for name, form in _FIXING.items() if re.search(form, body)}
    lines, named = [], dict[int, str]()

    def symbolic(unit: int, view: str) -> str:
        prefix, suffix = (view[0], view[1:]) if dialect.bank(view).name == "gpr" else (view, "")
        return f"{prefix}<t{unit}>{suffix}"

    for line in body.split("\n"):
        code = line.partition(f" {dialect.comment} ")[0]
        tokens = [each for each in dialect.tokens(code) if each.unit in free and re.match(r"\t[a-z]", line)]
        for each in tokens:
            named[each.unit] = max(
                named.get(each.unit, each.view), each.view, key=lambda at: dialect.views[at][1]
            )
        lines.append(changed(line, (Change(*each[:2], symbolic(each.unit, each.view)) for each in tokens)))
    if not named:
        return None
    added = []
    for unit in (each for each in dialect.arguments if each in named):
        bits = dialect.moved_bits(unit, dialect.views[named[unit]][1])
        copy = dialect.write_copy(unit, unit, bits, Style())
        target = dialect.tokens(copy)[-1 if dialect.name == "x86_64" else 0]
        added.append("\t" + changed(copy, [Change(*target[:2], symbolic(unit, target.view))]))
    if kind == "squeezed":
        spare = {*free, *machine.callee_saved} - {*dialect.link, *dialect.arguments}
        spare -= {each.unit for line in lines for each in dialect.tokens(line)}
        added.append(f"\t{dialect.comment} ra-opt: reserve {' '.join(map(dialect.spell, sorted(spare)[2:]))}")
    start = next(at for at, line in enumerate(lines) if "%bb.0:" in line) + 1
    return "\n".join([*lines[:start], *added, *lines[start:]])


def measure_assembly(arguments: argparse.Namespace) -> bool:
    same = True
    for target, program, inline in product(arguments.targets, arguments.programs, (True, False)):
        stock = stock_assembly(build_ir(arguments.out, target, program, inline=inline))
        expected = execute(arguments.out, target, stock).output
        for kind in arguments.sets:
            record = _allocate(arguments, target, stock, kind) | {"program": program}
            printed = execute(arguments.out, target, stock.with_suffix(f".{kind}.out.s")).output
            record["same"], build = printed == expected, "" if inline else "-no-inline"
            records.store(arguments.out, "assembly", f"{target}-{kind}-{program}{build}", record)
            same &= record["same"]
    return same


def _allocate(arguments: argparse.Namespace, target: str, stock: Path, kind: str) -> records.Record:
    """A function that is refused gets its stock text back, and the file is tried again."""
    triple, path = f"{target}-linux-gnu", stock.with_suffix(f".{kind}.s")
    text = stock.read_text(encoding="utf-8")
    bodies = {
        each[1]: (each, with_names(dialect_for(triple), each[2], kind)) for each in _FUNCTION.finditer(text)
    }
    chosen = {name: Change(*match.span(2), body) for name, (match, body) in bodies.items() if body}
    refused, results = dict[str, str](), dict[str, ra_opt.Result]()
    while True:
        renamed = changed(text, (each for name, each in chosen.items() if name not in refused))
        path.write_text(renamed, encoding="utf-8")
        try:
            file = AssemblyFile(path, triple)
        except InputError as error:
            before = "\n".join(renamed.split("\n")[: error.line])
            refused[re.findall(r"(?m)^([\w.$]+):.*@\1$", before)[-1]] = f"line {error.line}: {error.cause}"
            continue
        failed = {name: cause for name, _, cause in file.refusals}
        for name in file.readings.keys() - results.keys():
            function = file.readings[name].function
            results[name] = ra_opt.allocate(
                function, arguments.allocator, jobs=1, z3="off", time_limit=arguments.time_limit
            )
            failed |= {} if results[name].checked else {name: str(results[name].reason)}
        try:
            if not failed:
                written = file.allocated_text({name: each.allocation for name, each in results.items()})
                break
        except Unsupported as refusal:
            _, name, cause = str(refusal).split(": ", 2)
            if name not in chosen:
                raise
            failed[name] = cause
        refused |= failed
    stock.with_suffix(f".{kind}.out.s").write_text(written, encoding="utf-8")
    statuses = {name: str(each.status) for name, each in results.items() if name not in refused}
    spilling = [each[1] for each in _FUNCTION.finditer(written) if "ra-opt spill" in each[2]]
    return {"target": target, "set": kind, "statuses": statuses, "spilling": spilling, "refused": refused}


def assembly_tables(stored: Sequence[records.Record]) -> Iterator[Table]:
    rows, causes = [], []
    for target, kind in sorted({(each["target"], each["set"]) for each in stored}):
        group = [each for each in stored if (each["target"], each["set"]) == (target, kind)]
        allocated, refused, spilling = (
            {(each["program"], name) for each in group for name in each[key]}
            for key in ("statuses", "refused", "spilling")
        )
        unproved = {
            (each["program"], name)
            for each in group
            for name, status in each["statuses"].items()
            if status != "optimal"
        }
        counted = allocated | refused, allocated - refused, allocated - refused - unproved, spilling
        same = f"{sum(each['same'] for each in group)} of {len(group)}"
        rows.append([target, kind, *(str(len(each)) for each in counted), same])
        causes += [[target, kind, *pair] for each in group for pair in each["refused"].items()]
    headers = (
        "target",
        "set",
        "functions",
        "allocated",
        "proved",
        "with spills",
        "programs that print the same",
    )
    yield Table("Stock assembly with names for its temporaries", headers, rows, align="ll")
    yield Table("Refused", ("target", "set", "function", "cause"), causes, align="llll")
