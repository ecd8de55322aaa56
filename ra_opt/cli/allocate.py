"""`ra-opt allocate`: one allocator on each function, and the allocated program if it is wanted."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ra_ir.amounts import excess
from ra_ir.errors import InputError
from ra_ir.result import Result, Status
from ra_opt.cli.arguments import ALLOCATOR_NAMES, Commands, add_common, settings
from ra_opt.options import BASELINES, OPTIMAL, REGALLOC2, Choice, Options
from ra_reports.render import number

if TYPE_CHECKING:
    from ra_opt.driver.job import Job
    from ra_opt.driver.outputs import Output
    from ra_opt.driver.tracing import Tracer

FOR_THE_REST = "irc"
"""An output holds every function, so those that were not chosen get a fast allocator."""


def add_parsers(commands: Commands) -> None:
    about = "allocate registers, and write the result"
    parser = commands.add_parser("allocate", help=about, description=f"{about.capitalize()}.")
    add = parser.add_argument
    add("input", metavar="INPUT", help="a file or, without -o, a folder")
    add("-o", "--output", help="a .ra, .json, .mir, .s or .o file")
    add("--allocator", default=OPTIMAL, metavar="NAME", help=f"{ALLOCATOR_NAMES} (default: {OPTIMAL})")
    add("--fallback", choices=["llvm"], help="with -o, leave unsupported functions to LLVM")
    add("--trace", action="store_true", help="print each step of irc to standard error")
    add("--dot", type=Path, metavar="DIR", help="draw the graph at each step of irc, as DOT files")
    add_common(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ra_opt.cli import running
    from ra_opt.driver.planning import plan, require_known, why_absent
    from ra_reports.tables import format_results

    options, choice = settings(Options, arguments), settings(Choice, arguments)
    require_known([arguments.allocator])
    # Reading for `optimal` brings greedy's allocations, against which every output is held.
    allocators = [arguments.allocator, OPTIMAL] if arguments.output else [arguments.allocator]
    arguments.through_mir |= Path(arguments.output or "").suffix.lower() == ".mir"
    sources = running.read_inputs([arguments.input], arguments, allocators)
    if arguments.output and len(sources) > 1:
        raise InputError(f"-o takes one input file, and this folder has {len(sources)}", arguments.input)
    for source in sources if arguments.allocator in (*BASELINES, REGALLOC2) else ():
        if source.contents and arguments.allocator not in {name for name, _ in source.baselines}:
            raise InputError(why_absent(arguments.allocator), arguments.input)
    jobs = [job for source in sources for job in plan(source, [arguments.allocator], options, choice)]
    if arguments.trace or arguments.dot:
        tracer = _tracer(arguments)
        jobs, arguments.jobs = [replace(job, tracer=tracer) for job in jobs], 1
    if arguments.output is None:
        return running.exit_status(running.run_and_print(jobs, arguments, format_results))

    from ra_opt.driver.outputs import Output

    output = Output(sources[0], arguments.output)
    chosen = {job.problem.name: job for job in jobs}
    jobs = [chosen.get(job.problem.name, job) for job in plan(sources[0], [FOR_THE_REST], options)]
    results = running.run_and_print(jobs, arguments, format_results)
    status = write_output(output, results, arguments.fallback)
    if status == 0:
        _warn_of_losses(output.path, jobs, results)
    return status


def _tracer(arguments: argparse.Namespace) -> "Tracer":
    from ra_heuristic import ALLOCATORS
    from ra_opt.driver.tracing import Tracer

    if arguments.allocator not in ALLOCATORS or not ALLOCATORS[arguments.allocator].traces:
        raise InputError(f"{arguments.allocator} has no steps to show: add --allocator irc")
    if arguments.dot:
        arguments.dot.mkdir(parents=True, exist_ok=True)
    return Tracer(arguments.trace, arguments.dot)


def _warn_of_losses(path: str, jobs: "Sequence[Job]", results: Sequence[Result]) -> None:
    from ra_opt.cli.running import warn
    from ra_opt.driver.review import greedy_cost

    losses = [
        (excess(row.cost, theirs), row, theirs)
        for job, row in zip(jobs, results, strict=True)
        if row.cost is not None and (theirs := greedy_cost(job, below=row.cost)) is not None
    ]
    if losses:
        _, worst, theirs = max(losses, key=lambda each: each[0])
        is_llvm = not any(job.greedy and job.greedy.name == REGALLOC2 for job in jobs)
        rival = "LLVM's greedy allocator" if is_llvm else REGALLOC2
        warn(
            f"in {path}, {len(losses)} of {len(results)} functions cost more than with {rival}; "
            f"most of all {worst.function}, at {number(worst.cost)} against {number(theirs)}"
        )


def write_output(
    output: "Output", results: list[Result], fallback: str | None, can_fall_back: bool = True
) -> int:
    from ra_opt.cli.running import exit_status, pass_on, warn

    unsupported = [each for each in results if each.status is Status.UNSUPPORTED and output.through_llvm]
    if fallback and unsupported:
        names = ", ".join(each.function for each in unsupported)
        warn(f"{len(unsupported)} of {len(results)} functions left to LLVM: {names}")
        results = [each for each in results if each not in unsupported]
    if exit_status(results):
        hint = (
            "; --fallback llvm leaves unsupported functions to LLVM"
            if unsupported and can_fall_back and not fallback
            else ""
        )
        warn(f"{output.path} was not written{hint}")
        return 1
    output.write(results)
    for note in output.notes:
        warn(note)
    if module := output.source.module:
        pass_on(module.file, module.warnings[len(output.source.warnings) :])
    return 0
