"""What the machine and the instructions ask of locations, as claims for z3.

The machine becomes a few functions over unit numbers: the bank of a unit, the unit after it, whether it may
be used, and one predicate for each class. Each operand and edit then makes claims about its units.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, combinations, pairwise
from typing import NamedTuple

from ra_ir.allocation import Allocation, Edit
from ra_ir.function import Apart, EdgeSite, Function, Instruction
from ra_ir.machine import STACK, EditKind, Location, RegisterClass
from ra_opt.smt.script import Proof, all_of, any_of

Claims = Iterator[tuple[str, str]]
"""Formulas, each with what is wrong if it is false."""


def has_shape(function: Function, allocation: Allocation) -> bool:
    """Whether there is a unit for each lane of each operand, and a list of edits for each place."""
    wanted = [
        (
            [[len(op.lanes) for op in each.operands] for each in block.instructions],
            len(block.instructions),
            len(block.edges),
        )
        for block in function.blocks
    ]
    return wanted == [
        ([list(map(len, each)) for each in block.operands], len(block.before), len(block.edges))
        for block in allocation.blocks
    ]


class Constraints(Proof):
    def __init__(self, function: Function, allocation: Allocation) -> None:
        super().__init__()
        self.function = function
        self.class_names: dict[RegisterClass, str] = {}
        self.define_machine()
        for number, (block, placed) in enumerate(zip(function.blocks, allocation.blocks)):
            for index, instruction in enumerate(block.instructions):
                where = partial(function.spell_instruction, number, index)
                self.add(where, self.edits(placed.before[index], allowed=(number, index) != (0, 0)))
                self.add(where, self.any_form(instruction, placed.operands[index]))
            for index, edits in enumerate(placed.edges):
                allowed = function.edge_site(number, index) is not EdgeSite.NONE
                self.add(partial(function.spell_edge, number, index), self.edits(edits, allowed))

    def add(self, where: Callable[[], str], claims: Claims) -> None:
        for formula, fault in claims:
            self.claim(formula, partial(_at, where, fault))

    def define_machine(self) -> None:
        machine = self.function.machine
        bank, following = "(- 1)", "(+ u 1)"
        for number, each in enumerate(machine.banks):
            first, last = each.units[0], each.units[-1]
            bank = f"(ite (<= {first} u {last}) {number} {bank})"
            following = f"(ite (= u {last}) {first if each.wraps else '(- 1)'} {following})"
        in_frame = "true" if machine.stack_slots is None else f"(< u {STACK + machine.stack_slots})"
        self.lines += (
            f"(define-fun bank ((u Int)) Int {bank})",
            f"(define-fun following ((u Int)) Int {following})",
            f"(define-fun slot ((u Int)) Bool (>= u {STACK}))",
            f"(define-fun reserved ((u Int)) Bool {among('u', self.function.unusable)})",
            "(define-fun aligned ((u Int) (b Int) (first Int) (width Int)) Bool"
            " (and (= (bank u) b) (= (mod (- u first) width) 0)))",
            "(define-fun register ((u Int)) Bool (and (>= (bank u) 0) (not (reserved u))))",
            f"(define-fun usable ((u Int)) Bool (ite (slot u) {in_frame} (register u)))",
        )

    def member(self, cls: RegisterClass, start: int) -> str:
        if cls not in self.class_names:
            name = self.class_names[cls] = f"class{len(self.class_names)}"
            self.lines.append(f"(define-fun {name} ((u Int)) Bool {among('u', cls.starts)})")
        return f"({self.class_names[cls]} {start})"

    def any_form(self, instruction: Instruction, locations: tuple[Location, ...]) -> Claims:
        forms = [
            [*self.operands(rules, ordered), *overlaps(rules, ordered)]
            for rules, order, _ in variants(instruction)
            for ordered in [tuple(locations[index] for index in order)]
        ]
        if len(forms) == 1:
            yield from forms[0]
        else:
            yield (
                any_of(all_of(each for each, _ in form) for form in forms),
                "its operands fit none of its forms",
            )

    def operands(self, instruction: Instruction, locations: tuple[Location, ...]) -> Claims:
        for operand, location in zip(instruction.operands, locations):
            start = location[0]
            yield from run(location)
            if operand.stack_price is None:
                yield self.member(operand.cls, start), "an operand is outside its class"
            else:
                yield (
                    f"(or (slot {start}) {self.member(operand.cls, start)})",
                    "an operand is outside its class",
                )
            if operand.slot is not None:
                yield f"(= {start} (+ {STACK} {operand.slot}))", "an operand is not in its slot"
            if operand.tied is not None:
                yield f"(= {start} {locations[operand.tied][0]})", "tied operands differ"
            if operand.late:
                yield disjoint(location, tuple(instruction.clobbers)), "a late use is clobbered"
                if instruction.partial_clobber and instruction.partial_clobber.bits < operand.cls.bits:
                    yield (
                        disjoint(location, tuple(instruction.partial_clobber.units)),
                        "a late use is partly clobbered",
                    )
        if instruction.stack_sets:
            forms = (
                all_of(
                    f"(= (slot {at[0]}) {str(index in form).lower()})" for index, at in enumerate(locations)
                )
                for form in (frozenset(), *instruction.stack_sets)
            )
            yield any_of(forms), "it has no form with these operands on the stack"

    def edits(self, edits: tuple[Edit, ...], allowed: bool) -> Claims:
        for edit in edits:
            if not allowed:
                yield "false", "no edit can go here"
            if (
                len(edit.target) == len(edit.source) == 2
                and edit.target[0] == edit.source[1] != edit.target[1] == edit.source[0]
            ):
                yield self.swap_exists(*edit.target), "the machine has no such swap"
                continue
            yield from run(edit.target)
            yield from run(edit.source)
            if edit.constant is None:
                yield self.move_exists(edit), "the machine has no such move"
            else:
                yield self.can_materialise(edit, edit.constant), "no such constant can be made there"

    def swap_exists(self, one: int, other: int) -> str:
        banks = enumerate(self.function.machine.banks)
        able = (number for number, bank in banks if any(move.kind is EditKind.SWAP for move in bank.moves))
        same_bank = f"(= (bank {one}) (bank {other}))"
        return all_of((f"(register {one})", f"(register {other})", same_bank, among(f"(bank {one})", able)))

    def move_exists(self, edit: Edit) -> str:
        forms = []
        for number, bank in enumerate(self.function.machine.banks):
            for move in bank.moves:
                if move.width == len(edit.source) == len(edit.target) and move.kind is not EditKind.SWAP:
                    source, target = (
                        f"(aligned {start} {number} {bank.units[0]} {move.width})"
                        for start in (edit.source[0], edit.target[0])
                    )
                    source = f"(slot {edit.source[0]})" if move.kind is EditKind.RELOAD else source
                    target = f"(slot {edit.target[0]})" if move.kind is EditKind.SPILL else target
                    forms.append(all_of((source, target)))
        return any_of(forms)

    def can_materialise(self, edit: Edit, constant: int) -> str:
        lanes = self.function.value_of
        remat = lanes[constant].remat if 0 <= constant < len(lanes) else None
        if remat is None or edit.source or len(edit.target) != 1:
            return "false"
        return self.member(remat.cls, edit.target[0])


class Variant(NamedTuple):
    """The rules of an instruction's operands, and which of the operands as written stands in each place."""

    rules: Instruction
    order: tuple[int, ...]
    price: int


def variants(instruction: Instruction) -> list[Variant]:
    """An instruction's forms, not taken from `Instruction.forms`: here the values move, not the rules."""
    places = range(len(instruction.operands))
    orders = [tuple(places)]
    orders += (tuple(sum(pair) - at if at in pair else at for at in places) for pair in instruction.commutes)
    found = [Variant(instruction, order, 0) for order in orders]
    if instruction.untied_price is not None:
        operands = tuple(replace(each, tied=None, stack_price=None) for each in instruction.operands)
        rules = replace(instruction, operands=operands, stack_sets=())
        found += (Variant(rules, order, instruction.untied_price) for order in orders)
    return found


def among(term: str, numbers: Iterable[int]) -> str:
    """`term` is one of `numbers`. z3 copies this for each claim, so evenly spaced numbers are one case."""
    spans: list[range] = []
    for number in sorted(set(numbers)):
        if spans and (len(spans[-1]) == 1 or number == spans[-1][-1] + spans[-1].step):
            spans[-1] = range(spans[-1].start, number + 1, number - spans[-1][-1])
        else:
            spans.append(range(number, number + 1))
    return any_of(
        f"(and (<= {span[0]} {term} {span[-1]}) (= (mod {term} {span.step}) {span[0] % span.step}))"
        for span in spans
    )


def run(location: Location) -> Claims:
    """The units are usable, and each follows the one before."""
    for unit in location:
        yield f"(usable {unit})", "a unit is reserved, or does not exist"
    for unit, following in pairwise(location):
        yield f"(= (following {unit}) {following})", "a location is no run of units"


def kept_apart(instruction: Instruction) -> Iterator[Apart]:
    """Every overlap rule of an instruction, with those that its operands imply."""
    defs = [index for index, operand in enumerate(instruction.operands) if operand.is_def]
    yield from (Apart(*pair) for pair in combinations(defs, 2))
    yield from _further_rules(instruction)


def _further_rules(instruction: Instruction) -> Iterator[Apart]:
    """All overlap rules but that defs do not overlap each other."""
    yield from instruction.apart
    uses = [index for index, operand in enumerate(instruction.operands) if not operand.is_def]
    late = [index for index in uses if instruction.operands[index].late]
    for index, written in enumerate(instruction.operands):
        if written.is_def:
            yield from (Apart(index, use) for use in (uses if written.early else late) if use != written.tied)


def overlaps(instruction: Instruction, locations: tuple[Location, ...]) -> Claims:
    written = [location for operand, location in zip(instruction.operands, locations) if operand.is_def]
    if len(written) > 1:
        yield disjoint(written[0], tuple(chain(*written[1:]))), "two operands overlap that must not"
    for apart in _further_rules(instruction):
        first, second = locations[apart.first], locations[apart.second]
        same_start = f"(= {first[0]} {second[0]})" if apart.or_same_start else "false"
        yield any_of((same_start, disjoint(first, second))), "two operands overlap that must not"


def disjoint(first: Location, second: Location) -> str:
    return f"(distinct {' '.join(map(str, first + second))})" if second else "true"


def _at(where: Callable[[], str], fault: str) -> str:
    return f"{where()}: {fault}"
