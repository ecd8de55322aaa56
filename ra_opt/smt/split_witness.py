"""From solutions of the `split` encoding to checked allocations, or to a tighter encoding."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import Disagreement, GaveUp, IllegalAllocation
from ra_ir.machine import STACK, WHOLE, Location, Unit
from ra_ir.sequencer import Sequencer, Transfer
from ra_opt.smt.formula import Model, holds
from ra_opt.smt.split_copies import ParallelCopyEncoding, Place, State
from ra_opt.smt.split_needs import Content
from ra_opt.smt.split_space import SplitEncoding


def cheaper_allocation(prices: Prices, limit: int | None, deadline: float) -> Allocation | None:
    """A checked allocation that costs less than `limit`, or None if there is none."""
    slots, depths = 0, Counter[Place]()
    while True:
        encoding = SplitEncoding(prices, deadline, slots, depths)
        model = encoding.formula.cheaper_than(limit)
        if model is None:
            return None
        if holds(model, encoding.overflows):
            model = encoding.formula.cheaper_than(limit, [f"(not {encoding.overflows})"])
        if model is None:
            slots = max(2, 2 * slots)
            continue
        witness = _Witness(encoding, model)
        allocation = witness.allocation()
        if _is_legal(prices, allocation) and (limit is None or cost(prices, allocation) < limit):
            return allocation
        relaxed = [place for place, copy in encoding.parallel_copies.items() if holds(model, copy.parallel)]
        if not relaxed:
            raise Disagreement(
                f"{prices.function.name}: z3's exact encoding and the checker or the cost differ"
            )
        depths.update({place: max(1, depths[place]) for place in witness.underpaid or relaxed})


def _is_legal(prices: Prices, allocation: Allocation) -> bool:
    try:
        check(prices.function, allocation)
    except IllegalAllocation:
        return False
    return True


class _Witness:
    def __init__(self, encoding: SplitEncoding, model: Model) -> None:
        self.encoding, self.model, self.prices = encoding, model, encoding.prices
        writes = encoding.storage.writes
        written = (unit for unit, ways in writes.items() if any(holds(model, each) for each in ways))
        self.sequencer = Sequencer(self.prices, written, swapping=True)
        self.underpaid: list[Place] = []
        """The parallel copies whose edits cost more than the encoding charged, or could not be found."""

    def allocation(self) -> Allocation:
        blocks = []
        for number, block in enumerate(self.prices.function.blocks):
            indices = range(len(block.instructions))
            operands = (tuple(map(self.chosen, self.encoding.operands[number, index])) for index in indices)
            before = (self.edits(Place(number, index, False)) for index in indices)
            edges = (self.edits(Place(number, index, True)) for index in range(len(block.edges)))
            blocks.append(BlockAllocation(tuple(operands), tuple(before), tuple(edges)))
        return Allocation(tuple(blocks))

    def chosen(self, choice: dict[Location, str]) -> Location:
        return next((location for location, name in choice.items() if holds(self.model, name)), ())

    def edits(self, place: Place) -> tuple[Edit, ...]:
        if (copy := self.encoding.parallel_copies.get(place)) is None:
            return ()
        forms = (form for step in copy.steps for form in step if self.chosen(form.targets))
        edits = [Edit(self.chosen(form.targets), self.chosen(form.sources), form.constant) for form in forms]
        after = self.contents(copy.after)
        try:
            moves = self.sequencer.sequence(list(self.transfers(copy)), set(after), copy.weight)
        except GaveUp:
            self.underpaid.append(place)
            return ()
        edits += (replace(move, bits=WHOLE) for move in moves)
        paid = copy.weight * sum(map(self.prices.edit, edits))
        paid += self.prices.jump_cost(place.block, place.position) if place.on_edge and edits else 0
        if paid * copy.formula.scale > copy.formula.spent(self.model, place):
            self.underpaid.append(place)
        return tuple(edits)

    def contents(self, state: State) -> dict[Unit, set[Content]]:
        found = defaultdict(set)
        for item, holders in state.items():
            for unit, name in holders.items():
                if holds(self.model, name):
                    found[unit].add(item)
        return found

    def transfers(self, copy: ParallelCopyEncoding) -> Iterator[Transfer]:
        before = self.contents(copy.before)
        for target, items in self.contents(copy.after).items():
            sources = [unit for unit, held in before.items() if items <= held]
            source = target if target in sources else min(sources, default=None)
            lanes = {item.lane for item in items}
            remat = self.prices.function.value_of[min(lanes)].remat if len(lanes) == 1 else None
            if source is None and remat is None:
                raise GaveUp("no one unit holds all that another is to get")
            if remat and not remat.clobbers and source != target and (source or 0) >= STACK:
                source = None
            yield Transfer(target, source, min(lanes))
