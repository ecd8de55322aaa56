"""From assigned live intervals to an allocation: a move wherever one starts in a unit without its lane."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ra_ir.allocation import Allocation, BlockAllocation, Edit
from ra_ir.errors import GaveUp
from ra_ir.function import UNDEFINED, EdgeSite, Lane
from ra_ir.machine import STACK, EditKind, Location, Unit
from ra_ir.sequencer import Sequencer, Transfer
from ra_opt.split.assign.intervals import LiveInterval, Place
from ra_opt.split.model.network import Instant, Network

Content = dict[Unit, Lane]


class EmittedCopy(NamedTuple):
    """A parallel copy: in a block, before `instant`, or on one of its edges that gets a block of its own."""

    block: int
    instant: Instant
    edge: int | None
    before: Content
    transfers: list[Transfer]
    since: Instant
    """The last instant before it."""


class Emitter:
    def __init__(
        self, network: Network, intervals: Iterable[LiveInterval], operands: Mapping[Place, LiveInterval]
    ) -> None:
        self.network, self.function, self.operands = network, network.function, operands
        self.starting: dict[Instant, Content] = defaultdict(dict)
        self.ending: dict[Instant, list[Unit]] = defaultdict(list)
        written = set()
        for interval in intervals:
            for lane, first, last in interval.live_ranges:
                assert interval.unit is not None
                self.starting[first][interval.unit] = lane
                self.ending[last].append(interval.unit)
                written.add(interval.unit)
        self.sequencer = Sequencer(self.network.prices, written, swapping=True)
        self.cycles: list[EmittedCopy] = []
        """The parallel copies that took a swap, or more moves than they have transfers."""

    def run(self) -> Allocation:
        placed: dict[int, BlockAllocation] = {}
        arriving: dict[int, Content] = {}
        for block in self.network.order:
            placed[block] = self.emit_block(block, arriving)
        return Allocation(tuple(placed[block] for block in sorted(placed)))

    def emit_block(self, number: int, arriving: dict[int, Content]) -> BlockAllocation:
        network, block = self.network, self.function.blocks[number]
        weight, entry = network.prices.block_weight(number), network.entry[number]
        content = arriving.pop(number) if number in arriving else dict(self.starting[entry])
        before, operands = [], []
        for index, instruction in enumerate(block.instructions):
            instant = network.read(number, index)
            ended, begun = (
                self.ending.get(instant - 1, ()) if index else list(content),
                self.starting.get(instant, {}),
            )
            wanted = {unit: lane for unit, lane in begun.items() if content.get(unit) != lane}
            previous = dict(content) if wanted else content
            for unit in ended:
                del content[unit]
            content.update(begun)
            since = instant - 1 if index else self.arrival(number)
            copy = EmittedCopy(number, instant, None, previous, [], since)
            before.append(self.moves(copy, wanted, content, weight))
            for unit in self.ending.get(instant, ()):
                del content[unit]
            content.update(self.starting.get(instant + 1, ()))
            operands.append(
                tuple(
                    self.location((number, index, position), len(operand.lanes))
                    for position, operand in enumerate(instruction.operands)
                )
            )
        edges: list[tuple[Edit, ...]] = []
        for index, edge in enumerate(block.edges):
            surviving = {unit: lane for unit, lane in content.items() if unit not in edge.clobbers}
            if self.function.edge_site(number, index) is EdgeSite.TARGET:
                arriving[edge.target] = surviving
                edges.append(())
                continue
            argument = dict(zip(self.function.blocks[edge.target].parameters, edge.arguments))
            instant = network.entry[edge.target]
            after = {unit: argument.get(lane, lane) for unit, lane in self.starting[instant].items()}
            after = {unit: lane for unit, lane in after.items() if lane != UNDEFINED}
            wanted = {unit: lane for unit, lane in after.items() if surviving.get(unit) != lane}
            if wanted and self.function.edge_site(number, index) is EdgeSite.NONE:
                raise GaveUp("an edge that cannot be split needs a move")
            weight = network.prices.edge_weight(number, index)
            own_block = self.function.edge_site(number, index) is EdgeSite.NEW_BLOCK
            copy = EmittedCopy(number, instant, index if own_block else None, surviving, [], self.end(number))
            edges.append(self.moves(copy, wanted, after, weight))
        return BlockAllocation(tuple(operands), tuple(before), tuple(edges))

    def end(self, block: int) -> Instant:
        return self.network.read(block, len(self.function.blocks[block].instructions)) - 1

    def arrival(self, block: int) -> Instant:
        """Only a join has lanes of its own at its entry."""
        sources = self.function.predecessors[block]
        return self.end(sources[0][0]) if len(sources) == 1 else self.network.entry[block]

    def location(self, operand: tuple[int, int, int], width: int) -> Location:
        """Empty for an operand that has no intervals, as its bank is left out."""
        intervals = (self.operands.get((*operand, offset)) for offset in range(width))
        return tuple(each.unit for each in intervals if each and each.unit is not None)

    def moves(self, copy: EmittedCopy, wanted: Content, after: Content, weight: int) -> tuple[Edit, ...]:
        if not wanted:
            return ()
        holders: dict[Lane, list[Unit]] = defaultdict(list)
        for unit, lane in copy.before.items():
            holders[lane].append(unit)
        transfers = copy.transfers
        for unit, lane in sorted(wanted.items()) if self.function.has_ranges else wanted.items():
            # A register before a slot, and one that keeps its lane before one that is overwritten.
            source = min(holders[lane], key=lambda each: (each >= STACK, each in wanted, each), default=None)
            if not self.function.value_of[lane].bank.copyable:
                raise GaveUp("a lane that cannot be copied would have to move")
            if self.is_best_made(lane, unit, source, after.values()):
                source = None
            elif source is None:
                raise GaveUp("a constant would have to be made while a flag that it clobbers is live")
            transfers.append(Transfer(unit, source, lane))
        edits = self.sequencer.sequence(transfers, set(after), weight)
        kinds = (edit.kind for edit in edits)
        if sum(len(edit.target) for edit in edits) > len(transfers) or EditKind.SWAP in kinds:
            self.cycles.append(copy)
        return tuple(edits)

    def is_best_made(self, lane: Lane, target: Unit, source: Unit | None, live: Iterable[Lane]) -> bool:
        """Whether `lane` is a constant that can be materialised here, for no more than a move would cost."""
        value_of, prices = self.function.value_of, self.network.prices
        value = value_of[lane]
        if value.remat is None:
            return False
        if value.remat.clobbers and any(
            value_of[each].bank.units.start in value.remat.clobbers for each in live
        ):
            return False
        if source is None:
            return True
        if target not in value.remat.cls.starts and source < STACK:
            return False
        return prices.remat(lane) <= prices.move(
            EditKind.COPY if source < STACK else EditKind.RELOAD, value.bank
        )
