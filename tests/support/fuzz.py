"""A fuzzer for every reader. From the `tests` folder:

    python -m support.fuzz --seconds 600 [READER...]

It mutates good files, and keeps each mutant that meets a new fate to mutate further. A reader must accept
its input or raise `InputError`, promptly. What it accepts must survive being written and read again.
"""

import argparse
import gzip
import json
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ra_heuristic import ALLOCATORS
from ra_ir.assembly.module import AssemblyFile
from ra_ir.check.checker import check
from ra_ir.check.verifier import verify
from ra_ir.cost import Prices, cost
from ra_ir.errors import GaveUp, IllegalAllocation, Infeasible, InputError, Unsupported
from ra_ir.formats.convert.machine import describe_machine
from ra_ir.formats.graphs import read_appel_george, read_dimacs
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.machines import load_machine, read_machine
from ra_ir.formats.matching import match_allocation
from ra_ir.formats.stored import Stored
from ra_ir.formats.syntax.machine import print_machine
from ra_ir.formats.text import read_text, write_text
from ra_ir.llvm import open_module, plugin
from ra_ir.llvm.opening import open_collected, open_with_plugin
from ra_ir.regalloc2.reader import read_log
from support.generate import random_function

ROOT = Path(__file__).parents[2]
VERSION_1 = ROOT / "tests" / "ir" / "formats" / "version1"
PATIENCE = 5
"""Seconds of CPU time after which one small input counts as a hang."""
POOL = 400
NESTED = ("description", "allocated", "surveyed")
"""The keys of a collected record whose strings hold JSON."""
TOKEN = re.compile(r'"[^"\n]*"|[%$]?[\w.]+|\s+|.', re.DOTALL)
NUMBERS = (0, 1, 2, 3, 7, 64, 255, 16_384, 65_537, 999_999, 10**9, 2**64, -1)
ODDITIES = (
    "",
    "\n",
    "\0",
    "\r",
    "\ufeff",
    '""',
    "\\",
    "İ",
    "²",
    "٣",
    "nan",
    "1e999",
    "9" * 5000,
    "..",
    "_",
    "[" * 2000,
)


def write_machine(machine):
    return "\n".join(("ra 1", *print_machine(describe_machine(machine)), ""))


def text_seeds():
    examples = [path.read_text() for path in sorted(ROOT.glob("examples/*.ra"))]
    machine = write_machine(load_machine(VERSION_1 / "tiny.machine"))
    everything = (VERSION_1 / "everything.ra").read_text().replace("machine tiny.machine", machine)
    return [*examples, everything, *(write_text([_allocated(random_function(seed))]) for seed in range(12))]


def json_seeds():
    return [write_json(read_text(text)) for text in text_seeds()]


def machine_seeds():
    paths = VERSION_1 / "tiny.machine", *sorted(ROOT.glob("ir/ra_ir/*/*.machine"))
    return [path.read_text() for path in paths]


def mir_seeds():
    return [path.read_text() for path in sorted(ROOT.glob("examples/**/*.mir"))]


def regalloc2_seeds():
    """Without the notes on live ranges, which would take most of the changes."""
    log = (ROOT / "examples" / "checksum.regalloc2").read_text(encoding="utf-8")
    short = re.sub(r".*(<<<|>>>).*\n", "", log)
    rare = short.replace("v227i reg", "v227i any", 1).replace(
        "Def: v226i reg", "Fixed: p4i [p4i], Def@Early: v226i limit(0..=7)"
    )
    return [log, short, re.sub(r"(?m)^\[.*?\] ", "", rare)]


def assembly_seeds():
    """The first line of each names its target."""
    paths = *sorted(ROOT.glob("tests/ir/assembly/*/*.s")), *sorted(ROOT.glob("examples/assembly/*/addmul.s"))
    return [f"# {path.parent.name}\n{path.read_text()}" for path in paths]


def collected_seeds():
    """Uncompressed, and with the JSON in their strings unpacked, so that changes reach into it."""
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "sum.c")).write_text(
            "int g(int); int f(int *p, int n) { int s = 7; while (n--) s += g(p[n]); return s; }"
        )
        records = open_with_plugin(source, "riscv64-linux-gnu", (), "c", None).records
    tree = json.loads(gzip.decompress(plugin.dump(list(records.values()))))
    for record in tree["records"]:
        record.update({key: json.loads(record[key]) for key in NESTED if record[key]})
    return [json.dumps(tree)]


def dimacs_seeds():
    return [
        "c ring\np edge 5 5\ne 1 2\ne 2 3\ne 3 4\ne 4 5\ne 5 1\n",
        "p col 3 2 2\ne 1 2\nc both ways\ne 2 1\n",
    ]


def appel_george_seeds():
    return ["6 2 % nodes, registers\n2 3 -1  2 0 5\n3 0 3 4 5\n-1  2 2 9\n\n5 1 0\n"]


def _allocated(function):
    with suppress(GaveUp, Infeasible, Unsupported):
        return Stored(function, ALLOCATORS["irc"].run(Prices(function)))
    return Stored(function)


def _survive(functions):
    try:
        assert read_text(write_text(functions)) == functions == read_json(write_json(functions))
        for stored in functions:
            if stored.allocation is not None:
                assert (
                    match_allocation(stored.function, stored).allocation.units() == stored.allocation.units()
                )
                with suppress(IllegalAllocation):
                    check(stored.function, stored.allocation)
                    cost(Prices(stored.function), stored.allocation)
    except InputError as error:
        raise AssertionError(f"it was accepted, and then refused: {error}") from error


def try_machine(text, path):
    machine = read_machine(text, str(path))
    with suppress(InputError):
        if read_machine(write_machine(machine)) == machine:
            return
    raise AssertionError("the machine does not read back")


def try_mir(text, path):
    path.with_suffix(".mir").write_text(text, encoding="utf-8")
    for function in open_module(path.with_suffix(".mir")).functions:
        verify(function)


def try_regalloc2(text, path):
    _survive(read_log(text.split("\n"), load_machine("cranelift-x86_64"), str(path)))


def try_collected(text, path):
    """A function that cannot be read is refused alone, and so is an allocation."""
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        tree = json.loads(text)
        for record in tree["records"]:
            record.update({key: json.dumps(record[key]) for key in NESTED if record.get(key)})
        text = json.dumps(tree)
    path.write_bytes(gzip.compress(text.encode(), compresslevel=1))
    recording = open_collected(path)
    allocations = recording.baseline("greedy")
    recording.source_maps()
    for function in recording.functions:
        _survive([Stored(function)])
        if not isinstance(allocation := allocations[function.name], str):
            with suppress(IllegalAllocation):
                check(function, allocation)
                cost(Prices(function), allocation)
    if recording.refusals:
        raise InputError(recording.refusals[0].reason, str(path))


def try_assembly(text, path):
    """Whatever is written has passed its own check, so it is a fault if that check fails."""
    target = next((each for each in ("aarch64", "riscv64") if each in text[:20]), "x86_64")
    path.write_text(text, encoding="utf-8")
    file = AssemblyFile(path, f"{target}-linux-gnu")
    stored = {name: _allocated(each.function) for name, each in file.readings.items()}
    if not file.refusals and all(each.allocation for each in stored.values()):
        try:
            file.allocated_text({name: each.allocation for name, each in stored.items()})
        except Unsupported as refusal:
            assert "fails its check" not in str(refusal) or "the assembler rejects" in str(refusal), refusal


def _colour(problem):
    if problem.nodes < 100:
        colouring = [node.starts[0] for node in problem.graph.nodes]
        assert problem.read_colouring(problem.write_colouring(colouring)) == colouring
        try:
            assert problem.check(colouring) == problem.graph.plain_cost(colouring)
        except IllegalAllocation:
            assert any(problem.graph.faults(colouring))


READERS = {
    "ra": (text_seeds, lambda text, path: _survive(read_text(text, str(path)))),
    "json": (json_seeds, lambda text, path: _survive(read_json(text, str(path)))),
    "machine": (machine_seeds, try_machine),
    "dimacs": (dimacs_seeds, lambda text, path: _colour(read_dimacs(text, str(path)))),
    "appel-george": (appel_george_seeds, lambda text, path: _colour(read_appel_george(text, str(path)))),
    "mir": (mir_seeds, try_mir),
    "assembly": (assembly_seeds, try_assembly),
    "regalloc2": (regalloc2_seeds, try_regalloc2),
    "collected": (collected_seeds, try_collected),
}


def mutate(choose, text, donor):
    """One change to a run of lines, tokens or characters, with material from `text` itself or `donor`."""
    split = choose.choice(
        [lambda each: each.splitlines(True), TOKEN.findall, TOKEN.findall, TOKEN.findall, list]
    )
    pieces, spare = split(text) or [""], split(choose.choice([text, donor])) or [""]
    at, other, length = (
        choose.randrange(len(pieces)),
        choose.randrange(len(spare)),
        choose.choice([1, 1, 2, 5]),
    )
    alike = [each for each in choose.choices(spare, k=40) if _kind(each) == _kind(pieces[at])] or spare
    match choose.randrange(20):
        case 0:
            del pieces[at:]
        case 1 | 2 | 3:
            del pieces[at : at + length]
        case 4 | 5 | 6:
            pieces[at:at] = spare[other : other + length]
        case 7 | 8:
            pieces[at] = choose.choice(ODDITIES)
        case 9 | 10 | 11:
            pieces[at] = re.sub(r"\d+", str(choose.choice(NUMBERS)), pieces[at], count=1)
        case _:
            pieces[at] = choose.choice(alike)
    return "".join(pieces)


def _kind(piece):
    return "a" if piece[:1].isalpha() else "0" if piece[:1].isdigit() else piece[:1]


def _members(tree):
    """Every container of a JSON tree, with each of its keys."""
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from _members(tree[key])


def mutate_json(choose, text, donor):
    """A change to the tree, since most changes to the text would get no further than the decoder."""
    try:
        tree = json.loads(text)
        members, spare = list(_members(tree)), list(_members(json.loads(choose.choice([text, donor]))))
        (parent, key), (source, name) = choose.choice(members), choose.choice(spare)
    except (ValueError, IndexError, RecursionError):
        return mutate(choose, text, donor)
    match choose.randrange(8):
        case 0:
            return mutate(choose, text, donor)
        case 1:
            del parent[key]
        case 2:
            parent[key] = choose.choice([None, True, False, [], "", 0.5, *NUMBERS])
        case 3 | 4 if isinstance(parent, dict):
            siblings = [each for each, _ in spare if isinstance(each, dict) and key in each] or [parent]
            parent.update([choose.choice(list(choose.choice(siblings).items()))])
        case 3 | 4:
            parent.insert(key, choose.choice(parent))
        case _:
            alike = [each[at] for each, at in spare if at == key and type(each[at]) is type(parent[key])]
            parent[key] = choose.choice(alike or [source[name]])
    return json.dumps(tree)


@dataclass
class Campaign:
    fates: Counter = field(default_factory=Counter)
    findings: dict = field(default_factory=dict)
    """For each place that failed, the first input that did it, and the traceback."""


def _hang(*_):
    raise TimeoutError(f"no answer in {PATIENCE} s")


def _fate(attempt, text, path):
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        attempt(text, path)
    except InputError as error:
        assert error.file is not None, f"a message names no file: {error}"
        return " ".join(re.findall(r"\b[a-z]{2,3}\b", error.cause))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return "accepted"


def fuzz(reader, seed=0, executions=None, seconds=None):
    """Run so many inputs, or for so many seconds."""
    make_seeds, attempt = READERS[reader]
    seeds, choose, campaign = make_seeds(), random.Random(seed), Campaign()
    pool, change = list(seeds), mutate_json if reader in ("json", "collected") else mutate
    previous, started = signal.signal(signal.SIGVTALRM, _hang), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        for done in count():
            if done == executions or (seconds and time.monotonic() - started > seconds):
                break
            text = choose.choice(choose.choice([seeds, pool]))
            for _ in range(choose.choice([1, 1, 1, 2, 4])):
                text = change(choose, text, choose.choice(pool))
            try:
                fate = _fate(attempt, text, Path(folder, "input"))
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                fate = (
                    "hang"
                    if isinstance(error, TimeoutError)
                    else f"{Path(place.filename).name}-{place.lineno}"
                )
                campaign.findings.setdefault(fate, (text, traceback.format_exc()))
            if fate not in campaign.findings and (fate == "accepted" or fate not in campaign.fates):
                pool.append(text)
                if len(pool) > POOL:
                    del pool[choose.randrange(POOL)]
            campaign.fates[fate] += 1
    signal.signal(signal.SIGVTALRM, previous)
    return campaign


def main():
    parser = argparse.ArgumentParser(description="Fuzz the readers of ra-opt.")
    parser.add_argument(
        "readers", nargs="*", metavar="READER", help=f"of {', '.join(READERS)} (default: all)"
    )
    parser.add_argument("--seconds", type=float, default=10, help="for each reader")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "fuzz", help="where failing inputs go")
    arguments = parser.parse_args()
    failed = False
    for reader in arguments.readers or READERS:
        started = time.process_time()
        campaign = fuzz(reader, arguments.seed, seconds=arguments.seconds)
        spent = time.process_time() - started
        for place, (text, trace) in campaign.findings.items():
            arguments.out.mkdir(parents=True, exist_ok=True)
            (path := arguments.out / f"{reader}-{place}").write_text(text, encoding="utf-8")
            print(f"{path}\n{trace}", file=sys.stderr)
            failed = True
        counts = f"{campaign.fates.total():,} inputs, {campaign.fates['accepted']:,} accepted"
        print(
            f"{reader}: {counts}, {len(campaign.findings)} findings, in {spent:.0f} s of CPU",
            flush=True,
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
