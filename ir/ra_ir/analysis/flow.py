"""The shape of a control-flow graph: order, dominators and loops."""

from collections.abc import Sequence

from ra_ir.function import Function


def reverse_postorder(successors: Sequence[Sequence[int]]) -> list[int]:
    """The blocks that block 0 reaches, each before its successors, back edges aside."""
    order, seen, stack = [], {0}, [(0, reversed(successors[0]))]
    while stack:
        block, rest = stack[-1]
        following = next((each for each in rest if each not in seen), None)
        if following is None:
            order.append(block)
            stack.pop()
        else:
            seen.add(following)
            stack.append((following, reversed(successors[following])))
    return order[::-1]


class Flow:
    """Dominators by the iteration of Cooper, Harvey and Kennedy, and natural loops."""

    def __init__(self, graph: Function | Sequence[Sequence[int]]) -> None:
        """`graph` is a function, or the successors of each block."""
        if isinstance(graph, Function):
            graph = [[edge.target for edge in block.edges] for block in graph.blocks]
        self.order = reverse_postorder(graph)
        self.rank = {block: rank for rank, block in enumerate(self.order)}
        self.predecessors: list[list[int]] = [[] for _ in graph]
        for source in sorted(self.order):
            for target in graph[source]:
                self.predecessors[target].append(source)
        self.dominator = {0: 0}
        """Each reachable block's immediate dominator. The entry is its own."""
        changed = True
        while changed:
            changed = False
            for block in self.order[1:]:
                common, *others = (each for each in self.predecessors[block] if each in self.dominator)
                for other in others:
                    common = self.common_dominator(common, other)
                changed |= self.dominator.get(block) != common
                self.dominator[block] = common
        self._first, self._count = self._number_dominator_tree()

    def common_dominator(self, first: int, second: int) -> int:
        while first != second:
            if self.rank[first] > self.rank[second]:
                first = self.dominator[first]
            else:
                second = self.dominator[second]
        return first

    def dominates(self, upper: int, lower: int) -> bool:
        return 0 <= self._first[lower] - self._first[upper] < self._count[upper]

    def dominated_count(self, block: int) -> int:
        return self._count[block]

    def dominator_preorder(self) -> list[int]:
        return sorted(self.order, key=self._first.__getitem__)

    def loops(self) -> dict[int, set[int]]:
        """The blocks of each natural loop, by its header. An irreducible cycle is no loop."""
        found = {}
        for header in self.order:
            pending = [source for source in self.predecessors[header] if self.dominates(header, source)]
            if pending:
                body = found[header] = {header}
                while pending:
                    if (block := pending.pop()) not in body:
                        body.add(block)
                        pending += self.predecessors[block]
        return found

    def _number_dominator_tree(self) -> tuple[dict[int, int], dict[int, int]]:
        """Each block's number in a preorder walk, and the size of its subtree."""
        count = dict.fromkeys(self.order, 1)
        for block in reversed(self.order[1:]):
            count[self.dominator[block]] += count[block]
        first, free = {0: 0}, {0: 1}
        for block in self.order[1:]:
            parent = self.dominator[block]
            first[block], free[block] = free[parent], free[parent] + 1
            free[parent] += count[block]
        return first, count
