"""Estimates of depth noise from a cloud alone, with no camera model."""

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from hardware.settings import Points

# The noise of stereo depth at working range. Any larger variation is the object's own shape.
MAX_NOISE_M = 0.0035
_LAG_M = 0.025  # Longer than the correlation length of stereo noise, which is 15 to 20 mm.
_SAMPLE_COUNT = 2000
_NORMAL_MEDIAN, _NORMAL_80TH_PERCENTILE = 0.6745, 1.2816  # Of |x|, for a unit normal x.


def estimate_deviation(values_m: Float[np.ndarray, " values"]) -> float:
    """The standard deviation, from the median absolute deviation."""
    return float(np.median(np.abs(values_m - np.median(values_m)))) / _NORMAL_MEDIAN


def estimate_sheet_noise(cloud_m: Points) -> float:
    """The height noise of a horizontal surface, at most `MAX_NOISE_M`.

    It comes from height differences over `_LAG_M`, which a fold or a tilt hardly changes.
    """
    sample_m = cloud_m[:: -(-len(cloud_m) // _SAMPLE_COUNT)]
    offsets_m = _LAG_M * np.column_stack([np.cos(angles_rad := np.arange(len(sample_m))), np.sin(angles_rad)])
    partners = KDTree(cloud_m[:, :2]).query(sample_m[:, :2] + offsets_m)[1]
    difference_m = np.percentile(np.abs(cloud_m[partners, 2] - sample_m[:, 2]), 80)
    return min(float(difference_m / _NORMAL_80TH_PERCENTILE / np.sqrt(2)), MAX_NOISE_M)
