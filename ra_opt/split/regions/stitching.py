"""From an allocation of a region with fixed borders to the blocks that change in the whole allocation."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.check.rules import operand_faults
from ra_ir.function import Lane
from ra_ir.machine import STACK, Unit
from ra_opt.split.assign.demands import Misfit, before_binding, undo_edits
from ra_opt.split.regions.fixed_borders import PROVIDES, Entry, FixedBorders, spare_register
from ra_opt.split.regions.incumbent import Incumbent
from ra_opt.split.regions.slots import renamed, renamed_edits, separate_slots, slots_of


def stitch(excerpt: FixedBorders, allocation: Allocation, fresh: Iterator[Unit]) -> int:
    """Put an allocation of `excerpt` into its incumbent, and return the gain. May raise `Misfit`.

    `fresh` gives slots that the incumbent does not use, if its stack is unbounded.
    """
    solved = Incumbent(excerpt.prices, allocation.blocks)
    if excerpt.prices.stack_slots is None:
        separate_slots(solved)
    merging = _Stitching(excerpt, solved, fresh, merge=True)
    try:
        return excerpt.incumbent.change(merging.changes())
    except Misfit:
        if not merging.merged:
            raise
    return excerpt.incumbent.change(_Stitching(excerpt, solved, fresh, merge=False).changes())


class _Stitching:
    """An operand cannot name its slot, so one slot of the region may meet several of the rest at its borders.

    With `merge` those become one slot throughout the function. Otherwise the lane is moved at the border.
    """

    def __init__(self, excerpt: FixedBorders, solved: Incumbent, fresh: Iterator[Unit], merge: bool) -> None:
        self.excerpt, self.incumbent, self.solved = excerpt, excerpt.incumbent, solved
        self.limit = excerpt.prices.stack_slots
        self.slots: dict[Unit, Unit] = {}
        """For each slot of the region, that of the whole."""
        self.merged: dict[Unit, Unit] = {}
        """The slots of the whole that the region joins to another, with that other."""
        self._match_slots(fresh, merge)

    def changes(self) -> dict[int, BlockAllocation]:
        """May raise `Misfit`. `Incumbent.change` finds out whether each use still finds its lanes."""
        changes = self._merged_outside()
        for number, chain in enumerate(self.excerpt.chains, 1):
            changes.update(self._chunks(number, chain))
        for entry in self.excerpt.entries:
            moves = self._slot_moves(entry.stub, PROVIDES, entry.units)
            if not (edits := moves + self._translated(self._entry_edits(entry))):
                continue
            if not entry.edges:
                first, *rest = changes[entry.head].before
                changes[entry.head] = replace(changes[entry.head], before=(edits + first, *rest))
            for source, index in entry.edges:
                placed = changes.get(source, self.incumbent.blocks[source])
                edges = (*placed.edges[:index], placed.edges[index] + edits, *placed.edges[index + 1 :])
                changes[source] = replace(placed, edges=edges)
        for chunk, placed in changes.items():
            self._check_stack_operands(chunk, placed)
        return changes

    def _match_slots(self, fresh: Iterator[Unit], merge: bool) -> None:
        excerpt, solved = self.excerpt, self.solved
        borders = [(solved.blocks[each.stub].operands[PROVIDES], each.units) for each in excerpt.entries]
        borders += [(solved.blocks[each.stub].operands[0], each.units) for each in excerpt.exits.values()]

        def leader(slot: Unit) -> Unit:
            while slot in self.merged:
                slot = self.merged[slot]
            return slot

        for locations, units in borders:
            for (own,), slot in zip(locations, units):
                if own >= STACK:
                    one, other = sorted((leader(self.slots.setdefault(own, slot)), leader(slot)))
                    if merge and one != other:
                        self.merged[other] = one
        self.merged = {slot: leader(slot) for slot in self.merged}
        self.slots = {own: leader(slot) for own, slot in self.slots.items()}
        if self.limit is not None:
            taken = set(self.slots.values())
            fresh = (slot for slot in count(STACK) if slot not in taken)
        for own in sorted(set[Unit]().union(*map(slots_of, solved.blocks)) - self.slots.keys()):
            self.slots[own] = next(fresh)
            if self.limit is not None and self.slots[own] >= STACK + self.limit:
                raise Misfit

    def _merged_outside(self) -> dict[int, BlockAllocation]:
        if not self.merged:
            return {}
        incumbent, gone = self.incumbent, self.merged.keys()
        incumbent.visited += incumbent.function.size // 4
        return {
            chunk: renamed(placed, self.merged)
            for chunk, (placed, demand) in enumerate(zip(incumbent.blocks, incumbent.demands))
            if not (gone.isdisjoint(demand) and gone.isdisjoint(slots_of(placed)))
        }

    def _chunks(self, number: int, chain: range) -> Iterator[tuple[int, BlockAllocation]]:
        placed = self.solved.blocks[number]
        operands = renamed(placed, self.slots).operands
        before = [self._translated(edits) for edits in placed.before]
        if chain[0] == 0:  # No edit comes before the arguments arrive.
            before[:2] = (), before[0] + before[1]
        start = 0
        for chunk in chain:
            stop = start + len(self.incumbent.blocks[chunk].before)
            edges: list[tuple[Edit, ...]] = self._edges(number, chunk) if chunk == chain[-1] else [()]
            if chunk == chain[-1] and stop < len(before):  # The excerpt added a jump.
                edges[0] = before[stop] + edges[0]
            yield chunk, BlockAllocation(operands[start:stop], tuple(before[start:stop]), tuple(edges))
            start = stop

    def _edges(self, number: int, chunk: int) -> list[tuple[Edit, ...]]:
        placed, inner = self.solved.blocks[number], self.excerpt.inner_edges(chunk)
        edits = dict(zip(inner, map(self._translated, placed.edges)))
        for edge, own in list(zip(self.solved.function.blocks[number].edges, placed.edges))[len(inner) :]:
            way_out = self.excerpt.exits[edge.target]
            leaving = self._translated(own + self.solved.blocks[edge.target].before[0])
            leaving += self._slot_moves(edge.target, 0, way_out.units)
            edits = dict.fromkeys(way_out.indices, leaving) | edits
        return [edits[index] for index in range(len(edits))]

    def _slot_moves(self, stub: int, index: int, units: tuple[Unit, ...]) -> tuple[Edit, ...]:
        """The edits between the region's slots and the `units` of the rest that a stub reads."""
        function, edits = self.solved.function, list[Edit]()
        operands = function.blocks[stub].instructions[index].operands
        for operand, (own,), unit in zip(operands, self.solved.blocks[stub].operands[index], units):
            if own >= STACK and self.slots[own] != self.merged.get(unit, unit):
                scratch = spare_register(self.solved.prices, operand.cls.bank, units)
                ends = self.slots[own], unit
                source, target = ends if stub in self.excerpt.exits else reversed(ends)
                bits = function.value_of[operand.lanes[0]].bits
                edits += [Edit((scratch,), (source,), bits=bits), Edit((target,), (scratch,), bits=bits)]
        return tuple(edits)

    def _entry_edits(self, entry: Entry) -> tuple[Edit, ...]:
        """What an entry stub does beyond making what the rest provides."""
        function, placed = self.solved.function, self.solved.blocks[entry.stub]
        stub = function.blocks[entry.stub]
        (edge,) = stub.edges
        demand = before_binding(function, edge, self.solved.demands[edge.target])
        after = undo_edits(function, sum(placed.before[PROVIDES + 1 :], ()) + placed.edges[0], demand)
        reads = zip(stub.instructions[PROVIDES].operands, placed.operands[PROVIDES])
        provided = {unit: operand.lanes[0] for operand, (unit,) in reads}
        extra = (
            self._fill(unit, min(content), provided)
            for unit, content in demand.items()
            if unit not in provided
        )
        return (*extra, *after)

    def _fill(self, unit: Unit, lane: Lane, provided: dict[Unit, Lane]) -> Edit:
        function = self.solved.function
        value = function.value_of[lane]
        source = min((each for each, held in provided.items() if held == lane), default=None)
        options = (
            []
            if source is None or min(source, unit) >= STACK
            else [Edit((unit,), (source,), bits=value.bits)]
        )
        if value.remat and unit in function.starts(value.remat.cls):
            options.append(Edit((unit,), constant=lane))
        if not options:
            raise Misfit
        return min(options, key=self.solved.prices.edit)

    def _translated(self, edits: tuple[Edit, ...]) -> tuple[Edit, ...]:
        return tuple(
            edit if edit.constant is None else replace(edit, constant=self.excerpt.origin[edit.constant])
            for edit in renamed_edits(edits, self.slots)
        )

    def _check_stack_operands(self, chunk: int, placed: BlockAllocation) -> None:
        """Two operands that must be apart may have come to share a slot."""
        function = self.incumbent.function
        for instruction, locations in zip(function.blocks[chunk].instructions, placed.operands):
            stacked = sum(location[0] >= STACK for location in locations)
            if stacked > 1 and any(operand_faults(function, instruction, locations)):
                raise Misfit
