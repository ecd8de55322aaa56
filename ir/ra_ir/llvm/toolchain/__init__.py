"""LLVM's own programs: finding them, running them, and compiling the plugin for them.

Start with `installation`. `tools` runs clang and llc, with the options that `cflags` divides between them.
"""
