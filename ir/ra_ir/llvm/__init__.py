"""LLVM as a source of functions, and as the back end that finishes them.

Start with `opening`. It runs clang and llc by `toolchain`, and each function goes through these stages:

    mir/        MIR as text
    target/     what is known of each target; `generate` takes most of it from LLVM
    read/       from MIR to a `Function`
    write/      from an allocation to MIR
    readback/   from anyone's allocated MIR to an allocation
    resume/     what llc needs in order to go on from MIR
    plugin/     the same stages inside a running LLVM, which gives the facts itself
"""

from typing import Any


def __getattr__(name: str) -> Any:
    """`open_module` loads when it is first used, as collecting from a build needs none of the stages."""
    if name != "open_module":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ra_ir.llvm.opening import open_module

    return open_module
