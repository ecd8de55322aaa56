"""Where naming cost more than the solution said, what the relaxation has to learn."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from ra_ir.function import Lane
from ra_ir.machine import STACK
from ra_ir.sequencer import Transfer
from ra_opt.cpsat.split.cuts import Cycle, Leg, Trace, add_cycles, add_trace
from ra_opt.cpsat.split.emit import Emitter
from ra_opt.cpsat.split.groups import span_of
from ra_opt.cpsat.split.model import Relaxation
from ra_opt.cpsat.split.naming import Naming
from ra_opt.cpsat.split.network import Link, Network, Pin, Point, Station
from ra_opt.cpsat.split.threads import Joint, Thread, Threads


@dataclass
class Lessons:
    pins: set[Pin] = field(default_factory=set)
    traces: dict[Trace, None] = field(default_factory=dict)
    cycles: dict[Cycle, None] = field(default_factory=dict)
    margin: int = 0
    """How far below a full bank a point counts as tight."""

    @property
    def size(self) -> int:
        return len(self.pins) + len(self.traces) + len(self.cycles) + self.margin

    def relaxation(self, network: Network) -> Relaxation:
        traced = {lane for trace in self.traces for lane in trace.lanes}
        model = Relaxation(network, traced, self.margin)
        for trace in self.traces:
            add_trace(model, trace)
        add_cycles(model, list(self.cycles))
        return model

    def learn(self, plan: Threads, naming: Naming, emitter: Emitter | None) -> None:
        self.pins |= plan.pins
        known = set(self.traces)
        for joint in naming.overlaps:
            self._learn_trace(naming, joint, known)
        for block, point, transfers in emitter.cycles if emitter else ():
            for ring in _rings(transfers):
                legs = [_leg(plan, block, point, transfer) for transfer in ring]
                if all(legs):
                    self.cycles[Cycle(tuple(leg for leg in legs if leg))] = None

    def _learn_trace(self, naming: Naming, joint: Joint, known: set[Trace]) -> None:
        network, rival = naming.network, naming.merged[joint.second]
        one = _path(naming, joint.first, lambda each: span_of(each, naming.points) & rival.span)
        if not one:
            return
        span = span_of(one[0], naming.points)
        other = _path(naming, joint.second, lambda each: span_of(each, naming.points) & span)
        lanes = dict.fromkeys(piece.lane for each in (*one, *reversed(other)) for piece in each.pieces)
        lanes = {lane: None for lane in lanes if lane >= 0}
        on_stack = joint.first.bank is None
        overlap = span & span_of(other[0], naming.points)
        point = (overlap & -overlap).bit_length() - 1
        if on_stack and point < naming.points:
            block = network.block_at(point)
            self.pins.update((lane, block, max(0, network.instruction_at(block, point))) for lane in lanes)
        for anchor in lanes:
            trace = Trace(anchor, frozenset(lanes), on_stack)
            if anchor in network.parameters and trace not in known:
                self.traces[trace] = None
                break


def _path(naming: Naming, origin: Thread, is_goal: Callable[[Thread], int]) -> list[Thread]:
    """The shortest chain of joints within a group from a goal back to `origin`, or none."""
    came_from: dict[Thread, Thread | None] = {origin: None}
    pending = deque([origin])
    while pending:
        thread: Thread | None = pending.popleft()
        assert thread is not None
        if is_goal(thread):
            path = []
            while thread:
                path.append(thread)
                thread = came_from[thread]
            return path
        for joint in naming.joints_of[thread]:
            for other in (joint.first, joint.second):
                if other not in came_from and naming.merged.get(other) is naming.merged[origin]:
                    came_from[other] = thread
                    pending.append(other)
    return []


def _rings(transfers: list[Transfer]) -> list[list[Transfer]]:
    into = {each.target: each for each in transfers if each.target < STACK}
    rings = []
    while into:
        ring = [into.pop(next(iter(into)))]
        while ring[-1].source in into:
            ring.append(into.pop(ring[-1].source))
        closing = [index for index, each in enumerate(ring) if each.target == ring[-1].source]
        rings += [ring[index:] for index in closing]
    return rings


def _leg(plan: Threads, block: int, point: Point, transfer: Transfer) -> Leg | None:
    """The longest stretch around a move over which its lane is in the source alone, and then in the target."""
    network = plan.network
    if transfer.source is None or transfer.lane in network.liveness.constants:
        return None
    source, target = 1 << transfer.source, 1 << transfer.target

    def holds(station: Station, pool: int) -> bool:
        count = plan.model.state[station].count
        return pool in count and plan.values[count[pool]] > 0

    def covers(link: Link) -> bool:
        return link.block == block and (point in link.points or link.ends[0].point == point)

    outward = (link for each in network.stations_of[transfer.lane] for link in each.outward)
    link = next(filter(covers, outward), None)
    if link is None or link.start is None or not holds(link.start, source):
        return None
    start, end = link.start, next((each for each in link.ends if holds(each, target)), None)
    if end is None:
        return None
    if link.edge is None:
        while _is_plain(start.inward, start.lane, block) and (before := start.inward[0].start):
            if not holds(before, source):
                break
            start = before
        while end.lane == start.lane and _is_plain(end.outward, end.lane, block) and len(end.inward) == 1:
            if not holds(end.outward[0].ends[0], target):
                break
            end = end.outward[0].ends[0]
    return Leg((start.lane, start.point), (end.lane, end.point), source, target)


def _is_plain(links: list[Link], lane: Lane, block: int) -> bool:
    return (
        len(links) == 1
        and (links[0].block, links[0].edge, links[0].lane, links[0].lost) == (block, None, lane, 0)
        and [end.lane for end in links[0].ends] == [lane]
        and links[0].ends[0].block == block
    )
