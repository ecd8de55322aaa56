"""Hands the shipped targets to the readers. Each is imported on first use, so that commands start quickly."""

from ra_ir.encodings import Encodings
from ra_ir.formats import registry
from ra_ir.function import Function


def register_targets() -> None:
    registry.RULES.append(_svp64_rules)
    registry.VERSIONS.append(_svp64_version)
    registry.MACHINES.append(_llvm_machines)


def _svp64_rules(function: Function, written_for: str, version: int) -> Function:
    from ra_ir.svp64.conform import conform

    return conform(function, written_for, version)


def _svp64_version(function: Function) -> int | None:
    from ra_ir.svp64.conform import version_meant

    return version_meant(function)


def _llvm_machines() -> registry.MachineLoaders:
    from ra_ir.llvm.target.facts import MACHINES

    return MACHINES


def encodings_for(function: Function) -> Encodings:
    from ra_ir.llvm.target.encodings import ENCODINGS

    return ENCODINGS.get(function.machine.name, Encodings)(function)
