"""Errors of a fitted rope against an entry of the D405 cable recordings' expected.json."""

from typing import Any

import numpy as np

from dyg2t_robot.tracking.chain import Chain
from hardware.tube import resample

MAX_LENGTH_ERROR_PERCENT = 5.0
MAX_MEAN_DISTANCE_MM = 3.0
# The spacing is about 0.3 mm on these cables, which overestimates a distance by at most half of that.
_SAMPLE_COUNT = 1000


def score_cable(chain: Chain, expected: dict[str, Any]) -> dict[str, Any]:
    """Compare `chain` with `expected`, which has `length_m` and `centerline_xy_m`.

    The length error is signed and from tip to tip. Distances are in the table's plane, from each node of
    the chain to the expected center line.
    """
    centerline_xy_m = np.array(expected["centerline_xy_m"])
    centerline_m = resample(np.pad(centerline_xy_m, ((0, 0), (0, 1))), _SAMPLE_COUNT)
    offsets_m = chain.nodes_m[:, None, :2] - centerline_m[:, :2]
    distances_mm = 1000 * np.linalg.norm(offsets_m, axis=-1).min(axis=1)
    length_error_percent = 100 * (float(chain.length_m) / expected["length_m"] - 1)
    mean_distance_mm = float(distances_mm.mean())
    return {
        "length_error_percent": length_error_percent,
        "mean_distance_mm": mean_distance_mm,
        "max_distance_mm": float(distances_mm.max()),
        "within_tolerance": abs(length_error_percent) <= MAX_LENGTH_ERROR_PERCENT
        and mean_distance_mm <= MAX_MEAN_DISTANCE_MM,
    }
