"""Whether a machine or a function is well formed, with a plain message where it is not."""

from typing import NoReturn

from ra_ir import limits
from ra_ir.analysis.flow import Flow
from ra_ir.analysis.liveness import defined_lanes, used_lanes
from ra_ir.analysis.normal_form import normalise
from ra_ir.check.frame import frame_fault
from ra_ir.errors import InputError
from ra_ir.function import ONCE, UNDEFINED, Function, Instruction, Lane, Operand, Value
from ra_ir.machine import Bank, EditKind, Machine, RegisterClass


def prepare(function: Function) -> Function:
    """What every reader does last: verify a function and bring it into normal form."""
    verify(function)
    return normalise(function)


def verify(function: Function) -> None:
    """Raise `InputError`, with a line where one is known, unless `function` is well formed."""
    _Verifier(function).run()


def verify_machine(machine: Machine) -> None:
    count = len(machine.unit_names)
    limits.require("register units", count, limits.UNITS)
    limits.require("stack slots", machine.stack_slots or 0, limits.STACK_SLOTS)
    if [unit for bank in machine.banks for unit in bank.units] != list(range(count)):
        raise InputError("each unit must be in exactly one bank")
    for kind, names in (
        ("register", [name.lower() for name in (*machine.unit_names, *dict(machine.aliases))]),
        ("bank", [bank.name for bank in machine.banks]),
        ("class", [cls.name for cls in machine.classes]),
    ):
        if len(set(names)) != len(names):
            raise InputError(f"{kind} {next(name for name in names if names.count(name) > 1)} is named twice")
    for bank in machine.banks:
        _verify_bank(bank)
    for cls in machine.classes:
        if fault := _class_fault(machine, cls):
            raise InputError(fault)
    for unit in machine.callee_saved:
        if not machine.bank_of[unit].spillable:
            raise InputError(f"{machine.spell((unit,))} is callee-saved, but its bank cannot be spilled")
    if not all(0 <= price <= limits.PRICE for price in (machine.remat_price, machine.jump_price)):
        raise InputError(f"a price must be from 0 to {limits.PRICE}")
    if (machine.stack_slots or 0) < 0:
        raise InputError("the number of stack slots cannot be negative")


def _verify_bank(bank: Bank) -> None:
    if not bank.units:
        raise InputError(f"bank {bank.name} has no units")
    for move in bank.moves:
        widest = 1 if move.kind is EditKind.SWAP else len(bank.units)
        if move.kind is EditKind.REMAT or not 1 <= move.width <= widest:
            raise InputError(f"bank {bank.name} cannot have a {move.kind} of {move.width} units")
        if not 0 <= move.price <= limits.PRICE:
            raise InputError(f"a price must be from 0 to {limits.PRICE}")
        if bank.move(move.kind) is None:
            raise InputError(f"bank {bank.name} has a wide {move.kind}, and so needs one of a single unit")
    if len({(move.kind, move.width) for move in bank.moves}) != len(bank.moves):
        raise InputError(f"bank {bank.name} has the same move twice")
    if bank.spillable != (bank.move(EditKind.RELOAD) is not None):
        raise InputError(f"bank {bank.name} needs both a spill and a reload, or neither")
    if bank.spillable and not bank.copyable:
        raise InputError(f"bank {bank.name} can be spilled, and so needs a copy")
    if bank.swappable and not bank.copyable:
        raise InputError(f"bank {bank.name} has a swap, and so needs a copy")


def _class_fault(machine: Machine, cls: RegisterClass) -> str | None:
    if cls.bank not in machine.banks:
        return f"class {cls.name} is in no bank of machine {machine.name}"
    starts = cls.bank.starts(cls.width)
    if cls.width < 1 or cls.bits < 1 or not all(start in starts for start in cls.starts):
        return f"class {cls.name} has a member that does not fit in bank {cls.bank.name}"
    return None


class _Verifier:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.line: int | None = None
        self.defined_at: dict[Lane, tuple[int, int]] = {}
        self.sound_classes: set[RegisterClass] = set()

    def fail(self, cause: str) -> NoReturn:
        raise InputError(f"in function {self.function.name}: {cause}", line=self.line)

    def run(self) -> None:
        function = self.function
        limits.require("instructions in a function", function.size, limits.INSTRUCTIONS)
        limits.require("lanes in a function", sum(len(each.lanes) for each in function.values), limits.LANES)
        next_lane = 0
        for value in function.values:
            if value.lanes.start != next_lane or not value.lanes:
                self.fail(f"the lanes of %{value.name} do not follow those of the value before it")
            next_lane = value.lanes.stop
            self.check_constant(value)
        self.check_outline()
        flow = Flow(function)
        for number, block in enumerate(function.blocks):
            self.line = block.line
            if number not in flow.rank:
                self.fail(f"block {block.name} cannot be reached from the entry")
            self.define(block.parameters, number, -1)
            for index, instruction in enumerate(block.instructions):
                self.line = instruction.line
                self.check_instruction(instruction)
                self.define(tuple(defined_lanes(instruction)), number, index)
        for number, block in enumerate(function.blocks):
            for index, instruction in enumerate(block.instructions):
                self.line = instruction.line
                for lane in used_lanes(instruction):
                    self.check_use(flow, lane, number, index)
            self.check_edges(flow, number)
        self.line = None
        if function.frame and (fault := frame_fault(function, function.frame)):
            self.fail(fault)

    def check_constant(self, value: Value) -> None:
        if value.remat is None:
            return
        self.check_class(value.remat.cls)
        if len(value.lanes) != 1 or value.remat.cls.width != 1 or value.remat.cls.bank != value.bank:
            self.fail(f"the constant %{value.name} must fill one unit of its own bank")
        if not 0 <= (value.remat.price or 0) <= limits.PRICE:
            self.fail(f"a price must be from 0 to {limits.PRICE}")
        if not 1 <= value.remat.length <= limits.PRICE:
            self.fail(f"a constant's length must be from 1 to {limits.PRICE}")
        if not value.bank.copyable:
            self.fail(f"%{value.name} cannot be a constant, as bank {value.bank.name} has no moves")
        for unit in value.remat.clobbers:
            bank = self.function.machine.bank_of[unit]
            if bank.moves or len(bank.units) > 1:
                self.fail(f"the constant %{value.name} may clobber only flags, and {bank.name} is none")

    def check_class(self, cls: RegisterClass) -> None:
        if cls not in self.sound_classes:
            if fault := _class_fault(self.function.machine, cls):
                self.fail(fault)
            self.sound_classes.add(cls)

    def check_outline(self) -> None:
        blocks = self.function.blocks
        if not blocks or len(blocks[0].instructions) < 2:
            self.fail("the entry block needs an instruction that defines the arguments, and a terminator")
        if blocks[0].parameters or not all(each.is_def for each in blocks[0].instructions[0].operands):
            self.fail("the entry block has no parameters, and its first instruction uses nothing")
        for block in blocks:
            self.line = block.line
            if not block.instructions:
                self.fail(f"block {block.name} has no terminator")
            if block.removable and (len(block.instructions) > 1 or len(block.edges) != 1):
                self.fail(f"block {block.name} is removable, and so must be only a jump")
            for frequency in (block.frequency, *(edge.frequency for edge in block.edges)):
                if not 0 <= frequency <= limits.FREQUENCY * ONCE:
                    self.fail(f"a frequency in block {block.name} is not from 0 to {limits.FREQUENCY:,}")
            self.line = block.instructions[-1].line
            if not all(0 < edge.target < len(blocks) for edge in block.edges):
                self.fail(f"an edge from block {block.name} leads to the entry, or to no block")

    def check_lanes(self, lanes: tuple[Lane, ...]) -> None:
        if not all(UNDEFINED <= lane < len(self.function.value_of) for lane in lanes):
            self.fail("a lane belongs to no value")

    def define(self, lanes: tuple[Lane, ...], block: int, index: int) -> None:
        self.check_lanes(lanes)
        for lane in lanes:
            if lane == UNDEFINED:
                self.fail("a block parameter needs a name")
            if lane in self.defined_at or self.function.value_of[lane].remat:
                self.fail(f"{self.function.spell_lane(lane)} is defined twice")
            self.defined_at[lane] = block, index

    def check_instruction(self, instruction: Instruction) -> None:
        operands = instruction.operands
        for index, operand in enumerate(operands):
            self.check_operand(f"operand {index} of `{instruction.opcode}`", operand, operands)
        ties = [operand.tied for operand in operands if operand.tied is not None]
        if len(set(ties)) != len(ties):
            self.fail(f"two defs of `{instruction.opcode}` are tied to one use")
        for apart in instruction.apart:
            if apart.first == apart.second or not {apart.first, apart.second} <= set(range(len(operands))):
                self.fail(f"an overlap rule of `{instruction.opcode}` must name two of its operands")
        for index in frozenset[int]().union(*instruction.stack_sets):
            if not 0 <= index < len(operands) or operands[index].stack_price is None:
                self.fail(f"operand {index} of `{instruction.opcode}` is in a stack set, but cannot be there")
        if instruction.has_forms:
            self.check_forms(instruction)

    def check_forms(self, instruction: Instruction) -> None:
        operands, name = instruction.operands, f"`{instruction.opcode}`"
        if any(len(each.lanes) > 1 for each in operands):
            self.fail(f"{name} has a range, and so can neither commute nor be untied")
        if any(each.slot is not None for each in operands):
            self.fail(
                f"{name} has an operand that is fixed in a slot, and so can neither commute nor be untied"
            )
        stackable = sum(each.stack_price is not None for each in operands)
        limits.require(f"stack operands of {name}", stackable, limits.FORM_STACK_OPERANDS, self.line)
        for pair in instruction.commutes:
            uses = [operands[at] for at in set(pair) if 0 <= at < len(operands) and not operands[at].is_def]
            if len(uses) != 2 or uses[0].cls.bank != uses[1].cls.bank or any(each.late for each in uses):
                self.fail(f"{name} can commute only two uses of one bank that are not late")
        if instruction.untied_price is not None:
            if all(each.tied is None for each in operands):
                self.fail(f"{name} has no tie, and so cannot be untied")
            if not 0 <= instruction.untied_price <= limits.PRICE:
                self.fail(f"a price must be from 0 to {limits.PRICE}")

    def check_operand(self, name: str, operand: Operand, operands: tuple[Operand, ...]) -> None:
        cls = operand.cls
        self.check_class(cls)
        self.check_lanes(operand.lanes)
        if len(operand.lanes) != cls.width:
            self.fail(f"{name} has {len(operand.lanes)} lanes, but {cls.name} takes {cls.width}")
        for lane in operand.lanes:
            if lane != UNDEFINED and (bank := self.function.value_of[lane].bank).name != cls.bank.name:
                spelt = self.function.spell_lane(lane)
                self.fail(f"{name} takes bank {cls.bank.name}, but {spelt} is in bank {bank.name}")
        if operand.late if operand.is_def else operand.early or operand.tied is not None:
            self.fail(f"{name}: only a def can be early or tied, and only a use can be late")
        if operand.stack_price is not None:
            if not cls.bank.spillable:
                self.fail(f"{name} cannot be on the stack, as bank {cls.bank.name} cannot be spilled")
            if not 0 <= operand.stack_price <= limits.PRICE:
                self.fail(f"a price must be from 0 to {limits.PRICE}")
        if operand.slot is not None:
            if cls.starts or operand.stack_price is None:
                self.fail(
                    f"{name} is fixed in a slot, and so needs a stack price and a class with no registers"
                )
            if not 0 <= operand.slot <= limits.STACK_SLOTS - cls.width:
                self.fail(f"{name} must be in one of the first {limits.STACK_SLOTS:,} slots")
        if operand.tied is not None:
            use = operands[operand.tied] if 0 <= operand.tied < len(operands) else operand
            if use.is_def or use.late or (use.cls.bank.name, use.cls.width) != (cls.bank.name, cls.width):
                self.fail(f"{name} must be tied to a use of the same bank and width that is not late")

    def check_use(self, flow: Flow, lane: Lane, block: int, index: int) -> None:
        if self.function.value_of[lane].remat:
            return
        if lane not in self.defined_at:
            self.fail(f"{self.function.spell_lane(lane)} is used but never defined")
        home, position = self.defined_at[lane]
        if position >= index if home == block else not flow.dominates(home, block):
            self.fail(f"{self.function.spell_lane(lane)} is not defined on every path to this use")

    def check_edges(self, flow: Flow, source: int) -> None:
        function = self.function
        block = function.blocks[source]
        for edge in block.edges:
            target = function.blocks[edge.target]
            self.check_lanes(edge.arguments)
            if len(edge.arguments) != len(target.parameters):
                wanted, given = len(target.parameters), len(edge.arguments)
                self.fail(f"block {target.name} takes {wanted} lanes, but gets {given} from {block.name}")
            for parameter, lane in zip(target.parameters, edge.arguments):
                if lane != UNDEFINED:
                    self.check_use(flow, lane, source, len(block.instructions))
                    if function.value_of[lane].bank.name != function.value_of[parameter].bank.name:
                        names = function.spell_lane(lane), function.spell_lane(parameter)
                        self.fail("{} is passed to {}, which is in another bank".format(*names))
