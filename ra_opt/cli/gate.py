"""`--fail-above`, with which a build fails once an allocator is too far from the bound."""

import argparse
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction

from ra_ir.amounts import to_thousandths
from ra_ir.errors import InputError
from ra_ir.result import Result
from ra_opt.options import OPTIMAL
from ra_reports.render import number


def add_fail_above(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail-above",
        type=float,
        metavar="PERCENT",
        help="exit with 1 if an allocator's gap to the bound, over all functions, is larger",
    )


def require_percentage(limit: float | None) -> None:
    if limit is not None and not limit >= 0:
        raise InputError("--fail-above takes a percentage of 0 or more")


def gated_status(results: Sequence[Result], limit: float | None) -> int:
    """The exit status. Each allocator that is past the limit is named on standard error."""
    from ra_opt.cli import running

    found = [] if limit is None else list(breaches(results, limit))
    for breach in found:
        running.warn(breach)
    return running.exit_status(results) or int(bool(found))


def breaches(results: Sequence[Result], limit: float) -> Iterator[str]:
    """`optimal` is the yardstick, and is judged only where it runs alone."""
    from ra_reports.standings import Comparison, Total

    comparison = Comparison(results)
    judged = {each.allocator for each in results} - {OPTIMAL} or {OPTIMAL}
    for label, rows in comparison.allocators.items():
        if any(each.allocator in judged and each.checked for each in rows.values()):
            standings = list(comparison.widest(label).values())
            if not standings:
                yield f"{label} has no bound to be held against: try --space split"
                continue
            total = Total.of(standings)
            cost, bound = to_thousandths(total.cost), to_thousandths(total.bound)
            if cost and Decimal(repr(limit)) < Fraction(100 * (cost - bound), cost):
                yield (
                    f"{label} is {total.gap:.2%} from the bound, which is more than {limit:g}%: "
                    f"it costs {number(total.cost)}, and the bound is {number(total.bound)}"
                )
