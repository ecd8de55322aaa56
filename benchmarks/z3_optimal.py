"""How many optima of small functions z3 confirms, as `--z3 optimal` does for a user."""

import argparse
from collections.abc import Iterator, Sequence

import ra_opt
from benchmarks import records
from benchmarks.toolchain import build_ir
from ra_ir.result import Space
from ra_reports.render import Table


def measure_z3_optimal(arguments: argparse.Namespace) -> bool:
    agreed = True
    for target in arguments.targets:
        modules = (ra_opt.load(build_ir(arguments.out, target, each)) for each in arguments.programs)
        small = [each for module in modules for each in module if each.size <= arguments.max_instructions]
        for space in Space:
            results = ra_opt.compare(
                small,
                ["optimal"],
                space=space,
                z3="optimal",
                time_limit=arguments.time_limit,
                jobs=arguments.jobs,
            )
            agreed &= all(each.checked for each in results)
            record = {
                "target": target,
                "space": space,
                "max_instructions": arguments.max_instructions,
                "time_limit": arguments.time_limit,
                "functions": [[each.function, each.status, each.z3] for each in results],
            }
            records.store(arguments.out, "z3", f"{target}-{space}", record)
    return agreed


def z3_tables(stored: Sequence[records.Record]) -> Iterator[Table]:
    """A function that CP-SAT did not prove counts as not confirmed."""
    rows = []
    for record in stored:
        functions = record["functions"]
        proved = sum(status == "optimal" for _, status, _ in functions)
        confirmed = sum(status == verdict == "optimal" for _, status, verdict in functions)
        settings = (record[key] for key in ("target", "space", "max_instructions", "time_limit"))
        share = f"{confirmed / len(functions):.1%}" if functions else ""
        rows.append([*map(str, (*settings, len(functions), proved, confirmed)), share])
    if rows:
        headers = (
            "target",
            "space",
            "most instructions",
            "seconds",
            "functions",
            "proved",
            "confirmed",
            "share",
        )
        yield Table("Optima that z3 confirms", headers, rows)
