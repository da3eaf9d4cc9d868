"""Renders known geometry into a camera's masks."""

from itertools import pairwise

import cv2
import numpy as np

from dyg2t_robot.perception.labels import Mask
from dyg2t_robot.perception.pixel_classes import Capsules
from hardware.pinhole import Pinhole
from hardware.settings import Points

_PIECES_PER_CAPSULE = 3


def render_capsules(camera: Pinhole, capsules: Capsules) -> Mask:
    """Return the pixels that the capsules cover."""
    covered = np.zeros((camera.height, camera.width), np.uint8)
    points_m = np.linspace(capsules.line_m[:-1], capsules.line_m[1:], _PIECES_PER_CAPSULE + 1, axis=1)
    projected = camera.project(points_m.reshape(-1, 3)).reshape(points_m.shape).tolist()
    for radius_m, axis in zip(capsules.radii_m.tolist(), projected, strict=True):
        for start, end in pairwise(axis):
            if (range_m := min(start[2], end[2])) > radius_m:
                start_px, end_px = ((round(column), round(row)) for column, row, _ in (start, end))
                cv2.line(covered, start_px, end_px, 1, max(round(2 * camera.fx * radius_m / range_m), 1))
    return covered.view(bool)


def render_points(camera: Pinhole, points_m: Points, values: np.ndarray | None = None) -> np.ndarray:
    """Return an image of the largest of `values` that projects into each pixel, or a mask of the points."""
    columns, rows, ranges_m = camera.project(points_m).T
    columns, rows = np.round(columns).astype(int), np.round(rows).astype(int)
    in_view = (
        (ranges_m > 0) & (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.height)
    )
    values = np.ones(len(points_m), bool) if values is None else values
    image = np.zeros((camera.height, camera.width), values.dtype)
    np.maximum.at(image, (rows[in_view], columns[in_view]), values[in_view])
    return image
