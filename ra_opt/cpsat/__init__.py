"""The CP-SAT models, which find allocations and prove bounds."""
