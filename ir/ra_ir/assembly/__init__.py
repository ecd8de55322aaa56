"""Assembly with symbolic registers, such as `x<carry>`, in and out. `docs/assembly.md` has the notation.

Start at `module.py`. `source/` cuts a file into statements and has LLVM's assembler decode them, `read/`
makes a `Function` of each routine, and `write/` fills in an allocation and reads the result back.
`dialects/` has what each target's ABI and syntax add to LLVM's tables.
"""
