"""`ra-opt compare`: several allocators on the same functions, each beside the bound of its space."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction

from ra_ir.amounts import to_thousandths
from ra_ir.errors import InputError
from ra_ir.function import Function
from ra_ir.result import Result
from ra_opt.cli.arguments import Commands, add_allocators, add_common, add_html, settings
from ra_opt.driver.files import require_writable
from ra_opt.options import OPTIMAL, Choice, Options, Reading
from ra_reports.render import Style, number


def add_parsers(commands: Commands) -> None:
    about = "how far each allocator is from the optimum"
    parser = commands.add_parser("compare", help=about, description=f"Show {about}.")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a file or a folder")
    add_allocators(parser)
    add_html(parser)
    parser.add_argument("--stats", action="store_true", help="also show the register pressure in each bank")
    parser.add_argument(
        "--fail-above",
        type=float,
        metavar="PERCENT",
        help="exit with 1 if an allocator's gap to the bound, over all functions, is larger",
    )
    add_common(parser)
    parser.set_defaults(run=run, source_lines=True)


def run(arguments: argparse.Namespace) -> int:
    from ra_opt.cli import running
    from ra_opt.driver.planning import plan, with_baselines
    from ra_reports.tables import format_comparison

    options, choice = settings(Options, arguments), settings(Choice, arguments)
    arguments.allocators = with_baselines(arguments.allocators, settings(Reading, arguments))
    allocators, limit = arguments.allocators, arguments.fail_above
    if limit is not None and not limit >= 0:
        raise InputError("--fail-above takes a percentage of 0 or more")
    if limit is not None and OPTIMAL not in allocators:
        allocators = [*allocators, OPTIMAL]
    if arguments.html:
        require_writable(arguments.html)
    sources = running.read_inputs(arguments.inputs, arguments, allocators)
    jobs = [job for source in sources for job in plan(source, allocators, options, choice, both_optima=True)]
    results = running.run_and_print(jobs, arguments, format_comparison)
    functions = running.functions_of(sources)
    if arguments.stats:
        _print_pressure(
            [each for each in functions.values() if choice.takes(each.name, each.size)], arguments
        )
    if arguments.html:
        running.write_html(arguments.html, results, functions)
    breaches = [] if limit is None else list(_breaches(results, limit))
    for breach in breaches:
        running.warn(breach)
    return running.exit_status(results) or int(bool(breaches))


def _print_pressure(functions: Sequence[Function], arguments: argparse.Namespace) -> None:
    from ra_reports.pressure import format_pressure

    style = Style(arguments.format)
    for_programs = arguments.json or style is Style.CSV
    print(f"\n{format_pressure(functions, style)}", end="", file=sys.stderr if for_programs else sys.stdout)


def _breaches(results: Sequence[Result], limit: float) -> Iterator[str]:
    """`optimal` is the yardstick, and is judged only where it runs alone."""
    from ra_reports.standings import Comparison, Total

    comparison = Comparison(results)
    judged = {each.allocator for each in results} - {OPTIMAL} or {OPTIMAL}
    for label, rows in comparison.allocators.items():
        if any(each.allocator in judged and each.checked for each in rows.values()):
            standings = list(comparison.widest(label).values())
            if not standings:
                yield f"{label} has no bound to be held against: try --space split"
                continue
            total = Total.of(standings)
            cost, bound = to_thousandths(total.cost), to_thousandths(total.bound)
            if cost and Decimal(repr(limit)) < Fraction(100 * (cost - bound), cost):
                yield (
                    f"{label} is {total.gap:.2%} from the bound, which is more than {limit:g}%: "
                    f"it costs {number(total.cost)}, and the bound is {number(total.bound)}"
                )
