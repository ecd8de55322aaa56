"""The Benders cuts that are added to the relaxation where register assignment cost more than it said."""

from collections import Counter
from dataclasses import dataclass, field

from ra_ir.function import UNDEFINED, Lane
from ra_opt.solvers.budget import Budget
from ra_opt.split.assign.bundles import Coalescer, Overlap
from ra_opt.split.assign.intervals import IntervalAffinity, LiveInterval, LiveRange
from ra_opt.split.model.adjacency.conflicts import PathCut
from ra_opt.split.model.interference import add_interference_cut
from ra_opt.split.model.network import Network, ProgramPoint, Segment, SplitPoint
from ra_opt.split.model.refinement import InterferenceCut, Refinement, SwapCycleCut
from ra_opt.split.model.relaxation import Relaxation
from ra_opt.split.model.swap_cycles import add_swap_cycles
from ra_opt.split.model.symmetry import break_symmetry
from ra_opt.split.model.wide_reads import add_wide_reads

STRONGEST = 3
"""The greatest strength of a cut."""


@dataclass
class CutPool(Refinement):
    split_points: set[SplitPoint] = field(default_factory=set)
    swap_cycles: dict[SwapCycleCut, None] = field(default_factory=dict)
    overlapped: Counter[tuple[int, bool]] = field(default_factory=Counter)
    """For each web, in registers and on the stack, in how many rounds it has overlapped itself."""
    path_cuts: dict[PathCut, None] = field(default_factory=dict)
    """The solver takes these in as it finds them, so they do not count towards `size`."""

    @property
    def size(self) -> int:
        """A number that grows with each cut."""
        size = sum(cut.anchors.total() + len(cut.lanes) for cut in self.interference_cuts.values())
        size += sum(1 + len(sets) for sets in self.told_apart.values())
        size += sum(len(each.anchors) + len(each.lanes) for each in self.named.values())
        return size + (not self.coarse) + len(self.split_points) + len(self.swap_cycles)

    def relaxation(self, network: Network, budget: Budget) -> Relaxation:
        model = Relaxation(network, budget, self)
        for cut in budget.during(self.interference_cuts.values()):
            add_interference_cut(model, cut)
        for alike, named in self.named.items():
            break_symmetry(model, alike, named)
        add_wide_reads(model, self.true_bits, self.restricted)
        add_swap_cycles(model, self.swap_cycles)
        return model

    def add_swap_cycle(self, network: Network, cut: SwapCycleCut) -> None:
        self.swap_cycles[cut] = None
        if cut.units == network.bank_units[cut.bank]:
            # Any lane may now gain by making room, so the bank counts as tight.
            self.told_apart.setdefault((cut.bank, cut.block), set())

    def add_static_cuts(self, network: Network) -> None:
        """Add a cut for each web that overlaps itself even if no lane ever moves. That saves rounds."""
        intervals: dict[Lane, LiveInterval] = {}
        affinities = []

        def interval(lane: Lane) -> LiveInterval:
            if lane not in intervals:
                points = network.points_of[lane]
                spans = [range(each.instant, each.instant + 1) for each in points]
                spans += [segment.instants for each in points for segment in each.outward]
                intervals[lane] = LiveInterval(
                    "", -1, [LiveRange(lane, each[0], each[-1]) for each in spans if each]
                )
            return intervals[lane]

        for segment in network.segments:
            # The relaxation knows already that a segment with several ends needs several copies.
            ends = [end for end in segment.ends if _is_usual(network, segment, end)]
            if len(ends) == 1 and segment.lane not in network.liveness.constants:
                end = ends[0]
                if end.lane not in (segment.lane, UNDEFINED) and end.bank.copyable:
                    weight = (
                        network.prices.block_weight(segment.block)
                        if segment.weight is None
                        else segment.weight
                    )
                    affinities.append(IntervalAffinity(interval(segment.lane), interval(end.lane), weight))
        for overlap in Coalescer(intervals.values(), affinities, network.instant_count).overlaps():
            self.add_overlap(network, overlap, strength=0)

    def add_overlap(self, network: Network, overlap: Overlap, strength: int) -> None:
        """By rising strength: follow one anchor, or each, or two copies of each, or the whole web."""
        lanes, instant, on_stack, webs = overlap.lanes, overlap.instant, overlap.on_stack, network.webs
        if (on_stack or strength) and instant < network.instant_count:
            # Without points there, the relaxation would not say where the lanes are at the time.
            block = network.block_at(instant)
            index = max(0, network.instruction_at(block, instant + 1))
            self.split_points.update((lane, block, index) for lane in (lanes[0], lanes[-1]))
        home = network.liveness.defined_in
        anchors = [(lane, home[lane]) for lane in lanes if lane in network.parameters]
        if not anchors or strength > 1:
            # Two copies of one lane can cross over at any join.
            starts = ((each.lane, each.first, network.block_at(each.first)) for each in overlap.ranges)
            joins = [(lane, block) for lane, first, block in starts if first == network.entry[block]]
            anchors += [each for each in joins if len(network.function.predecessors[each[1]]) > 1][:2]
        known = [
            (lane, block)
            for lane, block in anchors
            if (block, webs[lane], on_stack) in self.interference_cuts
        ]
        for anchor, block in anchors if strength else (known or anchors)[:1]:
            cut = self.interference_cuts.setdefault(
                (block, webs[anchor], on_stack), InterferenceCut(block, on_stack)
            )
            cut.anchors |= Counter({anchor: 2 if strength > 1 else 1})
            cut.lanes.update(lanes)
            if strength == STRONGEST:
                cut.lanes.update(lane for lane in home if webs[lane] == webs[anchor])
                cut.anchors |= Counter(cut.lanes.intersection(network.function.blocks[block].parameters))


def _is_usual(network: Network, segment: Segment, end: ProgramPoint) -> bool:
    """Whether a segment leads to `end` if each instruction takes its first alternative in registers."""
    if end not in segment.optional:
        return True
    ways = network.alternatives[end.block, end.requirements[0].index]
    return next((at for at, each in enumerate(ways) if not each.stacked), 0) in segment.optional[end]
