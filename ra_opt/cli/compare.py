"""`ra-opt compare`: several allocators on the same functions, each beside the bound of its space."""

import argparse
import sys
from collections.abc import Sequence

from ra_ir.function import Function
from ra_opt.cli.arguments import Commands, add_allocators, add_common, add_html, settings
from ra_opt.cli.gate import add_fail_above, gated_status, require_percentage
from ra_opt.driver.files import require_writable
from ra_opt.options import OPTIMAL, Choice, Options, Reading
from ra_reports.render import Style


def add_parsers(commands: Commands) -> None:
    about = "how far each allocator is from the optimum"
    parser = commands.add_parser("compare", help=about, description=f"Show {about}.")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a file or a folder")
    add_allocators(parser)
    add_html(parser)
    parser.add_argument("--stats", action="store_true", help="also show the register pressure in each bank")
    add_fail_above(parser)
    add_common(parser)
    parser.set_defaults(run=run, source_lines=True)


def run(arguments: argparse.Namespace) -> int:
    from ra_opt.cli import running
    from ra_opt.driver.planning import plan, with_baselines
    from ra_reports.tables import format_comparison

    options, choice = settings(Options, arguments), settings(Choice, arguments)
    arguments.allocators = with_baselines(arguments.allocators, settings(Reading, arguments))
    allocators, limit = arguments.allocators, arguments.fail_above
    require_percentage(limit)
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
    return gated_status(results, limit)


def _print_pressure(functions: Sequence[Function], arguments: argparse.Namespace) -> None:
    from ra_reports.pressure import format_pressure

    style = Style(arguments.format)
    for_programs = arguments.json or style is Style.CSV
    print(f"\n{format_pressure(functions, style)}", end="", file=sys.stderr if for_programs else sys.stdout)
