"""The guard's picture of the table."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

from hardware.settings import Box, Points

CELL_M = 0.004


@dataclass(frozen=True)
class Scene:
    """The height of everything but the arm. Cell (i, j) begins at `origin_m + CELL_M * (i, j)`."""

    time_s: float
    origin_m: Float[np.ndarray, "2"]
    heights_m: Float[np.ndarray, "x y"]
    unexplained_m: Points
    # Kept out of like the rig's own boxes.
    clutter: tuple[Box, ...] = ()

    @classmethod
    def from_points(cls, time_s: float, region: Box, points_m: Points, unexplained_m: Points) -> Self:
        low, high = region.corners[:, :2]
        heights_m = np.zeros(((high - low) / CELL_M).astype(int) + 1)
        inside = points_m[region.contains(points_m)]
        np.maximum.at(heights_m, tuple(((inside[:, :2] - low) / CELL_M).astype(int).T), inside[:, 2])
        return cls(time_s, low, heights_m, unexplained_m)
