"""Allocate the P-256 example with `irc` and `optimal`, and hold its assembly against Python's arithmetic.

It exits with 1 unless every product is right.
"""

import argparse
import random
import runpy
import sys
from itertools import product
from pathlib import Path

from tabulate import tabulate

import ra_opt
from ra_ir.svp64 import isa
from ra_ir.svp64.assembly import overhead, write_assembly
from ra_ir.svp64.elements import BITS, ONES, from_words
from ra_ir.svp64.processor import run_assembly

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "svp64_p256.py"))
P = EXAMPLE["P"]
EXTREMES = (0, 1, 2, ONES, 2**96, 2**224, 2**255, 2**256 - P, P // 2, P - 2**192, P - 2**96, P - 2, P - 1)


def factors(count: int) -> list[tuple[int, int]]:
    """Each pair of extremes, and then pairs that are uniform, or whose words make long carries."""
    draw = random.Random(0)

    def number() -> int:
        words = [draw.choice((0, 1, ONES, ONES, draw.getrandbits(BITS))) for _ in range(4)]
        return draw.choice((from_words(words) % P, draw.randrange(P)))

    return [*product(EXTREMES, repeat=2), *((number(), number()) for _ in range(count))][:count]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1000, help="of factors (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=1, help="workers for the search")
    options = parser.parse_args()
    rows, pairs, failed = [], factors(options.pairs), False
    for machine, allocator in product(isa.MACHINES, ("irc", "optimal")):
        function = EXAMPLE["montgomery_multiply"](machine)
        result = ra_opt.allocate(function, allocator, jobs=options.jobs)
        assert result.allocation, result.reason
        text = write_assembly(function, result.allocation)
        right = sum(run_assembly(text, pair) == [EXAMPLE["expected"](*pair)] for pair in pairs)
        failed |= right != len(pairs)
        figures = result.space, result.status, result.cost, result.copies, round(result.seconds, 2)
        rows.append([machine, allocator, *figures, overhead(function, result.allocation), right])
    columns = ["Machine", "Allocator", "Space", "Status", "Cost", "Copies", "Time (s)", "Not in the cost"]
    print(tabulate(rows, [*columns, f"Right, of {len(pairs):,}"], tablefmt="github"))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
