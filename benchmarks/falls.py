"""The paper's protocol on one body: learn from twenty reconstructed frames, and predict the last ten."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from benchmarks.bodies import FRAME_S, FRAMES
from benchmarks.filmed_falls import SEEN, reconstructed, seen
from benchmarks.learning import Changes, Scores, merged, steps_of, trained
from benchmarks.truth import true_tracks
from dyg2t_robot.dynamics.clips import Clip
from dyg2t_robot.dynamics.evaluation import Prediction, means_of, score_mm
from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.dynamics.windows import KeyTracks, Window
from dyg2t_robot.episodes.appearance import Appearance
from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.episodes.tracks import TRACK_FILE, Tracks
from dyg2t_robot.gaussians.render import View, render
from dyg2t_robot.perception.labels import OBJECT
from dyg2t_robot.video.rollout import Shape, along
from dyg2t_robot.video.scores import score_view

Disturb = Callable[[np.ndarray, int], np.ndarray]

_COPIES, _SHIFT_M = 30, 0.05
# For every method. A recording of twenty frames has few stretches to fill a batch with.
_TRAINING = {"train": {"held_out_share": 0.2, "batch": 6, "samplings": 1}}
_WAVE_M = 0.15


def _disturbance(noise_m: float) -> Disturb:
    """Table 4's noise: each frame is shifted as a whole, and warped by three smooth waves."""

    def disturb(points_m: np.ndarray, frame: int) -> np.ndarray:
        rng = np.random.default_rng([9701, frame])
        phases = points_m @ rng.normal(0, np.pi / _WAVE_M, (3, 3)) + rng.uniform(0, 2 * np.pi, 3)
        return (points_m + noise_m * (rng.normal(size=3) + 2**0.5 * np.sin(phases))).astype(np.float32)

    return disturb


def _copies(tracks: Tracks) -> list[Tracks]:
    """B.5: turned about the vertical, and moved along the floor."""
    rng, copies = np.random.default_rng(9702), []
    for name in map(str, range(_COPIES)):
        turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).as_matrix()
        points_m = tracks.points @ turn.T + [*rng.uniform(-_SHIFT_M, _SHIFT_M, 2), 0]
        copies.append(replace(tracks, name=name, group=name, points=points_m.astype(np.float32)))
    return copies


def _predicted(model: Model, tracks: Tracks, shape: Shape) -> list[Shape]:
    times_s, no_tools = FRAME_S * np.arange(FRAMES), np.zeros((FRAMES, 0, 3))
    # The model is given the last seen frame in place of each that it predicts.
    frames = np.minimum(np.arange(FRAMES), SEEN - 1)
    clip = Clip(frames, times_s, no_tools, np.zeros((FRAMES, 0), bool), np.zeros(0), from_rest=False)
    key_tracks = KeyTracks.of(KeyPoints.choose(tracks.rest, model.settings), tracks.points)
    return list(
        along(model, shape, Window.to_end(key_tracks, clip, SEEN - 1, model.settings), times_s[SEEN:])
    )


def _pictured(shapes: list[Shape], unseen: Episode, gains: np.ndarray) -> list[dict[str, float]]:
    rows, cameras = [], unseen.calibration.cameras
    for shape, snapshot in zip(shapes, unseen.snapshots(), strict=True):
        images = render(shape.gaussians, [View.of(camera) for camera in cameras.values()])
        for name, image, gain in zip(cameras, map(np.asarray, images), gains, strict=True):
            drawn, labels = np.clip(image[..., :3] * gain, 0, 1), OBJECT * snapshot.masks[name]
            rows.append(score_view(drawn, image[..., 4], snapshot.frames[name].rgb, labels, None))
    return rows


def trial(
    scratch: Path,
    body: str,
    kind: str,
    changes: Changes,
    seconds: float,
    folder: Path,
    seed: int = 0,
    noise_m: float = 0.0,
    pictures: bool = True,
) -> Scores:
    """Means over the ten frames, against the true material points that the tracks began on."""
    fall, disturb = reconstructed(scratch, body), _disturbance(noise_m)
    tracks, appearance = Tracks.load(seen(fall) / TRACK_FILE, body), Appearance(seen(fall))
    true_m = true_tracks(fall, FRAME_S * np.arange(FRAMES), tracks.points[0])
    tracks = replace(tracks, points=np.stack([disturb(at_m, n) for n, at_m in enumerate(tracks.points)]))
    gaussians = appearance.gaussians(SEEN - 1)
    gaussians = replace(gaussians, means_m=torch.as_tensor(disturb(gaussians.means_m.numpy(), SEEN - 1)))

    model = trained(_copies(tracks), folder, "toy", kind, merged([changes, _TRAINING]), seconds, seed)
    shapes = _predicted(model, tracks, last := Shape(tracks.points[-1], gaussians))
    rows = [
        score_mm(Prediction(SEEN - 1, frame, last.points_m, shape.points_m, true_m[frame]))
        for frame, shape in enumerate(shapes, SEEN)
    ]
    if pictures:
        rows += _pictured(shapes, Episode(fall / "unseen"), appearance.camera_gains)
    tracked_mm = 1000 * np.linalg.norm(tracks.points - true_m[:SEEN], axis=-1).mean()
    return means_of(rows) | steps_of(model) | {"track_error_mm": tracked_mm}
