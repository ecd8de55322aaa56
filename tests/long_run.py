"""The properties of support/properties.py, on many random functions. Each kind of failure is shrunk."""

import argparse
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import repeat

from tabulate import tabulate
from tqdm import tqdm

from ra_ir.formats.stored import Stored
from ra_ir.formats.text import write_text
from ra_opt.driver.workers.collector import collect_seldom
from support.cases import SHAPES, case, usual_depth
from support.properties import Depth, examine
from support.shrink import shrink
from support.tight import report_on_tight_functions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--depth", choices=[each.name.lower() for each in Depth], help="default: a mix")
    parser.add_argument("--shape", choices=SHAPES, default="any", help="what operands the functions have")
    parser.add_argument("--extreme", action="store_true", help="draw frequencies and prices up to the limits")
    parser.add_argument("--tight", action="store_true", help="count the proofs of small, tight functions")
    parser.add_argument("--jobs", type=int, help="default: one for each core")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.functions)
    if args.tight:
        return report_on_tight_functions(seeds, args.jobs)
    depths = [Depth[args.depth.upper()] if args.depth else usual_depth(seed) for seed in seeds]
    tally, failures, seconds = Counter(), Counter(), 0.0
    with ProcessPoolExecutor(args.jobs, initializer=collect_seldom) as pool:
        outcomes = pool.map(run_case, seeds, depths, repeat(args.extreme), repeat(args.shape), chunksize=20)
        for seed, depth, (counts, fault, spent) in zip(
            seeds, depths, tqdm(outcomes, total=len(seeds), disable=None)
        ):
            tally.update(counts)
            seconds += spent
            if fault:
                failures[fault] += 1
                print(f"# seed {seed}, --depth {depth.name.lower()}: {fault}", flush=True)
                if failures[fault] == 1:
                    print(reproducer(case(seed, depth, args.extreme, args.shape), depth, fault), flush=True)
    rows = {name: {"": name} for name, _ in sorted(tally)}
    for (name, outcome), count in tally.items():
        rows[name][outcome] = count
    print(tabulate(rows.values(), headers="keys"))
    print(f"{len(seeds)} functions, {failures.total()} failures, {seconds:.0f} s of CPU")
    return 1 if failures else 0


def run_case(seed, depth, extreme, shape):
    started = time.process_time()
    try:
        counts, fault = examine(case(seed, depth, extreme, shape), depth).tally, None
    except Exception as error:
        counts, fault = {}, kind_of(error)
    return counts, fault, time.process_time() - started


def kind_of(error):
    """Failures of one kind come from the same calls."""
    frames = traceback.extract_tb(error.__traceback__)[2:]
    claim = str(error).partition(":")[0] if isinstance(error, AssertionError) else ""
    return f"{type(error).__name__} in {' > '.join(frame.name for frame in frames)} {claim}".strip()


def reproducer(prices, depth, fault):
    messages = {}

    def fails(function):
        try:
            examine(replace(prices, function=function), depth)
        except Exception as error:
            messages[function] = str(error)
            return kind_of(error) == fault
        return False

    fails(prices.function)
    smallest = shrink(prices.function, fails)
    return f"# --objective {prices.objective}: {messages.get(smallest)}\n{write_text([Stored(smallest)])}"


if __name__ == "__main__":
    sys.exit(main())
