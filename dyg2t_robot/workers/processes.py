"""Runs tasks in processes of this machine.

`multiprocessing` would run the user's script again in each, and leave them working if this one is killed.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from dyg2t_robot.console import say
from dyg2t_robot.parallel import Job, Task, run_jobs

TRIES = 3
_POLL_S = 0.1
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_SETTINGS = _ONE_THREAD | {"OPENCV_FOR_THREADS_NUM": "1", "TTY_COMPATIBLE": "0"}  # The parent draws the bar.


class _Worker:
    """One process, which is started again if it has died."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def _start(self) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "dyg2t_robot.workers.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _SETTINGS | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        self._news: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        threading.Thread(target=_listen, args=(process, self._news), daemon=True).start()
        return process

    def attempt(self, task: Task) -> Generator[float, None, bool]:
        """Returns whether the process lived to the task's end."""
        self._process, done = self._process or self._start(), 0.0
        assert self._process.stdin
        with suppress(BrokenPipeError):
            pickle.dump(pickle.dumps(task), self._process.stdin)
            self._process.stdin.flush()
        while True:
            try:
                kind, content = self._news.get(timeout=_POLL_S)
            except Empty:
                kind, content = "advanced", 0.0
            match kind:
                case "advanced":
                    done += content
                    yield content
                case "said":
                    say(content)
                case "failed":
                    raise content
                case "finished":
                    return True
                case "died":
                    self.stop()
                    yield -done
                    return False

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            assert process.stdin
            with suppress(BrokenPipeError):
                process.stdin.close()


def _listen(process: subprocess.Popen[bytes], news: SimpleQueue[tuple[str, Any]]) -> None:
    assert process.stdout
    try:
        with process.stdout, suppress(EOFError, pickle.UnpicklingError):
            while True:
                news.put(pickle.load(process.stdout))
    finally:
        news.put(("died", None))


def run_in_processes(tasks: Sequence[Task], advance: Callable[[float], None], count: int) -> None:
    workers, idle = [_Worker() for _ in range(count)], SimpleQueue[_Worker]()
    for worker in workers:
        idle.put(worker)

    def remotely(task: Task) -> Job:
        worker = idle.get()
        try:
            for _ in range(TRIES):
                if (yield from worker.attempt(task)):
                    return
        finally:
            idle.put(worker)
        raise ChildProcessError(f"{TRIES} workers died in one job; if memory ran out, give fewer --workers")

    try:
        run_jobs([remotely(task) for task in tasks], advance, count)
    finally:
        for worker in workers:
            worker.stop()
