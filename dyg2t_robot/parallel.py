"""Runs jobs side by side in threads. `workers/` spreads them over processes and machines."""

import math
import os
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from contextvars import ContextVar
from pathlib import Path

from dyg2t_robot.errors import BadInput

# Yields the amount of work done since its last yield, at points where it can be abandoned.
Job = Generator[float]
# Begins a job. It can be pickled, and run again after a worker died in it.
Task = Callable[[], Job]

MAX_THREADS = 4  # The Python between the kernels keeps more from helping.
# The cores that each of several running jobs has to itself.
SHARE = ContextVar("cores of one job", default=sys.maxsize)


def cores() -> int:
    """Those that this process may use, under its affinity, Slurm's allocation and a container's quota."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_CPUS_PER_TASK"]))
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        limits.append(math.ceil(quota / period))
    return min(limits)


def run_jobs(jobs: Sequence[Job], advance: Callable[[float], None], threads: int | None = None) -> None:
    """Run all jobs. Bad input is raised once the others are done; any other error ends them at a yield."""
    abandoned, refusals = threading.Event(), []

    def drain(job: Job) -> None:
        try:
            with closing(job):
                while not abandoned.is_set() and (amount := next(job, None)) is not None:
                    advance(amount)
        except BadInput as error:
            refusals.append(str(error))

    if (threads := threads or min(cores(), MAX_THREADS)) == 1 or len(jobs) <= 1:
        for job in jobs:
            drain(job)
    else:
        share = max(cores() // min(threads, len(jobs)), 1)
        with ThreadPoolExecutor(threads, initializer=SHARE.set, initargs=(share,)) as pool:
            try:
                for future in as_completed([pool.submit(drain, job) for job in jobs]):
                    future.result()
            finally:
                abandoned.set()
    refuse(refusals)


def refuse(reasons: list[str]) -> None:
    if reasons:
        raise BadInput("\n".join(sorted(set(reasons))))
