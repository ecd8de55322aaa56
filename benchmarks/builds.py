"""Programs built by `ra-opt cc` under varied flags, each held against the stock compiler's build."""

import argparse
import json
import random
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, product
from pathlib import Path

from benchmarks import records
from benchmarks.toolchain import HERE, RA_OPT, ToolFailed, run
from ra_ir.llvm.toolchain.installation import find_llvm
from ra_reports.render import Table

QUICK_SECONDS = 2
"""A csmith program whose stock build takes longer than this, or fails, is skipped. Many never end."""
SMALL_CSMITH = "--max-funcs", "4", "--max-block-depth", "3"
VERIFIED = "-mllvm", "-verify-machineinstrs", "-fno-crash-diagnostics"
DRAWS = 3
LEVELS = "-O1", "-O2", "-O2", "-O3", "-Os", "-Oz"
FLAGS = (
    "-g",
    "-fPIC",
    "-fno-inline",
    "-fexceptions",
    "-funroll-loops",
    "-ffunction-sections",
    "-fno-omit-frame-pointer",
    "-fstack-protector-strong",
)
PROCESSORS = {
    "x86_64": ("-march=x86-64", "-march=x86-64-v2", "-march=x86-64-v3"),
    "aarch64": ("-march=armv8-a", "-march=armv8.4-a", "-mcpu=cortex-a72"),
    "riscv64": ("-march=rv64gc", "-march=rv64g", "-march=rv64gc_zba_zbb"),
    "powerpc64le": ("-mcpu=pwr8", "-mcpu=pwr9"),
}


def measure_builds(arguments: argparse.Namespace) -> bool:
    """The corpus in each setting, and then csmith's programs, each in the next setting."""
    settings, passed = list(product(arguments.llvm, arguments.targets)), []
    for (llvm, target), program in product(settings, arguments.programs):
        passed.append(_measure(arguments, llvm, target, program))
    seeds = count(arguments.first_seed)
    for number in range(arguments.count):
        outcomes = (_measure(arguments, *settings[number % len(settings)], f"csmith{each}") for each in seeds)
        passed.append(next(each for each in outcomes if each is not None))
    return all(passed)


def _measure(arguments: argparse.Namespace, llvm: str, target: str, program: str) -> bool | None:
    """Whether it went well, or None if the program is skipped."""
    chosen, in_corpus = find_llvm(llvm), program in arguments.programs
    chance = random.Random(f"{program} {target} {chosen.version}")
    allocator = chance.choice(arguments.allocators)
    record = {"llvm": chosen.version, "target": target, "program": program, "in_corpus": in_corpus}
    record |= {"allocator": allocator, "failure": None, "rows": [], "differs": False}
    with tempfile.TemporaryDirectory() as scratch:
        folder, source = Path(scratch), HERE / "programs" / f"{program}.c"
        if is_cpp := source.with_suffix(".cpp").exists():
            source = source.with_suffix(".cpp")
        if program.startswith("csmith"):
            source, shape = folder / f"{program}.c", () if in_corpus else SMALL_CSMITH
            run("csmith", "--seed", program.removeprefix("csmith"), *shape, "-o", source, cwd=folder)
        clang = (
            chosen.tool("clang"),
            f"--target={target}-linux-gnu",
            *_corpus_flags(),
            "-std=gnu++17" if is_cpp else "-std=gnu11",
            *VERIFIED,
            "-c",
            source,
        )
        record["flags"] = flags = _build_stock(clang, target, chance, folder / "stock.o")
        try:
            expected = _output(target, folder / "stock.o", is_cpp, 120 if in_corpus else QUICK_SECONDS)
        except ToolFailed:
            if in_corpus:
                raise
            return None
        options = "--allocator", allocator, "--time-limit", str(arguments.time_limit), "--z3", "off"
        ours, log = folder / "ours.o", folder / "log.jsonl"
        try:
            said = run(
                *RA_OPT, "cc", *options, "--log", log, "--", *clang, *flags, "-o", ours
            ).stderr.decode()
            if warning := re.search("^ra-opt: .*warning: .*", said, re.MULTILINE):
                raise ToolFailed(warning[0])
            record["rows"] = list(map(json.loads, log.read_text(encoding="utf-8").splitlines()))
            record["differs"] = ours.read_bytes() != (folder / "stock.o").read_bytes()
            if _output(target, ours, is_cpp, 120) != expected:
                raise ToolFailed("it does not print what the stock build prints")
        except ToolFailed as fault:
            record["failure"] = str(fault)
            setting = f"LLVM {chosen.version}, {target}, {allocator}, {' '.join(flags)}"
            print(f"FAILED {program} ({setting}): {fault}", file=sys.stderr)
    records.store(arguments.out, "builds", f"{chosen.version}-{target}-{program}", record)
    return record["failure"] is None


def _build_stock(clang: Sequence[str | Path], target: str, chance: random.Random, code: Path) -> list[str]:
    """The flags that were drawn. Stock LLVM fails its own verifier under a few, and then others are drawn."""
    for draws_left in reversed(range(DRAWS)):
        flags = [chance.choice(LEVELS), chance.choice(PROCESSORS[target])]
        flags += [each for each in FLAGS if chance.random() < 0.3]
        try:
            run(*clang, *flags, "-o", code)
            break
        except ToolFailed:
            if not draws_left:
                raise
            print(f"stock clang fails on {clang[-1]} for {target} with {' '.join(flags)}", file=sys.stderr)
    return flags


def _corpus_flags() -> list[str]:
    def owned(package: str, name: str) -> Path:
        files = run("dpkg", "-L", package).stdout.decode().splitlines()
        return Path(next(each for each in files if each.endswith(f"/{name}")))

    headers = ("libxxhash-dev", "xxhash.h"), ("libcsmith-dev", "csmith.h"), ("zlib1g-dev", "enough.c")
    font = f'-DFONT="{owned("fonts-dejavu-core", "DejaVuSerif.ttf")}"'
    folders = (f"-idirafter{owned(*each).parent}" for each in headers)
    return ["-w", "-ffp-contract=off", font, *folders]


def _output(target: str, code: Path, is_cpp: bool, seconds: float) -> bytes:
    program, driver = code.with_suffix(""), "clang++-19" if is_cpp else "clang-19"
    run(driver, f"--target={target}-linux-gnu", "-static", "-fuse-ld=lld", code, "-lm", "-o", program)
    return run(f"qemu-{target.replace('powerpc', 'ppc')}", program, cwd=code.parent, seconds=seconds).stdout


def builds_tables(stored: Sequence[records.Record]) -> Iterator[Table]:
    groups = defaultdict(list)
    for each in stored:
        groups["corpus" if each["in_corpus"] else "csmith", each["llvm"]].append(each)
    rows = []
    for (programs, llvm), builds in sorted(groups.items()):
        functions = [row for each in builds for row in each["rows"]]
        right, differing = (
            sum(not each["failure"] for each in builds),
            sum(each["differs"] for each in builds),
        )
        counts = llvm, len(builds), right, differing, len(functions), sum(row["checked"] for row in functions)
        rows.append([programs, *map(str, counts)])
    heads = (
        "programs",
        "LLVM",
        "built",
        "right",
        "code differs from stock",
        "functions",
        "allocated by ra-opt",
    )
    yield Table("Programs built by ra-opt cc", heads, rows)
