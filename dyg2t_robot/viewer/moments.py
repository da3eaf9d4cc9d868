"""What the viewer shows: a timeline of moments, whether they come from files or from a running loop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation

from calibration.record import Calibration
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.reports.drawing import Picture
from dyg2t_robot.settings import Settings
from hardware.settings import Box, Points
from hardware.sweep import Move, Moves

_PICTURE_WIDTH = 320
_CLOUD_COLUMNS = 210
_AROUND_FENCE_M = 0.03
_MAX_POINTS = 5000


def spread(total: int, most: int = _MAX_POINTS) -> np.ndarray:
    """At most this many rows, from all over an array."""
    return np.linspace(0, total - 1, min(total, most)).astype(int)


@dataclass(frozen=True, eq=False)
class Tracked:
    """The object's points, and the same points with its parts clear of each other."""

    points_m: Points
    rest_m: Points


@dataclass(frozen=True, eq=False)
class Choice:
    """A move, and what is known of it. `predicted_m` and `observed_m` are `before`'s points after it."""

    move: Move
    note: str
    before: Tracked | None = None
    predicted_m: Points | None = None
    observed_m: Points | None = None
    candidates: Moves | None = None
    costs_m: Float[np.ndarray, " moves"] | None = None


@dataclass(frozen=True)
class Sight:
    """What the cameras saw, made small enough to keep and to send."""

    pictures: dict[str, Picture]
    cloud_m: Points
    cloud_rgb: UInt8[np.ndarray, "points 3"]

    @classmethod
    def of(cls, snapshot: Snapshot, calibration: Calibration, fence: Box) -> Self:
        pictures, clouds_m, colours = {}, [], []
        for name, frame in snapshot.frames.items():
            camera = calibration.cameras[name]
            size = _PICTURE_WIDTH, round(_PICTURE_WIDTH * camera.height / camera.width)
            pictures[name] = cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA)
            step = max(camera.width // _CLOUD_COLUMNS, 1)
            rows, columns = (step * index for index in frame.depth[::step, ::step].nonzero())
            depth_m = camera.depth_unit_m * frame.depth[rows, columns, None]
            points_m = camera.pose[:3, 3] + depth_m * camera.rays_through(np.column_stack([columns, rows]))
            near = fence.contains(points_m, _AROUND_FENCE_M)
            clouds_m.append(points_m[near].astype(np.float32))
            colours.append(frame.rgb[rows[near], columns[near]])
        return cls(pictures, np.concatenate(clouds_m), np.concatenate(colours))


@dataclass(frozen=True)
class Splats:
    means_m: Float[np.ndarray, "gaussians 3"]
    wxyz: Float[np.ndarray, "gaussians 4"]
    scales_m: Float[np.ndarray, "gaussians 3"]
    opacities: Float[np.ndarray, " gaussians"]
    colours: Float[np.ndarray, "gaussians 3"]

    def covariances_m2(self) -> Float[np.ndarray, "gaussians 3 3"]:
        turns = Rotation.from_quat(self.wxyz.astype(float), scalar_first=True).as_matrix()
        axes_m = turns * self.scales_m[:, None]
        return axes_m @ axes_m.mT


@dataclass(frozen=True)
class Moment:
    note: str
    tracked: Tracked | None = None
    trails_m: Float[np.ndarray, "frames points 3"] | None = None
    tools_m: Points | None = None
    skeleton_m: Float[np.ndarray, "8 3"] | None = None
    sight: Sight | None = None
    splats: Splats | None = None
    choice: Choice | None = None


@dataclass
class Timeline:
    """Each of `moments` reads its frame when it is called. `model` is the one that a run planned with."""

    title: str
    settings: Settings
    moments: list[Callable[[], Moment]]
    calibration: Calibration | None = None
    goal_m: Points | None = None
    obstacles_m: Float[np.ndarray, "boxes 2 3"] = field(default_factory=lambda: np.zeros((0, 2, 3)))
    notes: tuple[str, ...] = ()
    model: str | None = None
