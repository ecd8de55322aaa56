"""The bound of the split relaxation with cuts everywhere, not only where a search needs them."""

from collections import Counter
from dataclasses import replace
from math import inf
from random import Random

from ra_ir.function import UNDEFINED
from ra_ir.masks import mask_of, units_of
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget, OutOfTime
from ra_opt.split.model.network import Network
from ra_opt.split.model.refinement import InterferenceCut, NamedRegisters, SwapCycleCut
from ra_opt.split.model.sharing import true_bits, weaken
from ra_opt.split.model.symmetry import interchangeable
from ra_opt.split.search.cut_pool import CutPool
from ra_opt.split.search.master import SplitMaster


def refined_bound(prices, seed, work=0.3):
    """Infinite if the relaxation has no solution. `seed` draws the cuts."""
    rng, weaker = Random(seed), weaken(prices.function)
    cuts, prices = (
        CutPool(rng.random() < 0.3, true_bits(prices.function, weaker)),
        replace(prices, function=weaker),
    )
    local = {lane for lane, value in enumerate(weaker.value_of) if value.remat and rng.random() < 0.3}
    network = Network(prices, local=local)
    for block, edges in enumerate(weaker.predecessors):
        for lane in sorted(network.liveness.live_in[block]) if len(edges) > 1 else ():
            web = {each for each in network.liveness.defined_in if network.webs[each] == network.webs[lane]}
            for on_stack in (False, True) if weaker.value_of[lane].bank.spillable else ():
                key = block, network.webs[lane], on_stack
                cut = cuts.interference_cuts.setdefault(key, InterferenceCut(block, on_stack, Counter(), web))
                cut.anchors[lane] = rng.randint(1, 2)
        for bank, units in network.bank_units.items():
            if rng.random() < 0.5:
                cuts.told_apart[bank, block] = {1 << each for each in units_of(units) if rng.random() < 0.6}
    for bank in (each for each in weaker.machine.banks if each.copyable):
        whole = network.bank_units[bank.name]
        points = [each for each in network.points if each.bank == bank and each.lane != UNDEFINED]
        for place in sorted({(each.block, each.edge) for each in network.segments}, key=str):
            if rng.random() < 0.4:
                cuts.add_swap_cycle(network, SwapCycleCut(bank.name, whole, *place))
            if rng.random() < 0.4 and (units := whole & rng.getrandbits(whole.bit_length())):
                cuts.add_swap_cycle(network, SwapCycleCut(bank.name, units, *place))
        for alike in interchangeable(prices, bank) if points and rng.random() < 0.5 else ():
            anchors = [(each.lane, each.instant) for each in rng.choices(points, k=len(alike) - 1)]
            lanes = {each.lane for each in points if rng.random() < 0.3}
            cuts.named[mask_of(alike)] = NamedRegisters(whole, anchors, lanes)
    budget = Budget(3 * work, deterministic=True)
    try:
        master = SplitMaster(Search(prices, budget), network, cuts)
    except OutOfTime:
        return 0
    master.best_promise = 0  # Ranges are packed only once there has been a solution.
    if (solver := master.solver()).solve_root():
        solver.add_cuts(work / 3)
        solver.dive()
        solver.branch(work / 3)
    if solver.bound < solver.cutoff or solver.cutoff == inf:
        solver.ask_cp_sat(work / 2)
    return max(0, solver.bound - sum(network.constants.loss[lane] for lane in local))
