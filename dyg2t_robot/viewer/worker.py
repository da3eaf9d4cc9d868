"""One thread for all of a page's work, so that the server's own thread is always free to hear Stop."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial

from dyg2t_robot.errors import BadInput

_TICK_S = 0.1


class Worker:
    """Runs jobs in order, and `tick` while there are none. `complain` gets errors that a user can mend."""

    def __init__(self, tick: Callable[[], None], complain: Callable[[str], None]) -> None:
        self._tick, self._complain = tick, complain
        self._jobs: deque[partial[object]] = deque()
        self._changed, self._open = threading.Condition(), True
        self._thread = threading.Thread(target=self._work, name="viewer", daemon=True)
        self.start = self._thread.start

    def post(self, job: Callable[..., object], *arguments: object) -> None:
        """Of several calls of one job in a row, only the newest waits: a drag never falls behind."""
        with self._changed:
            if self._jobs and self._jobs[-1].func == job:
                self._jobs.pop()
            self._jobs.append(partial(job, *arguments))
            self._changed.notify()

    def posting(self, job: Callable[[], object]) -> Callable[[object], Coroutine[None, None, None]]:
        """A callback for viser. It calls async ones in the order of their events, and others in any."""

        async def callback(_: object) -> None:
            self.post(job)

        return callback

    def close(self) -> None:
        """Finish what was posted."""
        self.post(setattr, self, "_open", False)
        self._thread.join()

    def _work(self) -> None:
        while self._open:
            with self._changed:
                waiting = self._changed.wait_for(lambda: self._jobs, _TICK_S)
                job = self._jobs.popleft() if waiting else self._tick
            try:
                job()
            except (BadInput, OSError) as error:
                self._complain(str(error))
            except Exception:
                logging.getLogger(__name__).exception("the viewer could not answer")
