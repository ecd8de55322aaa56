"""The class of each value of a draft, which gives its bank, its width, and the default for its operands.

A value has the class that its declaration names, or else its first def. Failing that, it has the default
class for the bank and width that the first of these tells: a use; a value that it is copied from or to,
tied to, or passed as; a concatenation or spread that it is part of. Otherwise it is one unit of the
first bank.
"""

from collections import defaultdict
from collections.abc import Iterator

from ra_ir import limits
from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.convert.names import Namespace, checked_bits, with_bits
from ra_ir.formats.stored import located
from ra_ir.machine import Bank, RegisterClass

Parts = list[draft.Part]


def use_pair(
    instruction: draft.Instruction, pair: tuple[draft.Reference, draft.Reference]
) -> tuple[int, int]:
    """The two uses that `pair` names, in their order. A value named twice stands for its first two."""
    first, second = (operand_index(instruction, each, use=True) for each in pair)
    if first == second and isinstance(pair[1], str):
        uses = (
            at for at, each in enumerate(instruction.operands) if each.whole == pair[1] and not each.is_def
        )
        second = next((at for at in uses if at != first), first)
    return min(first, second), max(first, second)


def operand_index(instruction: draft.Instruction, reference: draft.Reference, use: bool = False) -> int:
    """The operand that `reference` names. With `use`, defs are passed over, and the first match will do."""
    if isinstance(reference, int):
        if not 0 <= reference < len(instruction.operands):
            raise InputError(f"`{instruction.opcode}` has no operand {reference}; they count from 0")
        return reference
    found = [
        index
        for index, operand in enumerate(instruction.operands)
        if operand.whole == reference and not (use and operand.is_def)
    ]
    if not found:
        raise InputError(f"%{reference} is no {'use' if use else 'operand'} of `{instruction.opcode}`")
    if len(found) > 1 and not use:
        raise InputError(f"%{reference} is more than one operand of `{instruction.opcode}`: give an index")
    return found[0]


def value_classes(function: draft.Function, names: Namespace) -> dict[str, RegisterClass]:
    """The class of every value that is declared or defined, in the order of their lanes."""
    inference = _Inference(names)
    order: dict[str, None] = {}
    for value in function.values:
        with located(line=value.line):
            if value.name in order:
                raise InputError(f"%{value.name} is declared twice")
            order[value.name] = None
            if value.cls is not None or value.bits is not None:
                cls = inference.usual if value.cls is None else names.cls(value.cls)
                if value.remat is None:
                    names.require_choice(cls, "a value")
                inference.known[value.name] = with_bits(names.value_class(cls), value.bits)
    classed, declared = [], set(inference.known)
    def_bits: dict[str, int] = defaultdict(int)
    widths: dict[str, int] = {}
    for operand, is_def, line in _operands(function):
        if is_def:
            order.update(dict.fromkeys(draft.value_names(operand.parts)))
        with located(line=line):
            slots = names.slots(operand.cls)
        if slots and operand.whole is not None:
            widths[operand.whole] = len(slots)
        if operand.cls is not None and not slots:
            with located(line=line):
                cls = names.cls(operand.cls, operand.bits)
            classed.append((operand, cls))
            if is_def and operand.whole is not None and operand.whole not in declared:
                inference.known.setdefault(operand.whole, names.value_class(cls))
                def_bits[operand.whole] = max(def_bits[operand.whole], cls.bits)
        elif (
            is_def
            and operand.bits is not None
            and operand.whole is not None
            and operand.whole not in declared
        ):
            with located(line=line):
                def_bits[operand.whole] = max(def_bits[operand.whole], checked_bits(operand.bits))
    for operand, cls in classed:
        if operand.whole is not None:
            inference.suggest(operand.whole, cls.bank, cls.width)
    for one, other in _same_shape(function):
        inference.equate(one, other)
        inference.equate(other, one)
    for name, width in widths.items():
        if width > 1:
            inference.suggest(name, inference.usual.bank, width)
    for operand, cls in classed:
        for name in draft.value_names(operand.parts):
            inference.suggest(name, cls.bank, 1)
    for name in order:
        inference.suggest(name, inference.usual.bank, 1)
    return {name: with_bits(inference.known[name], def_bits.get(name)) for name in order}


def _operands(function: draft.Function) -> Iterator[tuple[draft.Operand, bool, int | None]]:
    for block in function.blocks:
        yield from ((parameter, True, block.line) for parameter in block.parameters)
        for instruction in block.instructions:
            yield from ((operand, operand.is_def, instruction.line) for operand in instruction.operands)


def _same_shape(function: draft.Function) -> Iterator[tuple[Parts, Parts]]:
    """Pairs that have the same bank and width."""
    parameters = {block.name: block.parameters for block in function.blocks}
    for block in function.blocks:
        for instruction in block.instructions:
            operands = instruction.operands
            if instruction.is_copy and len(operands) == 2:
                yield operands[0].parts, operands[1].parts
            for operand in operands:
                if operand.tied is not None:
                    with located(line=instruction.line):
                        use = operand_index(instruction, operand.tied, use=True)
                    yield operand.parts, operands[use].parts
        for edge in block.edges:
            yield from zip((each.parts for each in parameters.get(edge.target, ())), edge.arguments)


class _Inference:
    def __init__(self, names: Namespace) -> None:
        self.names = names
        self.usual = names.default_class(names.machine.banks[0], 1)
        self.known: dict[str, RegisterClass] = {}
        self.waiting: dict[str, list[tuple[str, Parts, list[str]]]] = defaultdict(list)
        """Under an unknown value: one that waits for it, what that is like, and what else it waits for."""

    def equate(self, one: Parts, other: Parts) -> None:
        name, needed = draft.whole_value(one), draft.value_names(other)
        if name is not None and name not in self.known and needed and self._ready(name, other, needed):
            self.suggest(name, *self._shape(other))

    def suggest(self, name: str, bank: Bank, width: int) -> None:
        pending = [(name, bank, width)]
        while pending:
            name, bank, width = pending.pop()
            if name not in self.known:
                limits.require("lanes in a value", width, limits.UNITS)
                self.known[name] = self.names.default_class(bank, width)
                for waiter, parts, needed in self.waiting.pop(name, ()):
                    if self._ready(waiter, parts, needed):
                        pending.append((waiter, *self._shape(parts)))

    def _ready(self, name: str, parts: Parts, needed: list[str]) -> bool:
        while needed and needed[-1] in self.known:
            needed.pop()
        if needed:
            self.waiting[needed[-1]].append((name, parts, needed))
        return not needed

    def _shape(self, parts: Parts) -> tuple[Bank, int]:
        width = 0
        for part in parts:
            if isinstance(part, str):
                width += self.known[part].width
            else:
                width += 1 if part is None else max(part.last - part.first + 1, 1)
        return self.known[draft.value_names(parts)[0]].bank, width
