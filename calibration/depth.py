"""Refines a bundle on the depth images: each camera's depth scale and pose, and the table's plane."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibration.bundle import Bundle
from calibration.views import View
from hardware.extras import library
from hardware.settings import Points
from hardware.transforms import Transform, apply

_MIN_POINTS = 50
_MIN_VIEWS = 6
_INLIER_M = 0.006
_WORTH_M = 0.0005


@dataclass(frozen=True)
class DepthFit:
    """`held_out_m`: how far from the boards this camera's depth lies, on views that the fit did not see."""

    scale: float
    root_from_camera: Transform
    held_out_m: float | None


@dataclass(frozen=True)
class _Patch:
    """Depth points of one board and that board's pose, in a camera's frame."""

    points_m: Points
    camera_from_board: Transform

    def heights_m(self, scale: float, nudge: Transform) -> np.ndarray:
        return apply(np.linalg.inv(self.camera_from_board) @ nudge, scale * self.points_m)[:, 2]

    def scale(self) -> float:
        normal, centre_m = self.camera_from_board[:3, 2:].T
        return float(np.median(normal @ centre_m / (self.points_m @ normal)))


def fit_depth(bundle: Bundle, views: Sequence[View], name: str) -> DepthFit:
    """Stereo depth is often a percent or two off, and may sit a little askew to the colour image."""
    pose = bundle.cameras[name]
    patches = [
        _Patch(seen.on_board_m, np.linalg.inv(pose) @ bundle.board(view))
        for view in views
        if (seen := view.sightings.get(name)) and len(seen.on_board_m) >= _MIN_POINTS
    ]
    if len(patches) < _MIN_VIEWS:
        return DepthFit(1.0, pose, None)
    halves = (patches[::2], patches[1::2]), (patches[1::2], patches[::2])
    errors_m = [
        float(np.mean([_offset_m(tested, *_fit(fitted, moved)) for fitted, tested in halves]))
        for moved in (False, True)
    ]
    # The corners fix the pose better than noisy depth does, so it moves only where that clearly helps.
    moved = errors_m[1] < errors_m[0] - _WORTH_M
    scale, nudge = _fit(patches, moved)
    return DepthFit(scale, pose @ nudge, errors_m[moved])


def table_plane(points_m: Points, seed: int = 0) -> tuple[np.ndarray, np.ndarray] | None:
    """A point and the normal of the plane that most of the points lie in."""
    if len(points_m) < 10 * _MIN_POINTS:
        return None
    o3d = library("open3d")
    o3d.utility.random.seed(seed)
    near_m = points_m[_cloud(points_m).segment_plane(_INLIER_M, 3, 200)[1]]
    centre_m = near_m.mean(0)
    return centre_m, np.linalg.svd(near_m - centre_m, full_matrices=False)[2][2]


def _fit(patches: Sequence[_Patch], moved: bool) -> tuple[float, Transform]:
    scale, nudge = float(np.median([patch.scale() for patch in patches])), np.eye(4)
    for _ in range(3 * moved):
        scale = _solve_scale(patches, scale, nudge)
        nudge = _registration_step(patches, scale, nudge) @ nudge
    return scale, nudge


def _solve_scale(patches: Sequence[_Patch], scale: float, nudge: Transform) -> float:
    """Return the scale that best fits the boards jointly with a small rigid correction.

    A scale estimated alone absorbs part of the pose error, and rigid ICP cannot undo that.
    """
    jacobians, residuals_m = [], []
    for patch in patches:
        heights_m, normal = patch.heights_m(scale, nudge), patch.camera_from_board[:3, 2]
        inliers = np.abs(heights_m - np.median(heights_m)) < _INLIER_M
        points_m = apply(nudge, scale * patch.points_m[inliers])
        columns = (
            (points_m - nudge[:3, 3]) @ normal,
            np.cross(points_m, normal),
            np.tile(normal, (len(points_m), 1)),
        )
        jacobians.append(np.column_stack(columns))
        residuals_m.append(heights_m[inliers])
    return scale * (1 - float(np.linalg.lstsq(np.concatenate(jacobians), np.concatenate(residuals_m))[0][0]))


def _registration_step(patches: Sequence[_Patch], scale: float, nudge: Transform) -> Transform:
    """One step of point-to-plane ICP. Each point's board is known, so no neighbours are searched."""
    o3d, sources_m, targets_m, normals = library("open3d"), [], [], []
    for patch in patches:
        heights_m, normal = patch.heights_m(scale, nudge), patch.camera_from_board[:3, 2]
        near = np.abs(heights_m - np.median(heights_m)) < _INLIER_M
        sources_m.append(apply(nudge, scale * patch.points_m[near]))
        targets_m.append(sources_m[-1] - np.outer(heights_m[near], normal))
        normals.append(np.tile(normal, (near.sum(), 1)))
    target = _cloud(np.concatenate(targets_m))
    target.normals = o3d.utility.Vector3dVector(np.concatenate(normals))
    pairs = o3d.utility.Vector2iVector(np.arange(len(target.points), dtype=np.int32).repeat(2).reshape(-1, 2))
    estimator = o3d.pipelines.registration.TransformationEstimationPointToPlane()
    return np.array(estimator.compute_transformation(_cloud(np.concatenate(sources_m)), target, pairs))


def _offset_m(patches: Sequence[_Patch], scale: float, nudge: Transform) -> float:
    return float(np.sqrt(np.mean([np.median(patch.heights_m(scale, nudge)) ** 2 for patch in patches])))


def _cloud(points_m: Points) -> Any:
    o3d = library("open3d")
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points_m))
