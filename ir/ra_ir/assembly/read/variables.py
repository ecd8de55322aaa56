"""Which variables are written where, and how many of their bits are read later.

These settle what `steps` leaves open: which registers are arguments, which uses of the ABI are real, which
writes keep the rest of their register, and which copies can be looked through.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ra_ir.analysis.flow import reverse_postorder
from ra_ir.assembly.dialects.base import Dialect
from ra_ir.assembly.read.dataflow import solve_forward
from ra_ir.assembly.read.steps import Step
from ra_ir.assembly.source.decoding import Need, Role, Variable
from ra_ir.machine import WHOLE, Unit

Demand = dict[Variable, int]
Successors = Sequence[Sequence[int]]


def _solve_backward(
    successors: Successors, blocks: list[list[Step]], run: Callable[[Step, Demand], None]
) -> tuple[list[Demand], list[Demand]]:
    """What is read from the start of each block on, and from its end on."""
    entries: list[Demand] = [{} for _ in blocks]
    exits: list[Demand] = [{} for _ in blocks]
    order, changed = reverse_postorder(successors)[::-1], True
    while changed:
        changed = False
        for block in order:
            demand: Demand = {}
            for each in successors[block]:
                for variable, bits in entries[each].items():
                    _raise(demand, variable, bits)
            exits[block] = dict(demand)
            for step in reversed(blocks[block]):
                run(step, demand)
            changed |= demand != entries[block]
            entries[block] = demand
    return entries, exits


def _raise(demand: Demand, variable: Variable, bits: int) -> None:
    if bits > demand.get(variable, 0):
        demand[variable] = bits


def read_on_entry(successors: Successors, blocks: list[list[Step]], form: str = ".*") -> set[Unit]:
    """The registers whose incoming values some instruction names, whose canonical text has that form."""

    def run(step: Step, demand: Demand) -> None:
        for each in (*step.variables(True), *step.clobbers):
            demand.pop(each, None)
        for role in step.roles if step.decoded and re.fullmatch(form, step.decoded.text) else ():
            if not role.is_def and role.need is not Need.WEAK and not role.tokens:
                demand[role.variables[0]] = 1

    return {each for each in _solve_backward(successors, blocks, run)[0][0] if isinstance(each, int)}


class _Written(NamedTuple):
    bits: dict[Variable, int]
    """The variables that some path has written, with the most bits that it wrote."""
    surely: frozenset[Variable]


def settle_uses(
    dialect: Dialect,
    successors: Successors,
    blocks: list[list[Step]],
    arguments: Collection[Unit],
    widths: Mapping[Unit, int],
) -> None:
    """Drop the ABI's uses of registers that hold nothing, and reject any other use of one that may not."""
    wide = {unit for unit, bits in widths.items() if bits > 64}
    roles = (role for block in blocks for step in block for role in step.roles)
    vectors = {each for role in roles if not wide.isdisjoint(role.starts[:1]) for each in role.variables}

    def run(block: int, state: _Written, settle: bool = False) -> _Written:
        bits, surely = dict(state.bits), set(state.surely)
        for step in blocks[block]:
            defs = [each for each in step.roles if each.is_def]
            if settle:
                step.roles = [
                    each
                    for role in step.roles
                    for each in _settled(dialect, step, role, bits, surely, widths)
                ]
                if step.copy and not defs[0].merges and bits.get(step.copy[1], WHOLE) <= step.copy[2]:
                    step.copy = *step.copy[:2], WHOLE  # What it would zero is zero already.
            for unit in step.clobbers:
                bits.pop(unit, None)
            surely -= step.clobbers
            for unit in step.partial_clobber.units & bits.keys() if step.partial_clobber else ():
                bits[unit] = min(bits[unit], step.partial_clobber.bits if step.partial_clobber else 0)
            if step.is_call:  # It may leave anything above the bits that it preserves.
                bits.update(dict.fromkeys(vectors & bits.keys(), WHOLE))
            for role in defs:
                for each in role.variables:
                    bits[each] = WHOLE if role.merges else role.bits
                surely.update(role.variables)
        return _Written(bits, frozenset(surely))

    def meet(one: _Written, other: _Written) -> _Written:
        bits = dict(one.bits)
        for each in other.bits:
            bits[each] = max(bits.get(each, 0), other.bits[each])
        return _Written(bits, one.surely & other.surely)

    start = _Written(dict.fromkeys(arguments, WHOLE), frozenset(arguments))
    for block, state in sorted(solve_forward(successors, start, run, meet).items()):
        run(block, state, settle=True)


def _settled(
    dialect: Dialect, step: Step, role: Role, bits: Demand, surely: set[Variable], widths: Mapping[Unit, int]
) -> list[Role]:
    first = role.variables[0]
    if role.is_def:
        return [role if not role.merges or first in bits else replace(role, merges=False)]
    if role.need is Need.STRICT:
        for each in (each for each in role.variables if each not in surely):
            if isinstance(each, int):
                cause = f"{dialect.spell(each)}, which a call may have destroyed"
            else:
                cause = f"{each} before it is written" + (", on some path" if each in bits else "")
            raise step.statement.fault(f"{step.statement.quoted()} reads {cause}")
    if role.bits != WHOLE:
        return [role]
    if isinstance(first, str) or first not in bits:
        return []
    # A write zeroes the bits above it, and a result may count on that, up to the narrowest move.
    return [replace(role, bits=min(max(bits[first], 128), widths[first]))]


def settle_defs(successors: Successors, blocks: list[list[Step]]) -> list[Demand]:
    """Tie each def that keeps bits which are read later, and keep each copy that zeroes such bits.

    The result is what is live into each block.
    """

    def run(step: Step, demand: Demand, settle: bool = False) -> None:
        if step.copy:
            target, source, bits = step.copy
            if (wanted := demand.get(target, 0)) <= bits:
                demand.pop(target, None)
                _raise(demand, source, wanted)
                return
            step.copy = None if settle else step.copy
        kept = [(at, demand.pop(role.variables[0], 0)) for at, role in enumerate(step.roles) if role.merges]
        for each in (*step.variables(True), *step.clobbers):
            demand.pop(each, None)
        if settle and step.decoded and step.decoded.text == "vzeroupper" and step.partial_clobber:
            wide = (
                each
                for each, bits in demand.items()
                if bits > 128 and (isinstance(each, str) or each in step.partial_clobber.units)
            )
            if next(wide, None) is not None:
                raise step.statement.refusal(
                    "`vzeroupper` clears the upper part of a register that is read later"
                )
        for role in step.roles:
            for each in () if role.is_def else role.variables:
                _raise(demand, each, role.bits)
        for at, bits in kept:
            if bits > step.roles[at].bits:
                _raise(demand, step.roles[at].variables[0], bits)
                if settle:
                    _tie(step, at, bits)

    entries, exits = _solve_backward(successors, blocks, run)
    for block, demand in zip(blocks, exits):
        for step in reversed(block):
            run(step, demand, settle=True)
    return entries


def _tie(step: Step, at: int, bits: int) -> None:
    result = step.roles[at] = replace(step.roles[at], tied=True)
    use = next((index for index, role in enumerate(step.roles) if is_tie(result, role)), None)
    if use is None:
        step.roles.append(Role(False, result.variables, bits, result.starts, result.tokens, need=Need.WEAK))
    else:
        step.roles[use] = replace(step.roles[use], bits=max(bits, step.roles[use].bits))


def is_word(dialect: Dialect, role: Role) -> bool:
    """Whether it writes 32 bits of a general register, and so zeroes the rest."""
    return role.is_def and role.bits == 32 and role.starts[0] in dialect.banks["gpr"].units


def is_tie(result: Role, use: Role) -> bool:
    return not use.is_def and (use.variables, use.tokens) == (result.variables, result.tokens)
