"""Tells the debugger where each variable of the source is.

A debug instruction of the input names virtual registers. The renamer says which lanes those hold there, and
the checker's data flow which units hold the lanes. The instruction is repeated wherever its lanes move, for
as long as it is the variable's last on every path. Only a unit that holds all of the variable's bits is
named, so a variable may be missing, but is not shown in part.

On x86-64, variables refer to the instructions that define them, and LLVM follows those values itself.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, repeat
from typing import NamedTuple

from ra_ir.allocation import Allocation, BlockAllocation
from ra_ir.analysis.flow import reverse_postorder
from ra_ir.check.checker import State, entry_states, run_edit, run_instruction
from ra_ir.errors import RaError
from ra_ir.function import UNDEFINED, Lane
from ra_ir.llvm.mir.syntax import MirInstruction, MirOperand, Reg
from ra_ir.llvm.read.demand import Variable
from ra_ir.llvm.read.effects import MirOperation
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.llvm.read.registers import Named
from ra_ir.llvm.read.renaming import LaneBits, Renamer
from ra_ir.llvm.write.writer import Writer
from ra_ir.machine import STACK, WHOLE, Unit

_AS_IT_IS = "0"
_NOWHERE = "$noreg"


class Debug(NamedTuple):
    """A debug instruction, as the plugin lists it."""

    after: int
    """The line of the input that it follows."""
    registers: list[str]
    """Empty for each operand that is no register."""
    bits: int
    """How many bits of the register it needs, or 0 for all."""
    variable: int | None = None
    """None for one that need not be repeated, such as a `DBG_PHI`."""
    start: int = 0
    end: int = 0
    """The bits of the variable that it is about."""
    expression: int = 0


class Wanted(NamedTuple):
    lane: Lane
    bits: int


Units = tuple[Unit | None, ...]
Places = dict[int, Units]
"""For each debug instruction that is in force, by index, the unit of each operand."""


class DebugWriter(Writer):
    def __init__(self, lifted: LiftedFunction, allocation: Allocation, debug: list[Debug]) -> None:
        super().__init__(lifted, allocation)
        self.debugs = debug
        self.before, self.wanted = wanted_lanes(lifted, debug)
        alike: dict[object, int] = {}
        self.leader = [
            at if any(isinstance(one, str) for one in wanted) else alike.setdefault((each[3:], wanted), at)
            for at, (each, wanted) in enumerate(zip(debug, self.wanted))
        ]
        """For each debug instruction, the first that says the same."""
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
        states, in_force = entry_states(self.function, self.written), self.in_force()
        self.left: dict[int, Places] = {}
        self.bodies = {block: self.body(block, state, in_force[block]) for block, state in states.items()}

    def instructions(self, block: int) -> list[list[MirInstruction]]:
        return self.bodies[block]

    def in_force(self) -> dict[int, set[int]]:
        """For each block, the debug instructions that every path to it leaves in force."""
        order, entries = reverse_postorder(self.control.successors), {0: set[int]()}
        changed = True
        while changed:
            changed = False
            for block in order:
                places: Places = dict.fromkeys(entries[block], ())
                for at in range(len(self.function.blocks[block].instructions)):
                    for index in self.before.get((block, at), ()):
                        self.bring_into_force(index, (), places)
                for target in self.control.successors[block]:
                    met = places.keys() & entries.get(target, places)
                    changed |= met != entries.get(target)
                    entries[target] = met
        return entries

    def bring_into_force(self, index: int, units: Units, places: Places) -> None:
        if (new := self.debugs[index]).variable is None:
            return
        for other in [each for each in places if self.debugs[each].variable == new.variable]:
            if self.debugs[other].start < new.end and new.start < self.debugs[other].end:
                del places[other]
        if not all(isinstance(each, str) for each in self.wanted[index]):
            places[self.leader[index]] = units

    def body(self, block: int, state: State, in_force: set[int]) -> list[list[MirInstruction]]:
        placed, code, places = self.written.blocks[block], [], Places()
        earlier = [self.left.get(source, {}) for source, _ in self.function.predecessors[block]]
        has_edits = any(
            self.written.blocks[source].edges[at] for source, at in self.function.predecessors[block]
        )
        for index in sorted(in_force):
            # LLVM carries a place into a block only if every edge brings it. A back edge may bring another.
            known = {each.get(index) for each in earlier}
            places[index] = self.units(index, state, state, next(iter(known - {None}), None))
            if (known != {places[index]} or has_edits) and _is_news(places[index], filter(None, known)):
                code.append(self.describe(index, places[index]))
        written: list[list[MirInstruction]] = []
        for at, instruction in enumerate(self.function.blocks[block].instructions):
            code += self.follow(places, state, state)
            for index in self.before.get((block, at), ()):
                units = self.units(index, state, state)
                code.append(self.describe(index, units))
                self.bring_into_force(index, units, places)
            code += self.code.get((block, False, at), [])
            state = dict(state)
            for edit in placed.before[at]:
                run_edit(self.function, edit, state)
            earlier_state, state = state, dict(state)
            run_instruction(self.function, instruction, placed.operands[at], state)
            written += code + self.follow(places, earlier_state, state), self.operation(block, at)
            code = []
        self.left[block] = places
        return written

    def follow(self, places: Places, now: State, later: State) -> list[MirInstruction]:
        """Describe again each variable that has left its unit, or that only another keeps until `later`."""
        code = []
        for index, known in places.items():
            if (
                any(unit is not None for unit in known)
                and (units := self.units(index, now, later, known)) != known
            ):
                places[index] = units
                code += [self.describe(index, units)] if _is_news(units, [known]) else []
        return code

    def units(self, index: int, now: State, later: State, known: Units | None = None) -> Units:
        pairs = zip(self.wanted[index], known or repeat(None))
        return tuple(
            None if isinstance(each, str) else self.unit(each, now, later, unit) for each, unit in pairs
        )

    def unit(self, wanted: Wanted, now: State, later: State, known: Unit | None) -> Unit | None:
        def holds(state: State, unit: Unit) -> bool:
            return state.get(unit, {}).get(wanted.lane, 0) >= wanted.bits

        def preference(unit: Unit) -> tuple[int, ...]:
            is_saved = unit in self.function.machine.callee_saved
            return not holds(later, unit), unit != known, unit >= STACK, not is_saved, unit

        if known is not None and holds(now, known) and holds(later, known):
            return known
        # Where registers cannot be cut, a slot may hold a real number in another format than its variable's.
        is_plain = self.target.cuts_registers or self.function.value_of[wanted.lane].bank.units.start == 0
        units = (unit for unit in now if holds(now, unit) and (is_plain or unit < STACK))
        return min(units, key=preference, default=None)

    def describe(self, index: int, units: Units) -> MirInstruction:
        places: list[MirOperand] = []
        bits = 0
        for wanted, unit in zip(self.wanted[index], units):
            if isinstance(wanted, str) or unit is None:
                places.append(wanted if isinstance(wanted, str) else _NOWHERE)
            elif unit >= STACK:
                bits = wanted.bits
                places.append(f"%stack.{self.slot((unit,), 8)}")
            else:
                places.append(Reg(self.facts.covering(unit, wanted.bits)))
        return MirInstruction("DBG_VALUE", (*places, str(bits)), line=index)


def _is_news(units: Units, earlier: Iterable[Units]) -> bool:
    """LLVM sees for itself that a register is lost, and may then still know an argument's first value."""
    in_slots = (unit for each in earlier for unit in each if unit is not None and unit >= STACK)
    return any(unit is not None for unit in units) or any(in_slots)


def wanted_lanes(
    lifted: LiftedFunction, debug: list[Debug]
) -> tuple[dict[tuple[int, int], list[int]], list[tuple[Wanted | str, ...]]]:
    """The debug instructions before each instruction of the IR, and the lanes that each of them names."""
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
    before, found = defaultdict(list), []
    for index, (each, registers) in enumerate(zip(debug, named)):
        block, effect = spot = spots[each.after]
        wanted: list[Wanted | str] = []
        for one in registers:
            if isinstance(one, str):
                wanted.append(one)
            elif (lane := renamer.lane((held := watched[spot][one.variables[0]]).lane)) != UNDEFINED:
                wanted.append(Wanted(lane, min(one.cls.bits, renamer.bits(held), each.bits or WHOLE)))
            else:  # An argument that nothing reads has no lane, but is still where it arrived.
                wanted.append(_AS_IT_IS if spot == (0, 1) and isinstance(one.variables[0], int) else _NOWHERE)
        before[block, counts[block][effect]].append(index)
        found.append(tuple(wanted))
    return before, found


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
