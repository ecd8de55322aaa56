"""Each target's syntax, its ABI, and the few instructions that ra-opt itself writes."""

from functools import cache

from ra_ir.assembly.dialects.aarch64 import AArch64
from ra_ir.assembly.dialects.base import Dialect
from ra_ir.assembly.dialects.riscv64 import Riscv64
from ra_ir.assembly.dialects.x86_64 import X8664
from ra_ir.errors import InputError
from ra_ir.llvm.target.specs import target_for

_DIALECTS: dict[str, type[Dialect]] = {each.name: each for each in (AArch64, Riscv64, X8664)}


@cache
def dialect_for(triple: str) -> Dialect:
    if (kind := _DIALECTS.get(target_for(triple).name)) is None:
        raise InputError(f"assembly is read for {', '.join(_DIALECTS)}, and not for {triple}")
    return kind()
