"""Writes a layout into the arrays of `state`."""

from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from mmap import MAP_PRIVATE, mmap
from typing import Any

import numpy as np

from ra_ir.errors import GaveUp
from ra_ir.function import UNDEFINED
from ra_ir.machine import STACK, EditKind
from ra_ir.masks import units_of
from ra_opt.split.assign.annealing import state as arrays
from ra_opt.split.assign.annealing.layout import Layout
from ra_opt.split.assign.annealing.routes import FARTHEST_DUPLICATE
from ra_opt.split.assign.annealing.state import Array
from ra_opt.split.assign.intervals import Reloads

LOOK_BACK = 4
"""A pin has affinities with the pins before it back to one in a range, but with no more than these."""
PROHIBITIVE = 10_000
"""The price of a reload that a bank lacks, in copies."""


def initial_state(layout: Layout, reloads: Reloads, seed: int) -> Array:
    """An array of one `STATE`, in which only `reloads` are routed. Raises `GaveUp` if that is too small."""
    bank, size = layout.bank, len(layout.bank.units)
    classes = {starts: at for at, starts in enumerate(dict.fromkeys(each.starts for each in layout.operands))}
    allowed = np.array([[starts >> unit & 1 for unit in bank.units] * 2 for starts in classes], bool)
    operands = _table(
        arrays.OPERAND,
        copy=[_price(layout, EditKind.COPY, each.block) for each in layout.operands],
        cell=[each.cell for each in layout.operands],
        width=[len(each.lanes) for each in layout.operands],
        start=[each.start - bank.units.start for each in layout.operands],
        at_border=[each.position < 0 for each in layout.operands],
        cls=[classes[each.starts] for each in layout.operands],
    )
    operands["previous"], operands["lanes"] = (
        operands["start"],
        np.cumsum(operands["width"]) - operands["width"],
    )
    owners, offsets = np.array([pin for net in layout.nets for pin in net.pins]).T
    pins = _table(
        arrays.PIN,
        cell=operands["cell"][owners],
        unit=(operands["start"][owners] + offsets) % size,
        operand=owners,
        net=[number for number, net in enumerate(layout.nets) for _ in net.pins],
        is_def=operands["cell"][owners] % 2,
    )
    lanes = np.full(operands["width"].sum(), -1, np.int64)
    lanes[operands["lanes"][owners] + offsets] = np.arange(len(pins))
    grid, planes = _grid(layout)
    for plane in arrays.BUSY, arrays.FIRM:
        np.bitwise_or.at(grid[plane], (pins["cell"] >> 6, pins["unit"]), np.int64(1) << (pins["cell"] & 63))
    owner = np.zeros((size, layout.cells), np.int32)
    owner[pins["unit"], pins["cell"]] = np.arange(len(pins))
    routes = _table(arrays.ROUTE, hops=_fetches(layout, reloads))
    nets = _nets(layout, planes)
    np.add.at(nets["fetches"], pins["net"], routes["hops"] == arrays.FETCH)
    rules = _by_operand(operands, "rules", arrays.RULE, _rules(layout))
    affinities = _by_operand(operands, "affinities", arrays.AFFINITY, _affinities(layout))
    _link_affinities(pins, offsets, nets, operands, affinities, size)
    linked = pins[(routes["hops"] == arrays.FETCH) & (pins["affinities"][:, 0] >= 0)]
    np.subtract.at(affinities["weight"], linked["affinities"], nets["copy"][linked["net"], None])
    tables = {"pins": pins, "routes": routes, "nets": nets, "operands": operands, "lanes": lanes}
    tables |= {"rules": rules, "affinities": affinities, "allowed": allowed, "grid": grid, "owner": owner}
    tables["source"] = np.full((layout.cells // 2, size), -1)
    # NumPy's own zeros would come in huge pages, most of which would be touched.
    holder = np.frombuffer(mmap(-1, arrays.STATE.itemsize, MAP_PRIVATE), arrays.STATE)
    state = holder[0]
    for name, table in tables.items():
        if any(np.greater(table.shape, state[name].shape)):
            raise GaveUp("the function is too large to be annealed")
        state[name][tuple(map(slice, table.shape))] = table
    state["pin_count"], state["operand_count"] = len(pins), len(operands)
    state["size"], state["wraps"] = size, bank.wraps
    state["random"] = np.random.default_rng(seed).integers(1, 2**63)
    return holder


def _table(dtype: np.dtype[Any], **columns: Any) -> Array:
    table = np.zeros(len(next(iter(columns.values()))), dtype)
    for name, column in columns.items():
        table[name] = column
    return table


def _by_operand(operands: Array, name: str, dtype: np.dtype[Any], rows: dict[int, list[Any]]) -> Array:
    """One table of all `rows`. Each operand is told where its own are."""
    operands[name] = list(pairwise(accumulate((len(rows[each]) for each in range(len(operands))), initial=0)))
    return np.array([row for each in range(len(operands)) for row in rows[each]], dtype)


def _price(layout: Layout, kind: EditKind, block: int) -> float:
    prices = layout.network.prices
    if layout.bank.move(kind) is None:
        return PROHIBITIVE * _price(layout, EditKind.COPY, block)
    return float(max(1, prices.move(kind, layout.bank)) * max(1, prices.block_weight(block)))


def _grid(layout: Layout) -> tuple[Array, dict[int, int]]:
    """The grid with its clobbers, and the plane of those for each count of bits."""
    function, bank = layout.function, layout.bank
    widths = sorted({value.bits for value in function.values if value.bank == bank})
    planes = {bits: arrays.CLOBBERED + number for number, bits in enumerate(widths)}
    cells = np.zeros(
        (arrays.CLOBBERED + max(1, len(widths)), len(bank.units), 64 * (layout.cells // 64 + 1)), bool
    )
    cells[arrays.CLOBBERED :, :, [*layout.first_cell.values(), layout.cells - 2, layout.cells - 1]] = True
    cells[arrays.CLOBBERED :, [not layout.usable >> unit & 1 for unit in bank.units]] = True
    for block in layout.network.order:
        for index, instruction in enumerate(function.blocks[block].instructions):
            for bits, plane in planes.items() if instruction.clobbers or instruction.partial_clobber else ():
                lost = layout.network.mask(instruction.destroys(bits)) & layout.usable
                cells[plane, list(units_of(lost >> bank.units.start)), layout.cell(block, index) + 1] = True
    words = np.packbits(cells, axis=2, bitorder="little").view("<i8")
    return np.ascontiguousarray(words.transpose(0, 2, 1), np.int64), planes


def _nets(layout: Layout, planes: dict[int, int]) -> Array:
    prices, value_of, rows, first = layout.network.prices, layout.function.value_of, [], 0
    rates = {
        block: [_price(layout, kind, block) for kind in (EditKind.COPY, EditKind.RELOAD, EditKind.SPILL)]
        for block in layout.network.order
    }
    for net in layout.nets:
        copy, fetch, spill = rates[net.block]
        if is_constant := net.lane in layout.network.liveness.constants:
            fetch = prices.remat(net.lane) * max(1, prices.block_weight(net.block))
        plane = arrays.CLOBBERED if net.lane == UNDEFINED else planes[value_of[net.lane].bits]
        spill = 0 if is_constant or net.in_slots else spill
        rows.append((copy, fetch, spill, first, first := first + len(net.pins), 0, plane, is_constant))
    return np.array(rows, arrays.NET)


def _fetches(layout: Layout, reloads: Reloads) -> list[int]:
    hops = []
    for net in layout.nets:
        cells = [0, *(layout.operands[number].cell for number, _ in net.pins)]
        origin = layout.first_cell[net.block] + 2
        moments = [origin + 2 * index for index in reloads.get((net.block, net.lane), ())]
        hops += [
            arrays.FETCH
            if not cell % 2 and any(before < each <= cell for each in moments)
            else arrays.UNROUTED
            for before, cell in pairwise(cells)
        ]
    return hops


def _rules(layout: Layout) -> dict[int, list[Any]]:
    number, rows = {each: at for at, each in enumerate(layout.operands)}, defaultdict(list)
    for first, second, kind in layout.rules:
        rows[number[first]].append((number[second], kind))
        rows[number[second]].append((number[first], kind))
    return rows


def _affinities(layout: Layout) -> dict[int, list[Any]]:
    operands, prices, size = layout.operands, layout.network.prices, len(layout.bank.units)
    tied = {second for _, second, kind in layout.rules if kind == arrays.TIED}
    lanes: Counter[tuple[int, int, int]] = Counter()
    for net in layout.nets:
        is_constant = net.lane in layout.network.liveness.constants
        look_back = FARTHEST_DUPLICATE if is_constant else LOOK_BACK
        for at, (second, offset) in enumerate(net.pins):
            for first, other in reversed(net.pins[max(0, at - look_back) : at]):
                if first != second and not (is_constant and operands[first] in tied):
                    lanes[first, second, other - offset] += 1
                    if is_constant or len(operands[first].lanes) > 1:
                        break
    rows = defaultdict(list)
    copy = {block: _price(layout, EditKind.COPY, block) for block in layout.network.order}
    for (first, second, distance), count in lanes.items():
        weight = count * copy[operands[first].block]
        rows[first].append((weight, 0, second, distance % size))
        rows[second].append((weight, 0, first, -distance % size))
    number = {each: at for at, each in enumerate(operands)}
    for leaving, arriving, edge in layout.crossings:
        if leaving.start < STACK:
            price = prices.move(EditKind.COPY, layout.bank) * prices.edge_weight(leaving.block, edge)
            price = max(1, price + prices.jump_cost(leaving.block, edge))
            rows[number[leaving]].append((price, price, number[arriving], 0))
            rows[number[arriving]].append((price, price, number[leaving], 0))
    return rows


def _link_affinities(
    pins: Array, offsets: Array, nets: Array, operands: Array, affinities: Array, size: int
) -> None:
    """Tell each pin of the affinity to which its route belongs."""
    ends = np.repeat(np.arange(len(operands)), np.diff(operands["affinities"])[:, 0])
    keys = zip(ends.tolist(), affinities["other"].tolist(), affinities["distance"].tolist())
    place = {key: number for number, key in enumerate(keys)}
    pins["affinities"] = [(-1, -1)] + [
        (place.get((first, second, distance), -1), place.get((second, first, -distance % size), -1))
        for (first, second), distance in zip(
            pairwise(pins["operand"].tolist()), (-np.diff(offsets) % size).tolist()
        )
    ]
    pins["affinities"][nets["first"][nets["first"] < nets["stop"]]] = -1
    pins["affinities"][nets["is_constant"][pins["net"]]] = -1
