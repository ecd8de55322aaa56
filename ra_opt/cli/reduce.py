"""`ra-opt reduce`: a small piece of LLVM IR on which greedy loses, to attach to a bug report."""

import argparse
import shlex
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from ra_ir.amounts import from_thousandths
from ra_ir.cost import Objective
from ra_ir.errors import InputError
from ra_opt.cli.arguments import Commands, add_compiling, settings
from ra_opt.driver.files import draft_of, require_writable, write_whole
from ra_opt.options import BASELINES, GREEDY, Options, Reading
from ra_reports.render import number, printable

if TYPE_CHECKING:
    from ra_ir.llvm.recorded import PluginModule
    from ra_opt.reduce.reduction import Measured

LANGUAGES = "ll", "bc", "c", "cpp"
TOOLS = "llvm-reduce", "llvm-extract", "opt"


def add_parsers(commands: Commands) -> None:
    about = "shrink an LLVM function for as long as greedy loses on it by the same cause"
    parser = commands.add_parser("reduce", help=about, description=f"{about[0].upper()}{about[1:]}.")
    add = parser.add_argument
    add("input", metavar="INPUT", help="a .ll, .bc, .c or .cpp file")
    add("--function", required=True, metavar="NAME", help="the function, by its symbol")
    add("-o", "--output", required=True, metavar="SMALL.ll", help="both assemblies are written beside it")
    add("--keep", type=float, default=25, metavar="PERCENT", help="of the loss, at least (default: 25)")
    add("--total-time", type=float, default=600, metavar="SECONDS", help="for shrinking (default: 600)")
    add("--time-limit", type=float, metavar="SECONDS", help=f"per search (default: {Options.time_limit:g})")
    add(
        "--objective",
        choices=[each.value for each in Objective if each is not Objective.REGISTERS],
        help=f"what to minimise (default: {Options.objective})",
    )
    add_compiling(add)
    add("--json", action="store_true", help="print one object for the function, and one for the result")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ra_opt.cli import running
    from ra_opt.driver.workers.worker import Worker
    from ra_opt.reduce.reduction import Reduction

    options, output = settings(Options, arguments), Path(arguments.output)
    if not 0 <= arguments.keep <= 100:
        raise InputError("--keep takes a percentage from 0 to 100")
    if not arguments.total_time >= 0:
        raise InputError("--total-time takes 0 or more seconds")
    if output.suffix.lower() != ".ll":
        raise InputError("the output must be a .ll file", str(output))
    if output.resolve() == Path(arguments.input).resolve():
        raise InputError("it is the input, which -o would overwrite", str(output))
    assemblies = output.with_suffix(".greedy.s"), output.with_suffix(".optimal.s")
    for path in output, *assemblies:
        require_writable(path)
    module = _open(arguments)
    with closing(Worker()) as worker:
        reduction = Reduction(module, arguments.function, arguments.keep / 100, options, worker)
        with tqdm(unit=" tests", leave=False, disable=not sys.stderr.isatty()) as bar:

            def show() -> None:
                bar.set_postfix(instructions=reduction.size, refresh=False)
                bar.update()

            if not reduction.run(arguments.total_time, show):
                running.warn(
                    f"stopped after {arguments.total_time:g} s; a longer --total-time may shrink it further"
                )
        small = reduction.result()
    _write(small, output, *assemblies)
    for stage, each in ("before", reduction.original), ("after", small):
        if arguments.json:
            running.print_json([each.greedy.to_json() | {"stage": stage, "best_cost": each.best.cost}])
        else:
            print(f"{stage + ':':8}{_summary(each)}")
    if not arguments.json:
        print(f"wrote {output}, {assemblies[0]} and {assemblies[1]}, after {reduction.tests:,} tests")
    return 0


def _open(arguments: argparse.Namespace) -> "PluginModule":
    from ra_ir.llvm.opening import open_with_plugin
    from ra_ir.llvm.recorded import PluginModule
    from ra_ir.llvm.toolchain.installation import find_llvm
    from ra_ir.llvm.toolchain.plugin_cache import build_plugin
    from ra_opt.cli.running import pass_on
    from ra_opt.driver.inputs import format_of

    path, reading = Path(arguments.input), settings(Reading, arguments)
    if (language := format_of(path, reading)) not in LANGUAGES:
        raise InputError("reduce takes LLVM IR, C or C++", str(path))
    llvm = None if reading.llvm is None else find_llvm(reading.llvm)
    module = open_with_plugin(path, reading.target, reading.cflags, language, llvm)
    build_plugin(module.llvm)  # Where there is none, this says why.
    assert isinstance(module, PluginModule)
    for each in TOOLS:
        module.llvm.tool(each)
    pass_on(module.file, module.warnings)
    if arguments.function not in module.records:
        raise InputError(f"the input has no function named {arguments.function}")
    return module


def _summary(found: "Measured") -> str:
    best = "the optimum" if found.best.gap == 0 else "the best allocation found"
    return (
        f"{found.greedy.instructions:,} instructions; greedy costs {number(found.greedy.cost)} and {best} "
        f"{number(found.best.cost)}, a loss of {number(from_thousandths(found.loss))}; "
        f"largest cause: {found.cause}"
    )


def _write(small: "Measured", output: Path, greedy: Path, optimal: Path) -> None:
    module, name = small.candidate.module, small.greedy.function
    assert small.best.allocation is not None
    command = shlex.join(["llc", *module.llc_options, output.name])
    notes = [
        f"{name}: {_summary(small)}",
        *(f"  {number(each['loss'])} {each['cause']}" for each in small.greedy.causes or ()),
        f"Costs are ra-opt's estimates for one call, under --objective {small.greedy.objective}.",
        f"With LLVM {module.llvm.version}, `{command}` gives {greedy.name}.",
        f"{optimal.name} is the same code with the cheaper allocation.",
    ]
    with draft_of(greedy) as first, draft_of(optimal) as second:
        module.write_baseline(BASELINES[GREEDY], first)
        module.write({name: small.best.allocation}, second)
        write_whole(output, "".join(f"; {printable(line)}\n" for line in notes) + f"\n{module.ir}")
