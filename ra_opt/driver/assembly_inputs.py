"""Assembly with symbolic registers, as an input."""

from dataclasses import replace
from pathlib import Path

from ra_ir.assembly.module import AssemblyFile
from ra_ir.errors import InputError
from ra_ir.formats.machines import with_stack_slots
from ra_ir.llvm.toolchain.installation import find_llvm
from ra_opt.driver.job import Refusal
from ra_opt.driver.source import Content, Source
from ra_opt.options import Reading


def read_assembly(path: Path, reading: Reading) -> Source:
    llvm = None if reading.llvm is None else find_llvm(reading.llvm)
    file = AssemblyFile(path, reading.target, reading.cflags, llvm)
    if reading.machine not in (None, file.assembler.dialect.name):
        raise InputError(f"it is for {file.assembler.dialect.name}, which --machine cannot change", file.file)
    functions = [
        replace(each, machine=with_stack_slots(each.machine, reading.stack_slots))
        for each in map(file.function, file.readings)
    ]
    contents: tuple[Content, ...] = (*functions, *(Refusal(*each) for each in file.refusals))
    return Source(file.file, contents, assembly=file)
