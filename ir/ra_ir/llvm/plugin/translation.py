"""Hands what the plugin has said of a function to the reader that MIR text goes through too."""

import re
from collections.abc import Sequence
from copy import copy
from typing import Any

from ra_ir.allocation import Allocation
from ra_ir.errors import IllegalAllocation, InputError, Unsupported
from ra_ir.llvm.mir.document import MirFunction
from ra_ir.llvm.read.reader import LiftedFunction, read_function
from ra_ir.llvm.readback import read_allocation
from ra_ir.llvm.target.facts import Commute, Fold, Opcode, TargetFacts
from ra_ir.llvm.target.function_facts import EarlyExits, FunctionFacts, own_registers
from ra_ir.llvm.target.specs import SpillOpcodes
from ra_ir.machine import Unit

Json = dict[str, Any]


def lift(name: str, registers: TargetFacts, description: Json) -> LiftedFunction:
    """Raise `Unsupported` for a function that the IR cannot express."""
    listing, facts = description["listing"], copy(registers)
    facts.opcodes, facts.masks = {}, {}
    _learn(facts, listing)
    facts.spills = _spills(facts, description["spills"])
    facts.set_folds(
        Fold(
            source,
            opcode,
            _with_ties(facts.opcodes[source], spilled),
            tuple(operands),
            bits,
            tuple(map(tuple, literals)),
        )
        for source, opcode, spilled, operands, bits, literals in description["folds"]
    )
    facts.set_commutes(
        Commute(source, opcode, tuple(exchanged), tuple(map(tuple, literals)), tuple(map(tuple, changes)))
        for source, opcode, exchanged, literals, changes in description.get("commutes", ())
    )
    # LLVM does not reserve a bank that the subtarget lacks. It only has no class in it.
    absent = (bank.units for bank in facts.machine.banks if bank.spillable and not facts.spills[bank.name])
    own = FunctionFacts(
        *own_registers(
            facts, _bits(facts, description["callee_saved"]), _reserved(facts, listing).union(*absent)
        ),
        description["slot_alignment"],
        class_substitutes={},
        early_exits=_early_exits(facts, description),
        shrink_wraps=description.get("shrink_wraps", True),
        stack_accesses=frozenset(description["stack_accesses"]) if "stack_accesses" in description else None,
    )
    try:
        return read_function(_function(name, listing), facts, own)
    except InputError as error:  # The user wrote none of this text.
        raise Unsupported(error.cause) from None


def read_back(
    lifted: LiftedFunction, listing: Json, checked: bool, provenance: Sequence[tuple[str, bool]]
) -> Allocation:
    """Raise `Unsupported` for what is no allocation of the input, and `IllegalAllocation` for a fault."""
    if listing.get("has_errors"):
        raise Unsupported("LLVM's allocator gave up, as it needs more registers than available")
    facts = lifted.registers.facts
    _learn(facts, listing)
    try:
        allocation = read_allocation(lifted, _function(lifted.function.name, listing), checked, provenance)
    except InputError as error:
        raise Unsupported(error.cause) from None
    if taken := (_reserved(facts, listing) - lifted.registers.unusable) & allocation.registers():
        raise IllegalAllocation(
            f"its slots make LLVM reserve {facts.machine.spell((min(taken),))}, which is in use"
        )
    return allocation


def _function(name: str, listing: Json) -> MirFunction:
    values = listing["sections"] | {"name": name}
    return MirFunction({"body": f"body: |\n{listing['body']}"}, dict.fromkeys((*values, "body"), 0), values)


def _learn(facts: TargetFacts, listing: Json) -> None:
    """Each listing describes the opcodes and masks in it."""
    for name, each in listing["opcodes"].items():
        facts.opcodes[name] = Opcode(tuple(each["classes"]), dict(each["ties"]), frozenset(each["traits"]))
    for name, preserved in listing["masks"].items():
        facts.masks[name] = _bits(facts, preserved)


def _bits(facts: TargetFacts, names: list[str]) -> dict[Unit, int]:
    """The same few lists come with every function."""
    if (key := tuple(names)) not in facts.covered:
        facts.covered[key] = facts.bits_by_unit(["$" + name for name in names])
    return facts.covered[key]


def _reserved(facts: TargetFacts, listing: Json) -> frozenset[Unit]:
    return frozenset(_bits(facts, listing["reserved"]))


def _with_ties(opcode: Opcode, spilled: list[int]) -> tuple[int, ...]:
    return tuple(sorted({*spilled, *(opcode.ties[each] for each in spilled if each in opcode.ties)}))


def _spills(facts: TargetFacts, probed: list[list[Any]]) -> dict[str, tuple[SpillOpcodes, ...]]:
    """Classes of one size may hold types of several, and a narrow type's spill may save no more than that."""
    found: dict[str, list[SpillOpcodes]] = {name: [] for name in facts.spills}
    for name, store, load, size, _ in sorted(probed, key=lambda each: -each[-1]):
        cls = facts.classes[name]
        found[cls.bank.name].append(SpillOpcodes(cls.bits, store, load, width=cls.width, cls=name, size=size))
    return {name: tuple(spills) for name, spills in found.items()}


def _early_exits(facts: TargetFacts, description: Json) -> EarlyExits:
    body = description["listing"]["body"]
    last = max(map(int, re.findall(r"^bb\.(\d+)", body, re.M)))
    lists = re.findall(r"\(landing-pad\).*\n.*\n(.*)", body)
    arriving = {name for each in lists for name in re.findall(r"\$\w+", each)} & facts.registers.keys()
    frame_destroy, mask = description["frame_destroy"], description["landing_pad_mask"]
    return EarlyExits(10 ** len(str(last)), frame_destroy, tuple(sorted(arriving)), mask)
