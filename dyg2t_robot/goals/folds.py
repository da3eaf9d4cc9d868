"""Single folds of a flat sheet: making one, and finding the ones that a target may show."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from dyg2t_robot.goals.goal import COMPARED_POINTS
from dyg2t_robot.tracking.body import Body
from hardware.settings import Points
from hardware.transforms import apply, rigid, unit

# What may be folded over, and its direction from the middle. x is to the right, and y to the top.
SIDES = {"left": (-1, 0), "right": (1, 0), "top": (0, 1), "bottom": (0, -1), "half": (0, 1)}
SIDES |= {"top-left": (-1, 1), "top-right": (1, 1), "bottom-left": (-1, -1), "bottom-right": (1, -1)}
SIDES |= {"diagonal": (-1, 1)}
_MIN_CREASE_M = 0.05
_STRAIGHT_M = 0.008
_ON_CREASE_M = 0.002


@dataclass(frozen=True)
class Crease:
    """A line on the table. What lies on the side of `outward` is folded over it."""

    through_m: Float[np.ndarray, "2"]
    outward: Float[np.ndarray, "2"]

    def beyond_m(self, points_m: Points) -> Float[np.ndarray, " points"]:
        return (points_m[:, :2] - self.through_m) @ self.outward

    def mirror(self, points_m: Points) -> Points:
        return points_m - 2 * np.outer(self.beyond_m(points_m), [*self.outward, 0])

    def fold(self, flat_m: Points, thickness_m: float) -> Points:
        """The flap lands upside down on a layer of `thickness_m`."""
        flap_m = self.mirror(flat_m) * [1, 1, -1] + [0, 0, 2 * thickness_m]
        return np.where(self.beyond_m(flat_m)[:, None] > _ON_CREASE_M, flap_m, flat_m)


def folded(body: Body, crease: Crease) -> Points:
    """The surface is folded, since the mesh is too coarse for a straight crease."""
    return crease.fold(body.surface(COMPARED_POINTS), 2 * body.form.half_thickness_m)


def crease_toward(body: Body, side: str) -> Crease:
    """The crease that lays the sheet's side or corner nearest that direction onto the opposite one."""
    direction, corners_m = np.array(SIDES[side]), _corners_m(body)
    centre_m = corners_m.mean(0)
    ends_m = corners_m if direction.all() else (corners_m + np.roll(corners_m, 1, axis=0)) / 2
    return Crease(centre_m, max(unit(ends_m - centre_m), key=lambda outward: outward @ direction))


def squared(body: Body) -> Body:
    """Turned by the least that lays its sides along x and y."""
    x_m, y_m = np.diff(_corners_m(body)[:2], axis=0)[0]
    turn_rad = np.pi / 4 - (np.arctan2(y_m, x_m) + np.pi / 4) % (np.pi / 2)
    return Body(body.form, apply(rigid(np.array([0, 0, turn_rad]), np.zeros(3)), body.nodes_m))


def _corners_m(body: Body) -> Float[np.ndarray, "4 2"]:
    return cv2.boxPoints(cv2.minAreaRect(body.nodes_m[:, :2].astype(np.float32))).astype(float)


def creases(target_m: Points) -> Iterator[Crease]:
    """A crease is a straight side of the folded shape."""
    hull_m = cv2.convexHull(target_m[:, :2].astype(np.float32))
    corners_m = cv2.approxPolyDP(hull_m, _STRAIGHT_M, True)[:, 0].astype(float)
    for start_m, end_m in zip(corners_m, np.roll(corners_m, -1, axis=0), strict=True):
        if np.linalg.norm(end_m - start_m) > _MIN_CREASE_M:
            outward = unit((end_m - start_m)[::-1] * [1, -1])
            outward *= np.sign((start_m - target_m[:, :2].mean(0)) @ outward)
            yield _along_edge(Crease(start_m, outward), target_m)


def _along_edge(rough: Crease, target_m: Points) -> Crease:
    """The line through the outermost points of each stretch of a side. Its corners are often rounded."""
    tangent = rough.outward[::-1] * [1, -1]
    near_m = target_m[rough.beyond_m(target_m) > -2 * _STRAIGHT_M]
    along_m, beyond_m = (near_m[:, :2] - rough.through_m) @ tangent, rough.beyond_m(near_m)
    parts = [part for part in np.array_split(along_m.argsort(), 8)[1:-1] if len(part)]
    outermost = [part[beyond_m[part].argmax()] for part in parts]
    if len(outermost) < 2:
        return rough
    slope, offset_m = np.polyfit(along_m[outermost], beyond_m[outermost], 1)
    return Crease(rough.through_m + offset_m * rough.outward, unit(rough.outward - slope * tangent))
