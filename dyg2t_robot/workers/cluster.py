"""Runs tasks on the workers of a Dask cluster, which share this machine's files."""

import pickle
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dyg2t_robot.console import say
from dyg2t_robot.errors import BadInput
from dyg2t_robot.parallel import Task, refuse
from dyg2t_robot.workers.steps import steps

_CONNECT_S = 5
_PACKAGE = "dyg2t-robot"


def _dask() -> Any:
    try:
        import distributed
    except ImportError:
        raise BadInput(
            '--scheduler needs Dask; in the project\'s folder, run: pip install ".[cluster]"'
        ) from None
    return distributed


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    dask = _dask()
    try:
        client = dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, AssertionError) as error:
        raise BadInput(
            f"no Dask scheduler answers at {address} ({str(error) or 'unknown protocol'})"
        ) from None
    with closing(client):
        try:
            client.run_on_scheduler(version, _PACKAGE)
        except ImportError:
            raise BadInput(
                f"the scheduler at {address} lacks {_PACKAGE}; start it from this Python"
            ) from None
        if not client.nthreads():
            say(f"Waiting for workers to join {address}.")
        yield client


def run_on_cluster(
    tasks: Sequence[Task], advance: Callable[[float], None], address: str, folder: Path
) -> None:
    """Dask gives a dead worker's task to another. Closing the client withdraws those that are left."""
    dask, refusals = _dask(), []
    with _connected(address) as client, tempfile.NamedTemporaryFile(prefix=".probe-", dir=folder) as probe:
        futures = [
            client.submit(_perform, pickle.dumps(task), Path(probe.name), version(_PACKAGE), pure=False)
            for task in tasks
        ]
        for future in dask.as_completed(futures, loop=client.loop):
            try:
                amount, said = future.result()
            except BadInput as error:
                refusals.append(str(error))
            except dask.KilledWorker:
                raise ChildProcessError("one job killed several workers; give them more memory") from None
            except CancelledError:
                raise ConnectionError(f"lost the scheduler at {address}; run again to go on") from None
            except ModuleNotFoundError as error:
                raise BadInput(f"a worker lacks {error.name}; start the workers from this Python") from None
            else:
                for text in said:
                    say(text)
                advance(amount)
    refuse(refusals)


def _perform(task: bytes, probe: Path, release: str) -> tuple[float, list[str]]:
    """The work done, and what was said. The task comes as bytes, so that the scheduler imports no torch."""
    if (own := version(_PACKAGE)) != release:
        raise BadInput(f"the worker on {socket.gethostname()} has {_PACKAGE} {own}, not {release}")
    if not probe.exists():
        raise BadInput(
            f"the worker on {socket.gethostname()} does not see {probe.parent}; "
            "use a folder that every machine mounts at the same path"
        )
    worker, done, said = _dask().get_worker(), 0.0, list[str]()
    state = worker.state.tasks[worker.get_current_task()]
    with closing(steps(pickle.loads(task), said.append)) as job:
        for amount in job:
            done += amount
            # Dask cannot stop a thread; it only marks the task.
            if state.state == "cancelled":
                break
    return done, said
