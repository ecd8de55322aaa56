"""How many small, tightly constrained functions are proved in time, and whether brute force agrees."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from statistics import median

from tabulate import tabulate

from ra_ir.cost import Objective, cost
from ra_opt.driver.pipeline import run_locally
from ra_opt.driver.planning import plan
from ra_opt.driver.source import Source
from ra_opt.options import Options
from support.brute_force import TooLarge, split_optimum
from support.cases import tight_case

SECONDS = 5
WANTED = 0.99
"""The share of functions that must be proved optimal or infeasible within `SECONDS`."""
SLOTS = 2
"""What brute force has of an unbounded stack."""


def report_on_tight_functions(seeds, jobs):
    """Allocate each as a user would, and print the counts. Return an exit status."""
    cases, results = [tight_case(seed) for seed in seeds], {}
    for objective in Objective:
        if functions := [prices.function for prices in cases if prices.objective is objective]:
            options = Options(objective=objective, space="split", time_limit=SECONDS)
            planned = plan(Source(None, tuple(functions)), ["optimal"], options)
            results |= {row.function: row for _, (row,) in run_locally(planned, jobs)}
    rows = [results[prices.function.name] for prices in cases]
    proved = {seed: row for seed, row in zip(seeds, rows) if row.status in ("optimal", "infeasible")}
    with ProcessPoolExecutor(jobs) as pool:
        allocations = [row.allocation for row in proved.values()]
        verdicts = dict(zip(proved, pool.map(brute_force_verdict, map(tight_case, proved), allocations)))
    for seed, row in zip(seeds, rows):
        if verdicts.get(seed, "DISAGREES") == "DISAGREES":
            why = verdicts.get(seed, row.reason or "")
            print(f"# seed {seed}: {row.status} at {row.cost}, bound {row.lower_bound}", why)
    counts = Counter(str(row.status) for row in rows) + Counter(
        f"brute force {each}" for each in verdicts.values()
    )
    print(tabulate(sorted(counts.items())))
    seconds = [row.seconds for row in rows]
    print(f"{len(proved)} of {len(rows)} proved: median {median(seconds):.2f} s, worst {max(seconds):.2f} s")
    is_wrong = "DISAGREES" in verdicts.values() or "error" in counts
    return 0 if len(proved) >= WANTED * len(rows) and not is_wrong else 1


def brute_force_verdict(prices, allocation):
    """On an `allocation` that is said to be optimal or, for None, on the claim that there is none."""
    try:
        least, _ = split_optimum(prices, SLOTS) or (None, None)
    except TooLarge:
        return "does not finish"
    claimed = None if allocation is None else cost(prices, allocation)
    if least == claimed:
        return "agrees"
    beyond_it = prices.stack_slots is None and allocation is not None and len(allocation.slots()) > SLOTS
    return "has too few slots" if beyond_it and (least is None or least > claimed) else "DISAGREES"
