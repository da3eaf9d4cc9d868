"""Classifies a depth image's pixels by geometry alone."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from dyg2t_robot.geometry.segments import get_segment_ends, project_onto_segment
from dyg2t_robot.perception.sensor_noise import DepthImage
from hardware.jit import compile_kernel
from hardware.settings import Points
from hardware.transforms import Vector

# EDGE is raised, on a surface so nearly along the ray that it is a depth discontinuity.
# PEAK is raised by more than noise reaches anywhere on a table. OUTSIDE is raised, and not in the region.
NO_READING, TABLE, EDGE, RAISED, PEAK, ARM, OUTSIDE = range(7)
Classes = UInt8[np.ndarray, "height width"]
Heights = Float[np.ndarray, "height width"]

RAISED_SIGMAS, PEAK_SIGMAS = 3.0, 5.5
_MAX_INCIDENCE_TANGENT = 5.0


class Capsules(NamedTuple):
    """The arm: a polyline, and a radius for each of its segments."""

    line_m: Points
    radii_m: Float[np.ndarray, " segments"]


class Thresholds(NamedTuple):
    sigma_at_1m_m: float
    min_height_m: float
    edge_jump_m: float
    depth_unit_m: float
    focal_length_px: float


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def classify_pixels(
    depth: DepthImage,
    eye_m: Vector,
    rays: Float[np.ndarray, "height width 3"],
    bounds_m: Float[np.ndarray, "2 3"],
    arm: Capsules,
    thresholds: Thresholds,
) -> tuple[Classes, Heights]:
    """Return each pixel's class, and its height above the table in metres (0 with no reading)."""
    height, width = depth.shape
    classes, heights_m = np.zeros((height, width), np.uint8), np.zeros((height, width), np.float32)
    for row in range(height):
        for column in range(width):
            if depth[row, column] == 0:
                continue
            range_m = depth[row, column] * thresholds.depth_unit_m
            z = eye_m[2] + range_m * rays[row, column, 2]
            heights_m[row, column] = z
            sigma_m = thresholds.sigma_at_1m_m * range_m * range_m * abs(rays[row, column, 2])
            if z <= max(thresholds.min_height_m, RAISED_SIGMAS * sigma_m):
                classes[row, column] = TABLE
                continue
            x, y = eye_m[0] + range_m * rays[row, column, 0], eye_m[1] + range_m * rays[row, column, 1]
            if _is_in_capsules(x, y, z, arm):
                classes[row, column] = ARM
            elif not (
                bounds_m[0, 0] < x < bounds_m[1, 0]
                and bounds_m[0, 1] < y < bounds_m[1, 1]
                and z < bounds_m[1, 2]
            ):
                classes[row, column] = OUTSIDE
            elif _is_on_edge(depth, row, column, thresholds):
                classes[row, column] = EDGE
            else:
                classes[row, column] = PEAK if z > PEAK_SIGMAS * sigma_m else RAISED
    return classes, heights_m


@compile_kernel(inline="always")
def _is_on_edge(depth: DepthImage, row: int, column: int, thresholds: Thresholds) -> bool:
    """Whether the pixel hangs behind a nearer neighbor. The near side of a discontinuity is real."""
    center = float(depth[row, column])
    nearest = center
    for other_row, other_column in (
        (row - 2, column),
        (row + 2, column),
        (row, column - 2),
        (row, column + 2),
    ):
        is_inside = 0 <= other_row < depth.shape[0] and 0 <= other_column < depth.shape[1]
        if is_inside and depth[other_row, other_column] > 0:
            nearest = min(nearest, float(depth[other_row, other_column]))
    grazing_m = 2 * _MAX_INCIDENCE_TANGENT * center * thresholds.depth_unit_m / thresholds.focal_length_px
    noise_m = thresholds.sigma_at_1m_m * (center * thresholds.depth_unit_m) ** 2
    return (center - nearest) * thresholds.depth_unit_m > min(grazing_m, thresholds.edge_jump_m) + noise_m


@compile_kernel(inline="always")
def _is_in_capsules(x: float, y: float, z: float, arm: Capsules) -> bool:
    for index in range(len(arm.radii_m)):
        _, dx, dy, dz = project_onto_segment(x, y, z, get_segment_ends(arm.line_m, index))
        if dx * dx + dy * dy + dz * dz < arm.radii_m[index] ** 2:
            return True
    return False
