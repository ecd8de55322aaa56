"""Folds a reload or a spill into its instruction, where the stack operand costs no more than the edit."""

from collections import defaultdict
from dataclasses import replace

from ra_ir.allocation import Allocation, Edit
from ra_ir.check.rules import operand_faults
from ra_ir.cost import Prices
from ra_ir.function import Instruction
from ra_ir.machine import STACK, EditKind, Unit
from ra_opt.tie_breaking.webs import Step, Web, Webs


def fold(prices: Prices, allocation: Allocation) -> Allocation:
    """Put each web that lies in one block, and whose edits all reach one slot, in that slot."""
    function = prices.function
    operands = (each for block in function.blocks for one in block.instructions for each in one.operands)
    if not allocation.slots() or all(each.stack_price is None for each in operands):
        return allocation
    webs = Webs(function, allocation)
    unit, crossing = list(webs.unit), webs.crossing()
    for segment in webs.segments[: len(function.blocks)]:
        steps, positions = [replace(each) for each in segment.steps], defaultdict(list)
        for position, step in enumerate(steps):
            for web in set(webs.of(step)) - crossing:
                positions[web].append(position)
        for web, named in positions.items():
            span = steps[named[0] : named[-1] + 1]
            if web is not None and not webs.is_pinned(web) and (slot := _slot_for(prices, webs, web, span)):
                unit[web] = slot
                for step in span:
                    step.locations = _with_slot(webs, step, web, slot)
    return webs.renamed(unit)


def _slot_for(prices: Prices, webs: Webs, web: Web, span: list[Step]) -> Unit | None:
    """`span` runs from the first step that names the web to the last."""
    own = [step for step in span if web in webs.of(step)]
    edits = [step.what for step in own if isinstance(step.what, Edit)]
    slots = {max(edit.target + edit.source) for edit in edits}
    if len(slots) != 1 or (slot := slots.pop()) < STACK or len(edits) == len(own):
        return None
    if any(edit.kind in (EditKind.COPY, EditKind.REMAT) for edit in edits):
        return None
    if any(slot in each for step in span if web not in webs.of(step) for each in step.locations):
        return None
    is_stored, saved = True, sum(map(prices.edit, edits))
    for step in own:
        if isinstance(instruction := step.what, Instruction):
            old, new = tuple(step.locations), _with_slot(webs, step, web, slot)
            if any(slot in each for each in old) or any(operand_faults(prices.function, instruction, new)):
                return None
            saved += sum(price for _, price in prices.operands(instruction, old))
            saved -= sum(price for _, price in prices.operands(instruction, new))
            is_stored &= not any(webs.web_of[each] == web for _, each in step.writes)
        elif step.locations[0] == (slot,):
            is_stored = True
    return slot if is_stored and saved >= 0 else None


def _with_slot(webs: Webs, step: Step, web: Web, slot: Unit) -> tuple[tuple[Unit, ...], ...]:
    return tuple((slot,) if each == web else old for each, old in zip(webs.of(step), step.locations))
