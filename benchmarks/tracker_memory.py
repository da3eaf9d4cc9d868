"""The peak memory of `track`, on a short episode and on one ten times as long."""

import shutil
from pathlib import Path
from typing import Any

from benchmarks.commands import timed
from benchmarks.trials import episodes_of


def measure(scratch: Path) -> dict[str, Any]:
    episode, other = episodes_of(scratch / "data", 2, 30, 9260)
    shutil.rmtree(other.folder)
    result = {}
    for moves in (30, 3):
        for folder in episode.moves()[moves:]:
            shutil.rmtree(folder)
        (episode.folder / "tracks.npz").unlink(missing_ok=True)
        result[f"track_{moves}_pushes"] = timed("track", scratch / "data")
    return result
