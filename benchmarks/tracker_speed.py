"""A frame's time for each object, on every core and on one; and the supplement's full schedule on a rope."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks.replays import Replay
from benchmarks.trials import scored
from dyg2t_robot.config import OBJECTS, load_settings

_EVERY = 4  # of the frames at 15 Hz, which is about what `track` takes


def _trial(object: str, config: Path | None, frames: int | None, threads: int) -> dict[str, float]:
    replay, usual = Replay(object, 640), torch.get_num_threads()
    snapshots = list(replay.snapshots(slice(0, frames and frames * _EVERY, _EVERY)))
    with TemporaryDirectory() as name:
        replay.save_truth(folder := Path(name))
        torch.set_num_threads(threads)
        try:
            scored(folder, replay.calibration, replay.settings, snapshots[:2])  # Compiles.
            return scored(folder, replay.calibration, load_settings(object, config), snapshots)
        finally:
            torch.set_num_threads(usual)


def on(scratch: Path, row: str) -> dict[str, float]:
    if row == "supplement":
        # It takes minutes a frame, whatever the frame shows, and draws one view at a time.
        return _trial("rope", Path("tracking-supplement"), 2, 1)
    one_core = {"one_core_frame_s": _trial(row, None, None, 1)["frame_s"]}
    return _trial(row, None, None, torch.get_num_threads()) | one_core


def measure(scratch: Path) -> dict[str, Any]:
    return {row: on(scratch, row) for row in (*OBJECTS, "supplement")}
