"""The control-flow graph of a routine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from ra_ir.analysis.flow import reverse_postorder
from ra_ir.assembly.dialects.base import Control
from ra_ir.assembly.read.routines import DATA, Program, Routine
from ra_ir.assembly.source.decoding import Decoded, is_unknown_control
from ra_ir.assembly.source.statements import Kind, Statement

_NO_RETURN = ("abort", "exit", "_exit", "__assert_fail", "__stack_chk_fail", "longjmp", "__cxa_throw")
_RETURNS_TWICE = re.compile(r"_*(sig)?setjmp|vfork|getcontext")
_LINKER_REWRITES = re.compile(r"(?i)[@:%.]tls_?(gd|ld|desc)")


@dataclass(eq=False)
class Node:
    """A basic block."""

    name: str
    label: Statement | None = None
    code: list[Decoded] = field(default_factory=list)
    """With the branch or the exit that ends it, but not a plain jump to another block."""
    jump: Decoded | None = None
    last: Statement | None = None
    """Its last instruction, or else its label."""
    successors: list[int] = field(default_factory=list)
    """A branch has the block that it goes to, and then the one that it falls into."""
    exits: bool = False
    """Whether it returns, or calls in tail position, or ends the fragment."""
    leaves_to: str | None = None
    """For a block with no text, which stands for a branch to another function: that function."""

    @property
    def control(self) -> Control | None:
        kind = self.code[-1].control if self.code else None
        return None if kind is Control.CALL else kind


def target_of(program: Program, decoded: Decoded) -> str:
    """The label or function that a direct call, jump or branch names."""
    written = re.split(r"[\s,]+", decoded.statement.text)[-1]
    return program.resolve(decoded.statement, re.sub(r"(?i)@plt$", "", written))


def build_graph(program: Program, routine: Routine, decoded: Mapping[Statement, Decoded]) -> list[Node]:
    """The blocks that can be reached, in the order of the text, and then those that have no text."""
    labels = {
        program.label_names[each]: each
        for each in routine.statements
        if each.kind is Kind.LABEL and (routine.is_fragment or each.text not in program.entries)
    }
    _refuse_the_unknown(program, routine, decoded, labels)
    targets = _targets(program, routine, decoded, labels)
    wanted = {name for names in targets.values() for name in names}
    nodes, falls, stops = [Node("entry", last=routine.statements[0])], set[int](), dict[int, Statement]()
    is_open = True
    for each in routine.statements[1:]:
        if each.kind is Kind.LABEL and program.label_names[each] in wanted:
            falls.update([len(nodes) - 1] if is_open else [])
            nodes.append(Node(program.label_names[each], each, last=each))
            is_open = True
        elif is_open and _is_foreign(each):
            stops[len(nodes) - 1], is_open = each, False
        elif each.kind is Kind.INSTRUCTION:
            if not is_open:
                nodes.append(Node(f"line.{each.line}.{len(nodes)}"))
            node, found = nodes[-1], decoded[each]
            node.last = each
            if found.control is Control.JUMP and targets[each]:
                node.jump = found
            elif not re.fullmatch(program.dialect.landing_pad, found.text):
                node.code.append(found)
            is_open = found.control is None or (
                found.control is Control.CALL and found.target not in _NO_RETURN
            )
            if found.control is Control.BRANCH:
                falls.add(len(nodes) - 1)
                nodes.append(Node(f"line.{each.line}.{len(nodes)}", last=each))
                is_open = True
    if is_open and routine.is_fragment:
        nodes[-1].exits = True
    elif is_open:
        stops[len(nodes) - 1] = nodes[-1].last or routine.statements[0]
    numbers = {node.name: number for number, node in enumerate(nodes) if node.label}
    for number, node in enumerate(list(nodes)):
        ending = node.jump or (node.code[-1] if node.control else None)
        node.successors = [numbers[name] for name in targets.get(ending.statement, ())] if ending else []
        if ending and not node.successors:
            if routine.is_fragment:
                raise ending.statement.refusal(
                    f"{ending.statement.quoted()} leaves the fragment before its end"
                )
            node.exits = ending.control is not Control.BRANCH
            if not node.exits:
                node.successors = [len(nodes)]
                nodes.append(Node(f"exit.{len(nodes)}", last=node.last, exits=True, leaves_to=ending.target))
        node.successors += [number + 1] if number in falls else []
    return _reachable(program, routine, nodes, stops)


def _is_foreign(statement: Statement) -> bool:
    """Whether it is data, or opens a fragment."""
    if statement.kind is Kind.NOTE:
        return "fragment" in statement.text.lower().split()
    return statement.kind is Kind.DIRECTIVE and bool(DATA.fullmatch(statement.word))


def _reachable(
    program: Program, routine: Routine, nodes: list[Node], stops: Mapping[int, Statement]
) -> list[Node]:
    reached = sorted(reverse_postorder([node.successors for node in nodes]))
    numbers = {old: new for new, old in enumerate(reached)}
    # An indirect jump may have a target that nothing tells of.
    may_compute = any(node.control is Control.INDIRECT for node in nodes)
    for number, node in enumerate(nodes):
        last = node.code[-1] if node.code else None
        if number not in numbers:
            code = [
                each
                for each in (*node.code, node.jump)
                if each and not re.fullmatch(program.dialect.trap, each.text)
            ]
            if named := next((each.statement for each in code if each.probes or may_compute), None):
                raise named.refusal(
                    f"no path leads to {named.quoted()}; if a function starts there, say so by `.type`"
                )
        elif number in stops and not (last and _stops_for_good(program, routine, last, stops[number])):
            stop = stops[number]
            if stop.kind is Kind.NOTE:
                raise stop.refusal("a function that has a fragment can have no symbolic register outside it")
            if stop.kind is Kind.DIRECTIVE:
                raise stop.refusal(
                    f"{stop.quoted()} is run as an instruction, and its registers are not known"
                )
            advice = "; if that never returns, put a trap after it" * bool(
                last and last.control is Control.CALL
            )
            raise stop.refusal(f"the function runs on past {stop.quoted()}, with no return or jump{advice}")
        node.successors = [numbers[each] for each in node.successors if each in numbers]
    return [nodes[number] for number in reached]


def _stops_for_good(program: Program, routine: Routine, last: Decoded, stop: Statement) -> bool:
    """Whether the text shows that an instruction does not come back, to run `stop` or the next function."""
    is_trap = bool(re.fullmatch(program.dialect.trap, last.text))
    if stop.kind is Kind.NOTE or not (is_trap or last.control is Control.CALL):
        return False
    later = routine.statements[routine.statements.index(last.statement) :]
    between = list(takewhile(lambda each: not _is_foreign(each), later))
    if is_trap or any(each.word in (".size", ".cfi_endproc") for each in between):
        return True
    if stop.kind is Kind.DIRECTIVE:
        return stop.word in (".ltorg", ".pool") or any(each.kind is Kind.LABEL for each in between)
    return not any(each.instructions for each in program.routines if each.statements[0].start > stop.start)


def _refuse_the_unknown(
    program: Program, routine: Routine, decoded: Mapping[Statement, Decoded], labels: Mapping[str, Statement]
) -> None:
    own = set(routine.statements)
    if mark := program.variants.get(routine.name):
        raise mark.refusal(f"{mark.quoted()} asks for another calling convention than the usual one")
    for each in routine.statements:
        if each.word in (".cfi_lsda", ".code16", ".code32", ".reloc"):
            raise each.refusal(f"`{each.word}` is not supported")
        if each.kind is not Kind.NOTE and _LINKER_REWRITES.search(each.text):
            raise each.refusal(f"the linker needs {each.quoted()} and its neighbours exactly as they are")
        if each in decoded and is_unknown_control(program.dialect, decoded[each]):
            raise each.refusal(f"{each.quoted()} is a kind of jump, call or return that is not supported")
        if each in decoded and decoded[each].control is Control.CALL:
            callee = target_of(program, decoded[each])
            if callee in labels or _RETURNS_TWICE.fullmatch(callee):
                why = "calls into its own function" if callee in labels else "may return twice"
                raise each.refusal(f"{each.quoted()} {why}")
    code = _code_labels(program, routine)
    for name in labels.keys() & code:
        for each in program.references.get(name, ()):
            if each.kind is Kind.ASSIGNMENT or (each.kind is Kind.INSTRUCTION and each not in own):
                raise each.refusal(f"{each.quoted()} names a label inside {routine.name}, from outside it")


def _code_labels(program: Program, routine: Routine) -> set[str]:
    """Those that an instruction follows."""
    found, pending = set[str](), []
    for each in routine.statements:
        if each.kind is Kind.LABEL:
            pending.append(program.label_names[each])
        elif each.kind is Kind.INSTRUCTION or DATA.fullmatch(each.word):
            found.update(pending if each.kind is Kind.INSTRUCTION else ())
            pending = []
    return found


def _targets(
    program: Program, routine: Routine, decoded: Mapping[Statement, Decoded], labels: Mapping[str, Statement]
) -> dict[Statement, list[str]]:
    """The labels of the routine to which each jump may go. One that has none is a tail call."""
    targets: dict[Statement, list[str]] = {}
    indirect, defined = [], set(program.label_names.values())
    for each in routine.instructions:
        if decoded[each].control in (Control.JUMP, Control.BRANCH):
            name = target_of(program, decoded[each])
            is_symbol = re.fullmatch(r"[\w.$]+", decoded[each].target) and re.fullmatch(
                r"[\w.$]{2,}|[^\d.]", name
            )
            if not is_symbol or name.isdecimal() or name in program.assigned:
                raise each.refusal(f"{each.quoted()} must go to a label, since edits change distances")
            if name not in defined and re.match(r"\.L|\d", name):
                raise each.fault(f"{each.quoted()} goes to a label that is not defined")
            if name in defined and name not in labels and name not in program.entries:
                raise each.refusal(f"{each.quoted()} goes into the middle of another function")
            targets[each] = [name] if name in labels else []
        elif decoded[each].control is Control.INDIRECT:
            stated = routine.notes.get(each, {}).get("targets")
            targets[each] = [program.resolve(each, name) for name in dict.fromkeys(stated or ())]
            if unknown := [name for name in targets[each] if name not in labels]:
                raise each.fault(f"{routine.name} has no label {unknown[0]}")
            if unnamed := [name for name in targets[each] if not program.references.get(name)]:
                raise each.refusal(f"nothing takes the address of {unnamed[0]}, and edits change distances")
            indirect += [each] if stated is None else []
    stated_anywhere = {name for each, names in targets.items() if each in routine.notes for name in names}
    code = _code_labels(program, routine)
    taken = {
        name: found
        for name in labels
        if name in code
        and (found := [each for each in program.references.get(name, ()) if each not in targets])
    }
    tables = {
        program.table_of[each] for found in taken.values() for each in found if each.kind is Kind.DIRECTIVE
    }
    for name, found in taken.items():
        is_listed = any(each.kind is Kind.DIRECTIVE for each in found)
        if name not in stated_anywhere and not (indirect and is_listed):
            raise found[0].refusal(
                f"{found[0].quoted()} takes the address of {name}; "
                "mark each jump that may go there with `ra-opt: targets LABEL...`"
            )
    if taken and len(indirect) > len(tables):
        raise indirect[0].refusal(
            "it is not known which indirect jumps stay in the function; "
            "mark each with `ra-opt: targets LABEL...`, or `targets none` for a tail call"
        )
    return targets | {each: list(taken) for each in indirect}
