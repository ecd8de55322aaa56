"""Jobs side by side: one thread here for each worker process, which does the computing."""

import os
import threading
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from queue import SimpleQueue

from ra_ir.result import Result
from ra_opt.job import Job
from ra_opt.pipeline import run_job
from ra_opt.worker import Worker, borrow_worker

Finished = Generator[tuple[Job, list[Result]], None, None]
"""Each job with its results, as it ends. Closing the generator stops those that are still running."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(jobs: Sequence[Job], processes: int | None = None) -> Finished:
    """Run the largest jobs first, so that no core is left alone with one at the end."""
    waiting = iter(sorted(jobs, key=lambda job: -job.size))
    finished: SimpleQueue[tuple[Job, list[Result]] | Exception] = SimpleQueue()

    def drive(worker: Worker) -> None:
        try:
            for job in waiting:
                finished.put((job, run_job(job, worker)))
        except Exception as error:
            finished.put(error)

    with ExitStack() as workers:
        for _ in range(min(processes or cores(), len(jobs))):
            # Unlike an executor's threads, a daemon that is checking a large function never delays Ctrl-C.
            threading.Thread(target=drive, args=[workers.enter_context(borrow_worker())], daemon=True).start()
        for _ in jobs:
            outcome = finished.get()
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome
