"""Finds the failures that the cameras show whatever the object is."""

from collections.abc import Callable
from itertools import takewhile

import numpy as np
from scipy.spatial.distance import pdist

from dyg2t_robot.perception.clouds import clusters
from dyg2t_robot.perception.depth_segmentation import Views
from dyg2t_robot.perception.depth_view import DepthView
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.perception.pixel_classes import PEAK_SIGMAS
from dyg2t_robot.perception.pixel_labeler import PixelLabeler
from dyg2t_robot.tracking.failure import Failure
from hardware.settings import Points

_MAX_COVERED_FRACTION = 0.7
_PART_GAP_M, _MIN_OBJECT_SPAN_M = 0.02, 0.1
_MAX_CENTER_DISTANCE_M = 0.015
_MAX_COLOR_SHIFT = 0.3
# A D435, the noisiest of the usual cameras, has about 2 mm at 0.8 m.
_MAX_USUAL_HEIGHT_SIGMA_M = 0.0025


def diagnose_calibration(foreground: Foreground) -> Failure | None:
    """Return a failure if a camera sees the table elsewhere than in its first frame."""
    if not (names := foreground.moved_cameras):
        return None
    return Failure(
        "calibration",
        f"{', '.join(names)} no longer sees the table where it did, so it has moved; repeat the calibration",
    )


def diagnose_images(views: Views, labelers: dict[str, PixelLabeler]) -> Failure | None:
    """Return why the images cannot show the object well, or None if nothing prevents it."""
    if not views:
        return None
    if (covered := min(map(_measure_covered_fraction, views.values()))) > _MAX_COVERED_FRACTION:
        return Failure("occlusion", f"{covered:.0%} of the table or more is hidden from every camera")
    if not labelers:
        return None
    gains = np.array([labeler.measure_color_gains(views[name]) for name, labeler in labelers.items()])
    if (shift := np.median(np.abs(np.nan_to_num(gains, nan=1.0) - 1).max(1))) > _MAX_COLOR_SHIFT:
        return Failure(
            "color",
            f"the table's color has changed by {shift:.0%} since the first frame; keep the light and the "
            "exposure constant",
        )
    has_distinct_color = any(labeler.has_distinct_color for labeler in labelers.values())
    return None if has_distinct_color else _diagnose_contrast(views)


def diagnose_detection(
    foreground: Foreground, locate_in_view: Callable[[str], Points | None]
) -> Failure | None:
    """Return why a first frame shows no object, or None if the cause lies in its shape.

    `locate_in_view` returns the object's surface as the named camera alone finds it.
    """
    views = foreground.views
    if not views:
        return None
    if failure := diagnose_images(views, {}):
        return failure
    spans_m = (np.ptp(part_m, axis=0).max() for part_m in clusters(foreground.cloud_m, _PART_GAP_M))
    if max(spans_m, default=0) < _MIN_OBJECT_SPAN_M:
        return _diagnose_contrast(views)
    if len(views) < 2:
        return None
    surfaces_m = list(takewhile(lambda surface_m: surface_m is not None, map(locate_in_view, views)))
    if len(surfaces_m) < len(views):
        return None
    centers_m = np.mean(np.array(surfaces_m), axis=1)
    if (distance_m := pdist(centers_m).max()) < _MAX_CENTER_DISTANCE_M:
        return None
    return Failure(
        "calibration",
        f"each camera finds it alone, but up to {1000 * distance_m:.0f} mm apart; repeat the calibration",
    )


def _diagnose_contrast(views: Views) -> Failure:
    """Describe an object that neither its color nor its height separates from the table."""
    noise = min((view.noise for view in views.values()), key=lambda noise: noise.height_sigma_m)
    limit = f"depth shows only what is over {1000 * PEAK_SIGMAS * noise.height_sigma_m:.0f} mm high"
    if noise.height_sigma_m > _MAX_USUAL_HEIGHT_SIGMA_M:
        return Failure(
            "noise",
            f"the depth noise on the table is {1000 * noise.height_sigma_m:.1f} mm (usual: up to "
            f"{1000 * _MAX_USUAL_HEIGHT_SIGMA_M:.1f}), so {limit}; move the cameras closer, shade the table "
            "from sunlight, or use a table of another color than the object's",
        )
    return Failure(
        "color",
        f"nothing differs enough from the table's color, and {limit}; use a contrasting table or a mask",
    )


def _measure_covered_fraction(view: DepthView) -> float:
    is_covered = view.hidden | view.raised
    return float(np.mean(is_covered[view.over_region])) if view.over_region.any() else 1.0
