"""Which value each charge of an allocation is paid for, and at which instruction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ra_ir.allocation import Allocation, Edit
from ra_ir.analysis.normal_form import parameter_sources, partly_undefined
from ra_ir.check.checker import State, entry_states, run_edit, run_instruction
from ra_ir.cost import Charge, Prices, charges
from ra_ir.function import UNDEFINED, Function, Lane, Value
from ra_ir.machine import EditKind, on_stack


class Item(NamedTuple):
    charge: Charge
    kind: str
    """The charge's own, except that an operand on the stack counts as a spill or a reload."""
    lanes: tuple[Lane, ...] = ()
    """What it moves or makes. A charge such as a jump is for no lane."""


_Key = tuple[int, int | None, int | None, Edit | None]
"""A charge's block, instruction, edge and edit."""


def itemise(prices: Prices, allocation: Allocation) -> list[Item]:
    """An item for each charge of a checked allocation, whatever its kind, so they add up to its cost."""
    carried: dict[_Key, list[tuple[str, tuple[Lane, ...]]]] = defaultdict(list)
    for key, kind, lanes in _carried(prices.function, allocation):
        carried[key].append((kind, tuple(lane for lane in lanes if lane != UNDEFINED)))
    items = []
    for charge in charges(prices, allocation):
        waiting = carried[charge.block, charge.instruction, charge.edge, charge.edit]
        is_move = charge.edit is not None or charge.what == "stack operand"
        items.append(Item(charge, *waiting.pop(0)) if is_move and waiting else Item(charge, charge.what))
    return items


def _carried(function: Function, allocation: Allocation) -> Iterator[tuple[_Key, str, Iterable[Lane]]]:
    entries, vague = entry_states(function, allocation), partly_undefined(function)

    def run(edit: Edit, state: State) -> list[Lane]:
        """A parameter that is undefined on some path may seem to be in any unit, so it is the last choice."""
        run_edit(function, edit, state)
        contents = (state.get(unit) or (UNDEFINED,) for unit in edit.target)
        return [min(content, key=lambda lane: (lane in vague, lane)) for content in contents]

    for number, (block, placed) in enumerate(zip(function.blocks, allocation.blocks)):
        state = dict(entries.get(number, {}))
        for index, instruction in enumerate(block.instructions):
            for edit in placed.before[index]:
                yield (number, index, None, edit), edit.kind, run(edit, state)
            for operand, location in zip(instruction.operands, placed.operands[index]):
                if on_stack(location):
                    kind = EditKind.SPILL if operand.is_def else EditKind.RELOAD
                    yield (number, index, None, None), kind, operand.lanes
            run_instruction(function, instruction, placed.operands[index], state)
        for index, edits in enumerate(placed.edges):
            leaving = dict(state)
            for edit in edits:
                yield (number, None, index, edit), edit.kind, run(edit, leaving)


def instruction_of(function: Function, charge: Charge) -> int | None:
    """The instruction of its block whose source line a charge takes, or None if it is the function's."""
    if charge.edge is not None:
        return len(function.blocks[charge.block].instructions) - 1
    if charge.instruction is None:
        return 0 if charge.block else None
    return max(charge.instruction - (charge.what == EditKind.SPILL), 0)


class Webs:
    """Values that block parameters join, as one variable of the source would. A constant joins none."""

    def __init__(self, function: Function) -> None:
        self.function = function
        neighbours: dict[str, list[Value]] = defaultdict(list)
        for parameter, arguments in parameter_sources(function).items():
            for lane in arguments:
                if lane != UNDEFINED and not function.value_of[lane].remat:
                    neighbours[function.value_of[lane].name].append(function.value_of[parameter])
                    neighbours[function.value_of[parameter].name].append(function.value_of[lane])
        self.leader: dict[str, Value] = {}
        """For the name of each value, the first value of its web."""
        for value in function.values:
            pending = [value]
            while pending:
                if (name := pending.pop().name) not in self.leader:
                    self.leader[name] = value
                    pending += neighbours[name]
        self._known = function.source.variables if function.source else {}
        self._variables: dict[str, set[str]] = defaultdict(set)
        for name, variable in self._known.items():
            if name in self.leader:
                self._variables[self.leader[name].name].add(variable)

    def of(self, lane: Lane) -> Value:
        return self.leader[self.function.value_of[lane].name]

    def variable(self, value: Value) -> str | None:
        """Its name in the source. Without one of its own, it takes its web's, if that has only one."""
        shared = self._variables[self.leader[value.name].name]
        return self._known.get(value.name) or (min(shared) if len(shared) == 1 else None)

    def spell(self, value: Value) -> str:
        variable = self.variable(value)
        return f"%{value.name} ({variable})" if variable else f"%{value.name}"
