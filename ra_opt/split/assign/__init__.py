"""Register assignment: from a solution of the relaxation, which only counts registers, to an allocation.

Start with `intervals`, which reads live intervals off the solution. `ranges` chooses where each range
starts, `bundles` coalesces the intervals, `assignment` gives each bundle a register, and `emit` writes the
moves. Where ranges are in each other's way, `annealing` then improves the allocation.
"""
