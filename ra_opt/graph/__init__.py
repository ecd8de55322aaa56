"""The optimiser of the `graph` space. docs/graph-model.md has its model, and says why its bounds hold.

Start with `schedule`, which says what runs when. `benders` alternates between the `master`, which gives the
bounds, and `placement`, which gives colourings or `cuts`. `local_search` improves the colourings.
"""

from ra_opt.graph.progress import ColouringSearch
from ra_opt.graph.schedule import optimise_colouring, optimise_graph, prove_graph

__all__ = ["ColouringSearch", "optimise_colouring", "optimise_graph", "prove_graph"]
