"""The command line of the benchmarks."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks import records
from benchmarks.builds import PROCESSORS, builds_tables, measure_builds
from benchmarks.commands import batch_tables, measure_batch, measure_speed, speed_tables
from benchmarks.corpus import measure_corpus, measure_csmith
from benchmarks.corpus_tables import corpus_tables, correctness_tables
from benchmarks.final import measure_final
from benchmarks.final.tables import final_tables
from benchmarks.project import measure_project, project_tables
from benchmarks.proof_tables import proof_tables
from benchmarks.proofs import measure_proofs
from benchmarks.reducing import WORST, measure_reduce, reduce_tables
from benchmarks.scaling import SHAPES, measure_scaling, scaling_tables
from benchmarks.side_by_side import FAMILIES, measure_slothy, slothy_tables
from benchmarks.stock_assembly import SETS, assembly_tables, measure_assembly
from benchmarks.text_size import measure_text_size, text_size_tables
from benchmarks.toolchain import CORPUS, LIBRARIES, LUA, TARGETS, WASM
from benchmarks.z3_optimal import measure_z3_optimal, z3_tables
from ra_ir.cost import Objective
from ra_ir.errors import InputError, RaError
from ra_ir.result import Space
from ra_opt.driver.workers.pool import cores
from ra_opt.options import BASELINES, Z3Check
from ra_reports.render import Style, Table, render

OWN_ALLOCATORS = ["optimal", "irc", "linear-scan"]


def _tables(out: Path) -> Iterator[Table]:
    kinds = ["proofs", "final", "corpus", "extra", "csmith", "builds", "project", "text-size"]
    kinds += ["reduce", "scaling", "speed", "batch", "slothy", "assembly", "z3"]
    stored = {kind: records.load(out, kind) for kind in kinds}
    hosts = sorted({record["host"] for each in stored.values() for record in each})
    if not hosts:
        raise InputError("nothing has been measured into this folder", str(out))
    yield Table("Measured on", ["machine and versions"], [[host] for host in hosts])
    yield from proof_tables(stored["proofs"])
    yield from final_tables(stored["final"])
    yield from corpus_tables(stored["corpus"])
    yield from correctness_tables("The corpus under qemu", stored["corpus"])
    yield from correctness_tables("edge.c and neon.c under qemu", stored["extra"])
    yield from correctness_tables("Fresh csmith programs under qemu", stored["csmith"])
    yield from builds_tables(stored["builds"])
    yield from text_size_tables(stored["text-size"])
    yield from project_tables(stored["project"])
    yield from reduce_tables(stored["reduce"])
    yield from scaling_tables(stored["scaling"])
    yield from z3_tables(stored["z3"])
    yield from speed_tables(stored["speed"])
    yield from batch_tables(stored["batch"])
    yield from assembly_tables(stored["assembly"])
    yield from slothy_tables(stored["slothy"])


def _print_tables(arguments: argparse.Namespace) -> bool:
    print(render(_tables(arguments.out), Style.MARKDOWN), end="")
    return True


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description="See benchmarks/README.md.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], bool], summary: str
    ) -> argparse.ArgumentParser:
        each = commands.add_parser(name, help=summary, description=summary)
        each.set_defaults(run=run)
        each.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="the folder of records")
        return each

    proofs = command("proofs", measure_proofs, "search each function, and hold it against greedy")
    final = command("final", measure_final, "price, count and time the code that those searches make")
    corpus = command("corpus", measure_corpus, "allocate the corpus, and run it")
    csmith = command("csmith", measure_csmith, "allocate fresh csmith programs, and run them")
    builds = command("builds", measure_builds, "build programs by ra-opt cc, and run them")
    project = command("project", measure_project, "collect Lua, search it, and build it again")
    text = command("text-size", measure_text_size, "hold the size of the code against a stock build's")
    reduce = command("reduce", measure_reduce, "shrink the functions of Lua where greedy loses most")
    speed = command("speed", measure_speed, "time --help, and irc on the corpus")
    batch = command("batch", measure_batch, "time a batch with one job and with two")
    scaling = command("scaling", measure_scaling, "measure each phase at two sizes")
    slothy = command("slothy", measure_slothy, "time ra-opt and SLOTHY on the same kernels")
    assembly = command("assembly", measure_assembly, "allocate stock assembly with names, and run it")
    z3 = command("z3-optimal", measure_z3_optimal, "have z3 confirm the optima of small functions")
    command("tables", _print_tables, "print all that has been measured, as Markdown")

    for each in corpus, csmith, speed, batch, z3:
        each.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS[:1])
    for each in proofs, final, corpus, builds, speed, batch, z3:
        further = ("edge", "neon", "json") if each is builds else ("edge", "neon")
        each.add_argument("--programs", nargs="*", choices=(*CORPUS, *further), default=CORPUS)
    limits = {proofs: 10, final: 10, corpus: 10, csmith: 1, builds: 0.2, project: 1, batch: 1, z3: 10}
    for each, seconds in limits.items():
        each.add_argument("--time-limit", type=float, default=seconds, metavar="SECONDS")
    for each in corpus, csmith, speed:
        each.add_argument("--z3", choices=list(map(str, Z3Check)), default="same")
    for each, allocators in (corpus, [*OWN_ALLOCATORS, *BASELINES]), (csmith, OWN_ALLOCATORS):
        each.add_argument("--allocators", nargs="+", default=allocators, metavar="NAME", help="or `all`")
        each.add_argument("--space", choices=list(map(str, Space)), default="split")
        each.add_argument("--objective", choices=list(map(str, Objective)), default="speed")
        each.add_argument("--jobs", type=int, default=cores())
        each.add_argument("--profile", action="store_true", help="compile with a profile of the same run")
    for each in proofs, corpus, csmith:
        each.add_argument("--joining", action="store_true", help="let idle cores join the open searches")
    proofs.add_argument("--sets", nargs="+", choices=(*TARGETS, LUA, WASM), default=TARGETS[:1])
    proofs.add_argument("--lua", type=Path, metavar="DIR", help="the folder of Lua's sources")
    final.add_argument("--sets", nargs="+", choices=(*TARGETS, LUA), default=TARGETS[:1])
    final.add_argument("--rounds", type=int, default=20, help="of native timing, each with its own layout")
    final.set_defaults(lua=None)
    proofs.add_argument("--jobs", type=int, default=cores())
    proofs.add_argument(
        "--unproved-of", type=float, metavar="SECONDS", help="search only what the run at this limit left"
    )
    proofs.add_argument(
        "--wider-than", type=float, default=0, metavar="PERCENT", help="and of those, only such gaps"
    )
    # Fixed work is the harder test: searches that run to a limit of wall time would always halve it.
    batch.add_argument("--allocators", nargs="+", default=["irc"], metavar="NAME")
    csmith.add_argument("--count", type=int, default=20, help="how many programs for each target")
    builds.add_argument("--count", type=int, default=200, help="how many programs of csmith's, in all")
    builds.add_argument("--targets", nargs="+", choices=PROCESSORS, default=TARGETS)
    builds.add_argument("--allocators", nargs="+", default=OWN_ALLOCATORS, help="each program draws one")
    for each in csmith, builds:
        each.add_argument("--first-seed", type=int, default=1000)
    for each in builds, project:
        each.add_argument("--llvm", nargs="+", default=["19", "22"], metavar="VERSION|PREFIX")
    project.add_argument("--lua", type=Path, required=True, metavar="DIR", help="the folder of Lua's sources")
    reduce.add_argument("--lua", type=Path, required=True, metavar="DIR", help="the folder of Lua's sources")
    reduce.add_argument("--functions", nargs="+", default=WORST, metavar="FILE:NAME")
    project.add_argument("--jobs", type=int, default=cores())
    text.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    text.add_argument("--programs", nargs="*", choices=CORPUS, default=LIBRARIES)
    text.add_argument(
        "--sources", nargs="+", type=Path, default=[], metavar="FILE.c", help="further programs"
    )
    text.add_argument("--objectives", nargs="+", choices=list(map(str, Objective)), default=["speed", "size"])
    text.add_argument("--time-limit", type=float, default=1, metavar="SECONDS")
    text.add_argument("--jobs", type=int, default=cores())
    z3.add_argument("--max-instructions", type=int, default=30)
    z3.add_argument("--jobs", type=int, default=cores())
    scaling.add_argument("--size", type=int, default=2000, help="the smaller count of instructions")
    scaling.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    scaling.add_argument("--seconds", type=float, default=2, help="repeat each phase for at least so long")
    assembly.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    assembly.add_argument("--programs", nargs="+", choices=(*CORPUS, "edge", "neon"), default=CORPUS)
    assembly.add_argument("--sets", nargs="+", choices=SETS, default=SETS[:1])
    assembly.add_argument("--allocator", choices=OWN_ALLOCATORS, default="optimal")
    assembly.add_argument("--time-limit", type=float, default=1, metavar="SECONDS")
    slothy.add_argument("--python", type=Path, default=Path(sys.executable), help="one that has SLOTHY")
    slothy.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    slothy.add_argument("--sizes", nargs="+", type=int, default=[50, 100, 200])
    slothy.add_argument("--time-limit", type=int, default=30, metavar="SECONDS")
    return parser


def main(words: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(words)
    try:
        return 0 if arguments.run(arguments) else 1
    except RaError as fault:
        print(f"benchmarks: {fault}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
