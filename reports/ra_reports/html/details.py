"""The data from which the page draws one function, when it is asked to.

Each function is compressed on its own, so the browser holds thousands and unpacks one. Costs and
frequencies are in thousandths, and are written as text, which the page reads into a `BigInt`. A value goes by
its index in `values`, and a source line by its index in `lines`.
"""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from ra_ir.allocation import Allocation
from ra_ir.analysis.liveness import Liveness
from ra_ir.cost import Charge, Objective, Prices
from ra_ir.function import UNDEFINED, Function, Lane
from ra_ir.machine import STACK, EditKind
from ra_ir.result import Result
from ra_ir.source_map import Positions
from ra_reports.attribution import Item, Webs, instruction_of, itemise
from ra_reports.causes import Part, parts
from ra_reports.html.source_text import SourceText
from ra_reports.occupancy import stays
from ra_reports.standings import Standing

Word = tuple[int | None, str]
"""A value, or None for an undefined lane, and how to write the lanes of it that are meant."""


def pack_details(
    function: Function, results: Mapping[str, Result], standings: Mapping[str, Standing], text: SourceText
) -> str | None:
    """The function and its checked allocations, as JSON in zlib in base 64, or None if it has none."""
    shown = {label: each for label, each in results.items() if each.checked and each.allocation}
    if not shown:
        return None
    details = _Details(function).of(shown, standings, text)
    return base64.b64encode(zlib.compress(json.dumps(details, separators=(",", ":")).encode())).decode()


class _Details:
    def __init__(self, function: Function) -> None:
        self.function, self.webs, self.liveness = function, Webs(function), Liveness(function)
        self.value_of = [number for number, value in enumerate(function.values) for _ in value.lanes]
        self.lines: dict[Positions, int] = {}

    def of(
        self, results: Mapping[str, Result], standings: Mapping[str, Standing], text: SourceText
    ) -> dict[str, Any]:
        function, allocations, items = self.function, {}, {}
        for label, each in results.items():
            assert each.allocation
            prices = Prices(function, each.objective)
            items[label] = itemise(prices, each.allocation)
            allocations[label] = self.allocation(prices, each.allocation, items[label])
        for label, standing in standings.items():
            best = next((other for other, each in results.items() if each is standing.leader), None)
            if best and label in results and standing.cost > standing.best:
                found = parts(
                    Prices(function, standing.result.objective), self.webs, items[label], items[best]
                )
                losses = [self.loss(each) for each in found if each.loss > 0]
                allocations[label] |= {"best": best, "losses": losses}
        return {
            "values": [[f"%{each.name}", self.webs.variable(each)] for each in function.values],
            "blocks": [self.block(number) for number in range(len(function.blocks))],
            "allocations": allocations,
            "lines": [self.describe_line(each, text) for each in self.lines],
        }

    def block(self, number: int) -> dict[str, Any]:
        block = self.function.blocks[number]
        return {
            "name": block.name,
            "frequency": str(block.frequency),
            "parameters": self.words(block.parameters),
            "edges": [[edge.target, self.words(edge.arguments)] for edge in block.edges],
            "instructions": [
                [
                    each.opcode,
                    [[int(operand.is_def), self.words(operand.lanes)] for operand in each.operands],
                    each.attributes,
                    self.line(number, index),
                ]
                for index, each in enumerate(block.instructions)
            ],
        }

    def words(self, lanes: Sequence[Lane]) -> list[Word]:
        """One word for a whole value, or for a run of its lanes."""
        words: list[Word] = []
        for number, group in groupby(lanes, lambda lane: None if lane == UNDEFINED else self.value_of[lane]):
            run = list(group)
            if number is None or len(run) == 1 or run != list(range(run[0], run[-1] + 1)):
                words += ((number, self.function.spell_lane(lane)) for lane in run)
            else:
                value = self.function.values[number]
                part = f"[{run[0] - value.lanes.start}..{run[-1] - value.lanes.start}]"
                words.append((number, f"%{value.name}{'' if len(run) == len(value.lanes) else part}"))
        return words

    def line(self, block: int, index: int | None) -> int | None:
        if (source := self.function.source) is None:
            return None
        is_start = index is None or (block, index) == (0, 0)
        positions = (source.start,) if is_start else source.near(block, index or 0)
        return self.lines.setdefault(positions, len(self.lines))

    def describe_line(self, positions: Positions, text: SourceText) -> dict[str, str | None]:
        source, (own, *callers) = self.function.source, positions
        assert source
        return {
            "place": source.spell(own),
            "caller": source.spell(callers[0]) if callers else None,
            "text": text.line(source.files[own.file], own.line),
        }

    def allocation(self, prices: Prices, allocation: Allocation, items: Sequence[Item]) -> dict[str, Any]:
        function, spell = self.function, self.function.machine.spell
        return {
            "locations": [[list(map(spell, each)) for each in block.operands] for block in allocation.blocks],
            "charges": [
                self.item(each)
                | {
                    "what": each.charge.what,
                    "text": _describe(prices, each.charge),
                    "cost": str(each.charge.cost),
                }
                for each in items
            ],
            "units": [
                [
                    unit,
                    spell((unit,)),
                    unit >= STACK,
                    [[self.value_of[s.lane], function.spell_lane(s.lane), s.start, s.end] for s in group],
                ]
                for unit, group in groupby(stays(self.liveness, allocation), lambda stay: stay.unit)
            ],
        }

    def item(self, item: Item) -> dict[str, Any]:
        charge = item.charge
        return {
            "place": [charge.block, charge.instruction, charge.edge],
            "words": self.words(item.lanes),
            "line": self.line(charge.block, instruction_of(self.function, charge)),
        }

    def loss(self, part: Part) -> dict[str, Any]:
        units = {each.charge.unit for each in part.items} - {each.charge.unit for each in part.best_items}
        return self.item(part.site) | {
            "cause": part.cause,
            "loss": str(part.loss),
            "registers": [
                self.function.machine.spell((unit,)) for unit in sorted(u for u in units if u is not None)
            ],
        }


def _describe(prices: Prices, charge: Charge) -> str:
    spell, edit = prices.function.machine.spell, charge.edit
    if edit is not None and edit.kind is EditKind.SWAP:
        return f"swap {' ↔ '.join(spell((unit,)) for unit in edit.target)}"
    if edit is not None:
        return f"{charge.what} {spell(edit.target)}" + (f" ← {spell(edit.source)}" if edit.source else "")
    if charge.unit is None:
        return charge.what
    return (
        f"{'use' if prices.objective is Objective.REGISTERS else 'save and restore'} {spell((charge.unit,))}"
    )
