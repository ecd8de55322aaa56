"""From a function, and perhaps its allocation, to a draft from which `assemble` makes the same again."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count

from ra_ir.allocation import Edit
from ra_ir.check.rules import form_taken
from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.convert import frequencies
from ra_ir.formats.convert.allocation import only_location
from ra_ir.formats.convert.frame import describe_frame
from ra_ir.formats.convert.machine import describe_class
from ra_ir.formats.convert.names import Namespace, with_bits
from ra_ir.formats.stored import Stored
from ra_ir.function import ONCE, UNDEFINED, Instruction, Lane, Operand, Value
from ra_ir.machine import WHOLE, EditKind, Location, RegisterClass, Unit


def describe(stored: Stored, terse: bool) -> draft.Function:
    """With `terse`, for people, what a reader can infer is left out. Programs are spared the inference."""
    return _Describer(stored, terse).run()


class _Describer:
    def __init__(self, stored: Stored, terse: bool) -> None:
        self.function, self.allocation, self.terse = stored.function, stored.allocation, terse
        function = stored.function
        self.names = Namespace(function.machine)
        self.usual = self.names.default_class(function.machine.banks[0], 1)
        self.block_names = _distinct([block.name for block in function.blocks])
        value_names = _distinct([value.name for value in function.values])
        self.name_of = [name for name, value in zip(value_names, function.values) for _ in value.lanes]
        self.block_frequencies = [block.frequency for block in function.blocks]
        wide = ((name, location) for name, location in function.machine.aliases if len(location) > 1)
        self.aliases = {function.machine.spell(location): name for name, location in wide if terse}
        self.added_classes: list[draft.Class] = []
        self.labels: dict[RegisterClass, str] = {}
        self.unit_lists: dict[frozenset[Unit], list[str]] = {}
        self.classes: dict[str, RegisterClass] = {}
        """Each value's class, as a reader will take it to be."""
        self.undeclared: dict[str, None] = {}
        """The values whose defs say all about them, in the order of those defs."""

    def run(self) -> draft.Function:
        function = self.function
        self.choose_classes()
        values = [self.declaration(value) for value in function.values[: self.count_declared()]]
        blocks = [self.block(number) for number in range(len(function.blocks))]
        size = sum(len(block.instructions) for block in blocks) - 1
        return draft.Function(
            function.name,
            self.allocation is not None,
            self.added_classes,
            self.units(function.reserved),
            None if function.size == size else function.size,
            values,
            blocks,
            frame=describe_frame(function.frame, self.names, self.block_names) if function.frame else None,
        )

    def choose_classes(self) -> None:
        for value, cls in self.classes_at_defs():
            if (cls.width, cls.bits) == (len(value.lanes), value.bits):
                self.classes[self.name(value)] = cls
                self.undeclared[self.name(value)] = None
        for value in self.function.values:
            if value.remat:
                self.classes[self.name(value)] = with_bits(
                    self.names.value_class(value.remat.cls), value.bits
                )
            elif self.name(value) not in self.classes:
                self.classes[self.name(value)] = self.plain_class(value)

    def classes_at_defs(self) -> Iterator[tuple[Value, RegisterClass]]:
        """Each value that is defined in one piece, with the class that a reader would give it from there."""
        for block in self.function.blocks:
            yield from ((value, self.plain_class(value)) for value in self.whole_values(block.parameters))
            for operand in (one for each in block.instructions for one in each.operands if one.is_def):
                for value in self.whole_values(operand.lanes):
                    if len(value.lanes) == len(operand.lanes):
                        yield value, self.names.value_class(operand.cls)
                    else:
                        yield value, self.names.default_class(value.bank, 1)

    def whole_values(self, lanes: Iterable[Lane]) -> list[Value]:
        value_of, runs = self.function.value_of, (run for run in self.runs_of(lanes) if run[0] != UNDEFINED)
        return [value_of[run[0]] for run in runs if len(run) == len(value_of[run[0]].lanes)]

    def name(self, value: Value) -> str:
        return self.name_of[value.lanes.start]

    def plain_class(self, value: Value) -> RegisterClass:
        return with_bits(self.names.default_class(value.bank, len(value.lanes)), value.bits)

    def count_declared(self) -> int:
        """How many values must be declared first, for the rest to follow in the order of their defs."""
        values, position = self.function.values, {name: index for index, name in enumerate(self.undeclared)}
        declared, following = len(values), len(position)
        while self.terse and declared:
            here = position.get(self.name(values[declared - 1]), following)
            if here >= following:
                break
            declared, following = declared - 1, here
        return declared

    def declaration(self, value: Value) -> draft.Value:
        name = self.name(value)
        if self.terse and name in self.undeclared:
            return draft.Value(name)
        cls = value.remat.cls if value.remat else self.classes[name]
        label, bits = (self.label(cls), None) if value.remat else self.spell_class(cls)
        stated = draft.Value(name, label, bits if cls.bits == value.bits else value.bits)
        if remat := value.remat:
            clobbers, plain = self.units(remat.clobbers), draft.plain(remat, draft.REMAT_ATTRIBUTES)
            stated.remat = draft.Remat(remat.opcode, list(remat.attributes), clobbers=clobbers, **plain)
        return stated

    def block(self, number: int) -> draft.Block:
        block = self.function.blocks[number]
        stated = draft.Block(self.block_names[number], removable=block.removable)
        if not (self.terse and number == 0 and block.frequency == ONCE):
            stated.frequency = block.frequency / ONCE
        for part in self.parts(block.parameters):
            stated.parameters.append(parameter := draft.Operand([part]))
            if self.terse and isinstance(part, str) and self.classes[part] != self.usual:
                parameter.cls, parameter.bits = self.spell_class(self.classes[part])
        stated.instructions = [self.instruction(each) for each in block.instructions]
        stated.edges = [self.edge(number, index) for index in range(len(block.edges))]
        if self.allocation is not None:
            placed = self.allocation.blocks[number]
            for index, instruction in enumerate(stated.instructions):
                instruction.before = self.edits(placed.before[index])
                operands = block.instructions[index].operands
                if commutes := block.instructions[index].commutes:
                    form = form_taken(self.function, block.instructions[index], placed.operands[index])
                    instruction.commuted = (
                        form.exchanged and instruction.commutes[commutes.index(form.exchanged)]
                    )
                for each, operand, location in zip(instruction.operands, operands, placed.operands[index]):
                    if not self.terse or each.cls is None or location != only_location(operand):
                        each.at = self.spell(location)
            for edge, edits in zip(stated.edges, placed.edges):
                edge.edits = self.edits(edits)
        return stated

    def instruction(self, instruction: Instruction) -> draft.Instruction:
        operands = [self.operand(each) for each in instruction.operands]
        wholes = [each.whole for each in operands]

        def refer(index: int) -> draft.Reference:
            name = wholes[index]
            return name if self.terse and name is not None and wholes.count(name) == 1 else index

        for stated, operand in zip(operands, instruction.operands):
            stated.tied = None if operand.tied is None else refer(operand.tied)
        partial = instruction.partial_clobber
        return draft.Instruction(
            instruction.opcode,
            operands,
            list(instruction.attributes),
            self.units(instruction.clobbers),
            draft.PartialClobber(self.units(partial.units), partial.bits) if partial else None,
            [
                draft.Apart(refer(each.first), refer(each.second), each.or_same_start)
                for each in instruction.apart
            ],
            [[refer(index) for index in sorted(each)] for each in instruction.stack_sets],
            opaque=instruction.opcode.lower() == draft.COPY,
            commutes=[(refer(first), refer(second)) for first, second in instruction.commutes],
            **draft.plain(instruction, draft.INSTRUCTION_ATTRIBUTES),
        )

    def operand(self, operand: Operand) -> draft.Operand:
        if operand.slot is not None:
            cls = self.names.value_class(operand.cls)
            operand = replace(operand, cls=cls, stack_price=operand.stack_price or None)
        plain = draft.plain(operand, draft.OPERAND_ATTRIBUTES)
        stated = draft.Operand(self.parts(operand.lanes), operand.is_def, **plain)
        implied = None if stated.whole is None else self.classes[stated.whole]
        if not self.terse or operand.cls != implied or (operand.is_def and implied != self.usual):
            stated.cls, stated.bits = self.spell_class(operand.cls)
        elif operand.slot is not None and self.names.slots(spelt := self.spell(only_location(operand) or ())):
            stated.cls, stated.slot = spelt, None
        return stated

    def edge(self, source: int, index: int) -> draft.Edge:
        edge = self.function.blocks[source].edges[index]
        stated = draft.Edge(self.block_names[edge.target], splittable=edge.splittable)
        stated.clobbers = self.units(edge.clobbers)
        start = 0
        for run in self.runs_of(self.function.blocks[edge.target].parameters):
            stated.arguments.append(self.parts(edge.arguments[start : start + len(run)]))
            start += len(run)
        implied = frequencies.implied(self.function, self.block_frequencies, source, index)
        if not self.terse or edge.frequency != implied:
            stated.frequency = edge.frequency / ONCE
        return stated

    def edits(self, edits: Iterable[Edit]) -> list[draft.Edit]:
        return [
            draft.Edit(
                self.spell(edit.target[: edit.width]),
                self.spell(edit.source[: edit.width]) if edit.source else None,
                None if edit.constant is None else self.name_of[edit.constant],
                None if edit.bits == WHOLE else edit.bits,
                edit.kind is EditKind.SWAP,
            )
            for edit in edits
        ]

    def runs_of(self, lanes: Iterable[Lane]) -> list[list[Lane]]:
        """`lanes`, cut wherever one is not the next lane of the same value."""
        runs: list[list[Lane]] = []
        for lane in lanes:
            follows = runs and lane > 0 and runs[-1][-1] == lane - 1
            if follows and self.name_of[lane - 1] == self.name_of[lane]:
                runs[-1].append(lane)
            else:
                runs.append([lane])
        return runs

    def parts(self, lanes: Iterable[Lane]) -> list[draft.Part]:
        return [None if run[0] == UNDEFINED else self.part(run) for run in self.runs_of(lanes)]

    def part(self, run: list[Lane]) -> draft.Part:
        name, lanes = self.name_of[run[0]], self.function.value_of[run[0]].lanes
        return (
            name if len(run) == len(lanes) else draft.Lanes(name, run[0] - lanes.start, run[-1] - lanes.start)
        )

    def spell(self, location: Location) -> str:
        spelt = self.function.machine.spell(location)
        return self.aliases.get(spelt, spelt)

    def units(self, units: frozenset[Unit]) -> list[str]:
        if units not in self.unit_lists:
            self.unit_lists[units] = self.names.spell_list(sorted(units))
        return self.unit_lists[units]

    def spell_class(self, cls: RegisterClass) -> tuple[str, int | None]:
        """A name for `cls`, with its bits if they are all that sets it apart from the class of that name."""
        named = None if cls in self.labels else self.lookup(cls.name)
        if named is not None and named.bits != cls.bits and with_bits(named, cls.bits) == cls:
            return cls.name, cls.bits
        return self.label(cls), None

    def label(self, cls: RegisterClass) -> str:
        """A name that means exactly `cls`. Where the machine has none, the function declares one."""
        if cls not in self.labels:
            label, numbers = self.aliases.get(cls.name, cls.name), count(2)
            while (named := self.lookup(label)) not in (None, cls):
                label = f"{cls.name.replace('..', '-')}.{next(numbers)}"
            if named is None:
                self.added_classes.append(describe_class(self.names, cls, label))
                self.names.add_class(label, cls)
            self.labels[cls] = label
        return self.labels[cls]

    def lookup(self, name: str) -> RegisterClass | None:
        with suppress(InputError):
            return self.names.cls(name)
        return None


def _distinct(names: Sequence[str]) -> list[str]:
    """`names`, with a number after each that repeats an earlier one."""
    taken, seen, numbers, result = set(names), set(), count(2), []
    for name in names:
        label = name
        while name in seen and label in taken:
            label = f"{name}.{next(numbers)}"
        seen.add(name)
        taken.add(label)
        result.append(label)
    return result
