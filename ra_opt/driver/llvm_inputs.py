"""Input that goes through LLVM, with the allocations that LLVM itself gives it."""

import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ra_ir.errors import InputError
from ra_ir.formats.machines import with_stack_slots
from ra_ir.llvm.module import Module
from ra_ir.llvm.opening import add_source_lines, open_collected, open_module, open_with_plugin
from ra_ir.llvm.recorded import PluginModule, Recording
from ra_ir.llvm.toolchain.installation import find_llvm
from ra_opt.driver.job import Given, Refusal
from ra_opt.driver.source import Content, Source
from ra_opt.options import BASELINES, GREEDY, OPTIMAL, Reading


def read_with_llvm(path: Path, language: str, reading: Reading, allocators: Collection[object]) -> Source:
    if language == "collected":
        return source_of(open_collected(path), reading, allocators)
    llvm = None if reading.llvm is None else find_llvm(reading.llvm)
    opener = open_module if language == "mir" or reading.through_mir else open_with_plugin
    module = opener(path, reading.target, reading.cflags, language, llvm)
    if reading.source_lines and isinstance(module, PluginModule):
        add_source_lines(module, reading.cflags, language)
    return source_of(module, reading, allocators)


def source_of(module: Module | Recording, reading: Reading, allocators: Collection[object]) -> Source:
    for each in module.functions:
        if reading.machine and each.machine.name != reading.machine:
            raise InputError(f"it is for {each.machine.name}, which --machine cannot change", module.file)
    maps = module.source_maps() if reading.source_lines and isinstance(module, Recording) else {}
    functions = [
        replace(each, machine=with_stack_slots(each.machine, reading.stack_slots), source=maps.get(each.name))
        for each in module.functions
    ]
    contents: tuple[Content, ...] = (*functions, *(Refusal(*each) for each in module.refusals))
    baselines = {}
    for allocator in *BASELINES, *reading.baselines:
        if allocator not in allocators and not (allocator == GREEDY and OPTIMAL in allocators):
            continue
        started = time.monotonic()
        flags = tuple(each for each in reading.baselines.get(allocator, ()) if each != "-mllvm")
        try:
            found = module.baseline(BASELINES.get(allocator, BASELINES[GREEDY]), flags)
        except InputError as error:
            if allocator in allocators:
                raise
            found = {each.name: error.cause for each in contents}
            if isinstance(module, Module) and module.llvm.has("llc"):  # MIR can be read without LLVM.
                module.warnings.append(f"no search can start from greedy's allocation: {error.cause}")
        # LLVM allocates a whole module at once, so each function is charged its share of the time, by size.
        pace = (time.monotonic() - started) / max(1, sum(each.size for each in contents))
        for content in contents:
            outcome = found.get(content.name, "LLVM's output lacks it")
            baselines[allocator, content.name] = Given(allocator, outcome, pace * content.size, flags)
    records = module.records if isinstance(module, Recording) else {}
    identities = {name: each.fingerprint for name, each in records.items()}
    version = next((each.version for each in records.values()), None)
    way_back = module if isinstance(module, Module | PluginModule) else None
    return Source(module.file, contents, baselines, way_back, tuple(module.warnings), identities, version)
