"""Error against the number of pushes learnt from."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.learning import Scores, against_truth, each_once, moves, steps_of, tracks_of, trained
from dyg2t_robot.episodes.tracks import Tracks

_PUSHES, _SECONDS = (25, 50, 100, 200, 400, 800), 60


def _first(files: list[Tracks], pushes: int) -> list[Tracks]:
    """Episodes have ten pushes; the last one taken may be cut short."""
    *whole, last = files[: -(-pushes // 10)]
    assert last.move is not None
    return [*whole, last.part(slice(np.flatnonzero(last.move == (pushes - 1) % 10).max() + 1))]


def _trial(scratch: Path, pushes: int, folder: Path) -> Scores:
    files = _first(tracks_of(scratch, "rope_train"), pushes)
    model = trained(files, folder, "rope", "dyg2t", {}, _SECONDS)
    return against_truth(model, moves(scratch, "rope_test")) | steps_of(model)


def measure(scratch: Path) -> dict[str, Any]:
    return each_once(scratch, "amounts", {str(count): partial(_trial, scratch, count) for count in _PUSHES})
