"""From a MIR function to a `Function`, with a record of where each of its instructions came from."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ra_ir import limits
from ra_ir.check.verifier import prepare
from ra_ir.errors import InputError, Unsupported
from ra_ir.function import UNDEFINED, Block, Edge, Function, Instruction, Lane, Operand
from ra_ir.llvm.mir.document import MirFunction
from ra_ir.llvm.mir.syntax import MirBlock, Reg
from ra_ir.llvm.read import frequency
from ra_ir.llvm.read.callee_saved import machine_for, spare_tail_calls
from ra_ir.llvm.read.commuting import Pair, commuted_operations
from ra_ir.llvm.read.control import Control
from ra_ir.llvm.read.definitions import require_definitions
from ra_ir.llvm.read.effects import Access, Constant, Effect, Effects, MirOperation
from ra_ir.llvm.read.folding import folds_of
from ra_ir.llvm.read.frame import frame_of
from ra_ir.llvm.read.omissions import omissions
from ra_ir.llvm.read.registers import Registers
from ra_ir.llvm.read.renaming import Renamed, Renamer
from ra_ir.llvm.read.sequences import with_sequences
from ra_ir.llvm.read.three_address import PRICE, ThreeAddress, three_address_form
from ra_ir.llvm.target.facts import Fold, TargetFacts
from ra_ir.llvm.target.function_facts import FunctionFacts
from ra_ir.machine import EditKind

_INSTRUCTION_PRICE = 1
"""The part of a spill's or a reload's price that is for its being an instruction, as a copy is."""


class Origin(NamedTuple):
    """The MIR behind one instruction of the IR."""

    operation: MirOperation
    """Its accesses match the instruction's operands, one for one."""
    folds: dict[frozenset[int], Fold]
    commuted: dict[Pair, "Origin"]
    """For two operands that can be exchanged, the MIR in which each then takes the other's access."""
    three_address: ThreeAddress | None


@dataclass(frozen=True)
class LiftedFunction:
    """A function with the MIR that it came from. All its parts index blocks in the same way."""

    function: Function
    mir: MirFunction
    control: Control
    effects: Effects
    code: list[list[Effect]]
    """The effects of the arguments, of each instruction, and of each block's terminators."""
    origins: list[list[Origin]]
    constants: dict[Lane, Constant]

    @property
    def registers(self) -> Registers:
        return self.effects.registers


def size_of(blocks: list[MirBlock]) -> int:
    return sum(not each.is_debug for block in blocks for each in block.instructions)


def read_function(mir: MirFunction, facts: TargetFacts, own: FunctionFacts) -> LiftedFunction:
    """Raise `Unsupported` for a function that the IR cannot express."""
    control = Control(mir, facts, own.early_exits)
    limits.require(
        "instructions in a function", size_of(control.blocks), limits.INSTRUCTIONS, mir.lines["name"]
    )
    _require_supported(mir, control)
    effects = Effects(Registers(mir, control.blocks, facts, own), _invariant_objects(mir, control))
    code = [_effects_of(block, control, effects) for block in control.blocks]
    with_sequences(effects, control.blocks, code)
    if own.frame:  # Text may have been written by hand.
        require_definitions(control, effects.registers)
    arguments = [Reg(each.name, True) for each in control.blocks[0].live_in_registers()]
    code[0].insert(0, effects.arguments(arguments))
    ssa = Renamer(facts.machine, code, control.successors)
    chances = [frequency.probabilities(weights) for weights in control.weights]
    runs = frequency.block_frequencies(chances)
    blocks, origins = [], []
    for index, block in enumerate(control.blocks):
        built = [_build(each, ssa, effects.registers) for each in ssa.operations[index]]
        if index == 0:
            built[0] = replace(built[0][0], opcode="arguments"), built[0][1]
        if any(lane != UNDEFINED for each in built[-1][0].operands if each.is_def for lane in each.lanes):
            raise Unsupported(f"the branch that ends bb.{block.number} defines a register")
        edges = (
            Edge(
                target,
                ssa.arguments(index, target),
                frequency.rounded(runs[index] * chance),
                splittable=control.is_splittable(index, target),
            )
            for target, chance in chances[index].items()
        )
        instructions, parameters = tuple(each for each, _ in built), tuple(ssa.parameters[index])
        weight = frequency.rounded(runs[index])
        made = Block(f"bb.{block.number}", instructions, tuple(edges), parameters, weight, block.line)
        blocks.append(
            replace(made, removable=True) if len(built) == 1 and control.only_jumps(index) else made
        )
        origins.append([origin for _, origin in built])
    machine, size = machine_for(facts.machine, own, blocks), size_of(control.blocks)
    function = prepare(Function(mir.name, machine, tuple(ssa.values), tuple(blocks), own.reserved, size))
    function = replace(spare_tail_calls(function), frame=frame_of(function, mir, control, own))
    function = replace(function, omission=omissions(function, mir, control.blocks))
    return LiftedFunction(function, mir, control, effects, code, origins, ssa.constants)


def _require_supported(mir: MirFunction, control: Control) -> None:
    is_builtin = control.exits and "EH_SjLj_Set" in mir.sections["body"]
    if mir.word("exposesReturnsTwice") == "true" or is_builtin:
        raise Unsupported("it calls a function that returns twice, such as setjmp")
    if any(
        each.get("type") == "spill-slot" and each.get("stack-id", "default") == "default"
        for each in mir.entries("stack")
    ):
        raise Unsupported("it has spill slots, so its registers are allocated already")
    control.require_reachable()


def _invariant_objects(mir: MirFunction, control: Control) -> frozenset[str]:
    """The arguments on the stack that cannot change.

    A tail call may overwrite any. LLVM also calls the place immutable where RISC-V saves variadic arguments.
    """
    objects = mir.entries("fixedStack")
    names = {f"%fixed-stack.{each['id']}" for each in objects if each.get("isImmutable") == "true"}
    if not names or mir.table("frameInfo").get("hasTailCall") == "true":
        return frozenset()
    code = (each for block in control.blocks for each in block.instructions if not each.is_debug)
    others = (each for each in code if "load" not in each.memory or "store" in each.memory)
    return frozenset(names.difference(*(each.operands for each in others)))


def _effects_of(block: MirBlock, control: Control, effects: Effects) -> list[Effect]:
    body, terminators = control.split(block)
    found: list[Effect] = []
    line = block.line
    try:
        for instruction in body:
            line = instruction.line
            if not instruction.is_debug:
                found.append(effects.of(instruction))
        for instruction in terminators:
            line = instruction.line
            effects.opcode(instruction)
        if not all(control.has(each, "terminator") for each in terminators[1:]):
            raise Unsupported(f"bb.{block.number} goes on after {terminators[0].opcode}")
        return [*found, effects.operation(terminators)]
    except InputError as error:
        raise InputError(error.cause, line=line) from None


def _build(renamed: Renamed, ssa: Renamer, registers: Registers) -> tuple[Instruction, Origin]:
    operation, accesses = renamed.operation, renamed.operation.accesses
    lanes = [tuple([ssa.lane(each.lane) for each in held]) for held in renamed.held]
    kept = [at for at, access in enumerate(accesses) if not _is_clobber(access, lanes[at], accesses)]
    clobbers = operation.clobbers
    for access in accesses:
        if access.tied is not None:
            access.tied = kept.index(access.tied)
        if access.is_def and renamed.reach:
            access.reach = max([renamed.reach.get(variable, 0) for variable in access.variables])
    if len(kept) < len(accesses):
        if operation.instructions:  # An argument that nothing reads is simply left out.
            clobbers |= {each.cls.starts[0] for at, each in enumerate(accesses) if at not in kept}
        accesses = [accesses[at] for at in kept]
        operation = operation._replace(accesses=accesses)
    folds = folds_of(registers, operation)
    commuted, three_address = {}, three_address_form(operation)
    for (first, second), other in commuted_operations(registers.facts, operation):
        own = folds if other.instructions == operation.instructions else folds_of(registers, other)
        if lanes[kept[first]] != lanes[kept[second]] and own.keys() >= folds.keys():
            commuted[first, second] = Origin(other, own, {}, None)
    prices: dict[int, int] = {}
    for spilled in folds:
        # A slot is read once, however many uses it stands for. That saves the move's instruction.
        prices |= dict.fromkeys(spilled, 0)
        for at in {accesses[at].is_def: at for at in sorted(spilled, reverse=True)}.values():
            move = accesses[at].cls.bank.move(EditKind.SPILL if accesses[at].is_def else EditKind.RELOAD)
            prices[at] = move.price - _INSTRUCTION_PRICE if move else 0
    operands = []
    for index, (at, access) in enumerate(zip(kept, accesses)):
        cls, carried = access.cls, max(map(ssa.bits, renamed.held[at]))
        if carried < cls.bits:
            cls = replace(cls, bits=carried)
        operands.append(
            Operand(
                access.is_def, lanes[at], cls, access.early, tied=access.tied, stack_price=prices.get(index)
            )
        )
    sources = operation.instructions
    words = [
        each if isinstance(each, str) else each.name
        for source in sources
        for each in source.operands
        if isinstance(each, str) or not ("implicit" in each.flags or registers.is_tracked(each))
    ]
    instruction = Instruction(
        "+".join([each.opcode for each in sources]) or "fallthrough",
        tuple(operands),
        tuple(words),
        clobbers,
        operation.partial_clobber,
        stack_sets=tuple(folds),
        line=sources[0].line if sources else None,
        commutes=tuple(commuted),
        untied_price=PRICE if three_address else None,
    )
    return instruction, Origin(operation, folds, commuted, three_address)


def _is_clobber(access: Access, lanes: tuple[Lane, ...], accesses: list[Access]) -> bool:
    """Whether an access is a dead def of a fixed register that no other operand has to avoid."""
    if not access.is_def or access.position or access.tied is not None or lanes != (UNDEFINED,):
        return False
    rivals = (each for each in accesses if each.position and each.cls.bank is access.cls.bank)
    return not any(each.is_def or access.early for each in rivals)
