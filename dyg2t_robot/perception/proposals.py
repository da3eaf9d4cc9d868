"""Proposes the object's pixels in a first frame that has no mask and no prompt."""

import cv2
import numpy as np

from dyg2t_robot.perception.depth_view import DepthView
from dyg2t_robot.perception.labels import Mask
from dyg2t_robot.perception.morphology import close_mask, dilate_mask, select_components
from dyg2t_robot.perception.pixel_classes import NO_READING, PEAK_SIGMAS, TABLE

_MIN_TABLE_SAMPLES = 50
_MEDIAN_TO_SIGMA = 1.4826
_OUTLIER_SIGMAS = 5.0
# In natural-log units: the least deviation that counts, and the darkest shadow.
_MIN_CHROMA_DEVIATION, _MIN_BRIGHTNESS_DEVIATION, _SHADOW_DEPTH = 0.12, 0.1, 0.8
_MIN_PIXEL_COUNT = 12
_MIN_STRAND_SPAN_M = 0.08
_SMOOTHING_LOSS_M = 0.012  # how much of a thin object's height block matching may remove
_MIN_SHEET_HEIGHT_M = 0.001
_MEAN_HEIGHT_SIGMAS = 4.0


def propose_by_depth(view: DepthView) -> Mask:
    return view.core & ~view.foreign


def propose_by_color(view: DepthView, body: str) -> Mask:
    """Return what is raised or has another color than the table, where that suits the `body`.

    Depth hardly shows a thin rope, so its shape alone must vouch for it later.
    """
    is_free = view.over_region & ~view.hidden & ~dilate_mask(view.foreign, view.ramp_px)
    is_unlike = find_color_outliers(view) & (is_free | view.raised & ~view.foreign)
    core = propose_by_depth(view)
    proposal = select_components(close_mask(is_unlike | core, 2), min_pixel_count=_MIN_PIXEL_COUNT)
    if body == "chain":
        return _select_strands(view, proposal, core)
    return select_components(proposal, core) if body == "solid" else _select_above_table(view, proposal)


def select_raised(view: DepthView, proposal: Mask) -> Mask:
    """Return the parts of `proposal` that depth shows above the table somewhere."""
    return proposal & select_components(dilate_mask(proposal, view.ramp_px), view.core)


def find_color_outliers(view: DepthView) -> Mask:
    """Return the pixels that neither the table's dominant color nor a shadow on it explains."""
    is_sample = (view.classes == TABLE) & view.over_region & (view.heights_m <= view.noise.height_sigma_m / 2)
    if len(samples := np.flatnonzero(is_sample)[::7]) < _MIN_TABLE_SAMPLES:
        return np.zeros_like(is_sample)
    # The offset keeps the noise of dark pixels from counting as chroma.
    red, green, blue = cv2.split(cv2.LUT(view.rgb, np.log(np.arange(256, dtype=np.float32) + 8)))
    is_outlier = np.zeros_like(is_sample)
    for channel, min_deviation, shadow_depth in (
        (red - green, _MIN_CHROMA_DEVIATION, 0.0),
        (blue - green, _MIN_CHROMA_DEVIATION, 0.0),
        ((red + green + blue) / 3, _MIN_BRIGHTNESS_DEVIATION, _SHADOW_DEPTH),
    ):
        median = np.median(values := channel.ravel()[samples])
        limit = max(_OUTLIER_SIGMAS * _MEDIAN_TO_SIGMA * np.median(np.abs(values - median)), min_deviation)
        is_outlier |= (channel > median + limit) | (channel < median - limit - shadow_depth)
    return is_outlier


def _select_strands(view: DepthView, proposal: Mask, core: Mask) -> Mask:
    """Drop what is too short for a rope, and what is flat although so wide a rope would show in depth."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(dilate_mask(proposal, 3).view(np.uint8))
    components, pixels = labels.astype(np.int32), np.flatnonzero(proposal)
    indices = components.ravel()[pixels]
    insets_px = cv2.distanceTransform(proposal.view(np.uint8), cv2.DIST_L2, 3).ravel()[pixels]
    ranges_m = np.linalg.norm(view.compute_points(pixels, 0.0) - view.camera.pose[:3, 3], axis=1)
    pixel_sizes_m, widths_m = np.zeros(count), np.zeros(count)
    np.maximum.at(pixel_sizes_m, indices, ranges_m / view.camera.fx)
    np.maximum.at(widths_m, indices, 2 * insets_px * ranges_m / view.camera.fx)
    spans_m = np.hypot(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT]) * pixel_sizes_m
    is_raised = np.bincount(components[core], minlength=count) > 0
    # Depth may be missing, as on a black rope. That is no evidence of flatness.
    is_unmeasured = (
        np.bincount(indices, view.classes.ravel()[pixels] == NO_READING, count)
        > np.bincount(indices, minlength=count) / 2
    )
    max_flat_width_m = _SMOOTHING_LOSS_M + PEAK_SIGMAS * view.noise.height_sigma_m
    is_strand = (spans_m > _MIN_STRAND_SPAN_M) & (is_raised | is_unmeasured | (widths_m < max_flat_width_m))
    return proposal & is_strand[components]


def _select_above_table(view: DepthView, proposal: Mask) -> Mask:
    """A sheet is lower than a pixel's noise, but not lower than that of the mean over its area."""
    count, labels = cv2.connectedComponents(close_mask(proposal, view.ramp_px).view(np.uint8))
    components = labels.astype(np.int32)
    is_measured = (components > 0) & (view.classes != NO_READING)
    pixel_counts = np.bincount(components[is_measured], minlength=count).clip(min=1)
    means_m = np.bincount(components[is_measured], view.heights_m[is_measured], count) / pixel_counts
    independent_counts = (pixel_counts / (4 * view.ramp_px) ** 2).clip(min=1)
    limits_m = _MEAN_HEIGHT_SIGMAS * view.noise.height_sigma_m / np.sqrt(independent_counts)
    return proposal & (means_m > limits_m.clip(min=_MIN_SHEET_HEIGHT_M))[components]
