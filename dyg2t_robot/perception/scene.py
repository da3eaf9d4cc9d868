"""Builds the guard's picture of the table, and decides what in it is unexplained."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool
from scipy.spatial import KDTree

from dyg2t_robot.perception.clouds import clusters, voxel_labels
from dyg2t_robot.rig_settings import RigSettings
from hardware.arrays import library
from hardware.scene import Scene
from hardware.settings import Box, Points

_AROUND_FENCE_M = 0.06
_ABOVE_FENCE_M = 0.25
_PART_OF_OBJECT_M = 0.02
_MIN_HEIGHT_M = 0.01
_AROUND_BOX_M = 0.008
_AROUND_CLUTTER_M = 0.004
_PIECE_M = 0.045
# Noise is scattered; a thing fills this many points of the fused cloud within one such cube.
_CUBE_M, _POINTS_IN_CUBE = 0.025, 20


def watched_region(rig: RigSettings) -> Box:
    """The fence, and a border in which a reaching hand shows."""
    (x0, y0, _), (x1, y1, z1) = rig.fence.low, rig.fence.high
    border_m = _AROUND_FENCE_M
    return Box(
        low=(x0 - border_m, y0 - border_m, 0.0), high=(x1 + border_m, y1 + border_m, z1 + _ABOVE_FENCE_M)
    )


def outside(cloud_m: Points, boxes: Sequence[Box]) -> Bool[np.ndarray, " points"]:
    free = library(cloud_m).ones_like(cloud_m[:, 0], dtype=bool)
    for box in boxes:
        free &= ~box.contains(cloud_m, _AROUND_BOX_M)
    return free


def _others(cloud_m: Points, object_m: Points, boxes: Sequence[Box]) -> Points:
    """Things that are neither the object nor in a box."""
    others_m = cloud_m[(cloud_m[:, 2] > _MIN_HEIGHT_M) & outside(cloud_m, boxes)]
    others_m = others_m[np.isinf(KDTree(object_m).query(others_m, distance_upper_bound=_PART_OF_OBJECT_M)[0])]
    if not len(others_m):
        return others_m
    cubes = voxel_labels(others_m, _CUBE_M)
    return others_m[np.bincount(cubes)[cubes] >= _POINTS_IN_CUBE]


def _box_around(points_m: Points) -> Box:
    low, high = points_m.min(0) - _AROUND_CLUTTER_M, points_m.max(0) + _AROUND_CLUTTER_M
    return Box(low=(low[0], low[1], 0.0), high=high.tolist())


def find_clutter(cloud_m: Points, object_m: Points, rig: RigSettings) -> tuple[Box, ...]:
    """Boxes around the things that stand on the table, below the tool's travel and wholly in view.

    A hand is none of them: its arm crosses the edge of the watched region, or rises too high.
    """
    boxes, (edge_low, edge_high) = [], watched_region(rig).corners[:, :2]
    for part_m in clusters(_others(cloud_m, object_m, rig.keep_out), _CUBE_M):
        low, high = part_m.min(0), part_m.max(0)
        in_view = (low[:2] > edge_low + _CUBE_M).all() and (high[:2] < edge_high - _CUBE_M).all()
        if in_view and low[2] < 2 * _MIN_HEIGHT_M and high[2] + _AROUND_CLUTTER_M < rig.travel_height_m:
            # One box around a long thing, such as a cable, would swallow what lies beside it.
            is_long = (high - low).max() > 3 * _PIECE_M
            pieces = voxel_labels(part_m[:, :2], _PIECE_M) * is_long
            boxes += [_box_around(part_m[pieces == piece]) for piece in range(pieces.max() + 1)]
    return tuple(boxes)


def picture(
    time_s: float, cloud_m: Points, object_m: Points, clutter: tuple[Box, ...], rig: RigSettings
) -> Scene:
    """`cloud_m` is all that the cameras see but table and arm; `object_m` is the tracked object."""
    unexplained_m = _others(cloud_m, object_m, rig.keep_out + clutter)
    # The tracked object also fills in the parts of it that the arm hides.
    scene = Scene.from_points(time_s, watched_region(rig), np.concatenate([cloud_m, object_m]), unexplained_m)
    return replace(scene, clutter=clutter)
