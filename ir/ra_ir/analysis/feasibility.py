"""Quick proofs that a function has no allocation in any move space, each with its reason.

Passing them does not prove that there is one.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from ra_ir.analysis.liveness import Liveness, defined_lanes, used_lanes
from ra_ir.analysis.loosening import loosen
from ra_ir.analysis.normal_form import partly_undefined
from ra_ir.check.rules import separations
from ra_ir.cost import Prices
from ra_ir.errors import Infeasible
from ra_ir.function import UNDEFINED, Function, Instruction, Lane, Operand
from ra_ir.machine import STACK, Bank, Location, Unit

_SEARCH_STEPS = 5_000
_MOST_NAMES = 64


def require_feasible(prices: Prices) -> None:
    """Raise `Infeasible` where an instruction's operands, or all that is live at it, cannot be placed."""
    function, uncounted = prices.function, partly_undefined(prices.function)
    if prices.stack_slots is not None and function.fixed_slots > prices.stack_slots:
        last = function.fixed_slots - 1
        raise Infeasible(f"an operand is fixed in slot{last}, but the stack has {prices.stack_slots} slots")
    placeable = set()
    for number, block in enumerate(function.blocks):
        for index, instruction in enumerate(block.instructions):
            instruction = _without(instruction, uncounted)
            if (shape := _shape(instruction)) not in placeable:
                if all(faults := [_operand_fault(prices, each.instruction) for each in instruction.forms]):
                    raise Infeasible(f"{function.spell_instruction(number, index)} {faults[0]}")
                placeable.add(shape)
    if prices.stack_slots is not None or not all(bank.spillable for bank in function.machine.banks):
        _require_room(prices, uncounted)


def _shape(instruction: Instruction) -> Hashable:
    """All that decides whether an instruction's operands can be placed. Lanes count as they first appear."""
    numbers = {UNDEFINED: 0}
    operands = [
        (
            *(each.cls, each.is_def, each.early, each.late, each.tied, each.stack_price, each.slot),
            *[numbers.setdefault(lane, len(numbers)) for lane in each.lanes],
        )
        for each in instruction.operands
    ]
    forms = instruction.commutes, instruction.untied_price
    return instruction.clobbers, instruction.partial_clobber, instruction.apart, forms, *operands


def _without(instruction: Instruction, uncounted: set[Lane]) -> Instruction:
    """The instruction with lanes that might share a unit with others taken as undefined."""
    if not uncounted or uncounted.isdisjoint(used_lanes(instruction)):
        return instruction
    operands = (
        replace(each, lanes=tuple(UNDEFINED if lane in uncounted else lane for lane in each.lanes))
        for each in instruction.operands
    )
    return replace(instruction, operands=tuple(operands))


def _usable(function: Function, bank: Bank) -> set[Unit]:
    return set(bank.units) - function.unusable


def _operand_fault(prices: Prices, instruction: Instruction) -> str | None:
    function = prices.function
    if fault := _slot_fault(instruction):
        return fault
    bound = {
        index: operand
        for index, operand in enumerate(instruction.operands)
        if operand.stack_price is None or prices.stack_slots == 0
    }
    # Each of the others rules out so many starts at most, so these operands could all be disjoint.
    overhang = sum(each.cls.width - 1 for each in bound.values())
    roomy = all(
        len(function.starts(each.cls)) > len(bound) * each.cls.width + overhang for each in bound.values()
    )
    if roomy and not any(each.late or each.tied is not None for each in bound.values()):
        return None
    for index, operand in bound.items():
        if not function.starts(operand.cls):
            return f"needs operand {index} in {operand.cls.name}, which has no register that is not reserved"
    apart = list(separations(instruction))
    for bank in dict.fromkeys(operand.cls.bank for operand in bound.values()):
        operands = {index: operand for index, operand in bound.items() if operand.cls.bank == bank}
        needed, involved = max(_demands(operands, apart))
        if needed > (there := len(_usable(function, bank))):
            return (
                f"needs {needed} units of bank {bank.name} at once for operands "
                f"{_spell_operands(function, operands, involved)}, but there are {there}"
            )
        starts = {index: function.starts(operand.cls) for index, operand in operands.items()}
        placer = OperandPlacer(instruction, dict(sorted(starts.items(), key=lambda at: len(at[1]))))
        if placer.place() is None and placer.is_complete:
            return f"cannot have all of operands {_spell_operands(function, operands, operands)} at once"
    return None


def _slot_fault(instruction: Instruction) -> str | None:
    placer = OperandPlacer(instruction, {})
    fixed = [
        (index, each.cls.bank.location(STACK + each.slot, each.cls.width))
        for index, each in enumerate(instruction.operands)
        if each.slot is not None
    ]
    for one, other in combinations(fixed, 2):
        if not placer.agree(*one, *other):
            return f"cannot have both of operands {one[0]} and {other[0]} in their slots at once"
    return None


def _spell_operands(function: Function, operands: dict[int, Operand], chosen: Iterable[int]) -> str:
    def spell(operand: Operand) -> str:
        names = dict.fromkeys(f"%{function.value_of[lane].name}" for lane in operand.lanes if lane >= 0)
        return f"{' '.join(names) or '_'} in {operand.cls.name}"

    return ", ".join(f"{index} ({spell(operands[index])})" for index in sorted(chosen))


def _demands(
    operands: dict[int, Operand], apart: list[tuple[int, int, bool]]
) -> Iterator[tuple[int, list[int]]]:
    """Counts of units that some operands need together: uses, and defs that may overlap none of them."""
    disjoint = {frozenset((first, second)) for first, second, or_same_start in apart if not or_same_start}
    defs = [index for index, operand in operands.items() if operand.is_def]
    uses = [index for index in operands if index not in defs]
    for group in ([], uses, *([use for use in uses if {use, each} in disjoint] for each in defs)):
        clear = [each for each in defs if all({use, each} in disjoint for use in group)]
        lanes = {lane for use in group for lane in operands[use].lanes if lane != UNDEFINED}
        yield len(lanes) + sum(operands[each].cls.width for each in clear), group + clear


class OperandPlacer:
    """A short backtracking search for the units of some operands of one instruction."""

    def __init__(self, instruction: Instruction, starts: Mapping[int, Sequence[Unit]]) -> None:
        """`starts` has the operands by index, and the starts of each, in the order in which to try them."""
        self.instruction, self.operands, self.starts = instruction, instruction.operands, starts
        self.apart, self.order = list(separations(instruction)), list(starts)
        self.steps = 0 if len(starts) < 200 else _SEARCH_STEPS

    @property
    def is_complete(self) -> bool:
        """Whether the search ended within its steps, so that there is no placement if it found none."""
        return self.steps < _SEARCH_STEPS

    def place(self) -> dict[int, Location] | None:
        return self.extend({})

    def extend(self, placed: dict[int, Location]) -> dict[int, Location] | None:
        if len(placed) == len(self.order):
            return placed
        index = self.order[len(placed)]
        cls = self.operands[index].cls
        for start in self.starts[index]:
            if not self.is_complete:
                break
            self.steps += 1
            location = cls.bank.location(start, cls.width)
            if self.operands[index].late and not self.instruction.destroys(cls.bits).isdisjoint(location):
                continue
            fits = all(self.agree(index, location, *other) for other in placed.items())
            if fits and (found := self.extend(placed | {index: location})):
                return found
        return None

    def agree(self, first: int, one: Location, second: int, other: Location) -> bool:
        operands = self.operands
        if (operands[first].tied == second or operands[second].tied == first) and one != other:
            return False
        if set(one).isdisjoint(other):
            return True
        for *pair, or_same_start in self.apart:
            if set(pair) == {first, second} and not (or_same_start and one[0] == other[0]):
                return False
        if operands[first].is_def or operands[second].is_def:
            return True
        held = dict(zip(one, operands[first].lanes))
        lanes = (
            {lane, held.get(unit, lane)} - {UNDEFINED} for unit, lane in zip(other, operands[second].lanes)
        )
        return all(len(pair) < 2 for pair in lanes)


def _require_room(prices: Prices, uncounted: set[Lane]) -> None:
    function = loosen(prices.function)
    liveness = Liveness(function)
    usable = {bank.name: _usable(function, bank) for bank in function.machine.banks}
    banks = {bank.name: bank for bank in function.machine.banks}
    bank_of = [value.bank.name for value in function.value_of]
    # With a stack of any size, only the banks that cannot be spilled can run out of room.
    limited = {name for name, bank in banks.items() if prices.stack_slots is not None or not bank.spillable}
    counted = {lane for lane, name in enumerate(bank_of) if name in limited} - uncounted
    worst, worst_block = (0, "", list[Lane]()), 0
    for number, block in enumerate(function.blocks):
        through = liveness.live_out[number] & counted
        kept, read = Counter(bank_of[lane] for lane in through), set[Lane]()
        for index, instruction in reversed(list(enumerate(block.instructions))):
            for lane in read - liveness.constants:
                through.add(lane)
                kept[bank_of[lane]] += 1
            for lane in through.intersection(defined_lanes(instruction)):
                through.remove(lane)
                kept[bank_of[lane]] -= 1
            read = counted.intersection(used_lanes(instruction)) - through
            written = [each.cls.bank.name for each in instruction.operands if each.is_def for _ in each.lanes]
            if not through and not read and limited.isdisjoint(written):
                continue
            reading = kept + Counter(bank_of[lane] for lane in read)
            writing = kept + Counter(name for name in written if name in limited)
            writing += Counter(bank_of[lane] for lane in read & _read_past_defs(instruction))
            for needed, lost in (
                (reading, frozenset[Unit]()),
                (writing, frozenset()),
                (kept, instruction.clobbers),
            ):
                room = {name: len(usable[name]) - len(usable[name] & lost) for name in needed}
                excess = {name: count - room[name] for name, count in needed.items() if count > room[name]}
                for name in excess:
                    if not banks[name].spillable:
                        live = [lane for lane in sorted(through) if bank_of[lane] == name]
                        raise Infeasible(
                            f"{function.spell_instruction(number, index)} needs {needed[name]} units of "
                            f"bank {name}{_spell_live(function, live)}, but "
                            f"{'it leaves' if lost else 'there are'} {room[name]}, "
                            "and that bank cannot be spilled"
                        )
                # Of equally crowded instructions, the first is named.
                if excess and sum(excess.values()) + (number == worst_block) > worst[0]:
                    worst_block = number
                    involved = through | (read if needed is reading else set())
                    involved.update(defined_lanes(instruction) if needed is writing else ())
                    live = [lane for lane in sorted(involved) if bank_of[lane] in excess]
                    worst = sum(excess.values()), function.spell_instruction(number, index), live
    if prices.stack_slots is not None and worst[0] > prices.stack_slots:
        advice = " (--stack-slots gives more)" if prices.stack_slots == function.machine.stack_slots else ""
        raise Infeasible(
            f"what is live at {worst[1]} needs at least {worst[0]} stack slots beyond the registers, "
            f"but there are {prices.stack_slots}{advice}; live there: {_spell_values(function, worst[2])}"
        )


def _read_past_defs(instruction: Instruction) -> set[Lane]:
    """The lanes of the uses that may overlap no def that can share a unit with them."""
    operands = instruction.operands
    apart = {frozenset(pair) for *pair, or_same_start in separations(instruction) if not or_same_start}
    defs = [(position, each.cls.bank) for position, each in enumerate(operands) if each.is_def]
    return {
        lane
        for position, use in enumerate(operands if apart else ())
        if not use.is_def and use.stack_price is None
        if all({position, other} in apart for other, bank in defs if bank == use.cls.bank)
        for lane in use.lanes
    }


def _spell_values(function: Function, lanes: list[Lane]) -> str:
    """By the names of their variables, where those are known."""
    variables = function.source.variables if function.source else {}
    names = dict.fromkeys(function.value_of[lane].name for lane in lanes)
    spelt = [variables.get(name, f"%{name}") for name in names]
    return ", ".join(spelt[:_MOST_NAMES]) + (" and more" if len(spelt) > _MOST_NAMES else "")


def _spell_live(function: Function, lanes: list[Lane]) -> str:
    names = list(dict.fromkeys(f"%{function.value_of[lane].name}" for lane in lanes))
    listed = ", ".join(names[:4]) + (" and more" if len(names) > 4 else "")
    return f", with {listed} live across it" if names else ""
