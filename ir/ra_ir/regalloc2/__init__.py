"""regalloc2, the allocator of Cranelift, judged by its own log.

`log` parses the log, `mnemonics` finds names for its instructions, and `reader` makes functions and
allocations of it. `wasm` has wasmtime compile a module, and gives the log of that.
"""
