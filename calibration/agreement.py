"""Whether the cameras still stand where they were calibrated, from one picture and with no board.

Three witnesses: the table must lie at z = 0, no camera may see through the arm, and what one
camera sees standing on the table, the others must see in the same place.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations, permutations, product

import cv2
import numpy as np
from jaxtyping import Float, UInt16

from hardware.errors import RigFault
from hardware.pinhole import Pinhole
from hardware.settings import Box, Points
from hardware.transforms import Vector

_POINTS = 500
_RAISED_M = 0.008
_TABLE_BAND_M, _MAX_TABLE_ERROR_M, _MIN_TABLE_SHARE = 0.04, 0.007, 0.2
_EDGE_M = 0.02
_MATCH_M = 0.008
_MIN_SHARED_POINTS = 100
_SEEN_THROUGH_M, _MAX_THROUGH_SHARE = 0.03, 0.4
_CLEARLY_RAISED_M, _MAX_CONTRADICTED_SHARE = 0.012, 0.75
_MIN_ARM_POINTS = 5
_MAX_SHIFT_M, _MIN_GAIN = 0.011, 0.03
_SHIFTS_M = 0.005 * np.array([(x, y, 0) for x, y in product(range(-6, 7), repeat=2)])


class _Sight:
    def __init__(self, camera: Pinhole, depth: UInt16[np.ndarray, "height width"], region: Box) -> None:
        self._camera, depth_m = camera, depth * np.float32(camera.depth_unit_m)
        # Beside an edge or a hole, depth says nothing sure.
        kernel = np.ones((3, 3), np.uint8)
        self._depth_m = np.where(cv2.morphologyEx(depth_m, cv2.MORPH_GRADIENT, kernel) < _EDGE_M, depth_m, 0)
        stride = max(camera.width // 640, 1)
        rows, columns = stride * np.array(np.nonzero(self._depth_m[::stride, ::stride]))
        rays = camera.rays_through(np.column_stack([columns, rows]))
        self.points_m = camera.pose[:3, 3] + depth_m[rows, columns, None] * rays
        raised_m = self.points_m[region.contains(self.points_m) & (self.points_m[:, 2] > _RAISED_M)]
        self.raised_m = raised_m[:: len(raised_m) // _POINTS + 1]

    def beyond_m(self, points_m: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n"]:
        """How far behind each point this camera sees a surface; NaN where it sees none."""
        column, row, z = self._camera.project(points_m.reshape(-1, 3)).T
        inside = (
            (z > 0)
            & (column > 0)
            & (column < self._camera.width - 1)
            & (row > 0)
            & (row < self._camera.height - 1)
        )
        seen_m = inside * self._depth_m[(inside * row + 0.5).astype(int), (inside * column + 0.5).astype(int)]
        return np.where(seen_m > 0, seen_m - z, np.nan).reshape(points_m.shape[:-1])


def require_agreement(
    cameras: Mapping[str, Pinhole],
    depths: Mapping[str, UInt16[np.ndarray, "height width"]],
    workspace: Box,
    region: Box,
    in_arm_m: Points,
) -> dict[str, float]:
    """Raises with the names of the cameras that moved; else gives how far each that could be compared is off.

    `in_arm_m` are points that lie inside the arm.
    """
    sights = {name: _Sight(camera, depths[name], region) for name, camera in cameras.items()}
    faults = {name: fault for name, sight in sights.items() if (fault := _alone(sight, workspace, in_arm_m))}
    shifts_m: dict[str, float] = {}
    while len(rest := {name: sight for name, sight in sights.items() if name not in faults}) > 1:
        quarrels = Counter(
            n for pair in combinations(rest, 2) if _contradict(*(rest[n] for n in pair)) for n in pair
        )
        shifts_m, moved = _shifts(rest)
        most = max(quarrels.values(), default=0)
        # Cameras that stand alike around the table see the same table when swapped, but not the same things.
        if most > bool(moved):
            faults |= {n: "it sees things where the others see none" for n in quarrels if quarrels[n] == most}
        elif moved:
            # Of two cameras that disagree, either may be the one.
            fault = f"it sees things {1000 * shifts_m[moved]:.0f} mm or more from where the others do"
            faults |= dict.fromkeys(rest if len(rest) == 2 else [moved], fault)
        else:
            break
    if faults:
        raise RigFault(
            "; ".join(f"camera {name} has moved or was swapped: {fault}" for name, fault in faults.items())
            + ". Put it back, or calibrate again"
        )
    return shifts_m


def _alone(sight: _Sight, workspace: Box, in_arm_m: Points) -> str:
    corners_m = workspace.corners[:, :2]
    over_m = sight.points_m[
        ((sight.points_m[:, :2] > corners_m[0]) & (sight.points_m[:, :2] < corners_m[1])).all(1)
    ]
    table = np.abs(over_m[:, 2]) < _TABLE_BAND_M
    if table.sum() < max(_MIN_SHARED_POINTS, _MIN_TABLE_SHARE * len(over_m)):
        return "it sees no table where there should be one"
    basis = np.column_stack([over_m[:, :2], np.ones(len(over_m))])
    for band_m in (0.02, 0.01, 0.005, 0.003):
        plane = np.linalg.lstsq(basis[table], over_m[table, 2])[0]
        table = np.abs(over_m[:, 2] - basis @ plane) < band_m
    error_m = max(abs(plane @ [x, y, 1]) for x, y in product(*corners_m.T))
    if error_m > _MAX_TABLE_ERROR_M:
        return f"it sees the table {1000 * error_m:.0f} mm from where it should be"
    beyond_m = sight.beyond_m(in_arm_m)
    most = max(_MIN_ARM_POINTS, _MAX_THROUGH_SHARE * np.isfinite(beyond_m).sum())
    return "it sees no arm where the arm is" if np.count_nonzero(beyond_m > _SEEN_THROUGH_M) > most else ""


def _shifts(sights: Mapping[str, _Sight]) -> tuple[dict[str, float], str | None]:
    """How far each camera would shift to fit the others; and the one that most clearly has moved."""
    shifts_m, gains = {}, {}
    for name, sight in sights.items():
        if found := _best_shift(sight, [other for other in sights.values() if other is not sight]):
            shifts_m[name] = float(np.linalg.norm(found[0]))
            if shifts_m[name] > _MAX_SHIFT_M and found[1] > _MIN_GAIN:
                gains[name] = found[1]
    return shifts_m, max(gains, key=gains.__getitem__, default=None)


def _contradict(first: _Sight, second: _Sight) -> bool:
    beyond_m = np.concatenate(
        [
            b.beyond_m(a.raised_m[a.raised_m[:, 2] > _CLEARLY_RAISED_M])
            for a, b in permutations((first, second))
        ]
    )
    through, judged = np.count_nonzero(beyond_m > _MATCH_M), np.count_nonzero(beyond_m > -_MATCH_M)
    return bool(through > max(_MIN_SHARED_POINTS / 2, _MAX_CONTRADICTED_SHARE * judged))


def _best_shift(sight: _Sight, others: list[_Sight]) -> tuple[Vector, float] | None:
    """The level shift of this camera that fits the others best, and how much better than none it fits."""
    shifts_m = _SHIFTS_M[:, None]
    beyond_m = np.hstack(
        [other.beyond_m(sight.raised_m + shifts_m) for other in others]
        + [sight.beyond_m(other.raised_m - shifts_m) for other in others]
    )
    if np.count_nonzero(beyond_m > -_MATCH_M, axis=1).max() < _MIN_SHARED_POINTS:
        return None
    # A point on the other camera's surface costs 0, one that it sees through 1, and one that it cannot see ½.
    costs = np.nan_to_num(
        np.maximum(np.clip(beyond_m / _MATCH_M, 0, 1), np.clip(-beyond_m / _MATCH_M, 0, 1) / 2), nan=0.5
    )
    cost = costs.mean(1)
    return _SHIFTS_M[cost.argmin()], float(cost[len(cost) // 2] - cost.min())
