"""Chooses where tasks run: in threads, in processes or on a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dyg2t_robot.errors import BadInput
from dyg2t_robot.parallel import MAX_THREADS, Task, cores, run_jobs
from dyg2t_robot.workers.cluster import run_on_cluster
from dyg2t_robot.workers.processes import run_in_processes

# The moves from which processes repay their imports: with more cores than threads can use, and without.
_MOVES_ON_MANY, _MOVES_ON_FEW = 40, 80


@dataclass(frozen=True)
class Spread:
    """The flags --workers and --scheduler."""

    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise BadInput(f"--workers must be at least 1, not {self.workers}")
        if self.scheduler is not None and not self.scheduler.strip():
            raise BadInput("--scheduler is empty; give an address such as tcp://HOST:8786")
        if self.workers and self.scheduler:
            raise BadInput("--workers counts the processes on this machine; leave it out with --scheduler")

    def run(
        self, tasks: Sequence[Task], advance: Callable[[float], None], folder: Path, threads: bool = False
    ) -> None:
        """The tasks write under `folder`. With `threads` and no flag, they stay in this process."""
        if self.scheduler and tasks:
            run_on_cluster(tasks, advance, self.scheduler, folder)
        elif threads and not self.workers:
            run_jobs([task() for task in tasks], advance)
        elif (count := min(self.workers or cores(), len(tasks))) > 1:
            run_in_processes(tasks, advance, count)
        else:
            run_jobs([task() for task in tasks], advance, 1)


def is_small(moves: int, episodes: int) -> bool:
    """Whether threads finish sooner. A few of them wait for the GIL about a seventh of the time."""
    return moves < (_MOVES_ON_MANY if min(cores(), episodes) > MAX_THREADS else _MOVES_ON_FEW)
