"""`ra-opt check`: is someone else's allocation legal, what does it cost, and where does it lose?"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ra_ir.amounts import excess
from ra_ir.errors import InputError
from ra_opt.cli.arguments import Commands, add_common, settings
from ra_opt.options import OPTIMAL, Choice, Options
from ra_reports.render import Style, Table, number, render

if TYPE_CHECKING:
    from ra_opt.driver.review import Review

WORST = 5
"""How many blocks, and how many values, a table shows for each function."""


def add_parsers(commands: Commands) -> None:
    about = "judge anyone's allocation: is it legal, what does it cost, how far is it from optimal"
    parser = commands.add_parser("check", help=about, description=f"{about.capitalize()}.")
    parser.add_argument("input", metavar="INPUT", help="the functions before allocation")
    parser.add_argument("allocated", metavar="ALLOCATED", help="the same after it: .ra, .json or .mir")
    add_common(parser)
    parser.set_defaults(run=run, source_lines=True)


def run(arguments: argparse.Namespace) -> int:
    from ra_opt.cli import running
    from ra_opt.driver.allocated import read_allocated
    from ra_opt.driver.planning import options_for
    from ra_opt.driver.review import plan_review, review
    from ra_reports.tables import format_results

    options, choice = settings(Options, arguments), settings(Choice, arguments)
    if Path(arguments.input).is_dir():
        raise InputError("check takes one file, not a folder", arguments.input)
    arguments.through_mir |= Path(arguments.allocated).suffix.lower() == ".mir"
    [source] = running.read_inputs([arguments.input], arguments, [OPTIMAL])
    options = options_for(source, options)
    jobs = [
        plan_review(source, content, solution, options)
        for content, solution in read_allocated(source, Path(arguments.allocated))
        if choice.takes(content.name, content.size)
    ]
    reviews: list[Review] = []
    try:
        for job, results in running.in_order(jobs, arguments.jobs):
            reviews.append(review(job, results))
            if arguments.json:
                running.print_json([_to_json(reviews[-1])])
    finally:
        rows = [result for each in reviews for result in (each.result, each.best) if result]
        if not arguments.json:
            style = Style(arguments.format)
            print(format_results(rows, style), end="")
            if style is not Style.CSV and (losses := render(_loss_tables(reviews), style)):
                print(f"\n{losses}", end="")
    return running.exit_status(rows)


def _to_json(review: "Review") -> dict[str, object]:
    return review.result.to_json() | {
        "start": review.best and review.best.start,
        "stopped": review.best and review.best.stopped,
        "best_cost": review.best and review.best.cost,
        "blocks": list(map(asdict, review.blocks)),
        "values": list(map(asdict, review.values)),
    }


def _loss_tables(reviews: Sequence["Review"]) -> list[Table]:
    from ra_opt.driver.losses import abridged

    found = {
        "block": [(each.result.function, loss) for each in reviews for loss in abridged(each.blocks, WORST)],
        "value": [(each.result.function, loss) for each in reviews for loss in abridged(each.values, WORST)],
    }
    return [
        Table(
            f"Where it loses, by {what}",
            ("function", what, "pays", "best pays", "loses"),
            [
                (
                    name,
                    loss.name,
                    *map(number, (loss.cost, loss.best_cost, excess(loss.cost, loss.best_cost))),
                )
                for name, loss in losses
            ],
            align="ll",
        )
        for what, losses in found.items()
    ]
