"""From a file to its statements, with macros expanded, and from instructions to what LLVM knows of them."""
