"""Clutter on the simulated table."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from hardware.settings import Points


@dataclass(frozen=True)
class Thing:
    """A piece of clutter, fixed to the table: an upright can, or a square box of that half diagonal."""

    position_m: Float[np.ndarray, "2"]
    radius_m: float
    height_m: float
    square: bool
    rgb: Float[np.ndarray, "3"]

    def gap_m(self, points_m: Points) -> float:
        return float(np.linalg.norm(points_m[:, :2] - self.position_m, axis=1).min()) - self.radius_m
