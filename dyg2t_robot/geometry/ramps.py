"""Finds in a cloud the ramps that stereo depth interpolates between an object's edge and the table."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree

from dyg2t_robot.geometry.height_noise import MAX_NOISE_M, estimate_deviation
from hardware.settings import Points

_CELL_M = 0.003
_RAMP_LENGTH_RATIO = 1.5  # A ramp's length, over the height of the edge that causes it.
_MIN_CREST_RATIO = 0.6  # A local maximum below this fraction of the median crest height is on a ramp.


def find_ramps(cloud_m: Points, height_ratio: float) -> Bool[np.ndarray, " points"]:
    """The points below `height_ratio` of the local crest height, less the noise, with nothing above them.

    The object's own flanks are low too, but lie beneath its upper surface.
    """
    crest_m = _measure_crest_heights(cloud_m)
    median_m, noise_m = np.median(crest_m), min(estimate_deviation(crest_m), MAX_NOISE_M)
    threshold_m = height_ratio * crest_m.clip(_MIN_CREST_RATIO * median_m, median_m) - noise_m
    upper_m = cloud_m[cloud_m[:, 2] >= threshold_m]
    if len(upper_m) < 2:
        return np.zeros(len(cloud_m), bool)
    # In a sparse cloud, the nearest upper point is up to a few sample spacings from the vertical.
    spacing_m = np.median(KDTree(upper_m).query(upper_m, 2)[0][:, 1])
    return KDTree(upper_m[:, :2]).query(cloud_m[:, :2])[0] > 1.5 * spacing_m


def _measure_crest_heights(cloud_m: Points) -> Float[np.ndarray, " points"]:
    """For each point, the greatest height within one ramp length in x and y."""
    radius_m = _RAMP_LENGTH_RATIO * max(np.percentile(cloud_m[:, 2], 90), _CELL_M)
    cells = tuple(((cloud_m[:, :2] - cloud_m[:, :2].min(0)) / _CELL_M).astype(int).T)
    heights_m = np.full([indices.max() + 1 for indices in cells], -np.inf)
    np.maximum.at(heights_m, cells, cloud_m[:, 2])
    return maximum_filter(heights_m, 2 * round(radius_m / _CELL_M) + 1, mode="nearest")[cells]
