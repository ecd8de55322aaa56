"""`ra-opt check`: is someone else's allocation legal, what does it cost, and where does it lose?"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ra_ir.amounts import excess
from ra_ir.errors import InputError
from ra_ir.function import Function
from ra_ir.result import Result, Space
from ra_opt.cli.allocate import FOR_THE_REST, write_output
from ra_opt.cli.arguments import Commands, add_common, add_html, settings
from ra_opt.cli.gate import add_fail_above, gated_status, require_percentage
from ra_opt.driver.files import require_writable
from ra_opt.options import OPTIMAL, Choice, Options, Reading
from ra_reports.render import Style, Table, number, render

if TYPE_CHECKING:
    from ra_opt.driver.outputs import Output
    from ra_opt.driver.source import Content, Source

Judged = tuple["Content", list[Result]]
"""A function, with a result for each allocation that was given and for the search, if there was one."""

WORST = 5
"""How many functions of each allocator the tables of losses show, and how many blocks and values of each."""


def add_parsers(commands: Commands) -> None:
    about = "judge anyone's allocation: is it legal, what does it cost, how far is it from optimal"
    parser = commands.add_parser("check", help=about, description=f"{about.capitalize()}.")
    add = parser.add_argument
    add("input", metavar="INPUT", help="the functions before allocation: a file or a folder")
    add(
        "allocated",
        nargs="+",
        metavar="[NAME=]ALLOCATED",
        help="the same after it, for each allocator: a .ra, .json, .mir or .s file, or a folder of them",
    )
    add("-o", "--output", metavar="BEST", help="write the best allocation; for a folder, into a folder")
    add("--batch", metavar="DIR", help="keep the results in this batch folder, and reuse its searches")
    add_html(parser)
    add_fail_above(parser)
    add_common(parser)
    parser.set_defaults(run=run, source_lines=True)


def run(arguments: argparse.Namespace) -> int:
    from ra_opt.cli import running
    from ra_opt.driver.pairing import name_allocators

    options = settings(Options, arguments)
    options = replace(options, space=options.space or Space.SPLIT)
    require_percentage(arguments.fail_above)
    if arguments.html:
        require_writable(arguments.html)
    allocators = name_allocators(arguments.allocated, always=bool(arguments.batch))
    sources, outputs = _read(arguments, allocators)
    judge = _judge_in_batch if arguments.batch else _judge
    judged: list[Judged] = []
    try:
        for each in judge(sources, list(allocators), options, arguments):
            judged.append(each)
            if arguments.json:
                running.print_json(_json_rows(*each))
    finally:
        if judged and not arguments.json:
            _print_tables(judged, Style(arguments.format), len(allocators) > 1, len(sources) > 1)
    results = [row for _, rows in judged for row in rows]
    if arguments.html:
        running.write_html(arguments.html, results, running.functions_of(sources))
    unwritten = [_write_best(each, list(allocators), judged, options, arguments) for each in outputs]
    return max([gated_status(results, arguments.fail_above), *unwritten])


def _read(
    arguments: argparse.Namespace, allocators: Mapping[str, Path]
) -> tuple[list["Source"], list["Output"]]:
    """The inputs, with the allocations that are to be judged, and where the best of each is to go."""
    from ra_opt.batch.store import is_stored_in
    from ra_opt.cli import running
    from ra_opt.driver.allocated import with_allocations
    from ra_opt.driver.inputs import find_files
    from ra_opt.driver.outputs import Output
    from ra_opt.driver.pairing import counterpart, place_in

    root, best = Path(arguments.input), arguments.output and Path(arguments.output)
    files = find_files([root], settings(Reading, arguments))
    if root.is_dir():
        others = [each.resolve() for each in (*allocators.values(), *([best] if best else []))]
        inner = [each for each in others if root.resolve() in each.parents]
        files = [file for file in files if not any(map(file.resolve().is_relative_to, inner))]
        files = [file for file in files if not (arguments.batch and is_stored_in(arguments.batch, file))]
        if not files:
            raise InputError("no input files in this folder", str(root))
    pairs = [{name: counterpart(root, file, path) for name, path in allocators.items()} for file in files]
    for name, path in allocators.items():
        if not any(each[name].exists() for each in pairs):
            raise InputError(f"it has no allocation of {root}, such as {pairs[0][name]}", str(path))
    targets = [best] if best else []
    if best and root.is_dir():
        suffixes = (next((one.suffix for one in each.values() if one.exists()), ".ra") for each in pairs)
        targets = [best / place_in(root, file).with_suffix(suffix) for file, suffix in zip(files, suffixes)]
    named = [*targets, *(path for each in pairs for path in each.values())]
    if clash := next((each for each in targets if each.exists() and any(map(each.samefile, files))), None):
        raise InputError("it is an input, which -o would overwrite", str(clash))
    suffixes_used = {each.suffix.lower() for each in named}
    arguments.through_mir |= ".mir" in suffixes_used
    here = not suffixes_used.isdisjoint((".mir", ".s"))
    read = running.read_files(files, arguments, [OPTIMAL], here)
    sources = [with_allocations(source, each) for source, each in zip(read, pairs)]
    for target in targets if root.is_dir() else ():
        target.parent.mkdir(parents=True, exist_ok=True)
    return sources, [Output(source, str(target)) for source, target in zip(sources, targets)]


def _judge(
    sources: Sequence["Source"], names: list[str], options: Options, arguments: argparse.Namespace
) -> Iterator[Judged]:
    """Unless its result is to be written, a search runs only beside a legal allocation."""
    from ra_opt.cli import running
    from ra_opt.driver.planning import plan

    contents = {}
    for source in sources:
        by_name = {each.name: each for each in source.contents}
        for job in plan(source, [*names, OPTIMAL], options, settings(Choice, arguments)):
            given = (source.baselines[name, job.problem.name].solution for name in names)
            if not arguments.output and all(isinstance(each, str) for each in given):
                job = replace(job, allocators=job.allocators[:-1])
            contents[job] = by_name[job.problem.name]
    for job, results in running.in_order(list(contents), arguments.jobs):
        yield contents[job], results


def _judge_in_batch(
    sources: Sequence["Source"], names: list[str], options: Options, arguments: argparse.Namespace
) -> Iterator[Judged]:
    """Only what the folder lacks is done. The rows of other allocators stay there, and are not shown."""
    from ra_opt.batch.agenda import Agenda
    from ra_opt.batch.store import Store
    from ra_opt.cli import running
    from ra_opt.driver.job import name_of
    from ra_opt.driver.pipeline import run_locally

    with Store.writing(arguments.batch) as store:
        agenda = Agenda(store, [*names, OPTIMAL], options, settings(Choice, arguments), running.warn)
        agenda.add_sources({Path(source.file or ""): source for source in sources})
        jobs = list(agenda.jobs)
        searches = sum(len(agenda.jobs[job]) for job in jobs if OPTIMAL in map(name_of, job.allocators))
        running.warn(f"functions to search: {searches} of {len(agenda.keys)}")
        try:
            with closing(running.watched(run_locally(jobs, arguments.jobs), len(jobs))) as finished:
                for job, results in finished:
                    agenda.save(job, results)
        finally:
            store.rewrite_rows()
        yield from map(agenda.asked_for, agenda.keys)


def _write_best(
    output: "Output",
    names: list[str],
    judged: Sequence[Judged],
    options: Options,
    arguments: argparse.Namespace,
) -> int:
    """A function that was not chosen gets the best of the given allocations and a fast allocator's."""
    from ra_ir.check.checker import check
    from ra_opt.cli import running
    from ra_opt.driver.planning import plan
    from ra_opt.driver.review import cheapest

    source = output.source
    rows = {content.name: each for content, each in judged if each[0].file == source.file}
    rest = [job for job in plan(source, [*names, FOR_THE_REST], options) if job.problem.name not in rows]
    for job, results in running.in_order(rest, arguments.jobs) if rest else ():
        rows[job.problem.name] = results
    best = [cheapest(rows[each.name]) or rows[each.name][-1] for each in source.contents]
    for function, row in zip(source.contents, best):
        if isinstance(function, Function) and row.allocation:
            check(function, row.allocation)  # It may come straight from a batch's folder.
    return write_output(output, best, fallback=None, can_fall_back=False)


def _json_rows(content: "Content", results: Sequence[Result]) -> Iterator[dict[str, object]]:
    from ra_opt.driver.review import review

    search = next((each for each in results if each.allocator == OPTIMAL), None)
    for result in (each for each in results if each is not search):
        verdict = review(content, result, results)
        yield result.to_json() | {
            "start": search and search.start,
            "stopped": search and search.stopped,
            "best_cost": verdict.best and verdict.best.cost,
            "blocks": list(map(asdict, verdict.blocks)),
            "values": list(map(asdict, verdict.values)),
        }


def _print_tables(
    judged: Sequence[Judged], style: Style, several_allocators: bool, several_files: bool
) -> None:
    from ra_reports.tables import format_comparison, format_results

    results = [row for _, rows in judged for row in rows]
    parts = [format_comparison(results, style, functions=several_files)]
    if style is not Style.CSV:
        parts += [] if several_files else [format_results(results, style)]
        parts.append(render(_loss_tables(judged, several_allocators), style))
    print("\n".join(filter(None, parts)), end="")


def _loss_tables(judged: Sequence[Judged], several_allocators: bool) -> list[Table]:
    from ra_opt.driver.losses import abridged
    from ra_opt.driver.review import review
    from ra_reports.standings import Comparison, function_key
    from ra_reports.tables import function_names, worst_standings

    comparison = Comparison(row for _, rows in judged for row in rows)
    names, by_key = function_names(comparison), {function_key(each[1][0]): each for each in judged}
    rows: dict[str, list[list[str]]] = {"block": [], "value": []}
    for label in comparison.allocators:
        for standing in worst_standings(comparison, label)[:WORST]:
            content, results = by_key[key := function_key(standing.result)]
            verdict, who = review(content, standing.result, results), [label] * several_allocators
            for what, losses in ("block", verdict.blocks), ("value", verdict.values):
                for loss in abridged(losses, WORST):
                    amounts = loss.cost, loss.best_cost, excess(loss.cost, loss.best_cost)
                    rows[what].append([*who, names[key], loss.name, *map(number, amounts)])
    first = ["allocator"] * several_allocators + ["function"]
    return [
        Table(
            f"Where it loses, by {what}",
            (*first, what, "pays", "best pays", "loses"),
            found,
            align="l" * (len(first) + 1),
        )
        for what, found in rows.items()
    ]
