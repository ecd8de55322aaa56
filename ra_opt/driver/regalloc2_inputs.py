"""WebAssembly and regalloc2's logs, with the allocations that regalloc2 itself gives them."""

from pathlib import Path

from ra_ir.errors import InputError
from ra_ir.formats.machines import load_machine, with_stack_slots
from ra_ir.formats.stored import located, read_file
from ra_ir.regalloc2.reader import cranelift_machine, read_log
from ra_ir.regalloc2.wasm import host_machine, read_wasm, wasmtime_version
from ra_opt.driver.job import Given
from ra_opt.driver.source import Source
from ra_opt.options import REGALLOC2, Reading


def read_with_regalloc2(path: Path, input_format: str, reading: Reading) -> Source:
    file, facts = str(path), {"frequencies": "estimated from loop depth"}
    with located(file):
        if input_format == "wasm":
            machine, facts["wasmtime"] = host_machine(reading.target), wasmtime_version()
            if reading.machine not in (None, machine.name):
                raise InputError(f"it is compiled for {machine.name}, which --machine cannot change")
            stored = read_wasm(path, with_stack_slots(machine, reading.stack_slots), bool(reading.target))
        else:
            if not (reading.machine or reading.target):
                raise InputError("a log does not say which registers there are: give --target or --machine")
            machine = (
                load_machine(reading.machine) if reading.machine else cranelift_machine(reading.target or "")
            )
            stored = read_log(read_file(path).split("\n"), with_stack_slots(machine, reading.stack_slots))
    baselines = {(REGALLOC2, each.function.name): Given(REGALLOC2, each.allocation) for each in stored}
    return Source(file, tuple(each.function for each in stored), baselines, facts=facts)
