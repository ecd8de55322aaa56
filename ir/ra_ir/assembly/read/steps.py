"""Each instruction's operands, with those that the ABI gives to calls, returns and system calls.

There are no signatures. So a call reads each argument register that holds anything, and a return each result
register, unless a directive lists others. Both also read one that was written outright for no other use.
"""

import re
from dataclasses import dataclass, field, replace

from ra_ir.assembly.dialects.base import Control
from ra_ir.assembly.read.control import Node, target_of
from ra_ir.assembly.read.routines import Program, Routine, registers
from ra_ir.assembly.source.assembler import Assembler
from ra_ir.assembly.source.decoding import Decoded, Need, Role, Variable, fixed, roles_of
from ra_ir.assembly.source.statements import Statement
from ra_ir.function import PartialClobber
from ra_ir.machine import WHOLE, Unit


@dataclass(eq=False)
class Step:
    """An instruction of the routine, or the end of a block that has none there."""

    statement: Statement
    decoded: Decoded | None = None
    roles: list[Role] = field(default_factory=list)
    clobbers: frozenset[Unit] = frozenset()
    partial_clobber: PartialClobber | None = None
    copy: tuple[Variable, Variable, int] | None = None
    """The target, the source and the bits of a copy that can be looked through."""
    writes: frozenset[Unit] = frozenset()
    """The registers that it writes outright or clobbers, reserved ones included."""

    @property
    def is_call(self) -> bool:
        return self.decoded is not None and self.decoded.control is Control.CALL

    def variables(self, is_def: bool) -> list[Variable]:
        return [each for role in self.roles if role.is_def is is_def for each in role.variables]


def make_steps(
    assembler: Assembler, program: Program, routine: Routine, nodes: list[Node]
) -> list[list[Step]]:
    """For each block, its steps. The last is its terminator."""
    blocks = [[Step(each.statement, each, roles_of(assembler, each)) for each in node.code] for node in nodes]
    _require_one_bank(program, blocks)
    steps = [step for block in blocks for step in block]
    written = {
        each for block in blocks for step in block for each in step.variables(True) if isinstance(each, int)
    }
    never_read = written.difference(
        *(step.variables(False) for step in steps),
        *(step.variables(True) for step in steps if len(step.variables(True)) > 2),
    )
    for node, block in zip(nodes, blocks):
        if node.control is None:
            block.append(Step(node.last or routine.statements[0]))
        unread = set(never_read)
        for step in block:
            defs, uses = set(step.variables(True)), set(step.variables(False))
            unread.difference_update(uses)
            unread |= written.intersection(defs - uses if len(defs) <= 2 else ())
            exit = node if step is block[-1] and node.exits else None
            _apply_abi(program, routine, exit, step, written, unread)
            unread -= step.clobbers - never_read
            step.writes = step.clobbers | {each for each in step.variables(True) if isinstance(each, int)}
    return blocks


def _require_one_bank(program: Program, blocks: list[list[Step]]) -> None:
    first: dict[str, tuple[str, Statement]] = {}
    for step in (step for block in blocks for step in block if step.decoded):
        for token in step.decoded.tokens if step.decoded else ():
            if token.name:
                bank = program.dialect.views[token.view][0]
                known, place = first.setdefault(token.name, (bank, step.statement))
                if known != bank:
                    raise step.statement.fault(
                        f"{token.name} is used in two register files: "
                        f"{bank} here, and {known} at line {place.line}"
                    )


def _apply_abi(
    program: Program, routine: Routine, exit: Node | None, step: Step, written: set[Unit], unread: set[Unit]
) -> None:
    """`written` has all that the routine writes outright, and `unread` what it has just written in vain."""
    dialect, decoded = program.dialect, step.decoded
    read, results, further = list[Unit](), list[Unit](), list[Unit]()
    meant = sorted(unread - dialect.machine.callee_saved - {dialect.stack_pointer})
    if exit and routine.is_fragment:
        read = routine.lists.get("outputs", sorted(written - {dialect.stack_pointer}))
    elif exit and exit.control is Control.RETURN:
        read = routine.lists.get("returns", [*dialect.results, *meant])
    elif exit or step.is_call:
        read = [*dialect.arguments, *dialect.variadic, *meant]
        callee = target_of(program, decoded) if decoded else exit and exit.leaves_to
        if callee in program.functions:  # It may have a convention of its own.
            further = program.functions[callee].lists.get("returns", [])
            read += sorted(written - {dialect.stack_pointer, *dialect.link} - dialect.machine.reserved)
        if (stated := routine.notes.get(step.statement, {}).get("passes")) is not None:
            read = registers(dialect, step.statement, stated)
    elif "passes" in routine.notes.get(step.statement, {}) and not (decoded and decoded.control) and decoded:
        raise step.statement.fault("`passes` belongs on the line of a call")
    if step.is_call:
        results, saved = list(dict.fromkeys([*dialect.results, *further])), dialect.machine.callee_saved
        allocated = {
            unit for bank in dialect.banks.values() for unit in bank.units
        } - dialect.machine.reserved
        step.clobbers = frozenset(allocated - saved | set(dialect.link))
        if dialect.name == "aarch64":
            step.partial_clobber = PartialClobber(saved.intersection(dialect.banks["fpr"].units), 64)
        step.roles = [each for each in step.roles if not each.is_def]
    elif decoded and re.fullmatch(dialect.system_call, decoded.text):
        read, results = dialect.system_arguments, dialect.system_arguments[:1]
        step.clobbers = frozenset(dialect.system_clobbers)
    elif decoded and decoded.text == "vzeroupper":
        step.partial_clobber = PartialClobber(frozenset(dialect.banks["vector"].units[:16]), 128)
    elif exit and decoded:
        # The epilogue comes before a jump's operands are read, so they must be in registers that it spares.
        step.roles = [
            replace(each, starts=tuple(at for at in dialect.tail_targets if at in each.starts))
            if each.tokens
            else each
            for each in step.roles
            if not each.is_def
        ]
    if decoded and (copy := decoded.motion.copy) and decoded.probes:
        step.copy = decoded.variable(copy.target), decoded.variable(copy.source), copy.bits
    step.roles[:0] = [fixed(True, unit, WHOLE) for unit in results]
    step.roles += [fixed(False, unit, WHOLE, Need.WEAK) for unit in dict.fromkeys(read)]
