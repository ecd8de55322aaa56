"""The plain model of all starts: the reference for the master, and the solver of neighbourhoods.

Beside the `Decisions`, each node has an integer start, and each unit with a cost a Boolean for its use.
Interference keeps a difference of starts out of a set, and a kept tie fixes it. The objective is a bound,
since it never overcharges. A solution whose allocation costs more comes back as a cut, until the two agree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from ra_ir.errors import GaveUp, Infeasible
from ra_ir.graph import NOWHERE, Colouring, Graph, Tie
from ra_ir.graph.realise import copy_transfers
from ra_ir.machine import STACK, Unit
from ra_ir.masks import units_of
from ra_ir.sequencer import Sequencer
from ra_ir.wraparound import unwrapped
from ra_opt.graph.cycles import Cycle, find_cycles
from ra_opt.graph.facts import GraphFacts
from ra_opt.graph.master.decisions import Decisions
from ra_opt.graph.progress import ColouringSearch
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.cpsat import solve
from ra_opt.solvers.cpsat_model import FALSE, HUGE, TRUE, Literal, all_but, spans, total


class StartsModel:
    def __init__(self, facts: GraphFacts, free: Collection[int], around: Colouring = ()) -> None:
        """The nodes that are not `free` keep their starts in `around`."""
        self.facts, self.graph, self.free, self.around = facts, facts.graph, free, around
        graph = self.graph
        touched = {number for node in free for number in graph.affinities_of[node]}
        copies = {graph.affinities[each].parallel_copy for each in touched}
        self.copies = sorted(copy for copy in copies if copy is not None)
        self.affinities = sorted(touched.union(*(graph.parallel_copies[n].affinities for n in self.copies)))
        self.ties = [tie for tie in graph.ties if tie.first in free or tie.second in free]
        named = {node for tie in self.ties for node in tie[:2]}
        named.update(*(form.nodes for form in graph.stack_forms if any(node in free for node in form.nodes)))
        named.update(*(graph.affinities[number].ends for number in self.affinities))
        fixed = {node: around[node] for node in sorted(named) if node not in free}
        self.decisions = Decisions(facts, sorted(free), fixed)
        self.model = self.decisions.model
        self.start = {node: self.model.integer((start, start)) for node, start in fixed.items()}
        self.cycles: set[Cycle] = set()

    def build(self, budget: Budget) -> bool:
        """False if the time ran out first."""
        self.decisions.add_constraints(self.ties, self.affinities)
        # So many slots let every free node have its own.
        ends = (start + node.width for node, start in zip(self.graph.nodes, self.around))
        slots = max((STACK, *ends)) - STACK + sum(self.graph.nodes[node].width for node in self.free)
        slots = min(slots, HUGE if self.graph.stack_slots is None else self.graph.stack_slots)
        for node in sorted(self.free):
            self.add_start(node, slots)
            self.add_interference(node)
            budget.charge(2e-6 * len(self.graph.interference[node]))
            if budget.remaining <= 0:
                return False
        for tie, kept in self.decisions.kept.items():
            self.add_difference(tie.first, tie.second, (tie.difference,), [kept], wanted=True)
        self.add_unit_costs()
        return True

    def add_start(self, number: int, slots: int) -> None:
        graph, node = self.graph, self.graph.nodes[number]
        starts = {node.bank.units.start + bit for bit in units_of(self.facts.starts[number])}
        if node.stack_cost is not None:
            starts.update(range(STACK, STACK + slots - node.width + 1))
        for other, forbidden in graph.interference[number].items():
            at = NOWHERE if other in self.free else self.around[other]
            if at >= STACK or (at != NOWHERE and graph.nodes[other].bank is node.bank):
                starts.difference_update(graph.shifted(other, at, -each) for each in forbidden)
        if node.may_remat or not starts:
            starts.add(NOWHERE)
        start = self.start[number] = self.model.integer(spans(starts))
        for literal, domain in (
            (self.decisions.stacked[number], (STACK, HUGE)),
            (self.decisions.nowhere[number], (NOWHERE, NOWHERE)),
        ):
            if literal != FALSE or NOWHERE in starts:
                self.model.linear([(start, 1)], domain, [literal])
                self.model.linear(
                    [(start, 1)], (0, HUGE) if domain[0] < 0 else (-HUGE, STACK - 1), [~literal]
                )

    def add_interference(self, node: int) -> None:
        nowhere = self.decisions.nowhere
        for other, forbidden in self.graph.interference[node].items():
            if other < node and other in self.free:
                self.add_difference(node, other, forbidden, [~nowhere[node], ~nowhere[other]], wanted=False)

    def add_difference(
        self, first: int, second: int, differences: Iterable[int], when: list[Literal], wanted: bool
    ) -> None:
        """The second's start less the first's is, or is not, one of `differences`."""
        bank, stacked = self.graph.nodes[first].bank, self.decisions.stacked[first]
        cases = [(TRUE, spans(differences))]
        if self.graph.nodes[second].bank is not bank:
            cases = [(stacked, spans(differences))]
        elif bank.wraps:
            cases = [(stacked, spans(differences)), (~stacked, spans(unwrapped(differences, bank.modulus)))]
        terms = [(self.start[second], 1), (self.start[first], -1)]
        for case, domain in cases:
            self.model.linear(terms, domain if wanted else all_but(domain), [*when, case])

    def add_unit_costs(self) -> None:
        graph, written = self.graph, self.facts.written
        if not graph.unit_costs:
            return
        paid = {
            graph.shifted(node, start, offset)
            for node, start in enumerate(self.around)
            if 0 <= start < STACK and node not in self.free
            for offset in units_of(written[node])
        }
        used = {unit: self.model.boolean() for unit in sorted(graph.unit_costs.keys() - paid)}
        singly = dict(used)
        for tier in () if self.around or not graph.count_costs else self.facts.tiers:
            counted = [(singly.pop(tier.bank.units.start + bit), 1) for bit in units_of(tier.units)]
            self.model.linear(
                counted + [(each, -1) for each in self.decisions.add_count(tier.costs)], (-HUGE, 0)
            )
        self.decisions.costs[None] += [(literal, graph.unit_costs[unit]) for unit, literal in singly.items()]
        for node in sorted(self.free) if used else ():
            covering = defaultdict(list)
            for start in graph.nodes[node].starts:
                for offset in units_of(written[node]):
                    covering[graph.shifted(node, start, offset)].append(start)
            for unit in sorted(covering.keys() & used.keys()):
                self.model.linear([(self.start[node], 1)], all_but(spans(covering[unit])), [~used[unit]])

    def add_cycles(self, colouring: Colouring) -> bool:
        """Charge for the cycles of `colouring`, wherever they come again. False if none is new."""
        found = find_cycles(self.graph, colouring, self.copies)
        fresh = [cycle for cycle in found if cycle.price and cycle not in self.cycles]
        for cycle in fresh:
            self.cycles.add(cycle)
            paid = self.decisions.pays_for(cycle)
            broken = [self.breaks(tie) for tie in sorted(cycle.ties)]
            gone = [self.decisions.nowhere[node] for node, _ in sorted(cycle.lanes)]
            self.model.clause(*broken, *gone, self.decisions.stacked[cycle.witness], paid)
        return bool(fresh)

    def breaks(self, tie: Tie) -> Literal:
        broken = self.model.boolean()
        self.add_difference(tie.first, tie.second, (tie.difference,), [broken], wanted=False)
        return broken

    def add_sequenced_costs(self, colouring: Colouring, values: Sequence[int]) -> bool:
        """Charge each parallel copy that was undercharged what it really costs, while its nodes stay put."""
        graph, added = self.graph, False
        for number in self.copies:
            copy, terms = graph.parallel_copies[number], self.decisions.costs[number]
            sources = (graph.affinities[each].source for each in copy.affinities)
            nodes = {*copy.live, *(source for source in sources if source is not None)}
            real = _sequenced_cost(graph, colouring, number, nodes)
            if real > total(values, terms):
                moved = [self.leaves(node, colouring[node]) for node in sorted(nodes)]
                if real == HUGE:
                    self.model.clause(*moved)
                else:
                    terms.append((self.model.integer((0, real)), 1))
                    self.model.linear(terms, (real, HUGE), [~each for each in moved])
                added = True
        return added

    def leaves(self, node: int, start: Unit) -> Literal:
        """A literal that implies that the node is not at `start`."""
        literal = self.model.boolean()
        self.model.linear([(self.start[node], 1)], all_but((start, start)), [literal])
        return literal

    def colouring(self, values: Sequence[int]) -> list[Unit]:
        found = list(self.around) or [NOWHERE] * len(self.graph.nodes)
        for node in self.free:
            found[node] = values[self.start[node]]
        return found

    def hint(self, colouring: Colouring) -> None:
        self.model.hint({self.start[node]: colouring[node] for node in sorted(self.free)})


def _sequenced_cost(graph: Graph, colouring: Colouring, number: int, nodes: set[int]) -> int:
    """The cost of a sequenced parallel copy, `HUGE` if it has no sequence, or 0 if other nodes matter."""
    copy = graph.parallel_copies[number]
    assert graph.prices is not None
    transfers = copy_transfers(graph, copy, colouring)
    spare = sorted(graph.unit_costs.keys() - graph.units_held(nodes, colouring))
    if len(spare) > 4:
        return 0
    # The choice of a scratch register depends on which are paid for, so take the least over all cases.
    least = HUGE
    for unpaid in range(1 << len(spare)):
        sequencer = Sequencer(
            graph.prices, graph.unit_costs.keys() - {spare[bit] for bit in units_of(unpaid)}
        )
        try:
            edits = sequencer.sequence(transfers, graph.units_held(copy.live, colouring), copy.weight)
        except GaveUp:
            continue
        least = min(least, copy.weight * sum(map(graph.prices.edit, edits)) + (copy.jump if edits else 0))
    return least


def solve_starts(search: ColouringSearch, facts: GraphFacts) -> None:
    """Solve the whole graph in one model, in all the time that is left."""
    budget, starts = search.budget, StartsModel(facts, range(len(facts.graph.nodes)))
    if not starts.build(budget):
        return

    def on_solution(values: list[int]) -> bool:
        search.offer(starts.colouring(values))
        return search.finished

    while not search.finished:
        starts.model.minimise(starts.decisions.objective)
        if search.colouring is not None:
            starts.hint(search.colouring)
        answer = solve(starts.model.cp, budget, budget.remaining, on_solution)
        if answer.infeasible and search.cost is None:
            raise Infeasible("no choice of starts meets every constraint and can be sequenced")
        # Colourings that were ruled out one by one cost no less than the best.
        bound = HUGE if answer.infeasible else answer.bound
        search.raise_bound(bound if search.cost is None else min(bound, search.cost))
        if answer.values is None or not answer.optimal or search.finished:
            return
        colouring = starts.colouring(answer.values)
        if not (starts.add_cycles(colouring) or starts.add_sequenced_costs(colouring, answer.values)):
            starts.model.clause(*(starts.leaves(node, start) for node, start in enumerate(colouring)))
