"""The stack objects of allocated MIR: which are the input's own, and whether each slot suits its accesses."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ra_ir.allocation import Allocation
from ra_ir.errors import IllegalAllocation
from ra_ir.llvm.mir.document import MirFunction
from ra_ir.llvm.mir.syntax import MirInstruction, spelling
from ra_ir.llvm.read.control import Control
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.llvm.target.facts import Fold, TargetFacts
from ra_ir.llvm.target.function_facts import infer_facts
from ra_ir.llvm.target.specs import Target

SLOT = "%slot."
"""How a spill slot is spelt here, to tell it from the input's own stack objects."""
_SLOT = re.compile(re.escape(SLOT) + r"(\d+)")

StackObject = dict[str, Any]


def with_our_objects(ours: MirFunction, theirs: MirFunction) -> MirFunction:
    """`theirs`, with stack objects numbered as in `ours`, for llc renumbers them, and slots spelt apart."""
    names = {f"%stack.{each['id']}": f"{SLOT}{each['id']}" for each in theirs.entries("stack")}
    names |= {f"%stack.{each['id']}": f"%stack.{own['id']}" for own, each in _own_objects(ours, theirs)}
    unpaired = ours.entries("fixedStack")
    for each in theirs.entries("fixedStack"):
        alike = [one for one in unpaired if _extent(ours, one) == _extent(theirs, each)]
        if counterpart := min(
            alike,
            key=lambda one: (one | {"id": ""} != each | {"id": ""}, one["id"] != each["id"]),
            default=None,
        ):
            names[f"%fixed-stack.{each['id']}"] = f"%fixed-stack.{counterpart['id']}"
            unpaired.remove(counterpart)
    body = theirs.sections.get("body", "")

    def renamed(match: re.Match[str]) -> str:
        if match[1] and match[1] not in names:
            line = theirs.lines["body"] + body.count("\n", 0, match.start())
            raise IllegalAllocation(f"line {line}: {match[1]} is neither a slot nor an object of the input")
        return names.get(match[1], match[0])

    if "stack." not in body:
        return theirs
    renumbered = re.sub(r'"[^"\n]*"|;.*|/\*.*?\*/|(%(?:fixed-)?stack\.\d+)', renamed, body)
    return replace(theirs, sections=theirs.sections | {"body": renumbered})


def _own_objects(ours: MirFunction, theirs: MirFunction) -> Iterator[tuple[StackObject, StackObject]]:
    """Each object of the input with its counterpart. They keep their order."""
    others = [each for each in theirs.entries("stack") if each.get("type") != "spill-slot" or _is_apart(each)]
    return zip(
        *(sorted(objects, key=lambda each: int(each["id"])) for objects in (ours.entries("stack"), others))
    )


def _is_apart(each: StackObject) -> bool:
    """Whether an object lies outside the ordinary stack, as a slot for a scalable vector does."""
    return bool(each.get("stack-id", "default") != "default")


def _extent(function: MirFunction, each: StackObject) -> tuple[int, int]:
    return function.number(each, "offset", signed=True), function.number(each, "size")


def check_stack(
    lifted: LiftedFunction, allocated: MirFunction, theirs: Control, allocation: Allocation
) -> None:
    registers, line = lifted.registers, allocated.lines.get("stack")
    for own, each in _own_objects(lifted.mir, allocated):
        for key in ("size", "alignment"):
            if (given := allocated.number(each, key)) < (needed := lifted.mir.number(own, key)):
                cause = f"%stack.{each['id']} has {key} {given}, but has {needed} in the input"
                raise IllegalAllocation(f"line {line}: {cause}")
    objects = {each["id"]: each for each in allocated.entries("stack")}
    attainable = greatest = max((allocated.number(each, "alignment") for each in objects.values()), default=0)
    if frame := registers.own.frame:  # Otherwise LLVM itself says which registers are reserved now.
        frame = replace(frame, alignment=max(greatest, frame.alignment))
        reserved = infer_facts(registers.facts, frame).reserved - registers.unusable
        if taken := reserved & allocation.registers():
            name = registers.facts.machine.spell((min(taken),))
            raise IllegalAllocation(
                f"line {line}: a slot's alignment of {greatest} reserves {name}, which is in use"
            )
        attainable = frame.alignment if frame.is_realigned else frame.stack_alignment
    if not objects:
        return
    folds = [fold for block in lifted.origins for origin in block for fold in origin.folds.values()]
    for instruction in (each for block in theirs.blocks for each in block.instructions if not each.is_debug):
        named = (_SLOT.fullmatch(spelling(each)) for each in instruction.operands if type(each) is str)
        for slot in (objects[match[1]] for match in named if match):
            size = 0 if _is_apart(slot) else allocated.number(slot, "size")
            alignment = min(allocated.number(slot, "alignment", 1), attainable)
            shape = _shape(registers.facts, instruction.opcode, folds)
            if fault := _access_fault(
                registers.facts.target, instruction, shape, slot["id"], size, alignment
            ):
                raise IllegalAllocation(f"line {instruction.line}: {instruction.opcode} {fault}")


def _shape(facts: TargetFacts, opcode: str, folds: Sequence[Fold]) -> tuple[int, int]:
    """The bits of each lane that an opcode moves to or from a slot, and how many lanes."""
    spills = (each for bank in facts.spills.values() for each in bank if opcode in (each.store, each.load))
    shapes = [(8 * each.size, 1) if each.size else (each.bits, each.width) for each in spills]
    shapes += [(bits, 1) for _, store, bits in facts.target.wide_stores if store == opcode]
    forms = facts.folds_into.get(opcode) or (each for each in folds if each.opcode == opcode)
    return min(shapes or [(each.bits, 1) for each in forms], default=(0, 0))


def _access_fault(
    target: Target, instruction: MirInstruction, shape: tuple[int, int], slot: str, size: int, alignment: int
) -> str | None:
    opcode = instruction.opcode
    bits, width = shape
    if size < bits * width // 8:
        return f"needs {bits * width // 8} bytes, but %stack.{slot} has {size}"
    if alignment < (needed := _alignment_needed(target, opcode, bits // 8)):
        return f"needs an alignment of {needed}, but %stack.{slot} has {alignment}"
    # The scheduler goes by the memory operand, and could move a reload above its spill.
    if (
        said := re.findall(r"%(?:slot|stack|fixed-stack)\.\d+", instruction.memory)
    ) and SLOT + slot not in said:
        return f"reaches %stack.{slot}, but its memory operand names another object"
    return None


def _alignment_needed(target: Target, opcode: str, size: int) -> int:
    """Where a target does not say which opcodes may trap, any access of up to a word may."""
    if not target.needs_alignment:
        return min(size, 8)
    return size if size >= 16 and re.match(target.needs_alignment, opcode) else 1
