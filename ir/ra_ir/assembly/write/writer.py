"""The changes to the user's text that put one routine's allocation in it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from ra_ir.allocation import Allocation, Edit
from ra_ir.assembly.dialects.base import Control, Dialect, Style, Transfer
from ra_ir.assembly.read.control import Node
from ra_ir.assembly.read.reader import Reading
from ra_ir.assembly.read.routines import Program
from ra_ir.assembly.read.steps import Step
from ra_ir.assembly.source.decoding import fill
from ra_ir.assembly.source.statements import Change, Kind, Statement, as_comment
from ra_ir.assembly.write.frame import lay_out, unwind_name
from ra_ir.check.checker import State, entry_states, run_edit, run_instruction
from ra_ir.cost import written_units
from ra_ir.function import EdgeSite
from ra_ir.machine import EditKind, Location, Unit, on_stack

Line = tuple[str, str]
"""An added line, and what its comment says, if it has one."""
Carried = tuple[Edit, str, int]
"""An edit, with the name of what it moves, and how many bits it moves."""


def edit_changes(program: Program, text: str, reading: Reading, allocation: Allocation) -> list[Change]:
    """Raises `Unsupported` if the allocation needs a frame that the routine cannot take."""
    return _Writer(program, text, reading, allocation).run()


class _Writer:
    def __init__(self, program: Program, text: str, reading: Reading, allocation: Allocation) -> None:
        self.program, self.dialect, self.text = program, program.dialect, text
        self.reading, self.allocation, self.routine = reading, allocation, reading.routine
        self.changes: list[Change] = []
        self.added: dict[Statement, list[Line]] = {}
        """The lines that follow each statement."""
        self.carried = dict(_carried(self.dialect, reading, allocation))
        self.steps = [step for block in reading.blocks for step in block]
        written = written_units(reading.function, allocation).union(*(step.writes for step in self.steps))
        slots: dict[Unit, int] = {}
        for edit, _, bits in (each for edits in self.carried.values() for each in edits):
            for slot in (end[0] for end in (edit.source, edit.target) if on_stack(end)):
                slots[slot] = max(slots.get(slot, 0), bits // 8)
        self.frame = lay_out(self.dialect, reading, sorted(written & reading.preserved), slots)
        self.positions = {each: at for at, each in enumerate(self.routine.statements)}
        self.anchors, self.start = self.find_anchors()
        self.own_table = self.frame.size > 0 and self.can_describe()
        self.unwind = self.own_table or (self.routine.has_unwind_table and not self.routine.is_fragment)
        taken = set(program.label_names.values())
        stem = re.sub(r"\W", "_", self.routine.name)
        self.labels = (name for number in count() if (name := f".Lra_opt_{stem}_{number}") not in taken)
        self.exclusive = set(self.exclusive_steps())

    def run(self) -> list[Change]:
        if self.frame.size:
            self.add_frame()
        elif self.carried[0, 1, None]:
            self.keep_landing_pad()
        for number, node in enumerate(self.reading.nodes):
            if not node.leaves_to:
                self.write_block(number, node)
        if self.own_table:
            self.add(self.routine.instructions[-1], [(".cfi_endproc", "")])
        return self.changes + [self.insertion(anchor, lines) for anchor, lines in self.added.items() if lines]

    def find_anchors(self) -> tuple[dict[Statement, Statement], Statement]:
        """For each statement, the one after which its edits go. Then the one after which the prologue goes.

        Any other label stays with its instruction, as a relocation may name it.
        """
        labels = {node.label for node in self.reading.nodes}
        stepped = {step.statement for step in self.steps if step.decoded}
        stepped |= {node.jump.statement for node in self.reading.nodes if node.jump}
        anchors, anchor, start = {}, self.routine.statements[0], None
        for each in self.routine.statements:
            anchors[each] = anchor
            if start is None and (each in stepped or each in labels or _describes_frame(each)):
                start = anchor
            is_alias = each.kind is Kind.LABEL and each.text in self.program.entries
            is_unwind = each.word.startswith(".cfi_") and each.word != ".cfi_endproc"
            if each.kind is Kind.INSTRUCTION or each in labels or is_unwind or is_alias:
                anchor = each
        return anchors, start or anchor

    def style(self, statement: Statement) -> Style:
        return Style(statement.intel, self.reading.is_vex)

    def add(self, anchor: Statement, lines: Iterable[Line]) -> None:
        self.added.setdefault(anchor, []).extend(lines)

    def insertion(self, anchor: Statement, lines: Sequence[Line]) -> Change:
        model = anchor if anchor.kind is Kind.INSTRUCTION else self.routine.instructions[0]
        indent = self.text[self.text.rfind("\n", 0, model.start) + 1 : model.start]
        indent = "\t" if indent.strip() else indent
        written = "".join(
            "\n"
            + indent * (not line.endswith(":"))
            + (f"{line:<32} {self.dialect.comment} ra-opt {note}" if note else line)
            for line, note in lines
        )
        ends_line = self.text[anchor.after : anchor.after + 1] in ("", "\n")
        return Change(anchor.after, anchor.after, written + "\n" * (not ends_line))

    def add_frame(self) -> None:
        frame, first = self.frame, self.routine.statements[0]
        if self.reading.stack.obstacle:
            raise self.reading.stack.obstacle
        if frame.size > self.dialect.largest_frame:
            raise first.refusal(
                f"it needs a frame of {frame.size} bytes, past the limit of {self.dialect.largest_frame}"
            )
        if self.own_table:
            self.add(first, [(".cfi_startproc", "")])
        self.keep_landing_pad()
        self.add(self.start, frame.prologue(self.style(self.start), self.unwind))
        for each in self.routine.statements:
            if each.word.startswith(".cfi_") and (self.routine.is_fragment or each.word == ".cfi_escape"):
                raise each.refusal(f"no frame can be added, since {each.quoted()} cannot be adjusted")
            if each.start >= self.start.after and (shifted := frame.shifted(each)):
                self.changes.append(Change(each.start, each.end, shifted))

    def keep_landing_pad(self) -> None:
        first = self.steps[0].decoded
        if (
            first
            and re.fullmatch("paci[ab]sp", first.text)
            and first.statement is self.routine.instructions[0]
        ):
            self.add(
                self.start, [("hint #34", "frame: bti c, as the next instruction no longer comes first")]
            )

    def can_describe(self) -> bool:
        """Whether a function that has no unwind directives can be given them, for its own frame as well."""
        pointer = self.dialect.stack_pointer
        if self.routine.has_unwind_table or self.routine.is_fragment:
            return False
        is_known = all(pointer in self.reading.stack.before[step] for step in self.steps)
        written = frozenset[Unit]().union(*(step.writes for step in self.steps))
        return is_known and self.reading.saved_by_user & written <= {unit for unit, _, _ in self.user_saves()}

    def user_saves(self) -> Iterator[tuple[Unit, Step, int]]:
        """The registers that the first block stores while they are the caller's, each with its depth."""
        waiting = set(self.reading.saved_by_user)
        for step in self.reading.blocks[0]:
            motion = step.decoded.motion if step.decoded and not step.decoded.probes else None
            depths, pointer = self.reading.stack.before[step], self.dialect.stack_pointer
            if motion and motion.transfer and not motion.transfer.is_load and motion.transfer.bits == 64:
                base, offset = motion.address[:2] if motion.address else (pointer, motion.push)
                for at, unit in enumerate(motion.transfer.units):
                    if unit in waiting and base in depths and offset is not None:
                        waiting.remove(unit)
                        yield unit, step, depths[base] + offset + 8 * at
            waiting -= step.writes

    def describe(self, number: int) -> dict[Step, list[Line]]:
        """For a table of our own: what to say after each step of a block that changes the user's frame."""
        said: dict[Step, list[Line]] = {}
        block, outer = self.reading.blocks[number], self.frame.size + self.dialect.return_address_bytes
        depths = [self.reading.stack.before[step][self.dialect.stack_pointer] for step in block]
        if (label := self.reading.nodes[number].label) and self.reading.stack.users:
            self.add(label, [(f".cfi_def_cfa_offset {outer - depths[0]}", "")])
        for step, before, after in zip(block, depths, depths[1:]):
            said[step] = [(f".cfi_def_cfa_offset {outer - after}", "")] * (before != after)
        for unit, step, depth in self.user_saves() if number == 0 else ():
            name = unwind_name(self.dialect, unit, self.style(step.statement))
            said[step].append((f".cfi_offset {name}, {depth - outer}", ""))
        return said

    def exclusive_steps(self) -> Iterator[Step]:
        is_open = False
        for step in self.steps:
            if is_open:
                yield step
            text, (load, store) = step.decoded.text if step.decoded else "", self.dialect.exclusive
            is_open = bool(re.fullmatch(load, text)) or (is_open and not re.fullmatch(store, text))

    def write_block(self, number: int, node: Node) -> None:
        function, block = self.reading.function, self.reading.blocks[number]
        said = self.describe(number) if self.own_table else {}
        for step in (each for each in block if each.copy):
            self.remove(step.statement)
        for index, step in self.reading.placed(number):
            ending = node.jump.statement if node.jump and not step.decoded else None
            if step.decoded or ending:
                anchor = self.anchors[ending or step.statement]
            else:  # It falls through, and its last edits go after all that belongs to its last statement.
                anchor = self.end_of(step.statement)
            self.add(anchor, self.edits((number, index, None), step, anchor))
            if step is block[-1] and node.exits:
                self.add(anchor, self.epilogue(anchor))
                self.add(step.statement, self.after_exit())
            if step is block[-1] and len(node.successors) == 1 and node.control is None:
                self.add(anchor, self.edits((number, None, 0), step, anchor))
            if step.decoded:
                self.rewrite(step, self.allocation.blocks[number].operands[index], number)
                self.add(step.statement, said.get(step, ()))
        for index, target in enumerate(node.successors if node.control is Control.INDIRECT else ()):
            if function.edge_site(number, index) is EdgeSite.TARGET:
                self.enter(target, (number, None, index))

    def end_of(self, last: Statement) -> Statement:
        statements = self.routine.statements
        later = (statements[at] for at in range(self.positions[last] + 1, len(statements)))
        code = (
            each for each in later if each.kind in (Kind.LABEL, Kind.INSTRUCTION) or each is statements[-1]
        )
        return next((self.anchors[each] for each in code), last)

    def enter(self, target: int, edge: tuple[int, None, int]) -> None:
        """Put an edge's edits at the start of its target, before all but the unwind directives there."""
        step, label = self.reading.blocks[target][0], self.reading.nodes[target].label
        assert label is not None
        anchor = self.anchors[step.statement] if step.decoded else label
        self.added[anchor] = [*self.edits(edge, step, anchor), *self.added.get(anchor, ())]

    def epilogue(self, anchor: Statement) -> Iterable[Line]:
        return self.frame.epilogue(self.style(anchor), self.unwind) if self.frame.size else ()

    def after_exit(self) -> list[Line]:
        return [(".cfi_restore_state", "")] * (self.unwind and self.frame.size > 0)

    def remove(self, statement: Statement) -> None:
        rest = self.text[statement.end :].partition("\n")[0].strip() if statement.end < len(self.text) else ""
        is_last = not rest or rest.startswith((self.dialect.comment, "//"))
        comment = as_comment(statement.text, self.dialect, "removed")
        self.changes.append(Change(statement.start, statement.end, comment + "\n" * (not is_last)))

    def rewrite(self, step: Step, locations: Sequence[Location], block: int) -> None:
        statement, decoded = step.statement, step.decoded
        assert decoded is not None
        units = {
            at: unit
            for role, location in zip(step.roles, locations)
            for tokens, unit in zip(role.tokens, location)
            for at in tokens
        }
        plain = fill(statement.text, decoded.tokens, units, self.dialect)
        text = fill(self.text[statement.start : statement.end], decoded.tokens, units, self.dialect)
        if self.frame.size and step in self.reading.stack.reaches_up and decoded.motion.address:
            offset = decoded.motion.address.offset or 0
            text = self.dialect.with_offset(plain, offset + self.frame.size, self.frame.size, statement.intel)
            text += f" /* ra-opt offset: was {offset} */"
        if decoded.control is Control.BRANCH:
            text = self.branch(step, block, plain) or text
        self.changes.append(Change(statement.start, statement.end, text))

    def branch(self, step: Step, block: int, text: str) -> str | None:
        """Add the edits of both edges. The taken one's come after the opposite branch, which skips them."""
        statement, reading = step.statement, self.reading
        target = reading.nodes[block].successors[0]
        taken, result = list(self.edits((block, None, 0), step, statement)), None
        if reading.nodes[target].leaves_to:
            taken += [*self.edits((target, 0, None), step, statement), *self.epilogue(statement)]
        elif reading.function.edge_site(block, 0) is EdgeSite.TARGET:
            self.enter(target, (block, None, 0))
            taken = []
        if taken:
            inverse, label = self.dialect.inverse(statement.word), next(self.labels)
            if inverse is None:
                raise statement.refusal(
                    f"{statement.quoted()} has no opposite, so no code can go on its edge"
                )
            head = re.fullmatch(r"(?s)\S+(.*[\s,])(\S+)", text)
            assert head is not None
            result = f"{inverse}{head[1]}{label} /* ra-opt inverted */"
            after = self.after_exit() if reading.nodes[target].leaves_to else []
            self.add(
                statement, [*taken, (self.dialect.write_jump(head[2]), "jump"), *after, (f"{label}:", "")]
            )
        self.add(statement, self.edits((block, None, 1), step, statement))
        return result

    def edits(
        self, position: tuple[int, int | None, int | None], step: Step, anchor: Statement
    ) -> Iterator[Line]:
        """The edits before an instruction or on an edge, given as the block and the index of either."""
        dialect, style = self.dialect, self.style(anchor)
        for edit, name, bits in self.carried[position]:
            if edit.kind is EditKind.COPY:
                yield dialect.write_copy(edit.target[0], edit.source[0], bits, style), f"copy: {name}"
                continue
            if step in self.exclusive:
                raise step.statement.refusal(
                    f"a {edit.kind} here may keep the exclusive store from succeeding; try --stack-slots 0"
                )
            depths = self.reading.stack.before[step]
            bases = [dialect.stack_pointer] + [dialect.frame_pointer] * self.reading.stack.has_frame_pointer
            known = [each for each in bases if each in depths]
            if not known:
                raise step.statement.refusal(
                    f"a {edit.kind} is needed where the stack pointer's offset is not known; "
                    f"copy it to {dialect.spell(dialect.frame_pointer)} first"
                )
            base = known[0] if -depths[known[0]] + self.frame.size <= dialect.reach else known[-1]
            is_load = edit.kind is EditKind.RELOAD
            offset = self.frame.slots[(edit.source if is_load else edit.target)[0]] - depths[base]
            if abs(offset) > dialect.reach:
                raise step.statement.refusal(
                    f"a {edit.kind} is needed {offset} bytes above the stack pointer, which is out of reach; "
                    f"copy the stack pointer to {dialect.spell(dialect.frame_pointer)} on entry"
                )
            yield (
                dialect.write_transfer(Transfer(is_load, edit.register, bits), base, offset, style),
                f"{edit.kind}: {name}",
            )


def _describes_frame(statement: Statement) -> bool:
    return bool(re.match(r"\.cfi_(def_cfa|adjust|offset|rel_|remember|negate)", statement.word))


def _carried(
    dialect: Dialect, reading: Reading, allocation: Allocation
) -> Iterator[tuple[tuple[int, int | None, int | None], list[Carried]]]:
    function = reading.function

    def run(edits: Iterable[Edit], state: State) -> list[Carried]:
        found = []
        for edit in edits:
            held = [function.value_of[lane] for lane in state.get(edit.source[0], ())]
            held = [each for each in held if edit.register[0] in each.bank.units]
            if held:  # Otherwise it moves what is undefined.
                bits = dialect.moved_bits(edit.register[0], max(each.bits for each in held))
                found.append((edit, reading.name_of(held[0]), bits))
            run_edit(function, edit, state)
        return found

    for number, entry in entry_states(function, allocation).items():
        state, placed = dict(entry), allocation.blocks[number]
        for index, instruction in enumerate(function.blocks[number].instructions):
            yield (number, index, None), run(placed.before[index], state)
            run_instruction(function, instruction, placed.operands[index], state)
        for index, edits in enumerate(placed.edges):
            yield (number, None, index), run(edits, dict(state))
