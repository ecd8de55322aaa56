"""Where LLVM's shrink-wrapping will put the prologue, given the blocks that need the frame.

LLVM looks for a save point and a restore point outside all loops, which dominate and post-dominate those
blocks and each other. Then it tries to give the paths that need the frame a restore point of their own.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from ra_ir.analysis.flow import Flow
from ra_ir.function import SavePoint

MOST_TRIED, MOST_KEPT = 24, 8
"""Of the blocks that could be save points, those that dominate most are tried first."""


class BlockFacts(NamedTuple):
    successors: Sequence[int]
    frequency: int
    needs_frame: bool
    """Under every allocation."""
    may_access_stack: bool
    """Whether it loads or stores through a pointer that LLVM cannot tell from one into the frame."""
    returns: bool
    is_analysable: bool
    """Whether LLVM can redirect its branches."""


def save_points(blocks: Sequence[BlockFacts]) -> tuple[SavePoint, ...]:
    if blocks[0].needs_frame or len(blocks) == 1:
        return ()
    wrapping = _ShrinkWrapping(blocks)
    return wrapping.save_points() if wrapping.is_possible else ()


class _ShrinkWrapping:
    def __init__(self, blocks: Sequence[BlockFacts]) -> None:
        self.blocks, self.flow = blocks, Flow([each.successors for each in blocks])
        exits = [number + 1 for number, each in enumerate(blocks) if not each.successors]
        self.backwards = Flow([exits, *([each + 1 for each in some] for some in self.flow.predecessors)])
        """Its blocks are numbered one higher, and 0 stands for all the function's exits."""
        self.in_loops = set[int]().union(*self.flow.loops().values())
        flow = self.flow
        is_reducible = all(
            flow.rank[source] < flow.rank[target] or flow.dominates(target, source)
            for source, each in enumerate(blocks)
            for target in each.successors
        )
        self.is_possible = is_reducible and len(self.backwards.order) > len(blocks)

    def save_points(self) -> tuple[SavePoint, ...]:
        flow, blocks = self.flow, self.blocks
        needed = {number for number, each in enumerate(blocks) if each.needs_frame}
        top = reduce(flow.common_dominator, needed) if needed else None
        candidates = [
            number
            for number, each in enumerate(blocks)
            if each.frequency < blocks[0].frequency and number not in self.in_loops
            if top is None or flow.dominates(number, top)
        ]
        found: list[SavePoint] = []
        for save in sorted(candidates, key=flow.dominated_count, reverse=True)[:MOST_TRIED]:
            as_cold = (each for each in found if blocks[each.block].frequency <= blocks[save].frequency)
            if len(found) < MOST_KEPT and not any(save in each.blocks for each in as_cold):
                fitting = (each for each in self._frames(save) if needed <= each and self.save(each) == save)
                found += (SavePoint(save, each) for each in [next(fitting, None)] if each)
        return tuple(found)

    def _frames(self, save: int) -> Iterable[frozenset[int]]:
        """All that `save` dominates, and then only what comes before its last possible restore point."""
        dominated = frozenset(each for each in self.flow.order if self.flow.dominates(save, each))
        yield dominated
        restore = later = save
        while (later := self._post_dominator(later)) in dominated:
            restore = restore if later in self.in_loops else later
        yield dominated - _reached(self.blocks[restore].successors, lambda each: self.blocks[each].successors)

    def save(self, needing: frozenset[int]) -> int:
        """The save point that LLVM chooses."""
        after_access: dict[int, bool] = {}
        touching = []
        for block in self.flow.order:
            is_after = any(after_access.get(each, True) for each in self.flow.predecessors[block])
            after_access[block] = is_after or block in needing
            if block in needing or (is_after and self.blocks[block].may_access_stack):
                touching.append(block)
        save, restore = self._enclosing(touching)
        if save == 0:
            returning = [number for number, each in enumerate(self.blocks) if each.returns]
            restore = returning[0] if len(returning) == 1 else 0
        return self._after_splitting(needing, save, restore)

    def _enclosing(self, touching: list[int]) -> tuple[int, int]:
        flow = self.flow
        save, restore = reduce(flow.common_dominator, touching), reduce(self._common_post_dominator, touching)
        while save > 0 and restore >= 0:
            if not flow.dominates(save, restore):
                save = flow.common_dominator(save, restore)
            elif (common := self._common_post_dominator(save, restore)) != restore:
                restore = common
            elif save in self.in_loops:
                save = flow.dominator[save]
            elif restore in self.in_loops:
                restore = self._post_dominator(restore)
            else:
                return save, restore
        return 0, 0

    def _after_splitting(self, needing: frozenset[int], save: int, restore: int) -> int:
        """Here every access through an unknown pointer counts, even one that comes before any frame."""
        flow, blocks = self.flow, self.blocks
        touching = needing.union(number for number, each in enumerate(blocks) if each.may_access_stack)
        sources = flow.predecessors[restore]
        if restore == save or restore in touching or self._common_post_dominator(save, restore) != restore:
            return save
        after = _reached(touching, lambda each: blocks[each].successors)
        with_frame, without = after.intersection(sources), set(sources) - after
        if not (with_frame and without and all(blocks[each].is_analysable for each in sources)):
            return save
        later = reduce(flow.common_dominator, with_frame)
        while later and (later in self.in_loops or not after.isdisjoint(flow.predecessors[later])):
            later = flow.dominator[later]
        return save if later in _reached(without, flow.predecessors.__getitem__) else later

    def _post_dominator(self, block: int) -> int:
        return self.backwards.dominator[block + 1] - 1

    def _common_post_dominator(self, first: int, second: int) -> int:
        return self.backwards.common_dominator(first + 1, second + 1) - 1


def _reached(starts: Iterable[int], following: Callable[[int], Iterable[int]]) -> set[int]:
    pending = list(reached := set(starts))
    while pending:
        new = set(following(pending.pop())) - reached
        reached |= new
        pending += new
    return reached
