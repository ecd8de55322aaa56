"""A script that has wasmtime compile its standard input, for the target in its argument, if it has one.

wasmtime's logger is set up once, from the environment, and writes to standard error. So this runs in a
process of its own. The code is never run. What is wrong with the input goes to standard output.
"""

import sys

import wasmtime
import wasmtime.component

COMPONENT_LAYER = b"\x01\x00"


def main() -> int:
    config = wasmtime.Config()
    config.parallel_compilation = False
    config.cranelift_flag_enable("regalloc_verbose_logs")
    try:
        if sys.argv[1:]:
            config.target = sys.argv[1]
        code = sys.stdin.buffer.read()
        if not code.startswith(b"\0"):
            code = bytes(wasmtime.wat2wasm(code.decode("utf-8-sig", errors="replace")))
        kind = wasmtime.component.Component if code[6:8] == COMPONENT_LAYER else wasmtime.Module
        kind(wasmtime.Engine(config), code)
    except wasmtime.WasmtimeError as error:
        sys.stdout.buffer.write(str(error).encode())
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
