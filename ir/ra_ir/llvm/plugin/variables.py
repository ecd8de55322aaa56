"""Tells the debugger where each variable of the source is.

A debug instruction of the input names virtual registers, and LLVM repeats it in each block where they are
live. The renamer says which lanes those hold there, and the checker's data flow which units hold the lanes.
Within a block, a debug instruction is repeated whenever its lanes move. Only a unit that holds all of a
virtual register's bits is named, so a variable may be missing, but is not shown in part.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from ra_ir.allocation import Allocation, BlockAllocation
from ra_ir.check.checker import State, entry_states, run_edit, run_instruction
from ra_ir.errors import RaError
from ra_ir.function import UNDEFINED, Lane
from ra_ir.llvm.mir.syntax import MirInstruction, MirOperand, Reg
from ra_ir.llvm.read.demand import Variable
from ra_ir.llvm.read.effects import MirOperation
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.llvm.read.registers import Named
from ra_ir.llvm.read.renaming import LaneBits, Renamer
from ra_ir.llvm.target.facts import View
from ra_ir.llvm.write.writer import Writer
from ra_ir.machine import STACK, WHOLE, Unit

_AS_IT_IS = "0"
_NOWHERE = "$noreg"


class Debug(NamedTuple):
    """A debug instruction, as the plugin lists it."""

    after: int
    """The line of the input that it follows."""
    variable: int | None
    """None for one that gives no variable's place, such as a `DBG_PHI`."""
    registers: list[str]
    """Empty for each operand that is no register."""


class _Wanted(NamedTuple):
    lane: Lane
    bits: int
    view: View


class _Tracked(NamedTuple):
    number: int
    """Of the debug instruction."""
    wanted: list[_Wanted | str]
    units: list[Unit | None]


class DebugWriter(Writer):
    def __init__(self, lifted: LiftedFunction, allocation: Allocation, debug: list[Debug]) -> None:
        super().__init__(lifted, allocation)
        self.entries, self.wanted = debug, _wanted(lifted, debug)
        # With every value taken as whole, the data flow counts each bit that a narrow move drops.
        function = lifted.function
        self.function = replace(function, values=tuple(replace(each, bits=WHOLE) for each in function.values))
        written = (
            BlockAllocation(
                placed.operands,
                tuple(tuple(self.edits.get((block, False, at), ())) for at in range(len(placed.before))),
                tuple(tuple(self.edits.get((block, True, at), ())) for at in range(len(placed.edges))),
            )
            for block, placed in enumerate(allocation.blocks)
        )
        self.written = Allocation(tuple(written))
        self.states = entry_states(self.function, self.written)

    def instructions(self, block: int) -> list[list[MirInstruction]]:
        state, placed = dict(self.states[block]), self.written.blocks[block]
        tracked: dict[int, _Tracked] = {}
        written: list[list[MirInstruction]] = []
        for at, instruction in enumerate(self.function.blocks[block].instructions):
            code = self.follow(tracked, state, state)
            for index, wanted in self.wanted[block, at]:
                entry = _Tracked(index, wanted, [self.unit(each, state, state) for each in wanted])
                code.append(self.describe(entry))
                if (variable := self.entries[index].variable) is not None:
                    tracked[variable] = entry
            code += self.code.get((block, False, at), [])
            for edit in placed.before[at]:
                run_edit(self.function, edit, state)
            before = dict(state)
            run_instruction(self.function, instruction, placed.operands[at], state)
            written += code + self.follow(tracked, before, state), self.operation(block, at)
        return written

    def follow(self, tracked: dict[int, _Tracked], now: State, later: State) -> list[MirInstruction]:
        """Describe again each variable that has left its unit, or that only another keeps until `later`."""
        code = []
        for variable, entry in list(tracked.items()):
            units = [
                self.unit(each, now, later, unit) if unit is not None else None
                for each, unit in zip(entry.wanted, entry.units)
            ]
            if units != entry.units:
                tracked[variable] = entry._replace(units=units)
                code.append(self.describe(tracked[variable]))
        return code

    def unit(self, wanted: _Wanted | str, now: State, later: State, known: Unit | None = None) -> Unit | None:
        if isinstance(wanted, str):
            return None

        def holds(state: State, unit: Unit) -> bool:
            return state.get(unit, {}).get(wanted.lane, 0) >= wanted.bits

        if known is not None and holds(now, known) and holds(later, known):
            return known
        bank = self.function.value_of[wanted.lane].bank
        # A slot of a target that cannot cut registers may hold another width, in another order.
        has_slots = self.target.cuts_registers or bank is self.facts.machine.banks[0]
        units = (
            unit for unit in now if (unit, wanted.view) in self.facts.names or (unit >= STACK and has_slots)
        )
        return min(
            (unit for unit in units if holds(now, unit)),
            key=lambda unit: (
                not holds(later, unit),
                unit != known,
                unit >= STACK,
                unit not in self.function.machine.callee_saved,
                unit,
            ),
            default=None,
        )

    def describe(self, entry: _Tracked) -> MirInstruction:
        places: list[MirOperand] = []
        for wanted, unit in zip(entry.wanted, entry.units):
            if isinstance(wanted, str) or unit is None:
                places.append(wanted if isinstance(wanted, str) else _NOWHERE)
            elif unit >= STACK:
                places.append(f"%stack.{self.slot((unit,), 8)}")
            else:
                places.append(Reg(self.facts.names[unit, wanted.view]))
        return MirInstruction("DBG_VALUE", tuple(places), line=entry.number)


def _wanted(
    lifted: LiftedFunction, debug: list[Debug]
) -> dict[tuple[int, int], list[tuple[int, list[_Wanted | str]]]]:
    """By block and instruction of the IR, the debug instructions before it, with the lanes that they name."""
    spots = _spots(lifted)
    watched: dict[tuple[int, int], dict[Variable, LaneBits]] = defaultdict(dict)
    named = [[_named(lifted, name) for name in each.registers] for each in debug]
    for each, registers in zip(debug, named):
        watched[spots[each.after]] |= {
            one.variables[0]: LaneBits(UNDEFINED) for one in registers if isinstance(one, Named)
        }
    renamer = Renamer(lifted.registers.facts.machine, lifted.code, lifted.control.successors, watched)
    counts = [
        list(accumulate((isinstance(each, MirOperation) for each in code), initial=0)) for code in lifted.code
    ]
    found = defaultdict(list)
    for index, (each, registers) in enumerate(zip(debug, named)):
        block, effect = spot = spots[each.after]
        wanted: list[_Wanted | str] = []
        for one in registers:
            if isinstance(one, str):
                wanted.append(one)
            elif (lane := renamer.lane((held := watched[spot][one.variables[0]]).lane)) != UNDEFINED:
                wanted.append(_Wanted(lane, min(one.cls.bits, renamer.bits(held)), one.view))
            else:  # An argument that nothing reads has no lane, but is still where it arrived.
                wanted.append(_AS_IT_IS if spot == (0, 1) and isinstance(one.variables[0], int) else _NOWHERE)
        found[block, counts[block][effect]].append((index, wanted))
    return found


def _spots(lifted: LiftedFunction) -> dict[int, tuple[int, int]]:
    """For each line of the input, the block and the index of the effect that follows it."""
    spots: dict[int, tuple[int, int]] = {}
    for index, block in enumerate(lifted.control.blocks):
        first, last = int(index == 0), len(lifted.code[index]) - 1
        if not block.is_rest:  # Its label, its two lists, and a landing pad's `EH_LABEL`.
            spots |= {(block.line or 0) + line: (index, first) for line in range(4)}
        spots |= {
            each.line or 0: (index, min(at, last)) for at, each in enumerate(block.instructions, first + 1)
        }
    for number in lifted.control.exit_lines:  # What was said after an early exit holds where control goes on.
        index = lifted.control.index[number]
        spots[lifted.control.blocks[index].instructions[-1].line or 0] = index + 1, 0
    return spots


def _named(lifted: LiftedFunction, name: str) -> Named | str:
    """What a debug instruction's operand names or, if it is no register of one lane, what becomes of it."""
    whole, _, part = name.partition(".")
    try:
        if not name or not lifted.registers.is_tracked(register := Reg(whole, part=part or None)):
            return _AS_IT_IS
        named = lifted.registers.named(register)
    except RaError:
        return _NOWHERE
    return named if named.view.width == 1 and not named.view.is_high else _NOWHERE
