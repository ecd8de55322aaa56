"""The optimiser of the `split` space."""

from ra_opt.cpsat.split.stages import optimise_split

__all__ = ["optimise_split"]
