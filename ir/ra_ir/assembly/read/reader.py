"""A routine as a `Function`, with the way back to its statements."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ra_ir import limits
from ra_ir.analysis.normal_form import parameter_sources
from ra_ir.assembly.dialects.base import Control, Dialect
from ra_ir.assembly.read.control import Node, build_graph, target_of
from ra_ir.assembly.read.frame import declare_frame
from ra_ir.assembly.read.routines import Program, Routine
from ra_ir.assembly.read.stack import Stack, follow_stack
from ra_ir.assembly.read.steps import Step, make_steps
from ra_ir.assembly.read.variables import is_tie, is_word, read_on_entry, settle_defs, settle_uses
from ra_ir.assembly.source.assembler import Assembler
from ra_ir.assembly.source.decoding import Decoded, Need, Role, Variable, fixed
from ra_ir.assembly.source.statements import Statement
from ra_ir.check.verifier import prepare
from ra_ir.formats.convert import frequencies
from ra_ir.formats.convert.renaming import build_ssa, renumber_values
from ra_ir.formats.draft import ARGUMENTS
from ra_ir.function import UNDEFINED, Block, Edge, Frame, Function, Instruction, Lane, Operand, Value
from ra_ir.machine import WHOLE, Machine, RegisterClass, Unit


@dataclass
class Reading:
    routine: Routine
    nodes: list[Node]
    blocks: list[list[Step]]
    """With the copies that `function` looks through."""
    stack: Stack
    function: Function
    preserved: frozenset[Unit]
    """The registers that ra-opt must save, if anything writes them."""
    saved_by_user: frozenset[Unit]
    is_vex: bool
    passed_through: list[Unit]
    """The arguments that are kept to the end only because they may be results."""

    def name_of(self, value: Value) -> str:
        """What the user calls a value. An argument goes by the name that it is first copied to, if any."""
        arguments = self.function.blocks[0].instructions[0].operands
        held = next((each.cls.starts[0] for each in arguments if each.lanes[0] == value.lanes[0]), None)
        for step in self.blocks[0] if held is not None else ():
            if step.copy and step.copy[1] == held and isinstance(step.copy[0], str):
                return step.copy[0]
            if held in step.writes:
                break
        return value.name.partition(".")[0]

    def placed(self, block: int) -> Iterator[tuple[int, Step]]:
        """The steps that are instructions of `function`, each with its index."""
        return enumerate((step for step in self.blocks[block] if not step.copy), start=block == 0)


def read_routine(
    assembler: Assembler, program: Program, routine: Routine, decoded: Mapping[Statement, Decoded]
) -> Reading:
    dialect = program.dialect
    limits.require("instructions in a function", len(routine.instructions), limits.INSTRUCTIONS)
    nodes = build_graph(program, routine, decoded)
    blocks, successors = make_steps(assembler, program, routine, nodes), [node.successors for node in nodes]
    steps = [step for block in blocks for step in block]
    stack = follow_stack(program, routine, nodes, blocks)
    returns = [block[-1] for node, block in zip(nodes, blocks) if node.control is Control.RETURN]
    return_addresses = [_take_return_address(dialect, step) for step in returns]

    clobbered = routine.lists.get("clobbers", ())
    machine = dialect.machine
    if clobbered:
        machine = replace(machine, callee_saved=machine.callee_saved.difference(clobbered))
    inputs = _inputs(dialect, routine, nodes, read_on_entry(successors, blocks), steps)
    saved_by_user = machine.callee_saved & inputs
    if routine.is_fragment:
        saved_by_user |= machine.callee_saved & {each for step in steps for each in step.variables(True)}
    stated = set(routine.lists["reserve"]) - set(dialect.link)
    preserved = machine.callee_saved - saved_by_user - stated
    if not routine.is_fragment:
        excused = {*routine.lists.get("returns", ()), *stated, *dialect.link}
        _require_saved(
            dialect, steps, saved_by_user - excused - read_on_entry(successors, blocks, dialect.saving)
        )
    for step, roles in zip(returns, return_addresses):
        step.roles += [each for each in roles if each.variables[0] in saved_by_user]
    for node, block in zip(nodes, blocks):
        if node.exits:
            read = set(block[-1].variables(False))
            block[-1].roles += [fixed(False, unit, 64, Need.WEAK) for unit in sorted(saved_by_user - read)]
            if any(each in preserved for each in block[-1].variables(False)):
                _drop_or_refuse_restored(block[-1], preserved)

    reserved = {*routine.lists["reserve"], *_unavailable(program, steps)}
    if dialect.name == "aarch64" and re.search("android|fuchsia|ohos", assembler.triple):
        reserved.add(dialect.unit("x18"))
    reserved |= {dialect.frame_pointer} if stack.has_frame_pointer else set()
    ignored = reserved | machine.reserved | {dialect.stack_pointer}
    for step in steps:
        step.roles = [each for each in step.roles if each.variables[0] not in ignored]
        step.copy = None if step.copy and not ignored.isdisjoint(step.copy[:2]) else step.copy
    arguments = (inputs | saved_by_user) - ignored
    settle_uses(dialect, successors, blocks, arguments, _widths(dialect, steps))
    live = settle_defs(successors, blocks)
    for number, variable, step in stack.lost:
        if variable in live[number] or variable in ignored:
            stack.forbid(step, "a pointer into the caller's frame differs from path to path")
    machine = replace(machine, callee_saved=machine.callee_saved - saved_by_user)
    builder = _Builder(dialect, machine, routine, sorted(arguments & live[0].keys()), live)
    frame = declare_frame(dialect, routine, stack, steps, preserved & reserved)
    function = builder.function(nodes, blocks, frozenset(reserved - machine.reserved), frame)
    written = {each for step in steps for each in step.variables(True)} | {*routine.lists.get("returns", ())}
    kept = {each for step in returns for each in step.variables(False)} - written
    passed_through = [unit for unit in dialect.results if unit in kept]
    is_vex = any(part.opcode.startswith("V") for step in steps if step.decoded for part in step.decoded.parts)
    return Reading(
        routine, nodes, blocks, stack, function, preserved, frozenset(saved_by_user), is_vex, passed_through
    )


def _take_return_address(dialect: Dialect, step: Step) -> list[Role]:
    """A return reads it, but that is no sign that the user has saved it."""
    taken = [each for each in step.roles if each.variables[0] in dialect.link and each.need is Need.STRICT]
    step.roles = [each for each in step.roles if each not in taken]
    return taken


def _require_saved(dialect: Dialect, steps: list[Step], unsaved: frozenset[Unit]) -> None:
    """`or $-1, %rbx` reads the caller's register, but that is no sign that the user will restore it."""
    for step in steps:
        if lost := sorted(unsaved & step.writes):
            name = dialect.spell(lost[0])
            raise step.statement.fault(
                f"{step.statement.quoted()} overwrites the caller's {name}, which is read but never saved; "
                f"set or save it first, or list it after `ra-opt: returns`"
            )


def _drop_or_refuse_restored(step: Step, preserved: frozenset[Unit]) -> None:
    """An exit cannot read a register that the epilogue has just restored."""
    if any(each.variables[0] in preserved and each.need is not Need.WEAK for each in step.roles):
        raise step.statement.refusal(
            f"{step.statement.quoted()} reads a register that must be restored first"
        )
    step.roles = [each for each in step.roles if each.variables[0] not in preserved]


def _inputs(
    dialect: Dialect, routine: Routine, nodes: list[Node], read: set[Unit], steps: list[Step]
) -> set[Unit]:
    if not routine.is_fragment:
        passes_on = any(node.exits and node.control is not Control.RETURN for node in nodes)
        return read | {
            *dialect.arguments,
            *routine.lists.get("returns", ()),
            *(dialect.variadic if passes_on else ()),
        }
    stated = routine.lists.get("inputs")
    known = {*(stated or ()), *routine.lists["reserve"], *dialect.machine.reserved, dialect.stack_pointer}
    if stated is not None and (unlisted := sorted(read - known)):
        reader = next(step for step in steps if unlisted[0] in step.variables(False))
        raise reader.statement.fault(f"{dialect.spell(unlisted[0])} is read, but is not among the inputs")
    written = (each for step in steps for each in step.writes - step.clobbers)
    return read | {*(stated or ()), *routine.lists.get("outputs", written)}


def _unavailable(program: Program, steps: list[Step]) -> set[Unit]:
    """The registers that the processor may lack, and those that a private helper may keep for itself."""
    dialect, found = program.dialect, set[Unit]()
    if dialect.name == "x86_64":
        later = dialect.banks["vector"].units[16:]
        if not any(
            later[0] in role.starts or role.starts[0] in later
            for step in steps
            for role in step.roles
            if role.starts
        ):
            found.update(later)
    names = {target_of(program, step.decoded) for step in steps if step.is_call and step.decoded}
    for helper in program.reached_from(names):
        tokens = (token for each in helper.instructions for token in dialect.tokens(each.text, each.intel))
        named = dialect.machine.callee_saved.intersection(each.unit for each in tokens)
        if helper.name in program.exported or helper.has_unwind_table:
            named &= {*helper.lists["reserve"], *helper.lists.get("returns", ())}
        found |= named.difference(dialect.link)
    return found


def _widths(dialect: Dialect, steps: list[Step]) -> dict[Unit, int]:
    """How many bits of each register an argument or a result may have."""
    widths = {unit: 64 for bank in dialect.banks.values() for unit in bank.units}
    for bank in dialect.banks.values():
        if dialect.views[dialect.whole_views[bank.name]][1] > 64:
            seen = (
                each.bits
                for step in steps
                for each in step.roles
                if each.starts and each.starts[0] in bank.units
            )
            widths |= dict.fromkeys(bank.units, max([128, *(bits for bits in seen if bits != WHOLE)]))
    return widths


class _Builder:
    """Gives each variable one lane, and leaves SSA form to `build_ssa`."""

    def __init__(
        self,
        dialect: Dialect,
        machine: Machine,
        routine: Routine,
        arguments: list[Unit],
        live: list[dict[Variable, int]],
    ) -> None:
        self.dialect, self.machine, self.routine = dialect, machine, routine
        self.arguments, self.live = arguments, live
        self.values: dict[Variable, Value] = {}
        self.names: set[str] = set()
        self.classes: dict[tuple[object, ...], RegisterClass] = {}

    def function(
        self, nodes: list[Node], blocks: list[list[Step]], reserved: frozenset[Unit], frame: Frame
    ) -> Function:
        steps = [step for block in blocks for step in block]
        for role in sorted((each for step in steps for each in step.roles), key=lambda each: not each.tokens):
            for variable in role.variables:
                self.declare(variable, role)
        incoming = [fixed(True, unit, WHOLE) for unit in self.arguments]
        line = self.routine.statements[0].line
        first = Instruction(ARGUMENTS, tuple(self.operand(each, incoming) for each in incoming), line=line)
        made, copies = [], set[tuple[int, int]]()
        for number, (node, block) in enumerate(zip(nodes, blocks)):
            code = [(first, False)] if number == 0 else []
            if number == 0:
                code += [self.copy(each, None) for each in self.values if each not in self.arguments]
            for step in block:
                if step.copy:
                    code.append(self.copy(*step.copy[:2]))
                    continue
                code.append((self.instruction(step), False))
                code += [
                    self.copy(each, None)
                    for each in sorted(step.clobbers - set(step.variables(True)))
                    if each in self.values
                ]
            copies.update((number, index) for index, (_, is_copy) in enumerate(code) if is_copy)
            edges = tuple(
                Edge(target, frequency=frequencies.UNKNOWN, splittable=self.is_splittable(node, index))
                for index, target in enumerate(node.successors)
            )
            name = node.name + "." * (node.name == "entry" and number > 0)
            instructions = tuple(each for each, _ in code)
            made.append(Block(name, instructions, edges, (), frequencies.UNKNOWN, block[0].statement.line))
        values, size = tuple(self.values.values()), len(self.routine.instructions)
        function = _with_frequencies(
            Function(self.routine.name, self.machine, values, tuple(made), reserved, size, frame=frame)
        )
        return _with_bits(renumber_values(prepare(build_ssa(function, copies))))

    def is_splittable(self, node: Node, index: int) -> bool:
        if node.control is Control.BRANCH and index == 0:
            return self.dialect.inverse(node.code[-1].statement.word) is not None
        return node.control is not Control.INDIRECT

    def declare(self, variable: Variable, role: Role) -> None:
        if variable not in self.values:
            if not role.starts:
                raise self.routine.statements[0].refusal(f"no register can hold {variable}")
            name = variable if isinstance(variable, str) else self.dialect.spell(variable)
            name = re.sub(r"[.$]", "_", name)  # SSA form puts a dot before each version.
            while name in self.names:
                name += "_"
            self.names.add(name)
            lanes = range(len(self.values), len(self.values) + 1)
            self.values[variable] = Value(name, self.machine.bank_of[role.starts[0]], lanes)

    def copy(self, target: Variable, source: Variable | None) -> tuple[Instruction, bool]:
        value = self.values[target]
        cls = RegisterClass(value.bank.name, value.bank, 1, ())
        lane = UNDEFINED if source is None else self.values[source].lanes[0]
        return Instruction(
            "copy", (Operand(True, tuple(value.lanes), cls), Operand(False, (lane,), cls))
        ), True

    def instruction(self, step: Step) -> Instruction:
        opcode = re.sub(r"[^\w.]", "", step.statement.word) if step.decoded else "next"
        operands = tuple(self.operand(each, step.roles) for each in step.roles)
        return Instruction(
            opcode, operands, (), step.clobbers, step.partial_clobber, line=step.statement.line
        )

    def operand(self, role: Role, roles: list[Role]) -> Operand:
        lanes = tuple(self.values[each].lanes[0] for each in role.variables)
        tied = next((at for at, each in enumerate(roles) if is_tie(role, each)), None) if role.tied else None
        return Operand(role.is_def, lanes, self.cls(role), early=role.early, tied=tied)

    def cls(self, role: Role) -> RegisterClass:
        width, bits = (
            len(role.variables),
            WHOLE if role.is_def and not is_word(self.dialect, role) else role.bits,
        )
        key = role.starts, width, bits
        if key not in self.classes:
            bank = self.machine.bank_of[role.starts[0]]
            alike = (each.name for each in self.machine.classes if (each.starts, each.width) == key[:2])
            name = (
                next(alike, f"{bank.name}.{len(self.classes)}")
                if role.tokens
                else self.machine.spell(role.starts)
            )
            self.classes[key] = RegisterClass(name, bank, width, role.starts, bits)
        return self.classes[key]


def _with_frequencies(function: Function) -> Function:
    """The estimate leaves nothing for a branch around a block that runs as often. This gives it a share."""
    blocks = frequencies.estimate(function).blocks

    def raised(block: Block, edge: Edge) -> Edge:
        least = min(block.frequency, blocks[edge.target].frequency) // len(block.edges)
        return replace(edge, frequency=max(edge.frequency, least))

    made = (replace(block, edges=tuple(raised(block, each) for each in block.edges)) for block in blocks)
    return replace(function, blocks=tuple(made))


def _with_bits(function: Function) -> Function:
    """Each value has as many bits as any use reads of it, or of a parameter that it is passed to.

    One that is written with 32 has no more: any move of those brings the zeros above them.
    """
    bits: dict[Lane, int] = {}
    pending = [
        (lane, operand.cls.bits)
        for block in function.blocks
        for each in block.instructions
        for operand in each.operands
        if not operand.is_def
        for lane in operand.lanes
    ]
    sources = parameter_sources(function)
    while pending:
        lane, wanted = pending.pop()
        if wanted > bits.get(lane, 0):
            bits[lane] = wanted
            pending += [(each, wanted) for each in sources.get(lane, ())]
    words = set(sources) | {
        operand.lanes[0]
        for block in function.blocks
        for each in block.instructions
        for operand in each.operands
        if operand.is_def and operand.cls.bits == 32
    }
    while wider := [lane for lane in words & sources.keys() if not words.issuperset(sources[lane])]:
        words.difference_update(wider)
    bits.update((lane, min(bits.get(lane, 8), 32)) for lane in words)
    values = (replace(each, bits=max(bits.get(lane, 8) for lane in each.lanes)) for each in function.values)
    return replace(function, values=tuple(values))
