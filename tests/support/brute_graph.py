"""The cheapest colouring of a tiny graph, by trying them all and costing each as an allocation."""

from ra_ir.cost import cost
from ra_ir.errors import GaveUp
from ra_ir.graph import NOWHERE
from ra_ir.graph.realise import realise
from ra_ir.machine import STACK, EditKind
from support.brute_split import TooLarge

MOST_STEPS = 20_000
STEPS_PER_COLOURING = 20
SLOTS_FOR_RANGES = 6


class GraphSearch:
    """Depth first. A branch is cut only where what it must already pay reaches the best cost so far."""

    def __init__(self, graph):
        self.graph, self.best, self.steps = graph, None, 0
        ends = [end for each in graph.affinities for end in (each.source, each.target) if end is not None]
        self.order = list(dict.fromkeys([*ends, *range(len(graph.nodes))]))
        self.starts = {}

    def cheapest(self):
        self.extend(0)
        return self.best

    def extend(self, depth):
        if depth == len(self.order):
            self.evaluate([self.starts[node] for node in range(len(self.order))])
            return
        node, options = self.order[depth], []
        for start in self.candidates(node):
            self.starts[node] = start
            if self.fits(node):
                options.append((self.least_cost(), start))
            del self.starts[node]
        self.spend(len(options))
        for least, start in sorted(options):
            if self.best is None or least < self.best[0]:
                self.starts[node] = start
                self.extend(depth + 1)
                del self.starts[node]

    def spend(self, steps):
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise TooLarge

    def evaluate(self, colouring):
        self.spend(STEPS_PER_COLOURING)
        if any(self.graph.faults(colouring)):
            return
        try:
            allocation = realise(self.graph, colouring)
        except GaveUp:
            return
        amount = cost(self.graph.prices, allocation)
        assert amount >= self.least_cost()
        if self.best is None or amount < self.best[0]:
            self.best = amount, allocation

    def candidates(self, number):
        graph, node = self.graph, self.graph.nodes[number]
        if node.stack_cost is None:
            slots = 0
        elif graph.stack_slots is not None:
            slots = graph.stack_slots
        elif any(each.width > 1 for each in graph.nodes):
            slots = SLOTS_FOR_RANGES
        else:
            # Unused slots are all alike, so one of them is enough.
            slots = len({start for start in self.starts.values() if start >= STACK}) + 1
        return [*node.starts, *range(STACK, STACK + slots - node.width + 1), *[NOWHERE] * node.may_remat]

    def fits(self, node):
        graph, starts = self.graph, self.starts
        neighbours = graph.interference[node].keys() & starts.keys()
        return not any(graph.clash(node, starts[node], other, starts[other]) for other in neighbours) and all(
            graph.shifted(first, starts[first], difference) == starts[second]
            for first, second, difference in graph.ties
            if first in starts and second in starts
        )

    def least_cost(self):
        """Each unit that a parallel copy changes takes a move, and each slot it empties a reload."""
        graph, starts, prices = self.graph, self.starts, self.graph.prices
        writes, reloads, jumps = {}, {}, {}
        for each in graph.affinities:
            source, target = starts.get(each.source), starts.get(each.target)
            source = NOWHERE if each.source is None else source
            if source is None or target in (None, NOWHERE):
                continue
            if source != NOWHERE and graph.shifted(each.target, source, each.difference) == target:
                continue
            node, copy = graph.nodes[each.target], graph.parallel_copies[each.parallel_copy]
            price = {}
            for move in node.bank.moves:
                per_unit = copy.weight * prices.move(move.kind, node.bank, move.width) // move.width
                price[move.kind] = min(per_unit, price.get(move.kind, per_unit))
            to_register = min(price[kind] for kind in price if kind is not EditKind.SPILL)
            to_register = min(to_register, each.remat) if source == NOWHERE else to_register
            jumps[each.parallel_copy] = copy.jump
            for lane, unit in enumerate(node.location(target)[each.target_offset :][: each.width]):
                writes[each.parallel_copy, unit] = price[EditKind.SPILL] if unit >= STACK else to_register
                if source >= STACK:
                    reloads[each.parallel_copy, source + each.source_offset + lane] = (
                        price[EditKind.RELOAD] - to_register
                    )
        placed = [(graph.nodes[number], start) for number, start in starts.items()]
        used = {
            unit
            for node, start in placed
            for lane, unit in zip(node.lanes, node.location(start))
            if lane >= 0
        }
        return (
            sum((*writes.values(), *reloads.values(), *jumps.values()))
            + sum(node.stack_cost for node, start in placed if start >= STACK)
            + sum(graph.unit_costs.get(unit, 0) for unit in used if not prices.frame)
        )
