"""Renames the variables of a MIR function to lanes in SSA form, and finds how many bits each use gets.

`SsaBuilder` places the block parameters. Those that turn out to have one source are then removed.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from msgspec import Struct

from ra_ir.analysis.flow import Flow
from ra_ir.analysis.ssa import SsaBuilder
from ra_ir.function import UNDEFINED, Lane, Remat, Value
from ra_ir.llvm.read.demand import DemandStep, Variable, entry_demands, written_demands
from ra_ir.llvm.read.effects import Constant, Copy, Effect, MirOperation
from ra_ir.machine import WHOLE, Bank, Machine


class LaneBits(Struct, frozen=True, gc=False):
    lane: Lane
    bits: int = WHOLE
    """How many of its low bits the copies on the way have carried."""


_NOTHING = LaneBits(UNDEFINED)


class Renamed(Struct, frozen=True):
    operation: MirOperation
    held: list[list[LaneBits]]
    """For each access, what each of its variables holds."""
    reach: dict[Variable, int]
    """For each def, how many bits are read later, counting those that it sets to zero."""


@dataclass
class _Parameter:
    block: int
    variable: Variable
    arguments: dict[int, LaneBits]


class Renamer:
    def __init__(
        self,
        machine: Machine,
        effects: Sequence[Sequence[Effect]],
        successors: Sequence[Sequence[int]],
        watched: Mapping[tuple[int, int], dict[Variable, LaneBits]] | None = None,
    ) -> None:
        """`watched` lists variables by block and effect. It is filled in with what they hold before that."""
        self.machine, self.successors, self._watched = machine, successors, watched
        self.values: list[Value] = []
        self.constants: dict[Lane, Constant] = {}
        self.operations: list[list[Renamed]] = [[] for _ in effects]
        self.parameters: list[list[Lane]] = [[] for _ in effects]
        self._arguments: list[list[dict[int, LaneBits]]] = [[] for _ in effects]
        self._constant_values: dict[Remat, int] = {}
        self._names: Counter[str] = Counter()
        self._written: dict[Lane, int] = {}
        """How many bits of each lane its def wrote. Above them there are zeros, or nothing that matters."""
        self._pending: dict[Lane, _Parameter] = {}
        """Parameters have provisional lanes, below `UNDEFINED`, until it is known which of them stay."""
        self._replaced: dict[Lane, Lane] = {}
        steps = [[_step(each, False) for each in block] for block in effects]
        self._live = entry_demands(steps, successors)
        self._demands = self._reach = written_demands(steps, successors, self._live)
        if any(isinstance(each, Copy) and each.widens for block in effects for each in block):
            steps = [[_step(each, True) for each in block] for block in effects]
            self._reach = written_demands(steps, successors, entry_demands(steps, successors))
        self._rename(effects, [[each for step in block for each in step.writes] for block in steps])
        self._carried = self._bits_carried()
        self._remove_trivial_parameters()
        self._number_parameters()

    def lane(self, lane: Lane) -> Lane:
        """The final lane for one that `operations` holds."""
        while lane in self._replaced:
            lane = self._replaced[lane]
        return lane

    def bits(self, held: LaneBits) -> int:
        """How many low bits of a lane the input itself brings to a use. The use cannot need more."""
        return min(held.bits, self._carried.get(held.lane, WHOLE))

    def arguments(self, source: int, target: int) -> tuple[Lane, ...]:
        return tuple(self.lane(each[source].lane) for each in self._arguments[target])

    def _rename(self, effects: Sequence[Sequence[Effect]], assigned: list[list[Variable]]) -> None:
        flow, live_in = Flow(self.successors), [sorted(each, key=str) for each in self._live]
        # An irreducible loop takes every live variable as a parameter. The normal form drops the spare ones.
        for block in flow.order:
            for source in flow.predecessors[block]:
                if flow.rank[source] > flow.rank[block] and not flow.dominates(block, source):
                    assigned[source] += live_in[block]
        ssa = SsaBuilder[Variable, LaneBits](flow, live_in, assigned)
        for block in flow.order:
            state = ssa.enter(block)
            for variable in ssa.parameters[block]:
                state[variable] = LaneBits(UNDEFINED - 1 - len(self._pending))
                self._pending[state[variable].lane] = _Parameter(block, variable, {})
            for index, effect in enumerate(effects[block]):
                if self._watched and (seen := self._watched.get((block, index))):
                    seen.update((variable, state.get(variable, _NOTHING)) for variable in seen)
                self._run(effect, state, block, index)
        for parameter in self._pending.values():
            for source in flow.predecessors[parameter.block]:
                parameter.arguments[source] = ssa.definitions[source].get(parameter.variable, _NOTHING)

    def _run(self, effect: Effect, state: dict[Variable, LaneBits], block: int, index: int) -> None:
        demand = self._demands[block][index]
        if isinstance(effect, MirOperation):
            held = [
                [
                    _NOTHING if each.is_undefined else state.get(variable, _NOTHING)
                    for variable in each.variables
                ]
                for each in effect.accesses
            ]
            for variable in effect.undefines:
                state[variable] = _NOTHING
            for at, access in enumerate(effect.accesses):
                if access.is_def:
                    held[at] = [_NOTHING] * len(access.variables)
                    if bits := demand and max([demand.get(variable, 0) for variable in access.variables]):
                        value = self._add_value(access.variables[0], access.cls.bank, bits, len(held[at]))
                        held[at] = [LaneBits(lane) for lane in value.lanes]
                        written = access.whole_bits if access.merges else access.cls.bits
                        self._written.update(dict.fromkeys(value.lanes, written))
                    state.update(zip(access.variables, held[at]))
            self.operations[block].append(Renamed(effect, held, self._reach[block][index]))
            return
        if isinstance(effect, Copy):
            sources = (state.get(variable, _NOTHING) for variable in effect.sources)
            given = [
                each if each is _NOTHING else LaneBits(each.lane, min(each.bits, effect.bits))
                for each in sources
            ]
        else:
            bits = demand.get(effect.targets[0], 0)
            given = [LaneBits(self._constant(effect, bits))] if bits else []
        state.update(dict.fromkeys(effect.targets, _NOTHING))
        state.update(zip(effect.targets, given))

    def _constant(self, constant: Constant, bits: int) -> Lane:
        if (at := self._constant_values.setdefault(constant.remat, len(self.values))) == len(self.values):
            value = self._add_value(constant.targets[0], constant.remat.cls.bank, bits)
            self.constants[value.lanes.start] = constant
            is_zero = constant.remat.opcode == "COPY"
            self._written[value.lanes.start] = 0 if is_zero else constant.remat.cls.bits
        self.values[at] = replace(self.values[at], bits=max(bits, self.values[at].bits), remat=constant.remat)
        return self.values[at].lanes.start

    def _add_value(self, variable: Variable, bank: Bank, bits: int, width: int = 1) -> Value:
        stem = (
            self.machine.unit_names[variable] if isinstance(variable, int) else variable[1:].partition("[")[0]
        )
        name = f"{stem}.{self._names[stem]}" if self._names[stem] else stem
        self._names[stem] += 1
        start = self.values[-1].lanes.stop if self.values else 0
        self.values.append(Value(name, bank, range(start, start + width), bits))
        return self.values[-1]

    def _bits_carried(self) -> dict[Lane, int]:
        """For each parameter, the bits that every path brings or, if more, that a def on any path wrote."""
        least, most = dict.fromkeys(self._pending, WHOLE), self._written | dict.fromkeys(self._pending, 0)
        changed = True
        while changed:
            changed = False
            for lane, parameter in self._pending.items():
                given, known = parameter.arguments.values(), (least[lane], most[lane])
                least[lane] = min(min(each.bits, least.get(each.lane, WHOLE)) for each in given)
                most[lane] = max(min(each.bits, most.get(each.lane, 0)) for each in given)
                changed |= known != (least[lane], most[lane])
        return {lane: max(bits, most[lane]) for lane, bits in least.items()}

    def _remove_trivial_parameters(self) -> None:
        changed = True
        while changed:
            changed = False
            for lane, parameter in list(self._pending.items()):
                sources = {self.lane(each.lane) for each in parameter.arguments.values()} - {lane}
                if len(sources) == 1:
                    self._replaced[lane], changed = sources.pop(), True
                    del self._pending[lane]

    def _number_parameters(self) -> None:
        """A parameter is in the bank of its arguments. One that only gets undefined lanes is undefined."""
        banks = {lane: value.bank for value in self.values for lane in value.lanes}
        changed = True
        while changed:
            changed = False
            for lane, parameter in self._pending.items():
                known = (banks.get(self.lane(each.lane)) for each in parameter.arguments.values())
                if lane not in banks and (bank := next(filter(None, known), None)):
                    banks[lane], changed = bank, True
        for lane, parameter in self._pending.items():
            self._replaced[lane] = UNDEFINED
            if lane in banks:
                bits = self._live[parameter.block][parameter.variable]
                self._replaced[lane] = self._add_value(parameter.variable, banks[lane], bits).lanes.start
                self.parameters[parameter.block].append(self._replaced[lane])
                self._arguments[parameter.block].append(parameter.arguments)


def _step(effect: Effect, through_copies: bool) -> DemandStep:
    if isinstance(effect, Constant):
        return DemandStep(effect.targets)
    if isinstance(effect, Copy):
        bits = WHOLE if through_copies and effect.widens else effect.bits
        return DemandStep(effect.targets, (), list(zip(effect.targets, effect.sources)), bits)
    writes, reads, moves = list(effect.undefines), [], list[tuple[Variable, Variable]]()
    for access in effect.accesses:
        if access.is_def:
            writes += access.variables
        elif not access.is_undefined:
            for variable in access.variables:
                reads.append((variable, access.own_bits or access.cls.bits))
        if access.merges and access.tied is not None and not effect.accesses[access.tied].is_undefined:
            moves += zip(access.variables, effect.accesses[access.tied].variables)
    return DemandStep(writes, reads, moves)
