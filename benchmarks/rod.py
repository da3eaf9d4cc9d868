"""A rod in two grippers, from another project's simulator: the error after 2 s, in the last fifth."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.comparison import METHODS
from benchmarks.learning import Changes, Scores, each_once, steps_of, trained
from dyg2t_robot.dynamics.evaluation import Prediction, predictions
from dyg2t_robot.episodes.tracks import Tracks

_FRAME_S, _HORIZON, _SECONDS = 0.1, 20, 60


def recording(scratch: Path) -> Tracks:
    rows = np.load(Path(os.environ["DYG2T_TEST_DATA"]) / "rod" / "2D_state_1.npy")
    poses = rows[:, 31:45].reshape(-1, 2, 7)
    np.savez(
        path := scratch / f"rod_{os.getpid()}.npz",
        points=rows[:, 1:31].reshape(-1, 10, 3),
        times=_FRAME_S * np.arange(len(rows)),
        tools=poses[..., :3],
        tool_wxyz=poses[..., [6, 3, 4, 5]],
        grasped=np.ones((len(rows), 2), bool),
    )
    return Tracks.load(path, "rod")


def _blend_errors_m(tracks: Tracks, found: Prediction) -> list[float]:
    """Each point goes with both grippers, by its place along the rod: with their shifts, then also turns."""
    assert tracks.tool_wxyz is not None
    ends = [found.first_frame, found.last_frame]
    before_m, after_m = tracks.tools[ends]
    before, after = (Rotation.from_quat(wxyz, scalar_first=True) for wxyz in tracks.tool_wxyz[ends])
    held_m = found.before_m - before_m[:, None]
    shares = np.linspace([1, 0], [0, 1], len(found.before_m)).T[..., None]
    return [
        np.linalg.norm((shares * (offsets_m + after_m[:, None])).sum(0) - found.recorded_m, axis=1).mean()
        for offsets_m in (held_m, held_m @ (after * before.inv()).as_matrix().mT)
    ]


def trial(tracks: Tracks, kind: str, changes: Changes, folder: Path) -> Scores:
    model = trained([tracks], folder, "rope", kind, changes, _SECONDS)
    unseen = model.unseen(tracks)
    assert unseen
    found = list(predictions(model, unseen, _HORIZON))
    errors_m = [[one.error_m, one.still_error_m, *_blend_errors_m(unseen, one)] for one in found]
    names = "error_mm", "still_error_mm", "blend_error_mm", "turned_blend_error_mm"
    return dict(zip(names, 1000 * np.mean(errors_m, 0), strict=True), stretches=len(found)) | steps_of(model)


def measure(scratch: Path) -> dict[str, Any]:
    tracks = recording(scratch)
    return each_once(scratch, "rod", {name: partial(trial, tracks, *how) for name, how in METHODS.items()})
