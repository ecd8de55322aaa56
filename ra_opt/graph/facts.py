"""What every colouring of a graph has in common, worked out once. Sets of registers are bit masks."""

from collections import defaultdict
from functools import cached_property
from statistics import median_low
from typing import NamedTuple

from ra_heuristic.colouring import GraphTables, Groups
from ra_ir.function import ONCE, UNDEFINED
from ra_ir.graph import Graph, NodeRole, Tie
from ra_ir.machine import Bank, Unit
from ra_ir.masks import mask_of
from ra_ir.wraparound import shift

REQUIRED = float("inf")
"""The worth of a tie that cannot be given up."""


class PricedTier(NamedTuple):
    """The units of one bank that have the same cost for being used at all."""

    bank: Bank
    units: int
    costs: tuple[int, ...]
    """Of the first that is used, the second, and so on."""


class GraphFacts:
    """Bit k of a mask stands for unit k of the bank in question."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        known: dict[int, int] = {}
        for node in graph.nodes:
            if id(node.starts) not in known:
                known[id(node.starts)] = mask_of(start - node.bank.units.start for start in node.starts)
        self.starts = [known[id(node.starts)] for node in graph.nodes]
        """For each node, the registers that it can start at, given those of its fixed neighbours."""
        for number, node in enumerate(graph.nodes):
            if len(node.starts) == 1 and node.stack_cost is None and not node.may_remat:
                self._keep_clear_of(number, node.starts[0] - node.bank.units.start)

    def _keep_clear_of(self, fixed: int, start: int) -> None:
        bank = self.graph.nodes[fixed].bank
        for other, forbidden in self.graph.interference[fixed].items():
            if self.graph.nodes[other].bank is bank:
                for difference in forbidden:
                    self.starts[other] &= ~shift(1 << start, difference, bank.modulus)

    def may_hold(self, tie: Tie) -> bool:
        """False if the two nodes, looked at alone, cannot be at this difference."""
        first, second, difference = tie
        one, other = self.graph.nodes[first], self.graph.nodes[second]
        if first == second:
            return difference == 0
        if difference in self.graph.interference[first].get(second, ()):
            return False
        if one.stack_cost is not None and other.stack_cost is not None:
            return True
        return bool(shift(self.starts[first], difference, one.bank.modulus) & self.starts[second])

    @cached_property
    def all_ties(self) -> list[Tie]:
        """The graph's own ties, which are *required*, and then an *optional* one for each affinity."""
        optional = (
            Tie(each.source, each.target, each.difference)
            for each in self.graph.affinities
            if each.source is not None
        )
        return [*self.graph.ties, *optional]

    @cached_property
    def partners(self) -> list[list[tuple[int, int, float]]]:
        """For each node's ties: the other node, how far beyond it is to start, and what that is worth."""
        copies = (each.copy for each in self.graph.affinities if each.source is not None)
        worths = [*[REQUIRED] * len(self.graph.ties), *copies]
        found: list[list[tuple[int, int, float]]] = [[] for _ in self.graph.nodes]
        for (first, second, difference), worth in zip(self.all_ties, worths):
            found[first].append((second, difference, worth))
            found[second].append((first, -difference, worth))
        return found

    @cached_property
    def usual_copy(self) -> int:
        """The cost of copying a lane, at the median."""
        costs = [each.copy // each.width for each in self.graph.affinities if each.copy >= each.width]
        return median_low(costs or [ONCE])

    @cached_property
    def ranged(self) -> set[str]:
        """The names of the banks that have a node of several lanes."""
        return {node.bank.name for node in self.graph.nodes if node.width > 1}

    @cached_property
    def written(self) -> list[int]:
        """For each node, the offsets whose unit is sure to be written, and so paid for.

        An undefined lane is not, nor is a parameter to which nothing but undefined lanes is ever passed.
        """
        graph = self.graph
        if graph.prices is None:
            return [(1 << node.width) - 1 for node in graph.nodes]
        feeds = defaultdict(set)
        for first, second, difference in self.all_ties:
            source, target = graph.nodes[first].lanes, graph.nodes[second].lanes
            for one, other in zip(source[max(difference, 0) :], target[max(-difference, 0) :]):
                if one != other:
                    feeds[one].add(other)
        pending = [lane for node in graph.nodes if node.role is NodeRole.DEF for lane in node.lanes]
        pending += graph.constants
        real = set()
        while pending:
            if (lane := pending.pop()) not in real and lane != UNDEFINED:
                real.add(lane)
                pending += feeds.get(lane, ())
        return [mask_of(at for at, lane in enumerate(node.lanes) if lane in real) for node in graph.nodes]

    @cached_property
    def tiers(self) -> list[PricedTier]:
        units: dict[tuple[Bank, int], list[Unit]] = defaultdict(list)
        for bank in {node.bank.name: node.bank for node in self.graph.nodes}.values():
            for unit in bank.units:
                if cost := self.graph.unit_costs.get(unit):
                    units[bank, cost].append(unit - bank.units.start)
        return [
            PricedTier(bank, mask_of(members), self.graph.count_costs.get(bank.name, (cost,) * len(members)))
            for (bank, cost), members in units.items()
        ]

    @cached_property
    def inner_interference(self) -> list[list[tuple[int, frozenset[int]]]]:
        """The interference between nodes that a path of ties connects, which is all that ties can violate."""
        components = Groups(self.graph)
        for tie in self.all_ties:
            root, other, difference = components.between(*tie)
            if root != other:
                components.merge(root, other, difference)
        return [
            [pair for pair in edges.items() if components.root[pair[0]] == root]
            for root, edges in zip(components.root, self.graph.interference)
        ]

    @cached_property
    def tables(self) -> GraphTables:
        return GraphTables(self.graph)
