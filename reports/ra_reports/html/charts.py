"""The charts of the summary, as inline SVG. The style sheet colours them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from html import escape
from math import ceil, floor, log10

from ra_ir.result import Result, Status
from ra_reports.render import percent
from ra_reports.standings import Comparison, Standing
from ra_reports.summary import headlines

GAP_LIMITS = (0, 0.01, 0.05, 0.1, 0.25, 0.5, 1)
SIZE_LIMITS = (25, 50, 100, 200, 500, 1000)
SHORTEST_TIME = 0.001
WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 420, 190, 44, 18, 150
"""Of each chart, in pixels: its size, and the edges of its plot."""


def gap_charts(comparison: Comparison) -> str:
    found = headlines(comparison)
    return "".join(
        _gap_chart(f"{each.label} against the {each.space} bound", each.standings) for each in found
    )


def proof_charts(comparison: Comparison) -> str:
    """For each allocator that searches for a bound, the share of its functions that it proves."""
    charts: list[str] = []
    for label, by_function in comparison.allocators.items():
        results = list(by_function.values())
        if results[0].allocator == "optimal":
            charts += _size_chart(label, results), _time_chart(label, results)
    return "".join(charts)


def _gap_chart(title: str, standings: Sequence[Standing]) -> str:
    counts = Counter((bisect_left(GAP_LIMITS, each.gap), each.proved) for each in standings)
    bars = []
    for index, limit in enumerate(GAP_LIMITS):
        proved, unproved = counts[index, True], counts[index, False]
        parts = proved / len(standings), unproved / len(standings)
        bars.append((f"≤{limit:.0%}" if limit else "0", str(proved + unproved), *parts))
    return _figure(title, "gap", _bars(bars))


def _size_chart(label: str, results: Sequence[Result]) -> str:
    sizes = Counter(bisect_left(SIZE_LIMITS, each.instructions) for each in results)
    proved = Counter(bisect_left(SIZE_LIMITS, e.instructions) for e in results if e.status is Status.OPTIMAL)
    names = [*(f"≤{limit}" for limit in SIZE_LIMITS), f">{SIZE_LIMITS[-1]}"]
    bars = [
        (
            name,
            f"{proved[index]}/{sizes[index]}" if sizes[index] else "",
            proved[index] / (sizes[index] or 1),
            0.0,
        )
        for index, name in enumerate(names)
    ]
    return _figure(f"{label}: share proved, by size", "instructions", _bars(bars))


def _time_chart(label: str, results: Sequence[Result]) -> str:
    times = [log10(max(each.seconds, SHORTEST_TIME)) for each in results]
    first, last = floor(min(times)), ceil(max(times) + 0.01)

    def x(time: float) -> float:
        return LEFT + (WIDTH - LEFT - 16) * (time - first) / (last - first)

    proofs = sorted(time for time, each in zip(times, results) if each.status is Status.OPTIMAL)
    heights = {round(x(time)): _y(done / len(results)) for done, time in enumerate(proofs, 1)}
    steps = "".join(f"H{at}V{height:.1f}" for at, height in heights.items())
    ticks = "".join(_text(x(power), BOTTOM + 15, f"{10.0**power:g}") for power in range(first, last + 1))
    line = f'<path class="line" d="M{LEFT},{BOTTOM}{steps}H{x(last):.0f}"/>'
    end = _text(x(last), _y(len(proofs) / len(results)) - 5, percent(len(proofs) / len(results)), "end")
    return _figure(f"{label}: share proved, by time", "seconds", ticks + line + end)


def _bars(bars: Sequence[tuple[str, str, float, float]]) -> str:
    """Each bar has a name, a note, and the heights of its solid and its pale part."""
    step, shapes = (WIDTH - LEFT) / len(bars), []
    for index, (name, note, solid, pale) in enumerate(bars):
        left = LEFT + step * index
        for kind, low, high in ("proved", 0, solid), ("unproved", solid, solid + pale):
            shapes.append(
                f'<rect class="{kind}" x="{left + 6:.1f}" width="{step - 12:.1f}" '
                f'y="{_y(high):.1f}" height="{_y(low) - _y(high):.1f}"/>'
            )
        shapes += (
            _text(left + step / 2, _y(solid + pale) - 4, note),
            _text(left + step / 2, BOTTOM + 15, name),
        )
    return "".join(shapes)


def _figure(title: str, axis: str, plot: str) -> str:
    frame = _text((LEFT + WIDTH) / 2, HEIGHT - 6, axis)
    for level in 0, 0.5, 1:
        frame += f'<path class="grid" d="M{LEFT},{_y(level)}H{WIDTH}"/>'
        frame += _text(LEFT - 6, _y(level) + 4, f"{level:.0%}", "end")
    return (
        f"<figure><figcaption>{escape(title)}</figcaption>"
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}">{frame}{plot}</svg></figure>'
    )


def _y(fraction: float) -> float:
    return BOTTOM - fraction * (BOTTOM - TOP)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
