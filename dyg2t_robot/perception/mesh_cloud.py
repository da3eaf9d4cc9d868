"""The visible surface of a masked object: the mask gives the outline, and depth the height."""

import cv2
import numpy as np

from dyg2t_robot.perception.depth_view import DepthView
from dyg2t_robot.perception.labels import Mask
from dyg2t_robot.perception.morphology import erode_mask, find_window
from dyg2t_robot.perception.pixel_classes import EDGE, NO_READING
from hardware.settings import Points

_MAX_SHEET_HEIGHT_M, _MIN_SHEET_HEIGHT_M = 0.012, 0.001
_FLAT_SIGMAS = 2.0
_MAX_POINT_COUNT = 20_000


def compute_surface_points(view: DepthView, mask: Mask, is_sheet: bool) -> Points:
    """Return world points for the pixels of `mask`.

    Within a ramp's width of the outline, and in holes, heights are continued from the interior.
    """
    if not mask.any():
        return np.zeros((0, 3))
    window = find_window(mask, view.ramp_px)
    crop, classes, heights_m = mask[window].copy(), view.classes[window], view.heights_m[window]
    is_corrupt = (view.near_arm[window] & view.raised[window]) | (classes == EDGE)
    is_measured = crop & (classes != NO_READING) & ~is_corrupt
    # An occluder's edge is no outline of the object.
    is_interior = is_measured & erode_mask(crop | view.hidden[window], view.ramp_px // 2)
    size_px = (2 * (view.ramp_px // 2) + 3,) * 2
    weights = cv2.blur(is_interior.astype(np.float32), size_px)
    is_continued = ~is_interior & (weights > 1e-3)
    slopes = np.abs(view.rays[window][..., 2]) / np.linalg.norm(view.rays[window][..., :2], axis=-1).clip(
        1e-3
    )
    eye_height_m = float(view.camera.pose[2, 3])
    continued_m, range_m = (
        cv2.blur(image * is_interior, size_px) / weights.clip(min=1e-3)
        for image in (heights_m, (eye_height_m - heights_m) / slopes.clip(min=1e-3))
    )
    # A wall that faces the camera has no ramp. It continues at its horizontal range, not at its height.
    wall_m = np.maximum(np.minimum(continued_m, eye_height_m - range_m * slopes), heights_m * is_measured)
    continued_m = np.where(continued_m > _MAX_SHEET_HEIGHT_M, wall_m, continued_m)
    heights_m = np.where(is_continued, continued_m, heights_m)
    has_height = crop & (is_measured | is_continued) & ~is_corrupt
    if is_sheet:
        is_low = is_measured & (heights_m < _MAX_SHEET_HEIGHT_M)
        top_m = max(float(np.median(heights_m[is_low])) if is_low.any() else 0.0, _MIN_SHEET_HEIGHT_M)
        # Shrink deviations that noise explains, and leave folds nearly as they are.
        deviations_m = np.where(has_height, heights_m - top_m, 0)
        ratios = (deviations_m / (_FLAT_SIGMAS * view.noise.height_sigma_m)) ** 4
        heights_m = top_m + deviations_m * ratios / (1 + ratios)
        has_height |= crop & (classes == NO_READING) & ~view.near_arm[window]
    rows, columns = np.nonzero(has_height)
    stride = len(rows) // _MAX_POINT_COUNT + 1
    rows, columns = rows[::stride], columns[::stride]
    pixels = (rows + window[0].start) * view.camera.width + columns + window[1].start
    return view.compute_points(pixels, heights_m[rows, columns].clip(min=0))
