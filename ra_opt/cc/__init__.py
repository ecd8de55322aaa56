"""Standing in for the compiler. `command` finds out what a command would do, and so whether to step in.

Then `collecting` stores the functions for a batch, or `allocating` gives each of them its registers.
A build starts ra-opt once for each file, so whatever is slow to import is imported only when it is needed.
"""
