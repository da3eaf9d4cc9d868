"""Failures staged on the second half of a simulated episode, and how the tracker judges each frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.trials import covered
from benchmarks.truth import true_tracks
from dyg2t_robot.config import load_settings
from dyg2t_robot.episodes.recording import Episode, Snapshot
from dyg2t_robot.tracking.failure import Cause
from dyg2t_robot.tracking.tracker import Tracker
from hardware.optics import Lens
from hardware.pinhole import Pinhole
from hardware.protocols import Frame
from hardware.settings import Points

_BOARD_HEIGHT_M = 0.2
_COVERED_FRAME_COUNT = 8
_CAMERA_ROTATION_RAD = np.radians(2.5)
_ADDED_NOISE_M, _NOISE_BLUR_PX = 0.015, 6
_LIGHT_GAINS = (0.25, 0.35, 0.6)
_CENTERLINE_SAMPLE_COUNT = 50


class FrameResult(NamedTuple):
    error_mm: float
    confidence: float
    is_valid: bool
    cause: Cause | None


@dataclass(frozen=True)
class Context:
    cameras: dict[str, Pinhole]
    object_center_m: np.ndarray  # when the failure begins
    seed: int


def _edit_frames(snapshot: Snapshot, edit: Callable[[str, Frame], Frame]) -> Snapshot:
    return replace(snapshot, frames={name: edit(name, frame) for name, frame in snapshot.frames.items()})


def cover_cameras(snapshot: Snapshot, index: int, context: Context) -> Snapshot:
    return covered(snapshot) if index < _COVERED_FRAME_COUNT else snapshot


def hide_half(snapshot: Snapshot, index: int, context: Context) -> Snapshot:
    """A gray board hangs before each camera, and hides the table on one side of the object's center."""
    normal = np.array([np.cos(context.seed), np.sin(context.seed)])

    def draw_board(name: str, frame: Frame) -> Frame:
        camera = context.cameras[name]
        eye_m, rays = camera.pose[:3, 3], camera.rays()
        ranges_m = eye_m[2] / np.maximum(-rays[..., 2], 1e-3)
        offsets_m = eye_m[:2] + ranges_m[..., None] * rays[..., :2] - context.object_center_m[:2]
        is_board = (offsets_m @ normal > 0) & (np.abs(offsets_m).max(-1) < 0.3)
        board_depth = ranges_m * (1 - _BOARD_HEIGHT_M / eye_m[2]) / camera.depth_unit_m
        rgb = np.where(is_board[..., None], np.array([90, 100, 110], np.uint8), frame.rgb)
        return replace(frame, rgb=rgb, depth=np.where(is_board, board_depth, frame.depth).astype(np.uint16))

    return _edit_frames(snapshot, draw_board)


def rotate_camera(snapshot: Snapshot, index: int, context: Context) -> Snapshot:
    """The first camera is knocked about a random axis through its center."""
    name, camera = next(iter(context.cameras.items()))
    axis = np.random.default_rng(context.seed).normal(size=3)
    rotation = Rotation.from_rotvec(_CAMERA_ROTATION_RAD * axis / np.linalg.norm(axis)).as_matrix()
    frame, intrinsics = snapshot.frames[name], Lens.of(camera).matrix
    depth = frame.depth * (camera.rays() @ camera.pose[:3, :3] @ rotation[2])
    rgb, depth = (
        cv2.warpPerspective(
            image,
            intrinsics @ rotation @ np.linalg.inv(intrinsics),
            image.shape[1::-1],
            flags=cv2.INTER_NEAREST,
        )
        for image in (frame.rgb, depth.round().astype(np.uint16))
    )
    return replace(snapshot, frames=snapshot.frames | {name: replace(frame, rgb=rgb, depth=depth)})


def change_light(snapshot: Snapshot, index: int, context: Context) -> Snapshot:
    """The light turns dim and blue."""
    return _edit_frames(
        snapshot, lambda _, frame: replace(frame, rgb=(frame.rgb * _LIGHT_GAINS).astype(np.uint8))
    )


def add_depth_noise(snapshot: Snapshot, index: int, context: Context) -> Snapshot:
    rng = np.random.default_rng([context.seed, index])

    def add_noise(name: str, frame: Frame) -> Frame:
        noise = cv2.GaussianBlur(rng.standard_normal(frame.depth.shape, np.float32), (0, 0), _NOISE_BLUR_PX)
        unit_m = context.cameras[name].depth_unit_m
        noise *= _ADDED_NOISE_M / noise.std() * (frame.depth * unit_m) ** 2 / unit_m
        return replace(frame, depth=(frame.depth + noise).clip(0, 65535).astype(np.uint16))

    return _edit_frames(snapshot, add_noise)


def keep_snapshot(snapshot: Snapshot, index: int, context: Context) -> Snapshot:
    return snapshot


Edit = Callable[[Snapshot, int, Context], Snapshot]


def track_staged(
    object_name: str, episodes: tuple[Path, Path], edit: Edit, camera_count: int, seed: int
) -> list[FrameResult]:
    """Track the first third of one episode, and then the rest of the other under `edit`.

    The two are the same, unless the failure is that the object is swapped. Their cameras must agree.
    """
    first, second = map(Episode, episodes)
    names = select_camera_names(camera_count, seed)
    cameras = {name: first.calibration.cameras[name] for name in names}
    settings = load_settings(object_name).for_planning()
    tracker = Tracker(first.calibration.model_copy(update={"cameras": cameras}), settings)
    snapshots = [list(_select_cameras(episode, names)) for episode in (first, second)]
    onset = len(snapshots[0]) // 3
    estimates = [tracker.update(snapshot).estimate for snapshot in snapshots[0][:onset]]
    if estimates[0] is None or estimates[-1] is None:
        return []
    context = Context(cameras, estimates[-1].points_m.mean(0), seed)
    times_s = np.array([snapshot.time_s for snapshot in snapshots[1]])
    true_m = _load_true_points(object_name, second.folder, times_s, estimates[0].points_m)
    results = []
    for index, snapshot in enumerate(snapshots[1][onset:]):
        observation = tracker.update(edit(snapshot, index, context))
        assert observation.estimate is not None
        error_m = _measure_error(object_name, observation.estimate.points_m, true_m[onset + index])
        cause = observation.failure.cause if observation.failure else None
        results.append(FrameResult(1000 * error_m, observation.estimate.confidence, observation.found, cause))
    return results


def select_camera_names(camera_count: int, seed: int) -> list[str]:
    return [f"camera_{(seed + index) % 4}" for index in range(camera_count)]


def _select_cameras(episode: Episode, names: list[str]) -> Iterator[Snapshot]:
    for snapshot in episode.snapshots():
        yield replace(snapshot, frames={name: snapshot.frames[name] for name in names})


def _load_true_points(object_name: str, episode: Path, times_s: np.ndarray, first_m: Points) -> np.ndarray:
    if object_name != "rope":
        return true_tracks(episode, times_s, first_m)
    truth = np.load(episode / "truth.npz")
    return truth["points"][np.searchsorted(truth["times"], times_s)]


def _measure_error(object_name: str, points_m: Points, true_m: Points) -> float:
    """The mean distance between matching points; for a rope, of its center line in the nearer direction."""
    if object_name != "rope":
        return float(np.linalg.norm(points_m - true_m, axis=1).mean())
    line_m, true_line_m = (
        surface_m.reshape(_CENTERLINE_SAMPLE_COUNT, -1, 3).mean(1) for surface_m in (points_m, true_m)
    )
    return min(float(np.linalg.norm(way_m - true_line_m, axis=1).mean()) for way_m in (line_m, line_m[::-1]))
