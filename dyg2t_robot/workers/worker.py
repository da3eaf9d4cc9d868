"""A worker process: it takes tasks from its parent on standard input, and reports on standard output."""

import gc
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import IO, Any


def _take_tasks(stream: IO[bytes], tasks: SimpleQueue[bytes]) -> None:
    """The pipe closes however the parent ends, and its lock on the folder is gone then too."""
    try:
        while True:
            tasks.put(pickle.load(stream))
    finally:
        os._exit(0)


def _perform(task: bytes, tell: Callable[[str, Any], None]) -> None:
    from dyg2t_robot.workers.steps import steps

    try:
        for amount in steps(pickle.loads(task), partial(tell, "said")):
            tell("advanced", amount)
    except Exception as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        tell("failed", error)
    else:
        tell("finished", None)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
    gc.set_threshold(100_000)
    # Whatever a library prints must stay out of the reports.
    reports, tasks = os.fdopen(os.dup(1), "wb"), SimpleQueue[bytes]()
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    threading.Thread(target=_take_tasks, args=(os.fdopen(os.dup(0), "rb"), tasks), daemon=True).start()

    def tell(kind: str, content: Any) -> None:
        try:
            reports.write(pickle.dumps((kind, content)))
            reports.flush()
        except BrokenPipeError:  # The parent is gone.
            os._exit(0)

    while True:
        _perform(tasks.get(), tell)


if __name__ == "__main__":
    main()
