"""Write `data/TARGET.mc.json`, which `ra_ir.assembly.decoding` reads: the defs and implicit operands."""

import json
import subprocess
import tempfile
from pathlib import Path

from ra_ir.llvm.target.facts import DATA, DATA_VERSION, MACHINES


def write_assembler_tables() -> None:
    def output(*command: str | Path) -> str:
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "assembler")
        flags = output("llvm-config-19", "--cxxflags", "--ldflags", "--libs").split()
        output("clang++-19", Path(__file__).with_suffix(".cpp"), *flags, "-o", dump)
        for name in MACHINES:
            raw, groups = json.loads(output(dump, f"{name}-linux-gnu")), dict[str, list[str]]()
            for opcode, facts in sorted(raw["opcodes"].items()):
                if not opcode.startswith("PseudoV"):  # Thousands of these, and no assembler makes one.
                    groups.setdefault(json.dumps(facts), []).append(opcode)
            rows = ",\n".join(json.dumps([*json.loads(key), " ".join(each)]) for key, each in groups.items())
            head = f'"version": {DATA_VERSION},\n"registers": {json.dumps(" ".join(raw["registers"]))}'
            (DATA / f"{name}.mc.json").write_text(f'{{\n{head},\n"opcodes": [\n{rows}\n]\n}}\n', "utf-8")
