"""The options that several commands share."""

import argparse
import re
import shlex
from collections.abc import Callable
from dataclasses import fields
from enum import StrEnum
from typing import TypeAlias, TypeVar

from ra_ir.cost import Objective
from ra_ir.result import Space
from ra_opt.options import SUFFIXES, Choice, Model, Options, Reading, Z3Check
from ra_reports.render import Style

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Settings = TypeVar("Settings", Options, Reading, Choice)

ALLOCATOR_NAMES = (
    "optimal, irc or a variant of it, linear-scan, llvm-greedy, llvm-basic, llvm-pbqp, regalloc2"
)


def settings(kind: type[Settings], arguments: argparse.Namespace) -> Settings:
    """Each field of these classes is an option of the same name, and holds that option's default."""
    given = {each.name: getattr(arguments, each.name, None) for each in fields(kind)}
    return kind(**{name: value for name, value in given.items() if value is not None})


def add_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("input").add_argument
    add("--input-format", choices=SUFFIXES, help="by default, the suffix tells")
    add_choice(add)
    add("--machine", metavar="NAME|FILE", help="for .ra, .json and regalloc2's log, the machine")
    add("--stack-slots", type=int, metavar="N", help="the size of the stack, in place of the machine's")
    add("--registers", type=int, metavar="K", help="for a graph file, how many registers there are")
    add_compiling(add)
    add("--through-mir", action="store_true", help="go through LLVM 19's MIR text, not through the plugin")
    add_allocation(parser, jobs="one for each core")
    add_printing(parser)


def add_compiling(add: Callable[..., object]) -> None:
    add("--target", metavar="TRIPLE", help="the target to compile for, such as riscv64-linux-gnu")
    add(
        "--cflags",
        type=shlex.split,
        action="extend",
        metavar="FLAGS",
        help="for C and C++, options for clang",
    )
    add("--llvm", metavar="VERSION|PREFIX", help="which LLVM compiles: 19 to 22, or the folder of a build")


def add_choice(add: Callable[..., object]) -> None:
    add("--function", action="append", dest="names", metavar="NAME", help="choose a function; repeatable")
    add("--max-instructions", type=int, metavar="N", help="choose the functions of up to N instructions")


def add_allocation(parser: argparse.ArgumentParser, jobs: str) -> None:
    add = parser.add_argument_group("allocation").add_argument
    add(
        "--space",
        choices=_words(Space),
        help="the move space (default: split, or graph if only that is proved for ranges not from LLVM)",
    )
    add("--objective", choices=_words(Objective), help=f"what to minimise (default: {Options.objective})")
    add("--time-limit", type=float, metavar="SECONDS", help=f"per function (default: {Options.time_limit:g})")
    add("--memory-limit", type=float, metavar="GIB", help=f"per worker (default: {Options.memory_limit:g})")
    add("--jobs", type=_positive, metavar="N", help=f"how many workers at once (default: {jobs})")
    add("--model", choices=_words(Model), help="`starts` is the graph space's plain reference model")
    add("--z3", choices=_words(Z3Check), help=f"what z3 confirms (default: {Options.z3})")
    add("--deterministic", action="store_true", help="limit work, not time, so that every run is the same")
    add("--seed", type=int, metavar="N", help=f"for the solvers (default: {Options.seed})")


def add_printing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("printing").add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print one object a line, for each function and allocator")
    add("--format", choices=_words(Style), default=Style.TERMINAL, help="the style of tables")


def add_allocators(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allocators",
        type=lambda text: list(dict.fromkeys(name.strip() for name in text.split(","))),
        default=["irc", "optimal"],
        metavar="A,B,...",
        help=f"any of {ALLOCATOR_NAMES} (default: irc,optimal)",
    )
    parser.add_argument(
        "--baseline",
        action=_Baseline,
        dest="baselines",
        metavar="NAME='FLAGS'",
        help="LLVM's allocator with these options of llc, as one more allocator; repeatable",
    )


class _Baseline(argparse.Action):
    def __call__(self, _: object, arguments: argparse.Namespace, text: object, option: object = None) -> None:
        (name, equals, flags), known = str(text).partition("="), arguments.baselines or {}
        if not equals or not re.fullmatch(r"\w[\w.+-]*", name):
            raise argparse.ArgumentError(self, f"{text!r} is not a name, `=` and options for llc")
        if name in known:
            raise argparse.ArgumentError(self, f"two baselines are called {name}")
        try:
            arguments.baselines = known | {name: shlex.split(flags)}
        except ValueError as fault:
            raise argparse.ArgumentError(self, f"{text!r}: {fault}") from None


def add_html(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="write a report that needs no other file")


def _words(kind: type[StrEnum]) -> list[str]:
    return [each.value for each in kind]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
