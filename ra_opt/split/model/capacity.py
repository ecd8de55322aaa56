"""Capacity constraints: at no instant does a set of registers hold more than it has, or than is paid for."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from itertools import accumulate

from ra_ir.machine import Bank
from ra_ir.masks import Mask
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.program import ONE, ZERO, Program, Variable
from ra_opt.split.model.frame import FrameModel
from ra_opt.split.model.late_uses import late_uses
from ra_opt.split.model.network import Instant, Network
from ra_opt.split.model.refinement import BankInBlock

Occupant = tuple[range, Variable]


class Capacities:
    """Whole banks are counted only at *tight* instants, where the lanes might not all fit."""

    def __init__(
        self, network: Network, counted: list[Mask], program: Program, refined: Collection[BankInBlock]
    ) -> None:
        self.network, self.program = network, program
        self.occupants: dict[Mask, list[Occupant]] = {units: [] for units in counted}
        self.bank_occupants: dict[str, list[Occupant]] = defaultdict(list)
        self.containing = cache(lambda pool: [units for units in counted if not pool & ~units])
        unit_costs = network.prices.unit_costs
        self.priced = sum(1 << unit for unit in unit_costs)
        kinds: dict[tuple[object, ...], Mask] = defaultdict(int)
        for unit, cost in unit_costs.items():
            sets = (units >> unit & 1 for units in (*counted, *network.bank_units.values()))
            kinds[cost, *sets] |= 1 << unit
        frame = network.prices.frame
        self.paid = {
            units: program.variable(units.bit_count(), 0 if frame else unit_costs[units.bit_length() - 1])
            for units in kinds.values()
        }
        """For each set of registers that cost something and that nothing tells apart, how many are in use."""
        self.frame = frame and FrameModel(network, frame, program, self.paid)
        self._scarce = self.frame.scarce if self.frame else 0
        self.late_uses = list(late_uses(network))
        self.tight_before = {name: self._find_tight(name, refined) for name in network.bank_units}
        for units, instants, count in self.frame.unavailable() if self.frame else ():
            self.occupy(units, instants, count, whole=True)

    def _find_tight(self, bank: str, refined: Collection[BankInBlock]) -> list[int]:
        """For each instant, how many tight instants come before it."""
        change = [0] * (self.network.instant_count + 2)
        for point in self.network.points:
            if point.bank.name == bank:
                most = max(1, len({requirement.units for requirement in point.requirements}))
                most += any(len(each.ends) > 1 and each.weight is None for each in point.outward)
                change[point.instant] += most
                change[point.instant + 1] -= most
        for point, _ in self.late_uses:
            if point.bank.name == bank and not point.outward:
                change[point.instant + 1] += 1
                change[point.instant + 2] -= 1
        for segment in self.network.segments:
            if segment.instants and segment.ends[0].bank.name == bank:
                change[segment.instants.start] += 1
                change[segment.instants.stop] -= 1
        free = (self.network.bank_units[bank] & ~(self.priced | self._scarce)).bit_count()
        for block in (block for name, block in refined if name == bank):
            change[self.network.entry[block]] += free + 1
            change[self.network.read(block, len(self.network.function.blocks[block].instructions))] -= (
                free + 1
            )
        return [0, *accumulate(count > free for count in accumulate(change))]

    def is_tight(self, bank: Bank, instants: range) -> bool:
        before = self.tight_before[bank.name]
        return before[instants.stop] > before[instants.start]

    def is_counted(self, pool: Mask) -> bool:
        return bool(self.containing(pool))

    def occupy(self, pool: Mask, instants: range, count: Variable, whole: bool) -> None:
        """`count` registers of `pool` are taken at `instants`. With `whole`, they count in their bank too."""
        for units in self.containing(pool):
            self.occupants[units].append((instants, count))
        if whole:
            self.occupy_bank(self.network.function.machine.bank_of[pool.bit_length() - 1], instants, count)

    def occupy_bank(self, bank: Bank, instants: range, count: Variable) -> None:
        if self.is_tight(bank, instants):
            self.bank_occupants[bank.name].append((instants, count))

    def add_rows(self, budget: Budget) -> None:
        for units, occupants in budget.during(self.occupants.items()):
            for _, terms in maximal_cliques(occupants):
                self._add_row(units, terms)
        for name, occupants in self.bank_occupants.items():
            before = self.tight_before[name]
            for instants, terms in maximal_cliques(occupants):
                if before[instants.stop] > before[instants.start]:
                    self._add_row(self.network.bank_units[name], terms)

    def room(self, units: Mask) -> Counter[Variable]:
        """A sum that is at least the number of `units` that are free or paid for."""
        paid = {variable: 1 for kind, variable in self.paid.items() if kind & units}
        return Counter({ONE: (units & ~self.priced).bit_count(), **paid})

    def _add_row(self, units: Mask, terms: dict[Variable, int]) -> None:
        for variable, factor in self.room(units).items():
            terms[variable] = terms.get(variable, 0) - factor
        self.program.add(terms, 0)


def maximal_cliques(occupants: list[Occupant]) -> Iterator[tuple[range, dict[Variable, int]]]:
    """Each largest set of occupants that are present together, with the instants at which they are."""
    changes: dict[Instant, Counter[Variable]] = defaultdict(Counter)
    for instants, variable in occupants:
        if variable != ZERO:
            changes[instants.start][variable] += 1
            changes[instants.stop][variable] -= 1
    present: dict[Variable, int] = {}
    grown, since = False, 0
    for instant in sorted(changes):
        change = changes[instant]
        if grown and min(change.values()) < 0:
            yield range(since, instant), dict(present)
            grown = False
        for variable, step in change.items():
            if total := present.pop(variable, 0) + step:
                present[variable] = total
            if step > 0:
                grown, since = True, instant
