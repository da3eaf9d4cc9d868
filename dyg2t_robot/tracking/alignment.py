"""Lays one shape on another by turning and sliding it on the table."""

import numpy as np
from scipy.spatial import KDTree

from hardware.settings import Points
from hardware.transforms import Transform, apply, rigid

_TURNS = 12
_ROUGH, _FINE = (200, 6), (1500, 14)  # Points and steps.
_OUTLIER_M = 0.01
_SAME_RAD = 0.6


def _shuffled(points_m: Points) -> Points:
    return np.random.default_rng(0).permutation(points_m)


def planar_fit(from_m: Points, to_m: Points, weights: np.ndarray | None = None) -> Transform:
    """The turn about z and the level shift that best carry points onto their partners."""
    here_m, there_m = (np.average(points_m, 0, weights) for points_m in (from_m, to_m))
    turns = ((to_m - there_m)[:, :2] @ [1, 1j]) * ((from_m - here_m)[:, :2] @ [1, -1j])
    moved = rigid(np.array([0, 0, np.angle(np.average(turns, 0, weights))]), np.zeros(3))
    moved[:2, 3] = (there_m - apply(moved, here_m))[:2]
    return moved


def alignments(shape_m: Points, target_m: Points) -> list[tuple[float, Transform]]:
    """Each distinct local best, with its Chamfer distance, the best first. A symmetric shape has several."""
    shape_m, target_m = _shuffled(shape_m), _shuffled(target_m)
    trees = KDTree(shape_m), KDTree(target_m)

    def improved(moved: Transform, count: int, steps: int) -> tuple[float, Transform]:
        few_m, wanted_m = shape_m[:count], target_m[:count]
        for _ in range(steps):
            there_m, onto = trees[1].query(apply(moved, few_m))
            back_m, source = trees[0].query(apply(np.linalg.inv(moved), wanted_m))
            # Inside two overlapping sheets every point finds a partner, and only the rims say anything.
            weights = np.minimum(np.concatenate([there_m, back_m]), _OUTLIER_M) ** 3 + 1e-15
            moved = planar_fit(
                np.vstack([few_m, shape_m[source]]), np.vstack([target_m[onto], wanted_m]), weights
            )
        return float(there_m.mean() + back_m.mean()), moved

    def turned(angle_rad: float) -> Transform:
        moved = rigid(np.array([0, 0, angle_rad]), np.zeros(3))
        moved[:2, 3] = (target_m.mean(0) - apply(moved, shape_m.mean(0)))[:2]
        return moved

    rough = [improved(turned(2 * np.pi * turn / _TURNS), *_ROUGH) for turn in range(_TURNS)]
    distinct: list[tuple[float, Transform]] = []
    for error_m, moved in sorted(rough, key=lambda fit: fit[0]):
        is_new = all(np.linalg.norm(moved[:2, 0] - other[:2, 0]) > _SAME_RAD for _, other in distinct)
        if is_new and (not distinct or error_m < 1.5 * distinct[0][0]):
            distinct.append((error_m, moved))
    return sorted((improved(moved, *_FINE) for _, moved in distinct), key=lambda fit: fit[0])
