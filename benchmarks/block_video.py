"""`convert` and `track` on real video with no depth: a Franka pushes a rigid block under three cameras."""

import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from benchmarks.trials import moves_of, trial
from benchmarks.truth import Paths
from dyg2t_robot.config import load_settings
from dyg2t_robot.convert import convert
from dyg2t_robot.episodes.appearance import Appearance
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.perception.labels import OBJECT
from dyg2t_robot.track import track

_FRAME_COUNT = 60
_MAX_VALID_ERROR_MM, _MAX_GOOD_ERROR_MM = 20, 10
# Camera indices and frame indices.
_VARIANTS: dict[str, tuple[Sequence[int], Sequence[int]]] = {
    "cameras_0_1": ((0, 1), range(_FRAME_COUNT)),
    "cameras_0_2": ((0, 2), range(_FRAME_COUNT)),
    "camera_0": ((0,), range(_FRAME_COUNT)),
    "camera_2": ((2,), range(_FRAME_COUNT)),
    "from_frame_40": ((0, 1, 2), range(40, _FRAME_COUNT)),
    "reversed": ((0, 1, 2), range(_FRAME_COUNT - 1, -1, -1)),
    "every_sixth": ((0, 1, 2), range(0, _FRAME_COUNT, 6)),
}


def compute_pose_errors_mm(points_m: Paths, poses: Float[np.ndarray, "frames 3"]) -> np.ndarray:
    """Each frame's mean distance from the first frame's points, moved by `poses` (x_m, y_m, yaw_rad)."""
    origins_m, rotations = poses[:, :2] @ [1, 1j], np.exp(1j * (poses[:, 2] - poses[0, 2]))
    expected_xy_m = origins_m[:, None] + rotations[:, None] * (points_m[0, :, :2] @ [1, 1j] - origins_m[0])
    horizontal_m = np.abs(points_m[..., :2] @ [1, 1j] - expected_xy_m)
    return 1000 * np.hypot(horizontal_m, points_m[..., 2] - points_m[0, :, 2]).mean(1)


def score_recording(source: Path, output_directory: Path) -> dict[str, float]:
    """Converts and tracks `source`, and compares the tracks with its expected_pose.csv."""
    dataset = convert(source, format="rgbd", out=output_directory, object="toy")
    start_s = time.process_time()
    track(dataset, workers=1)
    cpu_s = time.process_time() - start_s
    (tracks,) = load_tracks(dataset)
    errors_mm = compute_pose_errors_mm(tracks.points, _load_poses(source)[:, 1:])
    is_valid = tracks.valid.all(1)
    return {
        "frames": len(errors_mm),
        "last_frame_mm": errors_mm[-1],
        "mean_mm": errors_mm.mean(),
        "worst_mm": errors_mm.max(),
        "bad_frames": int((errors_mm > _MAX_VALID_ERROR_MM).sum()),
        "bad_frames_valid": int((is_valid & (errors_mm > _MAX_VALID_ERROR_MM)).sum()),
        "good_frames_invalid": int((~is_valid & (errors_mm < _MAX_GOOD_ERROR_MM)).sum()),
        "cpu_s_per_frame": cpu_s / len(errors_mm),
    }


def _load_poses(source: Path) -> Float[np.ndarray, "frames 4"]:
    return np.loadtxt(source / "expected_pose.csv", delimiter=",", skiprows=1)


def _write_variant(
    source: Path, directory: Path, cameras: Sequence[int], frames: Sequence[int], appearance: Appearance
) -> Path:
    """The first masks come from `appearance`, the full clip's result, because only frame 0 has given ones."""
    for name in (f"camera_{index}" for index in cameras):
        for subdirectory in ("color", "mask"):
            (directory / name / subdirectory).mkdir(parents=True)
        shutil.copy(source / name / "camera.json", directory / name)
        for index, frame in enumerate(frames):
            shutil.copy(source / name / f"color/{frame:04d}.jpg", directory / name / f"color/{index:04d}.jpg")
        mask = appearance.labels(frames[0], name) == OBJECT
        cv2.imwrite(directory / name / "mask/0000.png", 255 * np.asarray(mask, np.uint8))
    header = "time_s,x_m,y_m,yaw_rad"
    np.savetxt(
        directory / "expected_pose.csv", _load_poses(source)[list(frames)], delimiter=",", header=header
    )
    return directory


def on(scratch: Path, row: str) -> dict[str, float]:
    """Scores the simulated toy, which is the only row that can be renewed alone."""
    if row != "toy":
        raise BadInput(f"block_video has no separate row {row!r}; expected 'toy'")
    # Collection may split the pushes over several episodes.
    episodes = Dataset(moves_of(scratch / "color_only_toy", "toy", 1, 3, 9300, True)).episodes()
    episode = max(episodes, key=lambda candidate: len(candidate.moves()))
    scores = trial(episode, load_settings("toy", flags={"masks": {"use_depth": False}}))
    return scores | {"pushes": len(episode.moves())}


def measure(scratch: Path) -> dict[str, Any]:
    source, directory = Path(os.environ["DYG2T_TEST_DATA"]) / "block-video", scratch / "block_video"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    rows = {"full": score_recording(source, directory / "full")}
    appearance = Appearance(Dataset(directory / "full").episode_folder(0))
    for name, (cameras, frames) in _VARIANTS.items():
        variant = _write_variant(source, directory / f"{name}_source", cameras, frames, appearance)
        rows[name] = score_recording(variant, directory / name)
    return {"block": rows, "toy": on(directory, "toy")}
