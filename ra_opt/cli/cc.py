"""`ra-opt cc`: stand in for clang in a build."""

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from ra_ir.errors import InputError
from ra_opt.cc.command import Command, ask_driver
from ra_opt.cli.arguments import Commands, add_allocation, add_choice, settings
from ra_opt.driver.files import require_writable
from ra_opt.options import BASELINES, OPTIMAL, Choice, Options
from ra_reports.render import printable

if TYPE_CHECKING:
    from ra_opt.cc.compiler import Compiler


def add_parsers(commands: Commands) -> None:
    parser = commands.add_parser(
        "cc",
        help="stand in for clang in a build",
        usage="%(prog)s [OPTIONS] -- COMPILER ARG...",
        description='Stand in for clang in a build, as in: make CC="ra-opt cc -- clang-22"',
    )
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMPILER ARG...", help="clang's command")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--collect",
        type=Path,
        metavar="DIR",
        help="use LLVM's allocator, and store each function",
    )
    add(
        "--reuse",
        type=Path,
        metavar="DIR",
        help="take each unchanged function's allocation from a batch",
    )
    add = parser.add_argument
    add("--log", type=Path, metavar="FILE", help="append a line of JSON for each function")
    add("--no-source-lines", action="store_true", help="with --collect, do not compile twice to learn them")
    add("--allocator", default=OPTIMAL, metavar="NAME", help="optimal (the default), irc or linear-scan")
    add("--llvm", metavar="VERSION|PREFIX", help="the compiler's LLVM, if its headers are not beside it")
    add_choice(add)
    add_allocation(parser, jobs="one")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not words:
        raise InputError("name the compiler and its arguments, as in `ra-opt cc -- clang-22 -O2 -c prog.c`")
    options = settings(Options, arguments)
    command = ask_driver(words)
    if any(each.optimises_at_link_time for each in command.steps):
        _tell("note: with -flto, the linker allocates the registers, and ra-opt has no part in that")
    if not command.compilations:
        _pass_through(command)

    from ra_opt.cc.compiler import Compiler, CompilerFailed

    _require_usable(arguments)
    compiler = Compiler(command, arguments.llvm)
    try:
        _compile(compiler, arguments, options)
    except CompilerFailed as failure:
        if status := compiler.run_stock():
            return status
        cause = str(failure).splitlines()[0]
        _tell(f"{', '.join(command.sources)}: warning: all functions left to LLVM: with the plugin, {cause}")
    return 0


def _compile(compiler: "Compiler", arguments: argparse.Namespace, options: Options) -> None:
    if arguments.collect:
        from ra_opt.cc.collecting import collect

        collect(compiler, arguments.collect, not arguments.no_source_lines)
    else:
        from ra_opt.cc.allocating import Settings, allocate

        chosen = Settings(
            allocator=arguments.allocator,
            options=options,
            choice=settings(Choice, arguments),
            jobs=arguments.jobs or 1,
            reuse=arguments.reuse,
            log=arguments.log,
        )
        allocate(compiler, chosen, _tell)


def _require_usable(arguments: argparse.Namespace) -> None:
    from ra_opt.batch.reuse import FOLDER

    if arguments.allocator in BASELINES:
        raise InputError(f"for {arguments.allocator}, run the compiler itself, with -mllvm -regalloc=NAME")
    if arguments.allocator != OPTIMAL:
        from ra_opt.driver.planning import require_known

        require_known([arguments.allocator])
    if arguments.reuse and not any((arguments.reuse / each).is_dir() for each in ("records", FOLDER)):
        raise InputError("it is not the folder of a batch", str(arguments.reuse.absolute()))
    if arguments.log and arguments.collect:
        raise InputError("--collect allocates nothing, so it has nothing for --log")
    if arguments.log:
        require_writable(arguments.log)


def _pass_through(command: Command) -> NoReturn:
    """Become the compiler. Python ignores these signals, which the compiler would inherit."""
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command.words[0], command.words)


def _tell(message: str) -> None:
    print(f"ra-opt: {printable(message)}", file=sys.stderr, flush=True)
