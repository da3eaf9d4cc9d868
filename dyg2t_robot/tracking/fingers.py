"""Decides, from the cameras, whether closed fingers have the object."""

import numpy as np

from hardware.arrays import beside, lengths
from hardware.protocols import ArmState
from hardware.settings import Points
from hardware.transforms import Vector

_REACH_M = 0.015
_ONE_LAYER_M = 0.003
_TORN_M = 0.025
_NOTHING_NEAR_M = 0.045


def taken_point(points_m: Points, tip_m: Vector) -> int | None:
    """The point that fingers at `tip_m` close on: the nearest of the uppermost layer."""
    aside_m = np.linalg.norm(points_m[:, :2] - tip_m[:2], axis=1)
    if aside_m.min() > _REACH_M:
        return None
    near = aside_m < aside_m.min() + 0.004
    return int(
        np.where(near & (points_m[:, 2] > points_m[near, 2].max() - _ONE_LAYER_M), aside_m, 1).argmin()
    )


class Fingers:
    """A gripper cannot feel thin cloth. It has missed or slipped when the object does not come along."""

    def __init__(self) -> None:
        self.point: int | None = None
        self._closed, self._offset_m = False, np.zeros(3)

    @property
    def held(self) -> bool:
        return self.point is not None

    def expect(self, arm: ArmState | None, points_m: Points) -> Vector | None:
        """Where the held point should be now. `points_m` are the object's points in the frame before."""
        was_closed, self._closed = self._closed, bool(arm and arm.grasping)
        if not (arm and arm.grasping):
            self.point = None
            return None
        if not was_closed and (point := taken_point(points_m, arm.tip_m)) is not None:
            self.point, self._offset_m = point, points_m[point] - arm.tip_m
        return None if self.point is None else arm.tip_m + self._offset_m

    def confirm(self, expected_m: Vector, points_m: Points, cloud_m: Points) -> bool:
        """Whether the hold survives the evidence of a frame."""
        alone = bool((lengths(cloud_m - beside(cloud_m, expected_m)) > _NOTHING_NEAR_M).all())
        if np.linalg.norm(points_m[self.point] - expected_m) > _TORN_M or (alone and len(cloud_m)):
            self.point = None
        return self.held
