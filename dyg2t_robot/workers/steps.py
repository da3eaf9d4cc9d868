"""How any worker goes through a task."""

from collections.abc import Callable
from contextlib import closing

from dyg2t_robot.console import relayed
from dyg2t_robot.parallel import Job, Task


def steps(task: Task, send: Callable[[str], None]) -> Job:
    """The task's job, with what it says going to `send`."""
    with closing(task()) as job:
        while True:
            with relayed(send):
                amount = next(job, None)
            if amount is None:
                return
            yield amount
