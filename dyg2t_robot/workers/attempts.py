"""Keeps two attempts at one episode apart. A worker that Dask takes for dead may still be writing."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.parallel import Job

_PREFIX = ".attempt-"


def new_episode(write: Callable[[Path], Job], folder: Path) -> Job:
    """The first attempt to finish becomes `folder`. One that is cut short is left to `salvage`."""
    if folder.exists():
        return
    own = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=folder.parent))
    yield from write(own / folder.name)
    _adopt(own / folder.name, folder)
    shutil.rmtree(own, ignore_errors=True)


def _adopt(attempt: Path, folder: Path) -> None:
    try:
        attempt.rename(folder)
    except OSError:
        if not folder.exists():
            raise


def new_files(write: Callable[[Path], Job], last: Path) -> Job:
    """Adds files beside `last`, which marks them as whole."""
    if last.exists():
        return
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=last.parent, ignore_cleanup_errors=True) as own:
        yield from write(Path(own))
        if not last.exists():
            for path in sorted(Path(own).iterdir(), key=lambda path: path.name == last.name):
                path.replace(last.with_name(path.name))


def salvage(dataset: Path) -> None:
    """Keeps the whole moves of episodes that no attempt finished, and clears the rest away."""
    found = [Episode(path.parent) for path in dataset.glob(f"{_PREFIX}*/episode_*/episode.json")]
    for episode in sorted(found, key=lambda episode: -len(episode.moves())):
        with suppress(FileNotFoundError):  # Its worker has just finished it.
            if episode.moves():
                _adopt(episode.folder, dataset / episode.folder.name)
    for path in [*dataset.glob(f"{_PREFIX}*"), *dataset.glob(f"episode_*/{_PREFIX}*")]:
        shutil.rmtree(path, ignore_errors=True)
