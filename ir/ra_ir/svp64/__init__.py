"""Big-integer kernels on Libre-SOC's SVP64: a builder, generators, assembly output and a simulator.

Start with `isa`, which has the operations and their constraints, and then the builder: `straight_line` and
`kernel`. `arithmetic` and `multiply` generate kernels. `assembly` writes an allocated kernel, and `processor`
runs that text.
"""

ALGORITHMS = {"schoolbook": (1, 1), "toom2": (2, 2), "toom2.5": (3, 2), "toom3": (3, 3)}
"""Into how many parts each cuts the longer and the shorter factor."""
BASE_WORDS = 4
"""By default, factors of up to so many words are multiplied by schoolbook."""
