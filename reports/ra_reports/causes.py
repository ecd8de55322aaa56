"""Why one allocation costs more than a better one.

Each charge of either allocation is put under one cause and one web of values. So the differences add up to
the difference in cost, exactly. Some are negative: there the better allocation pays more, to save elsewhere.
A kind of charge that is not named here is a cause of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from ra_ir.amounts import from_thousandths
from ra_ir.cost import Objective, Prices
from ra_ir.function import Function, Lane
from ra_ir.machine import EditKind
from ra_ir.result import Result, ResultCause
from ra_reports.attribution import Item, Webs, instruction_of, itemise
from ra_reports.standings import Comparison


class Cause(StrEnum):
    SAVED_REGISTERS = "saved registers"
    FRAME = "setting up the frame"
    REGISTERS = "registers used"
    NEEDLESS_SPILLS = "values spilled needlessly"
    HOT_SPILLS = "spills placed too hot"
    HOT_RELOADS = "reloads placed too hot"
    COPIES = "copies not coalesced"
    SPILLED_CONSTANTS = "constants not rematerialised"
    HOT_CONSTANTS = "constants made too often"
    JUMPS = "jumps on edges"


PAID_FOR: dict[str, str] = {
    Cause.NEEDLESS_SPILLS: "spilling other values",
    Cause.HOT_SPILLS: "spills",
    Cause.HOT_RELOADS: "reloads",
    Cause.COPIES: "copies",
    Cause.SPILLED_CONSTANTS: "constants",
    Cause.HOT_CONSTANTS: "making constants",
}
"""Words without blame, for a cause under which the better allocation pays more."""

_BY_KIND: dict[str, str] = {
    EditKind.COPY: Cause.COPIES,
    EditKind.SPILL: Cause.HOT_SPILLS,
    EditKind.RELOAD: Cause.HOT_RELOADS,
    EditKind.REMAT: Cause.HOT_CONSTANTS,
    EditKind.SWAP: Cause.COPIES,
    "untied": Cause.COPIES,
    "frame": Cause.FRAME,
    "jump": Cause.JUMPS,
    "register": Cause.SAVED_REGISTERS,
}
_ON_THE_STACK = EditKind.SPILL, EditKind.RELOAD


@dataclass
class Part:
    """What two allocations pay under one cause, for one web or for none. Amounts are in thousandths."""

    cause: str
    items: list[Item] = field(default_factory=list)
    best_items: list[Item] = field(default_factory=list)

    @property
    def cost(self) -> int:
        return sum(each.charge.cost for each in self.items)

    @property
    def best_cost(self) -> int:
        return sum(each.charge.cost for each in self.best_items)

    @property
    def loss(self) -> int:
        return self.cost - self.best_cost

    @property
    def site(self) -> Item:
        """The costliest item in the block where the two differ most, on the side that pays more."""
        more, less = (self.items, self.best_items) if self.loss > 0 else (self.best_items, self.items)
        excess: Counter[int] = Counter()
        for sign, items in (1, more), (-1, less):
            for each in items:
                excess[each.charge.block] += sign * each.charge.cost
        return max(more, key=lambda each: (excess[each.charge.block], each.charge.cost))


def parts(prices: Prices, webs: Webs, items: Sequence[Item], best_items: Sequence[Item]) -> list[Part]:
    """Wherever the two pay differently, the largest loss first."""
    ours, theirs = (list(_with_webs(webs, each)) for each in (items, best_items))
    spilled, best_spilled = (
        {web for each, web in side if each.kind in _ON_THE_STACK} for side in (ours, theirs)
    )

    made: Counter[Lane | None] = Counter()
    for sign, side in (1, ours), (-1, theirs):
        for item, web in side:
            made[web] += sign * item.charge.cost * (item.kind == EditKind.REMAT)

    def cause(item: Item, web: Lane | None) -> str:
        if web is not None and prices.function.value_of[web].remat:
            if web in spilled:
                return Cause.SPILLED_CONSTANTS
            # A copy may stand in for making the constant again. If that costs both the same, it does not.
            return Cause.HOT_CONSTANTS if made[web] or web in best_spilled else Cause.COPIES
        if item.kind in _ON_THE_STACK and not (web in spilled and web in best_spilled):
            return Cause.NEEDLESS_SPILLS
        if item.kind == "register" and prices.objective is Objective.REGISTERS:
            return Cause.REGISTERS
        return _BY_KIND.get(item.kind, item.kind)

    found: dict[tuple[str, Lane | None], Part] = {}
    for side in ours, theirs:
        for item, web in side:
            name = str(cause(item, web))
            part = found.setdefault((name, web), Part(name))
            (part.items if side is ours else part.best_items).append(item)
    return sorted((each for each in found.values() if each.loss), key=lambda each: -each.loss)


def _with_webs(webs: Webs, items: Sequence[Item]) -> Iterator[tuple[Item, Lane | None]]:
    """Each item with the first lane of its web.

    A constant that is stored and never loaded again is on its way to a block parameter that lives on the
    stack, so the store is paid for that parameter.
    """
    function = webs.function
    reloaded = {lane for each in items if each.kind == EditKind.RELOAD for lane in each.lanes}
    on_stack = {webs.of(lane).name for lane in reloaded}
    receivers: dict[Lane, list[tuple[int, Lane]]] = defaultdict(list)
    for number, block in enumerate(function.blocks):
        for edge in block.edges:
            for argument, parameter in zip(edge.arguments, function.blocks[edge.target].parameters):
                if webs.of(parameter).name in on_stack:
                    receivers[argument].append((number, parameter))
    for item in items:
        if item.lanes and item.kind == EditKind.SPILL and function.value_of[lane := item.lanes[0]].remat:
            here = item.charge.block
            takers = [each for each in receivers[lane] if each[0] == here or lane not in reloaded]
            if takers:
                item = item._replace(lanes=(min(takers, key=lambda each: abs(each[0] - here))[1],))
        yield item, webs.of(item.lanes[0]).lanes.start if item.lanes else None


def by_cause(found: Sequence[Part]) -> list[tuple[int, Part]]:
    """Each cause's loss, the largest first, with the part that adds most to it."""
    groups: dict[str, list[Part]] = defaultdict(list)
    for part in found:
        groups[part.cause].append(part)
    losses = ((sum(each.loss for each in group), group) for group in groups.values())
    largest = ((loss, group[0 if loss > 0 else -1]) for loss, group in losses if loss)
    return sorted(largest, key=lambda each: -each[0])


def explained(function: Function, results: Sequence[Result]) -> list[Result]:
    """The results of one function, each with its machine and prices, and with the causes of its loss."""
    facts = {"machine": function.machine.name, "prices": _prices(function)}
    causes: dict[int, list[ResultCause]] = {}
    comparison, webs = Comparison(results), None
    best_items: dict[int, list[Item]] = {}
    for each in (one for label in comparison.allocators for one in comparison.widest(label).values()):
        if each.cost == each.best:
            causes[id(each.result)] = []
        elif each.result.allocation and (best := each.leader.allocation):
            prices, webs = Prices(function, each.result.objective), webs or Webs(function)
            best_items[id(best)] = best_items.get(id(best)) or itemise(prices, best)
            found = parts(prices, webs, itemise(prices, each.result.allocation), best_items[id(best)])
            causes[id(each.result)] = [_row(webs, loss, part) for loss, part in by_cause(found)]
    return [replace(each, **facts, causes=causes.get(id(each))) for each in results]  # type: ignore[arg-type]


def _row(webs: Webs, loss: int, part: Part) -> ResultCause:
    function, site, position = webs.function, part.site, None
    if source := function.source:
        index = instruction_of(function, site.charge)
        position = source.spell(source.start if index is None else source.near(site.charge.block, index)[0])
    return {
        "cause": part.cause,
        "loss": from_thousandths(loss),
        "block": function.blocks[site.charge.block].name,
        "value": webs.spell(function.value_of[site.lanes[0]]) if site.lanes else None,
        "source": position,
    }


def _prices(function: Function) -> dict[str, list[int]]:
    """The machine's prices for each kind of edit, over its banks and widths."""
    machine, found = function.machine, defaultdict[str, set[int]](set)
    for move in (move for bank in machine.banks for move in bank.moves):
        found[str(move.kind)].add(move.price)
    found |= {str(EditKind.REMAT): {machine.remat_price}, "jump": {machine.jump_price}}
    return {kind: sorted(prices) for kind, prices in found.items()}
