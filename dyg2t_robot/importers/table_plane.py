"""Fits the table's plane to one camera's depth."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from hardware.settings import Points
from hardware.transforms import Transform, Vector, unit

_HYPOTHESIS_COUNT, _SCORED_POINT_COUNT, _REFINEMENT_COUNT = 300, 1500, 6
# The inlier threshold is a fraction of the range, so that the fit does not depend on the depth unit.
_INLIER_FRACTION_OF_RANGE = 0.006
_MIN_POINT_COUNT = 100
_MIN_INLIER_FRACTION = 0.2


@dataclass(frozen=True)
class TablePlane:
    """In the camera's frame. `normal` points to the camera's side."""

    normal: Vector
    camera_height_m: float
    inliers_m: Points

    def project(self, point_m: Vector) -> Vector:
        return point_m - (point_m @ self.normal + self.camera_height_m) * self.normal

    def get_world_from_camera(self, origin_m: Vector) -> Transform:
        """The world's origin is below `origin_m`, and its x axis points to the right of the image."""
        # A camera that is rolled by 90° has its own x axis near the normal.
        reference = np.array([1.0, 0, 0] if abs(self.normal[0]) < 0.9 else [0, 1.0, 0])
        y_axis = unit(np.cross(self.normal, reference))
        world_from_camera = np.eye(4)
        world_from_camera[:3, :3] = np.cross(y_axis, self.normal), y_axis, self.normal
        world_from_camera[:3, 3] = -world_from_camera[:3, :3] @ self.project(origin_m)
        return world_from_camera


def fit_table_plane(points_m: Points, is_near_object: Bool[np.ndarray, " points"]) -> TablePlane | None:
    """Select a plane by MSAC on the points near the object, then refine it on all of `points_m`.

    The floor or a wall may fill more of the image than the table. Returns None if no plane fits.
    """
    if len(near_m := points_m[is_near_object]) < _MIN_POINT_COUNT:
        return None
    rng = np.random.default_rng(0)
    threshold_m = _INLIER_FRACTION_OF_RANGE * np.median(near_m[:, 2])
    first_m, second_m, third_m = rng.choice(near_m, (3, _HYPOTHESIS_COUNT))
    normals = unit(np.cross(second_m - first_m, third_m - first_m) / threshold_m**2)
    distances_m = rng.choice(near_m, _SCORED_POINT_COUNT) @ normals.T - (first_m * normals).sum(1)
    costs = np.minimum(distances_m**2, threshold_m**2).sum(0)
    best = np.where(normals.any(1), costs, np.inf).argmin()
    center_m, normal = first_m[best], normals[best]
    for _ in range(_REFINEMENT_COUNT):
        is_inlier = np.abs((points_m - center_m) @ normal) < 2 * threshold_m
        center_m = points_m[is_inlier].mean(0)
        normal = np.linalg.eigh(np.cov(points_m[is_inlier].T))[1][:, 0]
    if is_inlier[is_near_object].mean() < _MIN_INLIER_FRACTION:
        return None
    normal = -normal * np.sign(normal @ center_m)
    return TablePlane(normal, float(-normal @ center_m), points_m[is_inlier])
