"""A build with ra-opt's allocations.

The compiler runs once, and takes whatever allocations a batch has stored. If any function is left, it is
allocated as `ra-opt allocate` would do it, and the compiler runs again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ra_ir.allocation import Allocation
from ra_ir.errors import InputError, Unsupported
from ra_ir.llvm.plugin import Compilation, Record
from ra_ir.result import Result, Status
from ra_opt.batch.reuse import Reusable
from ra_opt.cc.account import Account, Outcome
from ra_opt.cc.compiler import Compiler, print_output
from ra_opt.options import Choice, Options, Reading


@dataclass(frozen=True, kw_only=True)
class Settings:
    allocator: str
    options: Options
    choice: Choice
    jobs: int
    reuse: Path | None
    log: Path | None


def allocate(compiler: Compiler, settings: Settings, tell: Callable[[str], None]) -> None:
    known: dict[str, Outcome] = {}
    """By the function's identity."""

    def is_chosen(record: Record) -> bool:
        return settings.choice.takes(record.name, record.size)

    def choose(record: Record) -> Allocation | None:
        if not is_chosen(record):
            return None
        if record.fingerprint not in known and stored and record.fingerprint in stored:
            known[record.fingerprint] = _reuse(stored, record, settings)
        return known[record.fingerprint].result.allocation if record.fingerprint in known else None

    stored = Reusable(settings.reuse) if settings.reuse else None
    compilation = compiler.run(choose if stored else None)
    left = {each.fingerprint: each for each in compilation.records if is_chosen(each)}
    found = _solve([each for identity, each in left.items() if identity not in known], settings)
    known |= found
    if any(each.result.allocation for each in found.values()):
        compilation = compiler.run(choose)
    print_output(compilation)
    records = filter(is_chosen, compilation.records)
    account = Account([(each, _outcome(each, known, compilation, settings)) for each in records])
    for message in account.messages(settings.reuse):
        tell(message)
    if settings.log:
        account.append_to(settings.log)


def _reuse(stored: Reusable, record: Record, settings: Settings) -> Outcome:
    """The plugin checks the allocation, and then the code that LLVM has made of it."""
    try:
        return Outcome(stored.load(record.fingerprint), reused=True)
    except InputError as error:
        return _failure(record, Status.ERROR, str(error), settings)


def _solve(records: Sequence[Record], settings: Settings) -> dict[str, Outcome]:
    """Whatever goes wrong in here, the build must go on."""
    outcomes, expressible = {}, []
    for each in records:
        try:
            each.function  # noqa: B018
            expressible.append(each)
        except Exception as error:
            outcomes[each.fingerprint] = _after(error, each, settings)
    try:
        for identity, result in _search(expressible, settings) if expressible else ():
            is_sound = result.status is not Status.ERROR
            outcomes[identity] = Outcome(
                result if is_sound else replace(result, allocation=None, checked=False)
            )
    except Exception as error:
        return {each.fingerprint: _after(error, each, settings) for each in expressible} | outcomes
    return outcomes


def _search(records: Sequence[Record], settings: Settings) -> Iterator[tuple[str, Result]]:
    from ra_ir.llvm.recorded import Recording
    from ra_opt.driver.llvm_inputs import source_of
    from ra_opt.driver.pipeline import run_locally
    from ra_opt.driver.planning import plan

    source = source_of(Recording("", records), Reading(), [settings.allocator])
    for job, [result] in run_locally(plan(source, [settings.allocator], settings.options), settings.jobs):
        yield source.identities[job.problem.name], result


def _after(error: Exception, record: Record, settings: Settings) -> Outcome:
    if isinstance(error, Unsupported):
        return _failure(record, Status.UNSUPPORTED, str(error), settings)
    return _failure(record, Status.ERROR, f"ra-opt failed with {type(error).__name__}: {error}", settings)


def _outcome(record: Record, known: dict[str, Outcome], done: Compilation, settings: Settings) -> Outcome:
    if (outcome := known.get(record.fingerprint)) is None:
        return _failure(record, Status.ERROR, "the compiler made other code of it the second time", settings)
    if outcome.result.allocation and record.fingerprint not in done.applied:
        whose = "stored" if outcome.reused else "chosen"
        reason = f"the {whose} allocation was not applied: {done.failures.get(record.fingerprint)}"
        return _failure(record, Status.ERROR, reason, settings)
    return outcome


def _failure(record: Record, status: Status, reason: str, settings: Settings) -> Outcome:
    result = Result(
        function=record.name,
        instructions=record.size,
        allocator=settings.allocator,
        space=None,
        objective=settings.options.objective,
        status=status,
        reason=reason,
    )
    return Outcome(result)
