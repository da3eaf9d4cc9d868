"""Tracking on a GPU beside that machine's own processor: four 1280×720 views, of motion at 15 Hz."""

from pathlib import Path
from typing import Any

import torch

from benchmarks.replays import Replay
from benchmarks.trials import scored
from dyg2t_robot.config import OBJECTS


def measure(scratch: Path) -> dict[str, Any]:
    result: dict[str, Any] = {"device": torch.cuda.get_device_name()}
    for object in OBJECTS:
        (replay := Replay(object, 1280)).save_truth(scratch)
        snapshots, result[object] = list(replay.snapshots()), {}
        for device in ("cpu", "cuda"):
            # The first run compiles, and loads the kernels.
            for frames in (snapshots[:8], snapshots):
                result[object][device] = scored(scratch, replay.calibration, replay.settings, frames, device)
    return result
