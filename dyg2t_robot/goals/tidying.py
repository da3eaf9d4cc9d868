"""Evens out a cloud, so that the order, the repeats and the density of its points stop mattering."""

import numpy as np
from jaxtyping import Int
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from dyg2t_robot.perception.clouds import group_means, radius_graph, thin, voxel_labels
from hardware.settings import Points

# No round number, so that rounded coordinates do not lie on the edge between two cells.
_GRAIN_M = 0.000413
VOXEL_M = 5 * _GRAIN_M
_REACH_M, _FAR_SHARE = 2.0, 0.1
_MIN_EXTENT_M = 0.02
_LINE_VOXELS, _MAX_VOXELS = 1000, 400_000
_SCANNED_GAP_M, _DRAWN_GAP_M, _STRAY_SHARE = 0.02, 0.08, 0.03
_GLANCED_POINTS = 50_000


class Misplaced(Exception):
    """Says why a cloud is no shape on the table. The text follows the file's name."""


def tidy(points: Points, unit_m: float, remove_outliers: bool = True) -> Points:
    """In metres, with one point for each voxel and no strays."""
    glance_m = unit_m * points[:: -(-len(points) // _GLANCED_POINTS)]
    middle_m = np.median(glance_m, axis=0)
    if np.mean(np.abs(glance_m - middle_m).max(1) > _REACH_M) > _FAR_SHARE:
        raise _wrongly_scaled(glance_m)
    grains_m = _grains(points, unit_m, middle_m)
    voxels_m = thin(grains_m + VOXEL_M / 2, VOXEL_M) - VOXEL_M / 2
    if len(voxels_m) > _MAX_VOXELS:
        raise Misplaced("fills more space than an object does; crop it to the object alone")
    kept_m = _without_strays(voxels_m) if remove_outliers and len(voxels_m) > 1 else voxels_m
    if len(kept_m) < 2 or np.ptp(kept_m, axis=0).max() < _MIN_EXTENT_M:
        raise _wrongly_scaled(glance_m)
    return kept_m


def _wrongly_scaled(points_m: Points) -> Misplaced:
    return Misplaced(f"is wrongly scaled: it spans {np.ptp(points_m, axis=0).max():.3g} m")


def _grains(points: Points, unit_m: float, middle_m: np.ndarray) -> Points:
    """The centres of the fine cells that hold a point, within reach of the middle."""
    reach = round(_REACH_M / _GRAIN_M)
    corner, side = np.round(middle_m / _GRAIN_M) - reach, 2 * reach + 1
    keys, near = np.zeros(len(points)), np.ones(len(points), bool)
    for column, first in zip(points.T, corner, strict=True):
        cells = np.round(column * (unit_m / _GRAIN_M)) - first
        near &= (cells >= 0) & (cells < side)
        keys = keys * side + cells
    ordered = np.sort(keys[near])
    occupied = ordered[np.diff(ordered, prepend=-1) > 0].astype(np.int64)
    return (np.column_stack(np.unravel_index(occupied, (side, side, side))) + corner) * _GRAIN_M


def _without_strays(points_m: Points) -> Points:
    spacing_m = np.median(KDTree(points_m).query(points_m, 2)[0][:, 1])
    # What is exactly level, or a bare line, was drawn, not scanned. Its points may be far apart on purpose.
    height_m = np.ptp(np.percentile(points_m[:, 2], [5, 95]))
    is_drawn = height_m < (2 * VOXEL_M if len(points_m) < _LINE_VOXELS else _GRAIN_M / 2)
    gap_m = max(_DRAWN_GAP_M if is_drawn else _SCANNED_GAP_M, 4 * spacing_m)
    parts = label_components(points_m, gap_m)
    sizes = np.bincount(parts)
    return points_m[sizes[parts] >= _STRAY_SHARE * sizes.max()]


def label_components(points_m: Points, gap_m: float) -> Int[np.ndarray, " points"]:
    """Label the connected components that gaps of about `gap_m` separate."""
    voxels = voxel_labels(points_m, gap_m / 3)
    return connected_components(radius_graph(group_means(points_m, voxels), gap_m), False)[1][voxels]
