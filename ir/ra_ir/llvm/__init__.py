"""LLVM 19 as a source of functions, and as the back end that finishes them.

Start with `module`, which runs clang and llc by `toolchain`, and takes each function through these stages:

    mir/        MIR as text
    target/     what is known of each target; `generate` takes most of it from LLVM
    read/       from MIR to a `Function`
    write/      from an allocation to MIR
    readback/   from anyone's allocated MIR to an allocation
    resume/     what llc needs in order to go on from MIR
"""

from ra_ir.llvm.module import Module, RefusedFunction, open_module

__all__ = ["Module", "RefusedFunction", "open_module"]
