"""The base of every settings class below the application, and the value types they share."""

from typing import Self

import numpy as np
from jaxtyping import Bool, Float
from pydantic import BaseModel, ConfigDict, model_validator

from hardware.arrays import beside

Xyz = tuple[float, float, float]
Points = Float[np.ndarray, "points 3"]


class Record(BaseModel):
    """Immutable values that refuse unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Box(Record):
    """An axis-aligned region of the world, in metres."""

    low: Xyz
    high: Xyz

    @model_validator(mode="after")
    def _has_volume(self) -> Self:
        if any(low >= high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError(f"low {self.low} must be below high {self.high} on every axis")
        return self

    @property
    def corners(self) -> Float[np.ndarray, "2 3"]:
        return np.array([self.low, self.high])

    def contains(self, points: Float[np.ndarray, "*n 3"], margin_m: float = 0.0) -> Bool[np.ndarray, "*n"]:
        low, high = beside(points, self.corners)
        return ((points >= low - margin_m) & (points <= high + margin_m)).all(-1)
