"""The temporaries of a textbook allocator, in which an instruction names a value and no copy lies between."""

from collections.abc import Collection

from ra_heuristic.masks import Mask
from ra_heuristic.problem import Problem
from ra_heuristic.webs import Webs
from ra_ir.graph import Role

_FEW_STARTS = 4


class Values(Webs):
    """Each home that is not spilled, merged with the operands that name it, at their offsets.

    An operand stays apart, behind a copy, if it is fixed or would leave the home few registers. So does a use
    that is tied to a def, or that joins several values.
    """

    def __init__(self, problem: Problem, spilled: Collection[int]) -> None:
        super().__init__(problem.graph, problem.rulers)
        self.problem = problem
        self._starts: dict[int, Mask] = {}
        for tie in problem.graph.ties:
            self.join(*tie)
        for role in (Role.DEF, Role.USE):
            for number, node in enumerate(problem.graph.nodes):
                if node.role is role and not (
                    problem.is_home[number] or problem.fixed[number] or number in spilled
                ):
                    self._absorb(
                        number,
                        [(home, by) for _, home, by in problem.partners(number) if home not in spilled],
                    )

    def unite(self, first: int, second: int, difference: int) -> None:
        """Merge the webs of two nodes, unless they interfere, are fixed, or leave the second few starts."""
        root, other, difference = self.between(first, second, difference)
        if root != other and not (self.problem.fixed[root] or self.problem.fixed[other]):
            common = self._starts_of(root) & self.problem.rulers[root].shift(
                self._starts_of(other), -difference
            )
            enough = max(1, min(_FEW_STARTS, self._starts_of(self.root[second]).bit_count()))
            if common.bit_count() >= enough and not self.clash(root, other, difference):
                self.merge(root, other, difference)
                self._starts[root] = common

    def _absorb(self, operand: int, homes: list[tuple[int, int]]) -> None:
        if self.graph.nodes[operand].role is Role.USE:
            places = {(self.root[home], self.offset[home] - by) for home, by in homes}
            if len(places) > 1 or len(self.problem.atom(operand)) > 1:
                return
        for home, difference in homes:
            self.unite(operand, home, difference)

    def _starts_of(self, root: int) -> Mask:
        if root not in self._starts:
            self._starts[root] = self.problem.starts_of(self.members(root))
        return self._starts[root]
