"""Path cuts as rows of the relaxation, and the search for those that a solution breaks."""

from collections.abc import Iterable, Sequence
from random import Random

from ra_ir.machine import Unit
from ra_opt.solvers.budget import Budget
from ra_opt.solvers.program import Variable
from ra_opt.split.model.adjacency.conflicts import Groups, Operands, PathCut
from ra_opt.split.model.adjacency.packing import Packing
from ra_opt.split.model.adjacency.stretches import OperandAt
from ra_opt.split.model.adjacency.traces import Difference, Fact, Traces
from ra_opt.split.model.relaxation import Relaxation

LEAST = 0.05
"""A fractional solution must break a cut by so much, and a fact with less is taken to be false."""


class Adjacency:
    def __init__(self, model: Relaxation, cuts: Iterable[PathCut], budget: Budget) -> None:
        """Add the traces to `model`, and the `cuts` whose facts it has."""
        self.traces = Traces(model, budget)
        self.operands = Operands(model.network, self.traces.facts)
        for cut in cuts:
            if cut <= self.traces.facts.keys():
                model.program.at_most(self.variables(cut), (), len(cut) - 1)

    def variables(self, cut: PathCut) -> list[Variable]:
        """Their sum is less than their number."""
        return sorted(self.traces.facts[each] for each in cut)

    def truths(self, values: Sequence[float]) -> dict[Fact, float]:
        """How true each fact is that a solution relies on."""
        heirs = self.traces.heirs
        found = (
            (fact, max(values[each] for each in heirs.get(fact, (variable,))))
            for fact, variable in self.traces.facts.items()
        )
        return {fact: round(value, 3) for fact, value in found if value > LEAST}

    def broken_cuts(self, values: Sequence[float], chance: Random | None = None) -> list[PathCut]:
        """For an integer solution, there are none only if it has no conflict. `chance` finds other cuts."""
        truths, groups = self.truths(values), Groups(self.operands)
        facts = list(truths)
        if chance:
            chance.shuffle(facts)
        for fact in sorted(facts, key=lambda each: (-truths[each], isinstance(each, Difference))):
            groups.add(fact)
        return [
            cut for cut in dict.fromkeys(groups.cuts) if sum(1 - truths[each] for each in cut) < 1 - LEAST
        ]

    def packings(self, values: Sequence[float], budget: Budget) -> list[Packing]:
        """For an integer solution without conflicts, one for each bank that has ranges."""
        groups = Groups(self.operands)
        for fact in self.truths(values):
            groups.add(fact)
        banks = dict.fromkeys(point.bank for point in self.traces.stretches.operands)
        return [Packing(groups, bank, budget) for bank in banks]

    def starts(self, values: Sequence[float], budget: Budget) -> dict[OperandAt, Unit]:
        """Starts that carry out such a solution, in the banks where there are any."""
        found = {name: start for each in self.packings(values, budget) for name, start in each.starts.items()}
        repeats = self.traces.stretches.repeats.items()
        return {name: found[first] for name, first in repeats if first in found} | found
