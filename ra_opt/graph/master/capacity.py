"""The master's view of registers: how many lanes are in each subset, and never which unit they have.

A *subset* is a set of registers that some node is confined to: a whole bank, the registers that survive a
call, one fixed register. `inside[n]` says that node n is in it, and is the same at both ends of a kept
tie. At each point, the lanes inside are no more than the subset's free units, plus those paid for.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from ra_ir.graph import Graph, NodeRole, Tie
from ra_ir.masks import units_of
from ra_ir.wraparound import shift
from ra_opt.graph.cuts import Subset
from ra_opt.graph.master.decisions import Decisions
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.cpsat_model import FALSE, HUGE, TRUE, Literal

_REGIONS = 40
"""In each bank. Conflicts in rarer subsets are left to cuts."""


class CapacityConstraints:
    def __init__(self, decisions: Decisions, points: Sequence[tuple[int, ...]]) -> None:
        self.decisions, self.model, self.facts = decisions, decisions.model, decisions.facts
        self.graph = graph = decisions.graph
        self.reserve = 0.0
        """The seconds that are kept back for solving."""
        self.points = list(dict.fromkeys([*points, *_early_points(graph)]))
        self.lanes = [
            [node.lanes[offset] for offset in units_of(written)]
            for node, written in zip(graph.nodes, self.facts.written)
        ]
        self.reach = [0] * len(graph.nodes)
        """For each node, the units that it might fill."""
        for number, node in enumerate(graph.nodes):
            for offset in range(node.width):
                self.reach[number] |= shift(self.facts.starts[number], offset, node.bank.modulus)
        self.in_register = [self.add_in_register(node) for node in range(len(graph.nodes))]
        self.paid = [self.decisions.add_count(tier.costs) for tier in self.facts.tiers]
        """For each tier and each k, whether more than k of its units are used."""
        self.loads: dict[int, list[Tie]] = defaultdict(list)
        """For each use, the ties that its affinities ask for."""
        for tie in self.facts.all_ties[len(graph.ties) :]:
            if graph.nodes[tie.second].role is NodeRole.USE:
                self.loads[tie.second].append(tie)

    def add_in_register(self, node: int) -> Literal:
        stacked, nowhere = self.decisions.stacked[node], self.decisions.nowhere[node]
        if FALSE in (stacked, nowhere):
            return ~nowhere if stacked == FALSE else ~stacked
        literal = self.model.boolean()
        self.model.linear([(literal, 1), (stacked, 1), (nowhere, 1)], (1, 1))
        return literal

    def add_all(self, budget: Budget, share: float) -> None:
        """Each constraint stands alone, so the model is still a relaxation if the time runs out."""
        graph, banks = self.graph, defaultdict(list)
        self.reserve = (1 - share) * budget.remaining
        for node, reach in enumerate(self.reach):
            if reach:
                banks[graph.nodes[node].bank.name].append(node)
        if graph.stack_slots is not None:
            stacked = {node: each for node, each in self.decisions.stacked.items() if each != FALSE}
            for terms in self.crowded_points(stacked, graph.stack_slots, budget):
                self.model.linear(terms, (-HUGE, graph.stack_slots))
        for nodes in banks.values():
            bank, whole = graph.nodes[nodes[0]].bank, 0
            for node in nodes:
                whole |= self.reach[node]
            self.add_subset(Subset(bank, whole), {node: self.in_register[node] for node in nodes}, budget)
            # The connected components of a graph from a file are too large for Booleans in each subset.
            common = Counter(self.reach[node] for node in nodes).most_common(_REGIONS if graph.prices else 0)
            fixed = defaultdict(list)
            for units, _ in common:
                if units != whole and budget.remaining > self.reserve:
                    inside = self.add_inside(Subset(bank, units), nodes, whole)
                    self.add_subset(Subset(bank, units), inside, budget)
                    for node, literal in inside.items() if units.bit_count() == 1 else ():
                        fixed[node].append(literal)
            for node, literals in fixed.items():
                self.model.at_most_one([*literals, ~self.in_register[node]] if len(literals) > 1 else ())

    def add_inside(self, subset: Subset, nodes: list[int], whole: int) -> dict[int, Literal]:
        """Literals for the nodes confined to `subset`, and for single lanes that ties could draw into it."""
        inside = {node: self.in_register[node] for node in nodes if not self.reach[node] & ~subset.units}
        if subset.bank.name in self.facts.ranged or (whole & ~subset.units).bit_count() < min(
            4, subset.units.bit_count()
        ):
            return inside
        pending = list(inside)
        for node in pending:
            for tie, kept in self.decisions.ties_at[node]:
                other = tie.first + tie.second - node
                if other not in inside and self.reach[other] & subset.units:
                    inside[other] = self.model.boolean()
                    self.model.clause(~inside[other], self.in_register[other])
                    pending.append(other)
                self.model.clause(~kept, ~inside[node], inside.get(other, FALSE))
        return inside

    def add_subset(self, subset: Subset, inside: dict[int, Literal], budget: Budget) -> None:
        for terms in self.crowded_points(inside, self.free_units(subset), budget):
            self.require_room(subset, terms)

    def free_units(self, subset: Subset) -> int:
        priced = sum(tier.units for tier in self.facts.tiers if tier.bank == subset.bank)
        return (subset.units & ~priced).bit_count()

    def require_room(self, subset: Subset, terms: Iterable[tuple[Literal, int]]) -> None:
        paid = [
            (literal, -1)
            for tier, literals in zip(self.facts.tiers, self.paid)
            if tier.bank == subset.bank
            for literal in literals[: (tier.units & subset.units).bit_count()]
        ]
        self.model.linear([*terms, *paid], (-HUGE, self.free_units(subset)))

    def crowded_points(
        self, inside: dict[int, Literal], room: int, budget: Budget
    ) -> Iterator[list[tuple[Literal, int]]]:
        """For each point that might have more than `room` lanes inside, the terms that count them."""
        if budget.remaining <= self.reserve:
            return
        members, widths = set(inside), [len(lanes) for lanes in self.lanes]
        crowds = [members.intersection(point) for point in self.points]
        budget.charge(5e-8 * sum(map(len, self.points)))
        seen = set()
        for index, crowd in enumerate(crowds):
            if sum(map(widths.__getitem__, crowd)) <= room or budget.remaining <= self.reserve:
                continue
            if any(crowd < other for other in crowds[max(index - 1, 0) : index + 2]):
                continue
            budget.charge(3e-6 * len(crowd))
            terms = self.count(sorted(crowd), inside)
            if sum(terms.values()) > room and (key := frozenset(terms.items())) not in seen:
                seen.add(key)
                yield list(terms.items())

    def count(self, crowd: list[int], inside: dict[int, Literal]) -> Counter[Literal]:
        """A lane counts once, however many nodes hold it, unless it is sure to fill several units."""
        holders = defaultdict(list)
        for node in crowd:
            for lane in self.lanes[node]:
                holders[lane].append(node)
        terms: Counter[Literal] = Counter()
        for nodes, lanes in Counter(map(tuple, holders.values())).items():
            if len(nodes) == 1:
                terms[inside[nodes[0]]] += lanes
                continue
            ties = [tie for tie in self.loads.get(nodes[-1], ()) if tie.first == nodes[0]]
            if len(nodes) == 2 and len(ties) == 1 and inside[nodes[1]] == TRUE:
                # A home and the one use that is loaded from it: two places, unless the tie is kept.
                terms[TRUE] += lanes
                terms[self.beside(inside[nodes[0]], self.decisions.keeps(ties[0]))] += lanes
            else:
                most, times = Counter(nodes).most_common(1)[0]
                terms[self.model.any_of(inside[node] for node in nodes)] += lanes
                terms[inside[most]] += lanes * (times - 1)
        del terms[FALSE]
        return terms

    def beside(self, inside: Literal, kept: Literal) -> Literal:
        literal = self.model.boolean()
        self.model.clause(~inside, kept, literal)
        return literal


def _early_points(graph: Graph) -> Iterator[tuple[int, ...]]:
    """The point after an instruction, with those of its uses that none of its defs may overlap."""
    nodes = graph.nodes
    for before, after in pairwise(graph.points):
        if after and nodes[after[-1]].role is NodeRole.DEF:
            fresh = set(after).difference(before)
            late = [
                use
                for use in before
                if nodes[use].role is NodeRole.USE
                and use not in after
                and all(
                    nodes[use].bank is not nodes[other].bank
                    or len(graph.interference[use].get(other, ()))
                    == nodes[use].width + nodes[other].width - 1
                    for other in fresh
                )
            ]
            # Nodes of two banks meet only on the stack, where nothing has kept these apart.
            if late := [use for use in late if nodes[use].stack_cost is None]:
                yield (*after, *late)
