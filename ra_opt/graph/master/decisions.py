"""The decisions that cost something, and their prices: shared by the master and the model of all starts.

Variables, all Boolean:
    stacked[n], nowhere[n]   node n is on the stack, or nowhere
    kept[tie]                two nodes are at the difference that a tie asks for: they are coalesced
    and, for each affinity, whether it is copied, spilled, reloaded or materialised; for each edge, its jump.

The objective never overcharges. Lanes that go to several targets in one parallel copy are fetched once, and
targets that may lie on top of each other get a tie of their own, which pays for one move. What the sequencer
adds for cycles and scratch registers is left to cuts.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from ra_ir.graph import NOWHERE, Affinity, Graph, Tie
from ra_ir.machine import STACK, EditKind, Unit
from ra_opt.graph.cycles import Cycle
from ra_opt.graph.facts import GraphFacts
from ra_opt.solvers.cpsat_model import FALSE, TRUE, Literal, SatModel


class Decisions:
    def __init__(self, facts: GraphFacts, free: Iterable[int], fixed: Mapping[int, Unit]) -> None:
        """`fixed` has the start of each node that is not free, but that some constraint will name."""
        self.facts, self.graph, self.fixed = facts, facts.graph, fixed
        self.model = SatModel()
        self.stacked = {node: TRUE if start >= STACK else FALSE for node, start in fixed.items()}
        self.nowhere = {node: TRUE if start == NOWHERE else FALSE for node, start in fixed.items()}
        self.kept: dict[Tie, Literal] = {}
        self.ties_at: dict[int, list[tuple[Tie, Literal]]] = defaultdict(list)
        self.worth: dict[Tie, int] = defaultdict(int)
        """About what it costs to give a tie up."""
        self.costs: dict[int | None, list[tuple[int, int]]] = defaultdict(list)
        """The terms of the objective: for each parallel copy, and under None the rest."""
        self.cycle_paid: dict[object, Literal] = {}
        for node in free:
            self.add_node(node)

    @property
    def objective(self) -> list[tuple[int, int]]:
        return [term for terms in self.costs.values() for term in terms]

    def add_node(self, number: int) -> None:
        node, model = self.graph.nodes[number], self.model
        stacked = FALSE if node.stack_cost is None else model.boolean()
        nowhere = model.boolean() if node.may_remat else FALSE
        if not self.facts.starts[number]:
            if stacked == FALSE and node.may_remat:
                nowhere = TRUE
            model.clause(stacked, nowhere)
        model.at_most_one((stacked, nowhere))
        self.stacked[number], self.nowhere[number] = stacked, nowhere
        if node.stack_cost:
            self.costs[None].append((stacked, node.stack_cost))

    def add_constraints(self, ties: Iterable[Tie], affinities: Iterable[int]) -> None:
        """Both models get each operand constraint and cost term that is added here."""
        for tie in ties:
            self.model.clause(self.keeps(tie))
        self.add_stack_forms()
        self.add_affinities(affinities)

    def add_count(self, costs: Sequence[int]) -> list[Literal]:
        """For each k, whether more than k units are used, at the k-th of `costs`."""
        literals = [self.model.boolean() for _ in costs]
        for fewer, more in pairwise(literals):
            self.model.clause(fewer, ~more)
        self.costs[None] += zip(literals, costs)
        return literals

    def pays_for(self, cycle: Cycle) -> Literal:
        if cycle.identity not in self.cycle_paid:
            self.cycle_paid[cycle.identity] = self.model.boolean()
            self.costs[cycle.parallel_copy].append((self.cycle_paid[cycle.identity], cycle.price))
        return self.cycle_paid[cycle.identity]

    def add_stack_forms(self) -> None:
        for nodes, sets in self.graph.stack_forms:
            if all(node in self.stacked for node in nodes):
                forms = {each: self.model.boolean() for each in sets if each <= set(nodes)}
                self.model.at_most_one(forms.values())
                for node in nodes:
                    having = [(form, -1) for members, form in forms.items() if node in members]
                    self.model.linear([(self.stacked[node], 1), *having], (0, 0))

    def keeps(self, tie: Tie) -> Literal:
        if tie not in self.kept:
            first, second, difference = tie
            if first in self.fixed and second in self.fixed:
                start = self.fixed[first]
                same = start != NOWHERE and self.graph.shifted(first, start, difference) == self.fixed[second]
                return TRUE if same and self.fixed[second] != NOWHERE else FALSE
            if first == second or not self.facts.may_hold(tie):
                return TRUE if first == second and not difference else FALSE
            kept = self.kept[tie] = self.model.boolean()
            for one, other in ((first, second), (second, first)):
                self.ties_at[one].append((tie, kept))
                self.model.clause(~kept, ~self.stacked[one], self.stacked[other])
                self.model.clause(~kept, ~self.nowhere[one])
        return self.kept[tie]

    def add_affinities(self, numbers: Iterable[int]) -> None:
        """Price these affinities, which are all that their parallel copies have."""
        graph = self.graph
        carrying: dict[object, list[Affinity]] = defaultdict(list)
        for number in numbers:
            each = graph.affinities[number]
            copy = each.parallel_copy
            if each.source is None:
                carrying[copy, None, graph.constants[graph.nodes[each.target].lanes[0]]].append(each)
            else:
                carrying[number if copy is None else (copy, each.source)].append(each)
        jumps: dict[int, list[Literal]] = defaultdict(list)
        for affinities in carrying.values():
            for targets in _same_lanes(graph, affinities):
                kept = self.add_fetch(targets)
                if (copy := targets[0].parallel_copy) is not None and graph.parallel_copies[copy].jump:
                    jumps[copy] += (~each for each in kept)
        for copy, moved in jumps.items():
            self.costs[copy].append((self.model.any_of(moved), graph.parallel_copies[copy].jump))

    def add_fetch(self, targets: Sequence[Affinity]) -> list[Literal]:
        """Price the affinities that carry one run of lanes. Return whether each is kept."""
        model, source, costs = self.model, targets[0].source, self.costs[targets[0].parallel_copy]
        from_stack = FALSE if source is None else self.stacked[source]
        from_nowhere = TRUE if source is None else self.nowhere[source]

        def priced(price: int, needs: Literal = TRUE, alone: bool = False) -> Literal:
            literal = needs if alone or needs == FALSE else model.boolean()
            if literal != needs:
                model.clause(~literal, needs)
            costs.append((literal, price))
            return literal

        plain = len(targets) == 1 and source is not None
        reloaded = [
            priced(each.reload, from_stack, plain and self.stacked[each.target] == FALSE) for each in targets
        ]
        made = [priced(each.remat, from_nowhere, plain) for each in targets]
        all_kept = []
        for index, each in enumerate(targets):
            kept = FALSE if source is None else self.prefer(Tie(source, each.target, each.difference), each)
            shared = [
                self.prefer(Tie(other.target, each.target, other.target_offset - each.target_offset), each)
                for other in targets[:index]
            ]
            to_stack, unwanted = self.stacked[each.target], self.nowhere[each.target]
            excuses = (kept, *shared, to_stack, unwanted, reloaded[index], made[index])
            if TRUE not in excuses:
                model.clause(*excuses, priced(_least_copy(self.graph, each)))
            if to_stack != FALSE:
                spilled = priced(each.spill, to_stack, alone=source is None)
                model.clause(~to_stack, kept, *shared, spilled)
                model.clause(~to_stack, from_stack, *shared, spilled)  # Implied, but not in the LP.
                model.clause(~from_stack, kept, *reloaded)
            if not plain or to_stack != FALSE:
                model.clause(~from_stack, to_stack, *reloaded)
                model.clause(~from_nowhere, unwanted, *made)
            all_kept.append(kept)
        return all_kept

    def prefer(self, tie: Tie, affinity: Affinity) -> Literal:
        self.worth[tie] += affinity.copy
        return self.keeps(tie)


def _least_copy(graph: Graph, affinity: Affinity) -> int:
    """A lane in a cycle may go from register to register by way of the stack."""
    if affinity.parallel_copy is None or not graph.nodes[affinity.target].bank.spillable:
        return affinity.copy
    return min(affinity.copy, affinity.spill + affinity.reload)


def _same_lanes(graph: Graph, affinities: list[Affinity]) -> Iterator[list[Affinity]]:
    """Cut the affinities out of one node, so that any two carry the same lanes or none in common."""
    runs: dict[tuple[int, int], list[Affinity]] = defaultdict(list)
    for each in affinities:
        runs[each.source_offset, each.source_offset + each.width].append(each)
    bank = graph.nodes[affinities[0].target].bank
    narrow = all(move.width == 1 for move in bank.moves)
    disjoint = all(one[1] <= other[0] for one, other in pairwise(sorted(runs)))
    if disjoint and (narrow or len(runs) == len(affinities)):
        yield from runs.values()
        return
    for start, stop in pairwise(sorted({end for run in runs for end in run})):
        if parts := [
            _part(graph, each, start, stop)
            for each in affinities
            if each.source_offset <= start < each.source_offset + each.width
        ]:
            yield parts


def _part(graph: Graph, affinity: Affinity, start: int, stop: int) -> Affinity:
    """Some of an affinity's lanes, each at the price that it would have in the best of the wide moves."""
    assert graph.prices is not None and affinity.parallel_copy is not None
    prices, bank = graph.prices, graph.nodes[affinity.target].bank
    weight = graph.parallel_copies[affinity.parallel_copy].weight * (stop - start)
    copy, spill, reload = (
        min(
            (
                weight * prices.move(kind, bank, move.width) // move.width
                for move in bank.moves
                if move.kind is kind and move.width <= graph.nodes[affinity.target].width
            ),
            default=0,
        )
        for kind in (EditKind.COPY, EditKind.SPILL, EditKind.RELOAD)
    )
    return replace(
        affinity,
        source_offset=start,
        target_offset=start - affinity.difference,
        width=stop - start,
        copy=copy,
        spill=spill,
        reload=reload,
    )
