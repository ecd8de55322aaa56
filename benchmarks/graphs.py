"""Colour graph files, and print a Markdown row for each as it ends.

The folder holds `dimacs/*.col` and `appel-george/*`, each with an `optima.csv` whose first column is a name
and whose last is the published optimum. The last row is a generated coalescing graph. The exit status is 1 if
a graph gets no checked answer, or if a cost or a bound is on the wrong side of a published optimum.
"""

import argparse
import csv
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import ra_opt

COLUMNS = ["Graph", "Nodes", "Published", "irc", "optimal", "Bound", "Status", "Time (s)"]
REGISTERS = 21
"""As in Appel and George's graphs."""


def published(folder: Path) -> Iterator[tuple[Path, int]]:
    for family, suffix in (("dimacs", ".col"), ("appel-george", "")):
        with (folder / family / "optima.csv").open(encoding="utf-8") as table:
            for name, *_, optimum in list(csv.reader(table))[1:]:
                yield folder / family / f"{name}{suffix}", int(optimum)


def coalescing_graph(nodes: int, seed: int = 0) -> str:
    """Straight-line code with a parallel copy of all that is live between each two instructions.

    Some copies come from older points, as at a loop's head, and some values meet precoloured nodes.
    """
    draw, triples = random.Random(seed), []
    points: list[list[int]] = [[]]
    count = REGISTERS
    while count < nodes:
        kept = [node for node in points[-1] if draw.random() < 0.9][: REGISTERS - 4]
        live = list(range(count, min(count + len(kept) + draw.randint(0, 3), nodes)))
        count += len(live)
        weight = draw.choice((1, 1, 10, 100))
        triples += [(one, other, -1) for one in live for other in live if one < other]
        triples += [(old, new, weight) for old, new in zip(kept, live)]
        if live and (older := draw.choice(points[-8:])) and draw.random() < 0.2:
            triples.append((draw.choice(older), draw.choice(live), weight))
        if live and draw.random() < 0.2:
            triples.append((draw.randrange(REGISTERS), draw.choice(live), draw.choice((-1, weight))))
        points.append(live)
    return f"{nodes} {REGISTERS}\n" + "".join(f"{one} {other} {weight}\n" for one, other, weight in triples)


def measure(path: Path, optimum: int | None, time_limit: float) -> bool:
    """Print the row of one graph. False if it is wrong."""
    form = "dimacs" if path.suffix == ".col" else "appel-george"
    irc, best = ra_opt.compare(path, input_format=form, time_limit=time_limit, z3="off", jobs=1)
    figures = (
        "" if each is None else f"{each:.15g}" for each in (optimum, irc.cost, best.cost, best.lower_bound)
    )
    print_row([path.name, best.instructions, *figures, best.status, f"{best.seconds:.1f}"])
    if best.cost is None or best.lower_bound is None:
        return False
    return optimum is None or best.lower_bound <= optimum <= best.cost


def print_row(cells: list[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of graphs")
    parser.add_argument("--time-limit", type=float, default=10, help="seconds for each graph (default 10)")
    parser.add_argument("--nodes", type=int, default=30_000, help="of the generated graph, or 0 for none")
    options = parser.parse_args()
    try:
        graphs = list(published(options.folder))
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the published optima: {error}")
    print_row([*COLUMNS])
    print_row(["---"] * len(COLUMNS))
    right = [measure(path, optimum, options.time_limit) for path, optimum in graphs]
    if options.nodes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "generated"
            path.write_text(coalescing_graph(options.nodes), encoding="utf-8")
            right.append(measure(path, None, options.time_limit))
    return int(not all(right))


if __name__ == "__main__":
    sys.exit(main())
