"""`ra-opt report`: the tables, or the HTML page, of a batch, finished or not."""

import argparse
from dataclasses import replace
from functools import partial

from ra_ir.errors import InputError
from ra_opt.cli.arguments import Commands, add_html, add_printing
from ra_opt.driver.files import require_writable


def add_parsers(commands: Commands) -> None:
    about = "show the results of a batch"
    parser = commands.add_parser("report", help=about, description=f"{about.capitalize()}.")
    parser.add_argument("folder", metavar="DIR", help="the --out of a batch")
    parser.add_argument("--all", action="store_true", help="follow the summary with a line for each function")
    add_html(parser)
    add_printing(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ra_opt.batch.store import Store
    from ra_opt.cli import running
    from ra_reports.causes import explained
    from ra_reports.standings import function_key
    from ra_reports.tables import format_comparison

    if arguments.html:
        require_writable(arguments.html)
    store = Store(arguments.folder)
    if not store.records:
        raise InputError("this batch has no results yet", arguments.folder)
    keys = sorted(store.records)
    results, functions = store.results(keys), {}
    places = iter(range(len(results)))
    for key in keys:
        own = [next(places) for _ in store.records[key].results]
        # Earlier versions stored no causes. JSON gives each row as it was stored.
        is_unexplained = results[own[0]].machine is None and not arguments.json
        if arguments.html or is_unexplained:
            function, rows = store.load(key)
            for place, row in zip(own, explained(function, rows) if function and is_unexplained else rows):
                results[place] = replace(row, file=results[place].file)
            if function and arguments.html:
                functions[function_key(results[own[0]])] = function
    if old := sum(not each.is_of_this_version for each in store.records.values()):
        running.warn(
            f"another version of ra-opt or of a solver made the results of {old} of {len(keys)} functions, "
            "so their bounds are not vouched for: run the batch again to prove them"
        )
    running.print_results(results, arguments, partial(format_comparison, functions=arguments.all))
    if arguments.html:
        running.write_html(arguments.html, results, functions)
    return running.exit_status(results)
