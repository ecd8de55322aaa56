"""Write `data/TARGET.json` for each target, from LLVM itself. This needs clang-19 and llvm-19-dev.

`dump.cpp` asks libLLVM for its tables. This module groups the opcodes that look alike to an allocator.
`ra_ir.llvm.target.facts` says what the result holds.
"""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ra_ir.llvm.generate.assembler import write_assembler_tables
from ra_ir.llvm.target.facts import DATA, DATA_VERSION
from ra_ir.llvm.target.specs import TARGETS, Target
from ra_ir.llvm.target.tables import Place, Raw, distil_registers

SUBTARGETS = {
    "riscv64": ("+m,+a,+f,+d,+c", "lp64d"),
    "aarch64": ("+neon", ""),
    "x86_64": ("+avx512f,+avx512vl,+avx512bw,+avx512dq", ""),
}
"""The features and the ABI under which to ask. Which opcodes exist does not depend on them."""


def masks(raw: Raw, placed: dict[str, Place]) -> Iterator[tuple[str, dict[int, int]]]:
    """For each register mask, how many bits it preserves in each unit where it preserves any."""
    for name, preserved in sorted(raw["masks"].items()):
        kept = sorted(placed[each] for each in preserved if each in placed)
        yield name, {unit: bits for unit, width, bits, _ in kept if width == 1}


def forms(opcode: Raw, zero: str) -> Iterator[tuple[str, str]]:
    """The shape and the new opcode of each way in which LLVM folds a stack slot into an opcode."""
    registers = {index for index, cls in enumerate(opcode["classes"]) if cls}
    immediates = [index for index, cls in enumerate(opcode["classes"]) if not cls]
    for fold in opcode["folds"]:
        results = {value: result for value, result in sorted(fold["results"].items()) if result}
        spilled = sorted({*fold["operands"], *(use for at, use in opcode["ties"] if at in fold["operands"])})
        if not results:
            if fold["with_zero"]:  # Such as `ADD_UW` of `x0`, which becomes a word load.
                name, operands, bits = fold["with_zero"]
                yield json.dumps([spilled, operands, bits, [len(opcode["classes"]) - 1, f"${zero}"]]), name
            continue
        if len(results) < len(fold["results"]):
            if len(results) == 1 and len(immediates) == 1:  # Such as `ANDI 255`, which becomes a byte load.
                [(value, (name, operands, bits))] = results.items()
                yield json.dumps([spilled, operands, bits, [immediates[0], value]]), name
            continue
        name, operands, bits = results["0"]
        waiting = iter(immediates)
        shape = [
            next(waiting, None) if each != results["1"][1][at] else each for at, each in enumerate(operands)
        ]
        named = {each for each in shape if isinstance(each, int)}
        is_uniform = all(
            result[:2] == [name, [value if each in immediates else each for each in shape]]
            for value, result in results.items()
        )
        if is_uniform and named == (registers | set(immediates)) - set(spilled):
            yield json.dumps([spilled, shape, bits, None]), name


def distil(target: Target, raw: Raw, for_size: Raw) -> Raw:
    registers = distil_registers(target, raw)
    placed, known = registers["registers"], {"", *registers["classes"]}
    signatures: dict[str, list[str]] = {}
    folds: dict[str, list[str]] = {}
    size_folds: dict[str, list[str]] = {}
    commutes: dict[str, list[str]] = {}
    for name, opcode in sorted(raw["opcodes"].items()):
        signature = json.dumps([opcode["classes"], opcode["ties"], opcode["traits"]])
        signatures.setdefault(signature, []).append(name)
        if known.issuperset(opcode["classes"]):
            for *pair, commuted in opcode["commutes"]:
                commutes.setdefault(json.dumps(pair), []).append(f"{name}:{commuted}")
            always = list(forms(opcode, zero_register(target)))
            for shape, folded in dict.fromkeys(
                [*always, *forms(for_size["opcodes"][name], zero_register(target))]
            ):
                (folds if (shape, folded) in always else size_folds).setdefault(shape, []).append(
                    f"{name}:{folded}"
                )
    return registers | {
        "masks": dict(masks(raw, placed)),
        "callee_saved": [name for name in raw["callee_saved"] if name in placed],
        "opcodes": listed(signatures),
        "folds": listed(folds),
        "size_folds": listed(size_folds),
        "commutes": listed(commutes),
    }


def listed(groups: dict[str, list[str]]) -> list[list[Any]]:
    return [[*json.loads(key), " ".join(names)] for key, names in groups.items()]


def zero_register(target: Target) -> str:
    return next(iter(target.zero_registers), "")


def as_text(data: Raw) -> str:
    """JSON with one entry on each line, so that a change makes a small diff."""
    sections = [f'"version": {DATA_VERSION}']
    for title, entries in data.items():
        if isinstance(entries, dict):
            lines, ends = [json.dumps({key: each})[1:-1] for key, each in entries.items()], "{}"
        else:
            lines, ends = [json.dumps(each) for each in entries], "[]"
        sections.append(f'"{title}": {ends[0]}\n' + ",\n".join(lines) + f"\n{ends[1]}")
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main() -> None:
    def output(*command: str | Path) -> str:
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "dump")
        flags = output("llvm-config-19", "--cxxflags", "--ldflags", "--libs").split()
        output("clang++-19", Path(__file__).with_name("dump.cpp"), *flags, "-o", dump)
        for name, subtarget in SUBTARGETS.items():
            target = TARGETS[name]
            command = dump, f"{name}-linux-gnu", *subtarget, zero_register(target)
            data = distil(target, json.loads(output(*command)), json.loads(output(*command, "optsize")))
            (DATA / f"{name}.json").write_text(as_text(data), encoding="utf-8")


if __name__ == "__main__":
    main()
    write_assembler_tables()
