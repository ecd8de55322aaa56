"""The command line. Each command has a module, which imports its machinery only once it runs."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from ra_ir.errors import InputError, RaError
from ra_opt.driver.workers.collector import collect_seldom
from ra_reports.render import printable

MODULES = "allocate", "compare", "check", "reduce", "cc", "batch", "report", "kernel"
EPILOG = """\
exit status: 0 when every function has a checked allocation; 1 when one has none, or a check
failed; 2 for bad input or usage. Try `ra-opt COMMAND --help`."""


def main(argv: Sequence[str] | None = None) -> int:
    collect_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the locale's encoding.
    try:
        words = _join_cflags(sys.argv[1:] if argv is None else argv)
        # A build starts `cc` once for each file, so that does not load the other commands.
        arguments = _parser(["cc"] if words[:1] == ["cc"] else MODULES).parse_args(words)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except RaError as error:
        print("ra-opt:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("ra-opt: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        print(f"ra-opt: {error}", file=sys.stderr)
        return 2
    return status


def _parser(modules: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ra-opt",
        description="An optimal register allocator, and a yardstick for other allocators.",
        epilog=EPILOG,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the versions in use and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in modules:
        import_module(f"{__name__}.{module}").add_parsers(commands)
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from ra_opt.driver.pipeline import versions

        print(", ".join(f"{name} {number}" for name, number in versions().items()))
        parser.exit()


def _join_cflags(words: Sequence[str]) -> list[str]:
    """argparse would take the `-O2` of `--cflags -O2` for an option of ours."""
    rest = iter(words)
    return [f"--cflags={next(rest, '')}" if word == "--cflags" else word for word in rest]
