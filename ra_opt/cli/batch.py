"""`ra-opt batch`: many files, with each result stored as it ends, so that a second run goes on from there."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ra_ir.errors import RaError
from ra_opt.cli.arguments import Commands, add_allocators, add_common, settings
from ra_opt.options import Choice, Options, Reading

if TYPE_CHECKING:
    from ra_opt.batch.agenda import Agenda


def add_parsers(commands: Commands) -> None:
    about = "run many files, and resume after any stop"
    parser = commands.add_parser("batch", help=about, description=f"{about.capitalize()}.")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a file or a folder")
    parser.add_argument("--out", required=True, metavar="DIR", help="where results and allocations are kept")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on a Dask cluster, which must be trusted")
    add_allocators(parser)
    add_common(parser)
    parser.set_defaults(run=run, source_lines=True)


def run(arguments: argparse.Namespace) -> int:
    from ra_opt.batch.agenda import Agenda
    from ra_opt.batch.cluster import connect, run_on_cluster
    from ra_opt.batch.store import Store, is_stored_in
    from ra_opt.cli import running
    from ra_opt.driver.inputs import find_files
    from ra_opt.driver.pipeline import run_locally
    from ra_opt.driver.planning import with_baselines
    from ra_reports.tables import format_comparison

    reading, options = settings(Reading, arguments), settings(Options, arguments)
    arguments.allocators = with_baselines(arguments.allocators, reading)
    files = [each for each in find_files(arguments.inputs, reading) if not is_stored_in(arguments.out, each)]
    with ExitStack() as stack:
        client = arguments.scheduler and stack.enter_context(connect(arguments.scheduler))
        store = stack.enter_context(Store.writing(arguments.out))
        agenda = Agenda(store, arguments.allocators, options, settings(Choice, arguments), running.warn)
        all_read = _read(files, arguments, agenda)
        jobs, undone = list(agenda.jobs), {key for keys in agenda.jobs.values() for key in keys}
        repeats = len(undone) - len(jobs)
        running.warn(
            f"{len(jobs)} to do, {len(agenda.keys) - len(undone)} done already"
            + (f", {repeats} the same as another" if repeats else "")
        )
        store.rewrite_rows(leave_out=undone)
        finished = run_on_cluster(jobs, client) if client else run_locally(jobs, arguments.jobs)
        try:
            for job, results in stack.enter_context(closing(running.watched(finished, len(jobs)))):
                agenda.save(job, results)
        finally:
            finished.close()
            stored = [key for key in agenda.keys if key in store.records]
            results = store.results(key for key in stored if store.records[key].is_of_this_version)
            running.print_results(results, arguments, partial(format_comparison, functions=False))
            store.rewrite_rows()
    return max(running.exit_status([each for each in results if each.function]), 0 if all_read else 2)


def _read(files: Sequence[Path], arguments: argparse.Namespace, agenda: "Agenda") -> bool:
    """Whether every file could be read. One that cannot does not stop the rest."""
    from ra_opt.cli import running
    from ra_opt.driver.planning import require_found

    outcomes, sources = dict(running.read_each(files, arguments, agenda.baselines())), {}
    for file in files:
        if isinstance(outcome := outcomes[file], RaError):
            running.warn(str(outcome))
            agenda.add_bad_file(file, outcome)
        else:
            sources[file] = outcome
    require_found(agenda.choice, sources.values())
    agenda.add_sources(sources)
    return len(sources) == len(files)
