"""The generator of the files in `data/`. Run it as `python -m ra_ir.llvm.generate`."""
