"""What targets hand to the readers, which know no target themselves. `ra_ir.targets` fills it in."""

from collections.abc import Callable, Mapping

from ra_ir.function import Function
from ra_ir.machine import Machine

MachineLoaders = Mapping[str, Callable[[], Machine]]

MACHINES: list[Callable[[], MachineLoaders]] = []
"""Each lists, by name, the machines that a target builds in code. Others ship as files in its package."""

RULES: list[Callable[[Function, str, int], Function]] = []
"""Each adds the constraints that a target's opcodes imply, and leaves other targets' functions alone."""

VERSIONS: list[Callable[[Function], int | None]] = []
"""Each answers `version_meant` for a target whose rules differ between versions of the format."""


def apply_rules(function: Function, written_for: str, version: int) -> Function:
    """`function`, as written for the machine of that name in that version, under its own machine's rules."""
    for rule in RULES:
        function = rule(function, written_for, version)
    return function


def version_meant(function: Function) -> int | None:
    """The version of the format in which its opcodes mean what they do, or None if they do so in all."""
    return next(filter(None, (each(function) for each in VERSIONS)), None)
