"""An optimal register allocator, and a yardstick for other allocators.

    for function in ra_opt.load("prog.ll"):
        result = ra_opt.allocate(function, time_limit=5)
        print(function.name, result.status, result.cost, result.lower_bound)

Names load when they are first used, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ra_ir.allocation import Allocation, BlockAllocation, Edit
    from ra_ir.builder import Def, FunctionBuilder, Lanes, MachineBuilder, Use
    from ra_ir.errors import Disagreement, IllegalAllocation, InputError, RaError
    from ra_ir.function import Function
    from ra_ir.machine import STACK
    from ra_ir.result import Result
    from ra_opt.api import allocate, check, compare, load
    from ra_opt.driver.review import Review

__version__ = "0.3.0"
"""Stated here, as an editable install's metadata goes stale. A batch trusts no other version's bounds."""

_HOMES = "ra_ir.errors", "ra_ir.machine", "ra_ir.allocation", "ra_ir.builder", "ra_opt.api"

__all__ = [
    "STACK",
    "Allocation",
    "BlockAllocation",
    "Def",
    "Disagreement",
    "Edit",
    "Function",
    "FunctionBuilder",
    "IllegalAllocation",
    "InputError",
    "Lanes",
    "MachineBuilder",
    "RaError",
    "Result",
    "Review",
    "Use",
    "allocate",
    "check",
    "compare",
    "load",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return next(getattr(home, name) for home in map(import_module, _HOMES) if hasattr(home, name))


def __dir__() -> list[str]:
    return __all__
