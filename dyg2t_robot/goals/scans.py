"""Recognizes scans that hold more than the object: crops its table away, or identifies a whole scene."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial import ConvexHull

from dyg2t_robot.goals.tidying import VOXEL_M, Misplaced, label_components
from dyg2t_robot.perception.clouds import thin
from hardware.settings import Box, Points

MAX_SCENE_SPAN_M = 15.0
_MIN_SCENE_SPAN_M = 1.0
_MIN_CLOTH_SPAN_INCHES = 5.0
_MIN_SCAN_POINTS, _SAMPLE_COUNT, _HYPOTHESIS_COUNT = 200, 4000, 100
_PLANE_TOLERANCE_M = 0.01
_TABLE_SPANS_M = (0.15, 3.5)
_MIN_TABLE_FRACTION, _MIN_TABLE_COVERAGE = 0.4, 0.5
_MAX_TABLE_NOISE_M = 0.0045
_INLIER_SIGMAS, _THRESHOLD_SIGMAS, _PEAK_SIGMAS = 3.0, 2.5, 4.0
_MIN_HEIGHT_M = 0.0015
_PATCH_GAP_M, _OBJECT_GAP_M, _MARGIN_M = 0.01, 0.05, 0.005
_OBJECT_SPANS_M = (0.04, 1.0)
_MIN_PATCH_RATIO, _MIN_OBJECT_RATIO = 0.03, 0.2  # of the largest component's size
_MAX_WRINKLE_HEIGHT_M = 0.04
_MAX_VIEW_TANGENT, _MIN_VIEW_TANGENT = 1.5, 0.25  # of a depth camera's half field of view


class Scan(NamedTuple):
    """In metres, in the file's frame."""

    object_m: Points
    table_m: Points | None = None  # a sample of the table, if the file included it


class _Plane(NamedTuple):
    origin_m: Float[np.ndarray, " 3"]
    axes: Float[np.ndarray, "3 3"]  # columns: two directions in the plane, and the normal
    noise_m: float

    def to_local(self, points_m: Points) -> Points:
        return (points_m - self.origin_m) @ self.axes


def measure_span(points: Points) -> float:
    """Return the largest extent along an axis, without outliers, in the points' unit."""
    return float(np.ptp(np.percentile(_subsample(points), [0.5, 99.5], axis=0), axis=0).max())


def crop_table(points: Points, unit_m: float, region: Box) -> Scan | None:
    """Separate one object from the plane that it lies on. Return None if the points are no such scan.

    Raises:
        Misplaced: The plane is too large for `region`, and there is not exactly one object on it.
    """
    if (
        len(points) < _MIN_SCAN_POINTS
        or not _TABLE_SPANS_M[0] < unit_m * measure_span(points) < _TABLE_SPANS_M[1]
    ):
        return None
    sample_m = unit_m * _subsample(points)
    plane = _fit_plane(sample_m, _PLANE_TOLERANCE_M)
    threshold_m = max(_THRESHOLD_SIGMAS * plane.noise_m, _MIN_HEIGHT_M)
    local_m = plane.to_local(sample_m)
    is_table = np.abs(local_m[:, 2]) <= threshold_m
    if plane.noise_m > _MAX_TABLE_NOISE_M or is_table.mean() < _MIN_TABLE_FRACTION:
        return None
    hull = ConvexHull(local_m[is_table, :2], qhull_options="QJ")
    if not _is_filled(hull):
        return None
    region_size_m = np.ptp(region.corners, axis=0)[:2]
    is_oversized = hull.volume > region_size_m.prod()
    normal = plane.axes[:, 2]
    raised_m = unit_m * points[np.abs(points @ (unit_m * normal) - plane.origin_m @ normal) > threshold_m]
    objects = _find_objects(raised_m, plane)
    if len(objects) == 1 and _is_on_table(plane.to_local(objects[0]), hull, is_oversized):
        return Scan(objects[0], sample_m[is_table])
    if not is_oversized:
        return None
    size = " × ".join(f"{1000 * extent_m:.0f}" for extent_m in np.ptp(hull.points, axis=0))
    content = {
        0: f"nothing that stands {1000 * threshold_m:.1f} mm above it",
        1: "an object that reaches its edge",
    }
    raise Misplaced(
        f"holds a flat surface of {size} mm with {content.get(len(objects), f'{len(objects)} objects')}; "
        "if that is a table, crop the scan to the object"
    )


def is_scene(points: Points, unit_m: float) -> bool:
    """Whether the points are as large as a room, and fill a camera's view or lie on several large planes."""
    if not _MIN_SCENE_SPAN_M < unit_m * measure_span(points) < MAX_SCENE_SPAN_M:
        return False
    sample_m = unit_m * _subsample(points)
    return len(sample_m) >= _MIN_SCAN_POINTS and (_fills_frustum(sample_m) or _has_room_planes(sample_m))


def _subsample(points: Points) -> Points:
    """Sample randomly, since a stride could follow one column of a depth image."""
    if len(points) <= _SAMPLE_COUNT:
        return points
    return points[np.random.default_rng(0).integers(len(points), size=_SAMPLE_COUNT)]


def _fit_plane(points_m: Points, tolerance_m: float) -> _Plane:
    """Fit the dominant plane by RANSAC, and refine it on the points within three standard deviations."""
    corners_m = points_m[np.random.default_rng(0).integers(len(points_m), size=(3, _HYPOTHESIS_COUNT))]
    normals = np.cross(corners_m[1] - corners_m[0], corners_m[2] - corners_m[0])
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    normals = np.divide(normals, lengths, out=np.tile([0.0, 0, 1], (len(normals), 1)), where=lengths > 0)
    distances_m = np.abs(points_m @ normals.T - (corners_m[0] * normals).sum(1))
    is_inlier = distances_m[:, np.minimum(distances_m, tolerance_m).sum(0).argmin()] < tolerance_m
    for _ in range(4):
        origin_m = points_m[is_inlier].mean(0)
        offsets_m = points_m - origin_m
        axes = np.linalg.eigh(offsets_m[is_inlier].T @ offsets_m[is_inlier])[1][:, ::-1]
        residuals_m = np.abs(offsets_m @ axes[:, 2])
        noise_m = 1.4826 * float(np.median(residuals_m[is_inlier]))
        is_inlier = residuals_m <= _INLIER_SIGMAS * noise_m + 1e-9
    return _Plane(origin_m, axes, noise_m)


def _is_filled(hull: ConvexHull) -> bool:
    """Whether the points cover their 2D hull, as a table does and a curved rope does not."""
    cell_m = np.sqrt(6 * hull.volume / len(hull.points))
    if np.ptp(hull.points, axis=0).min() < _OBJECT_SPANS_M[0]:
        return False
    return bool(len(thin(hull.points, cell_m)) * cell_m**2 > _MIN_TABLE_COVERAGE * hull.volume)


def _find_objects(raised_m: Points, plane: _Plane) -> list[Points]:
    """Return the large connected components of the points off the plane, without patches of depth noise."""
    raised_m = raised_m[np.abs(raised_m - plane.origin_m).max(1, initial=0) < _TABLE_SPANS_M[1]]
    if not len(raised_m):
        return []
    raised_m = thin(raised_m, VOXEL_M / 2)
    heights_m = np.abs(plane.to_local(raised_m)[:, 2])
    # Hysteresis: a patch of noise barely passes the threshold, so patches are weighed above a higher one.
    labels = label_components(raised_m, _PATCH_GAP_M)
    excess_m = np.clip(heights_m - _INLIER_SIGMAS * plane.noise_m, 0, _PATCH_GAP_M)
    sizes = np.bincount(labels, excess_m)
    is_kept = np.isin(labels, labels[heights_m > _PEAK_SIGMAS * plane.noise_m])
    is_kept &= sizes[labels] >= _MIN_PATCH_RATIO * sizes.max()
    if not is_kept.any():
        return []
    raised_m, excess_m = raised_m[is_kept], excess_m[is_kept]
    # A dip in the noise can hide a stretch of a thin rope, so patches are joined across a wider gap.
    labels = label_components(raised_m, _OBJECT_GAP_M)
    sizes = np.bincount(labels, excess_m)
    components = (
        raised_m[labels == label] for label in np.flatnonzero(sizes >= _MIN_OBJECT_RATIO * sizes.max())
    )
    objects = (_keep_dominant_side(points_m, plane) for points_m in components)
    return [points_m for points_m in objects if np.ptp(points_m, axis=0).max() > _OBJECT_SPANS_M[0]]


def _keep_dominant_side(points_m: Points, plane: _Plane) -> Points:
    """An object is on one side of the table, so adjacent points on the other side are noise."""
    is_positive = plane.to_local(points_m)[:, 2] > 0
    return points_m[is_positive == (is_positive.mean() > 0.5)]


def _is_on_table(local_m: Points, hull: ConvexHull, is_oversized: bool) -> bool:
    """Whether a raised part is an object of its own. It could be a fold or a wrinkle of a flat cloth."""
    local_m = _subsample(local_m)
    inset_m = -(local_m[:, :2] @ hull.equations[:, :2].T + hull.equations[:, 2]).max(1)
    if np.percentile(inset_m, 1) < _MARGIN_M or np.ptp(local_m, axis=0).max() > _OBJECT_SPANS_M[1]:
        return False
    # A wrinkle tapers into the plane, whereas an object has steep sides.
    median_m, peak_m = np.percentile(np.abs(local_m[:, 2]), [50, 98])
    return bool(is_oversized or peak_m > _MAX_WRINKLE_HEIGHT_M or median_m > 0.55 * peak_m)


def _fills_frustum(points_m: Points) -> bool:
    """Whether a camera at the origin, looking along +z or -z, sees the points across its whole image."""
    depths_m = points_m[:, 2] * np.sign(np.median(points_m[:, 2]))
    if np.percentile(depths_m, 20) <= 0:
        return False
    # Pixels without depth are often saved as (0, 0, 0).
    low, high = np.percentile(points_m[depths_m > 0, :2] / depths_m[depths_m > 0, None], [1, 99], axis=0)
    half_widths = np.concatenate([-low, high])
    return bool(half_widths.max() < _MAX_VIEW_TANGENT and np.sort(half_widths)[1] > _MIN_VIEW_TANGENT)


def _has_room_planes(points_m: Points) -> bool:
    """Whether a large plane has things standing on it, or a second one such as a wall or the floor."""
    tolerance_m, span_m = 2 * _PLANE_TOLERANCE_M, measure_span(points_m)
    distances_m = np.abs(_fit_plane(points_m, tolerance_m).to_local(points_m)[:, 2])
    if np.mean(distances_m < tolerance_m) < 0.15:
        return False
    if span_m < _MIN_CLOTH_SPAN_INCHES:
        return bool(np.mean(distances_m > 0.1) > 0.03)
    # A folded cloth in inches also has two planes, but they are closer together than this.
    rest_m = points_m[distances_m > 0.08 * span_m]
    if len(rest_m) < 0.05 * len(points_m):
        return False
    return bool(np.mean(np.abs(_fit_plane(rest_m, tolerance_m).to_local(rest_m)[:, 2]) < tolerance_m) > 0.2)
