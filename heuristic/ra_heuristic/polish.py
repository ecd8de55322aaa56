"""A clean-up of a finished colouring, by local changes that are kept only if they lower its cost.

Colouring decides each web once, from estimates. Afterwards the costs are known, so three kinds of change are
tried: recolour one end of a copy to match the other, as Hack and Goos do; give a spilled home a register; and
empty a register that has a price. What is in the way moves to a free register, or is spilled. The work is
limited to a multiple of the graph's size.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from ra_heuristic.masks import Mask
from ra_heuristic.placement import UNPLACED, Placement
from ra_heuristic.repair import fold, fold_operands, obeys_forms
from ra_heuristic.webs import Web, clashes
from ra_ir.graph import Affinity
from ra_ir.machine import STACK, Unit

_WORK_PER_EDGE = 30
_LEAST_WORK = 1_000_000
_STARTS_TRIED = 2


def polish(placement: Placement) -> None:
    _Polisher(placement).run()


class _Polisher:
    def __init__(self, placement: Placement) -> None:
        self.placement, self.problem, self.graph = placement, placement.problem, placement.graph
        size = sum(map(len, self.graph.interference)) + 20 * len(self.graph.nodes)
        self.limit = placement.work + _LEAST_WORK + _WORK_PER_EDGE * size
        self.target = placement.cost
        """What the change in hand has to beat."""
        self.tried: set[tuple[frozenset[int], Unit]] = set()

    def run(self) -> None:
        placement, before = self.placement, None
        while placement.cost != before:
            before = placement.cost
            self.tried.clear()
            for change in self.changes():
                if placement.work > self.limit:
                    return
                placement.journal.clear()
                self.target = placement.cost
                if not (change() and self.is_gain()):
                    placement.undo(0)

    def is_gain(self) -> bool:
        moved = [node for node, _ in self.placement.journal]
        fold_operands(self.placement, moved)
        return self.placement.cost < self.target and obeys_forms(self.placement, moved)

    def changes(self) -> Iterator[Callable[[], bool]]:
        """The changes worth a try, those that could save most first. Each says whether it placed everything."""
        placement, problem, graph = self.placement, self.problem, self.graph
        homes = [node for node in placement.spilled() if problem.is_home[node] and problem.allowed[node]]
        agenda: list[tuple[int, int, Callable[[int], Iterator[Callable[[], bool]]]]] = [
            *((problem.eviction_cost(problem.atoms.root[node]), node, self.rescues) for node in homes),
            *((cost, number, self.alignments) for number, cost in enumerate(placement.charged) if cost),
            *(
                (cost, unit, self.vacations)
                for unit, cost in graph.unit_costs.items()
                if placement.users[unit]
            ),
        ]
        for _, subject, changes in sorted(agenda, key=lambda each: (-each[0], -each[1])):
            yield from changes(subject)

    def vacations(self, unit: Unit) -> Iterator[Callable[[], bool]]:
        users = self.placement.users[unit]
        if users and not any(self.problem.fixed[node] for node in users):
            yield lambda: self.displace(sorted(users), lambda: None, ~self.placement.unpaid & ~(1 << unit))

    def alignments(self, number: int) -> Iterator[Callable[[], bool]]:
        placement, affinity = self.placement, self.graph.affinities[number]
        source, target = affinity.source, affinity.target
        if source is None:
            yield partial(self.spill, self.problem.atom(target))
            return
        for across in (True, False):
            for node, other, by in (
                (target, source, affinity.difference),
                (source, target, -affinity.difference),
            ):
                if not (placement.charged[number] and placement.in_register(node)):
                    continue
                if placement.in_register(other):
                    start = self.problem.rulers[node].add(placement.start[other], by)
                    web = self.gather(node, partial(self.keeps, across), start)
                    if web and other not in web and self.is_new(web, start):
                        yield partial(self.move, web, start)
                elif self.problem.refuge[node] is not None:
                    web = self.gather(node, partial(self.keeps, across))
                    if self.is_new(web, STACK):
                        yield partial(self.spill, web)

    def rescues(self, home: int) -> Iterator[Callable[[], bool]]:
        placement, problem = self.placement, self.problem

        def follows(across: bool, _: Affinity, node: int, other: int) -> bool:
            if not problem.is_home[other]:
                return True
            return (
                across
                and not placement.in_register(other)
                and placement.start[other] == placement.start[node]
            )

        for follow in (partial(follows, True), partial(follows, False), lambda *_: False):
            if placement.in_register(home):
                return
            web = self.gather(home, follow)
            if web and self.is_new(web, UNPLACED):
                for start in self.cheap_starts(web):
                    if not placement.in_register(home):
                        yield partial(self.move, web, start)

    def cheap_starts(self, web: Web) -> list[Unit]:
        """The starts at which `web` would seem to do least harm."""
        placement, problem, length = self.placement, self.problem, len(self.placement.journal)
        placement.lift(web)
        free = placement.free_starts(web)
        found = [placement.best_start(web, free)] if free else []
        if not free & ~placement.unpaid:
            blockers = placement.blockers(web, problem.starts_of(web) & ~free)
            found += sorted(blockers, key=lambda start: sum(map(problem.eviction_cost, blockers[start])))
        placement.undo(length)
        return found[:_STARTS_TRIED]

    def is_new(self, web: Web, start: Unit) -> bool:
        key, known = (frozenset(web), start), len(self.tried)
        self.tried.add(key)
        return len(self.tried) > known

    def keeps(self, across: bool, affinity: Affinity, node: int, other: int) -> bool:
        """Whether an affinity needs no move now. Unless `across`, it must also lead to a lone operand."""
        problem, start = self.problem, self.placement.start
        if not across and (problem.is_home[other] or len(problem.atom(other)) > 1):
            return False
        assert affinity.source is not None
        wanted = problem.rulers[node].add(start[affinity.source], affinity.difference)
        return self.placement.in_register(other) and start[affinity.target] == wanted

    def gather(
        self, seed: int, follow: Callable[[Affinity, int, int], bool], start: Unit | None = None
    ) -> Web:
        """The web that grows from `seed` along the affinities to `follow`, as far as it can have one start."""
        problem, ruler = self.problem, self.problem.rulers[seed]
        web: Web = {}
        starts = ruler.all if start is None else ruler.bit(start)
        pending = [(seed, 0)]
        while pending:
            node, offset = pending.pop()
            if node in web or problem.fixed[node]:
                continue
            offset -= problem.atoms.offset[node]
            atom = {node: 0} | problem.atom(node)
            atom = {each: offset + problem.atoms.offset[each] for each in atom}
            common = starts & problem.starts_of(atom)
            if common and not any(clashes(self.graph, ruler, web, *each) for each in atom.items()):
                starts = common
                web.update(atom)
                for member, at in atom.items():
                    self.placement.work += 50 + 10 * len(problem.affinities_of[member])
                    for affinity, other, difference in problem.partners(member):
                        if other not in web and follow(affinity, member, other):
                            pending.append((other, at + difference))
        return web

    def spill(self, web: Web) -> bool:
        self.placement.spill(web)
        return True

    def move(self, web: Web, start: Unit) -> bool:
        placement = self.placement
        placement.lift(web)
        blockers = placement.blockers(web, 1 << start)[start]
        return self.displace(sorted(blockers), partial(placement.place, web, start), -1)

    def displace(self, nodes: Iterable[int], take_over: Callable[[], None], within: Mask) -> bool:
        """Lift `nodes`, let something `take_over` their registers, and find them others `within` a mask."""
        placement, problem = self.placement, self.problem
        atoms = problem.atoms_in(list(nodes))
        victims: list[Web] = []
        seen: set[int] = set()
        for atom in atoms:
            if seen.isdisjoint(atom):
                follow = lambda affinity, node, other: (
                    other not in seen and self.keeps(True, affinity, node, other)
                )
                victims.append(self.gather(next(iter(atom)), follow))
                seen.update(victims[-1])
                if not victims[-1]:
                    return False
        for atom in atoms:
            placement.lift(atom)
        take_over()
        # Lifted nodes cost nothing, so a change that is behind now will stay behind.
        return all(placement.cost < self.target and self.resettle(web, within) for web in victims)

    def resettle(self, web: Web, within: Mask) -> bool:
        """Move a web, part of which has been lifted: whole if that can be, or else in the cheapest way."""
        placement, length = self.placement, len(self.placement.journal)
        lifted = self.problem.atoms_in([node for node in web if placement.start[node] == UNPLACED])
        ways = [partial(self.refit, web, within), partial(self.scatter, lifted, within)]
        if any(self.problem.refuge[next(iter(atom))] is not None for atom in lifted):
            ways.append(partial(self.evacuate, web, lifted, within))
        outcomes = []
        for way in ways:
            cost = placement.cost
            if way():
                if placement.cost <= cost:
                    return True
                outcomes.append(
                    (
                        placement.cost,
                        [(node, placement.start[node]) for node, _ in placement.journal[length:]],
                    )
                )
            placement.undo(length)
        if not outcomes or min(outcomes)[0] >= self.target:
            return False
        for node, start in min(outcomes)[1]:
            placement.put(node, start)
        return True

    def refit(self, web: Web, within: Mask) -> bool:
        starts = self.placement.free_starts(web) & within
        if starts:
            self.placement.lift(web)
            self.placement.place(web, self.placement.best_start(web, starts))
        return bool(starts)

    def scatter(self, atoms: list[Web], within: Mask) -> bool:
        """Give each atom a register of its own choice, or failing that the stack."""
        placement = self.placement
        for atom in sorted(atoms, key=lambda atom: self.problem.is_home[next(iter(atom))]):
            root = next(iter(atom))
            if placement.start[root] == UNPLACED and not self.refit(atom, within):
                placement.spill(atom)
                if placement.start[root] == UNPLACED and not fold(placement, atom):
                    return False
        return True

    def evacuate(self, web: Web, lifted: list[Web], within: Mask) -> bool:
        self.placement.spill(web)
        placed = self.scatter(lifted, within)
        fold_operands(self.placement, web)
        return placed
