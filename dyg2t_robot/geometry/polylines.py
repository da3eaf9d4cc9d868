"""Operations on open polylines."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hardware.tube import Polyline, arc_lengths, resample

_SAMPLE_COUNT = 300


def smooth_polyline(line_m: Polyline, sigma_m: float) -> Polyline:
    """Resamples the line, and applies a Gaussian filter along its length."""
    sigma = sigma_m / arc_lengths(line_m)[-1] * _SAMPLE_COUNT
    # An odd reflection preserves each end's position and tangent.
    padding = _SAMPLE_COUNT - 1
    padded_m = np.pad(
        resample(line_m, _SAMPLE_COUNT), [(padding, padding), (0, 0)], "reflect", reflect_type="odd"
    )
    return gaussian_filter1d(padded_m, sigma, axis=0)[padding:-padding]
