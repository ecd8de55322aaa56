"""What the commands share once they run: reading, the progress bar, printing and the exit status."""

import argparse
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from ra_ir.amounts import dump_json
from ra_ir.errors import InputError, RaError
from ra_ir.function import Function
from ra_ir.result import Result, Status
from ra_opt.cli.arguments import settings
from ra_opt.cli.reproducer import save_reproducer
from ra_opt.driver.files import write_whole
from ra_opt.driver.graph_problem import GraphProblem
from ra_opt.driver.inputs import find_files, read_side_by_side, read_source
from ra_opt.driver.job import Job
from ra_opt.driver.pipeline import Finished, run_locally
from ra_opt.driver.planning import require_found
from ra_opt.driver.source import Source
from ra_opt.options import Choice, Reading
from ra_reports.render import Style, printable
from ra_reports.standings import FunctionKey, function_key

Item = TypeVar("Item")
Tables = Callable[[Sequence[Result], Style], str]


def read_inputs(
    paths: Iterable[str], arguments: argparse.Namespace, allocators: Sequence[str]
) -> list[Source]:
    return read_files(find_files(paths, settings(Reading, arguments)), arguments, allocators)


def read_files(
    files: Sequence[Path], arguments: argparse.Namespace, allocators: Sequence[str], here: bool = False
) -> list[Source]:
    """A file that is read `here`, as a lone one always is, keeps its way back to LLVM."""
    reading = settings(Reading, arguments)
    if here or len(files) == 1:
        sources = [read_source(file, reading, allocators) for file in files]
        for source in sources:
            pass_on(source.file, source.warnings)
    else:
        read = {}
        with closing(read_each(files, arguments, allocators)) as outcomes:
            for file, outcome in outcomes:
                if isinstance(outcome, RaError):
                    raise outcome
                read[file] = outcome
        sources = [read[file] for file in files]
    require_found(settings(Choice, arguments), sources)
    contents = (each for source in sources for each in source.contents)
    if reading.registers and not any(isinstance(each, GraphProblem) for each in contents):
        raise InputError("--registers is for graph files; a function's come from its machine")
    return sources


def read_each(
    files: Sequence[Path], arguments: argparse.Namespace, allocators: Sequence[str]
) -> Generator[tuple[Path, Source | RaError], None, None]:
    outcomes = read_side_by_side(files, settings(Reading, arguments), allocators, arguments.jobs)
    with closing(_with_bar(outcomes, len(files), "file")) as shown:
        for file, outcome in shown:
            if isinstance(outcome, Source):
                pass_on(outcome.file, outcome.warnings)
            yield file, outcome


def pass_on(file: str | None, warnings: Iterable[str]) -> None:
    """Print the warnings about one input, keeping the lines of those that quote a tool."""
    for first, *quoted in map(str.splitlines, warnings):
        warn(f"{file}: {first}")
        with _clear_of_the_bar():
            sys.stderr.writelines(f"{printable(line)}\n" for line in quoted)


def watched(finished: Finished, total: int) -> Finished:
    """Show the progress of jobs, and save any case of a bug."""
    with closing(_with_bar(finished, total, "function")) as outcomes:
        for job, results in outcomes:
            if path := save_reproducer(job, results):
                warn(f"found a bug in itself: please report it, with {path}")
            yield job, results


def _with_bar(items: Generator[Item, None, None], total: int, unit: str) -> Generator[Item, None, None]:
    """The bar is for a terminal alone."""
    with closing(items), tqdm(total=total, unit=unit, leave=False, disable=not sys.stderr.isatty()) as bar:
        for item in items:
            yield item
            bar.update()


def in_order(jobs: Sequence[Job], processes: int | None) -> Iterator[tuple[Job, list[Result]]]:
    """Each job's results as soon as those before it are out. After Ctrl-C, whatever else is done."""
    if not jobs:
        warn("the input has no function to work on")
    done: dict[Job, list[Result]] = {}
    waiting = deque(jobs)
    try:
        with closing(watched(run_locally(jobs, processes), len(jobs))) as finished:
            for job, results in finished:
                done[job] = results
                while waiting and waiting[0] in done:
                    yield waiting[0], done[waiting[0]]
                    waiting.popleft()
    except KeyboardInterrupt:
        yield from ((job, done[job]) for job in waiting if job in done)
        raise


def run_and_print(jobs: Sequence[Job], arguments: argparse.Namespace, tables: Tables) -> list[Result]:
    """JSON is printed as it comes, and tables at the end."""
    collected: list[Result] = []
    try:
        for _, results in in_order(jobs, arguments.jobs):
            collected += results
            if arguments.json:
                print_results(results, arguments, tables)
    finally:
        if not arguments.json:
            print_results(collected, arguments, tables)
    return collected


def print_results(results: Sequence[Result], arguments: argparse.Namespace, tables: Tables) -> None:
    if arguments.json:
        print_json(each.to_json() for each in results)
    elif results:
        print(tables(results, Style(arguments.format)), end="")


def print_json(rows: Iterable[Mapping[str, object]]) -> None:
    with _clear_of_the_bar():
        print("".join(dump_json(row) + "\n" for row in rows), end="", flush=True)


def functions_of(sources: Iterable[Source]) -> dict[FunctionKey, Function]:
    return {
        (source.file, each.name): each
        for source in sources
        for each in source.contents
        if isinstance(each, Function)
    }


def write_html(path: str, results: Sequence[Result], functions: Mapping[FunctionKey, Function]) -> None:
    from ra_reports.html import format_html

    write_whole(path, format_html(results, functions))


def exit_status(results: Sequence[Result]) -> int:
    """1 if a check failed or a function has no checked allocation. Each is named on standard error."""
    failed = list(_failures(results))
    for each in failed:
        place = ": ".join(filter(None, (each.file, each.function, each.allocator)))
        warn(f"{place}: {each.status}: {each.reason}")
    return 1 if failed else 0


def _failures(results: Sequence[Result]) -> Iterator[Result]:
    allocated = {function_key(each) for each in results if each.checked}
    for each in results:
        inexpressible = each.is_baseline and each.space is None
        if each.status is Status.ERROR or not (inexpressible or function_key(each) in allocated):
            yield each


def warn(message: str) -> None:
    with _clear_of_the_bar():
        print(f"ra-opt: {printable(message)}", file=sys.stderr)


def _clear_of_the_bar() -> AbstractContextManager[None]:
    return tqdm.external_write_mode() if sys.stderr.isatty() else nullcontext()
