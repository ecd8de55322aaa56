"""From a function to its interference graph, which defines the `graph` move space.

Each piece of a value has one home. Before each instruction come two parallel copies: the first takes the
previous instruction's defs, and hoisted constants, to their homes; the second takes homes to this
instruction's uses. On an edge, one takes arguments to the homes of parameters, and the terminator's defs to
their homes. Where an edge cannot be split, its arguments travel instead in nodes of their own, which are
filled before the terminator and emptied at the start of the target.
"""

from collections import ChainMap, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import count

from ra_ir.analysis.liveness import Liveness, defined_lanes
from ra_ir.check.rules import separations
from ra_ir.checkpoint import Checkpoint, carry_on
from ra_ir.cost import Prices
from ra_ir.errors import GaveUp
from ra_ir.function import UNDEFINED, EdgeSite, Instruction, Lane
from ra_ir.graph import Affinity, Graph, Node, NodeRole, ParallelCopy, StackForms, Tie
from ra_ir.graph.homes import ConstantHome, cut_pieces, place_constants, usable_starts
from ra_ir.graph.interference import Interference
from ra_ir.machine import Bank, EditKind, Unit

_Flow = tuple[int | None, int, int, int, int]
"""An affinity without its costs: source, target, source offset, target offset and width."""
_Holders = dict[int, tuple[int, int]]
"""For each lane, a node and its offset there."""


def build_graph(prices: Prices, checkpoint: Checkpoint = carry_on) -> Graph:
    return _Builder(prices, checkpoint).build()


class _Builder:
    def __init__(self, prices: Prices, checkpoint: Checkpoint) -> None:
        self.prices, self.function, self.checkpoint = prices, prices.function, checkpoint
        self.liveness = Liveness(self.function)
        self.banks = {bank.name: bank for bank in self.function.machine.banks}
        self.fresh_lanes = count(len(self.function.value_of))
        self.nodes: list[Node] = []
        self.home_of: _Holders = {}
        self.constants: dict[int, Lane] = {}
        self.constant_in: list[dict[Lane, int]] = [{} for _ in self.function.blocks]
        self.made_before: dict[tuple[int, int], list[int]] = defaultdict(list)
        self.live_in: list[set[int]] = []
        self.arrivals: dict[int, list[int]] = {}
        """For a block behind an edge that cannot be split, the nodes in which its parameters arrive."""
        self.clobbered: dict[frozenset[Unit], set[int]] = defaultdict(set)
        """For each set of units that is destroyed somewhere, the nodes that have to survive it."""
        self.written: list[tuple[Sequence[int], tuple[int, ...]]] = []
        """Each point, after the nodes that are new at it."""
        self.apart: list[tuple[int, int, bool]] = []
        self.affinities: list[Affinity] = []
        self.parallel_copies: list[ParallelCopy] = []
        self.ties: list[Tie] = []
        self.stack_forms: list[StackForms] = []
        self.starts_in = cache(lambda name, width: usable_starts(self.function, self.banks[name], width))
        self.move_costs = cache(self._move_costs)

    def build(self) -> Graph:
        self.add_homes()
        for home in place_constants(self.function, self.liveness):
            self.add_constant(home)
        for number, edges in enumerate(self.function.predecessors):
            if any(self.function.edge_site(*edge) is EdgeSite.NONE for edge in edges):
                homes = self.parameter_homes(number)
                self.arrivals[number] = [self.add(replace(self.nodes[home])) for home in homes]
        operands = [self.add_block(number) for number in range(len(self.function.blocks))]
        self.apply_clobbers()
        interference = Interference(self.nodes)
        for fresh, point in self.written:
            self.checkpoint()
            interference.add_point(fresh, point)
        for first, second, or_same_start in self.apart:
            interference.keep_apart(first, second, or_same_start)
        return Graph(
            nodes=self.nodes,
            interference=interference.edges,
            affinities=self.affinities,
            ties=self.ties,
            stack_forms=self.stack_forms,
            unit_costs=self.prices.unit_costs,
            stack_slots=self.prices.stack_slots,
            parallel_copies=self.parallel_copies,
            points=[point for fresh, point in self.written if fresh],
            prices=self.prices,
            operands=operands,
            constants=self.constants,
        )

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def stack_cost(self, bank: Bank, cost: int = 0) -> int | None:
        return cost if bank.spillable and self.prices.stack_slots != 0 else None

    def _move_costs(self, bank_name: str, width: int, weight: int) -> tuple[int, ...]:
        bank = self.banks[bank_name]
        return tuple(
            weight * self.prices.least_to_move(kind, bank, width) if bank.move(kind) else 0
            for kind in (EditKind.COPY, EditKind.SPILL, EditKind.RELOAD)
        )

    def add_homes(self) -> None:
        function = self.function
        read: set[Lane] = set()
        for block in function.blocks:
            passed = {lane for edge in block.edges for lane in edge.arguments}
            read |= passed.difference(defined_lanes(block.instructions[-1]))
            for instruction in block.instructions:
                read.update(*(each.lanes for each in instruction.operands if not each.is_def))
        for piece in cut_pieces(function):
            if piece.start in read:
                value = function.value_of[piece.start]
                bank, name = self.banks[value.bank.name], f"%{value.name}"
                if piece != value.lanes:
                    name += f"[{piece.start - value.lanes.start}:{piece.stop - value.lanes.start}]"
                starts = self.starts_in(bank.name, len(piece))
                home = self.add(Node(name, NodeRole.HOME, bank, tuple(piece), starts, self.stack_cost(bank)))
                self.home_of.update({lane: (home, offset) for offset, lane in enumerate(piece)})
        self.live_in = [{self.home_of[lane][0] for lane in live} for live in self.liveness.live_in]

    def add_constant(self, home: ConstantHome) -> None:
        function, value = self.function, self.function.value_of[home.constant]
        assert value.remat is not None
        bank, lane = self.banks[value.bank.name], next(self.fresh_lanes)
        prices = self.prices
        costly = bank.spillable and prices.remat(home.constant) > prices.move(EditKind.RELOAD, bank)
        stack_cost = self.stack_cost(bank) if (costly and not home.needless) or not home.may_remat else None
        starts = () if home.needless else function.starts(value.remat.cls)
        name = f"%{value.name} in {function.blocks[home.block].name}"
        node = self.add(Node(name, NodeRole.HOME, bank, (lane,), starts, stack_cost, home.may_remat))
        self.home_of[lane], self.constants[lane] = (node, 0), home.constant
        self.made_before[home.block, home.index].append(node)
        pending = list(home.users)
        for block in home.users:
            self.constant_in[block][home.constant] = lane
        while pending:
            if (block := pending.pop()) != home.block and node not in self.live_in[block]:
                self.live_in[block].add(node)
                pending += (source for source, _ in function.predecessors[block])

    def parameter_homes(self, block: int) -> list[int]:
        return list(dict.fromkeys(self.home_of[lane][0] for lane in self.function.blocks[block].parameters))

    def lanes_in(self, block: int, lanes: tuple[Lane, ...]) -> tuple[int, ...]:
        """The graph's lanes for those that `block` reads."""
        constants = self.constant_in[block]
        return tuple(map(constants.get, lanes, lanes)) if constants else lanes

    def from_homes(self, lanes: Sequence[int], target: int, defs: _Holders | None = None) -> list[_Flow]:
        """The runs of `lanes` that come from one home each, or from one of a terminator's `defs`."""
        flows: list[_Flow] = []
        holders = ChainMap(defs, self.home_of) if defs else self.home_of
        for index, lane in enumerate(lanes):
            if lane in holders:
                home, offset = holders[lane]
                if offset and index and holders.get(lanes[index - 1]) == (home, offset - 1):
                    flows[-1] = (*flows[-1][:4], flows[-1][4] + 1)
                else:
                    flows.append((home, target, offset, index, 1))
        return flows

    def add_parallel_copy(
        self, block: int, index: int, flows: list[_Flow], live: tuple[int, ...], on_edge: bool
    ) -> None:
        if not flows:
            return
        prices, first = self.prices, len(self.affinities)
        weight = prices.edge_weight(block, index) if on_edge else prices.block_weight(block)
        for flow in flows:
            source, target, source_offset, target_offset, width = flow
            bank = self.nodes[target].bank
            if source is not None and not bank.copyable:
                self.ties.append(Tie(source, target, source_offset - target_offset))
                continue
            copy, spill, reload = self.move_costs(bank.name, width, weight)
            constant = self.constants.get(self.nodes[target if source is None else source].lanes[0])
            remat = 0 if constant is None else weight * prices.remat(constant)
            self.affinities.append(Affinity(*flow, copy, spill, reload, remat, len(self.parallel_copies)))
        if len(self.affinities) > first:
            jump = prices.jump_cost(block, index) if on_edge else 0
            affinities = range(first, len(self.affinities))
            self.parallel_copies.append(ParallelCopy(block, index, on_edge, weight, jump, affinities, live))

    def add_block(self, number: int) -> list[tuple[int, ...]]:
        block = self.function.blocks[number]
        operands = [self.add_operands(number, index, each) for index, each in enumerate(block.instructions)]
        live, passed = self.add_edges(number, operands[-1])
        steps = []
        for index in reversed(range(len(block.instructions))):
            self.checkpoint()
            carried = passed if index + 1 == len(block.instructions) else []
            defs = [node for node in operands[index] if self.nodes[node].role is NodeRole.DEF]
            uses = [node for node in dict.fromkeys(operands[index]) if node not in defs] + carried
            stored: list[_Flow] = [
                (node, home, at, offset, width)
                for node in defs
                for home, _, offset, at, width in self.from_homes(self.nodes[node].lanes, node)
                if home is not None
            ]
            live -= {*defs, *(flow[1] for flow in stored)}
            through = tuple(sorted(live))
            self.add_instruction(block.instructions[index], operands[index], through, uses, carried)
            loaded = [flow for node in uses for flow in self.from_homes(self.nodes[node].lanes, node)]
            live.update(flow[0] for flow in loaded if flow[0] is not None)
            steps.append((index, stored, tuple(sorted(live)), loaded, (*through, *uses)))
            live.difference_update(self.made_before.get((number, index), ()))

        parameters = self.parameter_homes(number)
        arriving: list[_Flow] = [
            (node, home, 0, 0, self.nodes[home].width)
            for node, home in zip(self.arrivals.get(number, ()), parameters)
        ]
        self.written.append((self.arrivals.get(number, parameters), self.entry_point(number)))
        for index, stored, homes, loaded, reading in reversed(steps):
            self.checkpoint()
            arriving += [(None, home, 0, 0, 1) for home in self.made_before.get((number, index), ())]
            self.add_parallel_copy(number, index, arriving, homes, on_edge=False)
            self.written.append(([flow[1] for flow in arriving], homes))
            self.add_parallel_copy(number, index, loaded, reading, on_edge=False)
            arriving = stored
        return operands

    def entry_point(self, block: int) -> tuple[int, ...]:
        if block not in self.arrivals:
            return tuple(sorted(self.live_in[block]))
        return (*sorted(self.live_in[block].difference(self.parameter_homes(block))), *self.arrivals[block])

    def add_edges(self, number: int, terminator: tuple[int, ...]) -> tuple[set[int], list[int]]:
        """Return the nodes live after the terminator, and those that carry arguments past it."""
        live: set[int] = set()
        passed = []
        defs = {
            lane: (node, offset)
            for node in terminator
            if self.nodes[node].role is NodeRole.DEF
            for offset, lane in enumerate(self.nodes[node].lanes)
        }
        for index, edge in enumerate(self.function.blocks[number].edges):
            parameters = self.parameter_homes(edge.target)
            argument = dict(
                zip(self.function.blocks[edge.target].parameters, self.lanes_in(number, edge.arguments))
            )
            filled = (
                [home for home in self.live_in[edge.target] if self.nodes[home].lanes[0] in defs]
                if defs
                else []
            )
            crossing = self.live_in[edge.target].difference(parameters, filled)
            flows = [
                flow
                for home in sorted(filled)
                for flow in self.from_homes(self.nodes[home].lanes, home, defs)
            ]
            if self.function.edge_site(number, index) is EdgeSite.NONE and (
                filled or not defs.keys().isdisjoint(edge.arguments)
            ):
                where = self.function.spell_edge(number, index)
                raise GaveUp(f"{where} takes no edits, so no def of its terminator can get to a home")
            if filled:
                self.written.append((sorted(filled), self.entry_point(edge.target)))
            carriers = []
            for target in self.arrivals.get(edge.target, parameters):
                lanes = tuple(argument[lane] for lane in self.nodes[target].lanes)
                if self.function.edge_site(number, index) is EdgeSite.NONE:
                    carriers.append(self.add(replace(self.nodes[target], role=NodeRole.USE, lanes=lanes)))
                    self.ties.append(Tie(carriers[-1], target))
                else:
                    flows += self.from_homes(lanes, target, defs)
            self.add_parallel_copy(number, index, flows, self.entry_point(edge.target), on_edge=True)
            crossing.update(flow[0] for flow in flows if flow[0] is not None)
            if edge.clobbers:
                self.clobbered[edge.clobbers].update(crossing, carriers)
            live |= crossing
            passed += carriers
        return live, passed

    def add_operands(self, block: int, index: int, instruction: Instruction) -> tuple[int, ...]:
        self.checkpoint()
        ruled = {each for apart in instruction.apart for each in (apart.first, apart.second)}
        ruled.update(operand.tied for operand in instruction.operands if operand.tied is not None)
        found: list[int] = []
        plain: dict[tuple[Lane, ...], list[int]] = {}
        for position, operand in enumerate(instruction.operands):
            # Two uses that ask for just the same thing lose nothing by sharing a node.
            mergeable = not operand.is_def and position not in ruled and operand.stack_price is None
            if mergeable:
                alike = plain.setdefault(operand.lanes, [])
                if alike and (same := [found[at] for at in alike if instruction.operands[at] == operand]):
                    found.append(same[0])
                    continue
                alike.append(position)
            if operand.is_def and UNDEFINED not in operand.lanes:
                lanes = operand.lanes
            elif operand.is_def:
                lanes = tuple(next(self.fresh_lanes) if lane == UNDEFINED else lane for lane in operand.lanes)
            else:
                lanes = self.lanes_in(block, operand.lanes)
            bank, stack_cost = self.banks[operand.cls.bank.name], None
            if operand.stack_price is not None:
                weight = self.prices.block_weight(block)
                stack_cost = self.stack_cost(bank, weight * self.prices.stack_operand(operand))
            name = f"{self.function.blocks[block].name}.{index} {instruction.opcode} #{position}"
            role = NodeRole.DEF if operand.is_def else NodeRole.USE
            found.append(
                self.add(Node(name, role, bank, lanes, self.function.starts(operand.cls), stack_cost))
            )
        return tuple(found)

    def add_instruction(
        self,
        instruction: Instruction,
        nodes: tuple[int, ...],
        through: tuple[int, ...],
        uses: list[int],
        carried: list[int],
    ) -> None:
        defs = [node for node, operand in zip(nodes, instruction.operands) if operand.is_def]
        self.written.append((uses, (*through, *uses)))
        self.written.append((defs, (*through, *carried, *defs)))
        self.apart += [(nodes[one], nodes[other], same) for one, other, same in separations(instruction)]
        for node, operand in zip(nodes, instruction.operands):
            if operand.tied is not None:
                self.ties.append(Tie(nodes[operand.tied], node))
            if operand.late:
                self.clobbered[instruction.destroys(operand.cls.bits)].add(node)
        if instruction.stack_sets:
            sets = tuple(frozenset(nodes[index] for index in each) for each in instruction.stack_sets)
            stackable = tuple(node for node in nodes if self.nodes[node].stack_cost is not None)
            self.stack_forms.append(StackForms(stackable, sets))
        if instruction.clobbers:
            self.clobbered[instruction.clobbers].update(through, carried)
        if instruction.partial_clobber:
            for node in (*through, *carried):
                lanes = (
                    self.constants.get(lane, lane) for lane in self.nodes[node].lanes if lane != UNDEFINED
                )
                bits = max((self.function.value_of[lane].bits for lane in lanes), default=0)
                if bits > instruction.partial_clobber.bits:
                    self.clobbered[instruction.partial_clobber.units].add(node)

    def apply_clobbers(self) -> None:
        losses: dict[int, list[frozenset[Unit]]] = defaultdict(list)
        for units, survivors in self.clobbered.items():
            for number in survivors:
                losses[number].append(units)
        known: dict[object, tuple[Unit, ...]] = {}
        for number, clobbers in losses.items():
            node = self.nodes[number]
            key = node.starts, node.width, *clobbers
            if key not in known:
                lost = frozenset[Unit]().union(*clobbers)
                known[key] = tuple(start for start in node.starts if lost.isdisjoint(node.location(start)))
            self.nodes[number] = replace(node, starts=known[key])
