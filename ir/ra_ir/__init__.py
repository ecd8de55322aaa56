"""Functions, machines and allocations, with their analyses, checker and cost. No solver."""
